"""Each rater's severity, noise, slope and stretch, against the other raters of the same work.

A fit that lacks one of these takes it for another: a sharp rater then looks noisy. So all four are
estimated here, whatever the model, with the items and the population held as fitted. Each rater's
values maximise the likelihood of that rater's scores given everyone else's. What the others say of
a performance is kept as a normal curve, as in expectation propagation (Minka 2001).
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lirt_bayes.analysis.raters.ratings import Ratings
from lirt_bayes.model.raters.raters import has_several_items

SEVERITY, NOISE, LOG_SLOPE, LOG_STRETCH = range(4)

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_STEP, _DAMPING, _MOST_ROUNDS = 1e-4, 0.7, 25
# In standard errors.
_SETTLED = 0.15
# A rater's information is blended with so many ratings' worth of the panel's.
_BORROWED = 10


class Profiles:
    """`values` is rater x the four. The noise is a variance, and may come out below 0.

    The `batches` share their raters, and `performance` numbers their ratings' across all of them.
    The severities that are `held` keep their values.
    """

    def __init__(
        self,
        batches: Sequence[Ratings],
        performance: np.ndarray,
        severity: np.ndarray,
        held: np.ndarray | None = None,
    ) -> None:
        self.batches, self.performance = batches, performance
        self.rater, self.mean, self.variance, self.drift = (
            np.concatenate([getattr(own, name) for own in batches])
            for name in ("rater", "mean", "variance", "drift")
        )
        self.logit = float(1 / np.median(batches[0].values["discrimination"]))
        self.count = np.bincount(self.rater, minlength=len(severity))
        self.values = np.zeros((len(severity), 4))
        self.values[:, SEVERITY] = severity
        # Weak priors, which keep a rater with few or odd scores finite.
        self.prior = np.tile([0.01 / self.logit**2, 0.02 / self.logit**4, 1, 1], (len(severity), 1))
        self.free = np.ones(self.values.shape, bool)
        self.free[:, SEVERITY] = True if held is None else ~held
        # With one item to a rating, noise and bluntness are the same thing.
        self.free[:, NOISE] = has_several_items(batches[0].data)
        # A rating's likelihood is about exp(pull * L - precision * L^2 / 2) in its location.
        self.pull, self.precision = np.zeros((2, len(self.rater)))
        for _ in range(4):
            self._update()
        self.settle()

    def settle(self) -> None:
        """Fisher's scoring, damped because all raters move at once."""
        for _ in range(_MOST_ROUNDS):
            self.scores = self._update(with_scores=True)
            gradient = np.array([self._total(own) for own in self.scores]).T
            self.covariance = np.linalg.inv(self._information())
            gradient = (gradient - self.prior * self.values) * self.free
            step = _DAMPING * np.einsum("rij,rj->ri", self.covariance, gradient)
            longest = 0.5 * np.array([self.logit, self.logit**2, 1, 1]) * np.ones_like(step)
            longest[:, :2] += 0.5 * np.abs(self.values[:, :2])
            step /= np.maximum(np.abs(step) / longest, 1).max(1, keepdims=True)
            before, self.values = self.values, self.values + step
            least = -0.5 * self._mean(self.others()[1])
            self.values[:, NOISE] = np.maximum(self.values[:, NOISE], least)
            if (np.abs(self.values - before) < _SETTLED * self.se + 1e-9).mean() > 0.99:
                break

    @property
    def se(self) -> np.ndarray:
        return np.sqrt(np.einsum("rii->ri", self.covariance)) * self.free

    def harshness(self) -> np.ndarray:
        """For each rating, a rough measure of how much harsher it was than its rater's mean."""
        return self.drift + self.scores[SEVERITY] / self._mean(self.curvature)[self.rater].clip(
            1e-9
        )

    def table(self, panel: np.ndarray) -> pd.DataFrame:
        """Against the median of the `panel`'s raters, with a z for each departure from it.

        `noise` is the ratio of how far a rating lies from what the other raters make of its
        performance, as a variance, were the rater typical in all else.
        """
        typical, error = np.median(self.values[panel], 0), np.median(self.se[panel], 0)
        apart, se = self.values - typical, np.hypot(self.se, error * np.sqrt(1.6 / panel.sum()))
        usual = 1 / np.median(self._mean(self.curvature)[panel]).clip(1e-9)
        noise = (1 + apart[:, NOISE] / usual).clip(0.1)
        apart[:, NOISE], se[:, NOISE] = np.log(noise), se[:, NOISE] / usual / noise
        table = pd.DataFrame(index=range(len(apart)))
        for name, k in (("noise", NOISE), ("slope", LOG_SLOPE), ("stretch", LOG_STRETCH)):
            is_known = (
                self.free[:, k] & (self.count > 0) & (self.se[:, k] ** 2 * self.prior[:, k] < 0.9)
            )
            table[name] = np.where(is_known, np.exp(apart[:, k]), np.nan)
            table[f"{name}_z"] = apart[:, k] / np.where(is_known, se[:, k], np.nan)
        return table

    @property
    def _below(self) -> np.ndarray:
        return self.values[self.rater, SEVERITY] + self.drift

    def others(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each rating's performance, given the other ratings of it."""
        share = 1 / (1 + self.values[self.rater, NOISE].clip(0) * self.precision)
        said = share * (self.pull + self.precision * self._below), share * self.precision
        pull, precision = (np.bincount(self.performance, x)[self.performance] - x for x in said)
        variance = 1 / (1 / self.variance + precision)
        return variance * (self.mean / self.variance + pull), variance

    def _update(self, with_scores: bool = False) -> np.ndarray:
        """Refit what each rating says of its location. Gives the scores by the four values."""
        (mean, variance), noise = self.others(), self.values[self.rater, NOISE]
        mean, variance = mean - self._below, np.maximum(variance + noise, 0.3 * variance)
        guess = 1 / (1 / variance + self.precision)
        location = guess * (mean / variance + self.pull) + np.sqrt(guess) * _NODES[:, None]
        own = self._log_likelihood(location)
        weight = own - (location - mean) ** 2 / 2 / variance + _NODES[:, None] ** 2 / 2
        weight = _WEIGHTS[:, None] * np.exp(weight - weight.max(0))
        weight /= weight.sum(0)
        centre = (weight * location).sum(0)
        # A likelihood that falls between two nodes is narrowed down on by degrees.
        left = np.clip((weight * (location - centre) ** 2).sum(0), guess / 6, variance)
        self.curvature = (1 - left / variance) / variance
        self.pull, self.precision = centre / left - mean / variance, 1 / left - 1 / variance
        if not with_scores:
            return np.zeros(0)
        apart = (centre - mean) / variance
        by_styles = (
            (weight * (self._log_likelihood(location, k) - own)).sum(0) / _STEP
            for k in (LOG_SLOPE, LOG_STRETCH)
        )
        return np.array([-apart, (apart**2 - self.curvature) / 2, *by_styles])

    def _log_likelihood(self, location: np.ndarray, moved: int | None = None) -> np.ndarray:
        slope, stretch = (
            np.exp(self.values[:, k] + _STEP * (k == moved)) for k in (LOG_SLOPE, LOG_STRETCH)
        )
        ends = np.cumsum([len(own.mean) for own in self.batches])[:-1]
        parts = zip(self.batches, np.split(location, ends, 1), strict=True)
        return np.hstack([own.log_likelihood(at, slope, stretch) for own, at in parts])

    def _information(self) -> np.ndarray:
        """Rater x 4 x 4, from the scores' outer products."""
        own = np.array([[self._total(a * b) for a in self.scores] for b in self.scores]).T
        count = self.count[:, None, None]
        # The panel's information on severity and noise would flatter a noisy rater's.
        ratio = (self._mean(self.curvature) / self.curvature.mean()).clip(0, 1)[:, None]
        scale = ratio ** np.array([0.5, 1, 0, 0])
        usual = own.sum(0) / count.sum() * scale[:, None] * scale[..., None]
        own = (own + _BORROWED * usual) * count / (count + _BORROWED)
        return own * self.free[:, None] * self.free[..., None] + self.prior[:, None] * np.eye(4)

    def _total(self, by_rating: np.ndarray) -> np.ndarray:
        return np.bincount(self.rater, by_rating, len(self.count))

    def _mean(self, by_rating: np.ndarray) -> np.ndarray:
        return self._total(by_rating) / self.count.clip(1)
