"""Codes for no answer in the columns that hold something other than scores."""

from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data import cells
from lirt_bayes.data.cells import squeeze
from lirt_bayes.data.columns import column, column_position
from lirt_bayes.data.keywords import as_tuple
from lirt_bayes.data.layout import Layout
from lirt_bayes.errors import InputError, listing


def without_missing_codes(table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """The table with `missing_in` applied. Refuses where a code in `missing` may be meant too."""
    settled = {squeeze(name) for name in layout.missing_in}
    time = layout.time if layout.times is None else None
    for name in filter(
        None,
        (
            time,
            layout.clock,
            *as_tuple(layout.rater or ()),
            *layout.facets,
            *layout.covariates,
            layout.weight,
        ),
    ):
        if layout.missing and squeeze(name) not in settled:
            _require_no_code(name, cells.distinct(column(table, name))[1], layout)
    table = table.copy(deep=False)
    for name, listed in layout.missing_in.items():
        if not layout.strict and squeeze(name) not in map(squeeze, table.columns):
            continue
        values, absent = column(table, name), set(map(cells.meaning, listed))
        codes, found = cells.distinct(values)
        blank = np.append([cells.meaning(value) in absent for value in found], False)[codes]
        table.isetitem(column_position(table, name), values.mask(blank.astype(bool)))
    return table


def _require_no_code(name: str, values: list[Any], layout: Layout) -> None:
    """A 9 among the ages 6 to 12 is an age, and a 0 is a 0; a code beyond the rest is in doubt."""
    keys, missing = set(map(cells.meaning, values)), set(map(cells.meaning, layout.missing))
    others = [key for key in keys - missing if isinstance(key, float)]
    low, high = min(others, default=np.inf), max(others, default=-np.inf)
    for code in layout.missing:
        key = cells.meaning(code)
        real = isinstance(key, float) and (key == 0 or low < key < high)
        if key in keys and not real and not cells.is_blank(code):
            shown = f'"{code}"' if isinstance(code, str) else listing([code])
            raise InputError(
                f"Column '{name}' has {shown}, which 'missing' lists for the items. If it means "
                f'missing here too, set missing_in = {{"{name}" = [{shown}]}}; if it is a real '
                f'value, set missing_in = {{"{name}" = []}}.'
            )
