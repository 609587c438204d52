"""Where the likelihood has no finite maximum, and why."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np

from lirt_bayes.errors import listing
from lirt_bayes.model.design import Design
from lirt_bayes.model.graph import Working
from lirt_bayes.model.labels import describe, pick
from lirt_bayes.model.measurement.extremes import one_sided
from lirt_bayes.spec.parameters import FLATTEST, STEEPEST

# On the log scale, from the typical rater.
_FAR_FACTOR = 4.0


@dataclass
class Causes:
    """Explanations in words, and the positions within each parameter that have no finite value."""

    texts: list[str] = field(default_factory=list)
    unbounded: dict[str, list[int]] = field(default_factory=dict)
    # Whether any of them enters the averages that give a balanced model its origin and unit.
    moves_scale: bool = False

    def mark(self, name: str, positions: np.ndarray | list[int], moves_scale: bool = True) -> None:
        self.moves_scale |= moves_scale and len(positions) > 0
        self.unbounded.setdefault(name, []).extend(int(i) for i in positions)


def empty_cells(design: Design) -> Causes:
    """Categories that nobody used, where a free parameter depends on them alone."""
    items, data, causes, cells = design.items, design.data, Causes(), []
    names = describe(items.versions.labels)
    (low, high), owners = items.score_range, items.owners

    @cache
    def pooled(by_shape: int, owner: int) -> np.ndarray:
        members = np.flatnonzero((owners.shape if by_shape else owners.level) == owner)
        return np.sum([items.category_counts(v) for v in members.tolist()], 0)

    for v in np.flatnonzero(~items.known & (not design.spec.invariance)).tolist():
        scale = data.categories[items.versions.item[v]]
        counts, of_shape = pooled(0, owners.level[v]), pooled(1, owners.shape[v])
        empty = counts == 0
        if counts.sum() not in (counts[low[v]], counts[high[v]]):
            # Shared steps need a category in some version only, and none if they are known.
            empty = (of_shape == 0) & ~items.known[owners.shape == owners.shape[v]].any()
            # An inner graded category merely has no width.
            empty[low[v] + 1 : high[v]] &= ~items.is_ordered[v]
        empty[: low[v]] = empty[high[v] + 1 :] = False
        if empty.any():
            cells.append(f"{listing(scale[k] for k in np.flatnonzero(empty))} for ({names[v]})")
            # Around an inner category, two thresholds go opposite ways and keep their mean.
            inner = not (empty[low[v]] or empty[high[v]])
            thresholds = items.threshold_start[v] + np.flatnonzero(empty[1:] | empty[:-1])
            causes.mark("threshold", thresholds, moves_scale=not inner)
            if (counts > 0).sum() == 1 and design.spec.discrimination == "free":
                causes.mark("discrimination", [v])
    if cells:
        causes.texts.append(
            f"Empty cell: nobody answered {'; '.join(cells[:5])}{' and more' * (len(cells) > 5)}."
        )
    if data.raters:
        raters = design.raters
        stuck = np.flatnonzero(
            one_sided(data, raters.of_rating[data.rating], 0 * data.max_score, data.max_score)
        )
        if len(stuck := stuck[raters.main_map.count_nonzero(axis=1)[stuck] > 0]):
            who = listing(describe(raters.severity_labels.iloc[stuck]))
            causes.texts.append(f"Only one extreme score was given by {who}.")
            causes.mark("severity", np.arange(len(raters.known)))
            if raters.drifts:
                causes.texts.append("Join rating times with 'rating_time_bins'.")
    for name, own in (
        ("rater_step", design.raters.steps),
        ("facet_step", design.raters.facet_steps),
    ):
        if own.unused:
            causes.texts.append(f"Empty cell: there is no score of {listing(own.unused, 5)}.")
            causes.mark(name, np.arange(len(own.support)))
    return causes


def set_aside_names(design: Design) -> dict[str, list[str]]:
    """The items, categories and raters that the design sets aside, where there are any."""
    items, data, (low, high) = design.items, design.data, design.items.score_range
    found: dict[str, list[str]] = {"items": [], "categories": []}
    for v in np.flatnonzero(items.versions.baseline):
        name, scale = data.items[items.versions.item[v]], data.categories[items.versions.item[v]]
        if items.idle[v]:
            found["items"].append(name)
        else:
            unused = scale[: low[v]] + scale[high[v] + 1 :]
            found["categories"] += [f"{code} for {name}" for code in unused]
    stuck = design.raters.rater[design.raters.aside != 0]
    found["raters"] = [str(data.raters[rater]) for rater in stuck]
    return {kind: names for kind, names in found.items() if names}


def runaways(design: Design, working: Working, causes: Causes) -> None:
    """Add the slopes, SDs and correlations that the search drove to the edge of their range."""
    items, alpha, own = design.items, working.items.alpha, working.trait.covariance
    every_sd = design.covariance.maps.sd(own.sd) if design.covariance.chains else np.ones(1)
    names, per_sd = np.array(describe(items.versions.labels)), alpha * every_sd.min()
    steep = np.flatnonzero(np.maximum(alpha, per_sd) > 0.9 * STEEPEST)
    flat = np.flatnonzero(np.minimum(alpha, alpha * every_sd.max()) < 1.1 * FLATTEST)
    steep, flat = (
        np.setdiff1d(v, causes.unbounded.get("discrimination", [])) for v in (steep, flat)
    )
    if len(steep):
        causes.texts.append(
            f"The slope of ({'), ('.join(names[steep][:5])}) goes to infinity: the trait predicts "
            "those answers without error."
        )
    if len(flat):
        causes.texts.append(
            f"The slope of ({'), ('.join(names[flat][:5])}) goes to 0. If that item runs against "
            "the others, list it in 'reverse'."
        )
        causes.mark("threshold", np.flatnonzero(np.isin(items.threshold_version, flat)))
    causes.mark("discrimination", np.append(steep, flat))
    for name in design.styles.factors:
        size = np.log(getattr(working.styles, name))
        size -= np.median(size)
        for sign, limit in ((1, "infinity"), (-1, "0")):
            if len(far := np.flatnonzero(sign * size > _FAR_FACTOR)):
                who = listing(pick(design.data.raters, far))
                causes.texts.append(f"The {name} of {who} goes to {limit}.")
                # The others' values are measured from the mean of all, and the steps against it.
                causes.mark(name, np.arange(len(size)), moves_scale=name == "rater_slope")
                causes.mark("threshold", np.arange(len(items.aside)), moves_scale=False)
    partials, sds = design.covariance.partial_labels, design.covariance.sd_labels
    edges = {
        design.trait.partial_parameter: (np.abs(own.partial) > 0.999, "1 in size", partials),
        "sd": (own.sd < 0.01, "0", sds),
    }
    for name, (at_edge, limit, labels) in edges.items():
        if at_edge.any():
            causes.texts.append(
                f"The trait's {name} ({listing(describe(labels[at_edge]))}) goes to {limit}."
            )
            causes.mark(name, np.flatnonzero(at_edge))
    if design.spec.group_sd and (own.sd < 0.01).any():
        causes.texts.append("Raise 'least_for_sd', or set group_sd = false.")
