"""The graph that a fast route compiles: a model's parameters, and a kernel for its responses."""

from dataclasses import dataclass
from typing import Protocol

from lirt_bayes.backend.arrays import Array
from lirt_bayes.backend.linking import Kernel
from lirt_bayes.model.free import Layout, Scope, Symbols
from lirt_bayes.model.graph import Model, State


class Observation(Protocol):
    """The responses, laid out for a kernel."""

    @property
    def kernel(self) -> Kernel: ...

    def log_likelihood(self, scope: Scope, state: State, wanted: Array) -> Array: ...


@dataclass(frozen=True)
class Graph:
    model: Model
    observation: Observation

    @property
    def kernel(self) -> Kernel:
        return self.observation.kernel

    def terms(self, wanted: Array) -> tuple[list[Array], list[Array], Array]:
        scope = Symbols()
        state = self.model.state(self.model.build(scope))
        log_likelihood = self.observation.log_likelihood(scope, state, wanted)
        names = [free.name for free in Layout(self).vectors]
        return (
            [scope.unconstrained[name] for name in names],
            [scope.log_prior[name] for name in names],
            log_likelihood,
        )
