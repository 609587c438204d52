"""A model's parameters, from its three components, and what they amount to for the responses."""

from dataclasses import dataclass
from typing import NamedTuple

from lirt_bayes.backend.arrays import Array
from lirt_bayes.model.free import Scope
from lirt_bayes.model.measurement.graph import ItemGraph, ItemValues
from lirt_bayes.model.raters.graph import RaterGraph, RaterValues
from lirt_bayes.model.traits.graph import CovarianceValues, TraitGraph, TraitValues


class Working(NamedTuple):
    """The parameters on the scale that they are fitted on. `drawn` has their free values."""

    items: ItemValues
    trait: TraitValues
    raters: RaterValues
    drawn: dict[str, Array]


class State(NamedTuple):
    """All that a route needs of the parameters, as flat arrays.

    `mean` is by population and occasion, and `offset` and `spread` are by condition.
    """

    alpha: Array
    beta: Array
    mean: Array
    covariance: CovarianceValues
    offset: Array
    spread: Array


@dataclass(frozen=True)
class Model:
    items: ItemGraph
    trait: TraitGraph
    raters: RaterGraph

    def build(self, scope: Scope) -> Working:
        trait = self.trait.build(scope)
        items = self.items.build(scope, trait.coefficients)
        return Working(items, trait, self.raters.build(scope), scope.drawn)

    def state(self, working: Working) -> State:
        return State(
            alpha=working.items.alpha,
            beta=working.items.beta,
            mean=self.trait.to_mean(working.trait.coefficients),
            covariance=self.trait.to_covariance(working.trait.covariance),
            offset=self.raters.to_conditions.offset(working.raters),
            spread=self.raters.to_conditions.spread(working.raters),
        )
