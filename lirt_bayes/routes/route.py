"""What every route provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import xarray as xr

from lirt_bayes.backend import trees
from lirt_bayes.backend.settings import Settings
from lirt_bayes.machine import Advance
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design
from lirt_bayes.model.effects import PooledEffect
from lirt_bayes.model.free import Free, Layout, Numbers, Role
from lirt_bayes.model.graph import Model, State, Working
from lirt_bayes.model.values import reported
from lirt_bayes.spec.parameters import Part, names_of

# Numbers that a builder works on at a time, which bounds the memory of its intermediate results.
_CHUNK = 1_000_000


@dataclass(frozen=True)
class Draws:
    """One set of chains. Arrays are chain x draw x ...

    `values` are the reported parameters, and `free` their free values by name. `x` has those
    unconstrained, where the route keeps them. `groups` go into the fit's `idata` as they are.
    """

    values: Values
    free: Values
    log_prior: Values
    statistics: dict[str, np.ndarray]
    groups: dict[str, xr.Dataset] = field(default_factory=dict)
    x: np.ndarray = field(default_factory=lambda: np.zeros((0, 0, 0)))


class Length(Protocol):
    """How long chains should run. `most` is the draws that each may come to."""

    @property
    def most(self) -> int: ...

    def wanted(self, values: Values) -> int:
        """The draws that each chain should have, given those that they have."""


@dataclass(frozen=True)
class Route(ABC):
    """One way from a model's parameters to the density of its responses.

    x is all unconstrained free values, laid out as `layout` says.
    """

    # What a fit records as its `traits`.
    name: ClassVar[str]

    design: Design
    model: Model

    @abstractmethod
    def by_person(self, x: np.ndarray) -> np.ndarray:
        """Each person's log-likelihood. Any latent variables in x bring their own density."""

    @abstractmethod
    def log_likelihood(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """The weighted sum of `by_person`, and its gradient."""

    @abstractmethod
    def weighted(self, weights: np.ndarray) -> Self:
        """With each person counted so many times."""

    def compile(self) -> None:
        """Do any compiling that can be timed apart from the fit."""
        return

    def info(self) -> dict[str, Any]:
        """What a fit records about how it was computed."""
        count = self.layout.count(Role.PARAMETER, Role.POOLED)
        pooled = (node for node in trees.nodes(self.model) if isinstance(node, PooledEffect))
        return {"traits": self.name, "n_parameters": count - sum(own.surplus for own in pooled)}

    def scores(self, x: np.ndarray, step: float = 1e-5) -> np.ndarray:
        """Each person's gradient by the parameters, from central differences."""
        found = np.empty((self.layout.n_parameters, self.design.data.n_persons))
        for i, row in enumerate(found):
            move = step * (np.arange(len(x)) == i)
            row[:] = (self.by_person(x + move) - self.by_person(x - move)) / (2 * step)
        return found.T

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.model)

    @cached_property
    def hyperparameters(self) -> list[str]:
        present = {free.name for free in self.layout.vectors if len(free)}
        return [name for name in names_of(Part.PRIOR) if name in present]

    def starting_at(self, x: np.ndarray) -> Self:
        layout = self.layout
        starts = {free: replace(free, start=x[layout[free]]) for free in layout.vectors}
        return replace(
            self,
            model=trees.substituted(
                self.model, lambda node: starts.get(node) if isinstance(node, Free) else None
            ),
        )

    def working(self, x: np.ndarray) -> Working:
        return self.model.build(Numbers(self.layout, x))

    def state(self, x: np.ndarray) -> State:
        return self.model.state(self.working(x))

    def reported(self, x: np.ndarray) -> Values:
        """The parameters at points on the last axis."""
        return self.reported_and_free(x)[0]

    def reported_and_free(self, x: np.ndarray) -> tuple[Values, Values]:
        points, found = x.reshape(-1, x.shape[-1]), ({}, {})  # type: ignore[var-annotated]
        step = _CHUNK // x.shape[-1] + 1
        for start in range(0, len(points), step):
            working = self.working(points[start : start + step])
            parts = reported(self.design, self.model, working, self.hyperparameters), working.drawn
            for whole, part in zip(found, parts, strict=True):
                for name, value in part.items():
                    if name not in whole:
                        whole[name] = np.empty((*x.shape[:-1], value.shape[-1]))
                    whole[name].reshape(len(points), value.shape[-1])[start : start + step] = value
        return found


@dataclass(frozen=True)
class SamplingRoute(Route):
    """One that NUTS can take."""

    extends: ClassVar[bool] = False

    @abstractmethod
    def usual_settings(self) -> Settings: ...

    @abstractmethod
    def sample(
        self,
        settings: Settings,
        length: Length,
        rng: np.random.Generator,
        keep_deviations: bool,
        progress: bool,
    ) -> Draws:
        """The settings' draws. A route that `extends` its chains goes on as `length` wants."""

    def tuned(self, advance: Advance = lambda share: None) -> Self:
        """Ready to sample. The result depends on the data and model only, and not on any seed."""
        return self

    def verified(self, draws: Draws) -> tuple[Self, list[str]]:
        """What was inaccurate at these draws, and a route that mends it. Or else this one."""
        return self, []

    def refitted(self, draws: Draws) -> Self:
        """Better prepared for another run."""
        return self

    @property
    def bytes_per_draw(self) -> int:
        """Six copies of the parameters are held as they are reported."""
        return 6 * 8 * self.layout.n_parameters


def by_parameter(log_priors: Iterable[tuple[Free, np.ndarray]]) -> Values:
    """Summed over the vectors that take the same parameter's prior."""
    found: Values = {}
    for free, value in log_priors:
        found[free.parameter] = found.get(free.parameter, 0) + value
    return found


def latent_group(design: Design, trait: np.ndarray, deviation: np.ndarray) -> xr.Dataset:
    """`deviation` is empty unless it was asked for."""
    dims = "chain", "draw", "person", "time" if design.trait.count == 1 else "position"
    group = xr.Dataset({"trait": (dims, trait.reshape(*trait.shape[:2], *design.trait.shape))})
    if deviation.size:
        group["deviation"] = ("chain", "draw", "rating"), deviation
    return group
