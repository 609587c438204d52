"""Where the likelihood has no finite maximum, and why."""

from dataclasses import dataclass, field

import numpy as np

from lirt_bayes.design.design import Design
from lirt_bayes.design.labels import describe
from lirt_bayes.design.plan import Plan
from lirt_bayes.errors import listing
from lirt_bayes.results.values import Values

# Slopes per trait SD. At the upper limit an item's curves are steps, for any practical purpose.
FLATTEST, STEEPEST = 0.01, 40.0
_LIMITS = {"threshold": 60.0, "step": 200.0, "coefficient": 200.0, "sd": 5.0, "correlation": 8.5}


@dataclass
class Causes:
    """Explanations in words, and the positions within each parameter that have no finite value."""

    texts: list[str] = field(default_factory=list)
    unbounded: dict[str, list[int]] = field(default_factory=dict)

    def mark(self, name: str, positions: np.ndarray | list[int]) -> None:
        self.unbounded.setdefault(name, []).extend(int(i) for i in positions)


def search_limits(plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on the free values, so that a search for a maximum at infinity comes to an end."""
    upper = np.concatenate(
        [np.full(len(b.start), _LIMITS.get(k, 0.0)) for k, b in plan.blocks.items()]
    )
    lower = -upper
    # Where slopes are constrained to balance, the free values are contrasts of their logs.
    balanced = (plan.design.items.slope_map.data < 0).any()
    limits = (-8.0, 8.0) if balanced else np.log([FLATTEST, STEEPEST])
    lower[plan.slices["slope"]], upper[plan.slices["slope"]] = limits
    return lower, upper


def empty_cells(design: Design) -> Causes:
    """Categories that nobody used, where a free parameter depends on them alone."""
    items, data, causes, cells = design.items, design.data, Causes(), []
    names = describe(items.versions.labels)
    shared = design.spec.steps == "shared"
    for v in np.flatnonzero(~items.held).tolist():
        counts, scale = items.category_counts(v), data.categories[items.versions.item[v]]
        empty = counts == 0
        if shared and counts.sum() not in (counts[0], counts[-1]):
            # Shared steps need a category in some item only, and none if they are known.
            empty &= (items.counts.reshape(len(names), -1).sum(0) == 0) & ~items.held.any()
        if empty.any():
            cells.append(f"{listing(scale[k] for k in np.flatnonzero(empty))} for ({names[v]})")
            causes.mark("threshold", items.first[v] + np.flatnonzero(empty[1:] | empty[:-1]))
            if (counts > 0).sum() == 1 and design.spec.discrimination == "free":
                causes.mark("discrimination", [v])
    if cells:
        causes.texts.append(
            f"Empty cell: nobody answered {'; '.join(cells[:5])}{' and more' * (len(cells) > 5)}."
        )
    extreme = [data.score == 0, data.score == data.top[data.item]]
    seat = design.raters.seat[design.raters.condition][data.rating]
    for at_end in extreme if data.raters else []:
        stuck = np.flatnonzero(np.bincount(seat, ~at_end) == 0).tolist()
        stuck = [s for s in stuck if design.raters.main_map[[s]].nnz]
        if stuck:
            who = listing(describe(design.raters.labels.iloc[stuck]))
            causes.texts.append(f"Only one extreme score was given by {who}.")
            causes.mark("severity", np.arange(len(design.raters.known)))
    return causes


def runaways(design: Design, outputs: Values, causes: Causes) -> None:
    """Add the slopes, SDs and correlations that the search drove to the edge of their range."""
    items, alpha = design.items, outputs["alpha"]
    names, per_sd = np.array(describe(items.versions.labels)), alpha * outputs["scale"].min()
    steep = np.flatnonzero(np.maximum(alpha, per_sd) > 0.9 * STEEPEST)
    flat = np.flatnonzero(np.minimum(alpha, alpha * outputs["scale"].max()) < 1.1 * FLATTEST)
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
    partials, sds = design.covariance.partial_labels, design.covariance.sd_labels
    edges = {
        "correlation": (np.abs(outputs["correlation"]) > 0.999, "1 in size", partials),
        "sd": (outputs["sd"] < 0.01, "0", sds),
    }
    for name, (at_edge, limit, labels) in edges.items():
        if at_edge.any():
            causes.texts.append(
                f"The trait's {name} ({listing(describe(labels[at_edge]))}) goes to {limit}."
            )
            causes.mark(name, np.flatnonzero(at_edge))
