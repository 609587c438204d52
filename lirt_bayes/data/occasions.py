"""Occasions: their order and their spacing, from numbers, dates or a declared list."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data import cells
from lirt_bayes.data.dates import iso_date, read_dates
from lirt_bayes.data.layout import Layout
from lirt_bayes.data.limits import LIMITS, require_within
from lirt_bayes.errors import InputError, listing

NOT_USED = -2
_OR_AGES = ", or name the column in 'age' for each person's own times"
_FEWER = f"Group them with 'time_bins'{_OR_AGES}."
# REDCap ends each event's name with its arm.
ARM = r"(?i)_arm_(\w+)$"
_UNIT = r"(?:hour|day|week|wk|month|year|yr)s?"
_STATED = re.compile(
    rf"base(?:line)?|(?P<before>{_UNIT})?(?P<number>-?\d+(?:\.\d+)?)(?(before)|(?P<after>{_UNIT}))"
)


@dataclass(frozen=True)
class Occasions:
    """Each row's occasion (-1 if blank, NOT_USED if left out), with their labels and times."""

    codes: np.ndarray
    labels: list[Any]
    times: np.ndarray
    # Whether the times were given, and are not just 0, 1, 2, ...
    spaced: bool = True


def read_occasions(column: pd.Series, layout: Layout, notes: list[str]) -> Occasions:
    """The occasions that a column names, in the order and selection that the layout asks for."""
    codes, spellings = cells.factorize(column)
    if layout.times is None and not layout.time_bins and len(spellings) > 10 * LIMITS["occasions"]:
        # No respelling explains so many, and working out what each means would be slow.
        require_within("occasions", len(spellings), f"Column '{column.name}'", _FEWER)
    values = spellings.tolist()
    filled = [value for value in values if not cells.is_blank(value)]
    dates = _noted_dates(filled, column.name, notes)
    if layout.times is not None:
        keys = [dates.get(value, cells.meaning(value)) for value in values]
        return _declared(column.name, codes, values, keys, layout, bool(dates), notes)
    if dates:
        found = np.array([dates.get(value, np.nan) for value in values])
    elif cells.is_numeric(filled) or not filled:
        found = cells.as_numbers(values, column.name)
    else:
        raise InputError(
            f"Column '{column.name}' names occasions in words ({listing(filled)}), whose order "
            "cannot be guessed. List them, first to last, in 'times'."
        )
    if layout.time_bins:
        return _binned(cells.recode(codes, found, np.nan), layout, bool(dates))
    ranks, times = pd.factorize(found, sort=True)
    require_within("occasions", len(times), f"Column '{column.name}'", _FEWER)
    label = iso_date if dates else cells.tidy_number
    return Occasions(cells.recode(codes, ranks), [label(time) for time in times], times)


def read_rating_times(column: pd.Series, layout: Layout, notes: list[str]) -> Occasions:
    """They are read as occasions are, under keys of their own."""
    keys = {"times": layout.rating_times, "time_bins": layout.rating_time_bins}
    try:
        found = read_occasions(column, layout.model_copy(update=keys), notes)
    except InputError as error:
        text = re.sub("'(time|times|time_bins)'", r"'rating_\1'", str(error))
        raise InputError(text.replace(_OR_AGES, "")) from None
    if (unlisted := found.codes == NOT_USED).any():
        raise InputError(
            f"Column '{column.name}' has '{column[unlisted].iloc[0]}', which 'rating_times' lacks. "
            "Add it, or leave those rows out with 'where'."
        )
    return found


def moments(column: pd.Series, notes: list[str]) -> np.ndarray:
    """Each row's own time, from numbers or dates."""
    codes, values = cells.distinct(column)
    filled = [value for value in values if not cells.is_blank(value)]
    # An age in days can look like a spreadsheet's date, and is evenly spaced either way.
    dates = _noted_dates(filled, column.name, notes, serials=False)
    if not dates:
        return cells.recode(codes, cells.as_numbers(values, column.name), np.nan)
    return cells.recode(codes, [dates.get(value, np.nan) for value in values], np.nan)


def visits_by_age(person: np.ndarray, age: np.ndarray, notes: list[str]) -> Occasions:
    """Each person's distinct ages as visits 1, 2, ..."""
    rank = pd.Series(age).groupby(person).rank(method="dense").fillna(0).to_numpy(int)
    first, second = (pd.Series(age[rank == k]).groupby(person[rank == k]).first() for k in (1, 2))
    # Where most persons start at one time, it is a baseline, and those who start later missed it.
    late = first.index[first > first.min() + (second - first).median() / 2]
    if (first == first.min()).mean() > 0.5 and len(late):
        rank = rank + np.isin(person, late) * (rank > 0)
        notes.append(
            f"{len(late):,} persons are taken to have missed the baseline at {first.min():g}."
        )
    count = int(rank.max(initial=0))
    require_within("occasions", count, "One person", "Round the ages or use fewer visits.")
    return Occasions(rank - 1, list(range(1, count + 1)), np.arange(count, dtype=float))


def _declared(
    name: object,
    codes: np.ndarray,
    values: list[Any],
    keys: list[Any],
    layout: Layout,
    dated: bool,
    notes: list[str],
) -> Occasions:
    labels = list(layout.times or ())
    require_within("occasions", len(labels), "'times'", "List fewer.")
    as_dates = read_dates(labels, "times") if dated else {}
    wanted = [as_dates.get(label, cells.meaning(label)) for label in labels]
    for label, key in zip(labels, wanted, strict=True):
        if key not in keys and layout.strict:
            raise InputError(
                f"'times' lists '{label}', but column '{name}' has only {listing(values)}. "
                "Correct or remove it."
            )
        if wanted.count(key) > 1:
            raise InputError(f"'times' lists '{label}' twice. List each occasion once.")
    spaced, times = (
        True,
        np.array(wanted if all(isinstance(key, float) for key in wanted) else stated_times(labels)),
    )
    if isinstance(layout.times, dict):
        times = np.array(list(layout.times.values()))
    elif len(times) < len(labels) or (np.diff(times) <= 0).any():
        spaced, times = len(labels) < 3, np.arange(len(labels), dtype=float)
        notes += ["The occasions in 'times' are taken as equally spaced."] * (not spaced)
    # Several names with one time, as REDCap has for each arm, are one occasion.
    occasion, distinct = pd.factorize(times)
    if (np.diff(distinct) <= 0).any():
        raise InputError(f"The values in 'times' ({listing(times)}) must rise. Reorder them.")
    position = [
        occasion[wanted.index(key)] if key in wanted else -1 if cells.is_blank(value) else NOT_USED
        for value, key in zip(values, keys, strict=True)
    ]
    names = [
        _joint_name([a for a, i in zip(labels, occasion, strict=True) if i == t])
        for t in range(len(distinct))
    ]
    return Occasions(cells.recode(codes, position), names, distinct, spaced)


def stated_times(labels: Sequence[Any]) -> list[float]:
    """The numbers in labels such as "week 2", if all have one in the same unit. Baseline is 0."""
    found = [
        _STATED.fullmatch(re.sub(r"[\s_]", "", without_arm(cells.fold(label)))) for label in labels
    ]
    matches = [match for match in found if match]
    units = {(match["before"] or match["after"])[0] for match in matches if match["number"]}
    if len(matches) < len(labels) or len(units) != 1:
        return []
    return [float(match["number"] or 0) for match in matches]


def without_arm(event: Any) -> str:
    return re.sub(ARM, "", str(event))


def _joint_name(names: list[Any]) -> Any:
    bare = set(map(without_arm, names))
    return bare.pop() if len(names) > 1 and len(bare) == 1 else names[0]


def _noted_dates(
    values: list[Any], name: object, notes: list[str], serials: bool = True
) -> dict[Any, float]:
    dates = read_dates(values, name, serials)
    if dates:
        example = f"{values[0]} is {iso_date(dates[values[0]])}"
        notes.append(f"Column '{name}' holds dates ({example}), so time is counted in years.")
    return dates


def _binned(own: np.ndarray, layout: Layout, dated: bool) -> Occasions:
    """Occasions 1, 2, ... that each start at a cut; each is timed at the mean of its rows."""
    as_dates = read_dates(list(layout.time_bins), "time_bins", serials=dated)
    cuts = [as_dates.get(cut, cells.meaning(cut)) for cut in layout.time_bins]
    if bool(as_dates) != dated or any(isinstance(cut, str) for cut in cuts):
        raise InputError(f"'time_bins' must be {'dates' if dated else 'numbers'}, as 'time' is.")
    require_within("occasions", len(cuts) + 1, "'time_bins'", "Use fewer cuts.")
    codes = np.where(np.isnan(own), -1, np.searchsorted(np.sort(cuts), own, side="right"))
    times = pd.Series(own).groupby(codes).mean().reindex(range(len(cuts) + 1))
    if times.isna().any() and layout.strict:
        raise InputError(
            f"No row falls in bin {times.isna().argmax() + 1} of 'time_bins'. List only the cuts "
            "between occasions."
        )
    times = times.fillna(pd.Series([min(cuts), *sorted(cuts)], dtype=float))
    return Occasions(codes, list(range(1, len(cuts) + 2)), times.to_numpy())
