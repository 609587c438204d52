"""Spreading independent fits over processes or machines."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, as_completed
from typing import Any

from lirt_bayes.machine import progress_bar
from lirt_bayes.stopping import end_with_parent, tidy_on_terminate
from lirt_bayes.threads import cores


def completed[T, R](
    function: Callable[[T], R], tasks: Sequence[T], executor: Executor | None, threads_each: int = 1
) -> Iterator[tuple[int, R]]:
    """Each task's position and result, as they finish.

    Without an executor, as many local processes run as the cores can feed. Tasks carry their own
    seeds, so results do not depend on where they run.
    """
    workers = min(cores() // threads_each, len(tasks))
    if executor is None and workers <= 1:
        yield from enumerate(map(function, tasks))
        return
    # Unlike the standard pool, loky's does not run the user's script again in each worker.
    from joblib.externals.loky import ProcessPoolExecutor

    pool: Any = executor or ProcessPoolExecutor(
        workers, initializer=end_with_parent, initargs=(os.getpid(),)
    )
    futures: dict[Future[R], int] = {}
    with tidy_on_terminate():
        try:
            futures |= {pool.submit(function, task): i for i, task in enumerate(tasks)}
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            if executor is None:
                pool.shutdown(kill_workers=not all(future.done() for future in futures))
            for future in futures:
                future.cancel()


def results[T, R](
    function: Callable[[T], R],
    tasks: Sequence[T],
    executor: Executor | None,
    title: str,
    progress: bool,
) -> list[R]:
    """The results in order, of tasks that each keep two cores busy."""
    found = {}
    with progress_bar(title, progress) as advance:
        for i, result in completed(function, tasks, executor, threads_each=2):
            found[i] = result
            advance(len(found) / len(tasks))
    return [found[i] for i in range(len(tasks))]
