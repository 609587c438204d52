"""Plots of the raters."""

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy import sparse

from lirt_bayes.analysis.each_trait import require_one_trait
from lirt_bayes.analysis.raters.report import RaterReport, rater_report
from lirt_bayes.data.responses import Responses
from lirt_bayes.model.linear import indicator
from lirt_bayes.model.raters.layout import periods
from lirt_bayes.report.canvas import (
    COLOURS,
    GREY,
    WIDTH,
    mark_occasions,
    panels,
    plain_text,
    text,
)
from lirt_bayes.results.fit import Fit

_MOST_NAMED, _MOST_IN_NETWORK, _MOST_LINKS = 40, 400, 3000
# Of text in a Wright map.
_LINES = 40
# Each panel's title, with its column and the power that it is raised to.
type Measures = dict[str, tuple[str, int]]


@plain_text()
def severity(fit: Fit | RaterReport) -> Figure:
    """The mean and the variance of each rater's severity: over time, or else with intervals."""
    report = _report(fit)
    seats, raters = report.by_time, report.fit.design.raters
    measures = {"Mean severity": ("severity", 1)}
    if raters.random and not raters.drifts:
        measures["Variance of severity"] = "severity_sd", 2
    if raters.varies:
        return _over_time(report, measures)
    return _in_order(seats.assign(flagged=seats.rater.isin(report.flagged.rater)), measures)


def _report(fit: Fit | RaterReport) -> RaterReport:
    if isinstance(fit, RaterReport):
        return fit
    found = rater_report(fit)
    # Every trait has the same severities.
    return found if isinstance(found, RaterReport) else found[next(iter(fit.spec.traits))]


def _in_order(seats: pd.DataFrame, measures: Measures) -> Figure:
    seats, named = seats.sort_values("severity"), len(seats) <= _MOST_NAMED
    rank = np.arange(1, len(seats) + 1)
    height = max(0.15 * len(seats), 1.2) if named else 3.2
    left = 0.45 + 0.065 * min(max(len(str(name)) for name in seats.rater), 20) if named else 0.7
    labels = "Estimate and 95% interval", "" if named else "Raters, in order of severity"
    legend = [("Flagged", {"color": COLOURS[1]}), ("Others", {"color": COLOURS[0]})]
    colours = [COLOURS[flagged] for flagged in seats.flagged.tolist()]
    figure, axes = panels(
        list(measures), *labels, height=height, left=left, legend=legend * any(seats.flagged)
    )
    for panel, (name, power) in zip(axes, measures.values(), strict=True):
        lower, upper = seats[f"{name}_lower"] ** power, seats[f"{name}_upper"] ** power
        panel.hlines(rank, lower, upper, color=colours, lw=1.4 if named else 0.5)
        panel.plot(seats[name] ** power, rank, "o", color="black", ms=3 if named else 1.2)
        if named:
            panel.set_yticks(
                rank, [text(who, 20) if panel is axes[0] else "" for who in seats.rater]
            )
    axes[0].axvline(0, color=GREY, lw=0.7)
    return figure


def _over_time(report: RaterReport, measures: Measures) -> Figure:
    """Raters who drift are picked out, with their intervals."""
    data, raters, seats = report.fit.data, report.fit.design.raters, report.by_time
    period, rows = periods(report.fit.spec, data), report.table
    drifting = rows[rows.flag.str.contains("drifting")].nlargest(len(COLOURS), "drift_z").index
    usual = {"color": GREY, "lw": 0.6, "marker": ".", "ms": 2}
    styles = {
        i: {"color": c, "marker": "o", "ms": 3, "lw": 1.4}
        for i, c in zip(drifting, COLOURS, strict=False)
    }
    legend = [(f"Rater {data.raters[i]}", style) for i, style in styles.items()]
    legend += [("Other raters" if styles else "A rater", usual)]
    x_label = text(data.called("rating_time" if raters.drifts else "time"), 60)
    figure, axes = panels(list(measures), x_label, "", height=2.5, left=0.5, legend=legend)
    for panel, (name, power) in zip(axes, measures.values(), strict=True):
        for i in sorted(range(len(data.raters)), key=styles.__contains__):
            own, x = seats[raters.rater == i], period.times[raters.time[raters.rater == i]]
            panel.plot(x, own[name] ** power, **styles.get(i, usual))
            if i in styles:
                ends = own[f"{name}_lower"] ** power, own[f"{name}_upper"] ** power
                panel.fill_between(x, *ends, color=styles[i]["color"], alpha=0.15, lw=0)
        mark_occasions(panel, period.times, period.labels)
    return figure


@plain_text()
def facet_map(fit: Fit | RaterReport) -> Figure:
    """The persons' traits, and every other facet's elements by name, on one upright scale."""
    require_one_trait(fit.fit if isinstance(fit, RaterReport) else fit)
    report = _report(fit)
    rows = report.measures.dropna(subset="measure").query("facet != 'rating_time'")
    rows = rows[rows.facet.duplicated(keep=False) | (rows.facet == "rater")]
    traits = report.checks.residuals.trait[:, report.fit.data.first_ratings]
    titles = [
        "Persons",
        *({"rater": "Raters", "item": "Items"}.get(x, x) for x in rows.facet.unique()),
    ]
    figure, axes = panels(titles, "", "Trait", columns=len(titles), height=4.6, left=0.6, gap=0.1)
    low, high = np.quantile(traits, [0.002, 0.998])
    low, high = min(low, rows.measure.min()), max(high, rows.measure.max())
    edges = np.linspace(low - 0.02 * (high - low), high + 0.02 * (high - low), _LINES + 1)
    share = np.histogram(traits, edges)[0] / traits.size
    axes[0].stairs(share, edges, orientation="horizontal", fill=True, color=COLOURS[0], alpha=0.5)
    for panel, (_, own) in zip(axes[1:], rows.groupby("facet", sort=False), strict=True):
        panel.plot(np.full(len(own), 0.03), own.measure, "_", color=COLOURS[1], ms=7)
        room = int(panel.get_position().width * WIDTH * 17)
        for line, names in own.groupby(np.digitize(own.measure, edges)).element:
            middle = edges[line - 1 : line + 1].mean()
            panel.text(0.08, middle, _fitted(list(names), room), fontsize=7, va="center")
        panel.set_xlim(0, 1)
        panel.tick_params(labelleft=False)
    for panel in axes:
        panel.set(ylim=edges[[0, -1]], xticks=[])
        panel.spines["bottom"].set_visible(False)
    return figure


def _fitted(names: list[object], room: int) -> str:
    """As many as there are characters for, and the count of the rest."""
    lengths = np.cumsum([len(str(name)) + 2 for name in names])
    count = len(names) if lengths[-1] <= room + 2 else max(int((lengths <= room - 3).sum()), 1)
    shown = ", ".join(text(name, room) for name in names[:count])
    return shown + f" +{len(names) - count}" * (count < len(names))


def shared_persons(data: Responses) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each rater's number of persons, the busiest raters, and the persons whom each two share."""
    lead = data.rating_start
    by_rater = indicator(data.rater[lead], len(data.raters))
    rated = (by_rater.T @ indicator(data.person[lead], data.n_persons) > 0).astype(float)
    load = rated.sum(1)
    shown = np.sort(np.argsort(-load, kind="stable")[:_MOST_IN_NETWORK])
    return load, shown, sparse.csr_array(rated[shown] @ rated[shown].T).toarray()


@plain_text()
def rater_network(fit: Fit) -> Figure:
    """Raters joined by the persons they share. With very many raters, the busiest are shown."""
    data = _report(fit).fit.data
    load, shown, shared = shared_persons(data)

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
