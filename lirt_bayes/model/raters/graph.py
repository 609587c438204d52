"""Severities and facets from their free values."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from lirt_bayes.backend.arrays import Array, Map, exp, total
from lirt_bayes.model.effects import Effect, FixedEffect, PooledEffect
from lirt_bayes.model.free import Free, Scope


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
class RaterGraph:
    facet: FixedEffect
    severity: Effect
    drift: Effect | None
    sd: PooledSDs | FreeSDs | None
    to_conditions: ConditionMaps

    def build(self, scope: Scope) -> RaterValues:
        """m_rt = m_r + d_rt, and s_rt."""
        severity = self.severity.build(scope)
        if self.drift:
            severity = severity + self.drift.build(scope)
        sd = self.sd.build(scope) if self.sd else np.zeros(0)
        return RaterValues(severity, self.facet.build(scope), sd)

    def informed(self, on_severity: np.ndarray, on_log_sd: np.ndarray) -> Self:
        """In the coordinates that suit this much information on each rater's m_rt and log s_rt."""
        return replace(
            self,
            severity=self.severity.informed(on_severity),
            drift=self.drift and self.drift.informed(on_severity),
            sd=self.sd and self.sd.informed(on_log_sd),
        )
