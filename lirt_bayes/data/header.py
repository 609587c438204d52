"""Where a table starts and ends: below any title or further headings, and above any footer."""

import re
from collections.abc import Callable, Iterable, Sequence

import pandas as pd

from lirt_bayes.data import cells
from lirt_bayes.errors import listing

HEADER_WITHIN = 50
_TOTALS = re.compile(r"(?i)((grand )?totals?|sum|mean|median|average|sd|std\.? ?dev\.?|count):?")
type ByName = Callable[[str], bool]


def find_header(rows: Iterable[Sequence[object]], is_wanted: ByName) -> tuple[tuple[int, int], int]:
    """The row that looks most like a header: its merit and its position."""
    names = [[str(cell) for cell in row if str(cell).strip()] for row in rows]
    widths = [len(row) for row in names if row]
    if not widths:
        return (0, 0), 0
    usual = max(widths, key=widths.count)
    # A header may lack one name (R's row names), so one cell short counts as full width.
    merits = [(sum(map(is_wanted, row)), min(len(row), max(usual - 1, 2))) for row in names]
    return max(merits), merits.index(max(merits))


def numbered(table: pd.DataFrame, first: int = 1) -> pd.DataFrame:
    if any(table.index.names):
        table = table.reset_index()
    return table.set_axis(pd.RangeIndex(first, first + len(table)))


def body_of(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """The rows that hold data, with their numbers as they were typed."""
    return cells.with_typed_decimals(_without_footer(_without_headings(table, notes), notes))


def _without_headings(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Survey tools put each question's text, and Qualtrics also its id, under the names."""
    top = table.head(HEADER_WITHIN).select_dtypes(exclude="number")
    if top.shape[1] < table.shape[1] / 2 or len(table) < 3:
        return table
    top = table.head(HEADER_WITHIN).astype(object).fillna("")
    of_numbers = [cells.is_numeric(values[2:].tolist()) for _, values in top.items()]

    def is_heading(row: pd.Series) -> bool:
        # An answer in words, such as "refused", would not differ from column to column.
        words = [cells.meaning(cell) for cell in row[of_numbers] if not cells.is_blank(cell)]
        every = len(words) == sum(of_numbers) and all(isinstance(word, str) for word in words)
        return (every and len(set(words)) > 2) or str(row.iloc[0]).startswith('{"ImportId"')

    count = max((i + 1 for i in range(2) if is_heading(top.iloc[i])), default=0)
    if count:
        notes.append(f"{count} row{'s' * (count > 1)} of headings under the names were skipped.")
    return table.iloc[count:]


def _without_footer(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """The last rows may be a spreadsheet's totals, or a line of prose with a comma in it."""
    if len(table) < 3:
        return table
    last, count = table.tail(HEADER_WITHIN).astype(object).fillna(""), 0
    first = last.iloc[:, 0].astype(str).str.strip()
    numbered_rows = cells.is_numeric(first.tolist()[: len(first) // 2])
    for i in range(len(last) - 1, len(last) // 2, -1):
        text, rest = first.iloc[i], [cells.meaning(cell) for cell in last.iloc[i, 1:]]
        no_numbers = all(isinstance(cell, str) for cell in rest)
        totals = _TOTALS.fullmatch(text) and (table.iloc[:, 0] == last.iat[i, 0]).sum() == 1
        if totals or (numbered_rows and no_numbers and text.count(" ") and any(rest)):
            count = len(last) - i
        elif text or any(cell != "" for cell in rest):
            break
    if count:
        skipped = listing(filter(None, first.iloc[-count:]), 3)
        notes.append(f"Lines that are no rows of the table were skipped: {skipped}.")
    return table.iloc[: len(table) - count]
