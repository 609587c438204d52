"""What the benchmarks and studies share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import lirt_bayes as lb
from lirt_bayes.data.layout import long_layout
from lirt_bayes.spec.files import ModelFile

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("LIRT_SHARED", ROOT.parent / "shared"))
DATA, YARDSTICK = SHARED / "data", SHARED / "yardstick"
COMMAND = Path(sys.executable).with_name("lirt-bayes")


# A process starts with its parent's peak memory, so a small one does the starting.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - start} {usage.ru_maxrss / 2**20}")
sys.exit(os.waitstatus_to_exitcode(status))
"""


def run(*arguments, environment=None, status=(0,)):
    """Wall seconds, peak memory in GB, and the output of a command."""
    ended = subprocess.run(
        [sys.executable, "-S", "-c", LAUNCHER, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | (environment or {}),
    )
    if ended.returncode not in status:
        sys.exit(f"{arguments} failed:\n{ended.stdout}")
    text, _, figures = ended.stdout.rstrip().rpartition("\n")
    return *map(float, figures.split()), text


def peer(*arguments):
    """The figures that a yardstick program prints. It runs with Stan and R on its path."""
    text = run(YARDSTICK / "peers", *arguments, environment={"PYTHONDONTWRITEBYTECODE": "1"})[2]
    return json.loads(next(line for line in reversed(text.splitlines()) if line.startswith("{")))


def timed(function, *arguments, **keywords):
    start = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - start, result


def questionnaire(design, seed=0, **others):
    """Values for items with ordinary slopes and thresholds."""
    rng = np.random.default_rng(seed)
    thresholds = {
        item: rng.normal(0, 0.6) + np.linspace(-1, 1, m) * (m > 1)
        for item, m in zip(design.items, design.max_score, strict=True)
    }
    slopes = dict(zip(design.items, rng.uniform(0.8, 2, len(design.items)), strict=True))
    return {"discrimination": slopes, "threshold": thresholds} | others


def write(name, spec, data):
    """Save data and their model file, and return the arguments that name them in a command."""
    data.to_frame().to_csv(f"{name}.csv", index=False)
    Path(f"{name}.toml").write_text(ModelFile(spec, long_layout(data)).to_toml())
    return f"{name}.csv", "--model", f"{name}.toml"


def sleep_data():
    return lb.read_model(ROOT / "models/longitudinal.toml").read(DATA / "cosdata.csv")


def sections(available):
    """Run the functions that the command line names, or all of them."""
    for function in available:
        if function.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            print(f"\n## {function.__name__}", flush=True)
            function()
            sys.stdout.flush()
