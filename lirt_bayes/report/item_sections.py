"""The sections of a report on the items, and on the checks."""

import numpy as np
import pandas as pd

from lirt_bayes.analysis.checking.checks import Checks
from lirt_bayes.model.labels import label_table
from lirt_bayes.report import item_plots
from lirt_bayes.report.blocks import Block, picture, table
from lirt_bayes.report.course import estimated
from lirt_bayes.results.fit import Fit

# Five rows of panels fill a printed page. Beyond a few pages, only notable items are drawn.
_PER_FIGURE, _MOST_DRAWN = 20, 60
_MOST_SHIFTS, _MOST_THRESHOLDS, _MOST_TESTS = 20, 7, 10
_VERSION = ["item", "time", "given", "dif_group"]


def items_section(checks: Checks) -> list[Block]:
    fit, data = checks.fit, checks.fit.data
    caption = "Reliability and error of one occasion's responses. Model reliability is that of the "
    caption += "scores, which also use any other occasions, groups and covariates."
    of_splits = (
        ""
        if fit.design.items.versions.baseline.all()
        else ", with each split item's first parameters"
    )
    return [
        _parameters(fit),
        *_changes(fit),
        *(
            picture(item_plots.category_curves(fit, names), "The chance of each category.")
            for names in _drawn_items(checks)
        ),
        picture(item_plots.information(fit), f"Information{of_splits}."),
        picture(
            item_plots.wright_map(checks),
            "Wright map. Dots are thresholds, and any beyond the range shown are triangles.",
        ),
        table(checks.reliability.drop(columns=["time"] * (data.n_times == 1)), caption),
    ]


def checks_section(checks: Checks) -> list[Block]:
    data = checks.fit.data
    once = ["time"] * (data.n_times == 1)
    # With one item, its mean by sum score is the sum score itself.
    comparable = checks.replicates.are_comparable
    drawn = _drawn_items(checks) if len(data.items) > 1 and comparable else []
    caption = "Item means by sum score, against data simulated from the model."
    return [
        table(
            checks.items,
            "Item fit. Mean squares are 1 under the model. Infit is flagged outside 0.7 to 1.3, if "
            "that is beyond chance.",
            rest="lb.checks",
        ),
        *(picture(item_plots.item_means(checks, names), caption) for names in drawn),
        table(
            checks.structure.head(_MOST_TESTS),
            "The most significant tests of means, spreads and correlations that the model does not "
            "leave free. Size is in SDs for a mean, and a log ratio for a spread.",
        ),
        table(checks.clusters, "How alike persons are who share a value of a kept column."),
        table(checks.sharing, "How alike a person's residuals are within a facet's level."),
        table(checks.extremes, "The shares at an end of the scale on all occasions.", 3),
        table(
            checks.predictive.sort_values("z", key=abs, ascending=False)
            .drop(columns=once)
            .head(_MOST_TESTS * comparable),
            "The features of the sum score farthest from their prediction for new persons.",
        ),
        table(
            checks.q3.head(_MOST_TESTS),
            "The most significant residual correlations (Q3), within an occasion or across two.",
            other="With item",
        ),
        table(
            checks.categories.query("flag != ''"),
            "The categories that are flagged. A disordered one is nowhere the most likely answer.",
            rest="lb.checks",
            given=_deciding(checks.fit),
        ),
        table(
            checks.prior_sensitivity,
            "The largest shift, in posterior SDs, if a prior had twice its weight.",
        ),
    ]


def _parameters(fit: Fit) -> Block:
    """One row for each version of an item."""
    slopes, thresholds = fit.table("discrimination"), fit.table("threshold")
    items = fit.design.items
    means = fit.summarise(
        label_table(len(slopes)), lambda v: items.split(v["threshold"])["difficulty"]
    )
    rows = slopes.filter(_VERSION).assign(
        slope=_with_errors(slopes), difficulty=_with_errors(means)
    )
    meanings = "; for other items, ".join(dict.fromkeys(own.thresholds_are for own in items.types))
    caption = "The items' parameters, with standard errors. Difficulty is the mean threshold. "
    columns: list[str] = []
    if fit.data.max_score.max() > _MOST_THRESHOLDS:
        caption += "The thresholds are in parameters.csv."
    elif fit.data.max_score.max() > 1:
        same_codes = len(set(fit.data.categories)) == 1
        name = thresholds.between if same_codes else "Threshold " + thresholds.step.astype(str)
        cells = pd.Series(_with_errors(thresholds), [items.threshold_version, name])
        columns = list(dict.fromkeys(name))
        rows = rows.join(cells.unstack()[columns].set_axis(rows.index))
        caption += f"Thresholds: {meanings}."
    rows.attrs["right"] = ["slope", "difficulty", *columns]
    return table(rows, caption, verbatim=columns, rest="parameters.csv", given=_deciding(fit))


def _with_errors(rows: pd.DataFrame) -> list[str]:
    def cell(estimate: float, se: float) -> str:
        if np.isnan(estimate):
            return ""
        if np.isnan(se):
            return f"{estimate:z.2f}"
        return f"{estimate:z.2f} ({se:.2f})" if se > 1e-9 else f"{estimate:z.2f} (fixed)"

    return list(map(cell, rows.estimate, rows.se, strict=True))


def _deciding(fit: Fit) -> str:
    """The heading for the answer that an item's version depends on."""
    earlier = fit.spec.dependence and fit.data.n_times > 1 and not fit.spec.dependence_within
    return "Previous answer" if earlier else "Answer that it depends on"


def _changes(fit: Fit) -> list[Block]:
    blocks = []
    if not fit.design.items.versions.baseline.all():
        rows = estimated(fit.table("shift"))
        clearest = (rows.estimate / rows.se).abs().nlargest(_MOST_SHIFTS).index
        caption = "The clearest differences between an item's versions and its first one."
        blocks.append(table(rows.loc[clearest], caption, given=_deciding(fit)))
    if fit.design.trends:
        rows = fit.table("trend").drop(columns=["parameter", "ess_tail"], errors="ignore")
        blocks.append(table(rows, "How much harder items become in real time.", 3))
    return blocks


def _drawn_items(checks: Checks) -> list[list[str]]:
    """The items that get a panel, a figure's worth at a time."""
    data, versions = checks.fit.data, checks.fit.design.items.versions
    count = np.bincount(versions.item, minlength=len(data.items))
    notable = (count > 1) | (checks.items.flag != "")
    chosen = np.sort([i for i in np.argsort(~notable, kind="stable") if count[i]][:_MOST_DRAWN])
    return [
        [data.items[i] for i in chosen[a : a + _PER_FIGURE]]
        for a in range(0, len(chosen), _PER_FIGURE)
    ]
