"""Self-contained HTML reports."""

from pathlib import Path

import pandas as pd

from lirt_bayes.report.analysis import Analysis
from lirt_bayes.report.comparison_page import comparison_page
from lirt_bayes.report.fit_page import fit_page
from lirt_bayes.report.folder import saved_figures, write_figures
from lirt_bayes.results.files import check_destination, write_text
from lirt_bayes.results.fit import Fit


def write_report(
    result: Fit | pd.DataFrame,
    path: str | Path,
    overwrite: bool = False,
    *,
    cut: float | None = None,
    sum_cut: float | None = None,
    figures: str | Path | None = None,
) -> Path:
    """Write the report on a fit, or on a table from `compare`, as one file that works offline.

    With a pass mark, on the trait or on the sum score, it has the results of `person_report`.
    With a folder in `figures`, each figure is also saved there, as `figure-1.svg` and so on.
    """
    path, folder = Path(path).expanduser(), figures and Path(figures).expanduser()
    check_destination(path.parent, [path.name], overwrite)
    if folder:
        check_destination(folder, [own.name for own in saved_figures(folder)], overwrite)
    page = (
        fit_page(Analysis(result, cut, sum_cut))
        if isinstance(result, Fit)
        else comparison_page(result)
    )
    write_text(path, page.html)
    if folder:
        write_figures(page.figures, folder)
    return path
