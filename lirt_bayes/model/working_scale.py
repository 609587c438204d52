"""The scale that a model is fitted on, when known values put the user's far from the usual."""

from collections.abc import Callable

import numpy as np

from lirt_bayes.errors import InputError, listing
from lirt_bayes.model.component import WorkingScale
from lirt_bayes.model.measurement.items import Items
from lirt_bayes.model.start import Start
from lirt_bayes.spec.parameters import PARAMETERS, Scaling

# Within these, the default priors and search limits suit the user's scale as it is.
_USUAL_UNIT, _USUAL_ORIGIN = 3.0, 5.0


def working_scale(items: Items, rough: Callable[[], Start]) -> WorkingScale:
    """About the scale that the model would have without its known values, if theirs is unusual."""
    held = items.known[items.threshold_version]
    unit = float(f"{_unit(items, rough(), held):.2g}") if items.spec.scale_is_known else 1.0
    centre = float(items.threshold_maps.known[held].mean()) if held.any() else 0.0
    if 1 / _USUAL_UNIT <= unit <= _USUAL_UNIT and abs(centre) <= _USUAL_ORIGIN:
        return WorkingScale()
    scale = WorkingScale(round(centre, 1 - int(np.floor(np.log10(unit)))), unit)
    priors = items.spec.priors
    if replaced := [name for name in priors if PARAMETERS[name].scaling is not Scaling.UNCHANGED]:
        raise InputError(
            f"The priors for {listing(replaced)} cannot be replaced, because 'known' is on a scale "
            f"far from the usual. Remove them, or restate 'known' for the trait {scale}."
        )
    return scale


def known_slope(items: Items) -> float | None:
    """A typical one of the known slopes, if there are any."""
    known = items.known_log_slope[items.fixed_slope]
    given = items.spec.known.get("discrimination") and len(known)
    return float(np.exp(np.median(known))) if given else None


def _unit(items: Items, rough: Start, held: np.ndarray) -> float:
    """On the user's scale, a logit where slopes would set the unit, and else the trait's SD."""
    slope = known_slope(items)
    logits = 1.0 if items.spec.balances("discrimination") else rough.sd
    if slope:
        return logits / slope
    if held.sum() < 2:
        return 1.0
    spread = items.threshold_maps.known[held].std() / max(rough.thresholds[held].std(), 0.2)
    # A few close thresholds are no sign of a small unit.
    return max(logits * spread, 1.0 if held.sum() < 6 else 1e-6)
