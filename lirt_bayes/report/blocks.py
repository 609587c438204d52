"""The pieces of a page. The template escapes all their text."""

import base64
import io
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from lirt_bayes.data.cells import tidy_number
from lirt_bayes.model.labels import LABELS
from lirt_bayes.report.canvas import plain_text
from lirt_bayes.results.text import digits_by_row, number

type Block = dict[str, Any]
MOST_ROWS = 60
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
    "dropout": "Share absent",
    "item_rest": "Correlation with rest",
}
# These hold the user's own labels, which are text even where they look like numbers.
_LABELS = {*LABELS, "category", "element", "level", "reference", "person", "other"} - {"step"}


class Page(NamedTuple):
    """`figures` has each numbered figure as SVG."""

    html: str
    figures: list[bytes]


def verdict(text: str, passed: bool) -> Block:
    return {"kind": "verdict", "text": text, "passed": passed}


def bullets(lines: Iterable[str], lead: str = "") -> Block:
    lines = list(lines)
    return {"kind": "list", "text": lead, "lines": lines} if lines or lead else {}


def paragraph(text: str, heading: str = "", references: Iterable[str] = ()) -> Block:
    return {"kind": "paragraph", "text": text, "heading": heading, "lines": list(references)}


def picture(figure: Figure, caption: str) -> Block:
    buffer = io.BytesIO()
    with (
        plain_text(),
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "lirt-bayes"}),
    ):
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return {"kind": "figure", "text": caption, "svg": buffer.getvalue()}


def table(
    frame: pd.DataFrame,
    caption: str,
    digits: int = 2,
    verbatim: Collection = (),
    *,
    rest: str = "",
    **heads: str,
) -> Block:
    """Empty columns are left out. Headings are made from column names, except `verbatim` ones.

    `rest` says where the rows are that do not fit, and `heads` has headings of this table's own.
    """
    if len(frame) > MOST_ROWS:
        caption += f" These are the first {MOST_ROWS} of {len(frame):,} rows"
        caption += f"; {rest} has all." if rest else "."
    frame = frame.head(MOST_ROWS)
    numeric = set(frame.select_dtypes("number")) - (_LABELS - set(verbatim))
    cells = {
        name: [
            _cell(value, name, places if name in numeric else None)
            for value, places in zip(
                values.tolist(), digits_by_row(frame, name, digits), strict=True
            )
        ]
        for name, values in frame.items()
    }
    cells = {name: column for name, column in cells.items() if any(column)}
    if not cells:
        return {}
    return {
        "kind": "table",
        "text": caption,
        "columns": list(cells),
        "heads": {name: name for name in verbatim} | heads,
        "numeric": [name in numeric or name in frame.attrs.get("right", ()) for name in cells],
        "rows": list(zip(*cells.values(), strict=True)),
    }


def _cell(value: Any, column: object, digits: int | None) -> str:
    if pd.isna(value) or (column == "flagged" and not value):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if digits is None:
        return str(tidy_number(value) if isinstance(value, float) else value)
    return number(value, str(column), digits)


def page(
    title: str, subtitle: str, sections: dict[str, list[Block]], heads: dict[str, str] | None = None
) -> Page:
    """`heads` has the user's own names for some columns of every table."""
    sections = {name: kept for name, own in sections.items() if (kept := list(filter(None, own)))}
    blocks = [block for own in sections.values() for block in own]
    figures = [block for block in blocks if block["kind"] == "figure"]
    for count, block in enumerate(figures, 1):
        block.update(number=count, image=base64.b64encode(block["svg"]).decode())
    for count, block in enumerate((block for block in blocks if block["kind"] == "table"), 1):
        known = _HEADS | (heads or {}) | block["heads"]
        titles = [known.get(x, str(x).replace("_", " ").capitalize()) for x in block["columns"]]
        block.update(number=count, titles=titles)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    )
    html = environment.get_template("page.html").render(
        title=title, subtitle=subtitle, sections=sections
    )
    return Page(html, [block["svg"] for block in figures])
