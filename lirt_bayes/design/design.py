"""Everything that follows from a specification and its data, before any graph exists."""

from dataclasses import dataclass, replace

import numpy as np

from lirt_bayes.data.responses import Responses
from lirt_bayes.data.scales import item_position
from lirt_bayes.design.covariance import Covariance, growth_covariance, wave_covariance
from lirt_bayes.design.items import Items, item_design
from lirt_bayes.design.means import Means, grouping_columns, mean_design
from lirt_bayes.design.raters import Raters, rater_design, raters_per_performance, require_linked
from lirt_bayes.design.versions import find_versions, require_anchors
from lirt_bayes.errors import InputError
from lirt_bayes.spec.models import GMFML, LongitudinalGPCM, Spec


@dataclass(frozen=True)
class Design:
    """An identified model. Its `spec` has the defaults that depend on the data filled in."""

    spec: Spec
    data: Responses
    items: Items
    means: Means
    covariance: Covariance
    raters: Raters

    @property
    def can_integrate(self) -> bool:
        """Whether the trait is a Markov chain and the only latent variable, as a grid needs."""
        if isinstance(self.spec, GMFML):
            return self.data.n_times == 1 and not self.raters.random
        return self.covariance.partial.shape[2] <= 1

    @property
    def scale_is_known(self) -> bool:
        return bool(self.spec.known.get("discrimination"))


def make_design(spec: Spec, data: Responses) -> Design:
    """Raises `InputError` unless the data identify the model."""
    if not isinstance(spec, GMFML | LongitudinalGPCM) or not isinstance(data, Responses):
        raise InputError(
            "Pass a LongitudinalGPCM or GMFML first, and then the result of read_responses, "
            f"not {type(spec).__name__} and {type(data).__name__}."
        )
    if isinstance(spec, GMFML):
        spec = _with_defaults(spec, data)
    elif data.raters or data.facets:
        raise InputError('The longitudinal GPCM has no raters or facets. Use the family "gmfml".')
    if data.ages is not None and not isinstance(spec, GMFML):
        data = replace(data, ages=None)
    items = item_design(spec, data, find_versions(spec, data))
    require_anchors(items.versions, data, grouping_columns(spec)[0], items.held)
    means = mean_design(spec, data, location_is_known=bool(items.held.any()))
    if isinstance(spec, GMFML):
        require_linked(spec, data, means)
        covariance = growth_covariance(spec, data, means)
    else:
        covariance = wave_covariance(spec, data, means, bool(spec.known.get("discrimination")))
    return Design(spec, data, items, means, covariance, rater_design(spec, data))


def _with_defaults(spec: GMFML, data: Responses) -> GMFML:
    if spec.reference_item is not None:
        item = item_position(spec.reference_item, data.items, "reference_item")
        if spec.known or not np.any(data.item == item):
            raise InputError("'reference_item' needs responses, and no 'known' values. Remove it.")
    occasions = int(data.seen.any(0).sum())
    if (spec.growth or 0) >= occasions:
        raise InputError(
            f"growth = {spec.growth} needs {(spec.growth or 0) + 1} occasions, and the data have "
            f"{occasions}. Use growth = {occasions - 1} or less."
        )
    effects = len(set(spec.random_effects))
    spare = occasions * (occasions + 1) // 2 - effects * (effects + 1) // 2
    repeated = data.seen.sum(1).max() > 1
    crossed = bool(data.raters) and raters_per_performance(data).max() > 1
    defaults = {
        "growth": min(1, occasions - 1),
        "ar": int(repeated and spare >= 2 and occasions > 1 + effects),
        "severity": "random" if crossed else "fixed",
    }
    return spec.replace(**{key: v for key, v in defaults.items() if getattr(spec, key) is None})
