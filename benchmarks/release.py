"""Seconds beside those of release 0.1.0, with the same models spelled out, timed in turns.

python benchmarks/release.py [commands] [first_fits] [demo] [functions]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from common import COMMAND, DATA, ROOT, YARDSTICK, run, sections

RELEASE, RELEASED = "0de387b", YARDSTICK / "released"
FITS = {
    "sleep by NUTS": ("cosdata", "longitudinal", "fit", "--seed", 1, "--no-report"),
    "M1": ("m1_simulated", "M1", "fit", "--seed", 1, "--no-report"),
}
OTHERS = {
    "sleep by MML": ("cosdata", "longitudinal", "fit", "--method", "mml", "--no-report"),
    "sleep by MML, with report": ("cosdata", "longitudinal", "fit", "--method", "mml"),
    "sleep, screen": ("cosdata", "longitudinal", "screen"),
}


def show(name, pairs):
    ours, theirs = map(min, zip(*pairs, strict=True))
    print(f"{name}: {ours:.3g} against {theirs:.3g}, {ours / theirs:.2f} times as long", flush=True)


def command(program, file, model, verb, *options, cold=False):
    """Each release reads its own model file, since keys that spell out old defaults are new."""
    with tempfile.TemporaryDirectory() as folder:
        path = ROOT / f"models/{model}.toml"
        if program[0] == RELEASED:
            path = Path(folder, "model.toml")
            path.write_bytes(
                subprocess.check_output(["git", "show", f"{RELEASE}:models/{model}.toml"], cwd=ROOT)
            )
        elif verb == "screen":
            options = *options, "--tests", "drift,dependence,dif"
        caches = {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
        line = *program, verb, DATA / f"{file}.csv", "--model", path, "--out", f"{folder}/out"
        return run(*line, *options, environment=caches if cold else {})[0]


def in_turns(jobs, rounds, cold):
    programs = [COMMAND], [RELEASED, "lirt-bayes"]
    for name, job in jobs.items():
        show(name, [[command(one, *job, cold=cold) for one in programs] for _ in range(rounds)])


def commands():
    in_turns(FITS | OTHERS, 2, cold=False)


def first_fits():
    in_turns(FITS, 1, cold=True)


def demo():
    """With empty caches, as `make demo` has after its install."""
    seconds = []
    for program in ([COMMAND], [RELEASED, "lirt-bayes"]):
        with tempfile.TemporaryDirectory() as folder:
            caches = {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
            seconds.append(run(*program, "demo", "--out", f"{folder}/out", environment=caches)[0])
    show("demo", [seconds])


def functions():
    worker = Path(__file__).with_name("release_worker.py")
    programs = [sys.executable, "-P"], [RELEASED, "python", "-P"]
    rounds = [
        [json.loads(run(*one, worker)[2].splitlines()[-1]) for one in programs] for _ in range(2)
    ]
    for name in rounds[0][0]:
        show(name, [(ours[name], theirs[name]) for ours, theirs in rounds])


if __name__ == "__main__":
    sections([commands, first_fits, demo, functions])
