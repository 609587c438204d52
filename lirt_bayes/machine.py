"""BLAS threads, memory, and progress on the screen."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

type Advance = Callable[[float], None]


def single_blas_thread() -> Any:
    """The matrices here are small, and BLAS threads that spin would take cores from the kernels."""
    return _thread_pools().limit(limits=1)


@cache
def keep_freed_memory() -> None:
    """Kernels allocate megabytes at each call, and would spend most of it on page faults.

    glibc stops handing such blocks back to the system once it has seen a larger one freed.
    """
    np.empty(30_000_000, np.uint8)


def is_watched() -> bool:
    """Whether this runs in a terminal or a notebook."""
    from rich.console import Console

    console = Console(stderr=True)
    return console.is_terminal or console.is_jupyter


@contextmanager
def progress_bar(title: str, shown: bool) -> Iterator[Advance]:
    """Yields a function that sets the share done. The bar shows only if it `is_watched`."""
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    console, hidden = Console(stderr=True), not (shown and is_watched())
    columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=hidden) as bar:
        task = bar.add_task(title, total=1)
        yield lambda share: bar.update(task, completed=share)


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (It brings a BLAS of its own, which must be found too.)

    return ThreadpoolController()
