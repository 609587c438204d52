"""Fitting the guide to the posterior of the latent variables, at given parameters."""

from dataclasses import replace

import numpy as np

from lirt_bayes.backend.arrays import Map, floats, indices
from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.items.inputs_compiled import Probes
from lirt_bayes.model.design import Design
from lirt_bayes.model.graph import State
from lirt_bayes.model.linear import distinct_sets, starts
from lirt_bayes.model.measurement.bank import Bank
from lirt_bayes.routes.guided.graph import Guide
from lirt_bayes.routes.guided.guide import place
from lirt_bayes.routes.guided.kernel.states import response_terms
from lirt_bayes.routes.guided.layout import Laid, Share, lay_out

# Where a part's own posterior is evaluated, in SDs of the guide.
_NODES = np.linspace(-5.2, 5.2, 14)[:, None]
_MOST_DIRECTIONS, _MOST_STEPS, _MATCHED = 40, 12, 1e-3


def first_guide(design: Design, trait_sd: float, share: Share | None = None) -> Guide:
    """Anchored at the items' centre."""
    laid, versions = lay_out(design, share or Share.of(design)), len(design.bank.max_score)
    anchor = np.zeros(len(laid.places.person))
    site, probes = _probes(design, laid, anchor, 2 * trait_sd, np.zeros(versions))
    pivot = Map.of(_pivot_weights(design.bank, np.ones(versions))[None])
    return Guide(laid.places._replace(site=site), laid.program, laid.answers, probes, pivot, laid)


def anchored(design: Design, guide: Guide, state: State, steps: int) -> Guide:
    """With each part's anchor moved, by Newton steps, to its conditional mean."""
    items, nothing = design.bank, np.zeros(0)
    noise = np.random.default_rng(0).standard_normal(len(guide.laid.owner))
    weights = _pivot_weights(items, state.alpha)
    places = guide.places._replace(scale=nothing)
    guide = replace(guide, places=places, pivot=Map.of(weights[None]))
    by_version = np.bincount(items.threshold_version, weights)
    slope = float(np.exp(by_version @ np.log(state.alpha)))
    for _ in range(steps if len(places.person) else 0):
        centre, variance = _moments(guide, state, noise[None])
        anchor, width = _anchors(guide, state.alpha)
        # Far from its anchor a guide means little, and an unlimited step can oscillate.
        anchor = anchor + np.clip(centre - anchor, -3 * width, 3 * width)
        # Three-point Gauss-Hermite nodes, whose differences average A'' over the posterior.
        apart = float(np.sqrt(3 * variance.mean()))
        site, probes = _probes(design, guide.laid, slope * anchor, slope * apart, by_version)
        guide = replace(guide, places=guide.places._replace(site=site), probes=probes)
    return guide


def matched(guide: Guide, state: State) -> Guide:
    """An `anchored` guide, with each location's mean and variance as its true likelihood has them.

    This is expectation propagation (Minka 2001). A fit at the anchor is too narrow for a part at
    the end of the scale, and importance sampling would miss its long tail.
    """
    if not len(guide.places.person):
        return guide
    inputs, directions = guide.inputs(state), _directions(guide.laid)
    alpha, beta, part = floats(inputs.alpha), floats(inputs.beta), guide.answers.response_part
    fitted = place(guide, state, 0 * directions[0], responses=False)
    pull, info = fitted.pull, fitted.information
    for _ in range(_MOST_STEPS):
        centre, variance = _moments(guide, state, directions)
        location = centre + np.sqrt(variance) * _NODES
        tilted = np.array(
            [np.bincount(part, response_terms(alpha, beta, at, guide.answers)) for at in location]
        )
        tilted += (info * location / 2 - pull) * location - _NODES**2 / 2
        weight = np.exp(tilted - tilted.max(0))
        mean, square, cube = (_NODES ** [1, 2, 3]).T @ weight / weight.sum(0)
        ratio = (square - mean**2).clip(0.25, 4)
        # All parts move at once, so each goes only some of the way.
        gain = np.maximum(0.7 * (1 / ratio - 1) / variance, -0.999 * info)
        pull, info = pull + gain * centre + 0.7 * mean / ratio / np.sqrt(variance), info + gain
        # The site follows the parameters, and so is kept as far as it reaches.
        scale = np.minimum(info / fitted.information.clip(1e-100), 1)
        places = guide.places._replace(
            scale=scale,
            more_pull=pull - scale * fitted.pull,
            more_info=info - scale * fitted.information,
        )
        guide = replace(guide, places=places)
        if np.mean(mean**2 + (ratio - 1) ** 2) < _MATCHED:
            break
    skew = (cube - 3 * mean * square + 2 * mean**3) / (ratio * variance) ** 1.5
    return replace(guide, skew=_raw_skew(guide, state, directions, skew))


def _raw_skew(
    guide: Guide, state: State, directions: np.ndarray, by_part: np.ndarray
) -> np.ndarray:
    """Each raw variable's skewness, from that of the locations per cubed unit of their move."""
    laid, found = guide.laid, np.zeros(directions.shape[1])
    centre = place(guide, state, 0 * directions[0], responses=False).location
    for row in directions:
        cubes = by_part * (place(guide, state, row, responses=False).location - centre) ** 3
        by_person = np.bincount(laid.places.person, cubes, len(laid.places.weight))
        taped = len(laid.places.raw_at)
        found += row * np.append(by_person[laid.owner[:taped]], cubes[: len(row) - taped])
    return found


def _directions(laid: Laid) -> np.ndarray:
    """Rows that move one of each person's raw variables, or some that are far apart in rank."""
    taped = np.arange(len(laid.rank)) < len(laid.places.raw_at)
    # A deviation that is on no tape moves only its own part, so all of them can share a row.
    row = np.where(taped, laid.rank % _MOST_DIRECTIONS, -1)
    return (row == np.unique(row)[:, None]) * np.random.default_rng(0).choice([-1.0, 1.0], len(row))


def _moments(guide: Guide, state: State, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each location's mean, measured from the pivot, and its summed squared moves."""
    rows = np.vstack([directions, -directions, 0 * directions[0]])
    placed = place(guide, state, rows, responses=False)
    centre = placed.location - guide.pivot(state.beta)
    return centre, (placed.squares - len(rows) * centre**2).clip(1e-12) / 2


def _pivot_weights(items: Bank, alpha: np.ndarray) -> np.ndarray:
    """Weights for a mean of the thresholds that leans on those that the data fix best."""
    # One that rests on a few answers can wander far, and would take the mean along.
    support = np.maximum(items.threshold_support - 5, 0.01) * (items.aside == 0)
    weights = support * alpha[items.threshold_version] ** 2
    return weights / weights.sum()


def _probes(
    design: Design, laid: Laid, anchor: np.ndarray, width: float, unit_weight: np.ndarray
) -> tuple[np.ndarray, Probes]:
    """Each part's site, and the probes. Anchors are rounded, so that parts share them."""
    items, own = design.bank, laid.share.responses
    curve, score = items.curve[own], items.statistic[own]
    part = design.parts.of_response[own] - laid.share.parts.start
    rounded = np.rint(3 * anchor / width).astype(np.int64)
    probe, example = distinct_rows(curve, (rounded - rounded.min(initial=0))[part])
    order = slice(None) if design.parts.are_ratings else np.argsort(part, kind="stable")
    member = (probe * (items.max_score.max() + 1) + score)[order]
    site, site_start, entries = distinct_sets(member, np.bincount(part))
    at = part[example, None]
    return indices(site), Probes(
        site_start=indices(site_start),
        site_probe=indices(probe[order][entries]),
        site_score=floats(score[order][entries]),
        probe_start=indices(starts(np.bincount(curve[example], minlength=items.curve_start[-1]))),
        probe=floats(width * (rounded[at] / 3 + np.array([-1, 0, 1]))),
        unit_weight=unit_weight,
    )


def _anchors(guide: Guide, alpha: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each part's anchor, and how far its other probes lie to either side."""
    own = guide.probes
    places = own.probe.reshape(-1, 3) / np.exp(own.unit_weight @ np.log(alpha))
    _, anchor, above = places[own.site_probe[own.site_start[guide.places.site]]].T
    return anchor, above - anchor
