"""The pieces of a page. The template escapes all their text."""

import base64
import io
from collections.abc import Iterable
from importlib.resources import files
from typing import Any

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from lirt_bayes.results.text import number

type Block = dict[str, Any]
MOST_ROWS = 1000
_HEADS = {
    "se": "SE",
    "sd": "SD",
    "ess": "ESS",
    "ess_tail": "Tail ESS",
    "r_hat": "R-hat",
    "lower": "2.5%",
    "upper": "97.5%",
    "aic": "AIC",
    "bic": "BIC",
    "dic": "DIC",
    "pD": "pD",
    "q3": "Q3",
    "p": "p",
    "z": "z",
    "n": "n",
    "df": "df",
    "elpd": "elpd",
    "elpd_diff": "Difference",
    "dse": "SE of difference",
    "n_responses": "Responses",
    "n_persons": "Persons",
    "n_ratings": "Ratings",
    "n_parameters": "Parameters",
    "severity_sd": "Severity SD",
    "rmse": "RMSE",
    "true_sd": "True SD",
    "rms_error": "RMS error",
    "dif_group": "DIF group",
    "p_value": "p",
    "p_disordered": "P(disordered)",
    "sum_score_lower": "2.5%",
    "sum_score_upper": "97.5%",
}


def verdict(text: str, passed: bool) -> Block:
    return {"kind": "verdict", "text": text, "passed": passed}


def bullets(lines: Iterable[str], lead: str = "") -> Block:
    return {"kind": "list", "text": lead, "lines": list(lines)}


def picture(figure: Figure, caption: str) -> Block:
    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "lirt-bayes"}):
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return {
        "kind": "figure",
        "text": caption,
        "image": base64.b64encode(buffer.getvalue()).decode(),
    }


def table(frame: pd.DataFrame, caption: str, digits: int = 3) -> Block:
    """Empty columns are left out, and so is a table without rows."""
    if len(frame) > MOST_ROWS:
        caption += f" The first {MOST_ROWS:,} of {len(frame):,} rows are shown."
    frame = frame.head(MOST_ROWS)
    numeric = set(frame.select_dtypes("number"))
    cells = {
        name: [
            ""
            if pd.isna(value) or (value is False and name == "flagged")
            else number(value, str(name), digits)
            if name in numeric
            else {"True": "yes", "False": "no"}[str(value)]
            if isinstance(value, bool)
            else str(value)
            for value in values.tolist()
        ]
        for name, values in frame.items()
    }
    cells = {name: column for name, column in cells.items() if any(column)}
    heads = [
        _HEADS.get(name, name.replace("_", " ").capitalize()) if isinstance(name, str) else name
        for name in cells
    ]
    block = {
        "kind": "table",
        "text": caption,
        "heads": heads,
        "numeric": [name in numeric for name in cells],
    }
    return (
        block | {"rows": list(zip(*cells.values(), strict=True))} if cells else {"kind": "nothing"}
    )


def page(title: str, subtitle: str, sections: dict[str, list[Block]]) -> str:
    template = jinja2.Template(
        files(__package__).joinpath("page.html").read_text("utf-8"),
        autoescape=True,
        trim_blocks=True,
    )
    return template.render(
        title=title, subtitle=subtitle, sections={k: v for k, v in sections.items() if v}
    )
