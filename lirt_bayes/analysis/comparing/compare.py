"""Ranking models that were fitted to the same responses."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from lirt_bayes.analysis.comparing.conditional import Conditional, dic
from lirt_bayes.analysis.comparing.criteria import (
    PERSON,
    Criterion,
    kfold,
    log_likelihood,
    loo,
    waic,
)
from lirt_bayes.analysis.comparing.nesting import (
    is_nested,
    likelihood_ratio_test,
    require_same_responses,
)
from lirt_bayes.errors import InputError, listing, suggestion
from lirt_bayes.results.fit import Fit

BAYESIAN: dict[str, Any] = {"loo": loo, "waic": waic, "kfold": kfold, "dic": dic}
LIKELIHOOD = ("aic", "bic")


def compare(
    fits: Mapping[str, Fit | Criterion], criterion: str | None = None, **options: Any
) -> pd.DataFrame:
    """A table of the models, best first.

    Parameters
    ----------
    fits : dict of name to fit, or to the result of `loo`, `waic`, `kfold` or `dic`
    criterion : "loo", "waic", "kfold", "dic", "aic" or "bic"
        By default LOO for NUTS fits and AIC for MML fits.
    **options
        Passed to the criterion's function, such as `folds` or `executor`.

    Returns
    -------
    DataFrame
        `elpd` with its `se`, the difference `elpd_diff` from the best with its standard error
        `dse`, the stacking `weight`, `p`, diagnostics, `converged`, `criterion` and `kind`.
        "dic" gives `dic`, `pD`, `cv_log_likelihood` and `log_pseudo_bf`. MML fits get `aic`,
        `bic`, and a likelihood-ratio test `against` the largest model that is nested in each.
    """
    if not isinstance(fits, Mapping) or not fits:
        raise InputError('Pass the fits by name, as in compare({"stable": fit1, "drift": fit2}).')
    fitted = {name: fit for name, fit in fits.items() if isinstance(fit, Fit)}
    require_same_responses({f"'{name}'": _responses(one) for name, one in fits.items()})
    by_mml = [name for name, fit in fitted.items() if fit.method == "mml"]
    if 0 < len(by_mml) < len(fits):
        raise InputError(
            f"Only some of these are MML fits ({listing(by_mml)}), and AIC cannot be ranked beside "
            "a Bayesian criterion. Fit all the models by one method."
        )
    criterion = (criterion or ("aic" if by_mml else "loo")).casefold()
    if criterion not in (valid := [*BAYESIAN, *LIKELIHOOD]):
        raise InputError(f"Unknown criterion '{criterion}'. {suggestion(criterion, valid)}")
    if criterion in LIKELIHOOD:
        if not by_mml:
            raise InputError(f"{criterion.upper()} needs MML fits. Use LOO for posterior draws.")
        return _described(_by_likelihood(fitted, criterion), fitted)
    found = {
        n: BAYESIAN[criterion](one, **options) if isinstance(one, Fit) else one
        for n, one in fits.items()
    }
    if len(kinds := {f"{one.name} ({one.kind})" for one in found.values()}) > 1:
        raise InputError(
            "These criteria answer different questions and cannot share a ranking: "
            f"{listing(sorted(kinds))}. Use one for all the models."
        )
    conditional = {name: one for name, one in found.items() if isinstance(one, Conditional)}
    return _described(_conditional(conditional) if conditional else _predictive(found), fitted)


def _responses(one: Fit | Criterion) -> str:
    return one.data.fingerprint if isinstance(one, Fit) else one.responses


def _described(table: pd.DataFrame, fits: dict[str, Fit]) -> pd.DataFrame:
    """With what a report should say about each model in `attrs`."""
    table.attrs["models"] = [
        {
            "model": name,
            "specification": repr(fit.spec),
            "n_parameters": fit.n_parameters,
            "seed": str(fit.info.get("seed", "")),
            "versions": "lirt-bayes {lirt-bayes}, pymc {pymc}".format_map(fit.info["versions"]),
        }
        for name, fit in fits.items()
    ]
    return table


def _predictive(found: dict[str, Criterion]) -> pd.DataFrame:
    import arviz_stats

    # ArviZ exponentiates the pointwise values, which underflows for persons with many ratings.
    # Taking the same amount from every model changes no difference and no weight.
    best = np.max([one.pointwise[one.counted] for one in found.values()], axis=0)
    shifted = {
        name: arviz_stats.ELPDData(
            elpd=one.elpd,
            se=one.se,
            p=one.p,
            n_samples=0,
            n_data_points=len(best),
            scale="log",
            warning=False,
            good_k=None,
            elpd_i=xr.DataArray(one.pointwise[one.counted] - best),
        )
        for name, one in found.items()
    }
    ranked = arviz_stats.compare(shifted, round_to="none")
    rows = []
    for name in ranked.index:
        one = found[name]
        row = {"model": name, "elpd": one.elpd, "se": one.se}
        row |= ranked.loc[name, ["elpd_diff", "dse", "weight", "p"]].to_dict()
        if one.pareto_k is not None:
            row |= {"max_pareto_k": one.pareto_k.max(), "refitted": one.refitted}
        row |= {"unreliable": one.unreliable, "integration_error": one.integration_error}
        rows.append(row | _status(one))
    return pd.DataFrame(rows)


def _conditional(found: dict[str, Conditional]) -> pd.DataFrame:
    best = max(one.elpd for one in found.values())
    rows = [
        {
            "model": name,
            "elpd": one.elpd,
            "se": one.se,
            "dic": one.dic,
            "pD": one.p,
            "mean_deviance": one.mean_deviance,
            "cv_log_likelihood": one.elpd,
            "log_pseudo_bf": one.elpd - best,
            **_status(one),
        }
        for name, one in found.items()
    ]
    return pd.DataFrame(rows).sort_values("dic", ignore_index=True)


def _by_likelihood(fits: dict[str, Fit], criterion: str) -> pd.DataFrame:
    rows = []
    for name, fit in fits.items():
        pointwise = log_likelihood(fit, progress=False).to_numpy().ravel()
        pointwise = (fit.data.shares * pointwise)[fit.data.seen.any(1)]
        one = Criterion(criterion, PERSON, pointwise, fit.n_parameters, "", fit.converged)
        row = {"model": name, "elpd": -getattr(fit, criterion) / 2, "se": one.se}
        row |= {key: getattr(fit, key) for key in ("log_likelihood", "n_parameters", *LIKELIHOOD)}
        rows.append(row | _against_largest_nested(fit, fits) | _status(one))
    table = pd.DataFrame(rows).astype({"statistic": float, "df": "Int64", "p_value": float})
    return table.sort_values(criterion, ignore_index=True)


def _against_largest_nested(fit: Fit, fits: dict[str, Fit]) -> dict[str, Any]:
    nested = [name for name, other in fits.items() if is_nested(other, fit)]
    if not nested:
        return dict.fromkeys(("against", "statistic", "df", "p_value"))
    against = max(nested, key=lambda name: (fits[name].n_parameters, fits[name].log_likelihood))
    test = likelihood_ratio_test(fits[against], fit)
    return {"against": against, "statistic": test.statistic, "df": test.df, "p_value": test.p}


def _status(one: Criterion) -> dict[str, Any]:
    return {"converged": one.converged, "criterion": one.name, "kind": one.kind}
