"""Slopes and thresholds from their free values."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lirt_bayes.backend.arrays import Array, Map, exp, joined, log, sqrt
from lirt_bayes.backend.deferred import pm
from lirt_bayes.model.free import Free, Law, Scope, normal
from lirt_bayes.model.transforms import ByPosteriorSD, Log

# The SD of a shift that the horseshoe lets go.
SLAB = 1.0


class ItemValues(NamedTuple):
    alpha: Array
    beta: Array


@dataclass(frozen=True)
class Gaps:
    """Ordered thresholds lie a positive gap apart, whose prior is on the scale of slope x gap."""

    free: Free
    mean_slope: Map
    to_thresholds: Map

    def build(self, scope: Scope, alpha: Array) -> Array:
        return self.to_thresholds(scope.draw(self.free) / self.mean_slope(alpha))


@dataclass(frozen=True)
class Shifts:
    """The regularised horseshoe (Piironen and Vehtari 2017), on difficulties and log slopes.

    shift ~ Normal(0, sd),    1 / sd^2 = 1 / (scale * local)^2 + 1 / SLAB^2,    local ~ HalfCauchy
    """

    scales: tuple[Free, Free]
    local: Free
    free: Free
    scale_of_shift: Map
    transform: ByPosteriorSD
    to_log_slopes: Map
    to_thresholds: Map

    def build(self, scope: Scope) -> tuple[Array, Array]:
        scale = self.scale_of_shift(joined([scope.draw(free) for free in self.scales]))
        width = scale * scope.draw(self.local, Law(_half_cauchy, (), Log()))
        sd = width / sqrt(1 + (width / SLAB) ** 2)
        shift = scope.draw(self.free, Law(normal, (0.0, sd), self.transform))
        return self.to_log_slopes(shift), self.to_thresholds(shift)


@dataclass(frozen=True)
class ItemGraph:
    slope: Free
    threshold: Free
    step: Free
    # To every version's values, under the constraints and with any known ones.
    to_log_slopes: Map
    to_thresholds: Map
    to_steps: Map
    # The thresholds' prior: its centre from the mean's coefficients, and its width by version.
    centre: Map
    breadth: np.ndarray
    widening: np.ndarray
    threshold_width: Map
    step_width: Map
    gaps: Gaps | None
    shifts: Shifts | None

    def build(self, scope: Scope, coefficients: Array) -> ItemValues:
        """alpha_v, and beta_vk = the version's own thresholds + any shared steps.

        By default a threshold is centred on the mean trait of those who answered the version, and
        its prior widens as the slope shrinks: a flat item needs distant thresholds to give
        ordinary frequencies. The free value is then close to a marginal logit, which samples well.
        """
        alpha = exp(self.to_log_slopes(log(scope.draw(self.slope))))
        width = self.breadth * sqrt(1 + self.widening / alpha**2)
        own = self.centre(coefficients) + self.threshold_width(width) * scope.draw(self.threshold)
        steps = self.step_width(width) * scope.draw(self.step)
        beta = self.to_thresholds(own) + self.to_steps(steps)
        if self.gaps:
            beta = beta + self.gaps.build(scope, alpha)
        if self.shifts:
            in_log_slope, in_difficulty = self.shifts.build(scope)
            alpha, beta = alpha * exp(in_log_slope), beta + in_difficulty
        return ItemValues(alpha, beta)


def _half_cauchy(shape: Array) -> Array:
    return pm.HalfCauchy.dist(1.0, shape=shape)
