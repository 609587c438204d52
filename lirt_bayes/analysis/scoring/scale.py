"""The questionnaire as a whole: its expected sum score and its information."""

import numpy as np

from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.items.item_type import Curves
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design
from lirt_bayes.model.linear import indicator
from lirt_bayes.model.measurement.versions import answering_depth

_MOST_LEVELS = 12


def usual_conditions(design: Design, values: Values) -> tuple[np.ndarray, np.ndarray]:
    """The severity and the facet effect of the average rating, at which fair scores are given.

    Each rater and level counts by its ratings, or a rare and poorly known one would move them all.
    Known severities bring their own origin.
    """
    raters, severities = design.raters, len(design.raters.known)
    ratings = np.bincount(raters.condition) * (np.append(raters.aside, 0)[raters.of_condition] == 0)
    shares = ratings / ratings.sum() @ raters.condition_map
    if "severity" in design.spec.known:
        shares[:severities] = 0
    nothing = values["discrimination"][..., :0]
    severity, facet = (values.get(name, nothing) for name in ("severity", "facet"))
    return severity @ shares[:severities], facet @ shares[severities:]


def facet_spread(design: Design, values: Values) -> tuple[np.ndarray, np.ndarray]:
    """How far the facets' levels lie from their average, on a last axis, and their shares.

    A fair score averages over them, as a raw score does. Many are merged with their neighbours.
    """
    data, raters = design.data, design.raters
    if "facet" not in values:
        return np.zeros((*values["discrimination"].shape[:-1], 1)), np.ones(1)
    level, first = distinct_rows(*data.facet[data.rating_start][:, raters.facets].T)
    by_level = raters.condition_map[raters.condition[first]][:, len(raters.known) :]
    effects, shares = values["facet"] @ by_level.T, np.bincount(level) / len(level)
    if len(shares) > _MOST_LEVELS:
        order = np.argsort(np.atleast_2d(effects).mean(0))
        merged = (_MOST_LEVELS * (shares[order].cumsum() - shares[order] / 2)).astype(int)
        members = indicator(np.unique(merged, return_inverse=True)[1], len(set(merged)))
        totals = shares[order] @ members
        effects, shares = (effects * shares)[..., order] @ members / totals, totals
    return effects - (effects @ shares)[..., None], shares


def item_points(design: Design, curves: Curves, location: np.ndarray) -> np.ndarray:
    """Each item's expected points as it was at baseline, on a new last axis."""
    versions = design.items.versions
    chance = _at_baseline(design, curves, np.asarray(location))[0]
    points = design.data.points[versions.item[versions.baseline], : len(chance)]
    return np.einsum("k...i,ik->...i", chance, points)


def expected_sum(design: Design, curves: Curves, location: np.ndarray) -> np.ndarray:
    """The expected sum score on all items as they were at baseline."""
    return item_points(design, curves, location).sum(-1)


def lowest_sum(design: Design) -> float:
    """The sum score of a person at the floor."""
    items, baseline = design.items, design.items.versions.baseline
    return float(design.data.points[items.versions.item, items.score_range[0]][baseline].sum())


def item_information(design: Design, curves: Curves, location: np.ndarray) -> np.ndarray:
    """Each item's Fisher information at baseline, on a new last axis."""

    def information(version: np.ndarray) -> np.ndarray:
        return curves.derivatives(version, location[..., None]).information

    found = information(np.flatnonzero(design.items.versions.baseline))
    for column, (version, share) in _at_baseline(design, curves, location)[1].items():
        found[..., column] = (share * information(version)).sum(-1)
    return found


def _at_baseline(
    design: Design, curves: Curves, location: np.ndarray
) -> tuple[np.ndarray, dict[int, tuple[np.ndarray, np.ndarray]]]:
    """Each item's category probabilities, and the versions and shares of those that are a mix.

    An item that depends on another of the same occasion takes each of its versions as often as
    the other's answers lead there.
    """
    versions = design.items.versions
    baseline, splits = np.flatnonzero(versions.baseline), versions.splits
    chance, mixes = curves.probabilities(baseline, location[..., None]), {}
    if not splits.within:
        return chance, {}
    column = {item: i for i, item in enumerate(versions.item[baseline])}
    item_of, time, given, level = versions.keys
    for item in sorted(splits.within, key=answering_depth(splits, len(design.data.items)).item):
        answered = np.flatnonzero((item_of == item) & (given >= 0))
        if len(answered):
            first = answered[time[answered] == time[answered].min()]
            version = first[level[first] == level[first].min()]
            deciding = chance[given[version], ..., column[splits.depends_on[item]]] + 1e-300
            share = np.moveaxis(deciding / deciding.sum(0), 0, -1)
            each = curves.probabilities(version, location[..., None])
            chance[..., column[item]], mixes[column[item]] = (
                (share * each).sum(-1),
                (version, share),
            )
    return chance, mixes
