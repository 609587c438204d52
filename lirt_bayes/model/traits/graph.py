"""The trait's mean and covariance from their free values."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lirt_bayes.backend.arrays import Array, Map
from lirt_bayes.model.free import Free, Scope


class CovarianceValues(NamedTuple):
    """SDs and partial correlations, of the residuals and of any random coefficients."""

    sd: Array
    partial: Array
    random_sd: Array = np.zeros(0)
    random_partial: Array = np.zeros(0)


class TraitValues(NamedTuple):
    """`coefficients` are the mean's free ones, and `covariance` has each parameter once."""

    coefficients: Array
    covariance: CovarianceValues


@dataclass(frozen=True)
class CovarianceMaps:
    sd: Map
    partial: Map
    gap: np.ndarray
    random_partial: Map

    def __call__(self, own: CovarianceValues) -> CovarianceValues:
        """From each parameter once to flat arrays by covariance group, occasion and lag."""
        return CovarianceValues(
            sd=self.sd(own.sd),
            partial=self.partial(own.partial) ** self.gap,
            random_sd=own.random_sd,
            random_partial=self.random_partial(own.random_partial),
        )


@dataclass(frozen=True)
class TraitGraph:
    coefficient: Free
    sd: Free
    partial: Free
    # The random coefficients' SDs and partial correlations, where the route can have any.
    random: tuple[Free, ...]
    to_mean: Map
    to_covariance: CovarianceMaps

    def build(self, scope: Scope) -> TraitValues:
        coefficients = scope.draw(self.coefficient)
        covariance = CovarianceValues(*map(scope.draw, (self.sd, self.partial, *self.random)))
        return TraitValues(coefficients, covariance)
