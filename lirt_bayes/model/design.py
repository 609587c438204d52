"""A specification laid out on its data as three components, before any graph exists."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError
from lirt_bayes.model.component import Component, Values, WorkingScale
from lirt_bayes.model.graph import Model, State
from lirt_bayes.model.measurement.items import Items, item_defaults, item_design
from lirt_bayes.model.measurement.priors import item_graph
from lirt_bayes.model.raters.raters import Raters, rater_defaults, rater_design
from lirt_bayes.model.start import Start, rough_values
from lirt_bayes.model.traits.covariance import Covariance
from lirt_bayes.model.traits.growth import Growth
from lirt_bayes.model.traits.means import Means
from lirt_bayes.model.traits.trait_model import TraitModel
from lirt_bayes.model.traits.waves import Waves
from lirt_bayes.model.working_scale import known_slope, working_scale
from lirt_bayes.spec.formula import require_no_idle_power
from lirt_bayes.spec.models import Spec
from lirt_bayes.spec.parameters import PARAMETERS

TRAIT_MODELS: dict[str, type[TraitModel[Any]]] = {"waves": Waves, "growth": Growth}


@dataclass(frozen=True)
class Design:
    """An identified model. Its `spec` has the defaults that depend on the data filled in."""

    spec: Spec
    data: Responses
    items: Items
    trait: TraitModel[Any]
    raters: Raters

    @property
    def components(self) -> tuple[Component, ...]:
        return self.items, self.raters, self.trait

    @property
    def means(self) -> Means:
        return self.trait.means

    @property
    def covariance(self) -> Covariance:
        return self.trait.covariance

    @cached_property
    def labels(self) -> dict[str, pd.DataFrame]:
        """Those of every parameter that the design has, apart from the priors' own."""
        found = {name: rows for part in self.components for name, rows in part.labels().items()}
        order = sorted(found, key=list(PARAMETERS).index)
        return {name: found[name].reset_index(drop=True) for name in order if len(found[name])}

    @cached_property
    def informative(self) -> np.ndarray:
        """Marks the responses whose item and rater are not set aside."""
        by_rating = np.append(self.raters.aside, 0)[self.raters.of_rating] == 0
        return by_rating[self.data.rating] & ~self.items.idle[self.items.versions.of_response]

    @cached_property
    def rough(self) -> Start:
        return rough_values(self.items, self.trait)

    @cached_property
    def scale(self) -> WorkingScale:
        return working_scale(self.items, lambda: self.rough)

    @property
    def rough_sd(self) -> float:
        """About the trait's SD, on the working scale."""
        return self.rough.sd / self._rough_slope

    def model(self, pooled: bool) -> Model:
        """The graph of the parameters. Only one that is `pooled` has raters drawn from a prior."""
        rough, slope = self.rough, self._rough_slope
        return Model(
            item_graph(self.items, self.scale, rough.centres, slope, rough.thresholds / slope),
            self.trait.graph(rough.coefficients / slope, self.rough_sd, random=pooled),
            self.raters.graph(self.scale, self.rough_sd, pooled),
        )

    def state(self, values: Values) -> State:
        """What one set of reported values amounts to."""
        return State(
            alpha=values["discrimination"],
            beta=values["threshold"],
            mean=self.trait.mean(values).ravel(),
            covariance=self.covariance.maps(self.trait.covariance_values(values)),
            offset=self.raters.offset(values),
            spread=self.raters.spread(values),
        )

    @property
    def _rough_slope(self) -> float:
        if known := known_slope(self.items):
            return known * self.scale.unit
        return 1.0 if self.spec.balances("discrimination") else self.rough.sd


def make_design(spec: Spec, data: Responses, set_aside: bool = False) -> Design:
    """Raises `InputError` unless the data identify the model.

    With `set_aside`, parameters whose likelihood is highest at infinity are held there.
    """
    design = unchecked_design(spec, data, set_aside=set_aside)
    design.items.check()
    design.trait.check()
    design.raters.check(design.items, design.means)
    return design


def unchecked_design(
    spec: Spec, data: Responses, every_answer: bool = False, set_aside: bool = False
) -> Design:
    require_suited(spec, data)
    return design_as_written(resolved(spec, data), data, every_answer, set_aside)


def design_as_written(
    spec: Spec, data: Responses, every_answer: bool = False, set_aside: bool = False
) -> Design:
    """The design of a specification whose keys are all decided, as those of a fit are."""
    items = item_design(spec, data, every_answer, set_aside)
    raters = rater_design(spec, data, set_aside)
    trait = TRAIT_MODELS[spec.trait_model].on(spec, data, data, bool(items.known.any()))
    return Design(spec, data, items, trait, raters)


def for_persons(design: Design, data: Responses) -> Design:
    """The design's parameters applied to other persons, on its items, times and raters."""
    items, trait = design.items.on(data), design.trait
    trait = trait.on(design.spec, data, trait.means.coding.fitted, trait.location_is_known)
    return Design(design.spec, data, items, trait, design.raters.on(data))


def resolved(spec: Spec, data: Responses) -> Spec:
    """With every unset key as is safe for these data. One that has no bearing stays None."""
    choices = item_defaults(spec, data) | rater_defaults(data)
    if spec.has_covariates:
        choices["centre_covariates"] = True
    return TRAIT_MODELS[spec.trait_model].with_defaults(spec, data).decided(choices)


def require_suited(spec: Spec, data: Responses) -> None:
    """Refuse keys that need something which the data lack, and the reverse."""
    if not isinstance(spec, Spec) or not isinstance(data, Responses):
        raise InputError(
            "Pass a LongitudinalGPCM or GMFML first, and then the result of read_responses, "
            f"not {type(spec).__name__} and {type(data).__name__}."
        )
    if spec.regression:
        require_no_idle_power(spec.regression)
    TRAIT_MODELS[spec.trait_model].require_suited(spec, data)
