"""Likelihood-ratio tests, and whether one model is a special case of another."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, chdtrc

from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.errors import InputError
from lirt_bayes.items.inputs_compiled import GPCM, LOGIT
from lirt_bayes.model.design import Design
from lirt_bayes.results.fit import Fit


@dataclass(frozen=True)
class LikelihoodRatio:
    """`converged` is false if a maximum lies at infinity; p is then a rough guide.

    `at_zero` of the `df` are SDs that the smaller model holds at 0. p is then from a mixture of
    chi-squares, in which each of them counts half the time.
    """

    statistic: float
    df: int
    p: float
    converged: bool
    at_zero: int = 0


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
    statistic /= design_effect(
        null.effective_parameters, larger.effective_parameters, df, larger.n_parameters
    )
    at_zero = _at_zero(null.design, larger.design)
    return LikelihoodRatio(statistic, df, tail_chance(statistic, df, at_zero), converged, at_zero)


def design_effect(null: float, larger: float, df: int, n_parameters: int) -> float:
    """What survey weights multiply the statistic by, from both models' effective parameters.

    This is Satorra and Bentler's (2001) scaling. Where noise makes it unusable, the larger model's
    own design effect stands in.
    """
    own, overall = (larger - null) / df, larger / n_parameters
    return own if own > overall / 3 else overall


def tail_chance(statistic: float, df: int, at_zero: int = 0) -> float:
    """Self and Liang's (1987) mixture, which takes the estimates of several SDs as independent."""
    inside = np.arange(at_zero + 1)
    left = df - at_zero + inside
    tails = np.where(left > 0, chdtrc(np.maximum(left, 1), statistic), statistic <= 0)
    return float(np.diff(bdtr(inside, at_zero, 0.5), prepend=0) @ tails)


def _at_zero(null: Design, larger: Design) -> int:
    """How many of the larger model's SDs and shares the null model holds at 0."""
    a, b = null.covariance, larger.covariance
    new = (b.terms - a.terms) * (b.random_set.max() + 1) + b.chains - a.chains
    new += len(larger.floor) * (not null.floor)
    raters = (np.bincount(larger.raters.sd_of, larger.raters.aside) == 0).sum() * (
        larger.raters.random > null.raters.random
    )
    return int(new + raters + len(_personal_terms(larger) - _personal_terms(null)))


def _personal_terms(design: Design) -> set[tuple]:
    """One entry for each SD."""
    found = set()
    for own in design.terms.crossings:
        if own.is_personal:
            items = [None] if own.items is None else [design.data.items[i] for i in own.items]
            found |= {(frozenset(column.name for column in own.columns), item) for item in items}
    return found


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
    # With two categories, the GPCM and the logistic graded model are one.
    kinds = (np.where((x.max_score == 1) & (x.kind == LOGIT), GPCM, x.kind) for x in (a, b))
    if (next(kinds)[parent] != next(kinds)).any():
        return "their items are of different types"
    if (a.trait[parent] != b.trait).any():
        return "their items measure different traits"
    # Where the slopes set the unit, a common factor on them is no restriction.
    unit = np.eye(larger.trait.count)[b.trait] * b.slopes_set_unit
    known_ratio = a.known_log_slope[parent] - b.known_log_slope
    slopes = np.column_stack([a.slope_map.toarray()[parent], known_ratio])
    if not _within(slopes, np.hstack([b.slope_map.toarray(), unit])):
        return "the smaller one frees a slope that the larger shares or holds"
    if (a.owners.level[parent] != a.owners.level[parent][b.owners.level]).any():
        return "the smaller one frees a difficulty that the larger shares"
    shape = a.owners.shape[parent]
    if (shape != shape[b.owners.shape])[b.max_score > 1].any():
        return "only the smaller one has steps by item, or by version"
    same = b.same_steps(a.threshold_start[parent])
    moved = (a.threshold_maps.known[same] != b.threshold_maps.known) & b.known[b.threshold_version]
    if moved.any() or not a.known[parent][b.known].all():
        return "the larger one holds thresholds at values that the smaller does not"
    return (
        _population_gap(null, larger) or _covariance_gap(null, larger) or _effect_gap(null, larger)
    )


def _population_gap(null: Design, larger: Design) -> str | None:
    designs = null, larger
    person = distinct_rows(null.means.population, larger.means.population)[1]
    rows, count = len(person) * null.trait.positions, null.trait.count
    means = [
        (d.means.basis @ d.means.free_map)[d.means.population[person]].reshape(rows, -1)
        for d in designs
    ]
    if not _within(means[0], np.hstack([means[1], np.tile(np.eye(count), (rows // count, 1))])):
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
    return None


def _covariance_gap(null: Design, larger: Design) -> str | None:
    a, b = null.covariance, larger.covariance
    if a.chains > b.chains:
        return "only the smaller one has a residual"
    if a.lags > b.lags:
        return "the smaller one frees a correlation between occasions that the larger does not"
    own, other = a.partial[0].ravel() + 1, b.partial[0, :, : a.lags].ravel() + 1
    if len(own) and len(distinct_rows(own, other)[1]) > len(set(other)):
        return "the larger one ties correlations together that the smaller leaves free"
    person = distinct_rows(a.group, b.group)[1]
    loadings = (np.vstack(own.loading[own.group[person]]) for own in (a, b))
    if not _within(*loadings):
        return "the smaller one has a random coefficient that the larger lacks"
    if a.random_set.max() > b.random_set.max():
        return "only the smaller one has random coefficients by group"
    return None


def _effect_gap(null: Design, larger: Design) -> str | None:
    a, b = null.raters, larger.raters
    known = [design.spec.known.get("severity", {}).items() for design in (null, larger)]
    facets = [set(raters.facet_labels.term) for raters in (a, b)]
    more = a.random > b.random or a.by_time > b.by_time or (len(a) and not len(b))
    small, large = null.spec.rater_keys, larger.spec.rater_keys
    more = more or a.drifts > b.drifts or small.slope > large.slope
    more = (
        more
        or small.steps not in (None, large.steps)
        or small.steps_by not in (None, large.steps_by)
    )
    if more or not facets[0] <= facets[1] or not known[1] <= known[0]:
        return "the smaller one has rater or facet effects that the larger lacks"
    if len(null.floor) > len(larger.floor):
        return "only the smaller one has a floor class"
    if null.trends:
        responses = np.arange(len(null.data))[:: len(null.data) // 5000 + 1]
        trends = (d.trends.matrix(d.data.by_item_name[responses]).toarray() for d in (null, larger))
        if not _within(*trends):
            return "the smaller one has a trend that the larger lacks"
    shared = [set(design.terms.effect_names) for design in (null, larger)]
    if not _personal_terms(null) <= _personal_terms(larger) or not shared[0] <= shared[1]:
        return "the smaller one has a random effect that the larger lacks"
    return None


def _within(columns: np.ndarray, span: np.ndarray) -> bool:
    return bool(np.allclose(span @ np.linalg.lstsq(span, columns)[0], columns, atol=1e-7))
