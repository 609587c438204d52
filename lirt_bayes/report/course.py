"""What a fit says about change, at the times that suit its design."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.analysis.scoring.averaging import mean_entry
from lirt_bayes.analysis.scoring.groups import mean_change, treatment_effect
from lirt_bayes.data.cells import tidy_number
from lirt_bayes.data.responses import Responses
from lirt_bayes.model.traits.course import Curve
from lirt_bayes.results.fit import Fit


def estimated(rows: pd.DataFrame) -> pd.DataFrame:
    """Without the rows whose value the model assumes, or could not find."""
    return rows[rows.estimate.notna() & ~(rows.se <= 1e-9)]


def last_visits(data: Responses, scores: pd.DataFrame) -> pd.DataFrame:
    """The last row of each person who was seen at the first occasion and again."""
    last = data.n_times - 1 - data.seen[:, ::-1].argmax(1)
    followed = np.flatnonzero(data.seen[:, 0] & (last > 0))
    return scores.iloc[followed * data.n_times + last[followed]]


@dataclass(frozen=True)
class Course:
    """With persons' own times, a late visit's number is that of few, so real times are used."""

    fit: Fit

    @cached_property
    def real_times(self) -> list[float]:
        """Round times after entry. A quarter of each group's returning persons reached the last."""
        if not self._span > 0:
            return []
        earlier = [place for place in self.knots if 0 < place < 0.85 * self._span]
        since = [*(earlier or [self._span / 4, self._span / 2]), self._span]
        times = dict.fromkeys(self._rounded(self._entry + place) for place in since)
        return [time for time in times if time > self._entry]

    @property
    def knots(self) -> list[float]:
        """The times since entry at which the data, and not a curve, decide the means."""
        course = self.fit.design.means.course
        return course.knots.places.tolist() if isinstance(course, Curve) else []

    @cached_property
    def effects(self) -> pd.DataFrame:
        """As `treatment_effect` gives them. Empty without groups or change."""
        if self.fit.data.n_times == 1 or len(self.fit.design.means.groups) == 1:
            return pd.DataFrame()
        effects = treatment_effect(self.fit, at=self.real_times or None)
        return estimated(effects[~effects.interpolated])

    @cached_property
    def changes(self) -> pd.DataFrame:
        """Each group's mean change from `start` to `end`."""
        if self.fit.data.n_times == 1:
            return pd.DataFrame()
        return estimated(mean_change(self.fit, self.real_times[-1] if self.real_times else None))

    @property
    def start(self) -> str:
        if self.real_times:
            return f"the average entry ({self.when(self._rounded(self._entry))})"
        return self.when(self.fit.data.times[0])

    @property
    def end(self) -> str:
        return self.when((self.real_times or self.fit.data.times)[-1])

    def when(self, time: Any) -> str:
        if self.real_times:
            return f"{self.fit.data.called('own_time')} {tidy_number(time)}"
        return self.fit.data.when(time)

    @property
    def _entry(self) -> float:
        return float(self.fit.design.means.clock.origin + mean_entry(self.fit.design).item())

    @cached_property
    def _span(self) -> float:
        data = self.fit.data
        if data.ages is None or not (returned := data.seen.sum(1) > 1).any():
            return 0.0
        seen = np.where(data.seen, data.ages, np.nan)[returned]
        spans = pd.Series(np.nanmax(seen, 1) - np.nanmin(seen, 1))
        return float(spans.groupby(self.fit.design.means.group[returned]).quantile(0.75).min())

    def _rounded(self, time: float) -> float:
        return round(time, 1 - int(np.floor(np.log10(self._span))))
