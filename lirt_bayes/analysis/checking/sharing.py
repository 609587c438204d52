"""Whether a person's responses to one level of a facet share more than the model allows."""

import numpy as np
import pandas as pd

from lirt_bayes.analysis.checking.residuals import Residuals, critical_z, harshness
from lirt_bayes.model.terms.columns import column
from lirt_bayes.model.terms.crossings import Crossing
from lirt_bayes.model.terms.defaults import facet_terms
from lirt_bayes.results.fit import Fit

LEAST_CORRELATION = 0.02


def sharing(fit: Fit, found: Residuals) -> pd.DataFrame:
    """For each person-by-facet term that the model lacks, the correlation within its levels.

    A growth model without a residual lacks person:time.
    """
    data, design, rows = fit.data, fit.design, []
    present = [{own.name for own in term.columns} for term in design.terms.crossings]
    lacking = facet_terms(fit.spec, data)
    if not design.covariance.chains and len(data) > len(data.first_ratings):
        lacking.append(
            Crossing(data, [column(name, fit.spec, data) for name in ("person", "time")])
        )
    for term in lacking:
        if {own.name for own in term.columns} in present:
            continue
        level, pull, weight = term.level, found.gradient, found.information
        if design.raters.random:
            # The deviations have taken up what the items of a rating share.
            level, (pull, weight) = level[data.rating_start], harshness(fit, found)
        weight = weight.mean(0)
        product = np.mean([_over_pairs(level, row) for row in pull])
        correlation = product / max(_over_pairs(level, np.sqrt(weight)), 1e-300)
        rows.append(
            (term.name, correlation, product / max(_over_pairs(level, weight), 1e-300) ** 0.5)
        )
    table = pd.DataFrame(rows, columns=["term", "correlation", "z"])
    sure = table.z > critical_z(len(table))
    return table.assign(flagged=sure & (table.correlation > LEAST_CORRELATION))


def _over_pairs(level: np.ndarray, values: np.ndarray) -> float:
    """The sum of the products of two values with the same level."""
    return float(np.sum(np.bincount(level, values) ** 2) - values @ values) / 2
