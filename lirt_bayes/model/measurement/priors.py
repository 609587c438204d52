"""The items' free values: their priors, their scale and where they start."""

import numpy as np

from lirt_bayes.backend.arrays import Map
from lirt_bayes.model.component import WorkingScale
from lirt_bayes.model.free import Free
from lirt_bayes.model.linear import Matrix, indicator, nearest
from lirt_bayes.model.measurement.extremes import FAR_THRESHOLD
from lirt_bayes.model.measurement.graph import Gaps, ItemGraph
from lirt_bayes.model.measurement.items import Items
from lirt_bayes.model.measurement.shifts import shift_graph

# Where slopes are constrained to balance, the free values are contrasts of their logs.
_CONTRASTS = {"limits": (-8.0, 8.0)}


def item_graph(
    items: Items,
    scale: WorkingScale,
    centres: np.ndarray,
    slope: float,
    thresholds: np.ndarray,
    wide: bool,
) -> ItemGraph:
    """`centres` gives each version's mean trait from the mean's free coefficients.

    `slope` and `thresholds` are values to start from. A `wide` graph has gaps and shifts.
    """
    spec, versions, maps = items.spec, len(items.max_score), items.threshold_maps
    owner, gaps = items.owner(maps.own), _gaps(items, thresholds * slope)
    thresholds = thresholds - gaps.to_thresholds(np.exp(gaps.free.start) / slope)
    breadth, widening = np.ones(versions), 0.0
    centre = np.zeros((len(owner), 0))
    if "threshold" not in spec.priors:
        floor, flatness = spec.widening
        breadth, widening = np.sqrt(floor) * np.maximum(1, items.max_score / 6), flatness / floor
        centre = np.where(np.abs(centres) > 1e-12, centres, 0)[owner]
    scaled = thresholds / (breadth * np.sqrt(1 + widening / slope**2))[items.threshold_version]
    if "step" in spec.priors:
        step_width, step_start = Map.choosing(np.full(maps.steps.shape[1], -1), 1.0), thresholds
    else:
        step_width, step_start = _mean_of_sharers(items, maps.steps), scaled

    known_slope = items.known_log_slope + items.fixed_slope * np.log(scale.unit)
    origin = scale.origin * items.known[items.owners.level][items.threshold_version]
    known = (maps.known - origin) / scale.unit + FAR_THRESHOLD * items.aside
    answers = np.add.reduceat(items.counts, items.threshold_start[:-1] + np.arange(versions)) + 1
    return ItemGraph(
        slope=Free.of(
            spec,
            "discrimination",
            nearest(items.slope_map, np.full(versions, np.log(slope))),
            counts=items.slope_map.power(2).T @ answers / 2,
            **(_CONTRASTS if items.slopes_set_unit else {}),
        ),
        threshold=Free.of(
            spec,
            "threshold",
            nearest(maps.own, scaled),
            counts=4 * maps.own.power(2).T @ items.threshold_support,
        ),
        step=Free.of(
            spec,
            "step",
            nearest(maps.steps, step_start),
            counts=2 * maps.steps.power(2).T @ items.threshold_support,
        ),
        to_log_slopes=Map.of(items.slope_map, known_slope),
        to_thresholds=Map.of(maps.own, known),
        to_steps=Map.of(maps.steps),
        centre=Map.of(centre),
        breadth=breadth,
        widening=np.array(widening),
        threshold_width=Map.choosing(owner),
        step_width=step_width,
        gaps=gaps if wide else None,
        shifts=shift_graph(items, slope) if wide else None,
    )


def _gaps(items: Items, logits: np.ndarray) -> Gaps:
    """They start as far apart as these thresholds."""
    maps, below = items.threshold_maps, items.threshold_maps.gap_below
    members = indicator(below, maps.gaps.shape[1])
    start = nearest(members, np.diff(logits, prepend=0)).clip(0.01)
    inside = items.counts[np.arange(len(below)) + items.threshold_version]
    free = Free.of(items.spec, "threshold_gap", np.log(start), counts=members.T @ inside + 1)
    return Gaps(free, _mean_of_sharers(items, maps.gaps), Map.of(maps.gaps))


def _mean_of_sharers(items: Items, matrix: Matrix) -> Map:
    """For each free coordinate, the mean over the versions that have its shape."""
    shape = items.owners.shape
    members = indicator(shape, len(shape)).T.tocsr()[shape[items.owner(matrix)]]
    return Map.of(members / members.sum(1)[:, None])


def prior_remarks(items: Items) -> dict[str, str]:
    """What follows the default priors of thresholds and steps when they are printed."""
    replaced = set(items.spec.priors)
    if "threshold" in replaced:
        return {}
    widened = " x sqrt({} + {}/slope^2)".format(*items.spec.widening)
    if items.max_score.max() > 6:
        widened += " x max(1, steps/6)"
    remarks = {"threshold": f"{widened}, about the respondents' mean", "step": widened}
    return {name: text for name, text in remarks.items() if name not in replaced}
