"""How a fit prints, in a terminal and in a notebook."""

import math
import textwrap
from html import escape
from itertools import repeat
from typing import Any

import pandas as pd

from lirt_bayes.errors import listing
from lirt_bayes.model.design import Design
from lirt_bayes.model.labels import in_words

MOST_ROWS = 24
_SET_ASIDE = {
    "items": "the items that got one answer only",
    "categories": "the end categories that nobody used",
    "raters": "the raters who gave only the lowest, or only the highest, scores",
}


def assumptions(design: Design, info: dict[str, Any]) -> list[str]:
    """What a reader must know to interpret the numbers."""
    data, lines = design.data, [line for part in design.components for line in part.assumptions()]
    if evidence := info.get("extension", {}).get("evidence"):
        lines.append(
            f"The model was extended by {listing(evidence)}. Estimates and posterior scores allow "
            "for that. Checks, tipping shifts and other scores use the responses alone."
        )
    elif len(data) < len(data.items) * data.seen.size and not data.raters:
        lines.append("Responses that were not given are taken as missing at random.")
    if data.weights is not None:
        lines.append(
            "Estimates use the survey weights, with sandwich errors that take persons as sampled "
            "one by one. Item fit, reliability and rater tables describe the sample."
        )
    for kind, names in info.get("set_aside", {}).items():
        lines.append(f"Set aside, with no estimate, are {_SET_ASIDE[kind]}: {listing(names, 40)}.")
    return lines + list(info.get("remarks", []))


def criteria(summary: dict[str, Any]) -> str:
    return (
        "Log-likelihood {log_likelihood:.3f} with {n_parameters} "
        "parameters; AIC {aic:.2f}, BIC {bic:.2f}."
    ).format(**summary)


def number(value: float, column: str = "", digits: int = 3) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, int) or column.startswith("ess"):
        return f"{value:.0f}"
    if column in ("p_value", "curve_p") or (column == "p" and 0 <= value < 1):
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    return f"{value:z.{digits}f}"


def decimals(se: float, least: int) -> int:
    """Enough to show a coefficient whose covariate has small units."""
    return 1 - math.floor(math.log10(se)) if 1e-9 < se < 0.5 * 10**-least else least


def digits_by_row(table: pd.DataFrame, column: object, least: int) -> list[int]:
    if "se" in table and column in ("estimate", "se", "lower", "upper"):
        return [decimals(se, least) for se in table.se]
    return [least] * len(table)


def compact(table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """A parameter table as text cells with one label column, and a note on any rows left out."""
    shown = table.groupby("parameter", sort=False).head(MOST_ROWS)
    numbers = shown.select_dtypes("number").drop(columns="ess_tail", errors="ignore")
    cells = pd.DataFrame({"parameter": shown.parameter, "": in_words(shown)})
    cells = cells.assign(
        **{
            name: list(map(number, values, repeat(name), digits_by_row(shown, name, 3)))
            for name, values in numbers.items()
        }
    )
    hidden = len(table) - len(shown)
    return cells, f"{hidden:,} more rows are in the parameter table." if hidden else ""


def plain(heading: list[str], table: pd.DataFrame) -> str:
    cells, note = compact(table)
    for name in ("parameter", ""):
        cells[name] = cells[name].str.ljust(max(cells[name].str.len().max(), len(name)))
    paragraphs = [textwrap.fill(line, 100, subsequent_indent="  ") for line in heading]
    return "\n".join([*paragraphs, "", cells.to_string(index=False), note]).strip("\n")


def html(heading: list[str], table: pd.DataFrame) -> str:
    cells, note = compact(table)
    paragraphs = "".join(f"<p>{escape(line)}</p>" for line in heading)
    return f"{paragraphs}{cells.to_html(index=False, border=0)}<p>{note}</p>"
