"""Wide, long and in-between tables to `Responses`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data import cells, scales
from lirt_bayes.data.cells import squeeze
from lirt_bayes.data.columns import Vocabulary, column, score_columns
from lirt_bayes.data.files import read_table
from lirt_bayes.data.layout import Layout
from lirt_bayes.data.limits import require_within
from lirt_bayes.data.occasions import Occasions, read_occasions
from lirt_bayes.data.responses import Responses, combine
from lirt_bayes.data.rows import Rows, read_rows, selected_rows
from lirt_bayes.errors import InputError, listing


def read_responses(source: str | Path | pd.DataFrame, **layout: Any) -> Responses:
    """Read and validate item responses.

    Parameters
    ----------
    source : path or DataFrame
        Delimited text, or an xlsx, sas7bdat, xpt, sav, dta or Parquet file.
    person : column or columns
        What identifies a person. Without it, each row is a person.
    time, rater : column
        The occasion and the rater. Without them there is one occasion, and no rater.
    times : list, or dict of label to time
        The occasions to use, first to last. Needed when they are named in words.
    time_bins : list
        Cuts that group the values of `time` into occasions.
    age : column
        Each person's own time at each visit.
    facets : columns
        Further conditions of a rating, such as the task.
    items : list
        The item columns; with `columns` or `item`, the item names.
    columns : str, or dict of item to dict of occasion to column
        How a wide table names its columns, such as "{item}_{time}", or else every column by name.
    item, score : column
        For a long table, which has one response per row.
    categories : list, or dict of item to list
        The codes, lowest to highest. Inferred only from a gap-free run that starts at 0 or 1.
    missing : list
        Codes that mean no answer, besides empty cells, NA and SAS's dots.
    reverse : list
        Items whose codes run against the trait.
    covariates : columns
        Person-level columns to keep.
    where : dict of column to values
        Use only the rows that have these values.
    unidentified : "error" or "drop"
        What to do with rows that have answers but lack an id, occasion, rater or facet.
    duplicates : "error", "first", "last" or "drop"
        What to do with a response that is given twice.
    sheet : str
        The worksheet, where several could hold the data.
    """
    return read_layout(source, Layout(**layout))


def read_layout(
    source: str | Path | pd.DataFrame, layout: Layout, known: dict[str, tuple] | None = None
) -> Responses:
    """`known` gives some items' categories, already reversed where they should be."""
    notes: list[str] = []
    if isinstance(source, pd.DataFrame):
        unlisted = [name for name in source.index.names if name and name not in source.columns]
        table = source.reset_index(unlisted) if unlisted else source
    else:
        table = read_table(source, Vocabulary(layout), layout.sheet)
    table = selected_rows(table, layout, notes)

    wide_times = None
    if layout.item:
        items, parts = _long_parts(table, layout, notes)
    else:
        items, parts, wide_times = _wide_parts(table, layout, notes)
    given = {squeeze(item): scale for item, scale in (known or {}).items()}
    settled = {i: given[squeeze(item)] for i, item in enumerate(items) if squeeze(item) in given}
    declared = {} if len(settled) == len(items) else scales.declared_scales(layout, items)
    declared |= settled
    found = [
        scales.answers(item, values, rows, declared.get(item, ()), layout)
        for item, values, rows in parts
    ]
    sizes = [len(part.rows) for part in found]
    if not sum(sizes):
        raise InputError("The table holds no responses. Check the item columns and 'missing'.")
    categories = scales.complete_scales(found, declared, items, notes)
    row = np.concatenate([part.rows for part in found])
    item = np.repeat(np.array([part.item for part in found], np.int32), sizes)
    score = np.concatenate([scales.scores(p, categories[p.item], table.index) for p in found])
    to_reverse = () if len(settled) == len(items) else layout.reverse
    for i in {scales.item_position(name, items, "reverse") for name in to_reverse} - set(settled):
        score[item == i] = len(categories[i]) - 1 - score[item == i]
        categories[i] = categories[i][::-1]

    rows = read_rows(table, layout, np.bincount(row, minlength=len(table)) > 0, notes)
    occasions = wide_times or rows.occasions
    time = np.repeat(occasions.codes, sizes) if wide_times else occasions.codes[row]
    data = Responses(
        person=rows.person[row],
        time=time.astype(np.int32),
        item=item,
        rater=rows.rater[row],
        facet=rows.facet[row],
        score=score,
        persons=rows.persons,
        times=occasions.labels,
        time_values=occasions.times,
        items=items,
        categories=categories,
        raters=rows.raters,
        facets=rows.facets,
        covariates=rows.covariates,
        ages=rows.ages,
    )
    data = data.select(_each_once(data, row, rows, table.index, layout, notes))
    if not len(data):
        raise InputError(f"No responses are left. {' '.join(notes)}")
    return replace(data, notes=tuple(notes))


type Part = tuple[int, pd.Series, np.ndarray]


def _long_parts(
    table: pd.DataFrame, layout: Layout, notes: list[str]
) -> tuple[list[str], list[Part]]:
    """The items, and for each its number, its cells and their rows."""
    names, values = column(table, str(layout.item)), column(table, str(layout.score))
    require_within("items", names.nunique(), f"Column '{layout.item}'", "Is it the right column?")
    codes, labels = cells.levels(names)
    items = [str(label) for label in labels]
    nameless = [i for i in np.flatnonzero(codes < 0) if not cells.is_blank(values.iloc[i])]
    if nameless and layout.unidentified == "error":
        raise InputError(
            f"Column '{layout.item}' is empty in row {table.index[nameless[0]]}, which has a score. "
            'Fill it in, or set unidentified = "drop".'
        )
    if nameless:
        notes.append(f"{len(nameless):,} rows without '{layout.item}' were left out.")
    used = [scales.item_position(name, items, "items") for name in layout.items]
    if used and len(used) < len(items):
        notes.append(f"Items not listed were left out: {listing(np.delete(items, used))}.")
    by_item = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes + 1))[:-1])[1:]
    by_item = [by_item[i] for i in used] or by_item
    parts = [(i, values.iloc[rows], rows) for i, rows in enumerate(by_item)]
    return list(layout.items) or items, parts


def _wide_parts(
    table: pd.DataFrame, layout: Layout, notes: list[str]
) -> tuple[list[str], list[Part], Occasions | None]:
    """As `_long_parts`, with each column's occasion where the column names give one."""
    count = len(layout.items or layout.columns or ()) or table.shape[1] - len(layout.key_columns())
    require_within("items", count, "The table", "List the ones to use in 'items'.")
    columns = score_columns(table, layout, notes)
    named = layout.columns if isinstance(layout.columns, dict) else layout.items
    items = list(named) or [found.item for found in columns]
    spelled = pd.Index(map(squeeze, items))
    if spelled.has_duplicates:
        raise InputError(f"Item '{items[spelled.duplicated().argmax()]}' is named twice. Drop one.")
    every_row, position = np.arange(len(table)), {item: i for i, item in enumerate(items)}
    parts = [(position[found.item], found.values, every_row) for found in columns]
    if not layout.columns:
        return items, parts, None
    times = pd.Series([found.time for found in columns], name="columns")
    return items, parts, read_occasions(times, layout, notes)


def _each_once(
    data: Responses,
    row: np.ndarray,
    rows: Rows,
    numbers: pd.Index,
    layout: Layout,
    notes: list[str],
) -> np.ndarray:
    """The positions of the responses to keep, in sorted order."""
    usable = np.flatnonzero(rows.usable[row])
    keys = (data.person, data.time, data.rater, *data.facet.T, data.item)
    key = combine(*(part[usable] for part in keys))
    order = np.argsort(key, kind="stable")
    position, repeat = usable[order], np.diff(key[order]) == 0
    if not repeat.any():
        return position
    if layout.duplicates == "error":
        first, second = position[repeat.argmax() :][:2]
        by = f" from rater {data.raters[data.rater[first]]}" if data.raters else ""
        raise InputError(
            f"Person {data.person_name(data.person[first])} has two responses to "
            f"'{data.items[data.item[first]]}' at time {data.times[data.time[first]]}{by} (rows "
            f"{numbers[row[first]]} and {numbers[row[second]]}; {repeat.sum():,} repeats in all). "
            "If a column tells them apart, add it to 'person', 'time', 'rater' or 'facets'. "
            'Otherwise correct the rows, or set duplicates = "first", "last" or "drop".'
        )
    later, earlier = np.append(False, repeat), np.append(repeat, False)
    dropped = {"first": later, "last": earlier, "drop": later | earlier}[layout.duplicates]
    notes.append(f"{dropped.sum():,} doubled responses were left out.")
    return position[~dropped]
