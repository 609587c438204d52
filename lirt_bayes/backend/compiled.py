"""A graph's log density as one C-callable function, cached on disk.

The function finds the graph's arrays through a table of addresses, so it serves all data that give
the same tree of inputs. Once it is in the cache, a fit imports no PyMC and builds no graph. It runs
without the interpreter lock, and nutpie can call it directly.
"""

import ctypes
import gc
import hashlib
import logging
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.metadata import version
from typing import Any, Protocol

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.core.compiler import CompileResult
from numba.extending import intrinsic, overload

from lirt_bayes.backend import trees
from lirt_bayes.backend.coordinates import Coordinates, pull_back, transform
from lirt_bayes.backend.deferred import pt, pytensor
from lirt_bayes.backend.jit import KERNEL_VERSION, OPTIONS, loop, prepare_cache, source_hash
from lirt_bayes.backend.linking import Kernel, kernel_at
from lirt_bayes.caches import drop_damaged

# Every file that a compiled graph is built from matches one of these.
GRAPH_SOURCES = (
    *(
        f"backend/{name}.py"
        for name in ("arrays", "compiled", "coordinates", "linking", "ops", "trees")
    ),
    "model/**/graph.py",
    "model/effects.py",
    "model/free.py",
    "model/transforms.py",
    "routes/**/graph.py",
    "spec/priors.py",
)
# The first rows of the table; the graph's arrays follow.
_BOUNDS, _PRIOR, _LIKELIHOOD, _COORDINATES, _LEADING, _ARRAYS = range(6)
_DOUBLES = types.CPointer(types.float64)
_SIGNATURE = types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr)
_CALLABLE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)

_functions: dict[str, Any] = {}
_lock = threading.Lock()
_log = logging.getLogger(__name__)


class Graph(Protocol):
    """A tree of inputs, as in `trees`, that can build a log density from them."""

    @property
    def kernel(self) -> Kernel: ...

    def terms(self, wanted: Any) -> tuple[list[Any], list[Any], Any]:
        """Its vectors of free values, the log prior of each, and the log-likelihood if wanted."""


class Density:
    """A graph's log density, as a function of free vectors of the given `sizes` laid end to end.

    With `coordinates` it is a function of their z. The prior includes the Jacobian.
    """

    def __init__(
        self,
        graph: Graph,
        sizes: Sequence[int],
        prior: bool = True,
        likelihood: bool = True,
        coordinates: Coordinates | None = None,
    ) -> None:
        self.size, self._vectors = sum(sizes), len(sizes)
        self.coordinates = coordinates or Coordinates.unchanged()
        self.address = _function(graph, len(sizes)).address
        self._call = _CALLABLE(self.address)
        # The table has only addresses, so the arrays must live as long as this object.
        self._arrays = [
            np.cumsum([0, *sizes], dtype=np.int64),
            np.array(float(prior)),
            np.array(float(likelihood)),
            self.coordinates.packed(),
            self.coordinates.centre,
            *(np.asarray(array, order="C") for array in trees.arrays(graph)),
        ]
        self.table = np.array([(array.ctypes.data, array.size) for array in self._arrays], np.int64)

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """The density and its gradient. Where either is not finite, the density is -inf."""
        x, value, gradient = np.ascontiguousarray(x, float), ctypes.c_double(), np.empty(self.size)
        if x.shape != gradient.shape:
            raise ValueError(f"The density takes {self.size} values, not {x.shape}.")
        status = self._call(
            self.size,
            x.ctypes.data,
            gradient.ctypes.data,
            ctypes.byref(value),
            self.table.ctypes.data,
        )
        return value.value if status == 0 else -np.inf, gradient

    def log_priors(self, points: np.ndarray) -> np.ndarray:
        """Each vector's, at points on the last axis. Values that those lack at their end are 0."""
        x, out = np.zeros(self.size), np.empty(self.size + self._vectors)
        found = np.empty((*points.shape[:-1], self._vectors))
        # There can be many thousands of points, so the addresses are looked up only once.
        addresses = x.ctypes.data, out.ctypes.data, ctypes.byref(ctypes.c_double())
        table, rows = self.table.ctypes.data, found.reshape(-1, self._vectors)
        for point, row in zip(points.reshape(-1, points.shape[-1]), rows, strict=True):
            x[: len(point)] = point
            self._call(len(out), *addresses, table)
            row[:] = out[self.size :]
        return found


@cache
def _code_version() -> list[str]:
    return [KERNEL_VERSION, source_hash(*GRAPH_SOURCES), *map(version, ("pymc", "pytensor"))]


def _function(graph: Graph, vectors: int) -> Any:
    key = hashlib.sha256(repr((trees.signature(graph), _code_version())).encode()).hexdigest()[:24]
    with _lock:
        if key not in _functions:
            _functions[key] = _compile(graph, vectors, f"density_{key}")
    return _functions[key]


def _compile(graph: Graph, vectors: int, name: str) -> Any:
    until_compiled = ExitStack()

    @cache
    def jitted() -> Any:
        folder = pytensor.config.base_compiledir / "numba"
        from pytensor.compile.compilelock import lock_ctx

        _log.info("Compiling. This happens once, and takes up to a minute or so.")
        # Compiling makes millions of objects, and collecting among them only adds seconds.
        gc.disable()
        until_compiled.callback(gc.enable)
        # The pieces of all graphs share cache files, which two runs must not write at once.
        until_compiled.enter_context(lock_ctx(timeout=900))
        drop_damaged(folder)
        until_compiled.enter_context(_compiled_meanwhile(graph.kernel))
        # The kernels take doubles, whatever the user's own models do.
        with pytensor.config.change_flags(floatX="float64"):
            return _for_numba(graph)

    scope: dict[str, Any] = {"__name__": __name__, "np": np, "carray": numba.carray}
    scope |= {"pointer": _pointer, "put": _put, "status": _status, "density": _on_demand(jitted)}
    scope |= {"transform": transform, "pull_back": pull_back}
    # Named by key, and filed under this module, so that numba caches each in a file of its own.
    exec(compile(_source(name, vectors, trees.arrays(graph)), __file__, "exec"), scope)
    written = scope[name]
    # numba looks up the source at this line, which must therefore start a real function.
    written.__code__ = written.__code__.replace(co_firstlineno=_source.__code__.co_firstlineno)
    prepare_cache(written)
    with until_compiled:
        function = _Detached(written, (_SIGNATURE.args, _SIGNATURE.return_type), {}, OPTIONS.copy())
        function.enable_caching()
        function.compile()
    graph.kernel.load()
    return function


class _Detached(CFunc):
    """`numba.cfunc`, but its cache names none of the modules that its pieces came from.

    numba would import them on loading, and PyTensor takes longer than many a fit.
    """

    def _compile_uncached(self) -> Any:
        return _Result(*super()._compile_uncached())  # type: ignore[misc]


class _Result(CompileResult):
    def _find_referenced_environments(self) -> list[Any]:
        # They hold Python objects, which the pieces of a graph do not use.
        return []


@contextmanager
def _compiled_meanwhile(kernel: Kernel) -> Iterator[None]:
    """The kernel compiles on another core, and reaches this process through the cache."""
    script = f"from {kernel_at.__module__} import kernel_at; kernel_at({kernel.path!r}).load()"
    failure = "A second process could not compile a kernel, so this one will: %s"
    try:
        child = subprocess.Popen([sys.executable, "-P", "-c", script], stderr=subprocess.PIPE)
    except OSError as error:
        _log.warning(failure, error)
        yield
        return
    with child:
        try:
            yield
            errors = child.communicate()[1].decode(errors="replace").strip()
        finally:
            child.kill()
    if child.returncode:
        _log.warning(failure, errors.rpartition("\n")[2] or f"exit status {child.returncode}")


def _for_numba(graph: Graph) -> Any:
    """A function of the free vectors, the arrays, and weights for the prior and the likelihood.

    It gives the density, its gradient by each vector, and each vector's log prior.
    """
    from pytensor.compile.maker import FunctionMaker
    from pytensor.graph import rewrite_graph
    from pytensor.link.numba.dispatch import numba_funcify

    arrays = [pt.tensor(dtype=a.dtype.name, shape=[None] * a.ndim) for a in trees.arrays(graph)]
    prior, likelihood = pt.dscalar("prior"), pt.dscalar("likelihood")
    free, priors, log_likelihood = trees.with_arrays(graph, iter(arrays)).terms(likelihood)
    rewrites = ["canonicalize", "stabilize", "local_remove_check_parameter"]
    density = log_likelihood + prior * pt.add(*priors)
    density, *priors = rewrite_graph([density, *priors], include=rewrites)

    inputs = [pytensor.In(variable) for variable in (*free, *arrays, prior, likelihood)]
    results = [density, *pt.grad(density, free, disconnected_inputs="ignore"), *priors]
    # Only the rewritten graph is wanted: a whole PyTensor function would wait for the kernel.
    made = FunctionMaker(inputs, results, mode="NUMBA", on_unused_input="ignore")
    return numba_funcify(made.fgraph, load=False).py_func


def _on_demand(build: Callable[[], Any]) -> Any:
    """A function for compiled code to call, which is built only if that code is not cached."""

    def stand_in(*arguments: Any) -> None:
        raise NotImplementedError("Only compiled code calls this.")

    overload(stand_in, strict=False, jit_options=OPTIONS)(lambda *arguments: build())
    return stand_in


def _source(name: str, vectors: int, arrays: list[np.ndarray]) -> str:
    """A function that unpacks the table, calls the graph, and lays its results end to end.

    It is written out, since numba cannot build a tuple of arguments in a loop. The log priors
    follow the gradient if there is room for them.
    """

    def array(row: int, dtype: str = "float64", ndim: int = 1) -> str:
        shape = f"rows[{row}, 1]" if ndim else "()"
        return f"carray(pointer(rows[{row}, 0]), {shape}, np.{dtype})"

    each = range(vectors)
    arguments = [
        f"carray(pointer(x.ctypes.data + 8 * bounds[{i}]), "
        f"bounds[{i + 1}] - bounds[{i}], np.float64)"
        for i in each
    ]
    arguments += [array(row, a.dtype.name, a.ndim) for row, a in enumerate(arrays, _ARRAYS)]
    arguments += [array(_PRIOR, ndim=0), array(_LIKELIHOOD, ndim=0)]
    names = ", ".join(f"a{i}" for i in range(len(arguments)))
    return f"""
def {name}(room, z, target, value, table):
    rows, out = carray(table, ({_ARRAYS + len(arrays)}, 2), np.int64), carray(target, room)
    bounds, leading = {array(_BOUNDS, "int64")}, rows[{_LEADING}, 1]
    shape = rows[{_COORDINATES}, 1] // max(leading, 1), leading
    coordinates = carray(pointer(rows[{_COORDINATES}, 0]), shape, np.float64)
    x, at, value[0] = np.empty(bounds[-1]), np.int64(0), np.nan
    log_jacobian = transform(coordinates, carray(z, len(x)), x)
    {"; ".join(f"a{i} = {argument}" for i, argument in enumerate(arguments))}
    result = density({names})
    {"; ".join(f"at = put(result[{i + 1}], out, at)" for i in each)}
    if len(out) > at:
        {"; ".join(f"out[at + {i}] = result[{vectors + 1 + i}].item()" for i in each)}
    value[0] = result[0].item() + log_jacobian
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
