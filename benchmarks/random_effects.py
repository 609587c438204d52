"""Random effects and MML beyond the grid: agreement with peers, error rates and speed.

python benchmarks/random_effects.py [mixed] [clusters] [tasks] [paper_2] [epi] [screen]

`mixed` needs an Rscript with glmmTMB, which LIRT_RSCRIPT may name.
"""

import json
import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, ROOT, SHARED, YARDSTICK, peer, run, sections, timed

import lirt_bayes as lb
from lirt_bayes.analysis.studies import published

L, G, HERE = lb.LongitudinalGPCM, lb.GMFML, Path(__file__).parent
LASTING = L(random_effects=["person:item"])
# The fewest with which bfactor reaches the maximum. With its usual 15 it ends 74 lower.
BFACTOR_POINTS = 21


def answers(location, rng, thresholds, slope=1.5):
    logits = np.pad(
        np.cumsum(slope * (location[:, None, None] - thresholds), -1), ((0, 0), (0, 0), (1, 0))
    )
    return pd.DataFrame((logits + rng.gumbel(size=logits.shape)).argmax(-1)).add_prefix("q")


def mixed():
    """A Rasch model with person:task. glmmTMB's Laplace approximation needs many items."""
    for items in (10, 200):
        rng, (person, task) = np.random.default_rng(0), np.indices((100, 3)).reshape(2, -1)
        location = rng.normal(0, 1, 100)[person] + rng.normal(0, 0.7, 300) + 0.2 * task
        table = answers(location, rng, np.linspace(-1, 1, items)[:, None], 1.0)
        data = lb.read_responses(table.assign(id=person, task=task), person="id", facets="task")
        fit = lb.mml(G(discrimination="common"), data)
        with tempfile.TemporaryDirectory() as folder:
            data.to_frame().to_csv(path := f"{folder}/long.csv", index=False)
            text = run(os.environ.get("LIRT_RSCRIPT", "Rscript"), HERE / "mixed.R", path)[2]
        sds = [fit.table(name).estimate[0].round(3).item() for name in ("sd", "random_sd")]
        print(
            f"{items} items: {fit.log_likelihood:.2f} (error {fit.info['monte_carlo_error']:.2f}), "
            f"SDs {sds}; glmmTMB {text.splitlines()[-1]}"
        )


def clusters(trials=200):
    """Null trials of 20 sites with 25 persons, whose sites hold a tenth of the variance."""
    spec, rejected, converged = L(group="arm", random_effects=["site", "site:time"]), [], []
    thresholds = np.linspace(-0.7, 0.7, 6)[:, None] + [-1, 0, 1]
    for seed in range(trials):
        rng, site = np.random.default_rng(seed), np.repeat(np.arange(20), 25)
        trait = rng.multivariate_normal([0, 0.3], [[0.9, 0.63], [0.63, 0.9]], 500)
        trait += rng.multivariate_normal([0, 0], [[0.1, 0.05], [0.05, 0.1]], 20)[site]
        person, time = np.indices(trait.shape).reshape(2, -1)
        table = answers(trait.ravel(), rng, thresholds).assign(id=person, t=time, site=site[person])
        data = lb.read_responses(
            table.assign(arm=table.site % 2), person="id", time="t", covariates=["arm", "site"]
        )
        fits = (
            lb.sample(spec, data, seed=seed, draws=400, target_accept=0.75),
            lb.mml(L(group="arm"), data),
        )
        rejected.append([lb.treatment_effect(fit).eval("lower * upper > 0")[0] for fit in fits])
        converged.append(fits[0].info["min_ess_bulk"])
    with_terms, without = np.mean(rejected, 0)
    print(
        f"{with_terms:.1%} rejected, {without:.1%} without the terms; "
        f"median least ESS {np.median(converged):.0f}"
    )


def tasks():
    data = lb.read_responses(
        DATA / "immer04a.csv", person="idstud", rater="rater", facets="task", duplicates="first"
    )
    for spec in (G(), G(severity="fixed"), G(severity="fixed", random_effects=[])):
        seconds, fit = timed(lb.mml, spec, data)
        single = lb.decision_study(fit, tasks=2, raters=1).reliability[0]
        print(
            f"{fit.spec}: reliability {lb.checks(fit).reliability.reliability[0]:.3f}, and "
            f"{single:.3f} with one rater a task; {seconds:.0f} s"
        )


def paper_2():
    """MML beside the posterior, without the SDs of single raters, which only NUTS pools."""
    simulation = lb.read_model(ROOT / "models/M1.toml").read(DATA / "m1_simulated.csv")
    application = lb.simulate(
        published.MODELS["M8"], published.m8_design(), published.m8_values(), seed=1
    )
    for i, (name, spec) in enumerate(published.MODELS.items()):
        data = simulation if i < 5 else application
        fits = lb.mml(spec, data), lb.sample(spec, data, seed=1)
        own, posterior = (fit.parameters()[: len(fits[0].labels)] for fit in fits)
        gap = ((own.estimate - posterior.estimate) / posterior.se).abs()[
            own.parameter != "severity_sd"
        ]
        ours, theirs = (fit.info["seconds"]["fit"] for fit in fits)
        print(
            f"{name}: converged {fits[0].converged}; {gap.median():.2f} posterior SDs apart, "
            f"at most {gap.max():.2f} ({own.parameter[gap.idxmax()]}); "
            f"{ours:.2f} s against {theirs:.1f}, {ours / theirs:.2f}",
            flush=True,
        )


def epi():
    items = json.loads((SHARED / "reference/wider_models.json").read_text())["epi_two_traits"][
        "traits"
    ]["N"]
    data = lb.read_responses(
        DATA / "epiR.csv", person=["study", "id"], time="time", items=items, categories=[2, 1]
    )
    fit = lb.mml(LASTING, data)
    ours, wide = fit.info["seconds"]["fit"], np.full((data.n_persons, 48), np.nan)
    wide[data.person, 24 * data.time + data.item] = data.score
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(wide).add_prefix("x").dropna(how="all").to_csv(
            path := f"{folder}/wide.csv", index=False
        )
        mirt = peer("Rscript", HERE / "two_tier.R", path, BFACTOR_POINTS)
    print(
        f"MML: {fit.log_likelihood:.2f} in {ours:.1f} s; bfactor {mirt}; "
        f"{mirt['seconds'] / ours:.0f}x",
        flush=True,
    )
    rates = []
    for model in (None, lb.build(LASTING, data)):
        info = lb.sample(LASTING, data, model=model, draws=1000, target_accept=0.8, seed=1).info
        rates.append(info["min_ess_bulk"] / info["seconds"]["fit"])
    print(
        "NUTS: {:.1f} ESS/s against the plain route's {:.1f}, {:.1f}x".format(
            *rates, np.divide(*rates)
        )
    )


def screen():
    layout = {"columns": "{item}.{time}", "items": ["I1", "I2", "I3", "I4"]}
    read = f"lb.read_responses({str(DATA / 'sdowave.csv')!r}, **{layout})"
    start = f"import lirt_bayes as lb; spec, data = lb.LongitudinalGPCM(), {read}; "
    jobs = (
        (sys.executable, "-P", "-c", start + "lb.screen(spec, data, stepwise=True)"),
        (YARDSTICK / "released", "python", "-P", "-c", start + "lb.sample(spec, data, seed=1)"),
    )
    ours, theirs = (min(run(*job)[0] for _ in range(2)) for job in jobs)
    print(f"{ours:.1f} s against {theirs:.1f} s for one fit by release 0.1.0")


if __name__ == "__main__":
    # Every fit counts, and short runs suffice for rates.
    warnings.simplefilter("ignore", lb.ConvergenceWarning)
    sections([mixed, clusters, tasks, paper_2, epi, screen])
