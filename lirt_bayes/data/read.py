"""Wide, long and in-between tables to `Responses`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data import cells, scales
from lirt_bayes.data.by_wave import apart_from_waves, wave_covariates
from lirt_bayes.data.cells import squeeze
from lirt_bayes.data.columns import Vocabulary, column, score_columns
from lirt_bayes.data.entries import each_once, sorted_rows, unfold
from lirt_bayes.data.files import read_table
from lirt_bayes.data.header import body_of
from lirt_bayes.data.layout import Layout
from lirt_bayes.data.limits import require_within
from lirt_bayes.data.missing import without_missing_codes
from lirt_bayes.data.occasions import Occasions, read_occasions
from lirt_bayes.data.reshape import reshaped
from lirt_bayes.data.responses import Responses
from lirt_bayes.data.rows import Rows, read_ids, read_rows, selected_rows
from lirt_bayes.data.value_labels import ValueLabels, described, labels_of, require_settled
from lirt_bayes.errors import InputError, listing
from lirt_bayes.threads import together

# Each score column, after its item or its rows' items.
type Columns = list[tuple[Any, pd.Series]]
# The items, their columns, and any occasions that the columns' names give.
type Found = tuple[list[str], Columns, Occasions | None]


@dataclass(frozen=True)
class _Scored:
    """`score` is table rows x score columns, with -1 for no answer. `item` broadcasts to it."""

    score: np.ndarray
    answered: np.ndarray
    item: np.ndarray
    items: list[str]
    categories: list[tuple[Any, ...]]
    occasions: Occasions | None


def read_responses(source: str | Path | pd.DataFrame, **layout: Any) -> Responses:
    """Read and validate item responses.

    Parameters
    ----------
    source : path or DataFrame
        Delimited text, a Facets specification, or an xlsx, sas7bdat, xpt, sav, dta or Parquet file.
    person : column or columns
        What identifies a person. Without it, each row is a person.
    time, rater : column
        The occasion and the rater. Without them there is one occasion, and no rater. Several
        columns may name a rater together.
    times : list, or dict of label to time
        The occasions to use, first to last. Needed when they are named in words. Labels with
        the same time are one occasion.
    time_bins : list
        Cuts that group the values of `time` into occasions.
    own_time, age : column
        Two names for each person's own time at each visit, such as months since entry.
    rating_time : column
        When each rating was made, as numbers or dates. The performance stays the same.
    rating_times, rating_time_bins
        For that column, what `times` and `time_bins` are for `time`.
    facets : columns
        Further conditions of a rating, such as the task.
    items : list
        The item columns; with `columns` or `item`, the item names.
    columns : str, or dict of item to dict of occasion to column
        How a wide table names its columns, such as "{item}_{time}", or else every column by name.
        A pattern may also have {rater} or {person}, for a table with columns for each of those.
    item, score : column
        For a long table, which has one response per row.
    categories : list, or dict of item to list
        The codes, lowest to highest. Inferred only from a gap-free run that starts at 0 or 1.
    missing : list
        Codes that mean no answer to an item, besides empty cells, NA and SAS's dots.
    missing_in : dict of column to list
        Such codes for any other column.
    reverse : list
        Items whose codes run against the trait.
    covariates : columns
        Columns to keep, with a value for each person, for each visit or for each rater.
    count : column
        How many persons each row stands for.
    weight : column
        Each person's survey weight. MML then gives sandwich errors, and NUTS refuses.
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
    # The table is not kept, so that its memory can serve the responses.
    scored, rows, layout = _interpret(
        _table(source, layout, known or {}), layout, known or {}, notes
    )
    occasions = scored.occasions or rows.occasions
    filled = (scored.score >= 0) & rows.usable[:, None]
    keys = [
        rows.person[:, None],
        occasions.codes[None] if scored.occasions else occasions.codes[:, None],
        *([rows.rater[:, None]] if rows.raters else []),
        *rows.facet.T[:, :, None],
        *([rows.rated.codes[:, None]] if rows.rated else []),
        scored.item,
    ]
    order, settled = sorted_rows(keys, rows.usable)
    score, person, time, *conditions, item = unfold([scored.score, *keys], filled, order)
    rater = conditions.pop(0) if rows.raters else np.zeros(len(person), np.int32)
    rated: dict[str, Any] = {}
    if rows.rated:
        rated = {
            "rating_time": conditions.pop(),
            "rating_times": rows.rated.labels,
            "rating_time_values": rows.rated.times,
        }
    data = Responses(
        person=person,
        time=time,
        item=item,
        rater=rater,
        facet=np.array(conditions, np.int32).reshape(len(conditions), len(person)).T,
        score=score,
        persons=rows.persons,
        times=occasions.labels,
        time_values=occasions.times,
        items=scored.items,
        categories=scored.categories,
        raters=rows.raters,
        facets=rows.facets,
        covariates=rows.covariates,
        ages=rows.ages,
        spaced=occasions.spaced,
        weights=rows.weights,
        varying=rows.varying,
        rater_covariates=rows.rater_covariates,
        names=layout.column_names(),
        reverse=tuple(
            scored.items[scales.item_position(name, scored.items, "reverse")]
            for name in (() if known else layout.reverse)
        ),
        **rated,
    )
    if not settled:
        row = rows.numbers[order][filled[order].nonzero()[0]]
        data = data.select(each_once(data, row, layout, notes))
    if not len(data):
        raise InputError(f"No responses are left. {' '.join(notes)}")
    return replace(data, notes=tuple(notes))


def _table(
    source: str | Path | pd.DataFrame, layout: Layout, known: dict[str, tuple]
) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        unlisted = [name for name in source.index.names if name and name not in source.columns]
        return source.reset_index(unlisted) if unlisted else source
    names = Vocabulary(layout, [*layout.scales(), *known.values()])
    return read_table(source, names, layout.sheet, names.as_typed)


def _interpret(
    table: pd.DataFrame, layout: Layout, known: dict[str, tuple], notes: list[str]
) -> tuple[_Scored, Rows, Layout]:
    labelled = table.attrs.get("value_labels", {})
    if table.attrs:
        # pandas would copy these with every column that is taken.
        table = table.copy(deep=False)
        table.attrs = {}
    table, layout = reshaped(body_of(table, notes), layout, notes)
    whole, (layout, by_wave) = layout, apart_from_waves(table, layout)
    table = without_missing_codes(selected_rows(table, layout, notes), layout)
    id_notes: list[str] = []
    scored, ids = together(
        lambda: _scored(table, layout, known, labelled, notes),
        lambda: read_ids(table, layout, id_notes),
    )
    notes += id_notes
    rows = read_rows(table, layout, ids, scored.answered, notes)
    if by_wave and scored.occasions:
        varying = dict(wave_covariates(table, whole, by_wave, rows, scored.occasions))
        rows = replace(rows, varying=pd.DataFrame(varying))
    return scored, rows, layout


def _scored(
    table: pd.DataFrame,
    layout: Layout,
    known: dict[str, tuple],
    labelled: ValueLabels,
    notes: list[str],
) -> _Scored:
    find_columns = _long_columns if layout.item else _wide_columns
    items, columns, occasions = find_columns(table, layout, notes)
    if labelled:
        notes += described(
            labelled, [*(str(values.name) for _, values in columns), *layout.key_columns()]
        )
        declared = scales.declared_scales(layout, items)
        for item, values in columns:
            if not known and not set(np.unique(item)) - {-1} <= set(declared):
                require_settled(values, labels_of(labelled, values.name), layout.missing)
    found, categories = _answers_and_scales(items, columns, layout, known, notes)
    score = np.array([scales.scores(part, categories, table.index) for part in found])
    item = columns[0][0][:, None] if layout.item else np.array([[i for i, _ in columns]], np.int32)
    return _Scored(
        np.ascontiguousarray(score.T), score.max(0) >= 0, item, items, categories, occasions
    )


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
    codes, labels = cells.item_names(names, codes, spellings.tolist())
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
