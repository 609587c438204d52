"""The folder of results that the command line writes."""

import re
from pathlib import Path

from lirt_bayes.results.files import (
    FIT,
    INTERIM,
    check_destination,
    write_bytes,
    write_csv,
    write_json,
    write_text,
)
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.store import serialised

FIGURES = "report-figures"
FIT_FILES = (FIT, "parameters.csv", "summary.json")
REPORT_FILES = (
    "persons.csv",
    "raters.csv",
    "facets.csv",
    "unexpected.csv",
    "report.html",
    f"{FIGURES}/figure-1.svg",
)
SAS_FILES = tuple(
    f"OUT_{name}.csv"
    for name in ("names", "thres", "ipar", "disc", "disc_std", "poppar", "logl", "conv", "ppar")
)


def write_fit(fit: Fit, folder: Path) -> None:
    """The fit comes first, so that no later failure can cost it.

    Anything left from an earlier fit would pass for this one's, and so goes when that fit does.
    """
    check_destination(folder, [FIT], overwrite=True)
    earlier = *FIT_FILES[1:], *_of_report(folder), *SAS_FILES
    write_bytes(folder / FIT, *serialised(fit), outdates=earlier)
    (folder / INTERIM).unlink(missing_ok=True)
    write_csv(folder / "parameters.csv", fit.parameters())
    write_json(folder / "summary.json", fit.summary())


def write_interim(fit: Fit, folder: Path) -> None:
    """Keep a run that is about to be repeated, beside any earlier fit and not in its place."""
    fit.save(folder / INTERIM, overwrite=True)


def write_analysis(
    fit: Fit, folder: Path, cut: float | None = None, sum_cut: float | None = None
) -> Path:
    from lirt_bayes.report.analysis import Analysis
    from lirt_bayes.report.fit_page import fit_page

    analysis = Analysis(fit, cut, sum_cut)
    write_csv(folder / "persons.csv", analysis.persons, outdates=_of_report(folder)[1:])
    if raters := analysis.raters:
        write_csv(folder / "raters.csv", raters.table)
        write_csv(folder / "facets.csv", raters.measures)
        write_csv(folder / "unexpected.csv", raters.unexpected)
    page = fit_page(analysis)
    write_text(folder / "report.html", page.html)
    write_figures(page.figures, folder / FIGURES)
    return folder / "report.html"


def saved_figures(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*.svg") if re.fullmatch(r"figure-\d+", path.stem)]


def write_figures(figures: list[bytes], folder: Path) -> None:
    """An earlier report's go, since their numbers would mislead."""
    check_destination(folder, [], overwrite=True)
    for path in saved_figures(folder):
        path.unlink()
    for count, figure in enumerate(figures, 1):
        write_bytes(folder / f"figure-{count}.svg", figure)


def _of_report(folder: Path) -> list[str]:
    return [*REPORT_FILES, *(f"{FIGURES}/{path.name}" for path in saved_figures(folder / FIGURES))]
