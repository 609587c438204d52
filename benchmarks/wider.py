"""Graded items, several traits, splines and sparse shifts: speed and coverage.

python benchmarks/wider.py [lcmm] [mirt] [waves] [brms] [sparse]
"""

import json
import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import COMMAND, DATA, ROOT, SHARED, peer, questionnaire, run, sections, timed

import lirt_bayes as lb

L, HERE = lb.LongitudinalGPCM, Path(__file__).parent
DRAWS = 1000


def wide(data):
    table = data.to_frame().assign(person=data.person, score=data.score)
    return table.pivot(index=["person", "time"], columns="item", values="score")[data.items]


def lcmm():
    def command(file, model, *options):
        with tempfile.TemporaryDirectory() as folder:
            line = "fit", DATA / f"{file}.csv", "--model", ROOT / f"models/{model}.toml"
            return run(COMMAND, *line, "--out", folder, "--no-report", *options)[0]

    jobs = ("hads", "hads_spline", "--method", "mml"), ("cosdata", "longitudinal", "--seed", 1)
    ours, sleep = np.min([[command(*job) for job in jobs] for _ in range(3)], 0)
    print(
        f"{ours:.1f} s against {sleep:.1f} s for the sleep data by NUTS, {ours / sleep:.2f} times"
    )


def mirt():
    traits = json.loads((SHARED / "reference/wider_models.json").read_text())["epi_two_traits"][
        "traits"
    ]
    items = list(pd.read_csv(DATA / "promis_dep_anchor.csv").item_id)
    promis = lb.read_responses(DATA / "promis_dep.csv", person="prosettaid", items=items)
    epi = lb.read_responses(
        DATA / "epiR.csv",
        person=["study", "id"],
        time="time",
        times=[1],
        items=traits["N"] + traits["E"],
        categories=[2, 1],
    )
    for spec, data, options in (
        (L(item_type="graded"), promis, ["graded"]),
        (L(traits=traits), epi, ["2PL", len(traits["N"])]),
    ):
        ours, fit = min((timed(lb.mml, spec, data) for _ in range(4)), key=lambda pair: pair[0])
        with tempfile.TemporaryDirectory() as folder:
            wide(data).to_csv(path := f"{folder}/wide.csv", index=False)
            theirs = peer("Rscript", HERE / "wider.R", path, *options)
        ratio = theirs["seconds"] / ours
        print(f"{fit.log_likelihood:.2f} in {ours:.2f} s; mirt {theirs}; {ratio:.0f}x", flush=True)


def graded_waves(kind="graded"):
    """300 persons, six five-category items and four waves, and the ESS per second on them."""
    design, spec = lb.new_design(300, 6, 5, times=4), L(item_type=kind, correlation="markov")
    values = questionnaire(design, mean=[0.2, 0.3, 0.4], sd=1, correlation=0.7)
    data = lb.simulate(spec, design, values, seed=1)
    runs = (lb.sample(spec, data, draws=DRAWS, seed=seed) for seed in (1, 2, 3))
    return data, np.median(
        [fit.converged * fit.info["min_ess_bulk"] / fit.info["seconds"]["fit"] for fit in runs]
    )


def peers_rate(table, *command, options):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := f"{folder}/table.csv")
        theirs = json.loads(run(*command, path, *options)[2].splitlines()[-1])
    return theirs["ess"] / theirs["seconds"]


def show(ours, name, rate):
    print(f"{ours:.0f} ESS/s against {name}'s {rate:.1f}, {ours / rate:.2f}x", flush=True)


def waves():
    """dynamirt must be installed."""
    data, ours = graded_waves()
    show(ours, "the GPCM", graded_waves("gpcm")[1])
    command = sys.executable, HERE / "with_dynamirt.py"
    show(ours, "dynamirt", peers_rate(wide(data), *command, options=(5, DRAWS)))


def brms():
    """It needs an Rscript with brms, which LIRT_RSCRIPT may name."""
    data, ours = graded_waves()
    command = os.environ.get("LIRT_RSCRIPT", "Rscript"), HERE / "with_brms.R"
    show(ours, "brms", peers_rate(data.to_frame(), *command, options=[DRAWS]))


def sparse(trials=100):
    """300 persons change by 0.3, and three of twelve items get harder by half an SD."""
    design, rows = lb.new_design(300, 12, 4, times=2), []
    for seed in range(trials):
        values = questionnaire(design, seed, mean=0.3, sd=1, correlation=0.6)
        drifting = design.items[:3]
        values["threshold"] |= {f"{i}, time 2": values["threshold"][i] + 0.5 for i in drifting}
        data = lb.simulate(L(drift=drifting), design, values, seed=seed)
        screened = lb.screen(L(), data, tests="drift", stepwise=True).spec
        fits = {
            "sparse": lb.sample(
                L(invariance="sparse"), data, seed=seed, draws=300, target_accept=0.85
            ),
            "stable": lb.mml(L(), data),
            "stepwise screen": lb.mml(screened, data),
        }
        rows += [fit.table("mean").assign(model=name) for name, fit in fits.items()]
    table = pd.concat(rows).assign(covers=lambda t: (t.lower < 0.3) & (t.upper > 0.3))
    print(table.groupby("model")[["estimate", "se", "covers", "ess"]].mean().round(3))


if __name__ == "__main__":
    # Every fit counts, and short runs suffice for rates.
    warnings.simplefilter("ignore", lb.ConvergenceWarning)
    sections([lcmm, mirt, waves, brms, sparse])
