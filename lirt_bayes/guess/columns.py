"""What a column's name and contents suggest that it is."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data import cells
from lirt_bayes.data.dates import read_dates
from lirt_bayes.data.limits import LIMITS
from lirt_bayes.errors import InputError

_NUMBER = r"(id|n|no|nr|num|number|name|code)?"
RATER_WORDS = "rater|judge|marker|examiner|assessor|reader|grader|scorer|coder|observer|annotator"
TIME_WORDS = "timepoint|time|wave|occasion|visit|week|month|year|session|round|term"
_ROLES = {
    "person": (
        r"id(nr|no|num|stud)?|(person|subj|subject|patient|pat|participant|respondent|student|stud|"
        rf"pupil|child|candidate|examinee|learner|user|case|record|usubj|p){_NUMBER}"
    ),
    "time": rf"(a?({TIME_WORDS})|(redcap)?event){_NUMBER}",
    "rater": rf"({RATER_WORDS}){_NUMBER}",
    "item": rf"(item|criterion|question|variable){_NUMBER}|paramcd|qstestcd",
    "score": r"score|resp(onse)?|rating|answer|value|aval|qsstresn",
    "count": r"freq(uency)?|count",
    "age": r"age(in)?(days|weeks|months|years)?",
    "facet": rf"(task|type|prompt|topic|station|form|genre|essay|day){_NUMBER}",
    "covariate": r"gr(ou)?p|arm|tr(ea)?t(ment)?|condition|sex|gender|(fe)?male|site|school|class|"
    r"study|cohort|status|progress|finished|.*(total|sum|complete)",
}


def role_of(name: str) -> str | None:
    squeezed = cells.squeeze(name).replace(".", "")
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, squeezed)), None)


def stem_of(name: str) -> str:
    return re.sub(r"[\W_]*\d+[a-zA-Z]?$", "", name).casefold()


@dataclass(eq=False)
class Column:
    """`codes` are positions in `values`, with -1 for a blank."""

    name: str
    codes: np.ndarray
    values: list[Any]

    @classmethod
    def read(cls, name: str, filled: pd.Series) -> Column:
        codes, found = cells.distinct(filled)
        if len(found) > 1000:
            # No scale has so many, and working out what each means would be slow.
            return cls(name, _without_blanks(codes, found), found)
        # An error cell is no reason to refuse a column that may never be used.
        text = filled.mask(filled.isin([v for v in found if str(v).startswith("#")]))
        return cls(name, *cells.levels(text))

    @cached_property
    def role(self) -> str | None:
        return role_of(self.name)

    @cached_property
    def is_numeric(self) -> bool:
        return cells.is_numeric(self.values[:1000])

    @cached_property
    def is_whole(self) -> bool:
        keys = map(cells.meaning, self.values[:1000])
        return self.is_numeric and all(key % 1 == 0 for key in keys if isinstance(key, float))

    @cached_property
    def is_date(self) -> bool:
        try:
            return bool(read_dates(self.values[:1000], self.name, serials=False))
        except InputError:
            return True

    @cached_property
    def may_be_scores(self) -> bool:
        most = min(LIMITS["categories"], max(len(self.codes) // 2, 12))
        return 1 < len(self.values) <= most and not self.is_date

    @cached_property
    def ranks(self) -> np.ndarray:
        """Standardised positions among the values, so that a stray code does not outweigh them."""
        ranks = np.where(self.codes >= 0, self.codes, np.nan)
        return (ranks - np.nanmean(ranks)) / max(np.nanstd(ranks), 1e-9)

    def varies_within(self, unit: np.ndarray) -> bool:
        """Whether it does in more than a few slips."""
        both = (self.codes >= 0) & (unit >= 0)
        counts = pd.Series(self.codes[both]).groupby(unit[both]).agg(["nunique", "size"])
        several = counts[counts["size"] > 1]
        return len(several) > 0 and (several["nunique"] > 1).mean() > 0.01


def _without_blanks(codes: np.ndarray, values: list[Any]) -> np.ndarray:
    blank = pd.Series(values).astype(str).str.strip().isin(["", "NA", "."]).to_numpy()
    return np.where(np.append(blank, True)[codes], -1, codes)


def row_means(columns: list[Column]) -> np.ndarray:
    return (
        pd.DataFrame({i: column.ranks for i, column in enumerate(columns)}).mean(axis=1).to_numpy()
    )


def correlation(first: np.ndarray, second: np.ndarray) -> tuple[float, int]:
    """Over the pairs that are complete, and their number."""
    both = ~np.isnan(first + second)
    first, second = first[both], second[both]
    if len(first) < 4 or not np.ptp(first) or not np.ptp(second):
        return 0.0, len(first)
    return float(np.corrcoef(first, second)[0, 1]), len(first)
