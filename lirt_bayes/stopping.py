"""Being stopped from outside without leaving files or processes behind."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def tidy_on_terminate() -> Iterator[None]:
    """Let SIGTERM unwind the stack as Ctrl-C does, unless the program handles it itself."""
    ours = threading.current_thread() is threading.main_thread()
    if ours := ours and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _exit)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def salvaged(finished: list[Any], name: str) -> Iterator[None]:
    """If the work is cut short, hand the last of `finished` to the exception, as its `name`."""
    try:
        yield
    except BaseException as error:
        if finished:
            setattr(error, name, finished[-1])
            error.add_note(f"The work that was finished is in sys.last_exc.{name}.")
        raise


def end_with_parent(parent: int) -> None:
    """For a worker, whose parent can tell it nothing if it is killed outright."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _exit(number: int, frame: Any) -> None:
    raise SystemExit(128 + number)
