"""What a key that the user left unset becomes: the choice that is safe for these data."""

from typing import Any

import numpy as np

from lirt_bayes.data.responses import Responses
from lirt_bayes.design.clock import read_clock
from lirt_bayes.design.course import departure_knots
from lirt_bayes.design.extremes import category_use
from lirt_bayes.design.links import raters_per_performance
from lirt_bayes.design.spreads import persons_by_cell
from lirt_bayes.errors import InputError
from lirt_bayes.spec.models import GMFML, Spec

# Fewer persons say too little about an SD, and MML may then put it at 0.
LEAST_FOR_SD = 20
# Per item. With more, the other categories fix its slope.
FEW_RESPONSES = 300


def resolved(spec: Spec, data: Responses) -> Spec:
    """The specification with every key decided. One that has no bearing on it stays None."""
    choices = _sds(spec, data)
    if spec.has_covariates:
        choices["centre_covariates"] = True
    if isinstance(spec, GMFML):
        spec = _with_positive_ar(spec, data)
        choices |= _growth(spec, data) | _raters(data)
        if spec.discrimination != "common" and _is_sparse(data):
            choices["sparse_prior"] = True
    return spec.replace(**{key: v for key, v in choices.items() if getattr(spec, key) is None})


def has_several_items(data: Responses) -> bool:
    """Whether most ratings do. A rater's variation shows in what a rating's items share."""
    return len(data) > 0 and np.median(np.diff(data.rating_start, append=len(data))) > 1


def _sds(spec: Spec, data: Responses) -> dict[str, Any]:
    """One SD for groups that differ in it biases their means, and looks like DIF."""
    columns = spec.groupings
    if not columns or spec.group_sd is not None:
        return {}
    by_time, choices = True, {}
    if isinstance(spec, GMFML):
        if spec.ar is not None:
            # The user has written out the residual process, which has one SD.
            return {"group_sd": False}
        by_time = data.n_times > 1 and data.ages is None and not spec.random_effects
        choices["sd_by_time"] = by_time
    least = LEAST_FOR_SD if spec.least_for_sd is None else spec.least_for_sd
    large = persons_by_cell(data, columns, by_time)[1] >= least
    # With a highest possible total below 3, a spread can hardly be told from a mean.
    totals = np.add.reduceat(data.max_score[data.item], data.rating_start[data.first_ratings])
    if large.sum(0).max() < 2 or np.median(totals) < 3:
        return {"group_sd": False}
    return choices | {"group_sd": columns if len(columns) > 1 else True, "least_for_sd": least}


def _growth(spec: GMFML, data: Responses) -> dict[str, Any]:
    occasions = int(data.seen.any(0).sum())
    effects = len(set(spec.random_effects))
    spare = occasions * (occasions + 1) // 2 - effects * (effects + 1) // 2
    repeated = data.seen.sum(1).max() > 1
    choices: dict[str, Any] = {
        "growth": min(1, occasions - 1),
        "ar": int(repeated and spare >= 2 and occasions > 1 + effects),
    }
    if occasions > 2:
        choices["departures"] = spec.growth is None and len(departure_knots(data, 1)) > 0
    if occasions > 1 and data.ages is not None:
        clock = read_clock(data)
        varies = np.ptp(clock.entry[data.seen.any(1)]) > 1e-6 * clock.unit
        choices["cohort"] = bool(spec.growth is None and varies)
    return choices


def _raters(data: Responses) -> dict[str, Any]:
    if not data.raters:
        return {"severity": "fixed"}
    random = raters_per_performance(data).max() > 1 and has_several_items(data)
    return {"severity": "random" if random else "fixed", "heavy_tails": True}


def _is_sparse(data: Responses) -> bool:
    """Whether a category has so few answers, among so few, that a slope could isolate them."""
    if len(data) >= FEW_RESPONSES * len(data.items):
        return False
    counts = category_use(data)
    declared = np.arange(counts.shape[1]) <= data.max_score[:, None]
    return bool((declared & (counts < 3) & counts.any(1, keepdims=True)).any())


def _with_positive_ar(spec: GMFML, data: Responses) -> GMFML:
    """Over a fraction of a step, a negative autocorrelation has no meaning."""
    if data.ages is None or spec.ar == 0:
        return spec
    spec = spec.replace(priors={"ar": "uniform(0, 1)"} | spec.priors)
    if spec.prior("ar").keywords.get("lower", -1) < 0:
        raise InputError("With each person's own times 'ar' is positive. Use uniform(0, upper).")
    return spec
