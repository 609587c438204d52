"""Occasions: their order and their spacing, from numbers, dates or a declared list."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data import cells
from lirt_bayes.data.layout import Layout
from lirt_bayes.data.limits import LIMITS, require_within
from lirt_bayes.data.settings import plain
from lirt_bayes.errors import InputError, listing

NOT_USED = -2
_DAYS_A_YEAR = 365.25
_FEWER = "Group them with 'time_bins', or name the column in 'age' for each person's own times."
_DATE = re.compile(
    r"(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ]?[a-z]{3,9}[-, ]*\d{2,4}"
    r"|[a-z]{3,9}\.? \d{1,2},? \d{4}|(19|20)\d\d[01]\d[0-3]\d(\.0)?)([t :]\d{1,2}:.*)?"
)


@dataclass(frozen=True)
class Occasions:
    """Each row's occasion (-1 if blank, NOT_USED if left out), with their labels and times."""

    codes: np.ndarray
    labels: list[Any]
    times: np.ndarray


def read_occasions(column: pd.Series, layout: Layout, notes: list[str]) -> Occasions:
    """The occasions that a column names, in the order and selection that the layout asks for."""
    codes, spellings = cells.factorize(column)
    if layout.times is None and not layout.time_bins and len(spellings) > 10 * LIMITS["occasions"]:
        # No respelling explains so many, and working out what each means would be slow.
        require_within("occasions", len(spellings), f"Column '{column.name}'", _FEWER)
    values = spellings.tolist()
    filled = [value for value in values if not cells.is_blank(value)]
    dates = _dates(filled, column.name)
    if dates:
        notes.append(f"Column '{column.name}' holds dates, so time is counted in years.")
    if layout.times is not None:
        keys = [dates.get(value, cells.meaning(value)) for value in values]
        return _declared(column.name, codes, values, keys, layout, dated=bool(dates))
    if dates:
        moments = np.array([dates.get(value, np.nan) for value in values])
    elif cells.is_numeric(filled) or not filled:
        moments = cells.as_numbers(values, column.name)
    else:
        raise InputError(
            f"Column '{column.name}' names occasions in words ({listing(filled)}), whose order "
            "cannot be guessed. List them, first to last, in 'times'."
        )
    if layout.time_bins:
        return _binned(cells.recode(codes, moments, np.nan), layout, bool(dates))
    ranks, times = pd.factorize(moments, sort=True)
    require_within("occasions", len(times), f"Column '{column.name}'", _FEWER)
    label = _iso_date if dates else cells.tidy_number
    return Occasions(cells.recode(codes, ranks), [label(time) for time in times], times)


def visits_by_age(person: np.ndarray, age: np.ndarray) -> Occasions:
    """Each person's distinct ages as visits 1, 2, ..."""
    rank = pd.Series(age).groupby(person).rank(method="dense").fillna(0).to_numpy(int)
    count = int(rank.max(initial=0))
    require_within("occasions", count, "One person", "Round the ages or use fewer visits.")
    return Occasions(rank - 1, list(range(1, count + 1)), np.arange(count, dtype=float))


def _declared(
    name: object, codes: np.ndarray, values: list[Any], keys: list[Any], layout: Layout, dated: bool
) -> Occasions:
    labels = list(layout.times or ())
    require_within("occasions", len(labels), "'times'", "List fewer.")
    as_dates = _dates(labels, "times") if dated else {}
    wanted = [as_dates.get(label, cells.meaning(label)) for label in labels]
    for label, key in zip(labels, wanted, strict=True):
        if key not in keys and layout.strict:
            raise InputError(
                f"'times' lists '{label}', but column '{name}' has only {listing(values)}. "
                "Correct or remove it."
            )
        if wanted.count(key) > 1:
            raise InputError(f"'times' lists '{label}' twice. List each occasion once.")
    if isinstance(layout.times, dict):
        times = np.array(list(layout.times.values()))
        if (np.diff(times) <= 0).any():
            raise InputError(f"The values in 'times' ({listing(times)}) must rise. Reorder them.")
    elif all(isinstance(key, float) for key in wanted) and (np.diff(wanted) > 0).all():
        times = np.array(wanted)
    else:
        times = np.arange(len(labels), dtype=float)
    position = [
        wanted.index(key) if key in wanted else -1 if cells.is_blank(value) else NOT_USED
        for value, key in zip(values, keys, strict=True)
    ]
    return Occasions(cells.recode(codes, position), labels, times)


def _binned(moments: np.ndarray, layout: Layout, dated: bool) -> Occasions:
    """Occasions 1, 2, ... that each start at a cut; each is timed at the mean of its rows."""
    as_dates = _dates(list(layout.time_bins), "time_bins")
    cuts = [as_dates.get(cut, cells.meaning(cut)) for cut in layout.time_bins]
    if bool(as_dates) != dated or any(isinstance(cut, str) for cut in cuts):
        raise InputError(f"'time_bins' must be {'dates' if dated else 'numbers'}, as 'time' is.")
    require_within("occasions", len(cuts) + 1, "'time_bins'", "Use fewer cuts.")
    codes = np.where(np.isnan(moments), -1, np.searchsorted(np.sort(cuts), moments, side="right"))
    times = pd.Series(moments).groupby(codes).mean().reindex(range(len(cuts) + 1))
    if times.isna().any() and layout.strict:
        raise InputError(
            f"No row falls in bin {times.isna().argmax() + 1} of 'time_bins'. List only the cuts "
            "between occasions."
        )
    times = times.fillna(pd.Series([min(cuts), *sorted(cuts)], dtype=float))
    return Occasions(codes, list(range(1, len(cuts) + 2)), times.to_numpy())


def _dates(values: list[Any], name: object) -> dict[Any, float]:
    """Each value in years since 1970, or nothing unless all are dates."""
    texts = pd.Series([cells.fold(plain(value)) for value in values], dtype=object)
    if not values or not all(_DATE.fullmatch(text) for text in texts):
        return {}
    # SAS puts a colon before the time of day, and a column with gaps makes 20240131 a float.
    texts = texts.str.upper().str.replace(r"(?<=[A-Z]{3})(\d+):|^(\d{8})\.0$", r"\1\2 ", regex=True)
    if texts.str.match(r"[0-3]\d-\d\d-[0-3]\d(?!\d)").all():
        raise InputError(
            f"'{name}' has the date {texts[0]}, whose year may come first or last. Write dates as "
            "2024-01-31."
        )
    parts = texts.str.extract(r"^(\d{1,2})[-/.](\d{1,2})[-/.]").astype(float)
    day_first, month_first = (bool((parts[i] > 12).any()) for i in (0, 1))
    unclear = parts[0].notna() & (parts[0] != parts[1])
    if day_first == month_first and unclear.any():
        raise InputError(
            f"'{name}' has the date {texts[unclear].iloc[0]}, and the other dates do not settle "
            "whether day or month comes first. Write dates as 2024-01-31."
        )
    parsed = pd.to_datetime(texts, format="mixed", errors="coerce", utc=True)
    if day_first:
        swapped = pd.to_datetime(texts, format="mixed", errors="coerce", utc=True, dayfirst=True)
        parsed = parsed.where(parts[0].isna(), swapped)
    if parsed.isna().all():
        return {}
    if parsed.isna().any():
        raise InputError(f"'{name}' has {texts[parsed.isna()].iloc[0]}, which is no date. Fix it.")
    future = ~texts.str.contains(r"\d{4}") & (parsed.dt.year > pd.Timestamp.now().year + 10)
    parsed = parsed.mask(future, parsed - pd.DateOffset(years=100))
    days = (parsed - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    return dict(zip(values, days / _DAYS_A_YEAR, strict=True))


def _iso_date(years: float) -> str:
    return plain(pd.Timestamp(round(years * _DAYS_A_YEAR * 86400), unit="s"))
