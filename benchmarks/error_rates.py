"""Error rates and coverage on simulated data.

python benchmarks/error_rates.py [screen] [treatment] [checks]
"""

import numpy as np
import pandas as pd
from common import questionnaire, sections

import lirt_bayes as lb

L = lb.LongitudinalGPCM


def screen(replications=200):
    """Groups one SD apart, with no drift, dependence or DIF; and then with one item drifting."""
    design, spec = lb.new_design({"A": 300, "B": 300}, 4, 2, times=2, dropout=0.1), L(group="group")
    values = questionnaire(design, mean=[1, -0.3, 0.7], sd=1, correlation=0.7)
    tables = [
        lb.screen(spec, lb.simulate(spec, design, values, seed=i)).table
        for i in range(replications)
    ]
    rates = pd.concat(tables).groupby("test").p.agg(lambda p: (p < 0.05).mean()).round(3).to_dict()
    print(
        f"Null data: any flag in {np.mean([t.flagged.any() for t in tables]):.3f} of "
        f"{replications} screens; unadjusted {rates}"
    )
    values["threshold"]["item1, time 2"] = values["threshold"]["item1"] + 0.8
    drifting = spec.replace(drift=["item1"])
    tables = [
        lb.screen(
            spec, lb.simulate(drifting, design, values, seed=i), tests=["drift", "dependence"]
        ).table
        for i in range(replications // 4)
    ]
    print(
        "A drifting item is flagged for",
        pd.concat(tables).query("item == 'item1'").groupby("test").flagged.mean().to_dict(),
    )


def treatment(replications=200):
    """Those who score high at the second visit are likelier to miss the third."""
    spec = L(correlation="markov", group="group", shared_baseline=True)
    design = lb.new_design({"control": 150, "drug": 150}, 6, 3, times=3)
    values, rows = questionnaire(design, mean=[-0.1, -0.3, -0.2, -0.7], sd=1, correlation=0.7), []
    for seed in range(replications):
        data = lb.simulate(spec, design, values, seed=seed)
        total = np.bincount(data.person, data.score * (data.time == 1))
        gone = np.random.default_rng([seed, 1]).random(300) < 1 / (1 + np.exp((7 - total) / 1.5))
        rows.append(
            lb.treatment_effect(
                lb.mml(spec, data.select(~gone[data.person] | (data.time < 2))), time=3
            )
        )
    table = pd.concat(rows)
    covered = ((table.lower < -0.5) & (table.upper > -0.5)).mean()
    print(
        f"True effect -0.5: mean {table.estimate.mean():.3f}, coverage {covered:.3f} of "
        f"{replications}, drop-out {table.reference_dropout.mean():.0%} and "
        f"{table.dropout.mean():.0%}"
    )


def checks(replications=40):
    waves = lb.new_design(400, 6, 4, times=2)
    rated = lb.new_design(200, 4, 4, raters=8, raters_per_person=3)
    cases = {
        "two waves": (L(), waves, questionnaire(waves, mean=0.3, sd=1, correlation=0.7)),
        "raters": (
            lb.GMFML(severity="fixed"),
            rated,
            questionnaire(rated, growth=0, sd=1, severity_spread=0.5),
        ),
    }
    for name, (spec, design, values) in cases.items():
        fits = [
            lb.mml(spec, lb.simulate(spec, design, values, seed=i)) for i in range(replications)
        ]
        found = [
            lb.checks(fit).findings() + (lb.rater_report(fit).findings() if design.raters else [])
            for fit in fits
        ]
        print(
            f"{name}: something flagged in {sum(map(bool, found))} of "
            f"{replications} clean data sets",
            *filter(None, found),
        )


if __name__ == "__main__":
    sections([screen, treatment, checks])
