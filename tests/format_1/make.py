"""Writes the fits of format 1 whose defaults have changed since. Only release 0.1.0 can run it.

Beside each fit goes what that release computed from it.
"""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import lirt_bayes as lb

L, G = lb.LongitudinalGPCM, lb.GMFML
RNG = np.random.default_rng(1)


def answers(spec, design, **values):
    thresholds = {item: [-0.5 + 0.2 * i, 0.5 + 0.2 * i] for i, item in enumerate(design.items)}
    values = {"discrimination": 1.3, "threshold": thresholds} | values
    return lb.simulate(spec, design, values, seed=1)


def cases():
    design = lb.new_design(
        {"A": 30, "B": 30}, 4, 3, times=2, covariates={"x": RNG.normal(60, 10, 60).round()}
    )
    trial = answers(L(), design, mean=0.3, sd=1, correlation=0.6)
    yield "group_sd", lb.mml, L(group="group"), trial
    yield "centre_covariates", lb.mml, L(regression="x"), trial
    design = lb.new_design({"A": 20, "B": 20}, 3, 3, times=3)
    growing = answers(G(), design, growth=[0, 0.3], ar=0.5, sd=1)
    yield "departures", lb.sample, G(group="group"), growing
    ages = RNG.uniform(50, 80, (40, 1)).round() + np.arange(3)
    yield "cohort", lb.sample, G(), replace(growing, ages=ages)
    design = lb.new_design(30, 1, 3, raters=4)
    rated = answers(G(), design, growth=0, sd=1, severity_spread=0.5, severity_sd=0.3)
    yield "severity_and_heavy_tails", lb.sample, G(), rated
    unused = np.where(trial.item == 0, np.minimum(trial.score, 1), trial.score)
    yield "unused_category", lb.mml, L(), replace(trial, score=unused)


if __name__ == "__main__":
    warnings.simplefilter("ignore", lb.ConvergenceWarning)
    folder = Path(__file__).parent
    for name, method, spec, data in cases():
        fit = method(spec, data, **{"draws": 20, "seed": 1} if method is lb.sample else {})
        fit.save(folder / f"{name}.nc", overwrite=True)
        tables = [fit.parameters(), lb.group_means(fit).assign(parameter="group mean")]
        table = pd.concat(tables)[["parameter", "estimate", "se"]]
        table.to_csv(folder / f"{name}.csv", index=False, float_format="%.10g")
