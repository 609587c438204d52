"""Effects: a value for each level of something, such as a rater, under a constraint and a prior.

The constraint is the map from free values to levels. The prior is the effect's class.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from lirt_bayes.backend.arrays import Array, Map, sqrt, total
from lirt_bayes.backend.deferred import pm, pt
from lirt_bayes.backend.trees import unseen
from lirt_bayes.model.free import Free, Law, Role, Scope, normal
from lirt_bayes.model.linear import Matrix
from lirt_bayes.model.transforms import SOFT_UNIT, ByPosteriorSD, Log
from lirt_bayes.spec.models import Spec

# In logits, the widths of an outlier's prior. They leave 2% of levels more than a logit from where
# the others would put them, and keep one with only extreme scores finite.
NARROW, WIDE = 0.05, 3.0


@dataclass(frozen=True)
class FixedEffect:
    """Each free value has the parameter's own prior, or none."""

    free: Free
    to_levels: Map

    @classmethod
    def of(
        cls, spec: Spec, name: str, constraint: Matrix, counts: np.ndarray, known: Any = 0.0
    ) -> Self:
        """`counts` has the ratings at each level."""
        start, counts = np.zeros(constraint.shape[1]), constraint.power(2).T @ counts + 1
        return cls(Free.of(spec, name, start, counts=counts), Map.of(constraint, known))

    def build(self, scope: Scope) -> Array:
        return self.to_levels(scope.draw(self.free))

    def informed(self, information: np.ndarray) -> Self:
        return self


@dataclass(frozen=True)
class PooledEffect:
    """Free values ~ Normal(0, spread), with the spread estimated. Any `regression` adds to them.

    With heavy tails each also has a shift ~ Cauchy(0, NARROW), damped by Normal(0, WIDE): nearly
    all slight, and a few large. Such a shift is Normal(0, NARROW / divisor), for a standard normal
    divisor above NARROW / WIDE. Sampling the divisors leaves no ridge between a far level's shift
    and the spread. The constraint then comes after the prior, by `to_contrasts`.
    """

    spread: Free
    excess: Free
    free: Free
    to_variances: Map
    to_contrasts: Map
    to_levels: Map
    transform: ByPosteriorSD
    regression: FixedEffect | None
    # Levels x free values: how far each bears on each.
    reach: Matrix = unseen()

    @classmethod
    def of(
        cls,
        spec: Spec,
        name: str,
        constraint: Matrix,
        known: Any = 0.0,
        outliers: Matrix | None = None,
        regression: FixedEffect | None = None,
    ) -> Self:
        """`outliers` has a column for each possible one, which marks the levels that it covers."""
        reach, tails = constraint, 0
        to_contrasts = sparse.eye_array(constraint.shape[1], format="csr")
        if outliers is not None:
            to_contrasts = (constraint.T @ (outliers / outliers.sum(0).clip(1))).tocsr()
            kept = to_contrasts.power(2).sum(0) > 1e-12
            reach, to_contrasts, tails = outliers[:, kept], to_contrasts[:, kept], kept.sum()
        size = reach.shape[1]
        return cls(
            spread=Free.of(spec, f"{name}_spread", np.full(min(size, 1), 0.4 / SOFT_UNIT)),
            excess=Free(f"{name}_outlier", np.zeros(tails), Role.OUTLIER),
            free=Free(name, np.zeros(size), Role.POOLED),
            to_variances=Map.of(sparse.eye_array(size, tails)),
            to_contrasts=Map.of(to_contrasts),
            to_levels=Map.of(constraint, known),
            transform=ByPosteriorSD.of(np.zeros(size)),
            regression=regression,
            reach=reach,
        )

    @property
    def surplus(self) -> int:
        """The free values that only the prior bears on."""
        return len(self.free) - len(self.to_contrasts.offset)

    def build(self, scope: Scope) -> Array:
        divisor = NARROW / WIDE + scope.draw(self.excess, Law(_excess, (), Log()))
        variance = total(scope.draw(self.spread)) ** 2 + self.to_variances((NARROW / divisor) ** 2)
        law = Law(normal, (0.0, sqrt(variance)), self.transform)
        contrasts = self.to_contrasts(scope.draw(self.free, law))
        if self.regression:
            contrasts = contrasts + self.regression.build(scope)
        return self.to_levels(contrasts)

    def least_free(self, contrasts: np.ndarray) -> np.ndarray:
        """The smallest free values that give these contrasts."""
        own = self.to_contrasts
        return Map(own.column, own.row, own.value, np.zeros(len(self.free)))(contrasts)

    def informed(self, information: np.ndarray) -> Self:
        """In the coordinates that suit this much information on each level."""
        own = self.reach.power(2).T @ information[: self.reach.shape[0]]
        return replace(self, transform=ByPosteriorSD.of(own))


type Effect = FixedEffect | PooledEffect


def _excess(shape: Any) -> Array:
    """How far a standard normal lies above NARROW / WIDE, given that it does."""
    least = NARROW / WIDE
    tail = math.erfc(least / math.sqrt(2))

    def log_density(value: Array) -> Array:
        return -((value + least) ** 2) / 2 - math.log(tail * math.sqrt(math.pi / 2))

    def draw(size: Any) -> Array:
        return math.sqrt(2) * pt.erfcinv(pm.Uniform.dist(0, tail, size=size)) - least

    def centre(variable: Array, size: Any) -> Array:
        return pt.ones(size)

    return pm.CustomDist.dist(dist=draw, logp=log_density, support_point=centre, shape=shape)
