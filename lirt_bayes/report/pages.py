"""Self-contained HTML reports."""

from pathlib import Path

import pandas as pd

from lirt_bayes.report.analysis import Analysis
from lirt_bayes.report.comparison_page import comparison_page
from lirt_bayes.report.fit_page import fit_page
from lirt_bayes.results.files import check_destination, write_text
from lirt_bayes.results.fit import Fit


def write_report(
    result: Fit | pd.DataFrame,
    path: str | Path,
    overwrite: bool = False,
    *,
    cut: float | None = None,
    sum_cut: float | None = None,
) -> Path:
    """Write the report on a fit, or on a table from `compare`, as one file that works offline.

    With a pass mark, on the trait or on the sum score, it has the results of `person_report`.
    """
    path = Path(path).expanduser()
    check_destination(path.parent, [path.name], overwrite)
    if isinstance(result, Fit):
        write_text(path, fit_page(Analysis(result, cut, sum_cut)))
    else:
        write_text(path, comparison_page(result))
    return path
