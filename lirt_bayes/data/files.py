"""Files to tables. Cells stay as typed, and rows are numbered as an editor would show them."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from lirt_bayes.data.decoding import decoded
from lirt_bayes.data.delimited import read_delimited
from lirt_bayes.data.facets import is_facets, read_facets, refuse_winsteps
from lirt_bayes.data.header import ByName, numbered
from lirt_bayes.data.limits import require_size
from lirt_bayes.errors import InputError


def read_table(
    path: str | Path,
    is_wanted: ByName = lambda name: False,
    sheet: str | None = None,
    as_typed: ByName = lambda name: True,
) -> pd.DataFrame:
    """The table in a file. `is_wanted` recognises column names, which locate the header row.

    In text, the columns that need not stay `as_typed` are read as numbers where they can be. What
    a format says besides is in the table's `attrs`.
    """
    path = existing_file(path)
    suffix = path.suffix.casefold()
    require_size(path, path.stat().st_size)
    try:
        if suffix in (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"):
            from lirt_bayes.data.workbooks import read_workbook

            return read_workbook(path, is_wanted, sheet)
        if suffix in (".sas7bdat", ".xpt", ".sav", ".zsav", ".dta"):
            from lirt_bayes.data.statistical import read_statistical

            return read_statistical(path, suffix)
        if suffix in (".parquet", ".pq"):
            return numbered(_parquet(path))
        text = _in_utf8(path)
        refuse_winsteps(path, text)
        if is_facets(text):
            return read_facets(path, read_text)
        return read_delimited(path, text, is_wanted, as_typed)
    except InputError:
        raise
    except Exception as error:  # Each reader has exception types of its own.
        raise InputError(
            f"Cannot read {path}: {str(error).strip()}. Check that the file is whole and that "
            "its name ends as its format requires."
        ) from error


def existing_file(path: str | Path) -> Path:
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check its name and folder.")
    return path


def read_text(path: Path) -> str:
    require_size(path, existing_file(path).stat().st_size)
    return _in_utf8(path).decode()


def _in_utf8(path: Path) -> bytes:
    content = path.read_bytes()
    content = content if content.isascii() else decoded(content).encode()
    if b"\0" in content[:4096]:
        raise InputError(f"{path} is not text in a known encoding. Save it as UTF-8.")
    return content


def _parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    shape = parquet.read_metadata(path)
    # Compression can hide any number of cells in a small file; as text each takes two bytes.
    require_size(path, 2 * shape.num_rows * shape.num_columns)
    # As floats, which a null would make of them, long ids lose their last digits.
    exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    stored = parquet.read_table(path)
    gaps = any(column.null_count and column.type in exact for column in stored.columns)
    return stored.to_pandas(types_mapper=exact.get if gaps else None)
