"""Each person's likelihood and conditional trait, with the latent variables integrated out."""

import itertools
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
from scipy.special import logsumexp, ndtri

from lirt_bayes.design.design import Design
from lirt_bayes.design.linear import Matrix, indicator
from lirt_bayes.design.patterns import group_patterns
from lirt_bayes.design.plan import Plan, add_latents, flat, pivot_weights
from lirt_bayes.inference.grid import (
    Grid,
    kernel_arguments,
    pattern_log_likelihood,
    patterns_on,
    refine_at,
)
from lirt_bayes.inference.latents import place_latents
from lirt_bayes.inference.machine import Advance, in_threads
from lirt_bayes.inference.prepare import anchored
from lirt_bayes.likelihood.smoothing import draw_on_grid
from lirt_bayes.results.implied import Implied, one_draw
from lirt_bayes.results.values import Values

# Trait draws are handed over in blocks of about this many numbers, which bounds memory.
BLOCK = 4_000_000
type Blocks = Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]
type States = Iterator[tuple[Values, np.ndarray, np.ndarray]]


class Integral:
    """Integration over each person's latent variables, at each of some parameter draws."""

    def __init__(self, design: Design, draws: Values) -> None:
        self.design, self.draws, self.implied = design, draws, Implied(design)
        self.count = len(draws["discrimination"])
        # The likely error in a sum over persons, once `log_likelihood` has run.
        self.error = 0.0

    def log_likelihood(self, advance: Advance = lambda share: None) -> np.ndarray:
        """Draws x persons."""
        raise NotImplementedError

    def traits(self, each: int, rng: np.random.Generator, unlinked: bool = False) -> Blocks:
        """Blocks of (persons, their rows, array of row x trait draw x occasion).

        There are `each` trait draws for every parameter draw. Persons may share a row, and
        rows may share their quantiles unless they are `unlinked`.
        """
        raise NotImplementedError

    def states(self, rng: np.random.Generator) -> States:
        """Each parameter draw, with one draw of the flattened traits and of the locations."""
        data = self.design.data
        visit, condition = data.visit[data.rating_start], self.design.raters.condition
        traits = trait_array(self, 1, rng, unlinked=True).reshape(self.count, -1).astype(float)
        for values, trait in zip(self.spread_out(self.count), traits, strict=True):
            yield values, trait, trait[visit] - self.implied.offset(values)[condition]

    def spread_out(self, count: int) -> list[Values]:
        rows = np.linspace(0, self.count - 1, min(count, self.count)).astype(int)
        return [one_draw(self.draws, i) for i in rows]


def integral(design: Design, draws: Values, grid: Grid | None = None) -> Integral:
    """A given `grid` is kept if it is good enough for drawing traits."""
    return OnGrid(design, draws, grid) if design.can_integrate else ByImportance(design, draws)


class OnGrid(Integral):
    def __init__(self, design: Design, draws: Values, grid: Grid | None) -> None:
        super().__init__(design, draws)
        self.cells = group_patterns(design)
        self.arrays = flat(self.cells.arrays | {"first": design.items.first})
        self.grid = grid or Grid(reach=6.0)
        tolerance = 1e-3 * design.data.n_persons if grid else 0.005
        for values in self.spread_out(12):
            self.grid, error = refine_at(self.arrays, self.grid, self.arguments(values), tolerance)
            self.error = max(self.error, error)

    def arguments(self, values: Values) -> Values:
        means, cells = self.design.means, self.cells
        mean, sd = (
            self.implied.mean(values),
            self.implied.sd(values)[self.design.covariance.kind[means.member]],
        )
        centre, at = means.stratum_average(mean), (cells.cell_stratum, cells.cell_time)
        return {
            "alpha": values["discrimination"],
            "beta": values["threshold"],
            "location": centre[at] - self.implied.offset(values)[cells.cell_condition],
            "scale": means.stratum_average(sd)[at],
            "shift": (mean - centre[means.stratum]) / sd,
            "correlation": values.get("correlation", np.zeros(0)),
            "mean": mean,
            "sd": sd,
        }

    def log_likelihood(self, advance: Advance = lambda share: None) -> np.ndarray:
        patterns, found = (
            patterns_on(self.arrays, self.grid),
            np.empty((self.count, self.design.data.n_persons)),
        )

        def fill(i: int) -> None:
            found[i] = pattern_log_likelihood(patterns, self.arguments(one_draw(self.draws, i)))[
                self.cells.of_person
            ]
            advance(i / self.count)

        in_threads(fill, range(self.count))
        return found

    def traits(self, each: int, rng: np.random.Generator, unlinked: bool = False) -> Blocks:
        from scipy.stats import qmc

        times, total = self.design.data.n_times, each * self.count
        uniform = (
            qmc.Sobol(times, rng=rng).random_base2(int(np.ceil(np.log2(total))))[:total] + 2.0**-31
        )
        turn = rng.random(times) * unlinked
        # A draw is spread evenly over its node's cell, which on a finer grid adds no visible
        # variance.
        patterns = patterns_on(self.arrays, self.grid.finer(3 if self.grid.nodes < 500 else 1.5))
        starts, arguments = (
            patterns.family_start,
            [self.arguments(v) for v in self.spread_out(self.count)],
        )
        cuts = np.unique(
            np.searchsorted(
                starts,
                np.append(np.arange(0, starts[-1], BLOCK // (total * times) + 1), starts[-1]),
            )
        )
        for a, b in itertools.pairwise(cuts):
            part = patterns._replace(
                family_start=starts[a : b + 1],
                family_depth=patterns.family_depth[a:b],
                family_population=patterns.family_population[a:b],
            )
            population = np.repeat(part.family_population, np.diff(part.family_start))

            def draw(
                i: int, part: object = part, population: np.ndarray = population
            ) -> np.ndarray:
                own, given = uniform[i * each : (i + 1) * each], arguments[i]
                z = (
                    draw_on_grid(*kernel_arguments(given), part, own, turn)
                    - given["shift"][population, None]
                )
                for t, rho in enumerate(given["correlation"], 1):
                    onward = rho * z[..., t - 1] + np.sqrt(1 - rho**2) * ndtri(own[:, t])
                    z[..., t] = np.where(np.isnan(z[..., t]), onward, z[..., t])
                return given["mean"][population, None] + given["sd"][population, None] * z

            persons = np.flatnonzero(
                (self.cells.of_person >= starts[a]) & (self.cells.of_person < starts[b])
            )
            yield (
                persons,
                self.cells.of_person[persons] - starts[a],
                np.hstack(in_threads(draw, range(self.count))),
            )


class ByImportance(Integral):
    """Importance sampling from the guide of `likelihood.ratings`, which follows the parameters.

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
        self.pivot = pivot_weights(design, centre["discrimination"])
        plan = add_latents(Plan(design, False), float(self.implied.sd(centre).mean()))
        self.plan = anchored(plan, self.arguments(centre), np.random.default_rng(0), steps=12)

    @cached_property
    def owner(self) -> Matrix:
        """Which person each raw variable belongs to."""
        data = self.design.data
        raters = data.person[data.rating_start] if self.design.raters.random else np.zeros(0, int)
        return indicator(
            np.append(np.arange(data.seen.size) // data.n_times, raters), data.n_persons
        )

    def arguments(self, values: Values) -> Values:
        pivot = self.pivot @ values["threshold"]
        return {
            "alpha": np.ascontiguousarray(values["discrimination"]),
            "beta": values["threshold"] - pivot,
            "mean": self.implied.mean(values).ravel() - pivot,
            "factor": np.ascontiguousarray(self.implied.factor(values)),
            "offset": self.implied.offset(values),
            "spread": self.implied.spread(values),
            "pivot": pivot,
        }

    def points(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """An antithetic Latin hypercube of raw variables, and its log density by person."""
        shape = size // 2, len(self.plan.start)
        stratum = rng.permuted(np.broadcast_to(np.arange(size // 2)[:, None], shape), axis=0)
        half = ndtri((stratum + 1 - rng.random(shape)) / size) * (
            2 * rng.integers(2, size=shape) - 1
        )
        log_density = (-0.5 * half**2 - np.log(self.WIDTH)) @ self.owner
        return self.WIDTH * np.vstack([half, -half]), np.vstack([log_density, log_density])

    def estimate(self, values: Values, points: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        weights = (
            place_latents(self.plan, self.arguments(values), points[0]).log_density - points[1]
        )
        peak = weights.max(0)
        return peak + np.log(np.exp(weights - peak).mean(0))

    def log_likelihood(self, advance: Advance = lambda share: None) -> np.ndarray:
        rng, checks, persons = (
            np.random.default_rng(0),
            self.spread_out(24),
            self.design.data.n_persons,
        )

        def closely(task: tuple[Values, np.random.Generator]) -> list[np.ndarray]:
            return [self.estimate(task[0], self.points(128, task[1])) for _ in range(2)]

        checks *= -(-24 // len(checks))
        twice = np.array(in_threads(closely, zip(checks, rng.spawn(len(checks)), strict=True)))
        close, noise = (
            logsumexp(twice, 1) - np.log(2),
            np.mean(np.diff(twice, axis=1) ** 2, (0, 1)) / 4,
        )
        for size in self.SIZES:
            points = self.points(size, rng)
            gap = close - in_threads(partial(self.estimate, points=points), checks)
            left = gap.var(0, ddof=1)
            # Noise in the constants, and then the bias and noise that the rest adds to a criterion.
            rest = max(np.sum(left - noise), 0)
            self.error = float(
                np.sqrt(left.sum() / len(checks) + rest * close.var(0).mean()) + rest / 2
            )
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
        given, (raw, log_proposal) = self.arguments(values), self.points(8 * max(each, 4), rng)
        state = place_latents(self.plan, given, raw)
        weights = state.log_density - log_proposal
        below = np.exp(weights - weights.max(0)).cumsum(0)
        targets = (np.arange(each)[:, None] + rng.random(below.shape[1])) / each * below[-1]
        chosen = np.array([(below < target).sum(0) for target in targets])
        return (
            raw,
            state.trait.reshape(len(raw), *self.design.data.seen.shape) + given["pivot"],
            chosen,
        )

    def traits(self, each: int, rng: np.random.Generator, unlinked: bool = False) -> Blocks:
        persons = np.arange(self.design.data.n_persons)

        def draw(task: tuple[Values, np.random.Generator]) -> np.ndarray:
            _, proposed, chosen = self.resample(task[0], each, task[1])
            return proposed[chosen.T, persons[:, None]]

        yield (
            persons,
            persons,
            np.hstack(
                in_threads(
                    draw, zip(self.spread_out(self.count), rng.spawn(self.count), strict=True)
                )
            ),
        )

    def states(self, rng: np.random.Generator) -> States:
        for values in self.spread_out(self.count):
            (raw, _, chosen), given = self.resample(values, 1, rng), self.arguments(values)
            raw = raw[chosen[0, self.owner.indices], np.arange(raw.shape[1])]
            state = place_latents(self.plan, given, raw, pointwise=False)
            yield values, state.trait[0] + given["pivot"], state.location + given["pivot"]


def trait_array(
    source: Integral, each: int, rng: np.random.Generator, unlinked: bool = False
) -> np.ndarray:
    """All of `source.traits` at once, as draws x persons x occasions."""
    found = np.empty((each * source.count, *source.design.data.seen.shape), np.float32)
    for persons, rows, block in source.traits(each, rng, unlinked):
        found[:, persons] = block[rows].swapaxes(0, 1)
    return found
