"""Predictive criteria that leave out a person, from the marginal likelihood."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from lirt_bayes.errors import InputError, listing
from lirt_bayes.inference.nuts import sample_design, settings_of
from lirt_bayes.machine import progress_bar, single_blas_thread
from lirt_bayes.model.design import Design, for_persons
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.inference_data import labelled
from lirt_bayes.routes.choice import integral
from lirt_bayes.workers import results

PERSON = "marginal, by person"
_COLUMNS = 500


@dataclass(frozen=True, eq=False)
class Criterion:
    """An estimate of the expected log predictive density (elpd); higher is better.

    Attributes
    ----------
    name, kind : str
        The criterion, and what it leaves out and conditions on.
    pointwise : array
        The elpd of each person, or for a conditional criterion of each response.
    p : float
        The effective number of parameters.
    pareto_k : array or None
        Before any repair.
    refitted : int
        Persons whose estimate was unreliable, and was replaced by one from a refit.
    unreliable : int
        Persons, or responses, whose estimate remains in doubt.
    integration_error : float
        The likely error in `elpd` from integrating latent variables out.
    converged : bool
        Whether the fit, and any refits, converged.
    counted : array or slice
        The entries of `pointwise` that stand for responses. Persons without any do not.
    """

    name: str
    kind: str
    pointwise: np.ndarray
    p: float
    responses: str
    converged: bool
    pareto_k: np.ndarray | None = None
    refitted: int = 0
    unreliable: int = 0
    integration_error: float = 0.0
    counted: np.ndarray | slice = slice(None)

    @property
    def elpd(self) -> float:
        return float(self.pointwise.sum())

    @property
    def se(self) -> float:
        own = self.pointwise[self.counted]
        return float(np.sqrt(len(own) * own.var(ddof=1)))

    def __repr__(self) -> str:
        return f"{self.name} ({self.kind}): elpd {self.elpd:.1f}, SE {self.se:.1f}, p {self.p:.1f}"


def log_likelihood(fit: Fit, *, progress: bool = True) -> xr.DataArray:
    """Each person's marginal log-likelihood at each draw.

    It is kept in `fit.idata`, where `az.loo` and `az.compare` find it, and is saved with the fit.
    """
    _require_responses_alone(fit, "The marginal log-likelihood")
    # PyMC's own function may have left values by response there.
    kept: Any = fit.idata.children.get("log_likelihood", {})
    if "responses" not in kept or "integration_error" not in kept["responses"].attrs:
        posterior = fit.idata["posterior"]
        with single_blas_thread(), progress_bar("Integrating", progress) as advance:
            source = integral(fit.design, fit.split(fit.matrix))
            found = source.log_likelihood(advance)
        array = xr.DataArray(
            found.reshape(posterior.sizes["chain"], posterior.sizes["draw"], -1),
            dims=("chain", "draw", "person"),
            attrs={"integration_error": source.error},
        )
        fit.idata["log_likelihood"] = labelled(xr.Dataset({"responses": array}), fit.data)
    return fit.idata.children["log_likelihood"].dataset["responses"]


def loo(
    fit: Fit, *, max_refits: int = 8, executor: Executor | None = None, progress: bool = True
) -> Criterion:
    """PSIS-LOO, leaving out a person.

    Persons with a high Pareto k are scored by refitting without them. If there are more of them
    than `max_refits`, several are left out of each refit.
    """
    from arviz_stats.base import array_stats

    array = log_likelihood(require_comparable(fit, "LOO"), progress=progress)
    matrix = array.to_numpy().reshape(-1, fit.data.n_persons)
    # Persons with the same pattern have the same column, which need be smoothed only once.
    few_draws = matrix[:: len(matrix) // 4].T
    _, example, twin = np.unique(few_draws, axis=0, return_index=True, return_inverse=True)
    efficiency = min(float(fit.idata["diagnostics"]["ess"].mean()) / len(matrix), 1.0)
    pointwise, pareto_k = matrix[0, example], np.zeros(len(example))
    for i, person in enumerate(example):
        column = matrix[:, person].copy()
        if np.ptp(column) > 1e-8:
            weights, pareto_k[i] = array_stats.psislw(column, r_eff=efficiency)
            pointwise[i] = np.log(np.exp(weights + column - column.min()).sum()) + column.min()
    pointwise, pareto_k = pointwise[twin], pareto_k[twin]

    doubtful = np.flatnonzero(~(pareto_k <= min(1 - 1 / np.log10(len(matrix)), 0.7)))
    converged, refits = fit.converged, min(max_refits, len(doubtful))
    if refits:
        folds = [doubtful[i::refits] for i in range(refits)]
        refitted = _refit(fit, folds, executor, progress)
        for fold, (found, settled, _) in zip(folds, refitted, strict=True):
            pointwise[fold], converged = found, converged and settled
    return Criterion(
        "loo",
        PERSON,
        pointwise,
        float(np.sum(_within_sample(matrix) - pointwise)),
        fit.data.fingerprint,
        converged,
        pareto_k=pareto_k,
        refitted=len(doubtful) * (refits > 0),
        unreliable=len(doubtful) * (refits == 0),
        counted=fit.data.seen.any(1),
        integration_error=array.attrs["integration_error"],
    )


def waic(fit: Fit, *, progress: bool = True) -> Criterion:
    """WAIC by person. A log-likelihood variance above 0.4 makes a person unreliable."""
    array = log_likelihood(require_comparable(fit, "WAIC"), progress=progress)
    matrix = array.to_numpy().reshape(-1, fit.data.n_persons)
    penalty = np.concatenate([part.var(0, ddof=1) for part in _by_columns(matrix)])
    return Criterion(
        "waic",
        PERSON,
        _within_sample(matrix) - penalty,
        float(penalty.sum()),
        fit.data.fingerprint,
        fit.converged,
        unreliable=int((penalty > 0.4).sum()),
        counted=fit.data.seen.any(1),
        integration_error=array.attrs["integration_error"],
    )


def kfold(
    fit: Fit,
    *,
    folds: int = 10,
    seed: int = 0,
    executor: Executor | None = None,
    progress: bool = True,
) -> Criterion:
    """K-fold cross-validation by person. The folds depend only on the persons and the seed."""
    persons = require_comparable(fit, "K-fold").data.n_persons
    if not 2 <= folds <= persons:
        raise InputError(f"'folds' cannot be {folds}. Use 2 to {persons}, the number of persons.")
    parts = np.array_split(np.random.default_rng(seed).permutation(persons), folds)
    parts = [np.sort(part) for part in parts]
    found, settled, errors = zip(*_refit(fit, parts, executor, progress), strict=True)
    pointwise = np.empty(persons)
    pointwise[np.concatenate(parts)] = np.concatenate(found)
    matrix = log_likelihood(fit, progress=progress).to_numpy().reshape(-1, persons)
    return Criterion(
        f"{folds}-fold",
        PERSON,
        pointwise,
        float(np.sum(_within_sample(matrix) - pointwise)),
        fit.data.fingerprint,
        fit.converged and all(settled),
        integration_error=float(np.linalg.norm(errors)),
        counted=fit.data.seen.any(1),
    )


def require_comparable(fit: Fit, what: str) -> Fit:
    return _require_responses_alone(require_draws(fit, what), what)


def require_draws(fit: Fit, what: str) -> Fit:
    if fit.method != "nuts":
        raise InputError(f"{what} needs posterior draws. Sample the model, or use AIC or BIC.")
    return fit


def _require_responses_alone(fit: Fit, what: str) -> Fit:
    if evidence := fit.info.get("extension", {}).get("evidence"):
        raise InputError(
            f"{what} leaves out a person's responses, but this fit also rests on "
            f"{listing(evidence)}. Compare fits without that, or use pm.compute_log_likelihood "
            "and ArviZ on your model."
        )
    return fit


def _by_columns(matrix: np.ndarray) -> list[np.ndarray]:
    return np.array_split(matrix, matrix.shape[1] // _COLUMNS + 1, axis=1)


def _within_sample(matrix: np.ndarray) -> np.ndarray:
    totals = np.concatenate([logsumexp(part, 0) for part in _by_columns(matrix)])
    return totals - np.log(len(matrix))


def _refit(
    fit: Fit, folds: list[np.ndarray], executor: Executor | None, progress: bool
) -> list[tuple[np.ndarray, bool, float]]:
    seeds = np.random.SeedSequence(fit.info["seed"]).generate_state(len(folds))
    settings = settings_of(fit)
    tasks = [
        (fit.design, fold, int(seed), settings) for fold, seed in zip(folds, seeds, strict=True)
    ]
    return results(_held_out, tasks, executor, "Refitting", progress)


def _held_out(
    task: tuple[Design, np.ndarray, int, dict[str, Any]],
) -> tuple[np.ndarray, bool, float]:
    """The predictive density of some persons, from a fit to the others."""
    design, fold, seed, settings = task
    out, answered = np.isin(np.arange(design.data.n_persons), fold), design.data.seen.any(1)
    pointwise = np.zeros(len(fold))
    if not (out & answered).any():
        return pointwise, True, 0.0
    refit = sample_design(for_persons(design, design.data.select_persons(~out)), seed, **settings)
    source = integral(for_persons(design, design.data.select_persons(out)), refit.draws())
    return _within_sample(source.log_likelihood()), refit.converged, source.error
