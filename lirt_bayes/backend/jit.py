"""How kernels are compiled and cached, and the arithmetic that lets their loops vectorise."""

import hashlib
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

from lirt_bayes.caches import drop_damaged, passing_folder

PACKAGE = Path(__file__).parents[1]
# Every file with compiled functions matches one of these.
KERNEL_SOURCES = (
    "backend/jit.py",
    "*/*_compiled.py",
    "routes/*/kernel/*.py",
)


def source_hash(*patterns: str) -> str:
    """Of the package's files that match these patterns."""
    files = sorted(file for pattern in patterns for file in PACKAGE.glob(pattern))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:16]


KERNEL_VERSION = source_hash(*KERNEL_SOURCES)
# Unlike fastmath=True, these keep infinities and NaN meaningful.
OPTIONS = {"fastmath": {"contract", "reassoc", "arcp", "nsz"}, "error_model": "numpy"}
_INTERNAL = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **OPTIONS}


def prepare_cache(function: Callable[..., Any]) -> None:
    """See that numba has a folder for this function, with nothing damaged of it there.

    numba has no public way to ask for that folder, hence its private `FunctionCache`.
    """
    try:
        drop_damaged(FunctionCache(function).cache_path, f"*{function.__qualname__}*")
    except RuntimeError:
        # Worker processes find it in their environment.
        numba.config.CACHE_DIR = os.environ["NUMBA_CACHE_DIR"] = passing_folder()


def kernel(function: Callable[..., Any]) -> Any:
    """A compiled function that Python can call, cached on disk."""
    # numba names its cache files after the function, and would miss a change in a callee's file.
    function.__qualname__ += f"_{KERNEL_VERSION}"
    prepare_cache(function)
    return numba.njit(cache=True, nogil=True, no_cfunc_wrapper=True, **OPTIONS)(function)


def routine(function: Callable[..., Any]) -> Any:
    """A compiled function for kernels to call."""
    return numba.njit(**_INTERNAL)(function)


def loop(function: Callable[..., Any]) -> Any:
    """A routine that allocates nothing, and so can do without reference counts."""
    return numba.njit(_nrt=False, **_INTERNAL)(function)


def inline(function: Callable[..., Any]) -> Any:
    return numba.njit(_nrt=False, forceinline=True, **_INTERNAL)(function)


def spliced(function: Callable[..., Any]) -> Any:
    """Inlined by numba and not by LLVM, which can leave its many arguments copied at each call."""
    return numba.njit(inline="always", **OPTIONS)(function)


@inline
def span(start: int, stop: int) -> range:
    """An unsigned range: indexing with it needs no test for negative indices."""
    return range(np.uintp(start), np.uintp(stop))


def _bitcast(source: Any, target: Any) -> Any:
    @intrinsic
    def cast(context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), generate

    return cast


_bits, _from_bits = _bitcast(types.float64, types.int64), _bitcast(types.int64, types.float64)


def series(
    function: Callable[[np.ndarray], np.ndarray], degree: int, *domain: float
) -> tuple[float, ...]:
    """Coefficients, highest power first, of a polynomial within 2e-14 of the function."""
    fitted = np.polynomial.Chebyshev.interpolate(function, degree, domain)
    return tuple(fitted.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist())


_LOG_2 = math.log(2)
_EXP_SERIES = series(np.exp, 9, -_LOG_2 / 2, _LOG_2 / 2)
_LOG_SERIES = series(lambda square: 2 * np.arctanh(square**0.5) / square**0.5, 5, 0, 0.0295)
# Whole numbers near this value keep their integer part in the lowest bits.
_INTEGER = 2.0**52
_ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))


@inline
def exp(x: float) -> float:
    """exp of x clipped to +-700. Unlike the C library's, it lets a loop vectorise."""
    x = min(max(x, -700.0), 700.0)
    twos = np.floor(x * (1 / _LOG_2) + 0.5)
    rest, total = x - twos * _LOG_2, 0.0
    for coefficient in _EXP_SERIES:
        total = total * rest + coefficient
    return total * _from_bits(_bits(twos + (_INTEGER + 1023)) << 52)


@inline
def log(x: float) -> float:
    """log of a positive, finite x, likewise."""
    twos = np.int64(np.uint64(_bits(x) - _ROOT_HALF_BITS + (1023 << 52)) >> np.uint64(52))
    rest = _from_bits(_bits(x) - ((twos - 1023) << 52))
    ratio, total = (rest - 1) / (rest + 1), 0.0
    for coefficient in _LOG_SERIES:
        total = total * (ratio * ratio) + coefficient
    return total * ratio + np.int32(twos - 1023) * _LOG_2
