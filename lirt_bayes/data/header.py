"""Where a table starts: below any title, and below any further rows of headings."""

from collections.abc import Callable, Iterable, Sequence

import pandas as pd

from lirt_bayes.data import cells

HEADER_WITHIN = 50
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


def without_headings(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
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
