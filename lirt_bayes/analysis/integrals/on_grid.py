"""Integration by quadrature, where the trait is a Markov chain."""

from functools import partial

import numpy as np
from scipy.special import ndtri

from lirt_bayes.analysis.integrals.base import CHUNK, Chunks, Integral
from lirt_bayes.design.design import Design
from lirt_bayes.design.patterns import group_patterns, some_bundles
from lirt_bayes.design.plan import flat
from lirt_bayes.errors import InputError, listing
from lirt_bayes.inference.grid import (
    WIDEST,
    Grid,
    kernel_arguments,
    pattern_log_likelihood,
    patterns_on,
    refine_at,
)
from lirt_bayes.likelihood.marginal import Patterns
from lirt_bayes.likelihood.smoothing import draw_on_grid
from lirt_bayes.machine import Advance
from lirt_bayes.results.implied import one_draw
from lirt_bayes.results.values import Values
from lirt_bayes.threads import in_threads


class OnGrid(Integral):
    def __init__(self, design: Design, draws: Values, grid: Grid | None) -> None:
        super().__init__(design, draws)
        self.cells = group_patterns(design)
        self.arrays = flat(self.cells.arrays | {"threshold_start": design.items.threshold_start})
        self.grid = grid or Grid(reach=6.0)
        tolerance = 1e-3 * design.data.n_persons if grid else 0.005
        for values in self.spread_out(12):
            given = self.arguments(values)
            if design.spec.regression:
                self._reach_everyone(given)
            self.grid, error = refine_at(self.arrays, self.grid, given, tolerance)
            self.error = max(self.error, error)

    def _reach_everyone(self, given: Values) -> None:
        """Widen the grid for any one person whose covariates contradict the responses."""
        while True:
            grids = self.grid, self.grid.wider(1.5)
            here, wider = (
                pattern_log_likelihood(patterns_on(self.arrays, g), given) for g in grids
            )
            gap = np.abs(wider - here)[self.cells.of_person]
            if gap.max() < 0.005:
                return
            if self.grid.reach > WIDEST:
                raise InputError(_contradiction(self.design, int(gap.argmax())))
            self.grid = grids[1]

    def arguments(self, values: Values) -> Values:
        means, cells = self.design.means, self.cells
        mean = self.implied.mean(values)
        sd = self.implied.sd(values)[self.design.covariance.kind[means.member]]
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
        patterns = patterns_on(self.arrays, self.grid)
        found = np.empty((self.count, self.design.data.n_persons))

        def fill(i: int) -> None:
            given = self.arguments(one_draw(self.draws, i))
            found[i] = pattern_log_likelihood(patterns, given)[self.cells.of_person]
            advance(i / self.count)

        in_threads(fill, range(self.count))
        return found

    def traits(self, each: int, rng: np.random.Generator, unlinked: bool = False) -> Chunks:
        from scipy.stats import qmc

        times, total = self.design.data.n_times, each * self.count
        sobol = qmc.Sobol(times, rng=rng).random_base2(int(np.ceil(np.log2(total))))
        uniform = (sobol[:total] + 2.0**-31).reshape(self.count, each, times)
        turn = rng.random(times) * unlinked
        # A draw is spread over its node's cell, which on a finer grid adds no visible variance.
        grid = self.grid.finer(3 if self.grid.nodes < 500 else 1.5)
        tasks = list(zip(map(self.arguments, self.spread_out(self.count)), uniform, strict=True))
        for bundles in some_bundles(self.arrays, CHUNK // (total * times) + 1):
            part, pattern = patterns_on(self.arrays | bundles, grid), self.cells.of_person
            first, stop = part.bundle_start[[0, -1]]
            persons = np.flatnonzero((pattern >= first) & (pattern < stop))
            draws = in_threads(partial(_draw, part, turn), tasks)
            yield persons, pattern[persons] - first, np.hstack(draws)


def _contradiction(design: Design, person: int) -> str:
    data = design.data
    own = (f"'{name}' {data.covariate(name).iloc[person]}" for name in design.spec.columns())
    return (
        f"The covariates of person {data.person_name(person)} ({listing(own)}) predict a trait too "
        "far from what the responses show. Correct them, or leave that person out."
    )


def _draw(patterns: Patterns, turn: np.ndarray, task: tuple[Values, np.ndarray]) -> np.ndarray:
    """Traits by pattern. After a person's last occasion they follow the Markov chain alone."""
    given, uniform = task
    population = np.repeat(patterns.bundle_population, np.diff(patterns.bundle_start))
    z = draw_on_grid(*kernel_arguments(given), patterns, uniform, turn)
    for t, rho in enumerate(given["correlation"], 1):
        onward = rho * z[..., t - 1] + np.sqrt(1 - rho**2) * ndtri(uniform[:, t])
        z[..., t] = np.where(np.isnan(z[..., t]), onward, z[..., t])
    return given["mean"][population, None] + given["sd"][population, None] * z
