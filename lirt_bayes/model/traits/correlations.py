"""Correlations and the partial correlations that they are estimated as.

Both are listed as `lagged_pairs`, on the last axis. A partial one is given the positions between.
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


def factor_rows(partial: Array, place: np.ndarray) -> list[Array]:
    """The correlations' Cholesky factor, where `place` numbers the partials by position and lag.

    Each position's innovation is rotated with the backward residuals of the one before.
    """
    (size, lags), rows = place.shape, []
    backward: list[Array] = []
    for t, forward in enumerate(np.eye(size)):
        updated = []
        for k in reversed(range(min(t, lags))):
            p = entry(partial, place[t, k])
            c = sqrt(1 - p**2)
            updated.append(c * backward[k] - p * forward)
            forward = c * forward + p * backward[k]
        backward = [forward, *reversed(updated)]
        rows.append(forward)
    return rows


def from_partials(partial: Array, size: int) -> Array:
    rows = factor_rows(partial, pair_index(size, size))
    return joined([total(rows[a] * rows[b]) for a, b in lagged_pairs(size, size)])


def to_partials(correlations: Array, size: int) -> Array:
    matrix, numeric = as_matrix(correlations, size), is_numeric(correlations)
    by_lag = [correlations[..., pair_index(size, size)[1:, 0]]]
    for lag in range(2, size):
        run = np.arange(size - lag)[:, None] + np.arange(lag + 1)
        inverse = (np if numeric else pt).linalg.inv(matrix[..., run[:, :, None], run[:, None, :]])
        by_lag.append(-inverse[..., 0, -1] / sqrt(abs(inverse[..., 0, 0] * inverse[..., -1, -1])))
    place = pair_index(size, size).T
    return joined(by_lag)[..., np.argsort(place[place >= 0])].clip(-1 + 1e-12, 1 - 1e-12)


def as_matrix(correlations: Array, size: int) -> Array:
    place = np.full((size, size), size * (size - 1) // 2)
    later, earlier = np.array(lagged_pairs(size, size), int).reshape(-1, 2).T
    place[later, earlier] = place[earlier, later] = np.arange(len(later))
    return joined([correlations, 0 * entry(correlations, 0) + 1])[..., place]
