"""Scores, rater fit and LOO beside R's mirt, TAM and loo. Prints the largest differences."""

import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, ROOT, YARDSTICK, run

import lirt_bayes as lb
from lirt_bayes.analysis.studies import published


def main():
    items = pd.read_csv(DATA / "cosdata.csv").filter(regex="1$").dropna(how="all")
    ratings = pd.read_csv(DATA / "sirt_ratings1.csv")
    scored = lb.mml(lb.LongitudinalGPCM(), lb.read_responses(items))
    facets = lb.mml(
        lb.GMFML(severity="fixed", discrimination="common"),
        lb.read_responses(ratings, person="idstud", rater="rater"),
    )
    spec = published.MODELS["M2"]
    growth = lb.sample(
        spec,
        lb.simulate(published.MODELS["M1"], published.m1_design(40), published.m1_values(), seed=1),
        seed=1,
    )
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        items.to_csv("items.csv", index=False)
        ratings.to_csv("ratings.csv", index=False)
        np.savetxt(
            "log_likelihood.csv",
            lb.log_likelihood(growth).to_numpy().reshape(len(growth.matrix), -1),
            delimiter=",",
        )
        Path("r_eff.txt").write_text(
            f"{min(growth.parameters().ess.mean() / len(growth.matrix), 1)}\n"
        )
        run(YARDSTICK / "peers", "Rscript", ROOT / "benchmarks/peers.R", folder)
        mirt, tam, loo = (pd.read_csv(f"{name}.csv") for name in ("mirt", "tam", "loo"))
    eap, wle = (lb.scores(scored, method=method) for method in ("eap", "wle"))
    raters, ours = lb.rater_report(facets).table, lb.loo(growth, max_refits=0)
    pairs = {
        "EAP": (eap.estimate, mirt.eap),
        "EAP's SE": (eap.se, mirt.eap_se),
        "WLE": (wle.estimate, mirt.wle),
        "WLE's SE": (wle.se, mirt.wle_se),
        "Rater infit": (raters.infit, tam.infit),
        "Rater outfit": (raters.outfit, tam.outfit),
        "Pointwise LOO": (ours.pointwise, loo.elpd),
        "Pareto k": (ours.pareto_k, loo.k),
        "Pointwise WAIC": (lb.waic(growth).pointwise, loo.waic),
    }
    for name, (own, theirs) in pairs.items():
        gap = np.abs(own - theirs)
        print(
            f"{name}: largest difference {gap.max():.2g}, median "
            f"{np.median(gap):.2g}, over {len(gap)}"
        )


if __name__ == "__main__":
    main()
