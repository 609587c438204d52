"""The columns that the raters' keys refer to."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from lirt_bayes.data.cells import squeeze
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError, suggestion
from lirt_bayes.model.linear import components
from lirt_bayes.spec.models import Spec


class Periods(NamedTuple):
    """`code` is by response, and `times` by label."""

    name: str
    code: np.ndarray
    labels: list[Any]
    times: np.ndarray


def periods(spec: Spec, data: Responses) -> Periods:
    """Those that a rater has a severity for. If it is one for all, every code is -1."""
    if spec.rater_keys.drifts or spec.rater_keys.by_time:
        return times_of_rating(data, spec.rater_keys.drifts)
    return Periods("time", np.full(len(data), -1, np.int32), [], np.zeros(0))


def times_of_rating(data: Responses, own: bool = True) -> Periods:
    """The ratings' `own` times if they have any, and else the occasions."""
    if own and data.rating_time is not None:
        return Periods("rating_time", data.rating_time, data.rating_times, data.rating_time_values)
    return Periods("time", data.time, data.times, data.time_values)


def require_columns(spec: Spec, data: Responses) -> None:
    keys = spec.rater_keys
    needs_raters = keys.random or keys.by_time or keys.slope or keys.steps or keys.regression
    if not data.raters and (needs_raters or keys.within):
        raise InputError("The model has rater effects, but the data have no 'rater'. Name it.")
    if keys.drifts and not data.rating_times:
        raise InputError(
            "'rater_drift' needs the times of the ratings. Name them in 'rating_time'."
        )


def nests(spec: Spec, data: Responses) -> np.ndarray:
    """Numbers the groups that raters are centred within. Stations that share one are one group."""
    within, found = spec.rater_keys.within, np.zeros(len(data.raters), int)
    if within:
        present, rater = np.unique(data.rater, return_inverse=True)
        found[present] = components(rater, stations(spec, data))
        if not found.any():
            raise InputError(
                f"Raters link all levels of '{within}', so they can be compared across them. "
                "Remove 'raters_within'."
            )
    return found


def stations(spec: Spec, data: Responses) -> np.ndarray:
    """Each response's level of `raters_within`."""
    facet = station_facet(spec, data)
    return data.item if facet is None else data.facet[:, facet]


def station_facet(spec: Spec, data: Responses) -> int | None:
    within = spec.rater_keys.within
    if not within or squeeze(within) == "item":
        return None
    return facet_position(within, data, "raters_within", range(len(data.facets)))


def facet_position(name: str, data: Responses, key: str, fixed: Collection[int]) -> int:
    names = {squeeze(own): i for i, own in enumerate(data.facets) if i in fixed}
    if squeeze(name) not in names:
        valid = [list(data.facets)[i] for i in fixed] + ["item"] * (key == "raters_within")
        raise InputError(
            f"'{key}' has '{name}', which is no facet with fixed effects. Add it to 'facets'. "
            f"{suggestion(name, valid) if valid else ''}"
        )
    return names[squeeze(name)]
