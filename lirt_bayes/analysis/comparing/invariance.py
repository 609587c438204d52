"""Configural, metric and scalar invariance, as papers tabulate them."""

from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.analysis.comparing.nesting import likelihood_ratio_test
from lirt_bayes.data.cells import squeeze
from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.errors import InputError
from lirt_bayes.inference.mml import fit_mml, mml_design
from lirt_bayes.machine import progress_bar, single_blas_thread
from lirt_bayes.model.measurement.kinds import item_traits
from lirt_bayes.model.measurement.versions import declared_splits, groups_of
from lirt_bayes.spec.models import Spec

# What each model frees. Nothing holds an origin or a unit but one item, whose steps alone are free.
_FREED = {"configural": "all", "metric": "thresholds", "scalar": None}


def invariance(
    spec: Spec, data: Responses, *, across: str = "time", progress: bool = True
) -> pd.DataFrame:
    """Fit three models by MML, and test each against the one before.

    The configural model frees all item parameters at each occasion or in each group. The metric
    one makes the slopes equal, and the scalar one the thresholds too. Items that `spec` splits
    stay free in all three, which tests partial invariance.

    Parameters
    ----------
    across : "time" or column

    Returns
    -------
    DataFrame
        Each `model`'s `log_likelihood`, `n_parameters`, `aic` and `bic`, the test's `statistic`,
        `df` and `p`, and in `note` why a fit did not converge.
    """
    rows, before = [], None
    with single_blas_thread(), progress_bar("Fitting", progress) as advance:
        for name, own in invariance_models(spec, data, across).items():
            fit = fit_mml(mml_design(own, data))
            row = {
                key: getattr(fit, key) for key in ("log_likelihood", "n_parameters", "aic", "bic")
            }
            row |= dict.fromkeys(("statistic", "df", "p"), np.nan)
            if before and before.n_parameters > fit.n_parameters:
                test = likelihood_ratio_test(before, fit)
                row |= {"statistic": test.statistic, "df": test.df, "p": test.p}
            rows.append({"model": name, **row, "note": " ".join(fit.verdict.problems)})
            before = fit
            advance(len(rows) / len(_FREED))
    return pd.DataFrame(rows).astype({"df": "Int64"})


def invariance_models(spec: Spec, data: Responses, across: str) -> dict[str, Spec]:
    if spec.known or spec.invariance or spec.trend or spec.varies != "all":
        raise InputError(
            "The table frees the items itself. Remove 'known', 'varies', 'trend' and 'invariance'."
        )
    splits, by_time = declared_splits(spec, data), squeeze(across) == "time"
    if by_time and data.n_times < 2:
        raise InputError("The data have one occasion. Name a column of groups in 'across'.")
    if not by_time:
        spec = spec.replace(group=spec.group or across)
        if {squeeze(name) for name in spec.groupings} != {squeeze(across)}:
            raise InputError(
                f"To compare the groups of '{across}', make it the only 'group' or 'dif' column."
            )
        spec = spec.decided({"group_sd": True})
    # Every occasion or group needs its own unit, or equal slopes would be a test of equal SDs too.
    spec = spec.decided({"sd_by_time": True} if by_time and data.ages is None else {})

    cell = data.time if by_time else groups_of(data, across)[0][data.person]
    cells = np.bincount(data.item[distinct_rows(data.item, cell)[1]], minlength=len(data.items))
    free = np.isin(
        np.arange(len(cells)), [*splits.drift_from, *splits.depends_on, *splits.dif_column]
    )
    trait, items = item_traits(spec, data), np.array(data.items)
    merit = np.where(free, 0, cells * len(data) + np.bincount(data.item, minlength=len(cells)))
    anchors = {items[np.argmax(merit * (trait == k))]: "steps" for k in np.unique(trait)}

    found = {}
    for name, freed in _FREED.items():
        varies: dict[str, Any] = (
            dict.fromkeys(items[~free].tolist(), freed) | anchors if freed else {}
        )
        listed = [str(item) for item in (*items[free], *varies)]
        split = {"drift": listed} if by_time else {"dif": dict.fromkeys(listed, spec.group)}
        found[name] = spec.replace(**split, varies={str(k): v for k, v in varies.items()} or "all")
    return found
