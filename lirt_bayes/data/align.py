"""Putting new responses on the items, codes, occasions and raters of earlier ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lirt_bayes.data.cells import meaning, squeeze
from lirt_bayes.data.responses import Responses, sort_order
from lirt_bayes.errors import InputError, listing

_LABELS = ("items", "categories", "times", "time_values", "raters", "rater_covariates")


def aligned(new: Responses, fitted: Responses, open_facets: Sequence[int] = ()) -> Responses:
    """`new` may lack some of the fitted items, codes, occasions and raters, but has no others.

    Only the facets at the positions in `open_facets` may have new levels.
    """
    same_facets = list(map(squeeze, new.facets)) == list(map(squeeze, fitted.facets))
    same_roles = bool(new.raters) == bool(fitted.raters)
    same_roles &= bool(new.rating_times) == bool(fitted.rating_times)
    if not (same_roles and same_facets):
        raise InputError(
            "The new data must have the fit's 'rater', 'rating_time' and 'facets'. Read them the "
            "same way."
        )
    if (new.ages is None) != (fitted.ages is None):
        raise InputError(
            "The new data need an 'own_time' or 'age' if, and only if, the fit has one."
        )
    own_names, names = ([squeeze(name) for name in data.items] for data in (new, fitted))
    item, score = _positions(new.item, own_names, names, "item"), np.empty_like(new.score)
    for i in np.unique(item):
        own, name = item == i, f"code of '{fitted.items[i]}'"
        scale = new.categories[new.item[own.argmax()]]
        score[own] = _positions(new.score[own], scale, fitted.categories[i], name)
    time = _positions(new.time, new.times, fitted.times, "occasion")
    rater = _positions(new.rater, new.raters, fitted.raters, "rater") if new.raters else new.rater
    facet, facets = new.facet.copy(), dict(fitted.facets)
    for i, (name, own_levels) in enumerate(zip(fitted.facets, new.facets.values(), strict=True)):
        if i in open_facets:
            known = set(map(meaning, facets[name]))
            facets[name] = facets[name] + [x for x in own_levels if meaning(x) not in known]
        facet[:, i] = _positions(new.facet[:, i], own_levels, facets[name], "facet level")
    ages = None
    if new.ages is not None:
        ages = np.full((new.n_persons, fitted.n_times), np.nan)
        ages[new.person, time] = new.ages[new.person, new.time]
    varying = new.varying
    if len(varying):
        visit = new.person.astype(np.int64) * fitted.n_times + time
        source = np.full(new.n_persons * fitted.n_times, -1)
        source[visit] = new.visit
        varying = varying.reindex(source).reset_index(drop=True)
    moved = replace(new, item=item, score=score, time=time, rater=rater, facet=facet, ages=ages)
    moved = replace(
        moved, facets=facets, varying=varying, **{key: getattr(fitted, key) for key in _LABELS}
    )
    if new.rating_time is not None:
        moved = replace(
            moved,
            rating_time=_positions(
                new.rating_time, new.rating_times, fitted.rating_times, "rating time"
            ),
            rating_times=fitted.rating_times,
            rating_time_values=fitted.rating_time_values,
        )
    return moved.select(sort_order(*moved.keys)[0])


def _positions(
    codes: np.ndarray, labels: Sequence[Any], fitted: Sequence[Any], what: str
) -> np.ndarray:
    by_meaning = {meaning(label): i for i, label in enumerate(fitted)}
    exact = {str(label): i for i, label in enumerate(fitted)}
    places = [exact.get(str(label), by_meaning.get(meaning(label), -1)) for label in labels]
    found = np.array(places, np.int32)[codes]
    if (found < 0).any():
        new = " To measure new raters, use new_raters or the command 'raters'." * (what == "rater")
        raise InputError(
            f"The fit has no {what} '{labels[codes[found.argmin()]]}'; it has {listing(fitted)}. "
            f"Correct it, or leave those responses out.{new}"
        )
    return found
