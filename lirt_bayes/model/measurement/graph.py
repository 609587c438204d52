"""Slopes and thresholds from their free values."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lirt_bayes.backend.arrays import Array, Map, exp, log, sqrt
from lirt_bayes.model.free import Free, Scope


class ItemValues(NamedTuple):
    alpha: Array
    beta: Array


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
        return ItemValues(alpha, self.to_thresholds(own) + self.to_steps(steps))
