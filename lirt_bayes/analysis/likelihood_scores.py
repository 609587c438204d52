"""Person scores from the responses alone, with the items taken as known."""

import numpy as np

from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.design.design import Design
from lirt_bayes.design.patterns import distinct_sets
from lirt_bayes.results.implied import Curves, Implied
from lirt_bayes.results.values import Values

_ROWS = 5000


def likelihood_scores(
    design: Design, values: Values, weighted: bool
) -> tuple[np.ndarray, np.ndarray]:
    """ML scores, or Warm's weighted ones, and their standard errors, as persons x occasions.

    Raters count at their mean severity. Both are NaN where there are no responses, and for ML at
    the floor and the ceiling.
    """
    data, implied, version = design.data, Implied(design), design.items.versions.of_response
    condition = design.raters.condition[data.rating]
    answer = distinct_rows(version, condition, data.score)[0]
    row, start, entries = distinct_sets(answer, np.bincount(data.visit, minlength=data.seen.size))
    curves, offset = implied.curves(values), implied.offset(values)[condition]
    found = np.empty((2, len(start) - 1))
    for a in range(0, len(start) - 1, _ROWS):
        bounds = start[a : a + _ROWS + 1]
        own, sizes = entries[bounds[0] : bounds[-1]], np.diff(bounds)
        owner = np.repeat(np.arange(len(sizes)), sizes)
        solved = _solve(
            curves, version[own], data.score[own], offset[own], owner, len(sizes), weighted
        )
        total, most = (
            np.bincount(owner, x, len(sizes)) for x in (data.score[own], data.top[data.item[own]])
        )
        finite = (sizes > 0) if weighted else (total > 0) & (total < most)
        found[:, a : a + _ROWS] = np.where(finite, solved, np.nan)
    return found[0, row].reshape(data.seen.shape), found[1, row].reshape(data.seen.shape)


def _solve(
    curves: Curves,
    version: np.ndarray,
    score: np.ndarray,
    offset: np.ndarray,
    owner: np.ndarray,
    size: int,
    weighted: bool,
) -> np.ndarray:
    """Newton's method, which bisects rather than leave the interval that holds the root."""
    alpha, logit = curves.alpha[version], 1 / np.median(curves.alpha)
    finite = curves.beta[np.isfinite(curves.beta)]
    margin = 10 / curves.alpha.min() + np.abs(offset).max(initial=0)
    low, high = np.full(size, finite.min() - margin), np.full(size, finite.max() + margin)
    theta = np.full(size, np.median(finite))
    for _ in range(100):
        expected, variance, skew = curves.moments(version, theta[owner] - offset, 3)
        terms = alpha * (score - expected), alpha**2 * variance, alpha**3 * skew
        gradient, information, bend = (np.bincount(owner, term, size) for term in terms)
        information = np.maximum(information, 1e-300)
        gradient = gradient + weighted * bend / (2 * information)
        low, high = np.where(gradient > 0, theta, low), np.where(gradient > 0, high, theta)
        step = np.clip(gradient / information / (1 + 0.3 * weighted), -2 * logit, 2 * logit)
        moved = np.where(
            (low <= theta + step) & (theta + step <= high), theta + step, (low + high) / 2
        )
        settled, theta = np.abs(moved - theta).max() < 1e-7, moved
        if settled:
            break
    return np.array([theta, information**-0.5])
