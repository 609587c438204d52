"""Trait draws as sum scores, and on one origin, each under its own draw of the parameters.

A draw of the parameters moves the items and the persons together, and more so the less the data
fix the origin. That says nothing about where a person stands on the items.
"""

import numpy as np

from lirt_bayes.analysis.scoring.scale import (
    expected_sum,
    facet_spread,
    lowest_sum,
    usual_conditions,
)
from lirt_bayes.model.component import Values, one_draw
from lirt_bayes.results.fit import Fit

_REACH = 12


class Conversion:
    """For traits with draws on their last axis, equally many in a row for each parameter draw."""

    def __init__(self, fit: Fit, draws: Values) -> None:
        design, estimates = fit.design, fit.estimates()
        self.lowest = np.float32(lowest_sum(design))
        means, count = design.means, len(draws["discrimination"])
        persons = means.population, design.data.seen
        weights = np.array([np.bincount(persons[0], there) for there in persons[1].T]).T
        average = np.tensordot(weights / weights.sum(), means.basis, 2)
        apart = design.trait.mean(estimates) - design.trait.coefficients(estimates) @ average
        sd = design.trait.total_sd(estimates).max()
        sd = np.hypot(sd, np.std(design.terms.in_trait(estimates)))
        low, high = apart.min() - _REACH * sd, apart.max() + _REACH * sd
        # Four points to a logit of the steepest item keep the error near a thousandth of a point.
        size = np.clip(4 * (high - low) * estimates["discrimination"].max(), 128, 1024)
        self._grid = np.linspace(low, high, 4096 if count == 1 else int(size))

        # Each draw's table is laid around its own mean trait.
        self._centre = design.trait.coefficients(draws) @ average
        starts = self._centre - np.add(*usual_conditions(design, draws))
        parts = np.array_split(self._grid, len(self._grid) * len(design.items.counts) // 10**6 + 1)
        self._table = np.empty((count, len(self._grid)), np.float32)
        levels, shares = facet_spread(design, draws)
        for i, row in enumerate(self._table):
            curves = design.usual_curves(one_draw(draws, i))
            row[:] = np.concatenate([expected_sum(design, curves, starts[i] + x) for x in parts])
            if len(shares) > 1:
                row[:] = shares @ np.interp(self._grid - levels[i, :, None], self._grid, row)
        self._rise = np.diff(self._table, append=self._table[:, -1:])

        # The items' origin is the mean trait less how far the persons' scores put them above it.
        density = np.exp(-0.5 * self._grid**2 / (sd**2 + np.average(apart**2, weights=weights)))
        slope = np.gradient(self._table.mean(0), self._grid) @ density
        origin = self._centre - self._table @ density / max(slope, 1e-12)
        # Known thresholds define the origin, and a person's distance from them is uncertain.
        self._wander = 0 * origin if design.items.known.any() else origin - origin.mean()

    def sum_scores(self, trait: np.ndarray) -> np.ndarray:
        count, size = self._table.shape
        place = trait - self._spread_over(self._centre + self._grid[0], trait)
        place = np.clip(place * float((size - 1) / np.ptp(self._grid)), 0, size - 1)
        with np.errstate(invalid="ignore"):
            below = place.astype(np.int32)
        place -= below
        below += np.repeat(size * np.arange(count, dtype=np.int32), trait.shape[-1] // count)
        return self._table.take(below, mode="clip") + place * self._rise.take(below, mode="clip")

    def on_one_origin(self, trait: np.ndarray) -> np.ndarray:
        return trait - self._spread_over(self._wander, trait)

    def _spread_over(self, values: np.ndarray, trait: np.ndarray) -> np.ndarray:
        return np.repeat(values, trait.shape[-1] // len(values)).astype(trait.dtype)
