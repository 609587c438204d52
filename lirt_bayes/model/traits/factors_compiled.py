"""Cholesky factors of the trait's covariance, and their gradients.

Every correlation structure here is a set of partial correlations between occasions given those
between them: lag 1 only for a Markov chain, one value per lag for a stationary AR process, and
all of them for an unstructured matrix. Any values within -1 to 1 give a valid matrix.
"""

import numpy as np

from lirt_bayes.backend.jit import kernel, loop, routine, span
from lirt_bayes.model.traits.structure_compiled import Structure


@routine
def _correlation_factors(partial: np.ndarray) -> np.ndarray:
    """A Cholesky factor for each `partial[i]`, an array of occasion x lag."""
    count, size, lags = partial.shape
    factor, history = np.zeros((count, size, size)), _history(size, lags)
    for i in range(count):
        _lattice(partial[i], factor[i], history)
    return factor


@routine
def _history(size: int, lags: int) -> np.ndarray:
    return np.zeros((size + 1, lags + 1, 2, size))


@loop
def _lattice(partial: np.ndarray, factor: np.ndarray, history: np.ndarray) -> None:
    """Rotate each occasion's innovation with the backward residuals of the occasion before.

    `history[t, k]` keeps the two vectors that the rotation at lag k + 1 took in.
    """
    size, lags = partial.shape
    for t in range(size):
        for j in range(t + 1):
            factor[t, j] = 1.0 * (j == t)
        for k in range(min(t, lags) - 1, -1, -1):
            p = partial[t, k]
            c = np.sqrt(1 - p * p)
            for j in span(0, t + 1):
                forward, backward = factor[t, j], history[t, k, 1, j]
                history[t, k, 0, j] = forward
                history[t + 1, k + 1, 1, j] = c * backward - p * forward
                factor[t, j] = c * forward + p * backward
        for j in span(0, t + 1):
            history[t + 1, 0, 1, j] = factor[t, j]


@loop
def _pull_lattice(
    partial: np.ndarray,
    history: np.ndarray,
    d_factor: np.ndarray,
    d_partial: np.ndarray,
    d_back: np.ndarray,
) -> None:
    size, lags = partial.shape
    for k in range(lags + 1):
        for j in range(size):
            d_back[k, j] = 0.0
    for t in range(size - 1, -1, -1):
        for j in span(0, t + 1):
            d_factor[t, j] += d_back[0, j]
            d_back[0, j] = 0.0
        for k in range(min(t, lags)):
            p, total = partial[t, k], 0.0
            c = np.sqrt(1 - p * p)
            ratio = p / c
            for j in span(0, t + 1):
                forward, backward = history[t, k, 0, j], history[t, k, 1, j]
                d_forward, d_next = d_factor[t, j], d_back[k + 1, j]
                total += d_forward * (backward - ratio * forward) - d_next * (
                    forward + ratio * backward
                )
                d_back[k, j], d_back[k + 1, j] = p * d_forward + c * d_next, 0.0
                d_factor[t, j] = c * d_forward - p * d_next
            d_partial[t, k] = total


@routine
def scaled_factors(partial: np.ndarray, sd: np.ndarray) -> np.ndarray:
    factor = _correlation_factors(partial)
    for i in range(len(factor)):
        for t in range(sd.shape[1]):
            for j in range(t + 1):
                factor[i, t, j] *= sd[i, t]
    return factor


@routine
def pull_scaled_factors(
    partial: np.ndarray, sd: np.ndarray, d_factor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient by partial correlations and SDs. Overwrites `d_factor`."""
    count, size, lags = partial.shape
    d_partial, d_sd = np.zeros((count, size, lags)), np.zeros((count, size))
    factor = np.zeros((size, size))
    history = _history(size, lags)
    d_back = np.zeros((lags + 1, size))
    for i in range(count):
        _lattice(partial[i], factor, history)
        for t in range(size):
            for j in range(t + 1):
                d_sd[i, t] += d_factor[i, t, j] * factor[t, j]
                d_factor[i, t, j] *= sd[i, t]
        _pull_lattice(partial[i], history, d_factor[i], d_partial[i], d_back)
    return d_partial, d_sd


@routine
def add_random(
    residual: np.ndarray, loading: np.ndarray, tau: np.ndarray, random_set: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The factor of residual covariance + Z Tau Z', and the Z chol(Tau) that went into it."""
    count, size, terms = loading.shape
    factor, loaded = np.zeros((count, size, size)), np.zeros((count, size, terms))
    for i in range(count):
        for t in range(size):
            for a in range(terms):
                for b in range(a + 1):
                    loaded[i, t, b] += loading[i, t, a] * tau[random_set[i], a, b]
            for j in range(t + 1):
                rest = 0.0
                for a in range(terms):
                    rest += loaded[i, t, a] * loaded[i, j, a]
                for k in range(j + 1):
                    rest += (
                        residual[i, t, k] * residual[i, j, k] - factor[i, t, k] * factor[i, j, k]
                    )
                factor[i, t, j] = np.sqrt(rest) if j == t else rest / factor[i, j, j]
    return factor, loaded


@routine
def pull_random(
    residual: np.ndarray,
    loading: np.ndarray,
    random_set: np.ndarray,
    factor: np.ndarray,
    loaded: np.ndarray,
    d_factor: np.ndarray,
    d_tau: np.ndarray,
) -> np.ndarray:
    """`add_random` in reverse: the gradient by `residual`. Adds to `d_tau` too."""
    count, size, terms = loading.shape
    d_residual = np.zeros((count, size, size))
    for i in range(count):
        for t in range(size - 1, -1, -1):
            for j in range(t, -1, -1):
                d_rest = d_factor[i, t, j] / factor[i, j, j] * (0.5 if j == t else 1.0)
                if j < t:
                    d_factor[i, j, j] -= d_rest * factor[i, t, j]
                for one, other in ((t, j), (j, t)):
                    for k in range(j + 1):
                        d_residual[i, one, k] += d_rest * residual[i, other, k]
                    for k in range(j):
                        d_factor[i, one, k] -= d_rest * factor[i, other, k]
                    for a in range(terms):
                        for b in range(a + 1):
                            share = loading[i, one, a] * loaded[i, other, b]
                            d_tau[random_set[i], a, b] += d_rest * share
    return d_residual


@routine
def shaped(
    sd: np.ndarray,
    partial: np.ndarray,
    random_sd: np.ndarray,
    random_partial: np.ndarray,
    structure: Structure,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    times = np.int64(structure.shape[0])
    lags = np.int64(structure.shape[1])
    terms = np.int64(structure.shape[2])
    groups, sets = len(sd) // times, len(random_sd) // (terms or 1)
    return (
        sd.reshape((groups, times)),
        partial.reshape((groups, times, lags)),
        random_sd.reshape((sets, terms)),
        random_partial.reshape((sets, terms, terms)),
        structure.loading.reshape((groups, times, terms)),
    )


@kernel
def trait_factors(
    sd: np.ndarray,
    partial: np.ndarray,
    random_sd: np.ndarray,
    random_partial: np.ndarray,
    structure: Structure,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The Cholesky factor for each covariance group, and its residual and random parts."""
    sds, partials, random_sds, random_partials, loading = shaped(
        sd, partial, random_sd, random_partial, structure
    )
    residual = scaled_factors(partials, sds)
    if not len(random_sd):
        return residual, residual, residual
    factor, loaded = add_random(
        residual, loading, scaled_factors(random_partials, random_sds), structure.random_set
    )
    return factor, residual, loaded
