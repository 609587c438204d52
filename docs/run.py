"""Run the Python in the manual's pages, and write what it prints and draws into them.

python docs/run.py [PAGE ...]
"""

import io
import re
import shutil
import sys
import tempfile
import textwrap
from contextlib import chdir, redirect_stdout
from pathlib import Path

import pandas as pd

DOCS = Path(__file__).resolve().parent
PAGES = "../README.md", "questionnaire.md", "rater-study.md", "extending.md"
# A block of code, and any block of output right after it.
BLOCK = re.compile(r"(```python\n(.*?)```\n)(\n```text\n.*?```\n)?", re.DOTALL)


def run(text):
    """The page with fresh output, and the variables that its code leaves."""
    scope = {}

    def with_output(block):
        with redirect_stdout(io.StringIO()) as printed:
            exec(block[2], scope)
        lines = [
            textwrap.fill(line.rstrip(), 100, subsequent_indent="  ")
            for line in printed.getvalue().splitlines()
        ]
        return block[1] + "\n```text\n{}\n```\n".format("\n".join(lines)) * bool(lines)

    with pd.option_context("display.width", 100, "display.max_columns", 20):
        return BLOCK.sub(with_output, text), scope


if __name__ == "__main__":
    for page in (DOCS / name for name in sys.argv[1:] or PAGES):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            page.write_text(run(page.read_text())[0])
            for figure in Path().glob("*.png"):
                shutil.copy(figure, DOCS / "figures")
