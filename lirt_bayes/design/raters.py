"""Rater severities and further facets: who sits where, and the constraints on them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.design.extremes import one_sided, score_range
from lirt_bayes.design.labels import label_table, pick, position
from lirt_bayes.design.linear import (
    Matrix,
    block_diagonal,
    indicator,
    null_basis,
    zero_sum,
)
from lirt_bayes.errors import InputError
from lirt_bayes.spec.models import GMFML, Spec


@dataclass(frozen=True)
class Raters:
    """A seat is a rater, or a rater at one occasion. A condition is a seat with its facet levels.

    seat severities = main_map @ free + drift_map @ free + known
    facet effects   = facet_map @ free
    offsets         = condition_map @ (severities, facet effects)

    `aside` is -1 or 1 for a seat whose severity is set aside at that infinity, and else 0.
    """

    random: bool
    condition: np.ndarray
    seat: np.ndarray
    condition_map: Matrix
    main_map: Matrix
    drift_map: Matrix
    facet_map: Matrix
    known: np.ndarray
    aside: np.ndarray
    seat_rater: np.ndarray
    seat_time: np.ndarray
    labels: pd.DataFrame
    facet_labels: pd.DataFrame


def rater_design(spec: Spec, data: Responses, set_aside: bool = False) -> Raters:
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
    free, aside = np.isnan(known[present]), np.zeros(len(present), int)
    if set_aside and data.raters:
        scores = score_range(data, spec.steps == "shared", "threshold" in spec.known)
        aside = one_sided(data, data.rater, *scores)[present] * free
        if aside.all():
            raise InputError("Every rater gave one extreme score only, so none can be measured.")
    main = indicator(holder, len(present))[:, free & (aside == 0)]
    if free.all() and len(present):
        main = main @ zero_sum(main.shape[1])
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
        aside=aside[holder],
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
