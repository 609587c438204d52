"""Severities, facets and the raters' styles from their free values."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from lirt_bayes.backend.arrays import Array, Map, exp, joined, total
from lirt_bayes.backend.trees import unseen
from lirt_bayes.model.effects import Effect, FixedEffect, PooledEffect
from lirt_bayes.model.free import Free, Law, Scope, normal
from lirt_bayes.model.linear import Matrix
from lirt_bayes.model.measurement.graph import ItemValues
from lirt_bayes.model.transforms import ByPosteriorSD


class RaterValues(NamedTuple):
    severity: Array
    facet: Array
    severity_sd: Array


@dataclass(frozen=True)
class ConditionMaps:
    severity: Map
    facet: Map
    severity_sd: Map

    def offset(self, own: RaterValues) -> Array:
        """By condition, what a rating's location lies below its trait on average."""
        return self.severity(own.severity) + self.facet(own.facet)

    def spread(self, own: RaterValues) -> Array:
        return self.severity_sd(own.severity_sd)


@dataclass(frozen=True)
class PooledSDs:
    """log s_rt ~ Normal(log_sd_mean, log_sd_spread)"""

    centre: Free
    apart: PooledEffect

    def build(self, scope: Scope) -> Array:
        return exp(total(scope.draw(self.centre)) + self.apart.build(scope))

    def informed(self, information: np.ndarray) -> Self:
        return replace(self, apart=self.apart.informed(information))


@dataclass(frozen=True)
class FreeSDs:
    """Each s_rt is a parameter of its own."""

    free: Free
    to_levels: Map

    def build(self, scope: Scope) -> Array:
        return self.to_levels(scope.draw(self.free))

    def informed(self, information: np.ndarray) -> Self:
        return self


@dataclass(frozen=True)
class Walks:
    """Random walks of severity: each rater's own, and one that all share.

    Each is built from independent moves ~ Normal(0, its sd). What is then taken out leaves every
    rater's mean as it was, and no shared drift between times that no performance links.
    """

    sds: tuple[Free, Free]
    free: Free
    sd_of_move: Map
    transform: ByPosteriorSD
    to_levels: Map
    # To the raters' means and back, and to the unlinked shared drift and back.
    by_rater: tuple[Map, Map]
    unlinked: tuple[Map, Map, Map]
    moves: Matrix = unseen()
    members: Matrix = unseen()

    def build(self, scope: Scope) -> Array:
        sd = self.sd_of_move(joined([scope.draw(free) for free in self.sds]))
        law = Law(normal, (0.0, sd), self.transform)
        drift = self._centred(self.to_levels(scope.draw(self.free, law)))
        sums, solve, back = self.unlinked
        return drift - self._centred(back(solve(sums(drift))))

    def informed(self, information: np.ndarray) -> Self:
        if not len(self.free):
            return self
        weighted = self.members.T * information
        taken = (weighted @ self.moves).power(2).T @ (1 / weighted.sum(1).clip(1e-300))
        own = self.moves.power(2).T @ information - taken
        return replace(self, transform=ByPosteriorSD.of(own.clip(0)))

    def beside(self, size: int) -> Self:
        """No walks, for so many severities."""
        zeros = Map.choosing(np.full(size, -1))
        return replace(
            self,
            to_levels=zeros,
            by_rater=(self.by_rater[0], zeros),
            unlinked=(*self.unlinked[:2], zeros),
        )

    def _centred(self, levels: Array) -> Array:
        mean, back = self.by_rater
        return levels - back(mean(levels))


@dataclass(frozen=True)
class RaterGraph:
    facet: FixedEffect
    severity: Effect
    drift: Effect | None
    sd: PooledSDs | FreeSDs | None
    to_conditions: ConditionMaps
    walks: Walks | None = None

    def build(self, scope: Scope) -> RaterValues:
        """m_rt = m_r + d_rt, and s_rt."""
        severity = self.severity.build(scope)
        if self.drift:
            severity = severity + self.drift.build(scope)
        if self.walks:
            severity = severity + self.walks.build(scope)
        sd = self.sd.build(scope) if self.sd else np.zeros(0)
        return RaterValues(severity, self.facet.build(scope), sd)

    def informed(self, on_severity: np.ndarray, on_log_sd: np.ndarray) -> Self:
        """In the coordinates that suit this much information on each rater's m_rt and log s_rt."""
        return replace(
            self,
            severity=self.severity.informed(on_severity),
            drift=self.drift and self.drift.informed(on_severity),
            sd=self.sd and self.sd.informed(on_log_sd),
            walks=self.walks and self.walks.informed(on_severity),
        )


class StyleValues(NamedTuple):
    rater_slope: Array = np.zeros(0)
    rater_stretch: Array = np.zeros(0)
    rater_step: Array = np.zeros(0)
    facet_step: Array = np.zeros(0)


@dataclass(frozen=True)
class ReadingMaps:
    """To the slope or the thresholds of each reading. `movable` is 0 for one that is set aside."""

    alpha: Map
    beta: Map
    to_difficulties: Map
    difficulty: Map
    movable: np.ndarray
    slope: Map
    stretch: Map
    step: Map
    facet_step: Map

    def __call__(self, items: ItemValues, own: StyleValues) -> ItemValues:
        """a_r alpha_v, and delta_v + c_r tau_vk + tau_rk + tau_fk."""
        beta = self.beta(items.beta)
        tau = self.movable * (beta - self.difficulty(self.to_difficulties(items.beta)))
        moved = (self.stretch(own.rater_stretch) - 1) * tau
        moved = moved + self.step(own.rater_step) + self.facet_step(own.facet_step)
        return ItemValues(self.slope(own.rater_slope) * self.alpha(items.alpha), beta + moved)


@dataclass(frozen=True)
class StyleGraph:
    log_slope: Effect
    log_stretch: Effect
    step: Effect
    facet_step: FixedEffect
    to_readings: ReadingMaps

    def build(self, scope: Scope) -> StyleValues:
        return StyleValues(
            exp(self.log_slope.build(scope)),
            exp(self.log_stretch.build(scope)),
            self.step.build(scope),
            self.facet_step.build(scope),
        )
