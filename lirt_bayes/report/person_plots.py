"""Plots of the persons and their groups."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lirt_bayes.analysis.scoring.averaging import mean_entry
from lirt_bayes.analysis.scoring.groups import group_means, group_ranks
from lirt_bayes.analysis.scoring.scores import scores
from lirt_bayes.errors import InputError
from lirt_bayes.model.labels import position
from lirt_bayes.report.canvas import (
    COLOURS,
    DASHES,
    GREY,
    mark_occasions,
    panels,
    plain_text,
    shades,
    text,
)
from lirt_bayes.report.course import last_visits
from lirt_bayes.results.fit import Fit

_MOST_PERSONS, _MOST_NAMED = 1500, 40


@plain_text()
def growth(fit: Fit) -> Figure:
    """Each group's mean trait over time, with its 95% band."""
    data, groups = _repeated(fit).data, fit.design.means.groups
    places = data.time_values if data.ages is None else data.ages[data.seen]
    between = fit.design.means.course.times_to_draw(places, mean_entry(fit.design))
    x, smooth = places if between is None else between, between is not None
    table = group_means(fit, between)
    styles = [
        {"color": c, "ls": DASHES[i % 4], "marker": "" if smooth else "o", "ms": 4}
        for i, c in enumerate(shades(len(groups)))
    ]
    names = map(fit.spec.group_called, groups)
    legend = list(zip(names, styles, strict=True)) if 1 < len(groups) <= 20 else []
    x_label = text(data.called("time" if data.ages is None else "own_time"), 60)
    figure, (panel,) = panels([""], x_label, "Mean trait", height=2.3, legend=legend)
    for i, style in enumerate(styles):
        own = table.iloc[i * len(x) : (i + 1) * len(x)]
        panel.fill_between(x, own.lower, own.upper, color=style["color"], alpha=0.16, lw=0)
        panel.plot(x, own.estimate, **style)
    if data.ages is None:
        mark_occasions(panel, places, data.times)
    return figure


@plain_text()
def individual_change(fit: Fit, time: object = None, table: pd.DataFrame | None = None) -> Figure:
    """Each person's change from the first occasion to `time`, by default their own last.

    Only persons seen at both are shown. `table` is a result of `scores` to reuse.
    """
    data = _repeated(fit).data
    t = None if time is None else position(time, data.times, "occasion")
    table = scores(fit, progress=False) if table is None else table
    if t is None:
        own, y_label = last_visits(data, table), "Change by the last visit"
    else:
        own = table.iloc[t :: data.n_times][data.seen[:, 0] & data.seen[:, t]]
        y_label = f"Change by {text(data.when(data.times[t]))}"
    own = own.sort_values("change")
    rank = np.arange(1, len(own) + 1)[:: len(own) // _MOST_PERSONS + 1]
    own = own.iloc[rank - 1]
    kinds = {
        "Clearly down": (own.change_upper < 0, COLOURS[0]),
        "Interval holds 0": ((own.change_lower <= 0) & (own.change_upper >= 0), "#c4c4c4"),
        "Clearly up": (own.change_lower > 0, COLOURS[1]),
    }
    legend: list[tuple[str, dict]] = [
        ("Estimate", {"color": "black"}),
        *((name, {"color": colour, "lw": 4}) for name, (_, colour) in kinds.items()),
    ]
    figure, (panel,) = panels(
        [""], "Persons, in order of change", y_label, height=2.2, legend=legend
    )
    # One broken line is far quicker to draw than a line for each person.
    ends = np.column_stack([own.change_lower, own.change_upper, np.full(len(own), np.nan)])
    width = np.clip(300 / max(len(own), 1), 0.5, 2)
    for name, (kept, colour) in kinds.items():
        layer = 2 if name.startswith("Clearly") else 1
        panel.plot(rank[kept].repeat(3), ends[kept].ravel(), color=colour, lw=width, zorder=layer)
    panel.plot(rank, own.change, color="black", lw=1.2, zorder=3)
    panel.axhline(0, color=GREY, lw=0.7)
    return figure


@plain_text()
def ranking(fit: Fit, time: object = None) -> Figure:
    """The groups' means at one occasion with 95% intervals, beside the chance of each rank."""
    table = group_ranks(fit, time)
    rows, named = np.arange(len(table)), len(table) <= _MOST_NAMED
    left = 0.3 + 0.07 * min(max(len(str(name)) for name in table.group), 24) * named
    height = float(np.clip(0.2 * len(table), 0.8, 0.2 * _MOST_NAMED))
    titles = "Mean trait, with 95% interval", "Chance of each rank, from first to last"
    figure, (means, ranks) = panels(titles, "", "", height=height, left=left, gap=0.2)
    means.hlines(rows, table.lower, table.upper, color=COLOURS[0], lw=1.2)
    means.plot(table.estimate, rows, "o", color="black", ms=3.5)
    means.set_yticks(rows[: len(rows) * named], [text(x, 24) for x in table.group if named])
    chance = table.loc[:, "p_rank_1":].to_numpy()
    row, rank = np.nonzero(chance > 0.002)
    ranks.scatter(
        rank + 1,
        row,
        s=min(110, 20000 / len(rows) ** 1.5) * chance[row, rank],
        color=COLOURS[0],
        lw=0,
    )
    ranks.set(yticks=[], xticks=(rows + 1)[:: len(rows) // 13 + 1], xlim=(0.5, len(rows) + 0.5))
    for panel in (means, ranks):
        panel.set_ylim(len(rows) - 0.5, -0.5)
    return figure


def _repeated(fit: Fit) -> Fit:
    if fit.data.n_times < 2:
        raise InputError("This plot needs two or more occasions.")
    return fit
