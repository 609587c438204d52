"""A table's filled cells as a sorted list of responses, each given once."""

from itertools import takewhile

import numpy as np
import pandas as pd

from lirt_bayes.data.layout import Layout
from lirt_bayes.data.responses import CHUNK, Responses, combine, sort_order
from lirt_bayes.errors import InputError
from lirt_bayes.threads import in_threads

type Order = np.ndarray | slice


def sorted_rows(keys: list[np.ndarray], usable: np.ndarray) -> tuple[Order, bool]:
    """An order for the rows, and whether it is sure to leave the cells sorted and distinct.

    Each key broadcasts to table rows x score columns. Rows are far fewer than cells, and are
    enough to sort if the first keys tell them apart and the others the columns.
    """
    of_rows = [key[:, 0] for key in takewhile(lambda key: key.shape == (len(usable), 1), keys)]
    of_columns = [key[0] for key in keys if key.shape[1] > 1]
    columns_rise = not of_columns or _rising(of_columns)
    if not usable.all():
        of_rows = [key[usable] for key in of_rows]
    if _rising(of_rows):
        return slice(None), columns_rise
    position, repeat = sort_order(*of_rows)
    order = position if usable.all() else np.flatnonzero(usable)[position]
    return order, columns_rise and not repeat.any()


def unfold(arrays: list[np.ndarray], filled: np.ndarray, order: Order) -> list[np.ndarray]:
    """Each array's values at the `filled` cells, to which it broadcasts, with rows in `order`."""

    def ordered(values: np.ndarray) -> np.ndarray:
        return values if isinstance(order, slice) or len(values) == 1 else values.take(order, 0)

    def entries(values: np.ndarray) -> np.ndarray:
        if (values := ordered(values)).shape != filled.shape:
            values = np.broadcast_to(values, filled.shape)
        return np.ascontiguousarray(values if complete else values[filled], np.int32).ravel()

    filled = ordered(filled)
    complete = filled.all()
    return in_threads(entries, arrays)


def _rising(keys: list[np.ndarray]) -> bool:
    """Judged in blocks that stay in the cache."""
    parts = (slice(start, start + CHUNK + 1) for start in range(0, len(keys[0]), CHUNK))
    blocks = (combine(*(key[part] for key in keys)) for part in parts)
    return all((key[1:] > key[:-1]).all() for key in blocks)


def each_once(data: Responses, row: pd.Index, layout: Layout, notes: list[str]) -> np.ndarray:
    """The positions of the responses to keep, in sorted order."""
    position, repeat = sort_order(*data.keys)
    if not repeat.any():
        return position
    if layout.duplicates == "error":
        first, second = position[repeat.argmax() :][:2]
        by = f" from rater {data.raters[data.rater[first]]}" if data.raters else ""
        raise InputError(
            f"Person {data.person_name(data.person[first])} has two responses to "
            f"'{data.items[data.item[first]]}' at time {data.times[data.time[first]]}{by} (rows "
            f"{row[first]} and {row[second]}; {repeat.sum():,} repeats in all). "
            "If a column tells them apart, add it to 'person', 'time', 'rater', 'rating_time' or "
            "'facets'. "
            'Otherwise correct the rows, or set duplicates = "first", "last" or "drop".'
        )
    later, earlier = np.append(False, repeat), np.append(repeat, False)
    dropped = {"first": later, "last": earlier, "drop": later | earlier}[layout.duplicates]
    notes.append(f"{dropped.sum():,} doubled responses were left out.")
    return position[~dropped]
