"""Where the SDs, partial correlations and random coefficients enter the trait's covariance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lirt_bayes.backend.arrays import Map, floats
from lirt_bayes.model.traits.correlations import all_pairs, factor_rows
from lirt_bayes.model.traits.graph import CovarianceMaps, CovarianceValues


@dataclass(frozen=True)
class Covariance:
    """Persons with the same covariance matrix are in one `group`.

    `sd[group, t]` indexes the free SDs, and is -1 where the SD is 1. `partial[group, t, k]` indexes
    the partial correlation of occasions t and t - k - 1 given those between, and is -1 where that
    is 0; it is raised to the power `gap`. Random coefficients load on the occasions by `loading`,
    and each group uses their covariance numbered `random_set`.

    With several traits, each at each occasion is a position of its own. The residuals are so many
    interleaved `chains`, whose innovations have the last of the random partial correlations.
    Without a residual there is none.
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
    chains: int = 1

    @property
    def lags(self) -> int:
        return self.partial.shape[2]

    @property
    def terms(self) -> int:
        """The number of random coefficients."""
        return self.loading.shape[2]

    @cached_property
    def maps(self) -> CovarianceMaps:
        within, pairs = all_pairs(self.terms), self.terms * (self.terms - 1) // 2
        earlier = np.arange(len(self.random_labels) // max(self.terms, 1))[:, None, None] * pairs
        across = all_pairs(self.chains)
        places = (
            np.where(within >= 0, within + earlier, -1),
            np.where(across >= 0, across + len(earlier) * pairs, -1),
        )
        return CovarianceMaps(
            sd=Map.choosing(self.sd, min(self.chains, 1)),
            partial=Map.choosing(self.partial),
            gap=floats(np.where(self.partial >= 0, self.gap, 1.0)),
            random_partial=Map.choosing(np.append(*places)),
        )

    def factor(self, mapped: CovarianceValues) -> np.ndarray:
        """Each group's Cholesky factor, from values that `maps` gave.

        Without a residual, it has a column for each random coefficient.
        """
        within, across = np.split(mapped.random_partial, [len(self.random_labels) * self.terms])
        parts = [self._of_residuals(mapped, across)] if self.chains else []
        if self.terms:
            tau = _factors(mapped.random_sd.reshape(-1, self.terms), within, self.terms)
            parts.append(self.loading @ tau[self.random_set])
        if len(parts) == 1:
            return parts[0]
        both = np.concatenate(parts, axis=2)
        return np.linalg.cholesky(both @ both.swapaxes(1, 2))

    def _of_residuals(self, mapped: CovarianceValues, across: np.ndarray) -> np.ndarray:
        sd, count = mapped.sd.reshape(self.sd.shape), self.chains
        if count == 1:
            return _factors(sd, mapped.partial, self.lags)
        partial = mapped.partial.reshape(self.partial.shape)
        each = [_factors(sd[:, k::count], partial[:, k::count], self.lags) for k in range(count)]
        mixing = _factors(np.ones((1, count)), across, count)[0]
        return np.einsum("kgts,kj->gtksj", np.array(each), mixing).reshape(*sd.shape, -1)


def _factors(sd: np.ndarray, partial: np.ndarray, lags: int) -> np.ndarray:
    """For each row of `sd`. `partial` is flat, by that row, position and lag."""
    count, size = sd.shape
    place = np.arange(size * lags).reshape(size, lags)
    rows = factor_rows(partial.reshape(count, -1), place)
    return np.stack([sd[:, t, None] * row for t, row in enumerate(rows)], axis=1)
