"""The search for the maximum of a marginal likelihood."""

from dataclasses import dataclass

import numpy as np

from lirt_bayes.inference.boundaries import Causes, empty_cells, runaways
from lirt_bayes.machine import Advance
from lirt_bayes.model.linear import nearest
from lirt_bayes.routes.marginal import SHARE_OF_GAIN, Known, MarginalRoute


@dataclass(frozen=True)
class Maximum:
    """`error` is that of integrating the latent variables out, and `gain` is for a test."""

    route: MarginalRoute
    x: np.ndarray
    log_likelihood: float
    error: float
    causes: Causes
    gain: float = 0.0

    @property
    def inexact(self) -> list[str]:
        """A complaint about that error, if there is one."""
        return (
            [] if self.error < 2 * SHARE_OF_GAIN * self.gain else self.route.inaccuracy(self.error)
        )


def maximise(
    route: MarginalRoute,
    advance: Advance = lambda share: None,
    near: Maximum | None = None,
    tested: bool = False,
) -> Maximum:
    """`near` is the maximum of a model with fewer splits or terms, to start from.

    With `tested`, only the gain over that maximum is wanted.
    """
    causes, start = empty_cells(route.design), route.layout.start
    known = Known(to_beat=near.log_likelihood if near and tested else None)
    # A search that starts at a limit can stay there, although this model's maximum is finite.
    if near and not near.causes.texts:
        start, known = _carried_over(near, route), known._replace(route=near.route)
    top = route.maximised(np.clip(start, *route.limits), known, advance)
    runaways(route.design, top.route.working(top.x), causes)
    gain = 0.0 if known.to_beat is None else top.log_likelihood - known.to_beat
    return Maximum(*top, causes, gain)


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
    thresholds = before.threshold_map @ earlier[graph.threshold.name]
    same = items.same_steps(before.threshold_start[source])
    start[route.layout[graph.slope]] = nearest(items.slope_map, log_slopes[source])
    start[route.layout[graph.threshold]] = nearest(items.threshold_map, thresholds[same])
    return start
