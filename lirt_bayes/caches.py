"""The folders where numba and PyTensor keep compiled code."""

import atexit
import logging
import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def passing_folder() -> str:
    """A cache for this run alone, where the usual one cannot be written."""
    logging.getLogger(__name__).warning(
        "The usual cache folder cannot be written, so compiled code lasts only for this run. To "
        "keep it, set NUMBA_CACHE_DIR to a folder of yours."
    )
    folder = tempfile.mkdtemp(prefix="lirt-bayes-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def allow_pytensor() -> None:
    """PyTensor fails on import unless it can write to the home folder, or is given another."""
    flags, home = os.environ.get("PYTENSOR_FLAGS", ""), Path("~").expanduser()
    usual = home / ".pytensor"
    if "compiledir" not in flags and not os.access(usual if usual.exists() else home, os.W_OK):
        folder = Path(os.environ.get("NUMBA_CACHE_DIR") or passing_folder(), "pytensor")
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={folder},{flags}"


def drop_damaged(folder: str | Path, pattern: str = "*") -> None:
    """Remove the matching files that were cut short, as by a full disk."""
    for path in Path(folder).rglob(f"{pattern}.nb[ic]"):
        with suppress(OSError):
            with path.open("rb") as file:
                file.seek(max(path.stat().st_size - 1, 0))
                # They are pickles, which end in a full stop.
                whole = file.read() == b"."
            if not whole:
                path.unlink()
