"""The scale that a model is fitted on, when known values put the user's far from the usual."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lirt_bayes.design.start import rough_values
from lirt_bayes.errors import InputError, listing
from lirt_bayes.spec.models import GMFML

if TYPE_CHECKING:
    from lirt_bayes.design.design import Design

# Within these, the default priors and search limits suit the user's scale as it is.
_USUAL_UNIT, _USUAL_ORIGIN = 3.0, 5.0
# The parameters, and their priors, that do not change with the unit.
UNITLESS = ("correlation", "ar", "random_correlation", "log_sd_spread")


@dataclass(frozen=True)
class WorkingScale:
    """user's trait = origin + unit * working trait"""

    origin: float = 0.0
    unit: float = 1.0

    def __str__(self) -> str:
        return f"(trait {'+' if self.origin < 0 else '-'} {abs(self.origin):g}) / {self.unit:g}"


def working_scale(design: Design) -> WorkingScale:
    """About the scale that the model would have without its known values, if theirs is unusual."""
    items = design.items
    held = items.held[items.threshold_version]
    unit = float(f"{_unit(design, held):.2g}") if design.spec.scale_is_known else 1.0
    centre = float(items.known_threshold[held].mean()) if held.any() else 0.0
    if 1 / _USUAL_UNIT <= unit <= _USUAL_UNIT and abs(centre) <= _USUAL_ORIGIN:
        return WorkingScale()
    scale = WorkingScale(round(centre, 1 - int(np.floor(np.log10(unit)))), unit)
    if replaced := [name for name in design.spec.priors if name not in UNITLESS]:
        raise InputError(
            f"The priors for {listing(replaced)} cannot be replaced, because 'known' is on a scale "
            f"far from the usual. Remove them, or restate 'known' for the trait {scale}."
        )
    return scale


def known_slope(design: Design) -> float | None:
    """A typical one of the known slopes, if there are any."""
    known = design.items.known_log_slope[design.items.fixed_slope]
    given = design.spec.known.get("discrimination") and len(known)
    return float(np.exp(np.median(known))) if given else None


def _unit(design: Design, held: np.ndarray) -> float:
    """A logit in the GMFM-L, and the trait's SD in the longitudinal GPCM, on the user's scale."""
    rough, slope = rough_values(design), known_slope(design)
    logits = 1.0 if isinstance(design.spec, GMFML) else rough.sd
    if slope:
        return logits / slope
    if held.sum() < 2:
        return 1.0
    spread = design.items.known_threshold[held].std() / max(rough.thresholds[held].std(), 0.2)
    # A few close thresholds are no sign of a small unit.
    return max(logits * spread, 1.0 if held.sum() < 6 else 1e-6)
