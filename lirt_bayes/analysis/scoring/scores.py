"""A score for every person at every occasion."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from lirt_bayes.analysis.scoring.conversion import Conversion
from lirt_bayes.analysis.scoring.likelihood_scores import at_the_ends, likelihood_scores
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError, suggestion
from lirt_bayes.inference.packing import cautioned
from lirt_bayes.machine import progress_bar, single_blas_thread
from lirt_bayes.model.component import Values, repeated
from lirt_bayes.model.design import Design, for_persons
from lirt_bayes.model.labels import with_ids
from lirt_bayes.results.fit import Z_95, Fit
from lirt_bayes.routes.choice import integral, integral_type
from lirt_bayes.routes.integral import CHUNK, Chunks

METHODS = ("posterior", "eap", "wle", "ml")
type Columns = dict[str, np.ndarray]


def scores(
    fit: Fit,
    data: Responses | None = None,
    *,
    method: str = "posterior",
    threshold: float = 0.0,
    sum_threshold: float = 0.0,
    cut: float | None = None,
    sum_cut: float | None = None,
    seed: int = 0,
    progress: bool = True,
) -> pd.DataFrame:
    """One row per person and occasion, keyed by the id columns and `time`.

    Parameters
    ----------
    data : Responses
        New persons, scored without refitting. By default, the persons in the fit.
    method : "posterior", "eap", "wle" or "ml"
        "posterior" carries the uncertainty of the item and population parameters; "eap" takes
        them as known. Both use all of a person's occasions, and give everyone a score. "wle" and
        "ml" use one occasion's responses alone, and ML has no score at the floor or the ceiling.
    threshold, sum_threshold : float
        The change that matters, in trait and in sum-score units.
    cut, sum_cut : float
        A pass mark, in one of those units.

    Returns
    -------
    DataFrame
        `estimate`, `se`, `lower` and `upper` (95%); the same for the `change` since the first
        occasion, with `p_increase` and `p_decrease` beyond the threshold; all of these again for
        the expected `sum_score`, which with raters is the fair score; and with a cut, `p_pass` and
        `consistency`. `flag` is "floor", "ceiling", "no responses" or, where MML has no estimates
        for any of them, "set aside". If the fit did not converge, every row has the flag
        "not converged", and a `ConvergenceWarning` is given.
    """
    if method not in METHODS:
        raise InputError(f"Unknown scoring method '{method}'. {suggestion(method, METHODS)}")
    if (cut is not None and sum_cut is not None) or min(threshold, sum_threshold) < 0:
        raise InputError(
            "Give only one of 'cut' and 'sum_cut', and thresholds that are not negative."
        )
    given = fit.design_for(data)
    design = _measured(fit, given)
    estimates = cautioned(fit).estimates()

    def summarise(draws: np.ndarray) -> Columns:
        """Columns by row and occasion, from an array of row x occasion x draw."""
        sums, draws = conversion.sum_scores(draws), conversion.on_one_origin(draws)
        columns = _level(draws, "estimate", "") | _change(draws, threshold, "change", "p")
        columns |= _level(sums, "sum_score", "sum_score_")
        columns |= _change(sums, sum_threshold, "sum_change", "p_sum")
        if cut is not None or sum_cut is not None:
            passing = (draws >= cut if sum_cut is None else sums >= sum_cut).mean(-1)
            columns |= {"p_pass": passing, "consistency": passing**2 + (1 - passing) ** 2}
        return columns

    exact: Columns = {}
    with single_blas_thread(), progress_bar("Scoring", progress) as advance:
        if method in ("wle", "ml"):
            estimate, se = likelihood_scores(design, estimates, weighted=method == "wle")
            conversion = Conversion(fit, repeated(estimates, 1))
            chunks = _normal_chunks(estimate, se, seed)
            exact = _wald_columns(estimate, se, conversion.sum_scores(estimate))
        else:
            rng = np.random.default_rng(seed)
            values, chunks = posterior_chunks(fit, design, method == "eap", rng)
            conversion = Conversion(fit, values)
        found: Columns = {}
        done = 0
        for persons, rows, draws in chunks:
            draws = np.ascontiguousarray(draws.swapaxes(1, 2), np.float32)
            for name, column in summarise(draws).items():
                found.setdefault(name, np.empty(design.data.seen.shape))[persons] = column[rows]
            done += len(persons)
            advance(done / design.data.n_persons)
    found |= {name: column for name, column in exact.items() if name in found}
    if exact:
        for name, column in found.items():
            if name.startswith(("p_", "consistency")):
                level = name in ("p_pass", "consistency")
                column[np.isnan(exact["estimate" if level else "change"])] = np.nan
    return _keyed(design.data, _observed(given, fit.converged) | found)


def plausible_values(
    fit: Fit, data: Responses | None = None, *, count: int = 5, seed: int = 0
) -> pd.DataFrame:
    """Random draws `pv1`, `pv2`, ... of every trait, each under its own draw of the parameters.

    Analyse each column apart and pool the results. They reflect only the covariates in the model.
    """
    design, rng = _measured(cautioned(fit), fit.design_for(data)), np.random.default_rng(seed)
    if "latent" in fit.idata.children and data is None:
        stored = _stored(fit)
        draws = stored[rng.choice(len(stored), count, replace=count > len(stored))]
    else:
        # Persons with one pattern share a set of quantiles, from which each picks at random.
        draws = np.empty((count, *design.data.seen.shape))
        source = integral(design, fit.draws(count, seed))
        for persons, rows, chunk in source.traits(128, rng):
            first = 128 * (np.arange(count) % source.count)
            picks = first[:, None] + rng.integers(128, size=(count, len(rows)))
            draws[:, persons] = chunk[rows, picks]
    return _keyed(design.data, {f"pv{i + 1}": draw for i, draw in enumerate(draws)})


def _measured(fit: Fit, design: Design) -> Design:
    """Without new responses to items, or from raters, that the fit has no estimates for."""
    if design is fit.design or design.informative.all():
        return design
    if not design.informative.any():
        raise InputError(
            "All these responses are to items, or from raters, that the fit set aside. Fit the "
            "model again with the new responses included."
        )
    return for_persons(fit.design, design.data.select(design.informative))


def posterior_chunks(
    fit: Fit, design: Design, at_estimates: bool, rng: np.random.Generator
) -> tuple[Values, Chunks]:
    """Draws of the parameters, and the traits that go with them."""
    if "latent" in fit.idata.children and design is fit.design and not at_estimates:
        # Each draw needs a table of sum scores, which is costly for a very long test.
        cheap = len(design.items.max_score) < 100 and not design.terms.personal
        kept = slice(None, None, max(len(fit.matrix) // (2000 if cheap else 512), 1))
        return fit.split(fit.matrix[kept]), _stored_chunks(_stored(fit)[kept])
    estimates = fit.estimates() if at_estimates else None
    return integral_type(design).for_scores(design, fit.draws, estimates, fit.info, rng)


def _stored_chunks(stored: np.ndarray) -> Chunks:
    for persons in np.array_split(np.arange(stored.shape[1]), stored.size // CHUNK + 1):
        yield persons, np.arange(len(persons)), stored[:, persons].swapaxes(0, 1)


def _stored(fit: Fit) -> np.ndarray:
    return fit.idata["latent"]["trait"].to_numpy().reshape(-1, *fit.data.seen.shape)


def _level(draws: np.ndarray, name: str, prefix: str) -> Columns:
    ordered, tail = np.sort(draws), 0.025 * draws.shape[-1] - 0.5
    below, part = max(int(tail), 0), max(tail, 0) % 1
    lower, upper = (
        (1 - part) * ordered[..., i] + part * ordered[..., j]
        for i, j in ((below, below + 1), (-below - 1, -below - 2))
    )
    return {
        name: draws.mean(-1),
        f"{prefix}se": draws.std(-1),
        f"{prefix}lower": lower,
        f"{prefix}upper": upper,
    }


def _change(draws: np.ndarray, threshold: float, name: str, chance: str) -> Columns:
    if draws.shape[1] == 1:
        return {}
    change = draws[:, 1:] - draws[:, :1]
    columns = _level(change, name, f"{name}_")
    columns |= {
        f"{chance}_increase": (change > threshold).mean(-1),
        f"{chance}_decrease": (change < -threshold).mean(-1),
    }
    return {
        key: np.pad(column, ((0, 0), (1, 0)), constant_values=np.nan)
        for key, column in columns.items()
    }


def _normal_chunks(estimate: np.ndarray, se: np.ndarray, seed: int) -> Chunks:
    from scipy.stats import qmc

    normal = ndtri(qmc.Sobol(estimate.shape[1], rng=seed).random_base2(9) + 2.0**-31)
    chunks = len(estimate) * normal.size // CHUNK + 1
    for persons in np.array_split(np.arange(len(estimate)), chunks):
        yield persons, np.arange(len(persons)), estimate[persons, None] + se[persons, None] * normal


def _wald_columns(estimate: np.ndarray, se: np.ndarray, sums: np.ndarray) -> Columns:
    """The columns that need no draws when scores come with a standard error."""
    later = np.where(np.arange(estimate.shape[1]) > 0, 1, np.nan)
    change, change_se = later * (estimate - estimate[:, :1]), later * np.hypot(se, se[:, :1])
    return {
        "estimate": estimate,
        "se": se,
        "lower": estimate - Z_95 * se,
        "upper": estimate + Z_95 * se,
        "change": change,
        "change_se": change_se,
        "change_lower": change - Z_95 * change_se,
        "change_upper": change + Z_95 * change_se,
        "sum_score": sums,
        "sum_change": later * (sums - sums[:, :1]),
    }


def _observed(design: Design, converged: bool) -> Columns:
    data = design.data
    count = np.bincount(data.visit, minlength=data.seen.size)
    points = np.bincount(data.visit, data.points[data.item, data.score], data.seen.size)
    floor, ceiling = at_the_ends(design, data.visit, data.seen.size)
    kinds = [count == 0, floor & ceiling, floor, ceiling]
    flag = np.select(kinds, ["no responses", "set aside", "floor", "ceiling"], "")
    if not converged:
        flag = np.where(flag == "", "not converged", np.char.add("not converged; ", flag))
    return {"n_responses": count, "observed_sum": np.where(count > 0, points, np.nan), "flag": flag}


def _keyed(data: Responses, columns: Columns) -> pd.DataFrame:
    time = pd.Index(data.times)[np.tile(np.arange(data.n_times), data.n_persons)]
    table = pd.DataFrame({"time": time} | {name: v.ravel() for name, v in columns.items()})
    ids = data.persons.loc[data.persons.index.repeat(data.n_times)].reset_index(drop=True)
    return with_ids(ids, table)
