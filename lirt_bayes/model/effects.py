"""Effects: a value for each level of something, such as a rater, under a constraint and a prior.

The constraint is the map from free values to levels. The prior is the effect's class.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lirt_bayes.backend.arrays import Array, Map, log1p, sqrt, total
from lirt_bayes.backend.deferred import pm, pt
from lirt_bayes.backend.trees import unseen
from lirt_bayes.model.free import Free, Law, Role, Scope, normal
from lirt_bayes.model.linear import Matrix
from lirt_bayes.model.transforms import SOFT_UNIT, ByPosteriorSD, LogUntil
from lirt_bayes.spec.models import Spec

# In logits, the widths of an outlier's prior. They leave 2% of levels more than a logit from where
# the others would put them, and keep one with only extreme scores finite.
NARROW, WIDE = 0.05, 3.0
_RATIO = NARROW / WIDE / math.sqrt(2)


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
class Outliers:
    """Shifts ~ Cauchy(0, NARROW), damped by Normal(0, WIDE): nearly all slight, and a few large."""

    free: Free
    to_free: Map
    variance: np.ndarray
    members: Matrix = unseen()

    @classmethod
    def of(cls, name: str, constraint: Matrix, members: Matrix) -> Self:
        """`members` has a column for each possible outlier, which marks the levels it covers."""
        to_free = (constraint.T @ (members / members.sum(0).clip(1))).tocsr()
        kept = to_free.power(2).sum(0) > 1e-12
        free = Free(f"{name}_outlier", np.zeros(kept.sum()), Role.OUTLIER)
        return cls(free, Map.of(to_free[:, kept]), np.ones(kept.sum()), members[:, kept])

    def build(self, scope: Scope, spread: Array) -> Array:
        error = sqrt(spread**2 + self.variance + (2 * NARROW) ** 2)
        return self.to_free(scope.draw(self.free, Law(_damped_cauchy, (error,), LogUntil(NARROW))))


@dataclass(frozen=True)
class PooledEffect:
    """Free values ~ Normal(their outliers + their regression, spread), with the spread estimated."""

    spread: Free
    free: Free
    to_levels: Map
    information: np.ndarray
    outliers: Outliers | None = None
    regression: FixedEffect | None = None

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
        size = constraint.shape[1]
        return cls(
            Free.of(spec, f"{name}_spread", np.full(min(size, 1), 0.4 / SOFT_UNIT)),
            Free(name, np.zeros(size), Role.POOLED),
            Map.of(constraint, known),
            np.zeros(size),
            None if outliers is None else Outliers.of(name, constraint, outliers),
            regression,
        )

    def build(self, scope: Scope) -> Array:
        # An effect without levels has no spread, and the log of 0 would spoil the density.
        spread = total(scope.draw(self.spread)) + 1e-100
        centre = self.outliers.build(scope, spread) if self.outliers else 0.0
        if self.regression:
            centre = centre + self.regression.build(scope)
        law = Law(normal, (centre, spread), ByPosteriorSD(self.information))
        return self.to_levels(scope.draw(self.free, law))

    def informed(self, information: np.ndarray) -> Self:
        """In the coordinates that suit this much information on each level."""
        levels, outliers = self.to_levels, self.outliers
        own = np.bincount(levels.column, levels.value**2 * information[levels.row], len(self.free))
        if outliers:
            outliers = replace(outliers, variance=1 / (1 + outliers.members.T @ information))
        return replace(self, information=own.astype(float), outliers=outliers)


type Effect = FixedEffect | PooledEffect


def _damped_cauchy(error: Array, shape: Any) -> Array:
    """`error` is there for the transform alone."""

    def log_density(value: Array, error: Array) -> Array:
        area = math.pi * NARROW * math.exp(_RATIO**2) * math.erfc(_RATIO)
        return -log1p((value / NARROW) ** 2) - (value / WIDE) ** 2 / 2 - math.log(area)

    def draw(error: Array, size: Any) -> Array:
        # A Cauchy is a ratio of normals, and the damping keeps the divisor away from 0.
        divisor = math.sqrt(2) * pt.erfcinv(pm.Uniform.dist(0, math.erfc(_RATIO), size=size))
        return NARROW * pm.Normal.dist(size=size) / divisor

    def centre(variable: Array, size: Any, error: Array) -> Array:
        return pt.zeros_like(error)

    return pm.CustomDist.dist(error, dist=draw, logp=log_density, support_point=centre, shape=shape)
