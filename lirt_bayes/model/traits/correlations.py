"""Correlations and the partial correlations that they are estimated as.

Both are listed as `lagged_pairs`, on the last axis. A partial one is given the positions between.
A `place` numbers them as `pair_index` does. It may leave out the longest lags of a position.
"""

import numpy as np

from lirt_bayes.backend.arrays import Array, entry, is_numeric, joined, sqrt, total
from lirt_bayes.backend.deferred import pt


def lagged_pairs(size: int, lags: int) -> list[tuple[int, int]]:
    """The (later, earlier) pairs at most `lags` apart, in the order of a partial array."""
    return [(t, t - k) for t in range(size) for k in range(1, min(t, lags) + 1)]


def pair_index(size: int, lags: int) -> np.ndarray:
    """Numbers `lagged_pairs` in an array of later position x lag, with -1 elsewhere."""
    index = np.full((size, lags), -1)
    for i, (later, earlier) in enumerate(lagged_pairs(size, lags)):
        index[later, later - earlier - 1] = i
    return index


def all_pairs(size: int) -> np.ndarray:
    return pair_index(size, size)


def pairs_in(place: np.ndarray) -> np.ndarray:
    """The later positions and the earlier ones, of the pairs that `place` numbers."""
    later, lag = np.nonzero(place >= 0)
    return np.array([later, later - lag - 1])


def factor_rows(partial: Array, place: np.ndarray) -> list[Array]:
    """The correlations' Cholesky factor, where `place` numbers the partials by position and lag.

    Each position's innovation is rotated with the backward residuals of the one before.
    """
    rows, backward = [], list[Array]()
    for t, forward in enumerate(np.eye(len(place))):
        updated = []
        for k in reversed(range(min(t, int((place[t] >= 0).sum())))):
            p = entry(partial, place[t, k])
            c = sqrt(1 - p**2)
            updated.append(c * backward[k] - p * forward)
            forward = c * forward + p * backward[k]
        backward = [forward, *reversed(updated)]
        rows.append(forward)
    return rows


def from_partials(partial: Array, place: np.ndarray) -> Array:
    rows = factor_rows(partial, place)
    return joined([total(rows[a] * rows[b]) for a, b in pairs_in(place).T])


def to_partials(correlations: Array, place: np.ndarray) -> Array:
    matrix, numeric = as_matrix(correlations, place), is_numeric(correlations)
    by_lag = [correlations[..., place[1:, 0]]]
    for lag, numbers in list(enumerate(place.T, 1))[1:]:
        if len(later := np.flatnonzero(numbers >= 0)):
            run = later[:, None] - np.arange(lag + 1)
            block = matrix[..., run[:, :, None], run[:, None, :]]
            inverse = (np if numeric else pt).linalg.inv(block)
            by_lag.append(
                -inverse[..., 0, -1] / sqrt(abs(inverse[..., 0, 0] * inverse[..., -1, -1]))
            )
    return joined(by_lag)[..., np.argsort(place.T[place.T >= 0])].clip(-1 + 1e-12, 1 - 1e-12)


def as_matrix(correlations: Array, place: np.ndarray) -> Array:
    """The cells of pairs that `place` lacks mean nothing."""
    later, earlier = pairs_in(place)
    cell = np.full((len(place), len(place)), len(later))
    cell[later, earlier] = cell[earlier, later] = np.arange(len(later))
    return joined([correlations, 0 * entry(correlations, 0) + 1])[..., cell]
