"""Person scores from the responses alone, with the items taken as known."""

import numpy as np

from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.items.item_type import Curves
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design
from lirt_bayes.model.linear import distinct_sets

_ROWS = 5000


def likelihood_scores(
    design: Design, values: Values, weighted: bool
) -> tuple[np.ndarray, np.ndarray]:
    """ML scores, or Warm's weighted ones, and their standard errors, as persons x occasions.

    Raters count at their mean severity, and its variation between ratings adds to the error. So
    do the person's own terms, over which the items' curves are averaged. Both results are NaN
    where there are no responses, and for ML at the floor and the ceiling.
    """
    data, version = design.data, design.bank.of_response
    part = design.parts.of_response
    offset, errors = design.below_trait(values)[part], _shared_errors(design, values)
    answer = distinct_rows(version, design.parts.condition[part], data.score)[0]
    if design.terms.personal:
        # Visits with the same answers may still differ in which of them share an effect.
        answer = np.arange(len(data))
    row, start, entries = distinct_sets(answer, np.bincount(data.visit, minlength=data.seen.size))
    curves, thresholds = (
        design.usual_curves(values, as_rated=True),
        values["threshold"][design.items.aside == 0],
    )
    found = np.empty((2, len(start) - 1))
    for a in range(0, len(start) - 1, _ROWS):
        bounds = start[a : a + _ROWS + 1]
        own, size = entries[bounds[0] : bounds[-1]], len(bounds) - 1
        owner = np.repeat(np.arange(size), np.diff(bounds))
        theta, by_response = _solve(
            curves, thresholds, version[own], data.score[own], offset[own], owner, size, weighted
        )
        information = np.maximum(np.bincount(owner, by_response, size), 1e-100)
        variance = 1 / information
        for level, sd in errors:
            # An effect moves the estimate by its responses' share of the information.
            shared, first = distinct_rows(owner, level[own] + 1)
            carried = np.bincount(shared, by_response * sd[own])
            variance += np.bincount(owner[first], carried**2, size) / information**2
        found[:, a : a + _ROWS] = theta, np.sqrt(variance)
    floor, ceiling = design.at_the_ends(data.visit, data.seen.size)
    blank = floor & ceiling if weighted else floor | ceiling
    estimate, se = np.where(blank, np.nan, found[:, row]).reshape(2, *data.seen.shape)
    return estimate, se


def _shared_errors(design: Design, values: Values) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each effect that some of a person's responses share: their levels, and its SD."""
    rating, sd = design.data.rating, design.terms.own(values).sd
    found = [(rating, design.raters.spread(values)[design.raters.condition][rating])]
    for own in design.terms.personal:
        if not own.in_trait:
            found.append((own.level, np.append(sd[own.sd], 0)[own.level]))
    return found


def _solve(
    curves: Curves,
    thresholds: np.ndarray,
    version: np.ndarray,
    score: np.ndarray,
    offset: np.ndarray,
    owner: np.ndarray,
    size: int,
    weighted: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The scores, and each response's information there.

    By Newton's method, which bisects rather than leave the interval that holds the root.
    """
    logit = 1 / np.median(curves.alpha)
    margin = 10 / curves.alpha.min() + np.abs(offset).max(initial=0)
    low, high = np.full(size, thresholds.min() - margin), np.full(size, thresholds.max() + margin)
    theta = np.full(size, np.median(thresholds))
    for _ in range(100):
        terms = curves.derivatives(version, theta[owner] - offset, score)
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
    return theta, terms.information
