"""The search for the maximum of a marginal likelihood."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from lirt_bayes.inference.boundaries import Causes, empty_cells, runaways
from lirt_bayes.machine import Advance
from lirt_bayes.model.linear import nearest
from lirt_bayes.routes.choice import MarginalRoute
from lirt_bayes.routes.optimise import climb
from lirt_bayes.threads import cores

# In log-likelihood units, for the quadrature error and for the distance to the maximum.
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Maximum:
    """`error` is that of integrating the latent variables out."""

    route: MarginalRoute
    x: np.ndarray
    log_likelihood: float
    error: float
    causes: Causes

    @property
    def inexact(self) -> list[str]:
        """A complaint about that error, if there is one."""
        return self.route.inaccuracy(self.error, TOLERANCE)


def search_limits(route: MarginalRoute) -> tuple[np.ndarray, np.ndarray]:
    return route.layout.each(lambda free: free.limits[0]), route.layout.each(
        lambda free: free.limits[1]
    )


def maximise(
    route: MarginalRoute, advance: Advance = lambda share: None, near: Maximum | None = None
) -> Maximum:
    """Climb and refine the integration in turn, until it is accurate at the maximum.

    `near` is the maximum of a model that splits fewer items, to start from.
    """
    limits, causes = search_limits(route), empty_cells(route.design)
    # A search that starts at a limit can stay there, although this model's maximum is finite.
    if near and not near.causes.texts:
        x, first = np.clip(_carried_over(near, route), *limits), 1
        better = route.for_search(x, near.route)
    else:
        x, first = np.clip(route.layout.start, *limits), 0
        better = route.for_search(x)
    scale = route.layout.each(lambda free: free.counts) ** -0.5
    with ThreadPoolExecutor(cores()) as pool:
        for attempt in range(first, 12):
            route = better
            objective = route.objective(pool)
            x = climb(objective, x, scale, limits, tolerance=1e-3 if attempt else 0.05)
            advance(1 - 0.7 ** (attempt + 1))
            better, error = route.for_maximum(x, TOLERANCE)
            if attempt and better is route:
                break
        runaways(route.design, route.working(x), causes)
        return Maximum(route, x, objective(x)[0], error, causes)


def _carried_over(near: Maximum, route: MarginalRoute) -> np.ndarray:
    """A start where each new version is like its item."""
    old, start = near.route, route.layout.start
    earlier = {free.name: near.x[old.layout[free]] for free in old.layout.vectors}
    for free in route.layout.vectors:
        if len(earlier.get(free.name, ())) == len(free) > 0:
            start[route.layout[free]] = earlier[free.name]
    before, items, graph = old.design.items, route.design.items, route.model.items
    source = items.versions.counterparts(before.versions)
    log_slopes = before.slope_map @ earlier[graph.slope.name]
    thresholds = before.threshold_map @ earlier[graph.threshold.name]
    same = items.same_steps(before.threshold_start[source])
    start[route.layout[graph.slope]] = nearest(items.slope_map, log_slopes[source])
    start[route.layout[graph.threshold]] = nearest(items.threshold_map, thresholds[same])
    return start
