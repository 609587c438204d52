"""The route that integrates each person's latent variables out by importance sampling."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from lirt_bayes.backend.arrays import Array, floats, joined
from lirt_bayes.backend.compiled import Density
from lirt_bayes.machine import Advance
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design
from lirt_bayes.model.graph import State
from lirt_bayes.routes.graph import Graph
from lirt_bayes.routes.guided.anchors import anchored, first_guide, matched
from lirt_bayes.routes.guided.graph import Guide, OnPoints
from lirt_bayes.routes.guided.guide import by_importance
from lirt_bayes.routes.guided.integral import ByImportance
from lirt_bayes.routes.guided.layout import Share
from lirt_bayes.routes.guided.points import new_points
from lirt_bayes.routes.marginal import MarginalRoute, Top
from lirt_bayes.routes.optimise import (
    Objective,
    climb,
    information,
    quasi_newton,
    summed,
    whitening,
)
from lirt_bayes.threads import in_threads

# The Monte Carlo variance of one person's log-likelihood that is small enough for standard errors,
# and for estimates. What it adds to either does not grow with the number of persons.
_FOR_CURVATURE, _FOR_ESTIMATES = 1e-3, 3e-5
_MOST_FOR_CURVATURE, _MOST_FOR_ESTIMATES = 256, 1024
# The error that is aimed at, as a share of the tolerance.
_MARGIN = 0.8
_RESPONSES_A_SHARE, _MOST_SHARES = 20_000, 16
# The kernel keeps a weight for each point and person of a share.
_MOST_WEIGHTS, _MOST_POINTS, _MOST_REPEATS = 2e7, 2**14, 32


@dataclass(frozen=True)
class ImportanceRoute(MarginalRoute):
    """Each of the `guides` has a share of the persons. `count` is the points for each person."""

    name = "importance"
    tolerance, negligible = 0.1, 0.005

    guides: tuple[Guide, ...]
    count: int = 4
    curvature_count: int = 4
    seed: int = 0

    @classmethod
    def of(cls, design: Design) -> Self:
        # The shares do not depend on the cores, or the result would.
        data = design.data
        pairs = np.clip(len(data) // _RESPONSES_A_SHARE // 2, 1, _MOST_SHARES // 2)
        cuts = data.person[len(data) * np.arange(2 * pairs) // (2 * pairs)]
        ends = [0, *np.unique(cuts[cuts > data.person[0]]), data.n_persons]
        shares = (Share.of(design, *pair) for pair in pairwise(ends))
        guides = tuple(first_guide(design, design.rough_sd, share) for share in shares)
        return cls(design, design.model(pooled=False), guides)

    @cached_property
    def observations(self) -> list[OnPoints]:
        rng = np.random.default_rng(self.seed)
        return [OnPoints(own, new_points(own, self.count, rng)) for own in self.guides]

    def compile(self) -> None:
        self.objective()

    def objective(self) -> Objective:
        graphs = (Graph(self.model, own) for own in self.observations)
        return summed([Density(graph, self.layout.sizes, prior=False) for graph in graphs])

    def log_likelihood(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        return self.objective()(x)

    def by_person(self, x: np.ndarray) -> np.ndarray:
        state = self.state(x)
        each = in_threads(
            lambda own: by_importance(own.guide, state, own.points), self.observations
        )
        return np.concatenate(each)

    def symbolic(self, state: State) -> Array:
        return joined([own.terms(state)[1] for own in self.observations])

    def weighted(self, weights: np.ndarray) -> Self:
        def own(guide: Guide) -> Guide:
            places = guide.places._replace(weight=floats(weights[guide.laid.share.persons]))
            return replace(guide, places=places)

        return replace(self, guides=tuple(map(own, self.guides)))

    def anchored(self, x: np.ndarray, steps: int) -> Self:
        state = self.state(x)

        def own(guide: Guide) -> Guide:
            return matched(anchored(self.design, guide, state, steps), state)

        return replace(self, guides=tuple(in_threads(own, self.guides)))

    def maximised(
        self, x: np.ndarray, near: MarginalRoute | None, tolerance: float, advance: Advance
    ) -> Top:
        """A few points find the region and its shape. Many are needed only for the last steps."""
        persons = self.design.data.n_persons
        route = replace(self, count=_power_of_2(2000 / persons, 4, 64)).anchored(x, steps=8)
        if near is None:
            route, x = route._roughly(x)
        root = whitening(replace(route, count=route.count // 2).curvature(x), least=0.3)
        covariance = root @ root.T
        advance(0.3)

        goal = _MARGIN * tolerance
        for attempt in range(6):
            before, x = x, quasi_newton(route.objective(), x, covariance, self.limits, goal / 2)
            route = replace(route.anchored(x, steps=2), count=max(route.count, 16))
            if attempt and np.sum(np.linalg.solve(root, x - before) ** 2) < persons / 4:
                break
        # The log-likelihood will be the mean of two sets, which halves the variance.
        route, sets = route._enough(
            x, max(2 * goal**2, _FOR_CURVATURE * persons), _MOST_FOR_CURVATURE
        )
        route = replace(route, curvature_count=route.count)
        advance(0.5)

        allowed = max(2 * goal**2, _FOR_ESTIMATES * persons)
        route = route._scaled(route._variance(sets) / allowed, _MOST_FOR_ESTIMATES)
        x = quasi_newton(route.objective(), x, covariance, self.limits, goal**2)
        advance(0.8)
        return Top(route, x, *route._closely(x, goal))

    def for_curvature(self) -> Self:
        return replace(self, count=self.curvature_count)

    def curvature(self, x: np.ndarray) -> np.ndarray:
        return information(self.objective(), x)

    def integral(self, draws: Values) -> ByImportance:
        return ByImportance(self.design, draws)

    def info(self) -> dict[str, Any]:
        return super().info() | {"points": self.count}

    def error_info(self, error: float) -> dict[str, float]:
        return {"monte_carlo_error": error}

    def accuracy(self, error: float) -> str:
        return f"its Monte Carlo error is {max(error, 1e-3):.3f}"

    def inaccuracy(self, error: float) -> list[str]:
        if error <= self.tolerance:
            return []
        return [
            f"The log-likelihood still has a Monte Carlo error of {error:.2g}. Sample with NUTS."
        ]

    @property
    def _most_points(self) -> int:
        persons = max(len(own.places.weight) for own in self.guides)
        return _power_of_2(_MOST_WEIGHTS / persons / 2, 64, _MOST_POINTS)

    def _roughly(self, x: np.ndarray) -> tuple[Self, np.ndarray]:
        """Near the maximum, from far away. The guide must be fitted again on the way."""
        route, is_signed = self, self.layout.each(lambda free: free.is_signed)
        # Few points understate an SD, and at 0 it has no gradient by which to recover.
        least = 0.15 * self.design.rough_sd * is_signed
        for _ in range(8):
            objective = route.objective()
            before = objective(x)[0]
            x = climb(objective, x, self.rough_errors, self.limits, 0.3, 25)
            gain, x = (
                objective(x)[0] - before,
                np.where(np.abs(x) < least, np.copysign(least, x), x),
            )
            route = route.anchored(x, steps=3)
            if gain < 0.02 * self.design.data.n_persons + len(x):
                break
        return route, x

    def _sets(self, x: np.ndarray, count: int, first: int = 0) -> np.ndarray:
        """Independent estimates for every person."""
        return np.array([replace(self, seed=first + i).by_person(x) for i in range(count)])

    def _variance(self, sets: np.ndarray) -> float:
        """Of the weighted sum of one set."""
        return float(self._weights**2 @ sets.var(0, ddof=1))

    @property
    def _weights(self) -> np.ndarray:
        return np.concatenate([own.places.weight for own in self.guides])

    def _mean(self, sets: np.ndarray) -> float:
        return float(self._weights @ (logsumexp(sets, 0) - np.log(len(sets))))

    def _scaled(self, excess: float, most: int) -> Self:
        """With points enough to divide the variance by `excess`. It falls faster than they rise."""
        needed = self.count * max(excess, 1) ** 0.8
        return replace(self, count=_power_of_2(needed, self.count, min(most, self._most_points)))

    def _enough(self, x: np.ndarray, allowed: float, most: int) -> tuple[Self, np.ndarray]:
        """With points enough for the variance that is allowed, and two sets at so many."""
        route = self
        while True:
            sets = route._sets(x, 2)
            better = route._scaled(route._variance(sets) / allowed, min(most, 8 * route.count))
            if better.count <= route.count:
                return route, sets
            route = better

    def _closely(self, x: np.ndarray, goal: float) -> tuple[float, float]:
        """The log-likelihood and its error, from as many more points as that `goal` needs."""
        route, sets = self._enough(x, 2 * goal**2, _MOST_POINTS)
        while len(sets) < route._variance(sets) / goal**2 <= _MOST_REPEATS:
            sets = np.vstack([sets, route._sets(x, 1, len(sets))])
        return route._mean(sets), (route._variance(sets) / len(sets)) ** 0.5


def _power_of_2(needed: float, least: int, most: int) -> int:
    return int(max(min(2 ** np.ceil(np.log2(np.nan_to_num(needed, nan=1) - 1e-9)), most), least))
