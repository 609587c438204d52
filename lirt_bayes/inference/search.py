"""The search for the maximum of a marginal likelihood."""

from dataclasses import dataclass

import numpy as np

from lirt_bayes.inference.boundaries import Causes, empty_cells, runaways
from lirt_bayes.machine import Advance
from lirt_bayes.model.linear import nearest
from lirt_bayes.routes.marginal import MarginalRoute


@dataclass(frozen=True)
class Maximum:
    """`error` is that of integrating the latent variables out, and `tolerance` what it may be."""

    route: MarginalRoute
    x: np.ndarray
    log_likelihood: float
    error: float
    causes: Causes
    tolerance: float

    @property
    def inexact(self) -> list[str]:
        """A complaint about that error, if there is one."""
        return [] if self.error <= self.tolerance else self.route.inaccuracy(self.error)


def maximise(
    route: MarginalRoute,
    advance: Advance = lambda share: None,
    near: Maximum | None = None,
    tolerance: float = 0.0,
) -> Maximum:
    """`near` is the maximum of a model with fewer splits or terms, to start from.

    The log-likelihood may err by the `tolerance`, or by the route's own if that is larger.
    """
    causes, start = empty_cells(route.design), route.layout.start
    tolerance = max(tolerance, route.tolerance)
    # A search that starts at a limit can stay there, although this model's maximum is finite.
    if near and near.causes.texts:
        near = None
    if near:
        start = _carried_over(near, route)
    top = route.maximised(
        np.clip(start, *route.limits), near.route if near else None, tolerance, advance
    )
    runaways(route.design, top.route.working(top.x), causes)
    return Maximum(*top, causes, tolerance)


def _carried_over(near: Maximum, route: MarginalRoute) -> np.ndarray:
    """A start where each new version is like its item."""
    old, start = near.route, route.layout.start
    earlier = {free.name: near.x[old.layout[free]] for free in old.layout.vectors}
    for free in route.layout.vectors:
        if len(earlier.get(free.name, ())) == len(free) > 0:
            # An SD that starts at 0 has no gradient by which to leave it.
            kept = (np.abs(earlier[free.name]) > np.abs(free.start) / 4) | (not free.is_signed)
            start[route.layout[free]] = np.where(kept, earlier[free.name], free.start)
    before, items, graph = old.design.items, route.design.items, route.model.items
    source = items.versions.counterparts(before.versions)
    log_slopes = before.slope_map @ earlier[graph.slope.name]
    thresholds = before.threshold_maps.own @ earlier[graph.threshold.name]
    same = items.same_steps(before.threshold_start[source])
    start[route.layout[graph.slope]] = nearest(items.slope_map, log_slopes[source])
    start[route.layout[graph.threshold]] = nearest(items.threshold_maps.own, thresholds[same])
    if graph.gaps and len(graph.gaps.free):
        new, old_gap = items.threshold_maps.gap_below, before.threshold_maps.gap_below[same]
        both = (new >= 0) & (old_gap >= 0)
        start[route.layout[graph.gaps.free]][new[both]] = earlier[graph.gaps.free.name][
            old_gap[both]
        ]
    return start
