"""What a growth model's keys need of the data, and what those left unset become."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lirt_bayes.data.responses import Responses
from lirt_bayes.data.scales import item_position
from lirt_bayes.errors import InputError
from lirt_bayes.model.traits.clock import read_clock
from lirt_bayes.model.traits.knots import departure_knots
from lirt_bayes.model.traits.shapes import among, shape_of
from lirt_bayes.model.traits.spreads import sd_defaults
from lirt_bayes.spec.models import GMFML


def require_suited(spec: GMFML, data: Responses) -> None:
    if spec.cohort and data.ages is None:
        raise InputError("'cohort' concerns age at entry. Name the 'age' column, or remove it.")
    if spec.reference_item is not None:
        item = item_position(spec.reference_item, data.items, "reference_item")
        if spec.known or not np.any(data.item == item):
            raise InputError("'reference_item' needs responses, and no 'known' values. Remove it.")


def with_defaults(spec: GMFML, data: Responses) -> GMFML:
    return _with_positive_ar(spec, data).decided(_sds(spec, data) | _growth(spec, data))


def keys_shown(data: Responses, given: Mapping[str, Any]) -> dict[str, Any]:
    shown = {}
    if data.n_times > 2:
        shown["departures"] = "departure" in given
    if data.ages is not None:
        shown["cohort"] = "cohort" in given
    return shown


def _sds(spec: GMFML, data: Responses) -> dict[str, Any]:
    if not spec.groupings or spec.group_sd is not None:
        return {}
    if spec.ar is not None or not spec.residual:
        # The user has written out the residual process, which has one SD.
        return {"group_sd": False}
    return sd_defaults(spec, data, data.n_times > 1 and not spec.random_coefficients)


def _growth(spec: GMFML, data: Responses) -> dict[str, Any]:
    occasions, clock = int(data.seen.any(0).sum()), read_clock(data)
    terms = len(among(shape_of(spec.growth, clock), spec.random_coefficients))
    terms = max(terms, len(spec.random_coefficients))
    spare = occasions * (occasions + 1) // 2 - terms * (terms + 1) // 2
    repeated = data.seen.sum(1).max() > 1
    choices: dict[str, Any] = {
        "growth": min(1, occasions - 1),
        "ar": int(spec.residual and repeated and spare >= 2 and occasions > 1 + terms),
    }
    has_knots = len(departure_knots(data, clock, 1)) > 0
    if occasions > 2 or has_knots:
        choices["departures"] = spec.growth is None and has_knots
    if occasions > 1 and data.ages is not None:
        varies = np.ptp(clock.entry[data.seen.any(1)]) > 1e-6 * clock.unit
        choices["cohort"] = bool(spec.growth is None and varies)
    return choices


def _with_positive_ar(spec: GMFML, data: Responses) -> GMFML:
    """Over a fraction of a step, a negative autocorrelation has no meaning."""
    if data.ages is None or spec.ar == 0 or not spec.residual:
        return spec
    spec = spec.replace(priors={"ar": "uniform(0, 1)"} | spec.priors)
    if spec.prior("ar").keywords.get("lower", -1) < 0:
        raise InputError("With each person's own times 'ar' is positive. Use uniform(0, upper).")
    return spec
