"""Laying ratings out for the guide, anchoring it, and reading latent variables off it."""

from dataclasses import dataclass, replace

import numpy as np

from lirt_bayes.backend.arrays import Map, floats, indices
from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.items.inputs_compiled import Answers, Probes
from lirt_bayes.model.design import Design
from lirt_bayes.model.free import Free, Role
from lirt_bayes.model.graph import State
from lirt_bayes.model.linear import distinct_sets, starts
from lirt_bayes.model.measurement.items import Items
from lirt_bayes.routes.guided.graph import OnRatings
from lirt_bayes.routes.guided.kernel.guide import Ratings
from lirt_bayes.routes.guided.kernel.states import realise


@dataclass(frozen=True)
class Placed:
    """`log_density` and `trait` have a row for each set of raw values, and the others the last's.

    `log_likelihood` is in `response_order`.
    """

    log_density: np.ndarray
    trait: np.ndarray
    location: np.ndarray
    information: np.ndarray
    log_likelihood: np.ndarray


def response_order(items: Items) -> np.ndarray:
    """The responses by version and score."""
    answer = starts(items.max_score + 1)[items.versions.of_response] + items.data.score
    return np.argsort(answer.astype(np.min_scalar_type(answer.max())), kind="stable")


def sorted_answers(items: Items) -> Answers:
    rating = items.data.rating[response_order(items)]
    return Answers(indices(items.threshold_start), indices(starts(items.counts)), indices(rating))


def log_cpo(items: Items, mean_inverse: np.ndarray) -> np.ndarray:
    """Each response's log CPO, from its mean inverse likelihood in `response_order`."""
    found = np.empty(len(mean_inverse))
    found[response_order(items)] = -np.log(mean_inverse)
    return found


def first_guide(design: Design, trait_sd: float) -> OnRatings:
    """Anchored at the items' centre."""
    data, items, ratings = design.data, design.items, len(design.data.rating_start)
    site, probes = _probes(items, np.zeros(ratings), 2 * trait_sd, np.zeros(len(items.max_score)))
    return OnRatings(
        ratings=Ratings(
            population=indices(design.means.population),
            covariance_group=indices(design.covariance.group),
            rating_visit=indices(data.rating_visit),
            rating_condition=indices(design.raters.condition),
            rating_site=site,
            weight=np.zeros(0),
        ),
        answers=sorted_answers(items),
        probes=probes,
        structure=design.covariance.structure,
        pivot=Map.of(_pivot_weights(items, np.ones(len(items.max_score)))[None]),
        trait=Free("theta", np.zeros(data.seen.size), Role.LATENT),
        deviation=Free("deviation", np.zeros(ratings * design.raters.random), Role.LATENT),
    )


def place(
    design: Design, guide: OnRatings, state: State, raw: np.ndarray, responses: bool = True
) -> Placed:
    """What raw latent variables stand for. Without `responses`, the density leaves those out."""
    (moved, pivot), terms = guide.inputs(state), np.empty(len(design.data) * responses)
    factor = design.covariance.factor(moved.covariance)
    alpha, beta, mean, offset, spread = map(
        floats, (moved.alpha, moved.beta, moved.mean, moved.offset, moved.spread)
    )
    log_density, trait, location, information = realise(
        alpha,
        beta,
        mean,
        factor,
        offset,
        spread,
        np.atleast_2d(raw),
        guide.ratings,
        guide.answers,
        guide.probes,
        terms,
    )
    trait += pivot
    return Placed(log_density, trait, location + pivot, information, terms)


def anchored(
    design: Design, guide: OnRatings, state: State, rng: np.random.Generator, steps: int
) -> OnRatings:
    """With each rating's anchor moved, by Newton steps, to its conditional mean."""
    items, noise = design.items, rng.standard_normal(len(guide.trait) + len(guide.deviation))
    weights = _pivot_weights(items, state.alpha)
    guide, by_version = (
        replace(guide, pivot=Map.of(weights[None])),
        np.bincount(items.threshold_version, weights),
    )
    slope, pivot = float(np.exp(by_version @ np.log(state.alpha))), weights @ state.beta
    for _ in range(steps):
        centre, spread = (
            place(design, guide, state, raw, responses=False).location - pivot
            for raw in (0 * noise, noise)
        )
        anchor, width = _anchors(guide, state.alpha)
        # Far from its anchor a guide means little, and an unlimited step can oscillate.
        anchor = anchor + np.clip(centre - anchor, -3 * width, 3 * width)
        # Three-point Gauss-Hermite nodes, whose differences average A'' over the posterior.
        width = float(np.sqrt(3 * np.mean((spread - centre) ** 2)))
        site, probes = _probes(items, slope * anchor, slope * width, by_version)
        guide = replace(guide, ratings=guide.ratings._replace(rating_site=site), probes=probes)
    return guide


def _pivot_weights(items: Items, alpha: np.ndarray) -> np.ndarray:
    """Weights for a mean of the thresholds that leans on those that the data fix best."""
    # One that rests on a few answers can wander far, and would take the mean along.
    support = np.maximum(items.threshold_support - 5, 0.01) * (items.aside == 0)
    weights = support * alpha[items.threshold_version] ** 2
    return weights / weights.sum()


def _probes(
    items: Items, anchor: np.ndarray, width: float, unit_weight: np.ndarray
) -> tuple[np.ndarray, Probes]:
    """Each rating's site, and the probes. Anchors are rounded, so that ratings share them."""
    data, version, spacing = items.data, items.versions.of_response, width / 3
    rounded = np.rint(anchor / spacing).astype(np.int64)[data.rating]
    probe, example = distinct_rows(version, rounded - rounded.min())
    member = probe * (data.max_score.max() + 1) + data.score
    site, site_start, entries = distinct_sets(member, np.bincount(data.rating))
    return indices(site), Probes(
        site_start=indices(site_start),
        site_probe=indices(probe[entries]),
        site_score=floats(data.score[entries]),
        probe_start=indices(starts(np.bincount(version[example], minlength=len(items.max_score)))),
        probe=floats(rounded[example, None] * spacing + np.array([-width, 0, width])),
        unit_weight=unit_weight,
    )


def _anchors(guide: OnRatings, alpha: np.ndarray) -> tuple[np.ndarray, float]:
    """Each rating's anchor, and how far its other probes lie to either side."""
    own = guide.probes
    places = own.probe.reshape(-1, 3) / np.exp(own.unit_weight @ np.log(alpha))
    return places[own.site_probe[own.site_start[guide.ratings.rating_site]], 1], places[
        0, 2
    ] - places[0, 1]
