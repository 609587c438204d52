"""The package beside the yardstick, in one run on an otherwise idle machine.

python benchmarks/speed.py [sleep] [mml] [m1] [m1_stan] [large]
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import COMMAND, DATA, ROOT, YARDSTICK, peer, questionnaire, run, sections, timed

import lirt_bayes as lb

SEEDS, MODELS = (1, 2, 3), ROOT / "models"


def fit(data, model, *options, cold=False):
    """Seconds, memory and summary of the whole command, and the fit."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
        out = Path(folder, "fit")
        line = (
            COMMAND,
            "fit",
            data,
            "--model",
            MODELS / f"{model}.toml",
            "--no-report",
            "--out",
            out,
        )
        seconds, memory, _ = run(*line, *options, environment=caches if cold else {}, status=(0, 3))
        return seconds, memory, json.loads((out / "summary.json").read_text()), lb.load(out)


def efficiency(data, model, draws):
    """ESS per second: the median over the seeds, and the range. Unconverged runs count as 0."""
    summaries = [fit(data, model, "--draws", draws, "--seed", seed)[2] for seed in SEEDS]
    rates = [s["converged"] * s["min_ess_bulk"] / s["seconds"]["fit"] for s in summaries]
    return np.median(rates), f"{min(rates):.0f} to {max(rates):.0f}"


def show(what, ours, theirs, ratio, target, note=""):
    verdict = "met" if ratio >= target else "MISSED"
    print(
        f"{what}: {ours:.4g} against {theirs:.4g}, {ratio:.1f}x "
        f"(target {target}x, {verdict}) {note}",
        flush=True,
    )


def analysis(found):
    """Scores, checks and report beside the fit, once they are imported and compiled."""
    with tempfile.TemporaryDirectory() as folder:
        seconds = [timed(lb.write_report, found, f"{folder}/{i}.html")[0] for i in range(2)][-1]
    sampling = found.info["seconds"]["fit"]
    show("Scores, checks and report against the fit, s", seconds, sampling, sampling / seconds, 1)


def sleep():
    data = DATA / "cosdata.csv"
    stan = peer(sys.executable, YARDSTICK / "run_stan.py", "longitudinal_marginal", data, 500, 2000)
    whole = stan["compile_s"] + stan["sample_s"]
    fit(data, "longitudinal", "--method", "mml")
    rate, spread = efficiency(data, "longitudinal", 2000)
    show("ESS/s against Stan", rate, stan["ess_per_s"], rate / stan["ess_per_s"], 25, spread)
    for what, cold, target in (
        ("NUTS command", False, 12),
        ("The same with empty caches", True, 2),
    ):
        seconds, memory, _, found = fit(data, "longitudinal", "--seed", 1, cold=cold)
        show(f"{what} against Stan, s", seconds, whole, whole / seconds, target, f"{memory:.2f} GB")
    analysis(found)


def mml():
    data = DATA / "cosdata.csv"
    mirt = peer("Rscript", YARDSTICK / "run_mml.R", "sleep", data)["seconds"]
    seconds, memory, *_ = [fit(data, "longitudinal", "--method", "mml") for _ in range(2)][-1]
    show("MML command against mirt, s", seconds, mirt, mirt / seconds, 30, f"{memory:.2f} GB")
    inputs = data, "--model", MODELS / "longitudinal.toml"
    with tempfile.TemporaryDirectory() as folder:
        seconds = [run(COMMAND, "screen", *inputs, "--out", f"{folder}/{i}")[0] for i in (1, 2)][-1]
    show("Screen command against mirt's one fit, s", seconds, mirt, mirt / seconds, 20)
    print(f"check: {run(COMMAND, 'check', *inputs)[0]:.2f} s (target 2)")
    print(f"--help: {run(COMMAND, '--help')[0]:.2f} s (target 0.5)")


def against(peer_figures, name, draws, target):
    data, theirs = DATA / "m1_simulated.csv", peer_figures["ess_per_s"]
    fit(data, "M1")
    rate, spread = efficiency(data, "M1", draws)
    show(f"ESS/s against {name}", rate, theirs, rate / theirs, target, spread)


def m1_stan():
    program = sys.executable, YARDSTICK / "run_stan.py", "facets_growth"
    against(peer(*program, DATA / "m1_simulated.csv", 500, 1000), "Stan", 1000, 100)


def m1():
    data = DATA / "m1_simulated.csv"
    with tempfile.TemporaryDirectory() as folder:
        python = "env", f"PYTENSOR_FLAGS=base_compiledir={folder}", sys.executable
        plain = peer(*python, YARDSTICK / "run_pymc.py", "facets_growth", data, 500, 3000)
    against(plain, "plain PyMC", 3000, 35)
    whole = plain["compile_s"] + plain["sample_s"]
    for what, cold in (("Default command", False), ("The same with empty caches", True)):
        seconds, memory, summary, found = fit(data, "M1", "--seed", 1, cold=cold)
        show(
            f"{what} against plain PyMC, s", seconds, whole, whole / seconds, 2, f"{memory:.2f} GB"
        )
    analysis(found)
    seconds, sampling = timed(lb.loo, found)[0], summary["seconds"]["fit"]
    show("Marginal LOO against sampling, s", seconds, sampling, sampling / seconds, 1)


def large():
    import mirt

    spec, design = lb.LongitudinalGPCM(), lb.new_design(50_000, 30, 5)
    data = lb.simulate(spec, design, questionnaire(design), seed=1)
    table = data.to_frame().pivot(index="person", columns="item", values="score")
    lb.mml(spec, data.select_persons(np.arange(50_000) < 2000))
    seconds, found = timed(lb.mml, spec, data)
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(f"{folder}/items.csv", index=False)
        tam = peer("Rscript", YARDSTICK / "run_mml.R", "wide", f"{folder}/items.csv")
    other, result = timed(
        mirt.fit_mirt,
        table.to_numpy(),
        model="GPCM",
        n_categories=5,
        n_quadpts=61,
        compute_standard_errors=True,
    )
    for name, theirs, log_likelihood, target in (
        ("TAM", tam["seconds"], tam["log_likelihood"], 10),
        ("mirt on PyPI", other, result.log_likelihood, 3),
    ):
        note = f"log-likelihood {found.log_likelihood:.2f} against {log_likelihood:.2f}"
        show(
            f"MML of 50,000 x 30 against {name}, s", seconds, theirs, theirs / seconds, target, note
        )


if __name__ == "__main__":
    sections([sleep, mml, m1, m1_stan, large])
