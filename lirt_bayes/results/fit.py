"""The result of `sample` or `mml`."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from lirt_bayes.data.align import aligned
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError, suggestion
from lirt_bayes.model.axes import parameter_axes
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design, for_persons
from lirt_bayes.model.values import set_aside
from lirt_bayes.results import derived, text
from lirt_bayes.results.extension import extension_table
from lirt_bayes.results.tables import TABLES
from lirt_bayes.results.verdict import Verdict
from lirt_bayes.spec.models import Spec

Z_95 = NormalDist().inv_cdf(0.975)


@dataclass(eq=False, repr=False)
class Fit:
    """A fitted model, with the responses that it was fitted to.

    Attributes
    ----------
    spec, data
        The model, with the keys that were left unset decided, and the responses.
    method : "nuts" or "mml"
    labels : DataFrame
        One row for each parameter.
    idata : DataTree
        For ArviZ and PyMC. `posterior` holds the draws, or the MML estimates as a single draw,
        under the names and dimensions of the model that `build` gives.
    verdict : Verdict
        Whether the fit converged, and if not, why.
    info : dict
        Settings, priors, timings, versions and fit statistics.
    """

    design: Design
    method: Literal["nuts", "mml"]
    labels: pd.DataFrame
    idata: xr.DataTree
    verdict: Verdict
    info: dict[str, Any] = field(default_factory=dict)

    @property
    def spec(self) -> Spec:
        return self.design.spec

    @property
    def data(self) -> Responses:
        return self.design.data

    @property
    def converged(self) -> bool:
        return self.verdict.converged

    @property
    def n_parameters(self) -> int:
        """The number of free parameters, not counting the persons' latent variables."""
        return int(self.info["n_parameters"])

    @property
    def log_likelihood(self) -> float:
        """The maximised marginal log-likelihood of an MML fit."""
        if self.method != "mml":
            raise InputError("Only an MML fit has a maximised log-likelihood. Use compare or loo.")
        return float(self.info["log_likelihood"])

    @property
    def aic(self) -> float:
        return 2 * self.effective_parameters - 2 * self.log_likelihood

    @property
    def effective_parameters(self) -> float:
        """`n_parameters`, times their mean design effect if there are survey weights."""
        return float(self.info.get("effective_parameters", self.n_parameters))

    @property
    def bic(self) -> float:
        """BIC with the number of persons who gave any response as the sample size."""
        persons = np.sum(self.data.seen.any(1) & (self.data.shares > 0))
        return float(np.log(persons) * self.effective_parameters - 2 * self.log_likelihood)

    def trait(self, name: str) -> Fit:
        """One of several `traits`, with its items and their parameters, as plots need it."""
        from lirt_bayes.results.one_trait import one_trait

        if name not in self._traits:
            self._traits[name] = one_trait(self, name)
        return self._traits[name]

    @cached_property
    def _traits(self) -> dict[str, Fit]:
        return {}

    def design_for(self, data: Responses | None) -> Design:
        """The design for other persons on the same items, or without any the fit's own."""
        if data is None:
            return self.design
        own = self.design.raters.facets
        unfitted = [i for i in range(len(self.data.facets)) if i not in own]
        return for_persons(self.design, aligned(data, self.data, unfitted))

    @cached_property
    def matrix(self) -> np.ndarray:
        """All parameters side by side, with a row for each draw or a single row of estimates."""
        posterior, draws = self.idata["posterior"], self.idata["posterior"].sizes
        arrays = [
            parameter_axes(self.design, name).values(posterior[name].to_numpy())
            for name in self._rows
        ]
        return np.hstack([array.reshape(draws["chain"] * draws["draw"], -1) for array in arrays])

    def split(self, matrix: np.ndarray) -> Values:
        """Columns that stand as in `labels`, by parameter name."""
        return {name: matrix[..., rows[0] : rows[-1] + 1] for name, rows in self._rows.items()}

    def draws(self, count: int | None = None, seed: int = 0) -> Values:
        """Evenly thinned posterior draws, or for MML draws from a normal approximation."""
        if self.method == "nuts":
            total = len(self.matrix)
            kept = np.linspace(0, total - 1, min(count or total, total))
            return self.split(self.matrix[kept.round().astype(int)])
        count, estimate = count or 1000, self.matrix[0]
        if not self.converged:
            # Without a proper maximum there is no normal approximation, only the estimates.
            return self.split(np.tile(estimate, (count, 1)))
        errors = derived.normal_errors(self.error_factor, count, seed)
        draws = self.split(derived.moved(self.design, self.labels, estimate, errors))
        return derived.steady_items(self.design, self.estimates(), self.split(errors), draws)

    def estimates(self) -> Values:
        """Posterior means, or the MML estimates."""
        return self.split(self.matrix.mean(0))

    @property
    def error_factor(self) -> np.ndarray:
        """For MML: F such that F @ F.T is the covariance of the estimates."""
        return self.idata["errors"]["factor"].to_numpy()

    def parameters(self) -> pd.DataFrame:
        """Every parameter with its labels, estimate, standard error and 95% interval.

        For NUTS these are the posterior mean, SD and equal-tailed interval, with bulk and tail
        effective sample sizes and R-hat. For MML the interval is Wald's, on a scale that keeps it
        within the parameter's range. An MML estimate that has no finite value is NaN.
        """
        return self._parameters.copy()

    def table(self, name: str) -> pd.DataFrame:
        """One parameter's rows, or one of these tables.

        "population" has the traits' distribution, and "extension" what was added in PyMC. "eta" and
        "standardised" are the SAS macros' item parameters. "shift" has how far each split version
        lies from its item's first, in difficulty and in log slope. With several traits,
        "trait_correlation" has those of level and of change, and "cross_lag" the standardised
        regression of each trait on all those of the occasion before.
        """
        if name == "extension" and "extension" in self.info:
            return extension_table(self.idata, self.info["extension"])
        if name in TABLES:
            labels, function = TABLES[name](self.design, self.labels)
            return _without_empty(self.summarise(labels, function))
        table = self.parameters()
        wanted = table.parameter.isin(derived.POPULATION if name == "population" else [name])
        if not wanted.any() and name != "population":
            valid = [*self._rows, "population", *TABLES]
            raise InputError(f"This fit has no table '{name}'. {suggestion(name, valid)}")
        return _without_empty(table[wanted].reset_index(drop=True))

    def errors_of(self, function: derived.Function) -> np.ndarray:
        """For MML, E such that E @ E.T is the covariance of this function of the parameters."""
        return derived.along(lambda x: function(self.split(x)), self.matrix, self.error_factor)

    def summarise(self, labels: pd.DataFrame, function: derived.Function) -> pd.DataFrame:
        """Estimates and intervals of a function of the parameters, with a column per label."""
        found = function(self.split(self.matrix))
        if self.method == "nuts":
            estimate, se = found.mean(0), found.std(0, ddof=1)
            lower, upper = np.quantile(found, [0.025, 0.975], axis=0)
        else:
            errors = self.errors_of(function)
            estimate, se = found[0], np.sqrt(np.einsum("ij,ij->i", errors, errors))
            unbounded = self.idata["errors"]["unbounded"].to_numpy()
            lost = np.isnan(function(self.split(np.where(unbounded, np.nan, self.matrix)))[0])
            estimate, se = np.where(lost, np.nan, estimate), np.where(lost, np.nan, se)
            lower, upper = derived.moved(self.design, labels, estimate, Z_95 * np.array([-se, se]))
        return labels.assign(estimate=estimate, se=se, lower=lower, upper=upper)

    def summary(self) -> dict[str, Any]:
        """The contents of `summary.json`."""
        counts = {"n_persons": self.data.n_persons, "n_responses": len(self.data)}
        criteria = {"aic": self.aic, "bic": self.bic} if self.method == "mml" else {}
        status = {"method": self.method, "converged": self.converged, "verdict": str(self.verdict)}
        context = {"model": self.spec.every_key(), "notes": list(self.data.notes)}
        return status | counts | criteria | self.info | context

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the whole fit to a netCDF file, which `load` reads."""
        from lirt_bayes.results.store import save

        save(self, path, overwrite)

    def __repr__(self) -> str:
        return text.plain(self.heading(), self._shown())

    def _repr_html_(self) -> str:
        return text.html(self.heading(), self._shown())

    def heading(self) -> list[str]:
        """What was fitted to what, and how it went, as paragraphs."""
        title = f"{self.spec!r} by {self.method.upper()}"
        lines = [title, *repr(self.data).splitlines(), str(self.verdict)]
        if self.method == "mml":
            lines.append(text.criteria(self.summary()))
        else:
            priors = "; ".join(f"{name} ~ {prior}" for name, prior in self.info["priors"].items())
            lines.append(f"Priors: {priors}.")
        return lines + text.assumptions(self.design, self.info)

    def _shown(self) -> pd.DataFrame:
        if "extension" not in self.info:
            return self.parameters()
        return pd.concat([self.table("extension"), self.parameters()], ignore_index=True)

    @cached_property
    def _parameters(self) -> pd.DataFrame:
        table = self.summarise(self.labels, lambda values: np.hstack(list(values.values())))
        if self.method == "mml":
            blank = np.concatenate(list(set_aside(self.design).values()))
            table.loc[blank, ["estimate", "se", "lower", "upper"]] = np.nan
            return table
        for name in ("ess", "ess_tail", "r_hat"):
            table[name] = self.idata["diagnostics"][name].to_numpy()[: len(table)]
        return table

    @cached_property
    def _rows(self) -> dict[str, np.ndarray]:
        return {
            name: np.flatnonzero(self.labels.parameter == name)
            for name in self.labels.parameter.unique()
        }


def _without_empty(table: pd.DataFrame) -> pd.DataFrame:
    unused = [name for name in table.select_dtypes(exclude="number") if table[name].isna().all()]
    return table.drop(columns=[name for name in unused if name != "parameter"])
