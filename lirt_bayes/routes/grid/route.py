"""The route that sums over the trait, and so leaves only the parameters to sample or maximise."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from lirt_bayes.backend.arrays import Array, floats
from lirt_bayes.backend.settings import Settings
from lirt_bayes.machine import Advance
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design
from lirt_bayes.model.graph import State
from lirt_bayes.routes.compiled import MOST_WHITENED, CompiledRoute
from lirt_bayes.routes.graph import Graph
from lirt_bayes.routes.grid.graph import OnPatterns, by_pattern
from lirt_bayes.routes.grid.integral import OnGrid
from lirt_bayes.routes.grid.patterns import group_patterns, some_bundles
from lirt_bayes.routes.grid.quadrature import MOST_NODES, Grid, refine
from lirt_bayes.routes.marginal import MarginalRoute, Top
from lirt_bayes.routes.optimise import (
    Objective,
    along_the_ridge,
    climb,
    information,
    summed,
    whitening,
)
from lirt_bayes.routes.route import Draws
from lirt_bayes.routes.walls import around_walls
from lirt_bayes.threads import cores

# The summed absolute error in persons' log-likelihoods that is allowed well out in the posterior.
GRID_TOLERANCE = 0.03
# From this many patterns on, an evaluation outweighs handing it to threads.
_LARGE = 3000
# From this many parameters on, their differences are worth handing to threads.
_MANY = 300


@dataclass(frozen=True)
class GridRoute(CompiledRoute, MarginalRoute):
    name = "integrated"
    tolerance, negligible = 1e-3, 1e-14

    observation: OnPatterns
    grid: Grid

    @classmethod
    def of(cls, design: Design) -> Self:
        grid = Grid()
        return cls(
            design, design.model(pooled=False, lean=True), group_patterns(design, grid.points), grid
        )

    @property
    def graph(self) -> Graph:
        return Graph(self.model, self.observation)

    def on(self, grid: Grid) -> Self:
        if grid == self.grid:
            return self
        return replace(self._with_patterns(grid=grid.points), grid=grid)

    def by_person(self, x: np.ndarray) -> np.ndarray:
        own = self.observation
        return by_pattern(own.inputs(self.state(x)), own.patterns)[own.of_person]

    def weighted(self, weights: np.ndarray) -> Self:
        return self._with_patterns(weight=floats(np.bincount(self.observation.of_person, weights)))

    def refined(self, points: Sequence[np.ndarray], tolerance: float) -> tuple[Self, float]:
        """On the first grid from its own on that is accurate at all these points, and its error."""
        grid, worst, own = self.grid, 0.0, self.observation
        for x in points:
            grid, error = refine(own.patterns, grid, own.inputs(self.state(x)), tolerance)
            worst = max(worst, error)
        return self.on(grid), worst

    def info(self) -> dict[str, Any]:
        return super().info() | {"grid": asdict(self.grid)}

    def usual_settings(self) -> Settings:
        # An unused category's wall is softened by the coordinates, but is still there.
        return Settings(0.85 if self.design.items.counts.all() else 0.93, draws=500)

    def tuned(self, advance: Advance = lambda share: None) -> Self:
        x, scale = self.layout.start, self.design.data.n_persons**-0.5
        route = self.refined([x], 10 * GRID_TOLERANCE)[0]
        for _ in range(10):
            density = route.density()
            x = climb(density, x, scale, tolerance=0.01)
            used, route = route.grid, route.refined([x], GRID_TOLERANCE)[0]
            if route.grid.nodes < 1.2 * used.nodes:
                break
        basis = whitening(information(density, x, min(len(x), MOST_WHITENED)), least=0.25)
        coordinates = around_walls(route, x, along_the_ridge(density, x, basis))
        # Wider than the curvature says, since a posterior's tails are.
        around = np.tile(x, (1000, 1))
        noise = 1.3 * np.random.default_rng(0).standard_normal((len(around), len(basis)))
        around[:, : len(basis)] = coordinates.values(noise)
        route = route.refined(self._straining(around), GRID_TOLERANCE)[0]
        return replace(route, mode=x, coordinates=coordinates)

    def _straining(self, x: np.ndarray) -> list[np.ndarray]:
        """Of these points, two ordinary ones and those far enough out to need the finest grids."""
        strains = [
            np.abs(x[:, self.layout[free]]).max(1, initial=0)
            for free in (self.model.items.slope, self.model.trait.sd, self.model.trait.partial)
        ]
        rows = [np.argsort(strain)[int(0.99 * len(x))] for strain in strains] + [0, len(x) // 2]
        return list(x[rows])

    def verified(self, draws: Draws) -> tuple[Self, list[str]]:
        """Check the grid at the draws that strain it most, and refine it if it fails there."""
        points = self._straining(draws.x.reshape(-1, draws.x.shape[-1]))
        route, error = self.refined(points, 5 * GRID_TOLERANCE)
        if route is self and error < 1:
            return self, []
        if route is not self:
            route = route.refined(points, GRID_TOLERANCE)[0]
        return route, [
            "No grid was accurate over the whole posterior. Sample with integrate=False."
        ]

    def maximised(
        self, x: np.ndarray, near: MarginalRoute | None, tolerance: float, advance: Advance
    ) -> Top:
        if isinstance(near, GridRoute):
            better, first = self.on(near.grid), 1
        else:
            loosely = 1e-4 * self.design.data.n_persons
            better, first = self.on(Grid(reach=6.0)).refined([x], loosely)[0], 0
        for attempt in range(first, 12):
            route, objective = better, better.objective()
            x = climb(objective, x, self.rough_errors, self.limits, 1e-3 if attempt else 0.05)
            advance(1 - 0.7 ** (attempt + 1))
            better, error = route._for_maximum(x)
            if attempt and better is route:
                break
        return Top(route, x, objective(x)[0], error)

    def for_curvature(self) -> Self:
        return self

    def curvature(self, x: np.ndarray) -> np.ndarray:
        return information(self.density(prior=False), x, threads=self._is_large or len(x) >= _MANY)

    def symbolic(self, state: State) -> Array:
        return self.observation.by_person(state)

    def _for_maximum(self, x: np.ndarray) -> tuple[Self, float]:
        """This very route if it is accurate at x, or else a better one; and the error."""
        route, error = self.refined([x], self.tolerance)
        # A grid that cannot resolve the step between occasions reads any high correlation as 1.
        rho, grid = np.abs(self.working(x).trait.covariance.partial).max(initial=0), route.grid
        if grid.step > 1.2 * np.sqrt(1 - rho**2) and grid.nodes < MOST_NODES[True]:
            route = route.on(grid.finer(1.5))
        return route, error

    def integral(self, draws: Values) -> OnGrid:
        """Good enough for drawing traits."""
        return OnGrid(self.design, draws, self.grid)

    def accuracy(self, error: float) -> str:
        grid = f"its {self.grid.nodes}-point grid"
        return f"{grid} agrees with finer and wider ones to {max(error, 1e-4):.4f}"

    def inaccuracy(self, error: float) -> list[str]:
        if error < 10 * self.tolerance:
            return []
        return [f"The finest grid still errs by {error:.2g}. Sample with NUTS."]

    @property
    def _is_large(self) -> bool:
        return len(self.observation.patterns.weight) >= _LARGE

    def objective(self) -> Objective:
        """The log-likelihood, with large data shared out among the cores."""
        patterns = self.observation.patterns
        if not self._is_large:
            return self.density(prior=False)
        shares = some_bundles(patterns, len(patterns.weight) // cores() + 1)
        return summed(
            [self._with_patterns(**share._asdict()).density(prior=False) for share in shares]
        )

    def _with_patterns(self, **changes: np.ndarray) -> Self:
        own = self.observation
        return replace(self, observation=replace(own, patterns=own.patterns._replace(**changes)))
