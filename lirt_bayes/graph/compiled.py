"""A model's log density as one C-callable function, cached on disk.

The function finds its data through a table of addresses, so it depends only on the plan's route
and prior families. Once it is in the cache, a fit imports no PyMC and builds no graph. It runs
without the interpreter lock, and nutpie can call it directly.
"""

import ctypes
import gc
import hashlib
import logging
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from lirt_bayes.caches import allow_pytensor, drop_damaged
from lirt_bayes.design.plan import HYPERPARAMETERS, Plan
from lirt_bayes.graph.coordinates import Coordinates, pull_back, transform
from lirt_bayes.graph.linking import KERNELS, Kernel
from lirt_bayes.likelihood.jit import KERNEL_VERSION, OPTIONS, loop, prepare_cache, source_hash
from lirt_bayes.likelihood.marginal import VECTOR

# The quantities that a graph gives by name: its kernel's arguments, and what results need.
ARGUMENTS = {
    "integrated": ("alpha", "beta", "location", "scale", "shift", "correlation"),
    "sampled": (
        *("alpha", "beta", "mean", "residual_sd", "partial"),
        *("effect_sd", "effect_partial", "offset", "spread"),
    ),
}
_EITHER = ("alpha", "correlation", "origin", "threshold", "coefficient", "sd", "effect")
_REPORTED = {
    "integrated": _EITHER,
    "sampled": (*_EITHER, "effect_sd", "effect_partial", "severity_sd", *HYPERPARAMETERS),
}
# The first rows of the table; the plan's arrays follow.
_BOUNDS, _WEIGHT, _COORDINATES, _LEADING, _SIZES, _ARRAYS = range(6)
_DOUBLES = types.CPointer(types.float64)
_SIGNATURE = types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr)
_CALLABLE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)

_functions: dict[str, Any] = {}
_lock = threading.Lock()
_log = logging.getLogger(__name__)


class Density:
    """A plan's log density over its free values.

    With `coordinates` it is a function of their z. Without `prior` it is the log-likelihood.
    """

    def __init__(
        self, plan: Plan, prior: bool = True, coordinates: Coordinates | None = None
    ) -> None:
        self.plan, self.size = plan, len(plan.start)
        self.coordinates = coordinates or Coordinates.straight(np.zeros(0), np.zeros((0, 0)))
        names = _output_names(plan)
        self.address = _function(plan).address
        self._call = _CALLABLE(self.address)
        self._arrays = [
            np.array([0, *(part.stop for part in plan.slices.values())], np.int64),
            np.array(float(prior)),
            self.coordinates.packed(),
            self.coordinates.centre,
            np.zeros(0, np.int64),
            *(plan.arrays[name] for name in sorted(plan.arrays)),
        ]
        self.table = np.array([(array.ctypes.data, array.size) for array in self._arrays], np.int64)
        self._sizes = np.zeros(len(names), np.int64)
        self._output_table = self.table.copy()
        self._output_table[_SIZES] = self._sizes.ctypes.data, len(self._sizes)
        if plan.integrated:
            # The named quantities do not need the likelihood, so leave its kernel nothing to do.
            for name, length in (("bundle_start", 1), ("grid", VECTOR)):
                self._output_table[_ARRAYS + sorted(plan.arrays).index(name), 1] = length
        self._point = plan.start
        self._run(self._point, np.zeros(0), self._output_table)
        self._spans = dict(zip(names, pairwise([0, *np.cumsum(self._sizes).tolist()]), strict=True))

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """The density and its gradient. Where either is not finite, the density is -inf."""
        gradient = np.empty(self.size)
        return self._run(x, gradient, self.table), gradient

    def outputs(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """The graph's named quantities at one point. Latent variables may be left off its end."""
        self._point[: len(x)] = x
        values = np.empty(self._sizes.sum())
        self._run(self._point, values, self._output_table)
        return {name: values[a:b] for name, (a, b) in self._spans.items()}

    def reported(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """The quantities that results need, at points that lie on the last axis."""
        spans = {name: self._spans[name] for name in _reported_names(self.plan)}
        wanted = np.concatenate([np.arange(*span) for span in spans.values()])
        values, kept = np.empty(self._sizes.sum()), np.empty((*points.shape[:-1], len(wanted)))
        # There can be many thousands of points, so the addresses are looked up only once.
        x, out, table = (array.ctypes.data for array in (self._point, values, self._output_table))
        unused, rows = ctypes.byref(ctypes.c_double()), kept.reshape(-1, len(wanted))
        for point, row in zip(points.reshape(-1, points.shape[-1]), rows, strict=True):
            self._point[: len(point)] = point
            self._call(len(values), x, out, unused, table)
            row[:] = values[wanted]
        ends = np.cumsum([b - a for a, b in spans.values()])
        return dict(zip(spans, np.split(kept, ends[:-1], axis=-1), strict=True))

    def _run(self, x: np.ndarray, out: np.ndarray, table: np.ndarray) -> float:
        x, value = np.ascontiguousarray(x, float), ctypes.c_double()
        assert len(x) == self.size
        status = self._call(
            len(out), x.ctypes.data, out.ctypes.data, ctypes.byref(value), table.ctypes.data
        )
        return value.value if status == 0 and np.isfinite(value.value) else -np.inf


def compile_seconds(plan: Plan) -> float:
    """Compile the plan's function, or load it from the cache, and say how long that took."""
    start = time.perf_counter()
    _function(plan)
    return time.perf_counter() - start


def _reported_names(plan: Plan) -> tuple[str, ...]:
    priors = (f"{key}_log_prior" for key, block in plan.blocks.items() if block.prior)
    return (*_REPORTED[plan.route], *priors)


def _output_names(plan: Plan) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*ARGUMENTS[plan.route], *_reported_names(plan)]))


@cache
def _code_version() -> list[str]:
    """Everything that a graph is built from, the constants that it imports included."""
    package = Path(__file__).parents[1]
    own = source_hash(package / "graph", package / "design/plan.py", package / "spec/priors.py")
    return [KERNEL_VERSION, own, *map(version, ("pymc", "pytensor"))]


def _function(plan: Plan) -> Any:
    blocks = [(key, block.prior and block.prior.distribution) for key, block in plan.blocks.items()]
    arrays = [(name, array.dtype.name, array.ndim) for name, array in sorted(plan.arrays.items())]
    key = hashlib.sha256(repr((blocks, arrays, _code_version())).encode()).hexdigest()[:24]
    with _lock:
        if key not in _functions:
            _functions[key] = _compile(plan, key)
    return _functions[key]


def _compile(plan: Plan, key: str) -> Any:
    until_compiled = ExitStack()

    @cache
    def graph() -> Any:
        allow_pytensor()
        import pytensor
        from pytensor.compile.compilelock import lock_ctx

        _log.info("Compiling. This happens once, and takes up to half a minute.")
        # Compiling makes millions of objects, and collecting among them only adds seconds.
        gc.disable()
        until_compiled.callback(gc.enable)
        # The pieces of all graphs share cache files, which two runs must not write at once.
        until_compiled.enter_context(lock_ctx(timeout=900))
        drop_damaged(pytensor.config.base_compiledir / "numba")
        # The kernel can compile on another core meanwhile, and reach this process by the cache.
        script = f"from {Kernel.__module__} import KERNELS; KERNELS['{plan.route}'].load()"
        until_compiled.enter_context(
            subprocess.Popen([sys.executable, "-P", "-c", script], stderr=subprocess.DEVNULL)
        )
        from lirt_bayes.graph.model import jitted_function

        return jitted_function(plan, _output_names(plan))

    scope: dict[str, Any] = {
        "__name__": __name__,
        "np": np,
        "carray": numba.carray,
        "pointer": _pointer,
    }
    scope |= {"put": _put, "transform": transform, "pull_back": pull_back, "status": _status}
    scope["density"] = _on_demand(graph)
    # Named by key, and filed under this module, so that numba caches each in a file of its own.
    exec(compile(_source(plan, f"density_{key}"), __file__, "exec"), scope)
    written = scope[f"density_{key}"]
    # numba looks up the source at this line, which must therefore start a real function.
    written.__code__ = written.__code__.replace(co_firstlineno=_source.__code__.co_firstlineno)
    prepare_cache(written)
    with until_compiled:
        function = numba.cfunc(_SIGNATURE, cache=True, **OPTIONS)(written)
    KERNELS[plan.route].load()
    return function


def _on_demand(build: Callable[[], Any]) -> Any:
    """A function for compiled code to call, which is built only if that code is not cached."""

    def stand_in(*arguments: Any) -> None:
        raise NotImplementedError("Only compiled code calls this.")

    overload(stand_in, strict=False, jit_options=OPTIONS)(lambda *arguments: build())
    return stand_in


def _source(plan: Plan, name: str) -> str:
    """A function that unpacks the table, calls the graph, and lays its results end to end."""

    def array(row: int, dtype: str = "float64", ndim: int = 1) -> str:
        shape = f"rows[{row}, 1]" if ndim else "()"
        return f"carray(pointer(rows[{row}, 0]), {shape}, np.{dtype})"

    blocks, outputs = range(len(plan.blocks)), range(len(_output_names(plan)))
    arrays = enumerate((plan.arrays[name] for name in sorted(plan.arrays)), _ARRAYS)
    arguments = [
        f"carray(pointer(x.ctypes.data + 8 * bounds[{i}]), "
        f"bounds[{i + 1}] - bounds[{i}], np.float64)"
        for i in blocks
    ]
    arguments += [array(row, a.dtype.name, a.ndim) for row, a in arrays] + [array(_WEIGHT, ndim=0)]
    names = ", ".join(f"a{i}" for i in range(len(arguments)))
    return f"""
def {name}(room, z, target, value, table):
    rows, out = carray(table, ({_ARRAYS + len(plan.arrays)}, 2), np.int64), carray(target, room)
    bounds, sizes = {array(_BOUNDS, "int64")}, {array(_SIZES, "int64")}
    leading = rows[{_LEADING}, 1]
    coordinates = carray(pointer(rows[{_COORDINATES}, 0]), (leading + 4, leading), np.float64)
    x, at, value[0] = np.empty(bounds[-1]), np.int64(0), np.nan
    transform(coordinates, carray(z, len(x)), x)
    {"; ".join(f"a{i} = {argument}" for i, argument in enumerate(arguments))}
    result = density({names})
    if len(sizes):
        found = result[{len(blocks) + 1}:]
        {"; ".join(f"sizes[{i}] = len(found[{i}]); at = put(found[{i}], out, at)" for i in outputs)}
    else:
        {"; ".join(f"at = put(result[{i + 1}], out, at)" for i in blocks)}
        value[0] = result[0].item()
        pull_back(coordinates, x, out)
    return status(value[0], out)
"""


@intrinsic
def _pointer(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return types.voidptr(address), generate


@loop
def _put(values: np.ndarray, out: np.ndarray, at: int) -> int:
    room = out[at : at + len(values)]
    for i in range(len(room)):
        room[i] = values[i]
    return at + len(values)


@loop
def _status(value: float, gradient: np.ndarray) -> int:
    """0 if all is finite, and otherwise what nutpie takes for a divergence."""
    for j in range(len(gradient)):
        value += abs(gradient[j])
    return 0 if np.isfinite(value) else 3
