"""Whole commands on real studies, beside release 0.1.0 with the same models spelled out.

python benchmarks/real_studies.py [NAME ...]
"""

import json
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from common import COMMAND, YARDSTICK, run, sleep_data, write
from studies import STUDIES

from lirt_bayes.results.migrations import spec_of_format_1

TARGETS = {"immer01a": 10, "skating": 5, "smocc_waves": 5, "smocc_age": 5}
FIGURES = (
    "{runs} run(s), {chains} x {draws} draws, least ESS {min_ess_bulk:.0f}, converged {converged}"
)


def command(program, name, spec, data):
    options = "--seed", 1, "--no-report", "--out", name
    seconds = run(*program, "fit", *write(name, spec, data), *options, status=(0, 3))[0]
    return seconds, FIGURES.format(**json.loads(Path(name, "summary.json").read_text()))


def main(*names):
    released = YARDSTICK / "released", "lirt-bayes"
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        # Neither is timed while it compiles.
        brief = "--draws 20 --tune 20 --target-accept 0.8 --no-report --overwrite --out warm"
        for spec, read in (
            STUDIES["sdowave"],
            STUDIES["summeval"],
            (STUDIES["epi"][0], sleep_data),
        ):
            for program in ([COMMAND], released):
                run(*program, "fit", *write("warm", spec, read()), *brief.split(), status=(0, 3))
        for name in names or STUDIES:
            spec, data = STUDIES[name][0], STUDIES[name][1]()
            ours, how = command([COMMAND], f"{name}_now", spec_of_format_1(spec, data), data)
            print(f"{name}: {ours:.1f} s ({how})", flush=True)
            theirs, how = command(released, f"{name}_then", spec, data)
            print(
                f"  against {theirs:.1f} s ({how}): {theirs / ours:.1f}x "
                f"(target {TARGETS.get(name, 3)}x)",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
