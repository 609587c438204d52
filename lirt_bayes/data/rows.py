"""What each row of a table says besides its scores: who, when, rated by whom, and covariates."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data import cells
from lirt_bayes.data.columns import column, column_position
from lirt_bayes.data.layout import Layout
from lirt_bayes.data.limits import require_within
from lirt_bayes.data.occasions import (
    NOT_USED,
    Occasions,
    moments,
    read_occasions,
    read_rating_times,
    visits_by_age,
)
from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.errors import InputError, listing, suggestion

# The codes and labels of each id column.
type Ids = dict[str, tuple[np.ndarray, pd.Index]]


class VariesError(InputError):
    """A column has several values where it may have one."""


@dataclass(frozen=True)
class Rows:
    """Codes for each row, which mean something where `usable`, and the labels they point to."""

    numbers: pd.Index
    usable: np.ndarray
    person: np.ndarray
    occasions: Occasions
    rater: np.ndarray
    facet: np.ndarray
    persons: pd.DataFrame
    raters: list[Any]
    facets: dict[str, list[Any]]
    covariates: pd.DataFrame
    ages: np.ndarray | None
    weights: np.ndarray | None
    varying: pd.DataFrame
    rated: Occasions | None
    rater_covariates: pd.DataFrame


def selected_rows(table: pd.DataFrame, layout: Layout, notes: list[str]) -> pd.DataFrame:
    """The rows that are not empty, and that `where` and `times` select."""
    if table.empty:
        raise InputError("The table holds no responses. It needs at least one row of data.")
    keep = ~_without_content(table, notes)
    for name, wanted in layout.where.items():
        keep &= _matching(column(table, name), wanted)
        notes.append(f"Only rows whose '{name}' is {listing(wanted)} were used.")
    if layout.time and layout.times is not None:
        values = column(table, layout.time)[keep]
        other = read_occasions(values, layout, []).codes == NOT_USED
        if other.any():
            labels = listing(values[other].unique())
            notes.append(f"{other.sum():,} rows at times not listed ({labels}) were left out.")
            table = _with_covariates_on_every_row(table, layout)
            keep[keep] = ~other
    if not keep.any():
        raise InputError(f"The table holds no responses. {' '.join(notes)}")
    return table if keep.all() else table[keep]


def _without_content(table: pd.DataFrame, notes: list[str]) -> np.ndarray:
    """Marks the empty rows, and remarks: a first cell alone, of a form that no full row's has."""
    # Backwards, because the first columns tend to be ids, which are slow to look through.
    bare = np.flatnonzero(_is_empty(table.iloc[:, -1]))
    for i in range(table.shape[1] - 2, 0, -1):
        if len(bare):
            bare = bare[_is_empty(table.iloc[:, i].iloc[bare])]
    marked = np.zeros(len(table), bool)
    marked[bare] = True
    if len(bare):
        first = table.iloc[bare, 0]
        empty, usual = _is_empty(first), _forms(table.iloc[:, 0][~marked].head(10_000))
        remark = (
            ~empty
            & ~_forms(first).isin(usual).to_numpy()
            & first.astype(str).str.contains(r"[^\W\d]|^\W+$").to_numpy()
        )
        # Among ids in words, a further one without responses is more likely than a remark.
        if usual.str.contains("a").any():
            remark &= (
                first.astype(str).str.strip().str.count(" ").to_numpy() > usual.str.count(" ").max()
            )
        if remark.any():
            notes.append(
                f"Lines that are no rows of the table were skipped: {listing(first[remark], 3)}."
            )
        marked[bare] = empty | remark
    return marked


def _forms(values: pd.Series) -> pd.Series:
    text = values.astype(str).str.strip().fillna("")
    return text.str.replace(r"\d+", "9", regex=True).str.replace(r"[^\W\d]+", "a", regex=True)


def _matching(values: pd.Series, wanted: Sequence[Any]) -> np.ndarray:
    """Any spelling of a value counts, but where both 01 and 1 occur each is only itself."""
    codes, found = cells.distinct(values)
    chosen = np.zeros(len(found) + 1, bool)
    for value in wanted:
        alike = [i for i, own in enumerate(found) if cells.meaning(own) == cells.meaning(value)]
        if not alike:
            raise InputError(f"Column '{values.name}' has no '{value}'. {suggestion(value, found)}")
        chosen[[i for i in alike if _zeros(found[i]) == _zeros(value)] or alike] = True
    return chosen[codes]


def _zeros(value: Any) -> list[str]:
    return re.findall(r"^0+(?=\d)", str(value).strip())


def _with_covariates_on_every_row(table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """A person's fields may stand only on a row that is left out, such as that of enrolment."""
    table = table.copy(deep=False)
    persons = [cells.identifiers(column(table, name), [])[0] for name in layout.person]
    for name in filter(None, (*layout.covariates, layout.weight)):
        values = column(table, name)
        level = pd.Series(cells.levels(values)[0]).where(lambda codes: codes >= 0)
        agreed = level.groupby(persons).transform("nunique") == 1
        rows = pd.Series(level.index).where(level.notna())
        source = rows.fillna(rows.groupby(persons).transform("first").where(agreed))
        source = source.fillna(pd.Series(level.index)).to_numpy(int)
        table.isetitem(column_position(table, name), values.array.take(source))
    return table


def _is_empty(values: pd.Series) -> np.ndarray:
    if values.dtype.kind in "iuf":
        return values.isna().to_numpy()
    codes, spellings = cells.factorize(values)
    return np.append(pd.Series(spellings).astype(str).str.strip() == "", True).take(codes)


def read_ids(table: pd.DataFrame, layout: Layout, notes: list[str]) -> Ids:
    if layout.person:
        return {name: cells.identifiers(column(table, name), notes) for name in layout.person}
    return {"person": (np.arange(len(table), dtype=np.int32), pd.RangeIndex(1, len(table) + 1))}


def read_rows(
    table: pd.DataFrame, layout: Layout, ids: Ids, answered: np.ndarray, notes: list[str]
) -> Rows:
    nothing = np.zeros(len(table), np.int32)
    keys, occasions = {}, Occasions(nothing, [1], np.zeros(1))
    if layout.clock:
        age = moments(column(table, layout.clock), notes)
        keys[layout.clock] = np.where(np.isnan(age), -1, 0)
    if layout.time:
        occasions = read_occasions(column(table, layout.time), layout, notes)
        keys[layout.time] = occasions.codes
    when = [occasions.codes, age] if layout.clock else [occasions.codes]
    if layout.time or layout.clock:
        ids = {name: cells.without_padding(found, when, name, notes) for name, found in ids.items()}
    person, persons = _persons(ids)
    if layout.clock and not layout.time:
        occasions = visits_by_age(person, np.where(answered & (person >= 0), age, np.nan), notes)
    conditions = {name: cells.levels(column(table, name)) for name in layout.facets}
    if layout.rater:
        name = str(layout.rater)
        found = cells.identifiers(column(table, name), notes)
        codes, labels = cells.without_padding(found, [person, *when], name, notes)
        require_within("raters", len(labels), f"Column '{name}'", "Is it the right column?")
        conditions[name] = codes, labels.tolist()
    rated = None
    if layout.rating_time:
        rated = read_rating_times(column(table, layout.rating_time), layout, notes)
        keys[layout.rating_time] = rated.codes
    keys = {name: codes for name, (codes, _) in ids.items()} | keys
    keys |= {name: codes for name, (codes, _) in conditions.items()}

    usable = _identified(keys, answered, table.index, layout, notes)
    conditions = {name: _in_use(*found, usable) for name, found in conditions.items()}
    rater, raters = conditions[str(layout.rater)] if layout.rater else (nothing, [])
    facet = np.array([conditions[name][0] for name in layout.facets], np.int32)
    ages = None
    if layout.clock:
        times = len(occasions.labels)
        visit = np.where(usable, person * times + occasions.codes, -1)
        ages = _constant(layout.clock, age, None, visit, persons, times).reshape(-1, times)
    covariates, varying, of_raters = {}, {}, {}
    for name in layout.covariates:
        values = column(table, name)
        if raters:
            with suppress(VariesError):
                own = np.where(usable, rater, -1)
                of_raters[name] = covariate_values(values, own, pd.DataFrame({"rater": raters}))
        try:
            covariates[name] = covariate_values(values, person, persons)
        except VariesError:
            with suppress(*[VariesError] * (name in of_raters)):
                varying[name] = _by_visit(values, person, persons, occasions, notes)
    return Rows(
        numbers=table.index,
        usable=usable,
        person=person,
        occasions=occasions,
        rater=rater,
        facet=facet.reshape(-1, len(table)).T,
        persons=persons,
        raters=raters,
        facets={name: conditions[name][1] for name in layout.facets},
        covariates=pd.DataFrame(covariates, index=persons.index),
        ages=ages,
        weights=_weights(column(table, layout.weight), person, persons, usable)
        if layout.weight
        else None,
        varying=pd.DataFrame(varying),
        rated=rated,
        rater_covariates=pd.DataFrame(of_raters),
    )


def _by_visit(
    values: pd.Series,
    person: np.ndarray,
    persons: pd.DataFrame,
    occasions: Occasions,
    notes: list[str],
) -> pd.Series:
    times = len(occasions.labels)
    visit = np.where((person >= 0) & (occasions.codes >= 0), person * times + occasions.codes, -1)
    found = covariate_values(values, visit, persons, times)
    count = (found.groupby(np.arange(len(persons)).repeat(times)).nunique() > 1).sum()
    notes.append(f"'{values.name}' varies between the visits of {count:,} persons.")
    return found


def _weights(
    values: pd.Series, person: np.ndarray, persons: pd.DataFrame, usable: np.ndarray
) -> np.ndarray:
    """A person without responses needs none."""
    weights = _constant(values.name, cells.numbers(values), None, person, persons)
    answered = np.bincount(person[usable], minlength=len(persons)) > 0
    if (wrong := answered & ~(np.isfinite(weights) & (weights >= 0))).any():
        who, value = " ".join(map(str, persons[wrong].iloc[0])), weights[wrong][0]
        raise InputError(
            f"Column '{values.name}' is {'empty' if np.isnan(value) else f'{value:g}'} for person "
            f"{who}, and must be a survey weight from 0 up. Correct it, or use 'where'."
        )
    if np.count_nonzero(weights[answered]) < min(2, int(answered.sum())):
        raise InputError(f"Column '{values.name}' is 0 for nearly everyone. Name the weights.")
    return np.where(answered, weights, np.nan_to_num(weights, posinf=0).clip(0))


def _persons(ids: Ids) -> tuple[np.ndarray, pd.DataFrame]:
    """Each row's person, or -1 if an id is missing, and the persons' ids."""
    (name, (person, labels)), *others = ids.items()
    if not others:
        return person, pd.DataFrame({name: labels})
    known = np.all([codes >= 0 for codes, _ in ids.values()], axis=0)
    person = np.full_like(person, -1)
    person[known], first = distinct_rows(*(codes[known] for codes, _ in ids.values()))
    return person, pd.DataFrame(
        {name: found[codes[known][first]] for name, (codes, found) in ids.items()}
    )


def _identified(
    keys: dict[str, np.ndarray],
    answered: np.ndarray,
    numbers: pd.Index,
    layout: Layout,
    notes: list[str],
) -> np.ndarray:
    """The rows that have responses and everything needed to place them."""
    usable = answered.copy()
    for name, codes in keys.items():
        lost = usable & (codes < 0)
        if lost.any() and layout.unidentified == "error":
            raise InputError(
                f"Column '{name}' is empty in {lost.sum():,} rows that have responses (rows "
                f"{listing(numbers[lost], 6)}), or has a mark for missing there. Fill it in, or "
                'set unidentified = "drop" to leave those rows out.'
            )
        if lost.any():
            notes.append(f"{lost.sum():,} rows without '{name}' were left out.")
        usable &= ~lost
    return usable


def _in_use(
    codes: np.ndarray, labels: list[Any], usable: np.ndarray
) -> tuple[np.ndarray, list[Any]]:
    """Without the labels that no response has."""
    used = np.bincount(codes[usable], minlength=len(labels)) > 0
    return cells.recode(codes, np.cumsum(used) - 1), [labels[i] for i in np.flatnonzero(used)]


def covariate_values(
    values: pd.Series, unit: np.ndarray, persons: pd.DataFrame, times: int = 1
) -> pd.Series:
    """One value per person or visit: numbers as floats, anything else as ordered labels."""
    codes, labels = cells.levels(values)
    declared = isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered
    if cells.is_numeric(labels) and not declared and not any(_is_code(label) for label in labels):
        return pd.Series(_constant(values.name, cells.numbers(values), None, unit, persons, times))
    by_row = np.where(codes >= 0, codes, np.nan)
    by_person = np.nan_to_num(_constant(values.name, by_row, labels, unit, persons, times), nan=-1)
    found = pd.Categorical.from_codes(by_person.astype(int), pd.Index(labels), ordered=True)
    return pd.Series(found.remove_unused_categories())


def _is_code(label: object) -> bool:
    """Whether a label reads as a number but was kept as text, as 01 and TRUE are."""
    return isinstance(label, str) and isinstance(cells.meaning(label), float)


def _constant(
    name: object,
    values: np.ndarray,
    labels: list[Any] | None,
    unit: np.ndarray,
    persons: pd.DataFrame,
    times: int = 1,
) -> np.ndarray:
    """The one value of each unit, which is a person or a person's visit. Blanks do not count."""
    filled = (unit >= 0) & ~np.isnan(values)
    values, unit = values[filled], unit[filled]
    by_unit = np.full(len(persons) * times, np.nan)
    by_unit[unit] = values
    differs = np.flatnonzero(by_unit[unit] != values)
    if len(differs):
        pair = values[differs[0]], by_unit[unit[differs[0]]]
        shown = [labels[int(value)] if labels else cells.tidy_number(value) for value in pair]
        who = " ".join(map(str, persons.iloc[unit[differs[0]] // times]))
        scope = "person" if times == 1 else "person and occasion"
        raise VariesError(
            f"Column '{name}' varies within person {who} ({shown[0]} and {shown[1]}), but must "
            f"have one value per {scope}. Correct it, or make a column with the first value."
        )
    return by_unit
