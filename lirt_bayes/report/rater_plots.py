"""Plots of the raters."""

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy import sparse

from lirt_bayes.analysis.raters.report import rater_report
from lirt_bayes.model.linear import indicator
from lirt_bayes.report.canvas import COLOURS, DASHES, GREY, mark_occasions, panels, plain_text, text
from lirt_bayes.results.fit import Fit

_MOST_NAMED, _MOST_IN_NETWORK, _MOST_LINKS = 40, 400, 3000
# Each panel's title, with its column and the power that it is raised to.
type Measures = dict[str, tuple[str, int]]


@plain_text()
def severity(fit: Fit) -> Figure:
    """The mean and the variance of each rater's severity: over time, or else with intervals."""
    seats, measures = rater_report(fit).by_time, {"Mean severity": ("severity", 1)}
    if fit.design.raters.random:
        measures["Variance of severity"] = "severity_sd", 2
    return _over_time(fit, seats, measures) if "time" in seats else _in_order(seats, measures)


def _in_order(seats: pd.DataFrame, measures: Measures) -> Figure:
    seats, named = seats.sort_values("severity"), len(seats) <= _MOST_NAMED
    rank = np.arange(1, len(seats) + 1)
    height = max(0.15 * len(seats), 1.2) if named else 3.2
    left = 0.45 + 0.065 * min(max(len(str(name)) for name in seats.rater), 20) if named else 0.7
    labels = "Estimate and 95% interval", "Raters, in order of severity"
    figure, axes = panels(list(measures), *labels, height=height, left=left)
    for panel, (name, power) in zip(axes, measures.values(), strict=True):
        lower, upper = seats[f"{name}_lower"] ** power, seats[f"{name}_upper"] ** power
        panel.hlines(rank, lower, upper, color=COLOURS[0], lw=1 if named else 0.5)
        panel.plot(seats[name] ** power, rank, "o", color="black", ms=3 if named else 1.2)
        if named:
            panel.set_yticks(
                rank, [text(who, 20) if panel is axes[0] else "" for who in seats.rater]
            )
    axes[0].axvline(0, color=GREY, lw=0.7)
    return figure


def _over_time(fit: Fit, seats: pd.DataFrame, measures: Measures) -> Figure:
    data, raters, few = fit.data, fit.design.raters, len(fit.data.raters) <= 20
    styles = [
        {"color": COLOURS[i % 7], "ls": DASHES[i // 7], "marker": "os^"[i // 7], "ms": 3, "lw": 1}
        if few
        else {"color": GREY, "lw": 0.5, "marker": ".", "ms": 2}
        for i in range(len(data.raters))
    ]
    legend = list(zip(data.raters, styles, strict=True)) if few else []
    figure, axes = panels(list(measures), "Occasion", "", height=2.5, left=0.5, legend=legend)
    for panel, (name, power) in zip(axes, measures.values(), strict=True):
        for i, style in enumerate(styles):
            own = raters.rater == i
            panel.plot(data.time_values[raters.time[own]], seats[name][own] ** power, **style)
        mark_occasions(panel, data.time_values, data.times)
    return figure


@plain_text()
def rater_network(fit: Fit) -> Figure:
    """Raters joined by the persons they share. With very many raters, the busiest are shown."""
    rater_report(fit)
    data, lead = fit.data, fit.data.rating_start
    by_rater = indicator(data.rater[lead], len(data.raters))
    rated = (by_rater.T @ indicator(data.person[lead], data.n_persons) > 0).astype(float)
    load = rated.sum(1)
    shown = np.sort(np.argsort(-load, kind="stable")[:_MOST_IN_NETWORK])
    shared = sparse.csr_array(rated[shown] @ rated[shown].T).toarray()
    # Around the circle by the graph's second eigenvector, which puts close colleagues side by side.
    _, vectors = np.linalg.eigh(np.diag(shared.sum(1)) - shared)
    order = np.argsort(vectors[:, min(1, len(shown) - 1)])
    angle = 2 * np.pi * np.argsort(order) / len(shown)
    place = np.column_stack([np.cos(angle), np.sin(angle)])
    a, b = np.nonzero(np.triu(shared, 1))
    strongest = np.argsort(shared[a, b])[-_MOST_LINKS:]
    a, b = a[strongest], b[strongest]
    weight = shared[a, b] / shared[a, b].max(initial=1)
    figure, (panel,) = panels([""], "", "", height=3.8, left=0.15)
    links, opacity = list(np.stack([place[a], place[b]], 1)), 0.45 if len(a) < 300 else 0.12
    lines = LineCollection(links, colors=COLOURS[0], lw=0.2 + 1.4 * weight, alpha=opacity)
    panel.add_collection(lines)
    sizes = min(2500 / len(shown), 90) * (0.2 + load[shown] / load.max())
    panel.scatter(*place.T, s=sizes, color="black", zorder=2, lw=0)
    for i, (x, y) in enumerate(place if len(shown) <= 60 else []):
        turn = np.degrees(angle[i]) + 180 * (x < 0)
        panel.text(
            1.08 * x,
            1.08 * y,
            text(data.raters[shown[i]], 12),
            fontsize=7.5,
            rotation=turn,
            rotation_mode="anchor",
            va="center",
            ha="right" if x < 0 else "left",
        )
    panel.set(xlim=(-1.35, 1.35), ylim=(-1.3, 1.3), aspect="equal")
    panel.set_axis_off()
    return figure
