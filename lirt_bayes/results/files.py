"""Writing results so that nothing is lost, and nothing turns into a spreadsheet formula."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from lirt_bayes.errors import InputError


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


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A scratch path that replaces `path` once it is written whole."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
            scratch = Path(folder, path.name)
            yield scratch
            with scratch.open("r+b") as written:
                os.fsync(written)
            scratch.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Any earlier file is intact."
        ) from error


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def as_json(content: dict[str, Any]) -> dict[str, Any]:
    """The content as a JSON file gives it back, with None for numbers that are not finite."""
    return json.loads(json.dumps(content), parse_constant=lambda constant: None)


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps(as_json(content), indent=2, ensure_ascii=False) + "\n")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """A label that a spreadsheet would run as a formula is written with a leading apostrophe."""
    labels = table.select_dtypes(exclude=["number", "bool"])
    table = table.assign(**{name: _as_text(values) for name, values in labels.items()})
    header = _as_text(pd.Series(table.columns)).tolist()
    with atomic(path) as scratch:
        table.to_csv(scratch, index=False, header=header, float_format="%.10g")


def _as_text(values: pd.Series) -> pd.Series:
    text = values.astype(str)
    risky = text.str.match(r"\s*[=+\-@]|[\t\r]") & ~text.str.fullmatch(r"[+-]?\d*\.?\d+")
    return text.mask(risky, "'" + text)
