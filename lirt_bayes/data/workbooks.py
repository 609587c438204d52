"""A spreadsheet's sheet to a table, with its cells as the user sees them."""

import re
import zipfile
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, CellError

from lirt_bayes.data.cells import UNCALCULATED, fold, tidy_number
from lirt_bayes.data.header import HEADER_WITHIN, ByName, find_header, numbered
from lirt_bayes.data.limits import require_size
from lirt_bayes.errors import InputError, suggestion

# A formula, then no value or an empty one. The empty result of a text formula has t="str".
_UNCALCULATED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^>]*(/>|>[^<]*</f>)(<v ?/>|<v></v>)?</c>')


def read_workbook(path: Path, is_wanted: ByName, sheet: str | None) -> pd.DataFrame:
    uncalculated = False
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            require_size(path, sum(member.file_size for member in archive.infolist()))
            parts = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
            uncalculated = any(b"<f" in part and _UNCALCULATED.search(part) for part in parts)
    with CalamineWorkbook.from_path(path) as book:
        names = [name for name in book.sheet_names if sheet is None or fold(name) == fold(sheet)]
        if not names:
            raise InputError(
                f"{path} has no sheet '{sheet}'. {suggestion(sheet, book.sheet_names)}"
            )
        sheets = {name: book.get_sheet_by_name(name) for name in names}
    found = {
        name: find_header(own.to_python(False, HEADER_WITHIN), is_wanted)
        for name, own in sheets.items()
    }
    best = max((merit[0], merit[1] > 0) for merit, _ in found.values())
    name, *rivals = [name for name, (merit, _) in found.items() if (merit[0], merit[1] > 0) == best]
    if rivals:
        raise InputError(
            f"Sheets '{name}' and '{rivals[0]}' of {path} could both hold the data. "
            "Name one in 'sheet'."
        )
    row = found[name][1]
    table = _cells(sheets[name], row)
    if uncalculated:
        _mark_uncalculated(table, path, name)
    return numbered(table.iloc[row + 1 :].set_axis(table.iloc[row].map(str), axis=1), row + 2)


def _cells(sheet: CalamineSheet, header: int) -> pd.DataFrame:
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    table = pd.DataFrame([list(map(_as_shown, row)) for row in rows], dtype=object)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        # A cell that spans rows holds for each. One that spans columns is a remark, and no score.
        if header < top < len(table) and left < table.shape[1]:
            table.iloc[top : bottom + 1, left] = table.iat[top, left]
    return table


def _as_shown(cell: Any) -> Any:
    if isinstance(cell, float):
        return tidy_number(cell)
    return cell.value if isinstance(cell, CellError) else cell


def _mark_uncalculated(table: pd.DataFrame, path: Path, sheet: str) -> None:
    """A program that writes a formula leaves its value to Excel, so the cell reads as empty."""
    from openpyxl import load_workbook

    with path.open("rb") as file:
        formulas, values = (load_workbook(file, data_only=only)[sheet] for only in (False, True))
    for row in formulas.iter_rows(max_row=len(table), max_col=table.shape[1]):
        for cell in row:
            if cell.data_type == "f" and values[cell.coordinate].value is None:
                table.iat[cell.row - 1, cell.column - 1] = UNCALCULATED
