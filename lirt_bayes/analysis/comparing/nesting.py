"""Likelihood-ratio tests, and whether one model is a special case of another."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.errors import InputError
from lirt_bayes.model.design import Design
from lirt_bayes.results.fit import Fit


@dataclass(frozen=True)
class LikelihoodRatio:
    """`converged` is false if a maximum lies at infinity; p is then a rough guide."""

    statistic: float
    df: int
    p: float
    converged: bool


def likelihood_ratio_test(first: Fit, second: Fit) -> LikelihoodRatio:
    """Test the smaller of two nested MML fits against the larger."""
    null, larger = sorted((first, second), key=lambda fit: fit.n_parameters)
    statistic = max(2 * (larger.log_likelihood - null.log_likelihood), 0.0)
    require_same_responses(
        {"the first": first.data.fingerprint, "the second": second.data.fingerprint}
    )
    df = larger.n_parameters - null.n_parameters
    reason = why_not_nested(null.design, larger.design)
    if reason or df == 0:
        reason = reason or "they are the same model"
        raise InputError(f"These models are not nested: {reason}. Compare them by AIC or BIC.")
    converged = null.converged and larger.converged
    return LikelihoodRatio(statistic, df, float(chdtrc(df, statistic)), converged)


def require_same_responses(fingerprints: dict[str, str]) -> None:
    (first, reference), *others = fingerprints.items()
    for name, fingerprint in others:
        if fingerprint != reference:
            raise InputError(
                f"Fits {first} and {name} are of different responses, so their likelihoods cannot "
                "be compared. Fit both to the same persons, items, occasions and codes."
            )


def is_nested(null: Fit, larger: Fit) -> bool:
    smaller = null.n_parameters < larger.n_parameters
    return smaller and not why_not_nested(null.design, larger.design)


def parent_versions(null: Design, larger: Design) -> np.ndarray | None:
    """The version in `null` that holds each of `larger`'s, unless some straddle two."""
    own, other = (d.items.versions.of_response[d.data.by_item_name] for d in (null, larger))
    parent = np.zeros(len(larger.items.max_score), int)
    parent[other] = own
    return parent if (parent[other] == own).all() else None


def why_not_nested(null: Design, larger: Design) -> str | None:
    """For designs on the same responses: what the null model has that the larger one lacks."""
    parent = parent_versions(null, larger)
    if parent is None:
        return "the smaller one splits an item where the larger does not"
    if (null.items.max_score[parent] != larger.items.max_score).any():
        return "their items have different categories"
    a, b = null.items, larger.items
    # Where the slopes set the unit, a common factor on them is no restriction.
    by_slopes = b.slopes_set_unit
    unit = np.ones((len(parent), int(by_slopes)))
    known_ratio = a.known_log_slope[parent] - b.known_log_slope
    slopes = np.column_stack([a.slope_map.toarray()[parent], known_ratio])
    if not _within(slopes, np.hstack([b.slope_map.toarray(), unit])):
        return "the smaller one frees a slope that the larger shares or holds"
    if null.spec.steps == "item" and larger.spec.steps == "shared" and b.max_score.max() > 1:
        return "only the smaller one has steps by item"
    same = b.same_steps(a.threshold_start[parent])
    moved = (a.known_threshold[same] != b.known_threshold) & b.known[b.threshold_version]
    if moved.any() or not a.known[parent][b.known].all():
        return "the larger one holds thresholds at values that the smaller does not"
    return _population_gap(null, larger)


def _population_gap(null: Design, larger: Design) -> str | None:
    designs = null, larger
    person = distinct_rows(null.means.population, larger.means.population)[1]
    rows = len(person) * null.data.n_times
    means = [
        (d.means.basis @ d.means.free_map)[d.means.population[person]].reshape(rows, -1)
        for d in designs
    ]
    if not _within(means[0], np.column_stack([means[1], np.ones(rows)])):
        return "the smaller one has a group or covariate effect that the larger lacks"
    sd = [d.covariance.sd[d.covariance.group[person]].ravel() + 1 for d in designs]
    if len(distinct_rows(*sd)[1]) > len(set(sd[1])):
        return "only the smaller one has SDs by group (set 'group_sd' alike in both)"
    splits_more = len(larger.items.max_score) > len(null.items.max_score)
    same_means = null.means.free_map.shape[1] == larger.means.free_map.shape[1]
    if (
        splits_more
        and same_means
        and larger.spec.least_for_sd
        and len(set(sd[1])) > len(set(sd[0]))
    ):
        return (
            "the larger one also got SDs by its DIF column, and the test would take unequal "
            "spreads for DIF (make that column the 'group' of both, or use the screen)"
        )
    known = [d.spec.known.get("severity", {}).items() for d in designs]
    if not set(null.data.facets) <= set(larger.data.facets) or not known[1] <= known[0]:
        return "the smaller one has rater or facet effects that the larger lacks"
    return None


def _within(columns: np.ndarray, span: np.ndarray) -> bool:
    return bool(np.allclose(span @ np.linalg.lstsq(span, columns)[0], columns, atol=1e-7))
