"""Files to tables. Cells stay as typed, and rows are numbered as an editor would show them."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import islice
from pathlib import Path

import pandas as pd
from charset_normalizer import CharsetMatch, from_path

from lirt_bayes.data.cells import TEXT, fold
from lirt_bayes.data.limits import require_within
from lirt_bayes.errors import InputError, suggestion

SEPARATORS = ",;\t| "
HEADER_WITHIN, _OPENING = 50, 2_000_000
type ByName = Callable[[str], bool]


def read_table(
    path: str | Path,
    is_wanted: ByName = lambda name: False,
    sheet: str | None = None,
    as_typed: ByName = lambda name: True,
) -> pd.DataFrame:
    """The table in a file. `is_wanted` recognises column names, which locate the header row.

    In text, the columns that need not stay `as_typed` are read as numbers where they can be.
    """
    path = existing_file(path)
    suffix = path.suffix.casefold()
    try:
        if suffix in (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"):
            return _workbook(path, is_wanted, sheet)
        if suffix in (".sas7bdat", ".xpt", ".sav", ".zsav", ".dta"):
            return _numbered(_statistical(path, suffix))
        if suffix in (".parquet", ".pq"):
            return _numbered(_parquet(path))
        return _delimited(path, is_wanted, as_typed)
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
    return str(_decoded(path))


def _decoded(path: Path) -> CharsetMatch:
    _require_size(path, path.stat().st_size)
    # Unrestricted, the guess for a few accented letters often lands on an exotic code page.
    match = from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise InputError(f"{path} is not text in a known encoding. Save it as UTF-8.")
    return match


def _require_size(path: Path, size: int) -> None:
    require_within("bytes", size, str(path), "Keep only the columns that the model needs.")


def _header(rows: Iterable[Sequence[object]], is_wanted: ByName) -> tuple[tuple[int, int], int]:
    """The row that looks most like a header: its merit and its position."""
    names = [[str(cell) for cell in row if str(cell).strip()] for row in rows]
    widths = [len(row) for row in names if row]
    if not widths:
        return (0, 0), 0
    usual = max(widths, key=widths.count)
    # A header may lack one name (R's row names), so one cell short counts as full width.
    merits = [(sum(map(is_wanted, row)), min(len(row), max(usual - 1, 2))) for row in names]
    return max(merits), merits.index(max(merits))


def _text_header(text: CharsetMatch, is_wanted: ByName) -> tuple[str, str | None, int, list[str]]:
    """The separator, an unusual line end, the header's position and the column names."""
    start = io.TextIOWrapper(io.BytesIO(text.raw[:_OPENING]), text.encoding, "ignore", newline="")
    lines = [line.removeprefix("\ufeff") for line in islice(start, HEADER_WITHIN)]
    widest = max((line.count(mark) for line in lines for mark in SEPARATORS[:-1]), default=0)
    require_within("columns", widest + 1, "The file", "Keep only those that the model needs.")
    is_wanted = cache(is_wanted)

    def opening(separator: str) -> list[list[str]]:
        # Lines that this separator does not split may exceed csv's limit on one cell.
        cut = (line if separator in line else line[:1000] for line in lines)
        return list(csv.reader(cut, delimiter=separator, skipinitialspace=separator != "\t"))

    found = {separator: _header(opening(separator), is_wanted) for separator in SEPARATORS}
    if max(found[separator][0][1] for separator in SEPARATORS[:-1]) > 1:
        del found[" "]
    separator = max(found, key=lambda separator: found[separator][0])
    (_, width), row = found[separator]
    if width == 0:
        raise InputError("The file is empty. It needs a header row and at least one row of data.")
    names, *body = opening(separator)[row:]
    # R's write.table starts each row with its quoted number, and gives that column no name.
    numbered = all(re.match(r'"\d+"', line) for line in lines[row + 1 :])
    if numbered and body and all(len(cells) == len(names) + 1 and cells[-1] for cells in body):
        names = ["", *names]
    if any(any(cells[len(names) :]) for cells in body):
        raise InputError(
            "Some rows have more cells than the header. Name every column, "
            "and quote cells that hold the separator."
        )
    names += [""] * (max(map(len, body), default=0) - len(names))
    # Unless told of a lone carriage return, pandas drops cells when it skips rows.
    return separator, "\r" if lines[row].endswith("\r") else None, row, names


def _delimited(path: Path, is_wanted: ByName, as_typed: ByName) -> pd.DataFrame:
    text = _decoded(path)
    separator, line_end, row, names = _text_header(text, is_wanted)
    # Skipping spaces is slow, and matters only where they separate cells or precede a quote.
    spaced = separator == " " or (separator != "\t" and b'"' in text.raw and ' "' in str(text))
    encoding = text.encoding
    del text
    typed = [i for i, name in enumerate(names) if as_typed(name)]
    # Numbers and words in one column are no trouble: later steps go by what a cell means.
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        table = pd.read_csv(
            path,
            encoding=encoding,
            compression=None,
            sep=separator,
            lineterminator=line_end,
            skiprows=row + 1,
            names=range(len(names)),
            dtype=dict.fromkeys(typed, TEXT),
            na_values={i: ["", "NA", "."] for i in set(range(len(names))) - set(typed)},
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=spaced,
            index_col=False,
        )
    return _numbered(table.set_axis(names, axis=1), row + 2)


def _workbook(path: Path, is_wanted: ByName, sheet: str | None) -> pd.DataFrame:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            _require_size(path, sum(member.file_size for member in archive.infolist()))
    sheets = pd.read_excel(
        path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    found = {
        name: _header(cells.head(HEADER_WITHIN).to_numpy(), is_wanted)
        for name, cells in sheets.items()
        if sheet is None or fold(name) == fold(sheet)
    }
    if not found:
        raise InputError(f"{path} has no sheet '{sheet}'. {suggestion(sheet, sheets)}")
    best = max((merit[0], merit[1] > 0) for merit, _ in found.values())
    name, *rivals = [name for name, (merit, _) in found.items() if (merit[0], merit[1] > 0) == best]
    if rivals:
        raise InputError(
            f"Sheets '{name}' and '{rivals[0]}' of {path} could both hold the data. "
            "Name one in 'sheet'."
        )
    cells, row = sheets[name], found[name][1]
    return _numbered(cells.iloc[row + 1 :].set_axis(cells.iloc[row].map(str), axis=1), row + 2)


def _statistical(path: Path, suffix: str) -> pd.DataFrame:
    import pyreadstat

    _require_size(path, path.stat().st_size)
    kind = {".xpt": "xport", ".zsav": "sav"}.get(suffix, suffix[1:])
    # By default pyreadstat turns SAS's and Stata's dots and SPSS's user-missing codes into NaN.
    table, about = getattr(pyreadstat, f"read_{kind}")(path)
    # Stata keeps 0.1 in single precision, which would otherwise arrive as 0.10000000149.
    for name, stored in about.readstat_variable_types.items():
        if stored == "float" and table[name].dtype == float:
            codes, values = pd.factorize(table[name].astype("float32"), use_na_sentinel=False)
            table[name] = values.to_numpy().astype(str).astype(float)[codes]
    return table


def _parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    shape = parquet.read_metadata(path)
    # Compression can hide any number of cells in a small file; as text each takes two bytes.
    _require_size(path, max(path.stat().st_size, 2 * shape.num_rows * shape.num_columns))
    return pd.read_parquet(path)


def _numbered(table: pd.DataFrame, first: int = 1) -> pd.DataFrame:
    if any(table.index.names):
        table = table.reset_index()
    return table.set_axis(pd.RangeIndex(first, first + len(table)))
