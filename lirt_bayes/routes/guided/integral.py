"""Integration by importance sampling, for any model."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtri

from lirt_bayes.machine import Advance
from lirt_bayes.model.component import Values, one_draw, repeated
from lirt_bayes.model.design import Design, for_persons
from lirt_bayes.model.linear import Matrix, indicator
from lirt_bayes.routes.guided.guide import Placed, anchored, first_guide, place
from lirt_bayes.routes.integral import Chunks, Integral, States, trait_array
from lirt_bayes.threads import in_threads


class ByImportance(Integral):
    """Importance sampling from the guide, which follows the parameters.

    All parameter draws share one small set of points, so that its error is mostly one constant per
    person. Large independent sets at a few draws measure that constant, which is removed, and what
    is left of the error. The small set is doubled until the rest is negligible.
    """

    SIZES = (16, 32, 64, 128, 256)
    # Wider than the guide, because a rating at the end of the scale has one long tail.
    WIDTH = 1.08

    def __init__(self, design: Design, draws: Values) -> None:
        super().__init__(design, draws)
        centre = {name: values.mean(0) for name, values in draws.items()}
        guide = first_guide(design, float(design.trait.sd(centre).mean()))
        self.guide = anchored(design, guide, design.state(centre), np.random.default_rng(0), 12)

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
        everyone, each = np.arange(design.data.n_persons), 512 // len(values["discrimination"])

        def chunks() -> Chunks:
            for persons in np.array_split(everyone, len(design.data) // 30_000 + 1):
                part = for_persons(design, design.data.select_persons(np.isin(everyone, persons)))
                traits = trait_array(cls(part, values), each, rng)
                yield persons, np.arange(len(persons)), traits.swapaxes(0, 1)

        return values if estimates is None else repeated(estimates, 1), chunks()

    @cached_property
    def owner(self) -> Matrix:
        """Which person each raw variable belongs to."""
        data = self.design.data
        raters = data.person[data.rating_start] if self.design.raters.random else np.zeros(0, int)
        traits = np.arange(data.seen.size) // data.n_times
        return indicator(np.append(traits, raters), data.n_persons)

    def place(self, values: Values, raw: np.ndarray, responses: bool = True) -> Placed:
        return place(self.design, self.guide, self.design.state(values), raw, responses)

    def points(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """An antithetic Latin hypercube of raw variables, and its log density by person."""
        shape = size // 2, self.owner.shape[0]
        stratum = rng.permuted(np.broadcast_to(np.arange(size // 2)[:, None], shape), axis=0)
        half = ndtri((stratum + 1 - rng.random(shape)) / size)
        half *= 2 * rng.integers(2, size=shape) - 1
        log_density = (-0.5 * half**2 - np.log(self.WIDTH * np.sqrt(2 * np.pi))) @ self.owner
        return self.WIDTH * np.vstack([half, -half]), np.vstack([log_density, log_density])

    def estimate(self, values: Values, points: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        raw, log_proposal = points
        weights = self.place(values, raw).log_density - log_proposal
        peak = weights.max(0)
        return peak + np.log(np.exp(weights - peak).mean(0))

    def log_likelihood(self, advance: Advance = lambda share: None) -> np.ndarray:
        rng = np.random.default_rng(0)
        checks = self.spread_out(24)
        persons = self.design.data.n_persons

        def closely(task: tuple[Values, np.random.Generator]) -> list[np.ndarray]:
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

        def fill(i: int) -> None:
            found[i] += self.estimate(one_draw(self.draws, i), points)
            advance(i / self.count)

        in_threads(fill, range(self.count))
        return found

    def resample(
        self, values: Values, each: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Proposals, raw and as traits, and `each` choices among them for every person."""
        raw, log_proposal = self.points(8 * max(each, 4), rng)
        state = self.place(values, raw)
        weights = state.log_density - log_proposal
        below = np.exp(weights - weights.max(0)).cumsum(0)
        targets = (np.arange(each)[:, None] + rng.random(below.shape[1])) / each * below[-1]
        chosen = np.array([(below < target).sum(0) for target in targets])
        traits = state.trait.reshape(len(raw), *self.design.data.seen.shape)
        return raw, traits, chosen

    def traits(self, each: int, rng: np.random.Generator, unlinked: bool = False) -> Chunks:
        persons = np.arange(self.design.data.n_persons)

        def draw(task: tuple[Values, np.random.Generator]) -> np.ndarray:
            _, proposed, chosen = self.resample(task[0], each, task[1])
            return proposed[chosen.T, persons[:, None]]

        tasks = zip(self.spread_out(self.count), rng.spawn(self.count), strict=True)
        yield persons, persons, np.hstack(in_threads(draw, tasks))

    def states(self, rng: np.random.Generator) -> States:
        for values in self.spread_out(self.count):
            raw, _, chosen = self.resample(values, 1, rng)
            raw = raw[chosen[0, self.owner.indices], np.arange(raw.shape[1])]
            state = self.place(values, raw, responses=False)
            yield values, state.trait[0], state.location
