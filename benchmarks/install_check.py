"""Run the demo from a wheel and from a git URL, in clean environments that have no C compiler.

python benchmarks/install_check.py [PYTHON ...]
"""

import sys
import tempfile
from contextlib import chdir
from itertools import product
from pathlib import Path

from common import ROOT, run

UV = Path(sys.executable).with_name("uv")


def main(*pythons):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        run(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", folder, ROOT)
        sources = {"wheel": next(Path(folder).glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}
        for i, (python, kind) in enumerate(product(pythons or [sys.executable], sources)):
            home = Path(folder, str(i))
            run(UV, "venv", "--python", python, home)
            # Installing needs git's tools on the path, so there the compilers are made to fail.
            install = UV, "pip", "install", "--python", home, "--compile-bytecode", sources[kind]
            run(*install, environment={"CC": "false", "CXX": "false"})
            bare = {"PATH": f"{home}/bin", "HOME": str(home), "PYTHONPATH": ""}
            demo = home / "bin/lirt-bayes", "demo", "--out", home / "demo"
            seconds, _, text = run(*demo, environment=bare)
            version = run(home / "bin/python", "--version")[2].strip()
            print(
                f"{version}, {kind}: {text.count('Converged.')} fits converged, "
                f"{text.casefold().count('warning')} warnings, {seconds:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
