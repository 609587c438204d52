"""Raters whose scores run against those of the others."""

import numpy as np

from lirt_bayes.data.responses import Responses, distinct_rows

# Fisher's z, which a rater who scores at random passes once in a thousand times.
_SURE = -3.1


def backwards_raters(data: Responses) -> dict[int, float]:
    """Their positions, with each one's correlation with the other raters of the same persons."""
    correlation, count = with_the_rest(data)
    return {int(i): float(correlation[i]) for i in np.flatnonzero(is_backwards(correlation, count))}


def is_backwards(correlation: np.ndarray, count: np.ndarray) -> np.ndarray:
    return np.arctanh(correlation.clip(-0.99, 0.99)) * np.sqrt(np.maximum(count - 3, 0)) < _SURE


def with_the_rest(data: Responses) -> tuple[np.ndarray, np.ndarray]:
    """Each rater's correlation with the others' mean, and the visits that it is over."""
    share = data.score / data.max_score[data.item]
    share -= _averages(data.item, share)[data.item]
    rater = data.rater[data.rating_start]
    rating = _averages(data.rating, share)
    rating -= _averages(rater, rating)[rater]
    pair, first = distinct_rows(data.rating_visit, rater)
    own, rater, visit = _averages(pair, rating), rater[first], data.rating_visit[first]
    others = np.bincount(visit)[visit] - 1
    rest = (np.bincount(visit, own)[visit] - own) / np.maximum(others, 1)
    rater, own, rest = rater[others > 0], own[others > 0], rest[others > 0]
    own, rest = (x - _averages(rater, x)[rater] for x in (own, rest))
    size = len(data.raters)
    product, a, b = (np.bincount(rater, x, size) for x in (own * rest, own**2, rest**2))
    correlation = product / np.sqrt(np.where(a * b > 1e-12, a * b, np.nan))
    return correlation, np.bincount(rater, minlength=size)


def _averages(unit: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(unit, values) / np.maximum(np.bincount(unit), 1)
