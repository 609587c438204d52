"""The folder of results that the command line writes."""

from pathlib import Path

from lirt_bayes.results.files import write_csv, write_json, write_text
from lirt_bayes.results.fit import Fit

FIT_FILES = ("fit.nc", "parameters.csv", "summary.json")
REPORT_FILES = ("persons.csv", "raters.csv", "report.html")
SAS_FILES = tuple(
    f"OUT_{name}.csv"
    for name in ("names", "thres", "ipar", "disc", "disc_std", "poppar", "logl", "conv", "ppar")
)


def write_fit(fit: Fit, folder: Path) -> None:
    """The fit comes first, so that no later failure can cost it."""
    fit.save(folder / "fit.nc", overwrite=True)
    write_csv(folder / "parameters.csv", fit.parameters())
    write_json(folder / "summary.json", fit.summary())


def write_analysis(fit: Fit, folder: Path) -> Path:
    from lirt_bayes.analysis.checks import Checks
    from lirt_bayes.analysis.raters import RaterReport
    from lirt_bayes.analysis.scores import scores
    from lirt_bayes.report.fit_page import fit_page

    persons, checks = scores(fit), Checks(fit)
    write_csv(folder / "persons.csv", persons)
    raters = RaterReport(checks) if fit.data.raters else None
    if raters:
        write_csv(folder / "raters.csv", raters.table)
    write_text(folder / "report.html", fit_page(checks, persons, raters))
    return folder / "report.html"
