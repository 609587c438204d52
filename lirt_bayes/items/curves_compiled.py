"""Any item type, in the form that the kernels take.

    log P(k) = statistic_k * alpha * L + intercept_k - A(L)

In the GPCM the statistic is the score, and all scores of a version share one A. A graded response
has neither statistic nor intercept, and an A of its own. A *curve* is whatever shares an A.

Thresholds of version v are `beta[threshold_start[v]:threshold_start[v + 1]]`. Its categories, one
more than its thresholds, start at `threshold_start[v] + v` in any array over categories.
"""

import numpy as np

from lirt_bayes.backend.jit import loop, routine
from lirt_bayes.items.gpcm_compiled import gpcm_normaliser
from lirt_bayes.items.graded_compiled import graded_normaliser
from lirt_bayes.items.inputs_compiled import GPCM, LANES


@routine
def intercepts(
    alpha: np.ndarray, beta: np.ndarray, kind: np.ndarray, threshold_start: np.ndarray
) -> np.ndarray:
    """eta, by category."""
    eta = np.zeros(len(beta) + len(alpha))
    for v in range(len(alpha)):
        for k in range(threshold_start[v], threshold_start[v + 1]):
            eta[k + v + 1] = (kind[v] == GPCM) * eta[k + v] - alpha[v] * beta[k]
    return eta


@loop
def pull_intercepts(
    alpha: np.ndarray,
    beta: np.ndarray,
    kind: np.ndarray,
    threshold_start: np.ndarray,
    d_eta: np.ndarray,
    d_alpha: np.ndarray,
    d_beta: np.ndarray,
) -> None:
    """Add the gradient by intercepts to those by slopes and thresholds."""
    for v in range(len(alpha)):
        above = 0.0
        for k in range(threshold_start[v + 1] - 1, np.int64(threshold_start[v]) - 1, -1):
            above = (kind[v] == GPCM) * above + d_eta[k + v + 1]
            d_beta[k] -= alpha[v] * above
            d_alpha[v] -= beta[k] * above


@routine
def workspace(categories: int) -> np.ndarray:
    return np.zeros(2 * LANES + categories)


@loop
def normalise(
    kind: int,
    score: int,
    alpha: float,
    eta: np.ndarray,
    location: np.ndarray,
    normaliser: np.ndarray,
    rise: np.ndarray,
    weight: np.ndarray,
    d_eta: np.ndarray,
    work: np.ndarray,
) -> None:
    """Fill in one curve's A(L) at many locations, and its derivative by alpha * L.

    Unless `weight` is empty, also adds the gradient of sum(weight * A) by eta to `d_eta`.
    """
    if kind == GPCM:
        gpcm_normaliser(alpha, eta, location, normaliser, rise, weight, d_eta, work)
    else:
        graded_normaliser(
            kind, np.int64(score), alpha, eta, location, normaliser, rise, weight, d_eta, work
        )
