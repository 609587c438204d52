"""Rater faults, the real rater studies, and the drift model against Stan and the plain route."""

import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, ROOT, SHARED, peer, sections

import lirt_bayes as lb

sys.path.insert(0, str(ROOT / "tests"))
from faults import RATER_FAULTS, faulty_raters

G, HERE = lb.GMFML, Path(__file__).parent
DRIFT = G(rater_steps="free")
LAYOUTS = {
    "uto_drift": {"person": "ExamineeID", "rater": "RaterID", "rating_time": "TimeID"},
    "uto_osce": {
        "person": "examinee",
        "rater": "rater",
        "item": "item",
        "score": "score",
        "categories": range(4),
    },
    "summeval": {
        "person": "summary",
        "rater": "rater",
        "covariates": ["doc", "system", "rater_type"],
    },
    "immer04a": {"person": "idstud", "rater": "rater", "facets": "task", "duplicates": "first"},
}
warnings.simplefilter("ignore", lb.ConvergenceWarning)


def real_data(name):
    return lb.read_responses(DATA / f"{name}.csv", **LAYOUTS[name])


def faults(count=50):
    """The flags of default fits, with one fault of each kind and with none."""
    named, others, false = Counter(), Counter(), Counter()
    for seed in range(count):
        planted, clean = (
            lb.rater_report(
                lb.sample(G(), faulty_raters(seed, on), seed=seed, draws=100)
            ).table.flag
            for on in (True, False)
        )
        for rater, flag in enumerate(planted):
            wanted = RATER_FAULTS[rater] if rater < len(RATER_FAULTS) else ""
            named[wanted] += flag == wanted
            others.update(
                f"{wanted or 'sound'} as {flag or 'sound'}" for _ in range(flag != wanted)
            )
        false["data sets"] += any(clean)
        false.update(filter(None, clean))
    print(f"Of {count}, named rightly and nothing else:", {k: named[k] for k in RATER_FAULTS})
    print("Otherwise:", dict(others), "\nWith none planted:", dict(false))


def real():
    for name in LAYOUTS:
        spec = G(group="system") if name == "summeval" else G()
        fits = [lb.sample(spec, real_data(name), seed=seed) for seed in range(3)]
        print(name, [(f.converged, f.info["runs"], f.info["seconds"]["fit"]) for f in fits])
    fit = lb.sample(DRIFT, real_data("uto_drift"), seed=1)
    table, reference = (
        lb.rater_report(fit).table,
        pd.read_csv(SHARED / "reference/uto_drift_stan.csv"),
    )
    print("Drifting:", table.rater[table.flag.str.contains("drifting")].tolist())
    steps = fit.estimates()["rater_step"].reshape(-1, 4) + fit.estimates()["step"]
    print(
        "Steps' correlation:",
        np.corrcoef(steps.ravel(), reference.loc[:, "d1":].to_numpy().ravel())[0, 1],
    )
    fit = lb.sample(G(rater_slope=True, group="system"), real_data("summeval"), seed=1)
    print(fit.converged, fit.info["runs"], fit.table("rater_slope"), sep="\n")


def maxima():
    """The models that TAM and sirt have too."""
    rasch = G(discrimination="common", severity="fixed", rater_drift=False)
    frame = real_data("summeval").to_frame()
    layout = {"person": "summary", "rater": "rater", "item": "item", "score": "score"}
    coherence = frame.query("item == 'coherence' and rater not in ['llama7b', 'gpt35_mcq']")
    ours = {
        "TAM, steps by rater": lb.mml(rasch.replace(rater_steps="free"), real_data("summeval")),
        "sirt, slopes and steps": lb.mml(
            rasch.replace(rater_slope=True, rater_steps="free"),
            lb.read_responses(coherence, **layout),
        ),
    }
    theirs = peer("Rscript", HERE / "raters.R", DATA / "summeval.csv")
    for name, fit in ours.items():
        print(f"{name}: {fit.log_likelihood:.3f} against {theirs.pop(name):.3f}", fit.verdict)
    print(theirs)


def rate(fit):
    own = fit.parameters()
    return fit.converged * own.ess.min() / fit.info["seconds"]["fit"]


def speed(draws=2000):
    """ESS a second of the drift model. Compiling counts for none."""
    data = real_data("uto_drift")
    ours = np.median([rate(lb.sample(DRIFT, data, seed=seed, draws=draws)) for seed in range(3)])
    model, brief = lb.build(DRIFT, data), {"draws": 20, "tune": 20, "target_accept": 0.8}
    # PyMC compiles within each run, so the time of one that hardly samples is taken off.
    idle = min(
        lb.sample(DRIFT, data, model=model, max_treedepth=1, **brief).info["seconds"]["fit"]
        for _ in range(2)
    )
    fit = lb.sample(DRIFT, data, model=model, seed=0, draws=draws)
    plain = fit.parameters().ess.min() / (fit.info["seconds"]["fit"] - idle)
    with tempfile.TemporaryDirectory() as folder:
        stan = peer(sys.executable, HERE / "with_stan.py", DATA / "uto_drift.csv", folder, draws)
    print(f"Ours {ours:.0f} ESS/s; plain {plain:.1f} ({ours / plain:.1f}x, {fit.converged})")
    print(f"Stan {stan['rate']:.2f} ({ours / stan['rate']:.1f}x)", stan)
    print("Our SD and severities:", fit.estimates()["sd"], fit.estimates()["severity"][40:44])


if __name__ == "__main__":
    sections([faults, real, maxima, speed])
