"""Sets of a slope and thresholds, each with the responses that follow it."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from lirt_bayes.backend.arrays import Array, joined
from lirt_bayes.backend.deferred import pt
from lirt_bayes.data.responses import Responses
from lirt_bayes.items.item_type import Curves, ItemType
from lirt_bayes.model.component import Values
from lirt_bayes.model.linear import starts
from lirt_bayes.model.measurement.extremes import FAR_THRESHOLD
from lirt_bayes.model.measurement.graph import ItemValues


class Bank(ABC):
    """The items' versions, or each rater's own readings of those. Either is a version here.

    Thresholds lie in one vector, version after version, and so do the categories' `counts`.
    `aside` is -1 or 1 for a threshold that is set aside at that infinity, and 0 for the others.
    """

    data: Responses
    types: dict[ItemType, np.ndarray]
    max_score: np.ndarray
    counts: np.ndarray
    aside: np.ndarray

    @property
    @abstractmethod
    def of_response(self) -> np.ndarray: ...

    @abstractmethod
    def parameters(self, values: Values) -> ItemValues: ...

    @cached_property
    def threshold_start(self) -> np.ndarray:
        """Where each version's thresholds start, and where the last one's end."""
        return starts(self.max_score)

    @cached_property
    def threshold_version(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.max_score)), self.max_score)

    @cached_property
    def kind(self) -> np.ndarray:
        """Each version's type, as the kernels know it."""
        return sum(own.code * marks for own, marks in self.types.items()) + 0 * self.max_score

    @cached_property
    def is_ordered(self) -> np.ndarray:
        return ordered(self.types)

    @cached_property
    def curve_start(self) -> np.ndarray:
        """For the kernels, a version is one curve, or if it is ordered one for each score."""
        return starts(1 + self.max_score * self.is_ordered)

    @cached_property
    def statistic(self) -> np.ndarray:
        """Each response's score, or 0 where its curve has that in it."""
        return self.data.score * ~self.is_ordered[self.of_response]

    @cached_property
    def curve(self) -> np.ndarray:
        return self.curve_start[self.of_response] + self.data.score - self.statistic

    def same_steps(self, first: np.ndarray) -> np.ndarray:
        """Each threshold's counterpart, given where each version's counterparts start."""
        return (first - self.threshold_start[:-1])[self.threshold_version] + np.arange(
            self.threshold_start[-1]
        )

    @cached_property
    def threshold_support(self) -> np.ndarray:
        """The responses in the rarer of each threshold's two categories, plus one."""
        below = np.arange(len(self.threshold_version)) + self.threshold_version
        return np.minimum(self.counts[below], self.counts[below + 1]) + 1

    def curves(self, values: Values) -> Curves:
        alpha, beta = self.parameters(values)
        return Curves(self.types, alpha, np.append(beta, np.inf)[self._threshold_at])

    def logits(self, values: Values, location: Array) -> Array:
        """For a PyMC model: response x score, at each response's location."""
        version, place = self.of_response, self._threshold_at.T
        alpha, beta = self.parameters(values)
        alpha = alpha[version]
        beta = (joined([beta, np.full(1, FAR_THRESHOLD)]) if np.ptp(self.max_score) else beta)[
            place
        ]
        first, *others = self.types
        logits = first.logits(alpha, beta[version], location)
        for other in others:
            own = other.logits(alpha, beta[version], location)
            logits = pt.where(self.types[other][version, None], own, logits)
        if np.ptp(self.max_score):
            beyond = np.arange(place.shape[1] + 1) > self.max_score[version, None]
            logits = logits + np.where(beyond, -np.inf, 0)
        return logits

    @cached_property
    def _threshold_at(self) -> np.ndarray:
        """By step and version, a threshold's position, or -1 beyond the version's last."""
        step = np.arange(self.max_score.max())[:, None]
        return np.where(step < self.max_score, self.threshold_start[:-1] + step, -1)


def ordered(types: dict[ItemType, np.ndarray]) -> np.ndarray:
    return np.any([marks & own.is_ordered for own, marks in types.items()], axis=0)
