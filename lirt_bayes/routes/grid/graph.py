"""The responses as patterns, and a model's state as the grid's kernel takes it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lirt_bayes.backend.arrays import Array, Map, floats
from lirt_bayes.backend.linking import kernel_of
from lirt_bayes.backend.trees import unseen
from lirt_bayes.model.free import Scope
from lirt_bayes.model.graph import State
from lirt_bayes.routes.grid.kernel.layout import Patterns
from lirt_bayes.routes.grid.kernel.likelihood import marginal_log_likelihood

KERNEL = kernel_of(marginal_log_likelihood)


class GridInputs(NamedTuple):
    """`location` and `scale` are by cell, and `shift` is by population and occasion."""

    alpha: Array
    beta: Array
    location: Array
    scale: Array
    shift: Array
    correlation: Array
    floor_share: Array


@dataclass(frozen=True)
class OnPatterns:
    """A stratum is the populations that share their groups. Its grid lies at its mean."""

    kernel = KERNEL

    patterns: Patterns
    stratum_mean: Map
    cell_mean: Map
    cell_offset: Map
    cell_sd: Map
    population_mean: Map
    population_sd: Map
    lag_one: Map
    of_person: np.ndarray = unseen()

    def inputs(self, state: State) -> GridInputs:
        centre, sd = self.stratum_mean(state.mean), state.covariance.sd
        return GridInputs(
            alpha=state.alpha,
            beta=state.beta,
            location=self.cell_mean(centre) - self.cell_offset(state.offset),
            scale=self.cell_sd(sd),
            shift=(state.mean - self.population_mean(centre)) / self.population_sd(sd),
            correlation=self.lag_one(state.covariance.partial),
            floor_share=state.floor_share,
        )

    def log_likelihood(self, scope: Scope, state: State, wanted: Array) -> Array:
        from lirt_bayes.backend.ops import log_density

        return log_density(KERNEL, wanted, **self.inputs(state)._asdict(), data=self.patterns)[0]

    def by_person(self, state: State) -> Array:
        """For a PyMC model."""
        from lirt_bayes.backend.ops import log_density

        by_pattern = log_density(KERNEL, **self.inputs(state)._asdict(), data=self.patterns)[1]
        return by_pattern[self.of_person]


def by_pattern(inputs: GridInputs, patterns: Patterns) -> np.ndarray:
    """Each pattern's marginal log-likelihood."""
    return marginal_log_likelihood(*map(floats, inputs), patterns, False)[1]
