"""Vectors of free values, and the scopes that builders draw them from.

A builder calls `scope.draw(free)`. In `Variables` that makes a PyMC variable. In `Symbols` it makes
an input of a compiled graph. In `Numbers` it reads given values, so that the same builder also
turns a sampler's draws into parameters.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np

from lirt_bayes.backend.arrays import Array
from lirt_bayes.backend.deferred import pm, pt
from lirt_bayes.backend.trees import nodes, unseen
from lirt_bayes.model.transforms import SOFT_UNIT, ByPosteriorSD, Interval, Log, Softplus, Transform
from lirt_bayes.spec.models import Spec
from lirt_bayes.spec.parameters import PARAMETERS, Support
from lirt_bayes.spec.priors import DISTRIBUTIONS


class Role(IntEnum):
    """In the order that free values are laid out. Samplers whiten the leading ones."""

    PARAMETER = 0
    POOLED = 1
    # It only gives another value's prior its tails.
    OUTLIER = 2
    LATENT = 3


class Law(NamedTuple):
    """`make(*arguments, shape=...)` gives a PyMC distribution."""

    make: Callable[..., Array]
    arguments: tuple[Array, ...] = ()
    transform: Transform = Transform()

    def log_density(self, raw: Array) -> Array:
        """Of unconstrained values, and so with the Jacobian."""
        value = self.transform.backward(raw, *self.arguments)
        density = pm.logp(self.make(*self.arguments, shape=None), value)
        return density + self.transform.log_jacobian(raw, *self.arguments)


def normal(centre: Array, sd: Array, shape: Any) -> Array:
    return pm.Normal.dist(centre, sd, shape=shape)


@dataclass(frozen=True, eq=False)
class Free:
    """Free values that share a prior, or that a builder gives a `Law`.

    `start` and `limits` are on the unconstrained scale. `counts` is about how many observations
    bear on each value, which tells an optimiser how far to step. `parameter` is the record that
    it was made from.
    """

    name: str = unseen()
    start: np.ndarray = unseen()
    role: Role = Role.PARAMETER
    distribution: str | None = None
    arguments: tuple[np.ndarray, ...] = ()
    may_vanish: bool = False
    is_share: bool = False
    parameter: str = unseen(default="")
    labels: Sequence[str] | None = unseen(default=None)
    counts: np.ndarray | float = unseen(default=1.0)
    limits: tuple[float, float] = unseen(default=(-np.inf, np.inf))

    @classmethod
    def of(cls, spec: Spec, name: str, start: np.ndarray, **others: Any) -> Self:
        """With the prior, support and limits in the parameter's record. It may have no prior."""
        record = PARAMETERS[name]
        if record.priors:
            prior = spec.prior(name)
            others["distribution"] = prior.distribution
            others["arguments"] = tuple(map(np.array, prior.arguments))
        others.setdefault("limits", record.limits)
        others["may_vanish"] = record.support is Support.MAY_VANISH
        return cls(name, start, is_share=record.support is Support.SHARE, parameter=name, **others)

    @classmethod
    def sd(cls, spec: Spec, name: str, sd: np.ndarray, priors: bool, **others: Any) -> Self:
        """SDs that may be 0, and start at `sd`.

        Without priors they may take either sign. The likelihood is the same for both, so that 0 is
        a maximum like any other, and no edge at which a search could stick.
        """
        if priors:
            return cls.of(spec, name, sd / SOFT_UNIT, **others)
        return replace(cls.of(spec, name, sd, **others), distribution=None, arguments=())

    @property
    def is_signed(self) -> bool:
        return self.may_vanish and self.distribution is None

    def __len__(self) -> int:
        return len(self.start)

    @property
    def variable(self) -> str:
        """Its name in a PyMC model."""
        return f"{self.name}_raw"

    @property
    def coords(self) -> dict[str, Sequence[Any]]:
        return {f"{self.variable}_dim": self.labels or range(len(self))}

    @property
    def law(self) -> Law:
        if self.distribution is None:
            return Law(lambda shape: pm.Flat.dist(shape=shape))
        (values, keywords), name = DISTRIBUTIONS[self.distribution], self.distribution

        def make(*arguments: Array, shape: Any) -> Array:
            kind = getattr(pm, name.title().replace("_", "").replace("Lognormal", "LogNormal"))
            return kind.dist(**dict(zip(keywords, arguments, strict=True)), shape=shape)

        transform = Transform()
        if values == "positive":
            transform = Softplus() if self.may_vanish else Log()
        elif values == "correlation":
            transform = Interval(0.0, 1.0) if name == "beta" else Interval(*self.arguments)
        return Law(make, self.arguments, transform)


class Layout:
    """Where each `Free` of a tree lies in the one vector of all unconstrained values."""

    def __init__(self, tree: Any) -> None:
        found = (node for node in nodes(tree) if isinstance(node, Free))
        self.vectors = sorted(found, key=lambda free: free.role)
        self.sizes = list(map(len, self.vectors))
        ends = np.cumsum(self.sizes).tolist()
        self._parts = {
            free.name: slice(end - len(free), end)
            for free, end in zip(self.vectors, ends, strict=True)
        }

    def __getitem__(self, free: Free) -> slice:
        return self._parts[free.name]

    def count(self, *roles: Role) -> int:
        return sum(len(free) for free in self.vectors if free.role in roles)

    @property
    def n_parameters(self) -> int:
        """All but the latent variables, which come last."""
        return sum(self.sizes) - self.count(Role.LATENT)

    @property
    def start(self) -> np.ndarray:
        return self.each(lambda free: free.start)

    def each(self, fact: Callable[[Free], Any]) -> np.ndarray:
        """A fact about every value."""
        return np.concatenate([np.zeros(len(free)) + fact(free) for free in self.vectors])


class Scope(ABC):
    def __init__(self) -> None:
        # By the name of their `Free`, as its law has them.
        self.drawn: dict[str, Array] = {}

    def draw(self, free: Free, law: Law | None = None) -> Array:
        value = self.drawn[free.name] = self._value(free, law or free.law)
        # A correlation's beta prior is stretched over -1 to 1.
        return 2 * value - 1 if free.distribution == "beta" and not free.is_share else value

    @abstractmethod
    def _value(self, free: Free, law: Law) -> Array: ...


class Numbers(Scope):
    """The values at unconstrained points, which lie on the last axis of `x`."""

    def __init__(self, layout: Layout, x: np.ndarray) -> None:
        super().__init__()
        self.layout, self.x = layout, x

    def _value(self, free: Free, law: Law) -> Array:
        return law.transform.backward(self.x[..., self.layout[free]], *law.arguments)


class Unconstraining(Numbers):
    """The reverse: takes values that another scope has `drawn`, and writes them into `x`."""

    def __init__(self, layout: Layout, x: np.ndarray, given: dict[str, np.ndarray]) -> None:
        super().__init__(layout, x)
        self.given = given

    def _value(self, free: Free, law: Law) -> Array:
        self.x[..., self.layout[free]] = law.transform.forward(
            self.given[free.name], *law.arguments
        )
        return self.given[free.name]


class Centring(Unconstraining):
    """The same, with each pooled value at the centre of its coordinate.

    `moved` has the transforms that do so, by those whose place they take.
    """

    def __init__(self, layout: Layout, x: np.ndarray, given: dict[str, np.ndarray]) -> None:
        super().__init__(layout, x, given)
        self.moved: dict[Transform, Transform] = {}

    def _value(self, free: Free, law: Law) -> Array:
        if isinstance(old := law.transform, ByPosteriorSD):
            self.moved[old] = old.centred_on(self.given[free.name], *law.arguments)
        return super()._value(free, law._replace(transform=self.moved.get(old, old)))


class Variables(Scope):
    """Variables of the PyMC model in context. Without `priors`, all their densities are flat."""

    def __init__(self, priors: bool = True) -> None:
        super().__init__()
        self.priors = priors

    def _value(self, free: Free, law: Law) -> Array:
        from lirt_bayes.backend.pymc_transform import PymcTransform

        if not len(free):
            return pt.zeros(0)
        model = pm.modelcontext(None)
        model.add_coords(free.coords)
        law = law if self.priors else _flat(law.transform, free.start)
        variable = law.make(*law.arguments, shape=(len(free),))
        transform = PymcTransform(law.transform, variable) if law.transform.name else None
        return model.register_rv(
            variable, free.variable, dims=tuple(free.coords), default_transform=transform
        )


class Symbols(Scope):
    """Functions of unconstrained vectors of any size, so that one graph serves all data."""

    def __init__(self) -> None:
        super().__init__()
        self.unconstrained: dict[str, Array] = {}
        self.log_prior: dict[str, Array] = {}

    def _value(self, free: Free, law: Law) -> Array:
        raw = self.unconstrained[free.name] = pt.dvector(free.variable)
        self.log_prior[free.name] = law.log_density(raw).sum()
        return law.transform.backward(raw, *law.arguments)


def _flat(transform: Transform, start: np.ndarray) -> Law:
    def make(shape: Any) -> Array:
        # PyMC cannot copy a model that has initial values, so the start is the support point.
        return pm.CustomDist.dist(
            logp=lambda value: pt.zeros_like(value),
            support_point=lambda variable, size: pt.as_tensor(transform.backward(start)),
            shape=shape,
        )

    return Law(make, (), transform)
