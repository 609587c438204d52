"""The pieces of a page. The template escapes all their text."""

import base64
import io
from collections.abc import Collection, Iterable
from typing import Any

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from lirt_bayes.report.canvas import plain_text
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
    "standardised_lower": "2.5%",
    "standardised_upper": "97.5%",
    "p_pass": "P(pass)",
    "sum_score_se": "SE",
    "p_above_next": "P(above next)",
    "p_rank_1": "P(first)",
    "rank_lower": "2.5%",
    "rank_upper": "97.5%",
    "icc": "Intraclass correlation",
    "n_clusters": "Clusters",
}


def verdict(text: str, passed: bool) -> Block:
    return {"kind": "verdict", "text": text, "passed": passed}


def bullets(lines: Iterable[str], lead: str = "") -> Block:
    return {"kind": "list", "text": lead, "lines": list(lines)}


def picture(figure: Figure, caption: str) -> Block:
    buffer = io.BytesIO()
    with (
        plain_text(),
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "lirt-bayes"}),
    ):
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return {
        "kind": "figure",
        "text": caption,
        "image": base64.b64encode(buffer.getvalue()).decode(),
    }


def table(frame: pd.DataFrame, caption: str, digits: int = 3, verbatim: Collection = ()) -> Block:
    """Empty columns are left out. Headings are made from column names, except `verbatim` ones."""
    if len(frame) > MOST_ROWS:
        caption += f" The first {MOST_ROWS:,} of {len(frame):,} rows are shown."
    frame = frame.head(MOST_ROWS)
    numeric = set(frame.select_dtypes("number"))
    cells = {
        name: [_cell(value, name, digits if name in numeric else None) for value in values.tolist()]
        for name, values in frame.items()
    }
    cells = {name: column for name, column in cells.items() if any(column)}
    if not cells:
        return {"kind": "nothing"}
    return {
        "kind": "table",
        "text": caption,
        "heads": [
            name if name in verbatim else _HEADS.get(name, str(name).replace("_", " ").capitalize())
            for name in cells
        ],
        "numeric": [name in numeric for name in cells],
        "rows": list(zip(*cells.values(), strict=True)),
    }


def _cell(value: Any, column: object, digits: int | None) -> str:
    if pd.isna(value) or (column == "flagged" and not value):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value) if digits is None else number(value, str(column), digits)


def page(title: str, subtitle: str, sections: dict[str, list[Block]]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    )
    template = environment.get_template("page.html")
    return template.render(
        title=title, subtitle=subtitle, sections={k: v for k, v in sections.items() if v}
    )
