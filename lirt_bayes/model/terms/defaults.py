"""The terms that a model gets when `random_effects` is left unset."""

from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.model.terms.columns import LEAST_IN_CLASS, column, panels
from lirt_bayes.model.terms.crossings import Crossing, why_unidentified
from lirt_bayes.spec.models import Spec
from lirt_bayes.spec.terms import PANEL

# Fewer persons with several levels of a facet could not tell its term from the trait.
LEAST_VARIED = 20


def term_defaults(spec: Spec, data: Responses) -> dict[str, Any]:
    if spec.random_effects is not None:
        return {}
    names = [term.name for term in facet_terms(spec, data)]
    if needs_panels(spec, data):
        names.append(PANEL)
    return {"random_effects": names} if names else {}


def facet_terms(spec: Spec, data: Responses) -> list[Crossing]:
    """person:facet for each facet that varies within persons, as far as the data identify them."""
    terms: list[Crossing] = []
    for name in data.facets:
        term = Crossing(data, [column(one, spec, data) for one in ("person", name)])
        varied = np.bincount(data.visit[term.example]) > 1
        enough = varied.sum() >= min(LEAST_VARIED, len(data.first_ratings) / 2)
        if enough and not why_unidentified(term, {other.name: other.level for other in terms}):
            terms.append(term)
    return terms


def needs_panels(spec: Spec, data: Responses) -> bool:
    """The user may vouch for the panels, or tie the raters down by known values."""
    vouched = spec.rater_keys.allow_disconnected or "severity" in spec.known
    return not vouched and _marks_own_pupils(data) and _is_new(spec, data)


def _marks_own_pupils(data: Responses) -> bool:
    """Whether most ratings are by raters who see mainly one class of the several, or only two."""
    if len(data.raters) < 2:
        return False
    lead, panel = data.rating_start, panels(data)[0]
    rater, panel_of_rating = data.rater[lead], panel[data.person[lead]]
    pair, example = distinct_rows(rater, panel_of_rating)
    large = np.bincount(panel)[panel_of_rating[example]] >= LEAST_IN_CLASS
    pairs = pd.DataFrame({"rater": rater[example], "panel": panel_of_rating[example]})
    pairs = pairs.assign(count=np.bincount(pair))[large].sort_values("count", ascending=False)
    ratings = np.bincount(rater)
    first, second = (pairs.groupby("rater").nth(k) for k in (0, 1))
    most, next_most = (
        np.bincount(own.rater, own["count"], len(ratings)) for own in (first, second)
    )
    own = (2 * most > ratings) & (most >= 2 * next_most)
    if len(pairs.panel.unique()) > 3:
        # Three raters in random pairs also see two panels each.
        own |= most + next_most >= 0.9 * ratings
    classes = first.panel[own[first.rater]].nunique()
    return bool(classes > 1 and 2 * ratings[own].sum() > len(lead))


def _is_new(spec: Spec, data: Responses) -> bool:
    """Whether the panels are anything but the groups, which have means already."""
    groups = {name: column(name, spec, data).code for name in spec.groupings}
    return not why_unidentified(Crossing(data, [column(PANEL, spec, data)]), groups)
