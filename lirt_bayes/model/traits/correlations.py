"""Correlations and the partial correlations that they are estimated as.

Both are listed as `lagged_pairs`, on the last axis. A partial one is given the positions between.
"""

import numpy as np

from lirt_bayes.backend.arrays import Array, entry, joined, sqrt, total


def lagged_pairs(size: int, lags: int) -> list[tuple[int, int]]:
    """The (later, earlier) pairs at most `lags` apart, in the order of a partial array."""
    return [(t, t - k) for t in range(size) for k in range(1, min(t, lags) + 1)]


def pair_index(size: int, lags: int) -> np.ndarray:
    """Numbers `lagged_pairs` in an array of later position x lag, with -1 elsewhere."""
    index = np.full((size, lags), -1)
    for i, (later, earlier) in enumerate(lagged_pairs(size, lags)):
        index[later, later - earlier - 1] = i
    return index


def from_partials(partial: Array, size: int) -> Array:
    """Each position's innovation is rotated with the backward residuals of the one before."""
    place, rows = pair_index(size, size), []
    backward: list[Array] = []
    for t in range(size):
        forward, updated = np.eye(size)[t], []
        for k in reversed(range(t)):
            p = entry(partial, place[t, k])
            c = sqrt(1 - p**2)
            updated.append(c * backward[k] - p * forward)
            forward = c * forward + p * backward[k]
        backward = [forward, *reversed(updated)]
        rows.append(forward)
    return joined([total(rows[a] * rows[b]) for a, b in lagged_pairs(size, size)])


def to_partials(correlations: np.ndarray, size: int) -> np.ndarray:
    matrix, place, found = (
        as_matrix(correlations, size),
        pair_index(size, size),
        correlations.copy(),
    )
    for lag in range(2, size):
        run = np.arange(size - lag)[:, None] + np.arange(lag + 1)
        inverse = np.linalg.inv(matrix[..., run[:, :, None], run[:, None, :]])
        scale = np.sqrt(np.abs(inverse[..., 0, 0] * inverse[..., -1, -1]))
        found[..., place[lag:, lag - 1]] = -inverse[..., 0, -1] / scale
    return found.clip(-1 + 1e-12, 1 - 1e-12)


def as_matrix(correlations: Array, size: int) -> Array:
    place = np.full((size, size), size * (size - 1) // 2)
    later, earlier = np.array(lagged_pairs(size, size), int).reshape(-1, 2).T
    place[later, earlier] = place[earlier, later] = np.arange(len(later))
    return joined([correlations, 0 * entry(correlations, 0) + 1])[..., place]
