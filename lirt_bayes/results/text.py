"""How a fit prints, in a terminal and in a notebook."""

import textwrap
from html import escape
from typing import Any

import pandas as pd

from lirt_bayes.data.responses import Responses
from lirt_bayes.design.labels import describe
from lirt_bayes.design.spreads import persons_by_cell
from lirt_bayes.errors import listing
from lirt_bayes.spec.models import GMFML, Spec

MOST_ROWS = 24
_SET_ASIDE = {
    "items": "the items that got one answer only",
    "categories": "the end categories that nobody used",
    "raters": "the raters who gave only the lowest, or only the highest, scores",
}


def assumptions(spec: Spec, data: Responses, info: dict[str, Any]) -> list[str]:
    """What a reader must know to interpret the numbers."""
    lines = []
    if data.raters:
        lines.append("Higher severity means a harsher rater.")
    if data.raters and data.n_times > 1:
        lines.append(
            "Growth is conditional on there being no drift in severity that all raters share."
        )
    if isinstance(spec, GMFML) and spec.allow_disconnected:
        lines.append(
            "Groups of raters that share no person are taken to have rated similar persons, and "
            "any other panels that no chain links to be equally harsh."
        )
    if data.ages is not None and isinstance(spec, GMFML):
        lines.append(
            f"Time counts from age {info['time_origin']:g}, and autocorrelation is over an age "
            f"difference of {info['time_unit']:g}."
        )
    if spec.centre_covariates:
        lines.append("Means and growth are those at the sample's own covariates.")
    if isinstance(spec, GMFML) and spec.cohort:
        lines.append("Linear growth is per time since entry, and 'cohort' per age at entry.")
    if isinstance(spec, GMFML) and spec.departures:
        lines.append("The mean at each occasion is the growth curve plus its departure there.")
    if spec.least_for_sd and spec.group_sd:
        by_time = not isinstance(spec, GMFML) or bool(spec.sd_by_time)
        if (persons_by_cell(data, spec.sd_columns, by_time)[1] < spec.least_for_sd).any():
            lines.append(
                f"Where a group has fewer than {spec.least_for_sd} persons, it takes the SD of the "
                "largest group."
            )
    if len(data) < len(data.items) * data.seen.size and not data.raters:
        lines.append("Responses that were not given are taken as missing at random.")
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
        return f"{value:,.0f}"
    if column in ("p_value", "curve_p") or (column == "p" and 0 <= value < 1):
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    return f"{value:z.{digits}f}"


def compact(table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """A parameter table as text cells with one label column, and a note on any rows left out."""
    shown = table.groupby("parameter", sort=False).head(MOST_ROWS)
    numbers = shown.select_dtypes("number").drop(columns="ess_tail", errors="ignore")
    cells = pd.DataFrame({"parameter": shown.parameter, "": describe(shown)})
    cells = cells.assign(
        **{name: [number(v, name) for v in values] for name, values in numbers.items()}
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
