"""A graded response's log probability, compiled.

P(k) = F(a) - F(b),    a = alpha * L + eta_k,    b = alpha * L + eta_k+1,    eta_k = -alpha * beta_k
"""

import math

import numpy as np
from scipy.special import erfcx

from lirt_bayes.backend.jit import exp, inline, log, loop, series
from lirt_bayes.items.inputs_compiled import LANES, LOGIT

# The intercept beyond an item's last. Terms below exp(-_SLIGHT) would turn into slow denormals.
_ENDLESS, _SLIGHT = 1e5, 100.0
_DENSITY = 1 / math.sqrt(2 * math.pi)
# Phi(-x) exp(x^2 / 2) (x + 4), which is smooth in u = (x - 4) / (x + 4) for all x from 0 up.
_TAIL = series(lambda u: erfcx(4 * (1 + u) / (1 - u) / 2**0.5) * 4 / (1 - u), 18, -1, 1)


@loop
def graded_normaliser(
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
    """As `normalise`, with A(L) = -log P(score)."""
    above, below = min(score + 1, len(eta) - 1), score
    upper, lower = eta[below] if score else _ENDLESS, eta[above] if above > score else -_ENDLESS
    for start in range(0, len(location), LANES):
        run, value, slope = location[start : start + LANES], normaliser[start:], rise[start:]
        if kind == LOGIT:
            _logit(alpha, upper, lower, run, value, slope, work)
        else:
            _probit(alpha, upper, lower, run, value, slope, work)
        weights, by_upper, by_both = weight[start:], 0.0, 0.0
        for j in range(min(len(run), len(weights))):
            by_upper += weights[j] * work[j]
            by_both += weights[j] * slope[j]
        if len(weight):
            d_eta[below] += by_upper
            d_eta[above] += by_both - by_upper


@inline
def _logit(
    alpha: float,
    upper: float,
    lower: float,
    location: np.ndarray,
    value: np.ndarray,
    by_both: np.ndarray,
    by_upper: np.ndarray,
) -> None:
    """P = (1 - exp(b - a)) / (1 + exp(-a)) / (1 + exp(b)), whose first factor is free of L."""
    width = max(-math.expm1(lower - upper), 1e-300)
    log_width, by_width = math.log(width), 1 - 1 / width
    for j in range(len(location)):
        a, b = alpha * location[j] + upper, alpha * location[j] + lower
        left, right = exp(min(max(-a, -_SLIGHT), _SLIGHT)), exp(min(max(b, -_SLIGHT), _SLIGHT))
        product = (1 + left) * (1 + right)
        value[j] = log(product) - log_width + max(-a - _SLIGHT, 0.0) + max(b - _SLIGHT, 0.0)
        by_both[j] = (right - left) / product
        by_upper[j] = by_width - left * (1 + right) / product


@inline
def _probit(
    alpha: float,
    upper: float,
    lower: float,
    location: np.ndarray,
    value: np.ndarray,
    by_both: np.ndarray,
    by_upper: np.ndarray,
) -> None:
    """Mirrored so that the interval lies mostly below 0, where its chance does not cancel."""
    for j in range(len(location)):
        a, b = alpha * location[j] + upper, alpha * location[j] + lower
        near, far = min(a, -b), min(b, -a)
        floor = 0.5 * min(near, 0.0) ** 2
        at_near = exp(max(floor - 0.5 * near * near, -_SLIGHT))
        at_far = exp(max(floor - 0.5 * far * far, -_SLIGHT))
        tail = at_near * _tail(abs(near))
        chance = max((1 - tail if near > 0 else tail) - at_far * _tail(-far), 1e-200)
        value[j], scale = floor - log(chance), _DENSITY / chance
        by_upper[j] = -scale * (at_near if a < -b else at_far)
        by_both[j] = by_upper[j] + scale * (at_far if a < -b else at_near)


@inline
def _tail(x: float) -> float:
    """Phi(-x) exp(x^2 / 2)"""
    inverse, total = 1 / (x + 4), 0.0
    for coefficient in _TAIL:
        total = total * ((x - 4) * inverse) + coefficient
    return total * inverse
