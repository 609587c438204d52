"""Work spread over the cores. The kernels, NumPy and Arrow release the interpreter lock."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any


@cache
def cores() -> int:
    """Those that this process may use, within any limit of its container."""
    from joblib import cpu_count

    return cpu_count()


def in_threads[T, R](function: Callable[[T], R], tasks: Iterable[T]) -> list[R]:
    """Map over all cores. If several tasks fail, the error is that of the first in order."""
    pool = ThreadPoolExecutor(cores())
    try:
        return list(pool.map(function, tasks))
    finally:
        pool.shutdown(cancel_futures=True)


def together(*calls: Callable[[], Any]) -> list[Any]:
    return in_threads(lambda call: call(), calls)
