"""Whether the ratings tell severity from everything that it could be mistaken for."""

import numpy as np
import pandas as pd

from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.errors import InputError, listing
from lirt_bayes.model.labels import pick, position
from lirt_bayes.model.linear import components, first_dependent
from lirt_bayes.model.measurement.items import Items
from lirt_bayes.model.raters.layout import station_facet
from lirt_bayes.model.traits.means import Means
from lirt_bayes.spec.models import Spec

_OPT_IN = "give severities in 'known', or set allow_disconnected = true if the panels are alike."


def raters_per_performance(data: Responses) -> np.ndarray:
    first = data.rating_start
    return np.bincount(distinct_rows(data.rating_visit, *data.facet[first].T)[0])


def rater_subsets(data: Responses, keep: np.ndarray | slice = slice(None)) -> list[list[object]]:
    """The raters of some responses, in groups that shared persons join. Largest first."""
    raters, rater = np.unique(data.rater[keep], return_inverse=True)
    part = components(rater, data.person[keep])
    grouped = pd.Series(pick(data.raters, raters), dtype=object).groupby(part).agg(list)
    return sorted(grouped, key=len, reverse=True)


def require_linked(
    spec: Spec, data: Responses, items: Items, means: Means, facets: list[int]
) -> None:
    """Refuse designs in which only the priors would separate severity from something else."""
    if spec.rater_keys.random and raters_per_performance(data).max() < 2:
        raise InputError(
            "No performance has two raters, so a rater's variation cannot be told from the "
            'person\'s. Use severity = "fixed".'
        )
    # Raters of known severity are on one scale already, as if they were one rater.
    known = [position(name, data.raters, "rater") for name in spec.known.get("severity", {})]
    rater = data.rater[data.rating_start]
    rater = np.where(np.isin(rater, known), min(known, default=0), rater)
    _require_across_occasions(data, rater)
    linked, within = not spec.rater_keys.allow_disconnected, spec.rater_keys.within
    if linked:
        _require_across_persons(data, rater)
    if linked and not within:
        _require_across_items(data, items, rater)
    station = station_facet(spec, data)
    if station is not None:
        _require_across_conditions(data, means, 0 * rater, facets)
    _require_across_conditions(data, means, rater * linked, [i for i in facets if i != station])


def _sides(labels: list, node: np.ndarray, rater: np.ndarray) -> list[str]:
    """Two sets of labels that no chain of raters joins, or nothing if all are joined."""
    present, node = np.unique(node, return_inverse=True)
    part = components(node, rater)
    return [listing(pick(labels, present[side])) for side in (part == 0, part > 0) if part.any()]


def _require_across_occasions(data: Responses, rater: np.ndarray) -> None:
    if sides := _sides(data.times, data.time[data.rating_start], rater):
        raise InputError(
            f"No chain of raters links time {sides[0]} with time {sides[1]}, so growth cannot be "
            "told from a change of panel. Add a rater to both, or give severities in 'known'."
        )


def _require_across_persons(data: Responses, rater: np.ndarray) -> None:
    first = data.rating_start
    if components(np.unique(rater, return_inverse=True)[1], data.person[first]).any():
        subsets = [f"({listing(subset)})" for subset in rater_subsets(data, first)]
        raise InputError(
            f"These groups of raters share no person: {listing(subsets)}. A harsh group cannot be "
            "told from weak persons. Add linking ratings, or set allow_disconnected = true if "
            "persons were assigned to the groups at random."
        )


def _require_across_items(data: Responses, items: Items, rater: np.ndarray) -> None:
    pairs = distinct_rows(rater[data.rating], data.item)[1]
    item, held = data.item[pairs], items.versions.item[items.known]
    item = np.where(np.isin(item, held), min(held, default=0), item)
    if sides := _sides(data.items, item, rater[data.rating[pairs]]):
        raise InputError(
            f"No chain of raters links the items {sides[0]} with {sides[1]}, so a hard item cannot "
            f"be told from a harsh panel. Add a rater to both, compare raters within their "
            f'own items by raters_within = "item", {_OPT_IN}'
        )


def _require_across_conditions(
    data: Responses, means: Means, rater: np.ndarray, facets: list[int]
) -> None:
    """No mix of the mean's terms and the facets may be constant within every linked panel."""
    first = data.rating_start
    population, time = means.population[data.person[first]], data.time[first]
    cell, example = distinct_rows(population, time, *data.facet[first].T[facets])
    panel = components(cell, rater)
    if not (facets or panel.any()):
        return
    basis = means.basis[population[example], time[example]]
    overall, within = (_span(_centred(basis, part)) for part in (0 * panel, panel))
    if within.shape[1] < overall.shape[1]:
        raise InputError(
            "No chain of raters links all groups at all occasions, so a difference in growth "
            f"cannot be told from one between panels. Let some rater serve in both, {_OPT_IN}"
        )
    for i in facets:
        name, levels = list(data.facets.items())[i]
        indicators = np.eye(len(levels))[data.facet[first[example], i], 1:]
        overall = np.hstack([overall, _centred(indicators, 0 * panel)])
        within = np.hstack([within, _centred(indicators, panel)])
        if first_dependent(overall) is not None:
            raise InputError(
                f"The facet '{name}' cannot be told from the occasions, groups or other facets, "
                "because its levels go with theirs. Drop it from 'facets', or simplify the model."
            )
        if first_dependent(within) is not None:
            raise InputError(
                f"No chain of raters links the levels of the facet '{name}', so a hard level "
                f"cannot be told from a harsh panel. Add a rater to several levels, compare "
                f'raters within their own by raters_within = "{name}", {_OPT_IN}'
            )


def _centred(columns: np.ndarray, part: np.ndarray) -> np.ndarray:
    table = pd.DataFrame(columns / np.abs(columns).max(0).clip(1e-300))
    return (table - table.groupby(part).transform("mean")).to_numpy()


def _span(columns: np.ndarray) -> np.ndarray:
    left, singular, _ = np.linalg.svd(columns, full_matrices=False)
    return left[:, singular > 1e-8]
