"""Dates, however they are spelled, as years since 1970."""

import re
from itertools import takewhile
from typing import Any

import pandas as pd

from lirt_bayes.data import cells
from lirt_bayes.data.keywords import plain
from lirt_bayes.errors import InputError

_DAYS_A_YEAR = 365.25
_DATE = re.compile(
    r"(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ]?[a-z]{3,9}[-, ]*\d{2,4}"
    r"|[a-z]{3,9}\.? \d{1,2},? \d{4}|(19|20)\d\d[01]\d[0-3]\d(\.0)?)([t :]\d{1,2}:.*)?"
)
_YEAR, _MONTH = r"(?P<year>(?:19|20)\d\d)", r"(?P<month>0?[1-9]|1[0-2])"
_PERIODS = (
    rf"{_YEAR}(?P<month>0[1-9]|1[0-2])(\.0)?",
    rf"{_YEAR}[-/m]{_MONTH}",
    rf"{_MONTH}[-/]{_YEAR}",
    rf"(?P<month>(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))[a-z]*[-. ]*{_YEAR}",
    rf"{_YEAR}[- ]?q(?P<quarter>[1-4])",
)
# A spreadsheet's day numbers for 1990 to 2050, and its day 0.
_SERIALS, _DAY_ZERO = (32_874, 54_789), pd.Timestamp("1899-12-30")


def _in_full(text: str, serials: bool) -> str:
    """A month or quarter as its first day, and a spreadsheet's day number as its date."""
    for period in _PERIODS:
        if match := re.fullmatch(period, text):
            parts = match.groupdict()
            month = parts.get("month") or str(3 * int(parts["quarter"]) - 2)
            return (
                f"{parts['year']}-{month}-01" if month.isdigit() else f"01 {month} {parts['year']}"
            )
    number = cells.meaning(text)
    if serials and isinstance(number, float) and _SERIALS[0] <= number <= _SERIALS[1]:
        return str((_DAY_ZERO + pd.Timedelta(days=number)).round("s"))
    return text


def _is_school_year(value: Any) -> bool:
    """2009-10 is no October, if the rest are 2010-11 and 2011-12."""
    match = re.fullmatch(rf"{_YEAR}[-/](\d\d)", str(value).strip())
    return match is not None and (int(match[1]) + 1) % 100 == int(match[2])


def read_dates(values: list[Any], name: object, serials: bool = True) -> dict[Any, float]:
    """Each value in years since 1970, or nothing unless all are dates."""
    spelled = (_in_full(cells.fold(plain(value)), serials) for value in values)
    if len(values) > 1 and all(map(_is_school_year, values)):
        spelled = (f"{str(value).strip()[:4]}-09-01" for value in values)
    texts = pd.Series(list(takewhile(_DATE.fullmatch, spelled)), dtype=object)
    if not values or len(texts) < len(values):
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


def iso_date(years: float) -> str:
    return plain(pd.Timestamp(round(years * _DAYS_A_YEAR * 86400), unit="s"))
