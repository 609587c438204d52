"""When each person was seen, or was due to be."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError


@dataclass(frozen=True)
class Clock:
    """Time since the first occasion, with one row for all persons or one for each."""

    elapsed: np.ndarray
    origin: float
    # The usual gap between occasions. Priors refer to it, so that they suit days and years alike.
    unit: float
    # How long after a person's entry each occasion usually falls.
    schedule: np.ndarray

    @property
    def entry(self) -> np.ndarray:
        """The column of `elapsed` for the first occasion."""
        return self.elapsed[:, :1]

    @property
    def since_entry(self) -> np.ndarray:
        return self.elapsed - self.entry


def read_clock(data: Responses, like: Clock | None = None) -> Clock:
    """The data's times, with the origin, unit and schedule of `like` if that is given."""
    if data.ages is None:
        gaps, origin = np.diff(data.time_values), float(data.time_values[0])
        schedule = data.time_values - origin
        own = Clock(schedule[None], origin, float(np.median(gaps)) if len(gaps) else 1, schedule)
        return own if like is None else replace(like, elapsed=data.time_values[None] - like.origin)
    gaps = np.diff(pd.DataFrame(data.ages).ffill(axis=1).to_numpy(), axis=1)
    gaps[np.isnan(data.ages[:, 1:])] = np.nan
    if (gaps <= 0).any():
        who = data.person_name(np.argmax((gaps <= 0).any(1)))
        raise InputError(f"The ages of person {who} do not rise from visit to visit. Correct them.")
    if like is None:
        unit = float(np.nanmedian(gaps)) if (gaps > 0).any() else 1.0
        usual = pd.DataFrame(np.diff(data.ages)).mean().fillna(unit)
        like = Clock(data.ages, float(np.nanmin(data.ages)), unit, np.append(0, np.cumsum(usual)))
    if not np.isnan(data.ages).any():
        return replace(like, elapsed=data.ages - like.origin)
    # A missed visit changes no likelihood, but group means count it, so it falls when it was due.
    ages = pd.DataFrame(data.ages, columns=like.schedule, copy=True)
    if ages.iloc[:, 0].nunique() == 1 and ages.iloc[:, 0].max() == like.origin:
        ages.iloc[:, 0] = ages.iloc[:, 0].max()
    inside = ages.interpolate("index", axis=1, limit_area="inside")
    entries = (inside - like.schedule).ffill(axis=1).bfill(axis=1).fillna(like.origin)
    return replace(like, elapsed=entries.to_numpy() + like.schedule - like.origin)
