"""Default settings on every model of both papers, and on awkward real data.

    python benchmarks/convergence.py [sleep] [paper2] [immer] [skating] [anxiety] [smocc]

The fits are saved under out/convergence.
"""

import warnings

import numpy as np
import pandas as pd
from common import DATA, ROOT, sections, sleep_data

import lirt_bayes as lb
from lirt_bayes.analysis.studies import published

L, G = lb.LongitudinalGPCM, lb.GMFML


def show(name, spec, data):
    fit = lb.sample(spec, data, seed=1)
    fit.save(ROOT / f"out/convergence/{name}.nc", overwrite=True)
    figures = (
        "R-hat {max_r_hat:.3f}, ESS {min_ess_bulk:.0f}, {divergences} "
        "divergences, {runs} run(s), {seconds[fit]:.0f} s"
    )
    print(
        f"{name}: {'converged' if fit.converged else fit.verdict}; {figures.format(**fit.info)}",
        flush=True,
    )


def sleep():
    for path in sorted(ROOT.glob("models/[a-z]*.toml")):
        model = lb.read_model(path)
        show(path.stem, model.spec, model.read(DATA / "cosdata.csv"))
    for item in published.SLEEP_ITEMS[1:]:
        for kind in ("drift", "dependence"):
            show(f"{kind}_{item}", L(**{kind: [item]}), sleep_data())


def paper2():
    m1 = lb.read_model(ROOT / "models/M1.toml").read(DATA / "m1_simulated.csv")
    m8 = lb.simulate(published.MODELS["M8"], published.m8_design(), published.m8_values(), seed=1)
    for i, (name, spec) in enumerate(published.MODELS.items()):
        show(name, spec, m1 if i < 5 else m8)
    spec = published.MODELS["M1"]
    alike = published.m1_values() | {"severity": 0, "severity_sd": 0.02}
    show("M1_raters_alike", spec, lb.simulate(spec, published.m1_design(), alike, seed=1))


def immer():
    show(
        "immer",
        G(),
        lb.read_responses(DATA / "immer01a.csv", person="idstud", rater="rater", facets="type"),
    )


def skating():
    table = pd.read_csv(DATA / "skating.csv")
    # Each competition is a stage of its season: Grand Prix, Final, continental or World
    # championships.
    # A skater has up to two Grand Prix in a stage, so those are told apart as first and second.
    table["turn"] = table.groupby(
        ["skater", table.start_date.str[:4], table.start_date.str[5:7].isin(["10", "11"])]
    ).start_date.rank(method="dense")
    table["turn"] = np.where(table.start_date.str[5:7].isin(["10", "11"]), table.turn, 1)
    table["segment"] = np.where(table.program.str.contains("SHORT"), "short", "free")
    data = lb.read_responses(
        table,
        person="skater",
        rater="judge",
        time="start_date",
        time_bins=["2016-12-01", "2017-01-01", "2017-03-01", "2017-09-01", "2017-12-01"],
        facets=["segment", "turn"],
        items=table.columns[5:10],
        categories=np.arange(2.75, 10.1, 0.25),
        missing=[0.25],
    )
    show("skating", G(), data)


def anxiety():
    reverse = [
        "calm",
        "secure",
        "at.ease",
        "rested",
        "comfortable",
        "confident",
        "relaxed",
        "content",
        "joyful",
        "pleasant",
    ]
    for study in ("FILM", "FLAT", "VALE"):
        data = lb.read_responses(
            DATA / "sai.csv",
            person=["study", "id"],
            time="time",
            reverse=reverse,
            categories=range(1, 5),
            where={"study": study},
            unidentified="drop",
        )
        show(f"sai_{study}", L(), data)


def smocc():
    table = pd.read_csv(DATA / "smocc.csv")
    shared = {
        "person": "subjid",
        "items": table.filter(like="ddi").columns,
        "unidentified": "drop",
        "duplicates": "first",
    }
    months = np.array([1, 2, 3, 6, 9, 12, 15, 18, 24]) * 30.44
    show(
        "smocc_waves",
        L(correlation="markov"),
        lb.read_responses(
            table, time="agedays", time_bins=(months[1:] + months[:-1]) / 2, **shared
        ),
    )
    show("smocc_age", G(growth=3), lb.read_responses(table, age="agedays", **shared))


if __name__ == "__main__":
    warnings.simplefilter("ignore", lb.ConvergenceWarning)
    sections([sleep, paper2, immer, skating, anxiety, smocc])
