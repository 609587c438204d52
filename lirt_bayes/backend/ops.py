"""Kernels and sparse maps as PyTensor operations."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from lirt_bayes.backend.jit import source_hash
from lirt_bayes.backend.linking import Kernel, kernel_at

# Relative to a direction's largest entry, the step for a difference of exact gradients.
_STEP = 1e-5


def log_density(kernel: Kernel, wanted: Any = 1.0, **arguments: Any) -> tuple[Any, Any]:
    """The kernel's weighted sum and its units' terms. Where `wanted` is 0 it does no work."""
    inputs = [np.float64(wanted) if isinstance(wanted, float) else wanted]
    total, by_unit, *_ = LogDensity(kernel.path)(*inputs, *kernel.flattened(**arguments))
    return total, by_unit


class LogDensity(Op):
    """A `Kernel`, whose gradient comes from the same pass over the data as its value."""

    __props__ = ("path",)

    def __init__(self, path: str) -> None:
        self.path = path

    @property
    def kernel(self) -> Kernel:
        return kernel_at(self.path)

    def make_node(self, *inputs: Any) -> Apply:
        variables = [pt.as_tensor(x) for x in inputs]
        sized_like = [variables[self._weight], *variables[1 : 1 + len(self.kernel.parameters)]]
        outputs = [pt.tensor(dtype="float64", shape=x.type.shape) for x in sized_like]
        return Apply(self, variables, [pt.dscalar(), *outputs])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list]) -> None:
        for output, value in zip(outputs, self.kernel.from_python(inputs[1:]), strict=True):
            output[0] = value

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        count = len(self.kernel.parameters)
        return [[0 < i <= count] * len(node.outputs) for i in range(len(node.inputs))]

    def pullback(
        self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]
    ) -> list:
        of_total, of_units, *of_gradients = (
            None if isinstance(x.type, DisconnectedType) else x for x in cotangents
        )
        terms = []
        if of_total is not None:
            terms.append([of_total * gradient for gradient in outputs[2:]])
        if of_units is not None:
            # Where this is the weight in use, PyTensor merges the two passes into one.
            terms.append(self._gradients(inputs, {self._weight: of_units}))
        if any(x is not None for x in of_gradients):
            terms.append(self._along(inputs, of_gradients))
        found = [
            pt.add(*parts) if len(parts) > 1 else parts[0] for parts in zip(*terms, strict=True)
        ]
        return [DisconnectedType()(), *found, *(DisconnectedType()() for _ in self.kernel.fields)]

    @property
    def _weight(self) -> int:
        return 1 + len(self.kernel.parameters) + self.kernel.fields.index("weight")

    def _gradients(self, inputs: Sequence[Any], changed: dict[int, Any]) -> list[Any]:
        return self(*(changed.get(i, x) for i, x in enumerate(inputs)))[2:]

    def _along(self, inputs: Sequence[Any], direction: Sequence[Any]) -> list[Any]:
        """The Hessian times a direction."""
        moves = {i: move for i, move in enumerate(direction, 1) if move is not None}
        step = _STEP / pt.abs(pt.concatenate([*moves.values(), np.full(1, 1e-100)])).max()
        ahead, behind = (
            self._gradients(inputs, {i: inputs[i] + h * move for i, move in moves.items()})
            for h in (step, -step)
        )
        return [(a - b) / (2 * step) for a, b in zip(ahead, behind, strict=True)]


@register_funcify_and_cache_key(LogDensity)
def _for_numba(op: LogDensity, node: Apply, load: bool = True, **kwargs: Any) -> tuple[Any, str]:
    if load:
        op.kernel.load()
    return numba_njit(op.kernel.for_numba()), op.kernel.symbol + source_hash("backend/linking.py")


def allow_jax() -> None:
    """Let JAX call the kernels, on the CPU. Only a model that users get pays for this import."""
    if find_spec("jax"):
        from pytensor.link.jax.dispatch import jax_funcify

        jax_funcify.register(LogDensity)(_for_jax)


def _for_jax(op: LogDensity, **kwargs: Any) -> Callable[..., tuple]:
    import jax

    count, weight = len(op.kernel.parameters), op.kernel.fields.index("weight")

    def results(wanted: Any, *inputs: Any) -> tuple:
        like = [np.float64(0), inputs[count + weight], *inputs[:count]]
        shapes = tuple(jax.ShapeDtypeStruct(np.shape(x), np.float64) for x in like)
        return jax.pure_callback(op.kernel.from_python, shapes, inputs, vmap_method="sequential")

    # JAX samplers differentiate the graph themselves, and a callback has no derivative.
    call = jax.custom_vjp(results)

    def pull_back(inputs: tuple, cotangents: tuple) -> tuple:
        changed = list(inputs)
        changed[1 + count + weight] = cotangents[1] + cotangents[0] * inputs[1 + count + weight]
        return None, *results(*changed)[2:], *[None] * len(op.kernel.fields)

    call.defvjp(lambda *inputs: (results(*inputs), inputs), pull_back)
    return call


class Affine(Op):
    """offset + matrix @ x, for a matrix given by its entries' rows, columns and values.

    Indexing would do the same, but each variant of it is compiled separately.
    """

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, [pt.as_tensor(x) for x in inputs], [pt.dvector()])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list]) -> None:
        outputs[0][0] = _affine(*inputs)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False], [False], [False], [False]]

    def pullback(
        self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]
    ) -> list:
        x, row, column, value, _ = inputs
        transposed = self(cotangents[0], column, row, value, pt.zeros_like(x))
        return [transposed, *(DisconnectedType()() for _ in inputs[1:])]


def _affine(
    x: np.ndarray, row: np.ndarray, column: np.ndarray, value: np.ndarray, offset: np.ndarray
) -> np.ndarray:
    result = offset.copy()
    for i in range(len(row)):
        result[row[i]] += value[i] * x[column[i]]
    return result


_compiled_affine = numba_njit(_affine)


@register_funcify_and_cache_key(Affine)
def _affine_for_numba(op: Affine, node: Apply, **kwargs: Any) -> tuple[Any, str]:
    return _compiled_affine, source_hash("backend/ops.py")
