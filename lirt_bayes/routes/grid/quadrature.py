"""Choosing the quadrature grid: as coarse as a comparison with finer and wider ones allows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lirt_bayes.routes.grid.graph import GridInputs, by_pattern
from lirt_bayes.routes.grid.kernel.layout import VECTOR, Patterns

# With several occasions the cost has a part that is quadratic in the nodes.
MOST_NODES = {False: 4096, True: 1024}
WIDEST = 16.0


@dataclass(frozen=True)
class Grid:
    """Evenly spaced nodes from -reach to reach standard deviations.

    The trapezoid rule converges exponentially for these smooth integrands, so agreement with a
    finer grid bounds the error.
    """

    nodes: int = 24
    reach: float = 5.0

    @property
    def step(self) -> float:
        return 2 * self.reach / (self.nodes - 1)

    @property
    def points(self) -> np.ndarray:
        return np.linspace(-self.reach, self.reach, self.nodes)

    def finer(self, factor: float) -> Self:
        return replace(self, nodes=VECTOR * int(np.ceil(self.nodes * factor / VECTOR)))

    def wider(self, margin: float) -> Self:
        """At the same step, so that the comparison shows the effect of reach alone."""
        added = VECTOR * int(np.ceil(2 * margin / self.step / VECTOR))
        return replace(self, nodes=self.nodes + added, reach=self.reach + added * self.step / 2)


def refine(
    patterns: Patterns, grid: Grid, inputs: GridInputs, tolerance: float
) -> tuple[Grid, float]:
    """The first grid from `grid` on that is accurate, and its error.

    That is the sum over persons of the absolute error in their log-likelihood.
    """
    most = MOST_NODES[len(inputs.correlation) > 0]
    while True:
        grids = grid, grid.finer(1.4), grid.wider(1.5)
        here, *others = (by_pattern(inputs, patterns._replace(grid=g.points)) for g in grids)
        coarse, narrow = (float(patterns.weight @ np.abs(x - here)) for x in others)
        error = coarse + narrow
        if not np.isfinite(error):
            # NaN would pass any comparison with a tolerance that asks whether it is exceeded.
            return grid, np.inf
        if error <= tolerance or grid.nodes >= most:
            return grid, error
        if narrow > coarse and grid.reach < WIDEST:
            grid = grid.wider(0.3 if error < 100 * tolerance else 1.0)
        else:
            grid = grid.finer(1.05 if error < 30 * tolerance else 1.3)
