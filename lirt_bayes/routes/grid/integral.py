"""Integration by quadrature, where the trait is a Markov chain."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from lirt_bayes.backend.arrays import floats
from lirt_bayes.errors import InputError, listing
from lirt_bayes.machine import Advance
from lirt_bayes.model.component import Values, one_draw, repeated
from lirt_bayes.model.design import Design
from lirt_bayes.model.graph import State, each_draw
from lirt_bayes.model.traits.trait_model import carried
from lirt_bayes.routes.grid.graph import GridInputs, by_pattern
from lirt_bayes.routes.grid.kernel.layout import Patterns
from lirt_bayes.routes.grid.kernel.smoothing import draw_on_grid
from lirt_bayes.routes.grid.patterns import group_patterns, some_bundles
from lirt_bayes.routes.grid.quadrature import WIDEST, Grid, refine
from lirt_bayes.routes.integral import CHUNK, Chunks, Integral
from lirt_bayes.threads import in_threads


class OnGrid(Integral):
    def __init__(self, design: Design, draws: Values, grid: Grid | None = None) -> None:
        """A given `grid` is kept if it is good enough for drawing traits."""
        super().__init__(design, draws)
        self.grid = grid or Grid(reach=6.0)
        self.observation = group_patterns(design, self.grid.points)
        tolerance = 1e-3 * design.data.n_persons if grid else 0.005
        for values in self.spread_out(12):
            inputs = self.observation.inputs(design.state(values))
            if design.spec.formulas:
                self._reach_everyone(inputs)
            self.grid, error = refine(self.observation.patterns, self.grid, inputs, tolerance)
            self.error = max(self.error, error)

    @classmethod
    def for_scores(
        cls,
        design: Design,
        draws: Callable[[int], Values],
        estimates: Values | None,
        info: dict[str, Any],
        rng: np.random.Generator,
    ) -> tuple[Values, Chunks]:
        persons = design.data.n_persons
        # Each set of parameters costs a pass over everyone, and with many persons they vary little.
        total, sets = 512 if persons > 20_000 else 2048, 32 if persons > 5000 else 128
        values = draws(sets) if estimates is None else repeated(estimates, 1)
        # On the fit's own grid, a person's score does not depend on who else is scored.
        source = cls(design, values, Grid(**info["grid"]).wider(1) if "grid" in info else None)
        return values, source.traits(total // source.count, rng)

    def log_likelihood(self, advance: Advance = lambda share: None) -> np.ndarray:
        patterns, own = self._on(self.grid), self.observation
        found = np.empty((self.count, self.design.data.n_persons))

        def fill(rows: np.ndarray) -> None:
            inputs = own.inputs(self.design.state(one_draw(self.draws, rows)))
            for i, one in zip(rows, each_draw(inputs, len(rows)), strict=True):
                found[i] = by_pattern(one, patterns)[own.of_person]
            advance(rows[-1] / self.count)

        in_threads(fill, self.runs())
        return found

    def _own_traits(self, each: int, rng: np.random.Generator, unlinked: bool) -> Chunks:
        from scipy.stats import qmc

        times, total = self.design.trait.positions, each * self.count
        sobol = qmc.Sobol(times, rng=rng).random_base2(int(np.ceil(np.log2(total))))
        uniform = (sobol[:total] + 2.0**-31).reshape(self.count, each, times)
        turn, pattern = rng.random(times) * unlinked, self.observation.of_person
        # A draw is spread over its node's cell, which on a finer grid adds no visible variance.
        grid = self.grid.finer(3 if self.grid.nodes < 500 else 1.5)
        tasks = list(zip(map(self.design.state, self.spread_out(self.count)), uniform, strict=True))
        for part in some_bundles(self._on(grid), CHUNK // (total * times) + 1):
            first, stop = part.bundle_start[[0, -1]]
            persons = np.flatnonzero((pattern >= first) & (pattern < stop))
            draws = in_threads(partial(self._draw, part, turn), tasks)
            yield persons, pattern[persons] - first, np.hstack(draws)

    def _on(self, grid: Grid) -> Patterns:
        return self.observation.patterns._replace(grid=grid.points)

    def _reach_everyone(self, inputs: GridInputs) -> None:
        """Widen the grid for any one person whose covariates contradict the responses."""
        while True:
            grids = self.grid, self.grid.wider(1.5)
            here, wider = (by_pattern(inputs, self._on(grid)) for grid in grids)
            gap = np.abs(wider - here)[self.observation.of_person]
            if gap.max() < 0.005:
                return
            if self.grid.reach > WIDEST:
                raise InputError(_contradiction(self.design, int(gap.argmax())))
            self.grid = grids[1]

    def _draw(
        self, patterns: Patterns, turn: np.ndarray, task: tuple[State, np.ndarray]
    ) -> np.ndarray:
        """Traits by pattern, outside any floor class.

        After a person's last occasion they follow the Markov chain alone.
        """
        state, uniform = task
        inputs, own = self.observation.inputs(state), self.observation
        z = draw_on_grid(*map(floats, inputs[:-1]), patterns, uniform, turn)
        for t, rho in enumerate(inputs.correlation, 1):
            onward = carried(z[..., t - 1], rho, ndtri(uniform[:, t]))
            z[..., t] = np.where(np.isnan(z[..., t]), onward, z[..., t])
        population = np.repeat(patterns.bundle_population, np.diff(patterns.bundle_start))
        mean, sd = (
            x.reshape(-1, 1, len(turn))
            for x in (state.mean, own.population_sd(state.covariance.sd))
        )
        return mean[population] + sd[population] * z


def _contradiction(design: Design, person: int) -> str:
    data = design.data
    own = (
        f"'{name}' {data.by_visit(name).iloc[person * data.n_times]}"
        for name in design.spec.columns()
    )
    return (
        f"The covariates of person {data.person_name(person)} ({listing(own)}) predict a trait too "
        "far from what the responses show. Correct them, or leave that person out."
    )
