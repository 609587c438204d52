"""The compiled likelihood kernels and sparse maps as PyTensor operations."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from lirt_bayes.graph.linking import KERNELS, Kernel
from lirt_bayes.likelihood.jit import source_hash


class LogDensity(Op):
    """A log density that comes with its gradient, from one pass over the data.

    Inputs are a kernel's parameter vectors, then the fields of its data. Outputs are the density,
    then its gradient by each parameter vector.
    """

    __props__ = ("route",)
    default_output = 0

    def __init__(self, route: str) -> None:
        self.route = route

    @property
    def kernel(self) -> Kernel:
        return KERNELS[self.route]

    def make_node(self, *inputs: Any) -> Apply:
        outputs = [pt.dscalar(), *(pt.dvector() for _ in range(self.kernel.n_parameters))]
        return Apply(self, [pt.as_tensor(x) for x in inputs], outputs)

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list]) -> None:
        results = self.kernel.flat_function(compiled=False)(*inputs)
        for output, value in zip(outputs, results, strict=True):
            output[0] = value

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[i < self.kernel.n_parameters] * len(node.outputs) for i in range(len(node.inputs))]

    def pullback(
        self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]
    ) -> list:
        if not all(isinstance(other.type, DisconnectedType) for other in cotangents[1:]):
            raise NotImplementedError("The kernels have first derivatives only.")
        unconnected = [DisconnectedType()() for _ in self.kernel.data_names]
        return [cotangents[0] * gradient for gradient in outputs[1:]] + unconnected


@register_funcify_and_cache_key(LogDensity)
def _for_numba(op: LogDensity, node: Apply, load: bool = True, **kwargs: Any) -> tuple[Any, str]:
    if load:
        op.kernel.load()
    return numba_njit(op.kernel.flat_function(compiled=True)), op.kernel.symbol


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
    return _compiled_affine, source_hash(Path(__file__).parent)
