"""What an item type provides, and what follows from that for any of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NamedTuple

import numpy as np

from lirt_bayes.backend.arrays import Array


class Derivatives(NamedTuple):
    """By the location: a response's log-likelihood gradient, and its item's information.

    `bend` is the term that Warm's (1989) estimator adds, over twice the information.
    """

    gradient: np.ndarray
    information: np.ndarray
    bend: np.ndarray


class ItemType(ABC):
    """How a score follows from a location, a slope `alpha` and thresholds `beta`."""

    # What specifications call it, and what kernels do.
    name: ClassVar[str]
    code: ClassVar[int]
    # Whether its thresholds must rise.
    is_ordered: ClassVar[bool]
    thresholds_are: ClassVar[str]
    # In HTML, with a place for the location.
    equation: ClassVar[str]

    @abstractmethod
    def logits(self, alpha: Array, beta: Array, location: Array) -> Array:
        """Log probabilities up to a constant, as a PyTensor matrix of response x score."""

    @abstractmethod
    def probabilities(
        self, alpha: np.ndarray, beta: np.ndarray, location: np.ndarray
    ) -> np.ndarray:
        """Scores on a new first axis. Thresholds lie on the first of `beta`, padded with inf."""

    @abstractmethod
    def derivatives(
        self,
        alpha: np.ndarray,
        beta: np.ndarray,
        location: np.ndarray,
        chance: np.ndarray,
        score: np.ndarray | int,
    ) -> Derivatives:
        """Given the `probabilities` at the location."""

    @abstractmethod
    def points_per_logit(self, noise: float) -> float:
        """Roughly how fast the expected score rises, given a score's variance about it."""


@dataclass(frozen=True)
class Curves:
    """Item versions. `beta` is step x version, padded with inf. Scores come on a first axis.

    `types` has each item type in use, with a mark on its versions.
    """

    types: dict[ItemType, np.ndarray]
    alpha: np.ndarray
    beta: np.ndarray

    def probabilities(self, version: np.ndarray | int, location: np.ndarray) -> np.ndarray:
        own = self.alpha[version], self.beta[:, version], location
        return self._by_type(version, lambda item_type: item_type.probabilities(*own))

    def moments(
        self, version: np.ndarray | int, location: np.ndarray, order: int = 2
    ) -> list[np.ndarray]:
        return moments(self.probabilities(version, location), order)

    def derivatives(
        self, version: np.ndarray, location: np.ndarray, score: np.ndarray | int = 0
    ) -> Derivatives:
        return self.derivatives_from(
            self.probabilities(version, location), version, location, score
        )

    def derivatives_from(
        self, chance: np.ndarray, version: np.ndarray, location: np.ndarray, score: np.ndarray | int
    ) -> Derivatives:
        own = self.alpha[version], self.beta[:, version], location, chance, score
        return Derivatives(*self._by_type(version, lambda item_type: item_type.derivatives(*own)))

    def blurred(self, sd: np.ndarray) -> Averaged:
        return Averaged(self.types, self.alpha, self.beta, sd)

    def draw(
        self, version: np.ndarray, location: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        left, score = rng.random(location.shape), np.zeros(location.shape, np.int32)
        for chance in self.probabilities(version, location)[:0:-1]:
            left -= chance
            score += left < 0
        return score

    def _by_type(self, version: np.ndarray | int, function: Callable[[ItemType], Array]) -> Array:
        first, *others = self.types
        found = function(first)
        for other in others:
            found = np.where(self.types[other][version], function(other), found)
        return found


@dataclass(frozen=True)
class Averaged(Curves):
    """The curves of a location that a normal effect blurs, with an `sd` for each version."""

    sd: np.ndarray
    nodes: int = 11

    def probabilities(self, version: np.ndarray | int, location: np.ndarray) -> np.ndarray:
        return self._mean(Curves.probabilities, version, location)

    def derivatives(
        self, version: np.ndarray, location: np.ndarray, score: np.ndarray | int = 0
    ) -> Derivatives:
        def at(sharp: Curves, version: np.ndarray, location: np.ndarray) -> np.ndarray:
            return np.array(sharp.derivatives(version, location, score))

        return Derivatives(*self._mean(at, version, location))

    def _mean(self, function: Callable, version: np.ndarray | int, location: np.ndarray) -> Array:
        sharp = Curves(self.types, self.alpha, self.beta)
        nodes, weights = _hermite(self.nodes)
        return sum(
            weight * function(sharp, version, location + self.sd[version] * node)
            for node, weight in zip(nodes, weights, strict=True)
        )


@cache
def _hermite(size: int) -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(size)
    return nodes, weights / weights.sum()


def moments(chance: np.ndarray, order: int) -> list[np.ndarray]:
    """The expected score, then the central moments up to `order`."""
    score = np.arange(len(chance)).reshape(-1, *[1] * (chance.ndim - 1))
    term = chance * score
    found = [term.sum(0)]
    if order > 1:
        deviation = score - found[0]
        np.multiply(chance, deviation, out=term)
        for _ in range(order - 1):
            term *= deviation
            found.append(term.sum(0))
    return found
