"""Delimited text to a table."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path

import pandas as pd

from lirt_bayes.data.cells import TEXT
from lirt_bayes.data.header import HEADER_WITHIN, ByName, find_header, numbered
from lirt_bayes.data.limits import require_within
from lirt_bayes.errors import InputError

SEPARATORS = ",;\t| "
_OPENING = 2_000_000


def read_delimited(path: Path, text: bytes, is_wanted: ByName, as_typed: ByName) -> pd.DataFrame:
    """`text` is the file's content in UTF-8."""
    # pandas decodes a buffer and encodes it again, which doubles the time that a path takes.
    source = path if len(text) == path.stat().st_size and text.isascii() else io.BytesIO(text)
    separator, line_end, row, names = _text_header(text, is_wanted)
    quoted = b'"' in text
    # Skipping spaces is slow, and matters only where they separate cells or precede a quote.
    spaced = separator == " " or (separator != "\t" and quoted and b' "' in text)
    if separator == " ":
        _require_full_rows(text, row, sum(map(bool, names[1:])) + 1)
    typed = [i for i, name in enumerate(names) if as_typed(name)]
    # Numbers and words in one column are no trouble: later steps go by what a cell means.
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        table = pd.read_csv(
            source,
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
    if quoted and text.count((line_end or "\n").encode()) > row + 1 + len(table):
        _require_no_swallowed_rows(text, separator, row, len(names))
    return numbered(table.set_axis(names, axis=1), row + 2)


def _rows(text: bytes, separator: str) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = io.StringIO(text.decode(), newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t")


def _require_full_rows(text: bytes, header: int, width: int) -> None:
    """Between spaces an empty cell leaves no trace, and the cells after it would move left."""
    for number, row in enumerate(islice(_rows(text, " "), header + 1, None), header + 2):
        count = len(row) - (row[-1:] == [""])
        if 1 < count < width:
            raise InputError(
                f"Row {number} has {count} cells, and the header {width}. With spaces between "
                "cells, an empty one cannot be placed. Write NA in it, or save the file as CSV."
            )


def _require_no_swallowed_rows(text: bytes, separator: str, header: int, width: int) -> None:
    """A comment may run over several lines, but those do not each look like a row of the table."""
    for number, row in enumerate(islice(_rows(text, separator), header + 1, None), header + 2):
        for position, cell in enumerate(row):
            first, *between = cell.splitlines() or [""]
            if not between:
                continue
            counts = [line.count(separator) for line in between]
            # With one line break only, the cell must end the first row and start the second.
            joins = first.count(separator) == width - 1 - position and 0 < counts[-1] == position
            whole = counts[:-1].count(width - 1)
            if (joins and len(counts) == 1) or (width > 1 and whole > (len(counts) - 1) / 2):
                raise InputError(
                    f"A quote in row {number} opens a cell that takes in the next {len(between):,} "
                    "rows. Remove the quote, or close it in its own row."
                )


def _text_header(text: bytes, is_wanted: ByName) -> tuple[str, str | None, int, list[str]]:
    """The separator, an unusual line end, the header's position and the column names."""
    start = io.StringIO(text[:_OPENING].decode(errors="ignore"), newline="")
    lines = list(islice(start, HEADER_WITHIN))
    widest = max((line.count(mark) for line in lines for mark in SEPARATORS[:-1]), default=0)
    require_within("columns", widest + 1, "The file", "Keep only those that the model needs.")
    is_wanted = cache(is_wanted)

    def opening(separator: str) -> list[list[str]]:
        # Lines that this separator does not split may exceed csv's limit on one cell.
        cut = (line if separator in line else line[:1000] for line in lines)
        return list(csv.reader(cut, delimiter=separator, skipinitialspace=separator != "\t"))

    found = {separator: find_header(opening(separator), is_wanted) for separator in SEPARATORS}
    if max(found[separator][0][1] for separator in SEPARATORS[:-1]) > 1:
        del found[" "]
    separator = max(found, key=lambda separator: found[separator][0])
    (_, width), row = found[separator]
    if width == 0:
        raise InputError("The file is empty. It needs a header row and at least one row of data.")
    names, *body = opening(separator)[row:]
    # R's write.table starts each row with its quoted number, and gives that column no name.
    row_names = all(re.match(r'"\d+"', line) for line in lines[row + 1 :])
    if row_names and body and all(len(cells) == len(names) + 1 and cells[-1] for cells in body):
        names = ["", *names]
    if any(any(cells[len(names) :]) for cells in body):
        raise InputError(
            "Some rows have more cells than the header. Name every column, "
            "and quote cells that hold the separator."
        )
    names += [""] * (max(map(len, body), default=0) - len(names))
    # Unless told of a lone carriage return, pandas drops cells when it skips rows.
    return separator, "\r" if lines[row].endswith("\r") else None, row, names
