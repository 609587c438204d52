"""The items' free values: their priors, their scale and where they start."""

import numpy as np

from lirt_bayes.backend.arrays import Map
from lirt_bayes.model.component import WorkingScale
from lirt_bayes.model.free import Free
from lirt_bayes.model.linear import nearest
from lirt_bayes.model.measurement.extremes import FAR_THRESHOLD
from lirt_bayes.model.measurement.graph import ItemGraph
from lirt_bayes.model.measurement.items import Items

# Where slopes are constrained to balance, the free values are contrasts of their logs.
_CONTRASTS = {"limits": (-8.0, 8.0)}


def item_graph(
    items: Items, scale: WorkingScale, centres: np.ndarray, slope: float, thresholds: np.ndarray
) -> ItemGraph:
    """`centres` gives each version's mean trait from the mean's free coefficients.

    `slope` and `thresholds` are values to start from.
    """
    spec, versions = items.spec, len(items.max_score)
    breadth, widening = np.ones(versions), 0.0
    centre = np.zeros((len(items.threshold_owner), 0))
    if "threshold" not in spec.priors:
        floor, flatness = spec.widening
        breadth, widening = np.sqrt(floor) * np.maximum(1, items.max_score / 6), flatness / floor
        centre = np.where(np.abs(centres) > 1e-12, centres, 0)[items.threshold_owner]
    scaled = thresholds / (breadth * np.sqrt(1 + widening / slope**2))[items.threshold_version]
    steps = items.step_map.shape[1]
    if "step" in spec.priors:
        step_width, step_start = Map.of(np.zeros((steps, versions)), 1.0), thresholds
    else:
        step_width, step_start = Map.of(np.full((steps, versions), 1 / versions)), scaled

    known_slope = items.known_log_slope + items.fixed_slope * np.log(scale.unit)
    origin = scale.origin * items.known[items.threshold_version]
    known = (items.known_threshold - origin) / scale.unit + FAR_THRESHOLD * items.aside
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
            nearest(items.threshold_map, scaled),
            counts=4 * items.threshold_map.power(2).T @ items.threshold_support,
        ),
        step=Free.of(
            spec,
            "step",
            nearest(items.step_map, step_start),
            counts=2 * items.step_map.power(2).T @ items.threshold_support,
        ),
        to_log_slopes=Map.of(items.slope_map, known_slope),
        to_thresholds=Map.of(items.threshold_map, known),
        to_steps=Map.of(items.step_map),
        centre=Map.of(centre),
        breadth=breadth,
        widening=np.array(widening),
        threshold_width=Map.choosing(items.threshold_owner),
        step_width=step_width,
    )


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
