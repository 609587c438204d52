"""The terms' SDs, and the effects that persons share, from their free values."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from lirt_bayes.backend.arrays import Array, Map, sqrt
from lirt_bayes.backend.trees import unseen
from lirt_bayes.model.free import Free, Law, Scope, normal
from lirt_bayes.model.transforms import ByPosteriorSD


class TermValues(NamedTuple):
    sd: Array = np.zeros(0)
    effect: Array = np.zeros(0)


@dataclass(frozen=True)
class PartMaps:
    """To the conditions of parts, from those of ratings and from the shared effects."""

    from_raters: Map
    from_effects: Map

    def offset(self, of_raters: Array, effect: Array) -> Array:
        return self.from_raters(of_raters) - self.from_effects(effect)


@dataclass(frozen=True)
class PooledTerms:
    """effect ~ Normal(0, its term's sd)"""

    sd: Free
    effect: Free
    sd_of_effect: Map
    transform: ByPosteriorSD
    to_conditions: PartMaps

    def build(self, scope: Scope) -> TermValues:
        sd = scope.draw(self.sd)
        law = Law(normal, (0.0, self.sd_of_effect(sd)), self.transform)
        return TermValues(sd, scope.draw(self.effect, law))

    def reported_sd(self, own: TermValues) -> Array:
        return own.sd

    def informed(self, information: np.ndarray) -> Self:
        """In the coordinates that suit this much information on each effect."""
        return replace(self, transform=ByPosteriorSD.of(information))


@dataclass(frozen=True)
class FixedTerms:
    """For MML, which integrates over nothing that persons share. Those effects are fixed."""

    sd: Free
    effect: Free
    to_sds: Map
    to_effects: Map
    to_conditions: PartMaps
    mean_of_term: Map = unseen()

    def build(self, scope: Scope) -> TermValues:
        return TermValues(
            self.to_sds(scope.draw(self.sd)), self.to_effects(scope.draw(self.effect))
        )

    def reported_sd(self, own: TermValues) -> Array:
        """A fixed term has the SD of its effects."""
        return own.sd + sqrt(self.mean_of_term(own.effect**2))

    def informed(self, information: np.ndarray) -> Self:
        return self


type TermGraph = PooledTerms | FixedTerms
