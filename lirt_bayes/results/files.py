"""Writing results so that nothing is lost, and nothing turns into a spreadsheet formula."""

import glob
import json
import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from lirt_bayes.errors import InputError
from lirt_bayes.stopping import tidy_on_terminate

FIT, INTERIM = "fit.nc", "interim.nc"


def check_destination(folder: Path, names: Iterable[str], overwrite: bool) -> None:
    """Make `folder`, and refuse now if the named files could not, or should not, be written."""
    for path in (folder / name for name in names):
        if path.is_dir():
            raise InputError(f"{path} is a folder, where a file is to be. Choose another name.")
        if path.exists() and not overwrite:
            raise InputError(
                f"{path} exists already. Choose another name, or replace it with --overwrite "
                "(in Python, overwrite=True)."
            )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Choose another folder."
        ) from None


def saved_fit(path: Path) -> Path:
    """The file itself, or in a folder its fit: without one, the last run of an unfinished one."""
    if not path.is_dir():
        return path
    unfinished = (path / INTERIM).exists() and not (path / FIT).exists()
    return path / (INTERIM if unfinished else FIT)


@contextmanager
def atomic(path: Path, outdates: Iterable[str] = ()) -> Iterator[Path]:
    """A scratch path that replaces `path` once it is written whole.

    The files beside it that it `outdates` go just before, so that old and new never stand together.
    """
    # A plain file beside the target gets the folder's permissions, which a temporary one does not.
    scratch = path.with_name(f".partial-{secrets.token_hex(4)}-{path.name}")
    with tidy_on_terminate():
        try:
            yield scratch
            with scratch.open("r+b") as written:
                os.fsync(written)
            for name in outdates:
                (path.parent / name).unlink(missing_ok=True)
            scratch.replace(path)
        except OSError as error:
            raise InputError(
                f"Cannot write {path}: {error.strerror or error}. Any earlier file is intact."
            ) from error
        finally:
            with suppress(OSError):
                scratch.unlink()


def remove_partial(path: Path) -> None:
    """Remove what a run that was killed outright had written toward this file."""
    for scratch in path.parent.glob(f".partial-{'?' * 8}-{glob.escape(path.name)}"):
        scratch.unlink()


def write_bytes(path: Path, *parts: bytes | memoryview, outdates: Iterable[str] = ()) -> None:
    with atomic(path, outdates) as scratch, scratch.open("xb") as file:
        file.writelines(parts)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def as_json(content: dict[str, Any]) -> dict[str, Any]:
    """The content as a JSON file gives it back, with None for numbers that are not finite."""
    return json.loads(json.dumps(content), parse_constant=lambda constant: None)


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps(as_json(content), indent=2, ensure_ascii=False) + "\n")


def write_csv(path: Path, table: pd.DataFrame, outdates: Iterable[str] = ()) -> None:
    """A label that a spreadsheet would run as a formula is written with a leading apostrophe."""
    labels = table.select_dtypes(exclude=["number", "bool"])
    table = table.assign(**{name: _as_text(values) for name, values in labels.items()})
    header = _as_text(pd.Series(table.columns)).tolist()
    with atomic(path, outdates) as scratch:
        table.to_csv(scratch, index=False, header=header, float_format="%.10g")


def _as_text(values: pd.Series) -> pd.Series:
    text = values.astype(str)
    risky = text.str.match(r"\s*[=+\-@]|[\t\r]") & ~text.str.fullmatch(r"[+-]?\d*\.?\d+")
    return text.mask(risky, "'" + text)
