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
from lirt_bayes.data.responses import BLOCK, Responses
from lirt_bayes.data.rows import read_rows, selected_rows
from lirt_bayes.errors import InputError, listing

# Each score column, after its item or its rows' items.
type Columns = list[tuple[Any, pd.Series]]
# The items, their columns, and any occasions that the columns' names give.
type Found = tuple[list[str], Columns, Occasions | None]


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
        names = Vocabulary(layout, [*layout.scales(), *(known or {}).values()])
        table = read_table(source, names, layout.sheet, names.as_typed)
    table = selected_rows(table, layout, notes)

    find_columns = _long_columns if layout.item else _wide_columns
    items, columns, wide_times = find_columns(table, layout, notes)
    found, categories = _answers_and_scales(items, columns, layout, known or {}, notes)

    # Everything below is an array of table rows x score columns, or broadcasts to one.
    score = np.array([scales.scores(part, categories, table.index) for part in found])
    rows = read_rows(table, layout, score.max(0) >= 0, notes)
    score, occasions = np.ascontiguousarray(score.T), wide_times or rows.occasions
    time = occasions.codes[None] if wide_times else occasions.codes[:, None]
    item = columns[0][0][:, None] if layout.item else np.array([[i for i, _ in columns]], np.int32)
    filled = (score >= 0) & rows.usable[:, None]
    complete = filled.all()

    def entries(values: np.ndarray) -> np.ndarray:
        if values.shape != filled.shape:
            values = np.broadcast_to(values, filled.shape)
        return np.ascontiguousarray(values if complete else values[filled], np.int32).ravel()

    person = entries(rows.person[:, None])
    facets = [entries(level[:, None]) for level in rows.facet.T]
    data = Responses(
        person=person,
        time=entries(time),
        item=entries(item),
        rater=entries(rows.rater[:, None]) if rows.raters else np.zeros(len(person), np.int32),
        facet=np.array(facets, np.int32).reshape(len(facets), len(person)).T,
        score=entries(score),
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
    if not _in_order(data):
        data = data.select(_each_once(data, table.index[filled.nonzero()[0]], layout, notes))
    if not len(data):
        raise InputError(f"No responses are left. {' '.join(notes)}")
    return replace(data, notes=tuple(notes))


def _answers_and_scales(
    items: list[str], columns: Columns, layout: Layout, known: dict[str, tuple], notes: list[str]
) -> tuple[list[scales.Answers], list[tuple[Any, ...]]]:
    given = {squeeze(item): scale for item, scale in known.items()}
    settled = {i: given[squeeze(item)] for i, item in enumerate(items) if squeeze(item) in given}
    if len(settled) == len(items):
        layout = layout.replace(categories=None, reverse=())
    declared = scales.declared_scales(layout, items) | settled
    found = [scales.answers(values, item, declared, layout) for item, values in columns]
    if not any(part.filled[:-1].any() for part in found):
        raise InputError("The table holds no responses. Check the item columns and 'missing'.")
    categories = scales.complete_scales(found, declared, items, notes)
    reverse = {scales.item_position(name, items, "reverse") for name in layout.reverse}
    for i in reverse - set(settled):
        categories[i] = categories[i][::-1]
    return found, categories


def _long_columns(table: pd.DataFrame, layout: Layout, notes: list[str]) -> Found:
    names, values = column(table, str(layout.item)), column(table, str(layout.score))
    codes, spellings = cells.factorize(names)
    require_within("items", len(spellings), f"Column '{layout.item}'", "Is it the right column?")
    codes, labels = cells.merge_spellings(names, codes, spellings.tolist())
    items = [str(label) for label in labels]
    nameless = [i for i, value in values[codes < 0].dropna().items() if not cells.is_blank(value)]
    if nameless and layout.unidentified == "error":
        raise InputError(
            f"Column '{layout.item}' is empty in row {nameless[0]}, which has a score. "
            'Fill it in, or set unidentified = "drop".'
        )
    if nameless:
        notes.append(f"{len(nameless):,} rows without '{layout.item}' were left out.")
    if layout.items:
        used = [scales.item_position(name, items, "items") for name in layout.items]
        if len(used) < len(items):
            notes.append(f"Items not listed were left out: {listing(np.delete(items, used))}.")
        codes = cells.recode(codes, (used.index(i) if i in used else -1 for i in range(len(items))))
    return _each_named_once(list(layout.items) or items), [(codes, values)], None


def _wide_columns(table: pd.DataFrame, layout: Layout, notes: list[str]) -> Found:
    count = len(layout.items or layout.columns or ()) or table.shape[1] - len(layout.key_columns())
    require_within("items", count, "The table", "List the ones to use in 'items'.")
    columns = score_columns(table, layout, notes)
    named = layout.columns if isinstance(layout.columns, dict) else layout.items
    items = _each_named_once(list(named) or [found.item for found in columns])
    position = {item: i for i, item in enumerate(items)}
    parts = [(position[found.item], found.values) for found in columns]
    if not layout.columns:
        return items, parts, None
    times = read_occasions(
        pd.Series([found.time for found in columns], name="columns"), layout, notes
    )
    # In this order a table that is sorted by person needs no further sorting.
    order = np.lexsort((np.array([item for item, _ in parts]), times.codes))
    return items, [parts[i] for i in order], replace(times, codes=times.codes[order])


def _each_named_once(items: list[str]) -> list[str]:
    spelled = pd.Index(map(squeeze, items))
    if spelled.has_duplicates:
        raise InputError(f"Item '{items[spelled.duplicated().argmax()]}' is named twice. Drop one.")
    return items


def _in_order(data: Responses) -> bool:
    """Whether the responses are sorted and distinct, judged in blocks that stay in the cache."""
    keys = (data.sort_key(slice(a, a + BLOCK + 1)) for a in range(0, len(data), BLOCK))
    return all((key[1:] > key[:-1]).all() for key in keys)


def _each_once(data: Responses, row: pd.Index, layout: Layout, notes: list[str]) -> np.ndarray:
    """The positions of the responses to keep, in sorted order."""
    key = data.sort_key()
    position = np.argsort(key, kind="stable")
    repeat = np.diff(key[position]) == 0
    if not repeat.any():
        return position
    if layout.duplicates == "error":
        first, second = position[repeat.argmax() :][:2]
        by = f" from rater {data.raters[data.rater[first]]}" if data.raters else ""
        raise InputError(
            f"Person {data.person_name(data.person[first])} has two responses to "
            f"'{data.items[data.item[first]]}' at time {data.times[data.time[first]]}{by} (rows "
            f"{row[first]} and {row[second]}; {repeat.sum():,} repeats in all). "
            "If a column tells them apart, add it to 'person', 'time', 'rater' or 'facets'. "
            'Otherwise correct the rows, or set duplicates = "first", "last" or "drop".'
        )
    later, earlier = np.append(False, repeat), np.append(repeat, False)
    dropped = {"first": later, "last": earlier, "drop": later | earlier}[layout.duplicates]
    notes.append(f"{dropped.sum():,} doubled responses were left out.")
    return position[~dropped]
