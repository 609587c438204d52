"""Hung and Wang's simulation: fit M1 to M5 to data from M1, and M6 to M11 to data from M8.

    python benchmarks/paper2.py [REPLICATIONS OF M1] [REPLICATIONS OF M8]

Finished replications are kept under out/, so an interrupted run resumes.
"""

import sys

import numpy as np

import lirt_bayes as lb
from lirt_bayes.analysis.studies import published

CRITERIA = ["loo", "waic", "dic", "cpo"]
# The RMSEs that the paper reports, as a range where it gives one.
PAPER = {
    "discrimination": "0.187",
    "difficulty": "0.282",
    "step": "0.011 to 0.091",
    "ar": "0.01 to 0.494",
    "growth": "0.519 to 0.695",
    "severity": "0.015 to 0.060",
}


def study(truth, names, design, values, replications):
    reference = design.items[0]
    return lb.recover(
        published.MODELS[truth].replace(reference_item=reference),
        design,
        values,
        models={name: published.MODELS[name] for name in names},
        replications=replications,
        criteria=CRITERIA,
        out=f"out/paper2-{truth}",
    )


def show(found):
    print(found.fits.groupby(["model", "status"]).size().to_string())
    for column in ("elpd", "chose"):
        table = found.choices.pivot(index="model", columns="criterion", values=column)[CRITERIA]
        print(f"\n{column}\n{table.round(2).to_string()}", flush=True)


def main(first=30, second=1):
    names = list(published.MODELS)
    found = study("M1", names[:5], published.m1_design(), published.m1_values(), first)
    show(found)
    own = found.parameters.query("model == 'M1' and parameter not in ('threshold', 'effect', 'sd')")
    own = own.dropna(subset="truth")
    kinds = own.groupby("parameter", sort=False)
    table = kinds.agg(
        rows=("rmse", "size"),
        bias=("bias", "mean"),
        least_rmse=("rmse", "min"),
        most_rmse=("rmse", "max"),
        coverage=("coverage", "mean"),
    )
    print(table.assign(paper=table.index.map(PAPER)).round(3).fillna("").to_string())
    slope = own.query("parameter == 'discrimination'").iloc[0]
    print(f"Second slope: mean {slope.estimate:.3f}, truth {slope.truth:.3f}")
    print(f"Coverage of all together: {np.average(own.coverage, weights=own.n):.3f}\n", flush=True)
    if second:
        show(study("M8", names[5:], published.m8_design(), published.m8_values(), second))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
