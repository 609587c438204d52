"""What a report and the tables beside it both need, computed once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from lirt_bayes.analysis.checking.checks import Checks, checks
from lirt_bayes.analysis.checking.person_report import with_results
from lirt_bayes.analysis.raters.report import RaterReport, report_from
from lirt_bayes.results.fit import Fit


@dataclass(frozen=True)
class Analysis:
    """`cut` is a pass mark on the trait, and `sum_cut` one on the sum score."""

    fit: Fit
    cut: float | None = None
    sum_cut: float | None = None

    @cached_property
    def checks(self) -> Any:
        return checks(self.fit)

    @cached_property
    def raters(self) -> Any:
        """As `rater_report` gives it, or None without raters."""
        return report_from(self.checks) if self.fit.data.raters else None

    @cached_property
    def persons(self) -> pd.DataFrame:
        return with_results(self.checks, self.cut, self.sum_cut)

    @property
    def mark(self) -> str:
        """The pass mark in words, if there is one."""
        if self.sum_cut is not None:
            return f"a sum score of {self.sum_cut:g}"
        return "" if self.cut is None else f"a trait of {self.cut:g}"

    def of_trait(self, name: str) -> tuple[Checks, RaterReport | None]:
        """The name is empty for a fit with one trait."""
        if not name:
            return self.checks, self.raters
        return self.checks[name], self.raters and self.raters[name]
