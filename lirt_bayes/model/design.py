"""A specification laid out on its data as components, before any graph exists."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.backend.arrays import Array
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError
from lirt_bayes.items.item_type import Curves
from lirt_bayes.model.component import NOTHING, Component, Values, WorkingScale
from lirt_bayes.model.floor import FloorClass
from lirt_bayes.model.graph import Further, Model, State
from lirt_bayes.model.linear import indicator
from lirt_bayes.model.measurement.bank import Bank
from lirt_bayes.model.measurement.items import Items, item_defaults, item_design
from lirt_bayes.model.measurement.priors import item_graph
from lirt_bayes.model.parts import Parts, find_parts
from lirt_bayes.model.raters.raters import Raters, rater_defaults, rater_design
from lirt_bayes.model.raters.styles import Styles
from lirt_bayes.model.start import Start, rough_values
from lirt_bayes.model.terms.defaults import term_defaults
from lirt_bayes.model.terms.graph import TermGraph
from lirt_bayes.model.terms.panels import panel_constraint
from lirt_bayes.model.terms.terms import Terms, random_facets, term_design
from lirt_bayes.model.traits.covariance import Covariance
from lirt_bayes.model.traits.covariates import with_reference_first
from lirt_bayes.model.traits.growth import Growth
from lirt_bayes.model.traits.means import Means
from lirt_bayes.model.traits.several import SeveralCurves, SeveralWaves
from lirt_bayes.model.traits.trait_model import TraitModel
from lirt_bayes.model.traits.waves import Waves
from lirt_bayes.model.trends import Trends
from lirt_bayes.model.working_scale import known_slope, working_scale
from lirt_bayes.spec.formula import require_no_idle_power
from lirt_bayes.spec.models import Spec
from lirt_bayes.spec.parameters import PARAMETERS

# For one trait, and for several.
_TRAIT_MODELS: dict[str, tuple[type[TraitModel[Any]], ...]] = {
    "waves": (Waves, SeveralWaves),
    "growth": (Growth, SeveralCurves),
}


@dataclass(frozen=True)
class Design:
    """An identified model. Its `spec` has the defaults that depend on the data filled in."""

    spec: Spec
    data: Responses
    items: Items
    trait: TraitModel[Any]
    raters: Raters
    terms: Terms

    @property
    def components(self) -> tuple[Component, ...]:
        return self.items, self.styles, self.raters, self.trait, self.terms, self.trends, self.floor

    @cached_property
    def styles(self) -> Styles:
        return Styles(self.items, self.raters)

    @property
    def bank(self) -> Bank:
        """The slopes and thresholds that the responses follow, with any raters' styles in them."""
        return self.styles.readings if self.styles else self.items

    @cached_property
    def trends(self) -> Trends:
        return Trends(self.items, self.trait)

    @cached_property
    def floor(self) -> FloorClass:
        return FloorClass(self.items, self.means.group, self.means.groups * self.spec.floor_class)

    @property
    def has_effects(self) -> bool:
        """Whether anything beside the trait, raters and facets moves a response's location."""
        return bool(self.terms or self.trends)

    @property
    def means(self) -> Means:
        return self.trait.means

    @property
    def covariance(self) -> Covariance:
        return self.trait.covariance

    @cached_property
    def labels(self) -> dict[str, pd.DataFrame]:
        """Those of every parameter that the design has, apart from the priors' own."""
        found: dict[str, pd.DataFrame] = {}
        for name, rows in (pair for part in self.components for pair in part.labels().items()):
            if len(rows) and name in found:
                both = pd.concat([found[name], rows], ignore_index=True)
                found[name] = both.astype(object).where(both.notna(), None)
            elif len(rows):
                found[name] = rows.reset_index(drop=True)
        return {name: found[name] for name in PARAMETERS if name in found}

    @cached_property
    def parts(self) -> Parts:
        return find_parts(self.raters, self.terms, self.trends)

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

    def at_the_ends(self, unit: np.ndarray, size: int) -> list[np.ndarray]:
        """Whether each unit of responses is at the floor, and the ceiling, of what is measured."""
        score, version = self.data.score, self.items.versions.of_response
        low, high = self.items.score_range
        inward = score > low[version], score < high[version]
        return [np.bincount(unit, self.informative & away, size) == 0 for away in inward]

    def model(self, pooled: bool, lean: bool = False) -> Model:
        """The graph of the parameters. Only one that is `pooled` has effects drawn from a prior.

        A graph has places for what this model lacks, so that it need be compiled only once. A
        `lean` one has none for latent variables beyond the trait. NUTS of the two papers' models
        keeps graphs of its own, which lack all that is wider and so are quickest. Pooled styles
        and walks take long to compile, and have a place only where they are used.
        """
        rough, slope, items = self.rough, self._rough_slope, self.items
        is_wider = self.has_effects or self.floor or self.spec.invariance or items.is_ordered.any()
        of_raters = bool(self.styles or self.raters.drifts or self.raters.regression)
        wide = bool(is_wider)
        if not pooled:
            wide = of_raters = wide or of_raters or not lean
        further = None
        if wide:
            further = Further(self.trends.graph(), self.parts.from_trends, self.floor.graph())
        return Model(
            item_graph(items, self.scale, rough.centres, slope, rough.thresholds / slope, wide),
            self.trait.graph(rough.coefficients / slope, self.rough_sd, pooled, random=not lean),
            self.raters.graph(self.scale, self.rough_sd, pooled, lean, of_raters),
            self._term_graph(pooled) if wide else None,
            further,
            self.styles.graph(pooled) if of_raters else None,
        )

    def state(self, values: Values) -> State:
        """What reported values amount to."""
        return State(
            *self.bank.parameters(values),
            mean=self.trait.flat_mean(values),
            covariance=self.covariance.maps(self.trait.covariance_values(values)),
            offset=self.offset(values),
            spread=self.raters.spread(values),
            term_sd=self.terms.own(values).sd,
            floor_share=values.get("floor_share", NOTHING),
        )

    def offset(self, values: Values) -> Array:
        """By the parts' condition: severity, facets and trends, less any shared effects."""
        offset = self.raters.offset(values)
        if self.has_effects:
            offset = self.parts.to_conditions.offset(offset, self.terms.own(values).effect)
        return offset + self.parts.from_trends(values["trend"]) if self.trends else offset

    def below_trait(self, values: Values) -> np.ndarray:
        """By part, the same without the clusters' effects, which are in the reported trait."""
        offset = self.offset(values)[self.parts.condition]
        if not self.terms.has_clusters:
            return offset
        return offset + self.terms.in_trait(values)[self.parts.place]

    def usual_curves(self, values: Values, as_rated: bool = False) -> Curves:
        """The items as a function of the trait alone: averaged over the persons' own terms.

        They are those of a typical rater, or `as_rated` those of the `bank`.
        """
        curves, item = self.items.curves(values), self.items.versions.item
        if as_rated and self.styles:
            curves, item = self.bank.curves(values), item[self.styles.readings.maps.alpha.column]
        if not any(own.is_personal for own in self.terms.crossings):
            return curves
        variance = self.terms.own(values).sd ** 2 @ self.terms.reach
        return curves.blurred(np.sqrt(variance)[item])

    def _term_graph(self, pooled: bool) -> TermGraph:
        terms, maps = self.terms, self.parts.to_conditions
        if pooled:
            return terms.pooled(self.rough_sd, maps)
        constraint = indicator(np.zeros(0, int), 0)
        for _, panel in terms.shared:
            constraint = panel_constraint(panel, self.items, self.trait, self.raters)
        return terms.fixed(self.rough_sd, maps, constraint)

    @property
    def _rough_slope(self) -> float:
        if known := known_slope(self.items):
            return known * self.scale.unit
        return 1.0 if self.spec.balances("discrimination") else self.rough.sd


def trait_type(spec: Spec) -> type[TraitModel[Any]]:
    return _TRAIT_MODELS[spec.trait_model][bool(spec.traits)]


def make_design(spec: Spec, data: Responses, set_aside: bool = False) -> Design:
    """Raises `InputError` unless the data identify the model.

    With `set_aside`, parameters whose likelihood is highest at infinity are held there.
    """
    design = unchecked_design(spec, data, set_aside=set_aside)
    design.items.check()
    design.trait.check()
    design.raters.check(design.items, design.means)
    design.terms.check(design.raters.random)
    design.trends.check()
    design.styles.check()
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
    data = with_reference_first(spec, data)
    items = item_design(spec, data, every_answer, set_aside)
    raters = rater_design(spec, data, random_facets(spec, data), set_aside)
    trait = trait_type(spec).on(spec, data, data, bool(items.known.any()))
    return Design(spec, data, items, trait, raters, term_design(spec, data))


def for_persons(design: Design, data: Responses) -> Design:
    """The design's parameters applied to other persons, on its items, times and raters."""
    items, trait = design.items.on(data), design.trait
    trait = trait.on(trait.spec, data, trait.means.coding.fitted, trait.location_is_known)
    return Design(design.spec, data, items, trait, design.raters.on(data), design.terms.on(data))


def resolved(spec: Spec, data: Responses) -> Spec:
    """With every unset key as is safe for these data. One that has no bearing stays None."""
    choices = item_defaults(spec, data) | rater_defaults(spec, data) | term_defaults(spec, data)
    if spec.has_covariates:
        choices["centre_covariates"] = True
    return trait_type(spec).with_defaults(spec, data).decided(choices)


def require_suited(spec: Spec, data: Responses) -> None:
    """Refuse keys that need something which the data lack, and the reverse."""
    if not isinstance(spec, Spec) or not isinstance(data, Responses):
        raise InputError(
            "Pass a LongitudinalGPCM or GMFML first, and then the result of read_responses, "
            f"not {type(spec).__name__} and {type(data).__name__}."
        )
    for formula in spec.formulas:
        require_no_idle_power(formula)
    trait_type(spec).require_suited(spec, data)
