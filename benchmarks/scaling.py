"""How time and memory grow, and what each function and command takes.

python benchmarks/scaling.py [gradients] [memory] [reading] [limits] [functions]
"""

import sys
import tempfile
import tracemalloc
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from common import COMMAND, questionnaire, run, sections, timed

import lirt_bayes as lb
from lirt_bayes.analysis import published
from lirt_bayes.data.layout import long_layout
from lirt_bayes.data.limits import LIMITS
from lirt_bayes.design.design import make_design
from lirt_bayes.graph.compiled import Density
from lirt_bayes.inference.prepare import choose_plan, prepare
from lirt_bayes.spec.files import ModelFile

L = lb.LongitudinalGPCM
MARKOV = L(correlation="markov")


def waves(persons=500, items=10, times=3):
    design = lb.new_design(persons, items, 4, times=times, dropout=0.02)
    return MARKOV, lb.simulate(
        MARKOV, design, questionnaire(design, mean=0.2, sd=1, correlation=0.7), seed=1
    )


def rated(persons=300, items=3, times=3, raters=10):
    design = lb.new_design(persons, items, 4, times=times, raters=raters, raters_per_person=3)
    values = questionnaire(design, growth=0, ar=0.5, sd=1, severity_spread=0.5, severity_sd=0.5)
    return lb.GMFML(), lb.simulate(lb.GMFML(), design, values, seed=1)


def gradients():
    def cost(spec, data):
        """Seconds for a gradient of the tuned graph, and the peak memory of tuning it."""
        tracemalloc.start()
        tuned = prepare(choose_plan(make_design(spec, data), None))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        density = Density(tuned.plan)
        return np.array([np.median([timed(density, tuned.mode)[0] for _ in range(40)]), peak])

    for make, sizes in (
        (waves, {"persons": 5000, "items": 100, "times": 30}),
        (rated, {"persons": 3000, "items": 30, "times": 30, "raters": 100}),
    ):
        cost(*make())
        base = cost(*make())
        for name, size in sizes.items():
            seconds, peak = cost(*make(**{name: size})) / base
            print(
                f"{make.__name__}, ten times the {name}: {seconds:.1f}x the "
                f"time, {peak:.1f}x the memory (target 12)",
                flush=True,
            )


def write(name, spec, data):
    data.to_frame().to_csv(f"{name}.csv", index=False)
    Path(f"{name}.toml").write_text(ModelFile(spec, long_layout(data)).to_toml())
    return f"{name}.csv", "--model", f"{name}.toml"


def memory():
    spec = published.MODELS["M1"]
    # Short trajectories keep this to minutes. They change nothing that is stored.
    sample = (
        "import lirt_bayes as lb; m = lb.read_model('b.toml'); lb.sample(m.spec, m.read('b.csv'), "
        "draws=2000, tune=150, target_accept=0.7, max_treedepth=1, seed=1).save('b.nc')"
    )
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        lines = {
            "MML of 100,000 persons x 2 waves x 10 items (target 4 GB)": (
                "fit",
                *write("a", *waves(100_000, times=2)),
                "--method",
                "mml",
                "--no-report",
                "--out",
                "a",
            ),
            "Scoring 100,000 new persons (target 1 GB)": (
                "score",
                "small",
                "a.csv",
                "--out",
                "scores.csv",
            ),
        }
        lines = {what: (COMMAND, *line) for what, line in lines.items()}
        write(
            "b", spec, lb.simulate(spec, published.m1_design(5000), published.m1_values(), seed=1)
        )
        lines["M1 with 10,000 persons, 2 x 2,000 draws (target 4 GB)"] = (
            sys.executable,
            "-c",
            sample,
        )
        run(COMMAND, "fit", *write("small", *waves(times=2)), "--no-report", "--out", "small")
        for what, line in lines.items():
            seconds, peak, _ = run(*line)
            print(f"{what}: {seconds:.0f} s, {peak:.2f} GB", flush=True)


def reading():
    frame = waves(125_000, 20, 2)[1].to_frame()
    wide = frame.assign(name=frame["item"] + "_" + frame.time.astype(str)).pivot(
        index="person", columns="name", values="score"
    )
    layouts = {
        "long": (frame, {"time": "time", "item": "item", "score": "score"}),
        "wide": (
            wide.astype("Int8").reset_index(),
            {"columns": "{item}_{time}", "items": frame["item"].unique()},
        ),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, (table, layout) in layouts.items():
            table.to_csv(path := f"{folder}/{name}.csv", index=False)
            plain = min(timed(pd.read_csv, path)[0] for _ in range(3))
            ours = min(
                timed(
                    lambda p, k: lb.check_data(lb.read_responses(p, person="person", **k)),
                    path,
                    layout,
                )[0]
                for _ in range(3)
            )
            print(
                f"{len(frame):,} responses, {name}: {ours:.2f} s, "
                f"{ours / plain:.1f}x pandas.read_csv (target 3)"
            )


def limits():
    count = np.arange(2_000_000)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("m.toml").write_text(
            '[data]\nperson="id"\ntime="occasions"\nrater="raters"\nitem="items"\nscore="categories"\n[model]\nfamily="gmfml"'
        )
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


def functions():
    warnings.simplefilter("ignore", lb.ConvergenceWarning)
    table = {}
    cases = {"warm-up": (60, 5, 2), "small": (200, 6, 2), "large": (2000, 15, 3)}
    for size, (persons, items, times) in cases.items():
        spec = MARKOV.replace(group="group")
        design = lb.new_design(
            {"A": persons // 2, "B": persons // 2}, items, 4, times=times, dropout=0.1, seed=5
        )
        values = questionnaire(design, 5, mean=0.3, sd=1.1, correlation=0.75)
        row = table.setdefault(size, {})

        def time(name, *arguments, row=row, **keywords):
            row[name], result = timed(
                getattr(lb, name, None) or arguments[0],
                *arguments[not hasattr(lb, name) :],
                **keywords,
            )
            print(name, round(row[name], 2), file=sys.stderr, flush=True)
            return result

        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            data = time("simulate", spec, design, values, seed=5)
            files = write("data", spec, data)
            time("read_responses", "data.csv", **long_layout(data).keywords())
            time("check_data", data, spec)
            time("build", spec, data)
            maximum, fit = time("mml", spec, data), time("sample", spec, data, seed=1)
            for name in (
                "scores",
                "plausible_values",
                "treatment_effect",
                "group_means",
                "loo",
                "waic",
                "dic",
            ):
                time(name, fit)
            time("compare", {"a": fit, "b": fit})
            time("checks, all", lambda fit: lb.checks(fit).findings(), fit)
            time("write_report", fit, "report.html")
            time("Fit.save", fit.save, "fit.nc")
            time("load", "fit.nc")
            time(
                "likelihood_ratio_test",
                maximum,
                lb.mml(spec.replace(discrimination="common"), data),
            )
            time("screen", spec, data)
            lines = {
                "init": ("data.csv",),
                "check": files,
                "fit": (*files, "--method", "mml", "--no-report", "--out", "a"),
                "report": ("a",),
                "score": ("a", "data.csv", "--out", "scores.csv"),
                "compare": ("fit.nc", "fit.nc", "--out", "c"),
                "simulate": ("a", "--out", "new.csv"),
                "recover": ("a", "--method", "mml", "--replications", 4, "--out", "r"),
            }
            for name, line in lines.items() if size != "warm-up" else ():
                row[f"lirt-bayes {name}"] = run(COMMAND, name, *line)[0]
    for size, persons in (("warm-up", 30), ("small", 100), ("large", 600)):
        spec, data = rated(persons, 4, 3, max(persons // 10, 5))
        row = table[size]
        row["sample, raters"], fit = timed(lb.sample, spec, data, seed=1)
        row["rater_report"] = timed(lambda fit: lb.rater_report(fit).findings(), fit)[0]
        row["loo, raters"] = timed(lb.loo, fit, max_refits=0)[0]
    print(pd.DataFrame(table).drop(columns="warm-up").round(2).to_string())


if __name__ == "__main__":
    sections([gradients, memory, reading, limits, functions])
