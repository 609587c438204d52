"""Self-contained HTML reports."""

from pathlib import Path

import pandas as pd

from lirt_bayes.analysis.raters.report import rater_report
from lirt_bayes.analysis.scoring.scores import scores
from lirt_bayes.report.comparison_page import comparison_page
from lirt_bayes.report.fit_page import fit_page
from lirt_bayes.results.files import check_destination, write_text
from lirt_bayes.results.fit import Fit


def write_report(result: Fit | pd.DataFrame, path: str | Path, overwrite: bool = False) -> Path:
    """Write the report on a fit, or on a table from `compare`, as one file that works offline."""
    path = Path(path).expanduser()
    check_destination(path.parent, [path.name], overwrite)
    if isinstance(result, Fit):
        raters = rater_report(result) if result.data.raters else None
        write_text(path, fit_page(result, scores(result, progress=False), raters))
    else:
        write_text(path, comparison_page(result))
    return path
