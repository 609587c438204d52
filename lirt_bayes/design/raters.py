"""Rater severities and further facets: their constraints, and whether the design links them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.design.labels import label_table, pick, position
from lirt_bayes.design.linear import (
    Matrix,
    block_diagonal,
    components,
    first_dependent,
    indicator,
    null_basis,
    zero_sum,
)
from lirt_bayes.design.means import Means
from lirt_bayes.errors import InputError, listing
from lirt_bayes.spec.models import GMFML, Spec


@dataclass(frozen=True)
class Raters:
    """A seat is a rater, or a rater at one occasion. A condition is a seat with its facet levels.

    seat severities = main_map @ free + drift_map @ free + known
    facet effects   = facet_map @ free
    offsets         = condition_map @ (severities, facet effects)
    """

    random: bool
    condition: np.ndarray
    seat: np.ndarray
    condition_map: Matrix
    main_map: Matrix
    drift_map: Matrix
    facet_map: Matrix
    known: np.ndarray
    seat_rater: np.ndarray
    seat_time: np.ndarray
    labels: pd.DataFrame
    facet_labels: pd.DataFrame


def raters_per_performance(data: Responses) -> np.ndarray:
    first = data.rating_start
    return np.bincount(distinct_rows(data.rating_visit, *data.facet[first].T)[0])


def rater_subsets(data: Responses, keep: np.ndarray | slice = slice(None)) -> list[list[object]]:
    """The raters of some responses, in groups that shared persons join. Largest first."""
    raters, rater = np.unique(data.rater[keep], return_inverse=True)
    part = components(rater, data.person[keep])
    grouped = pd.Series(pick(data.raters, raters), dtype=object).groupby(part).agg(list)
    return sorted(grouped, key=len, reverse=True)


def rater_design(spec: Spec, data: Responses) -> Raters:
    by_time = isinstance(spec, GMFML) and spec.severity_by_time
    first = data.rating_start
    rater, time = data.rater[first], data.time[first]
    seat, seated = distinct_rows(rater, time * by_time)
    seated = seated if data.raters else seated[:0]
    seat_rater, seat_time = rater[seated], time[seated] if by_time else np.full(len(seated), -1)
    present, holder = np.unique(seat_rater, return_inverse=True)

    known = np.full(len(data.raters), np.nan)
    for name, value in spec.known.get("severity", {}).items():
        known[position(name, data.raters, "rater")] = value[0]
    free = np.isnan(known[present])
    main = indicator(holder, len(present))[:, free]
    if free.all() and len(present):
        main = main @ zero_sum(len(present))
    drift = sparse.csr_array((len(seated), 0))
    if by_time:
        within_rater = block_diagonal([zero_sum(size) for size in np.bincount(holder)])
        by_occasion = indicator(seat_time, data.n_times).T @ within_rater
        drift = within_rater @ null_basis(by_occasion.toarray())

    return Raters(
        random=isinstance(spec, GMFML) and spec.severity == "random",
        **_conditions(seat, len(seated), data),
        main_map=main,
        drift_map=drift,
        facet_map=block_diagonal([zero_sum(len(levels)) for levels in data.facets.values()]),
        known=np.nan_to_num(known)[seat_rater],
        seat_rater=seat_rater,
        seat_time=seat_time,
        labels=label_table(time=pick(data.times, seat_time), rater=pick(data.raters, seat_rater)),
        facet_labels=facet_labels(data),
    )


def with_ratings(raters: Raters, data: Responses) -> Raters:
    """The same seats, matched to other ratings by the same raters."""
    first, seats = data.rating_start, len(raters.known)
    time = data.time[first] if (raters.seat_time >= 0).any() else np.full(len(first), -1)
    seat = np.zeros(len(first), int)
    if seats:
        fitted = pd.MultiIndex.from_arrays([raters.seat_rater, raters.seat_time])
        seat = fitted.get_indexer(pd.MultiIndex.from_arrays([data.rater[first], time]))
    if (seat < 0).any():
        response = first[np.argmax(seat < 0)]
        raise InputError(
            f"The fit has no severity for rater {data.raters[data.rater[response]]} at time "
            f"{data.times[data.time[response]]}. Leave those ratings out, or fit them too."
        )
    return replace(raters, **_conditions(seat, seats, data))


def _conditions(seat: np.ndarray, seats: int, data: Responses) -> dict[str, Any]:
    facet = data.facet[data.rating_start]
    condition, example = distinct_rows(seat, *facet.T)
    members = [indicator(seat[example] - (seats == 0), seats)]
    members += [indicator(facet[example, i], len(v)) for i, v in enumerate(data.facets.values())]
    return {
        "condition": condition,
        "seat": seat[example],
        "condition_map": sparse.hstack(members, format="csr"),
    }


def facet_labels(data: Responses) -> pd.DataFrame:
    return label_table(
        term=(f"{name}[{v}]" for name, levels in data.facets.items() for v in levels)
    )


def require_linked(spec: GMFML, data: Responses, means: Means) -> None:
    """Refuse designs in which severity cannot be told from the trait."""
    if not data.raters and (spec.severity == "random" or spec.severity_by_time):
        raise InputError("The model has rater severities, but the data have no 'rater'. Name it.")
    if spec.severity == "random" and raters_per_performance(data).max() < 2:
        raise InputError(
            "No performance has two raters, so a rater's variation cannot be told from the "
            'person\'s. Use severity = "fixed".'
        )
    first = data.rating_start
    if data.raters:
        _require_chains(spec, data, first)
    if data.facets:
        _require_crossed_facets(spec, data, means, first)


def _linked_raters(spec: GMFML, data: Responses, first: np.ndarray) -> np.ndarray:
    """Each rating's rater. Those of known severity are on one scale already, so count as one."""
    known = [position(name, data.raters, "rater") for name in spec.known.get("severity", {})]
    return np.where(np.isin(data.rater[first], known), min(known, default=0), data.rater[first])


def _require_chains(spec: GMFML, data: Responses, first: np.ndarray) -> None:
    rater = _linked_raters(spec, data, first)
    occasions, time = np.unique(data.time[first], return_inverse=True)
    part = components(time, rater)
    if part.any():
        sides = [listing(pick(data.times, occasions[side])) for side in (part == 0, part > 0)]
        raise InputError(
            f"No chain of raters links time {sides[0]} with time {sides[1]}, so growth cannot be "
            "told from a change of panel. Add a rater to both, or give severities in 'known'."
        )
    joined = components(np.unique(rater, return_inverse=True)[1], data.person[first])
    if joined.any() and not spec.allow_disconnected:
        subsets = [f"({listing(subset)})" for subset in rater_subsets(data, first)]
        raise InputError(
            f"These groups of raters share no person: {listing(subsets)}. A harsh group cannot be "
            "told from weak persons. Add linking ratings, or set allow_disconnected = true if "
            "persons were assigned to the groups at random."
        )


def _require_crossed_facets(spec: GMFML, data: Responses, means: Means, first: np.ndarray) -> None:
    if name := _confounded_facet(data, means, first, np.zeros(len(first), int)):
        raise InputError(
            f"The facet '{name}' cannot be told from the occasions, groups or other facets, "
            "because its levels go with theirs. Drop it from 'facets', or simplify the model."
        )
    panel = _linked_raters(spec, data, first)
    if not spec.allow_disconnected and (name := _confounded_facet(data, means, first, panel)):
        raise InputError(
            f"No chain of raters links the levels of the facet '{name}', so a hard level cannot be "
            "told from a harsh panel. Add a rater to several levels, give severities in 'known', "
            "or set allow_disconnected = true if raters were assigned to the levels at random."
        )


def _confounded_facet(
    data: Responses, means: Means, first: np.ndarray, rater: np.ndarray
) -> str | None:
    """The first facet that the means, the facets before it and an effect per `rater` can mimic."""
    population, time = means.population[data.person[first]], data.time[first]
    rows = distinct_rows(population, time, rater, *data.facet[first].T)[1]

    def within_raters(columns: np.ndarray) -> np.ndarray:
        table = pd.DataFrame(columns / np.abs(columns).max(0).clip(1e-300))
        return (table - table.groupby(rater[rows]).transform("mean")).to_numpy()

    basis = within_raters(means.basis[population[rows], time[rows]])
    left, singular, _ = np.linalg.svd(basis, full_matrices=False)
    columns = left[:, singular > 1e-8]
    for (name, levels), level in zip(data.facets.items(), data.facet[first[rows]].T, strict=True):
        columns = np.hstack([columns, within_raters(np.eye(len(levels))[level, 1:])])
        if first_dependent(columns) is not None:
            return name
    return None
