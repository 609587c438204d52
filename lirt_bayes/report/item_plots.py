"""Plots of the items."""

import re
from collections.abc import Sequence
from math import ceil

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from lirt_bayes.analysis.checking.checks import Checks, as_checks, trait_range
from lirt_bayes.analysis.scoring.scale import item_information
from lirt_bayes.data.keywords import as_tuple
from lirt_bayes.data.scales import item_position
from lirt_bayes.model.labels import in_words
from lirt_bayes.report.canvas import COLOURS, DASHES, GREY, panels, plain_text, shades, text
from lirt_bayes.results.fit import Fit


@plain_text()
def category_curves(fit: Fit, items: Sequence[str] | None = None) -> Figure:
    """Each category's probability by trait. An item's versions are overlaid in other dashes."""
    data, versions, chosen = fit.data, fit.design.items.versions, _chosen(fit, items)
    curves = fit.design.items.curves(fit.estimates())
    # Where the curves cross, but no further out than persons could be.
    drawn = np.isin(versions.item, chosen)
    beta, margin = curves.beta[:, drawn], 3 / np.median(curves.alpha[drawn])
    ends = beta.min() - margin, beta[np.isfinite(beta)].max() + margin
    low, high = np.clip(ends, *trait_range(fit, 4))
    trait = np.linspace(low, max(high, low + 0.1), 100 + 8 * len(beta))
    names = [name or "baseline" for name in in_words(versions.labels.drop(columns="item"))]
    names = [re.sub(r"^time ", lambda _: f"{data.called('time')} ", name) for name in names]
    split = np.bincount(versions.item)[versions.item] > 1
    kinds = list(dict.fromkeys(names[v] for v in np.flatnonzero(split & drawn)))
    kinds.sort(key=lambda name: name != "baseline")
    dashes = {name: DASHES[i % len(DASHES)] for i, name in enumerate(kinds)}
    scales, colours = {data.categories[i] for i in chosen}, shades(data.max_score[chosen].max() + 1)
    codes = (
        next(iter(scales))
        if len(scales) == 1
        else [f"category {k + 1}" for k in range(len(colours))]
    )
    legend = [(code, {"color": colour}) for code, colour in zip(codes, colours, strict=True)]
    legend = legend[:: ceil(len(legend) / 10)]
    legend += [(name, {"color": "black", "ls": dash}) for name, dash in dashes.items()]
    titles, columns = [data.items[i] for i in chosen], 2 if kinds and len(chosen) <= 4 else 4
    figure, axes = panels(titles, "Trait", "Probability", legend=legend, columns=columns)
    for panel, item in zip(axes, chosen, strict=True):
        for v in np.flatnonzero(versions.item == item).tolist():
            chances = curves.probabilities(v, trait)[: data.max_score[item] + 1]
            lines = [np.column_stack([trait, chance]) for chance in chances]
            dash = dashes[names[v]] if split[v] else "-"
            panel.add_collection(LineCollection(lines, colors=colours, lw=1.1, linestyles=[dash]))
        panel.set(xlim=trait[[0, -1]], ylim=(0, 1.02), yticks=[0, 0.5, 1])
    return figure


@plain_text()
def information(fit: Fit) -> Figure:
    """The information in each baseline item, and in all together."""
    trait, versions = np.linspace(*trait_range(fit), 160), fit.design.items.versions
    each = item_information(fit.design, fit.design.items.curves(fit.estimates()), trait)
    names = [fit.data.items[i] for i in versions.item[versions.baseline]]
    few = len(names) < len(COLOURS)
    styles = [
        {"color": COLOURS[i] if few else GREY, "lw": 1.1 if few else 0.6} for i in range(len(names))
    ]
    legend = [
        ("All items", {"color": "black", "lw": 2}),
        *(zip(names, styles, strict=True) if few else [("One item", styles[0])]),
    ]
    figure, (panel,) = panels([""], "Trait", "Information", height=2.1, legend=legend)
    for values, style in zip([each.sum(1), *each.T], [legend[0][1], *styles], strict=True):
        panel.plot(trait, values, **style)
    panel.set(xlim=trait[[0, -1]], ylim=(0, None))
    return figure


@plain_text()
def item_means(
    fit: Fit | Checks, items: Sequence[str] | None = None, time: object = None
) -> Figure:
    """Each item's mean by sum score, over the range that the model predicts."""
    checks = as_checks(fit)
    table = checks.item_means(time)
    names = [checks.fit.data.items[i] for i in _chosen(checks.fit, items)]
    band = {"color": COLOURS[0], "lw": 7}
    legend = [
        ("Observed", {"color": "black", "marker": "o", "ms": 3}),
        ("95% predicted", band | {"alpha": 0.45}),
        ("99% predicted", band | {"alpha": 0.2}),
    ]
    figure, axes = panels(names, "Sum score", "Item mean", legend=legend)
    for panel, name in zip(axes, names, strict=True):
        own = table[table["item"] == name]
        for low, high in (("lower_99", "upper_99"), ("lower", "upper")):
            panel.fill_between(
                own.sum_score, own[low], own[high], color=COLOURS[0], alpha=0.25, lw=0
            )
        panel.plot(own.sum_score, own.observed, "o-", color="black", ms=2.5, lw=0.9)
    return figure


@plain_text()
def wright_map(fit: Fit | Checks) -> Figure:
    """Persons, item thresholds and rater severities on one scale."""
    checks = as_checks(fit)
    fit, items = checks.fit, checks.fit.design.items
    data, values, baseline = fit.data, fit.estimates(), np.flatnonzero(items.versions.baseline)
    traits = checks.residuals.trait[:, data.first_ratings]
    rows = ["Persons", "Raters"] if data.raters else ["Persons"]
    rows += [data.items[i] for i in items.versions.item[baseline]]
    pitch = 0.22 if len(rows) < 25 else 0.13
    depth, left = 1.1 / pitch, 0.3 + 0.068 * min(max(map(len, rows)), 24)
    label = "Trait, with item thresholds" + (" and rater severities" if data.raters else "")
    figure, (panel,) = panels([""], label, "", height=pitch * (len(rows) + depth), left=left)

    counts, edges = np.histogram(traits, 120)
    middles, density = (edges[1:] + edges[:-1]) / 2, np.convolve(counts, np.hanning(21), "same")
    panel.fill_between(middles, depth * density / density.max(), color=COLOURS[0], alpha=0.5, lw=0)
    if data.raters:
        rater = fit.design.raters.rater
        severity = np.bincount(rater, values["severity"]) / np.bincount(rater)
        severity = severity[np.bincount(rater, fit.design.raters.aside) == 0]
        panel.plot(severity, np.full(len(severity), -1), "|", color=COLOURS[1], ms=8)

    margin = 0.5 * np.ptp(edges)
    low, high = edges[0] - margin, edges[-1] + margin
    row = np.repeat(np.arange(len(baseline)), items.max_score[baseline]) + len(rows) - len(baseline)
    beta = values["threshold"][items.versions.baseline[items.threshold_version]]
    heights, across = -np.arange(1, len(rows)), panel.get_yaxis_transform()
    panel.hlines(heights, 0, 1, transform=across, color="#e4e4e4", lw=0.6, zorder=0)
    markers = {"o": (low <= beta) & (beta <= high), "<": beta < low, ">": beta > high}
    for marker, kept in markers.items():
        panel.plot(np.clip(beta[kept], low, high), -row[kept], marker, color="black", ms=3.5)
    names = [text(name, 24) for name in rows]
    panel.set_yticks([depth / 2, *heights], names, fontsize=8 if pitch > 0.2 else 7)
    panel.tick_params(axis="y", length=0)
    panel.set_ylim(-len(rows), depth + 0.3)
    return figure


def _chosen(fit: Fit, items: Sequence[str] | None) -> list[int]:
    if items is None:
        return np.unique(fit.design.items.versions.item).tolist()
    return [item_position(name, fit.data.items, "items") for name in as_tuple(items)]
