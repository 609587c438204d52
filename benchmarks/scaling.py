"""How time and memory grow with the input.

python benchmarks/scaling.py [gradients] [memory] [reading] [limits]
"""

import sys
import tempfile
import tracemalloc
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import COMMAND, questionnaire, run, sections, timed, write

import lirt_bayes as lb
from lirt_bayes.analysis.studies import published
from lirt_bayes.data.layout import Layout
from lirt_bayes.data.limits import LIMITS
from lirt_bayes.model.design import make_design
from lirt_bayes.routes.choice import for_sampling
from lirt_bayes.spec.files import ModelFile

MARKOV = lb.LongitudinalGPCM(correlation="markov")


def waves(persons=500, items=10, times=3):
    design = lb.new_design(persons, items, 4, times=times, dropout=0.02)
    return MARKOV, lb.simulate(
        MARKOV, design, questionnaire(design, mean=0.2, sd=1, correlation=0.7), seed=1
    )


def rated(persons=300, items=3, times=3, raters=10):
    design = lb.new_design(persons, items, 4, times=times, raters=raters, raters_per_person=3)
    values = questionnaire(design, growth=0, ar=0.5, sd=1, severity_spread=0.5, severity_sd=0.5)
    return lb.GMFML(), lb.simulate(lb.GMFML(), design, values, seed=1)


def in_sites(levels=30):
    spec, data = waves(3000, times=2)
    sites = pd.DataFrame({"site": np.arange(data.n_persons) % levels})
    return spec.replace(random_effects=["site", "site:time"]), replace(data, covariates=sites)


def gradients():
    def tune(spec, data):
        """A function that times a gradient of the tuned graph, and the peak memory of tuning."""
        tracemalloc.start()
        tuned = for_sampling(make_design(spec, data), None).tuned()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        density = tuned.density()
        return lambda: np.median([timed(density, tuned.mode)[0] for _ in range(10)]), peak

    for make, sizes in (
        (waves, {"persons": 5000, "items": 100, "times": 30}),
        (rated, {"persons": 3000, "items": 30, "times": 30, "raters": 100}),
        (in_sites, {"levels": 300}),
    ):
        tune(*make())
        small, least = tune(*make())
        for name, size in sizes.items():
            large, most = tune(*make(**{name: size}))
            # In turns, because the machine's speed drifts.
            seconds, peak = np.median([large() / small() for _ in range(30)]), most / least
            print(
                f"{make.__name__}, ten times the {name}: {seconds:.1f}x the "
                f"time, {peak:.1f}x the memory (target 11)",
                flush=True,
            )


def memory():
    m1 = published.MODELS["M1"]
    # Short trajectories keep this to minutes. They change nothing that is stored.
    sample = (
        "import lirt_bayes as lb; m = lb.read_model('m1.toml'); lb.sample(m.spec, m.read('m1.csv'),"
        " draws=2000, tune=150, target_accept=0.7, max_treedepth=1, seed=1).save('m1.nc')"
    )
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write("m1", m1, lb.simulate(m1, published.m1_design(5000), published.m1_values(), seed=1))
        run(COMMAND, "fit", *write("small", *waves(times=2)), "--no-report", "--out", "small")
        large = write("large", *waves(100_000, times=2))
        mml = COMMAND, "fit", *large, "--method", "mml", "--no-report", "--out", "large"
        score = COMMAND, "score", "small", "large.csv", "--out", "scores.csv"
        for what, line in {
            "MML of 100,000 persons x 2 waves x 10 items (target 4 GB)": mml,
            "Scoring 100,000 new persons (target 1 GB)": score,
            "M1 with 10,000 persons (target 4 GB)": (sys.executable, "-c", sample),
        }.items():
            seconds, peak, _ = run(*line)
            print(f"{what}: {seconds:.0f} s, {peak:.2f} GB", flush=True)


def reading():
    def read_and_check(path, layout):
        return lb.check_data(lb.read_responses(path, person="person", **layout))

    def best(function, *arguments):
        return min(timed(function, *arguments)[0] for _ in range(5))

    long = waves(125_000, 20, 2)[1].to_frame()
    named = long.assign(name=long["item"] + "_" + long.time.astype(str))
    wide = named.pivot(index="person", columns="name", values="score").astype("Int8").reset_index()
    layouts = {
        "long": (long, {"time": "time", "item": "item", "score": "score"}),
        "wide": (wide, {"columns": "{item}_{time}", "items": long["item"].unique()}),
    }
    for name, (table, layout) in list(layouts.items()):
        layouts[f"{name}, rows in random order"] = table.sample(frac=1, random_state=1), layout
    with tempfile.TemporaryDirectory() as folder:
        for name, (table, layout) in layouts.items():
            table.to_csv(path := f"{folder}/{name}.csv", index=False)
            plain, ours = best(pd.read_csv, path), best(read_and_check, path, layout)
            print(
                f"{len(long):,} responses, {name}: {ours:.3f} s against {plain:.3f} s, "
                f"{ours / plain:.1f}x pandas.read_csv (target 3)"
            )


def limits():
    count = np.arange(2_000_000)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        layout = Layout(
            person="id", time="occasions", rater="raters", item="items", score="categories"
        )
        Path("m.toml").write_text(ModelFile(lb.GMFML(), layout).to_toml())
        for kind in LIMITS:
            table = pd.DataFrame(
                {"id": count, "occasions": 1, "raters": 1, "items": 1, "categories": count % 2}
            )
            if kind == "bytes":
                with Path("t.csv").open("wb") as file:
                    file.truncate(LIMITS[kind] + 1)
            elif kind == "columns":
                pd.DataFrame(np.ones((20, 200_000), int)).to_csv("t.csv")
            else:
                table.assign(**{kind: count}).to_csv("t.csv", index=False)
            seconds, peak, text = run(COMMAND, "check", "t.csv", "--model", "m.toml", status=(2,))
            print(f"{seconds:.1f} s, {peak:.2f} GB: {text.strip()}", flush=True)


if __name__ == "__main__":
    sections([gradients, memory, reading, limits])
