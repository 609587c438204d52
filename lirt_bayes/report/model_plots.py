"""Plots of the chains, and of results across models or replications."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lirt_bayes.analysis.comparing.criteria import require_draws
from lirt_bayes.model.labels import full_names
from lirt_bayes.report.canvas import COLOURS, GREY, panels, plain_text, shades, text
from lirt_bayes.results.fit import Fit


@plain_text()
def traces(fit: Fit, count: int = 4) -> Figure:
    """The chains of the parameters with the fewest effective draws, one of each kind first."""
    table = require_draws(fit, "A trace plot").parameters().dropna(subset="ess").sort_values("ess")
    table = table.iloc[np.argsort(table.groupby("parameter").cumcount(), kind="stable")].head(count)
    titles = full_names(table)
    chains = fit.matrix.reshape(fit.info["chains"], fit.info["draws"], -1)
    legend = [(f"Chain {i + 1}", {"color": colour}) for i, colour in enumerate(shades(len(chains)))]
    figure, axes = panels(titles, "Draw", "Value", columns=2, height=0.9, legend=legend)
    shown = np.arange(0, chains.shape[1], chains.shape[1] // 500 + 1)
    for panel, column in zip(axes, table.index, strict=True):
        for chain, (_, style) in zip(chains, legend, strict=True):
            panel.plot(shown + 1, chain[shown, column], lw=0.4, alpha=0.75, **style)
    return figure


@plain_text()
def comparison(table: pd.DataFrame) -> Figure:
    """Each model's distance from the best, from a result of `compare`."""
    names = [
        text(name, 24) + " (not converged)" * (not ok)
        for name, ok in zip(table.model, table.converged, strict=True)
    ]
    criterion, rank = table.criterion.iloc[0], -np.arange(len(table))
    if "dse" in table:
        gap = table.elpd_diff
        label = (
            f"Difference in elpd ({criterion.upper()}), with two standard errors; higher is better"
        )
    else:
        gap = table[criterion] - table[criterion].min()
        label = f"Difference in {criterion.upper()}; lower is better"
    height, left = 0.28 * len(table) + 0.3, 0.3 + 0.07 * max(map(len, names))
    figure, (panel,) = panels([""], label, "", height=height, left=left)
    panel.axvline(0, color=GREY, lw=0.7)
    error = 2 * table.dse if "dse" in table else None
    panel.errorbar(gap, rank, xerr=error, fmt="o", color=COLOURS[0], capsize=3)
    panel.set_yticks(rank, names)
    panel.set_ylim(rank[-1] - 0.6, 0.6)
    return figure


@plain_text()
def recovery(table: pd.DataFrame) -> Figure:
    """RMSE against the true value, from one model's rows of `Study.parameters`."""
    kinds = list(table.parameter.unique())
    styles = [
        {"color": COLOURS[i % 7], "marker": "os^D"[i // 7 % 4], "ls": "", "ms": 4, "alpha": 0.8}
        for i in range(len(kinds))
    ]
    figure, (panel,) = panels(
        [""], "True value", "RMSE", height=2.8, legend=list(zip(kinds, styles, strict=True))
    )
    for kind, style in zip(kinds, styles, strict=True):
        own = table[table.parameter == kind]
        panel.plot(own.truth, own.rmse, **style)
    panel.set_ylim(0, None)
    return figure
