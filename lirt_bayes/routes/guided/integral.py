"""Integration by importance sampling, for any model."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from lirt_bayes.machine import Advance
from lirt_bayes.model.component import Values, one_draw, repeated
from lirt_bayes.model.design import Design, for_persons
from lirt_bayes.model.graph import State, each_draw
from lirt_bayes.routes.guided.anchors import anchored, first_guide, matched
from lirt_bayes.routes.guided.graph import Guide
from lirt_bayes.routes.guided.guide import place
from lirt_bayes.routes.guided.kernel.proposal import spelled_out
from lirt_bayes.routes.guided.points import new_points
from lirt_bayes.routes.integral import Chunks, Drawn, Integral, trait_array
from lirt_bayes.threads import in_threads

_LEAST_POINTS, _EFFICIENT = 32, 0.15


class Weighed(NamedTuple):
    """Proposals from a guide, with a row for each point. A person's `weights` sum to 1."""

    guide: Guide
    raw: np.ndarray
    traits: np.ndarray
    weights: np.ndarray

    @property
    def efficiency(self) -> float:
        """The share of the points that count, for the worst served twentieth of the persons."""
        return float(1 / np.quantile((self.weights**2).sum(0), 0.95) / len(self.weights))

    def chosen(self, each: int, rng: np.random.Generator) -> np.ndarray:
        """Person x `each`: points at evenly spaced quantiles of the person's mean trait."""
        size, persons = self.weights.shape
        order, person = np.argsort(self.traits.sum(-1).T), np.arange(persons)[:, None]
        below = np.take_along_axis(self.weights.T, order, 1).cumsum(1) + person
        targets = (np.arange(each) + rng.random((persons, 1))) / each + person
        rank = np.searchsorted(below.ravel(), targets) - size * person
        return np.take_along_axis(order, rank.clip(0, size - 1), 1)


class ByImportance(Integral):
    """Importance sampling from the guide, which follows the parameters.

    All parameter draws share one small set of points, so that its error is mostly one constant per
    person. Large independent sets at a few draws measure that constant, which is removed, and what
    is left of the error. The small set is doubled until the rest is negligible.
    """

    SIZES = (16, 32, 64, 128, 256)

    def __init__(self, design: Design, draws: Values) -> None:
        super().__init__(design, draws)
        centre = {name: values.mean(0) for name, values in draws.items()}
        sd = design.trait.sd(centre) if design.covariance.chains else design.trait.total_sd(centre)
        guide = first_guide(design, float(sd.mean()))
        state = design.state(centre)
        self.guide = matched(anchored(design, guide, state, 8), state)

    @classmethod
    def for_scores(
        cls,
        design: Design,
        draws: Callable[[int], Values],
        estimates: Values | None,
        info: dict[str, Any],
        rng: np.random.Generator,
    ) -> tuple[Values, Chunks]:
        values = draws(32) if estimates is None else repeated(estimates, 32)
        total = 2048 if len(design.data) < 20_000 else 512
        everyone, each = np.arange(design.data.n_persons), total // len(values["discrimination"])

        def chunks() -> Chunks:
            for persons in np.array_split(everyone, len(design.data) // 30_000 + 1):
                part = for_persons(design, design.data.select_persons(np.isin(everyone, persons)))
                traits = trait_array(cls(part, values), each, rng)
                yield persons, np.arange(len(persons)), traits.swapaxes(0, 1)

        return values if estimates is None else repeated(estimates, 1), chunks()

    def points(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return _points(self.guide, size, rng)

    def estimate(self, state: State, points: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        weights = place(self.guide, state, points[0]).log_density + points[1]
        peak = weights.max(0)
        return peak + np.log(np.exp(weights - peak).mean(0))

    def log_likelihood(self, advance: Advance = lambda share: None) -> np.ndarray:
        rng = np.random.default_rng(0)
        checks = list(map(self.design.state, self.spread_out(24)))
        persons = self.design.data.n_persons

        def closely(task: tuple[State, np.random.Generator]) -> list[np.ndarray]:
            return [self.estimate(task[0], self.points(128, task[1])) for _ in range(2)]

        checks *= -(-24 // len(checks))
        twice = np.array(in_threads(closely, zip(checks, rng.spawn(len(checks)), strict=True)))
        close = logsumexp(twice, 1) - np.log(2)
        noise = np.mean(np.diff(twice, axis=1) ** 2, (0, 1)) / 4
        for size in self.SIZES:
            points = self.points(size, rng)
            gap = close - in_threads(partial(self.estimate, points=points), checks)
            left = gap.var(0, ddof=1)
            # Noise in the constants, and then the bias and noise that the rest adds to a criterion.
            rest = max(np.sum(left - noise), 0)
            variance = left.sum() / len(checks) + rest * close.var(0).mean()
            self.error = float(np.sqrt(variance) + rest / 2)
            if self.error < max(0.5, 0.07 * np.sqrt(persons)):
                break
        found = np.tile(logsumexp(gap, 0) - np.log(len(gap)), (self.count, 1))

        def fill(rows: np.ndarray) -> None:
            states = each_draw(self.design.state(one_draw(self.draws, rows)), len(rows))
            found[rows] += [self.estimate(state, points) for state in states]
            advance(rows[-1] / self.count)

        in_threads(fill, self.runs())
        return self.design.floor.mixed(self.draws, found)

    def weighed(self, state: State, size: int, rng: np.random.Generator) -> Weighed:
        """Under a guide of this state's own, if it is too far from the others for theirs."""
        found = _weighed(self.guide, state, size, rng)
        if found.efficiency < _EFFICIENT:
            guide = matched(anchored(self.design, self.guide, state, 4), state)
            return _weighed(guide, state, size, rng)
        return found

    def _own_traits(self, each: int, rng: np.random.Generator, unlinked: bool) -> Chunks:
        persons = np.arange(self.design.data.n_persons)
        size = max(2 ** int(np.ceil(np.log2(2 * each))), _LEAST_POINTS)

        def draw(task: tuple[Values, np.random.Generator]) -> np.ndarray:
            found = self.weighed(self.design.state(task[0]), size, task[1])
            return found.traits[found.chosen(each, task[1]), persons[:, None]]

        tasks = zip(self.spread_out(self.count), rng.spawn(self.count), strict=True)
        yield persons, persons, np.hstack(in_threads(draw, tasks))

    def states(self, rng: np.random.Generator) -> Iterator[Drawn]:
        design, owner = self.design, self.guide.laid.owner
        for values in self.spread_out(self.count):
            state = design.state(values)
            found = self.weighed(state, _LEAST_POINTS, rng)
            raw = found.raw[found.chosen(1, rng)[owner, 0], np.arange(len(owner))]
            placed = place(found.guide, state, raw, responses=False)
            trait = placed.trait[0] + design.terms.in_trait(values)
            yield Drawn(values, trait, placed.location, placed.deviation[design.parts.leading])


def _points(guide: Guide, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Raw variables, and minus their log density by person."""
    return spelled_out(new_points(guide, size, rng), len(guide.places.weight))


def _weighed(guide: Guide, state: State, size: int, rng: np.random.Generator) -> Weighed:
    raw, log_steps = _points(guide, size, rng)
    placed = place(guide, state, raw)
    weights = softmax(placed.log_density + log_steps, 0)
    return Weighed(guide, raw, placed.trait.reshape(*weights.shape, -1), weights)
