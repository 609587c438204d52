"""The folder of results that the command line writes."""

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

FIT_FILES = (FIT, "parameters.csv", "summary.json")
REPORT_FILES = ("persons.csv", "raters.csv", "facets.csv", "unexpected.csv", "report.html")
SAS_FILES = tuple(
    f"OUT_{name}.csv"
    for name in ("names", "thres", "ipar", "disc", "disc_std", "poppar", "logl", "conv", "ppar")
)


def write_fit(fit: Fit, folder: Path) -> None:
    """The fit comes first, so that no later failure can cost it.

    Anything left from an earlier fit would pass for this one's, and so goes when that fit does.
    """
    check_destination(folder, [FIT], overwrite=True)
    earlier = *FIT_FILES[1:], *REPORT_FILES, *SAS_FILES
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
    write_csv(folder / "persons.csv", analysis.persons, outdates=REPORT_FILES[1:])
    if raters := analysis.raters:
        write_csv(folder / "raters.csv", raters.table)
        write_csv(folder / "facets.csv", raters.measures)
        write_csv(folder / "unexpected.csv", raters.unexpected)
    write_text(folder / "report.html", fit_page(analysis))
    return folder / "report.html"
