"""Where the SDs, partial correlations and random coefficients enter the trait's covariance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lirt_bayes.backend.arrays import Map, floats, indices
from lirt_bayes.model.traits.correlations import pair_index
from lirt_bayes.model.traits.graph import CovarianceMaps, CovarianceValues
from lirt_bayes.model.traits.structure_compiled import Structure


@dataclass(frozen=True)
class Covariance:
    """Persons with the same covariance matrix are in one `group`.

    `sd[group, t]` indexes the free SDs, and is -1 where the SD is 1. `partial[group, t, k]` indexes
    the partial correlation of occasions t and t - k - 1 given those between, and is -1 where that
    is 0; it is raised to the power `gap`. Random coefficients load on the occasions by `loading`,
    and each group uses their covariance numbered `random_set`.
    """

    group: np.ndarray
    sd: np.ndarray
    sd_labels: pd.DataFrame
    unit_sd_labels: pd.DataFrame
    partial: np.ndarray
    gap: np.ndarray
    partial_labels: pd.DataFrame
    loading: np.ndarray
    random_set: np.ndarray
    random_labels: pd.DataFrame
    random_pair_labels: pd.DataFrame

    @property
    def lags(self) -> int:
        return self.partial.shape[2]

    @property
    def terms(self) -> int:
        """The number of random coefficients."""
        return self.loading.shape[2]

    @cached_property
    def maps(self) -> CovarianceMaps:
        within, pairs = pair_index(self.terms, self.terms), self.terms * (self.terms - 1) // 2
        earlier = np.arange(len(self.random_labels) // max(self.terms, 1))[:, None, None] * pairs
        return CovarianceMaps(
            sd=Map.choosing(self.sd, 1),
            partial=Map.choosing(self.partial),
            gap=floats(np.where(self.partial >= 0, self.gap, 1.0)),
            random_partial=Map.choosing(np.where(within >= 0, within + earlier, -1)),
        )

    @cached_property
    def structure(self) -> Structure:
        shape = indices([self.sd.shape[1], self.lags, self.terms])
        return Structure(shape, floats(self.loading), indices(self.random_set))

    def factor(self, mapped: CovarianceValues) -> np.ndarray:
        """Each group's Cholesky factor, from values that `maps` gave."""
        # Checking a model file should not have to import numba.
        from lirt_bayes.model.traits.factors_compiled import trait_factors

        return trait_factors(*map(floats, mapped), self.structure)[0]
