"""A model's parameters, from its components, and what they amount to for the responses."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lirt_bayes.backend import trees
from lirt_bayes.backend.arrays import Array, Map
from lirt_bayes.model.component import NOTHING
from lirt_bayes.model.effects import FixedEffect
from lirt_bayes.model.free import Free, Scope
from lirt_bayes.model.measurement.graph import ItemGraph, ItemValues
from lirt_bayes.model.raters.graph import RaterGraph, RaterValues, StyleGraph, StyleValues
from lirt_bayes.model.terms.graph import TermGraph, TermValues
from lirt_bayes.model.traits.graph import CovarianceValues, TraitGraph, TraitValues


class Working(NamedTuple):
    """The parameters on the scale that they are fitted on. `drawn` has their free values."""

    items: ItemValues
    trait: TraitValues
    raters: RaterValues
    terms: TermValues
    trend: Array
    floor_share: Array
    styles: StyleValues
    drawn: dict[str, Array]


class State(NamedTuple):
    """All that a route needs of the parameters, as flat arrays.

    `alpha` and `beta` are those of the design's `bank`. `mean` is by population and occasion.
    `offset` is by the parts' condition, and has all the effects that persons share. `spread` is by
    the ratings' condition.
    """

    alpha: Array
    beta: Array
    mean: Array
    covariance: CovarianceValues
    offset: Array
    spread: Array
    term_sd: Array
    floor_share: Array


@dataclass(frozen=True)
class Further:
    """The items' trends, and the floor class."""

    trend: FixedEffect
    from_trends: Map
    floor_share: Free


@dataclass(frozen=True)
class Model:
    items: ItemGraph
    trait: TraitGraph
    raters: RaterGraph
    terms: TermGraph | None
    further: Further | None
    styles: StyleGraph | None

    def build(self, scope: Scope) -> Working:
        trait = self.trait.build(scope)
        items = self.items.build(scope, trait.coefficients)
        raters = self.raters.build(scope)
        terms = self.terms.build(scope) if self.terms else TermValues()
        trend = floor_share = NOTHING
        if self.further:
            trend = self.further.trend.build(scope)
            floor_share = scope.draw(self.further.floor_share)
        styles = self.styles.build(scope) if self.styles else StyleValues()
        return Working(items, trait, raters, terms, trend, floor_share, styles, scope.drawn)

    def state(self, working: Working) -> State:
        offset = self.raters.to_conditions.offset(working.raters)
        if self.terms:
            offset = self.terms.to_conditions.offset(offset, working.terms.effect)
        items = working.items
        if self.further:
            offset = offset + self.further.from_trends(working.trend)
        if self.styles:
            items = self.styles.to_readings(items, working.styles)
        return State(
            alpha=items.alpha,
            beta=items.beta,
            mean=self.trait.to_mean(working.trait.coefficients),
            covariance=self.trait.to_covariance(working.trait.covariance),
            offset=offset,
            spread=self.raters.to_conditions.spread(working.raters),
            term_sd=working.terms.sd,
            floor_share=working.floor_share,
        )


def each_draw[T](tree: T, count: int) -> Iterator[T]:
    """A state, or a kernel's inputs, draw by draw. Arrays without draws are the same in all."""
    arrays = (np.add(array, np.zeros((count, 1)), order="C") for array in trees.arrays(tree))
    return (trees.with_arrays(tree, iter(own)) for own in zip(*arrays, strict=True))
