"""Work spread over the cores. The kernels, NumPy and Arrow release the interpreter lock."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads[T, R](function: Callable[[T], R], tasks: Iterable[T]) -> list[R]:
    """Map over all cores. If several tasks fail, the error is that of the first in order."""
    pool = ThreadPoolExecutor(cores())
    try:
        return list(pool.map(function, tasks))
    finally:
        pool.shutdown(cancel_futures=True)


def together(*calls: Callable[[], Any]) -> list[Any]:
    return in_threads(lambda call: call(), calls)
