"""A score for every person at every occasion."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from lirt_bayes.analysis.scoring.conversion import Conversion
from lirt_bayes.analysis.scoring.floor import floor_chance
from lirt_bayes.analysis.scoring.known import known_fit
from lirt_bayes.analysis.scoring.likelihood_scores import likelihood_scores
from lirt_bayes.analysis.scoring.summaries import (
    Columns,
    Marks,
    Summary,
    on_scale,
    reported_scale,
    wald_columns,
)
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError, suggestion
from lirt_bayes.inference.packing import cautioned
from lirt_bayes.machine import Advance, progress_bar, single_blas_thread
from lirt_bayes.model.component import Values, one_draw, repeated
from lirt_bayes.model.design import Design, for_persons
from lirt_bayes.model.labels import with_ids
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.one_trait import values_of
from lirt_bayes.routes.choice import integral, integral_type
from lirt_bayes.routes.integral import CHUNK, Chunks
from lirt_bayes.spec.models import Spec

METHODS = ("posterior", "eap", "wle", "ml")
# A trait with a larger SD is on a reporting scale already.
_RESCALED = 6


def scores(
    fit: Fit | Spec,
    data: Responses | None = None,
    *,
    method: str = "posterior",
    threshold: float = 0.0,
    sum_threshold: float = 0.0,
    cut: float | None = None,
    sum_cut: float | None = None,
    scale: str | tuple[float, float] = (0, 1),
    population: tuple[float, float] | None = None,
    seed: int = 0,
    progress: bool = True,
) -> pd.DataFrame:
    """One row per person and occasion, keyed by the id columns and `time`, and by any `trait`.

    Parameters
    ----------
    fit : Fit or specification
        A specification's `known` values must cover every item and rater. Nothing is then fitted,
        and each occasion is scored by itself.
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
    scale : "T" or (mean, SD)
        Report mean + SD x trait, and take `threshold` and `cut` so. "T" is (50, 10).
    population : (mean, SD)
        With a specification, the traits' distribution on the known scale. By default (0, 1).

    Returns
    -------
    DataFrame
        `estimate`, `se`, `lower` and `upper` (95%); the same for the `change` since the first
        occasion, with `p_increase` and `p_decrease` beyond the threshold; all of these again for
        the expected `sum_score`, which with raters is the fair score; and with a cut, `p_pass` and
        `consistency`. `flag` is "floor", "ceiling", "no responses" or, where MML has no estimates
        for any of them, "set aside". If the fit did not converge, every row has the flag
        "not converged", and a `ConvergenceWarning` is given. With a floor class, `p_floor_class` is
        the chance of being in it. The trait is that outside it, and all else covers both.
    """
    if method not in METHODS:
        raise InputError(f"Unknown scoring method '{method}'. {suggestion(method, METHODS)}")
    if (cut is not None and sum_cut is not None) or min(threshold, sum_threshold) < 0:
        raise InputError(
            "Give only one of 'cut' and 'sum_cut', and thresholds that are not negative."
        )
    origin, unit = reported_scale(scale)
    if isinstance(fit, Spec):
        fit, data = known_fit(fit, data, population), None
        method = "eap" if method == "posterior" else method
    elif population is not None:
        raise InputError("A fit has estimated its own population. Remove 'population'.")
    usual = fit.design.trait.total_sd(fit.estimates()).mean() if fit.spec.known else 1
    if unit > 1 and usual > _RESCALED:
        raise InputError(
            f"'scale' is for a trait with an SD near 1, and this one has {usual:.3g}, as its known "
            "values say. Leave 'scale' unset."
        )
    marks = Marks(
        threshold / unit, sum_threshold, None if cut is None else (cut - origin) / unit, sum_cut
    )
    given = cautioned(fit).design_for(data)
    parts = [fit.trait(name) for name in fit.spec.traits] or [fit]
    designs = [given if part is fit else _part_of(given, part, data is None) for part in parts]
    with single_blas_thread(), progress_bar("Scoring", progress) as advance:
        if method in ("wle", "ml"):
            each = [
                _by_likelihood(part, _measured(part, design), method == "wle", marks, seed)
                for part, design in zip(parts, designs, strict=True)
            ]
        else:
            each = _by_posterior(
                fit, parts, _measured(fit, given), method == "eap", marks, seed, advance
            )
    tables = [
        _keyed(given.data, _observed(design, fit.converged) | on_scale(found, origin, unit))
        for design, found in zip(designs, each, strict=True)
    ]
    return _with_traits(tables, list(fit.spec.traits))


def _part_of(design: Design, part: Fit, is_fitted: bool) -> Design:
    """For the items of one trait."""
    own = np.isin(design.data.items, part.data.items)
    return part.design if is_fitted else for_persons(part.design, design.data.select_items(own))


def _by_posterior(
    fit: Fit,
    parts: list[Fit],
    design: Design,
    at_estimates: bool,
    marks: Marks,
    seed: int,
    advance: Advance,
) -> list[Columns]:
    """For each trait, from the joint posterior of all."""
    values, chunks = posterior_chunks(fit, design, at_estimates, np.random.default_rng(seed))
    in_class = floor_chance(design, one_draw(values, np.arange(len(values["threshold"]))[::8]))
    summaries = [
        Summary(
            Conversion(part, values if part is fit else values_of(fit, part, values)),
            marks,
            design.data.seen.shape,
        )
        for part in parts
    ]
    done = 0
    for persons, rows, draws in chunks:
        for k, summary in enumerate(summaries):
            summary.add(
                persons, rows, draws[..., k :: len(parts)], in_class if design.floor else None
            )
        done += len(persons)
        advance(done / design.data.n_persons)
    return [summary.columns for summary in summaries]


def _by_likelihood(fit: Fit, design: Design, weighted: bool, marks: Marks, seed: int) -> Columns:
    estimates = fit.estimates()
    estimate, se = likelihood_scores(design, estimates, weighted)
    conversion = Conversion(fit, repeated(estimates, 1))
    summary = Summary(conversion, marks, estimate.shape)
    for chunk in _normal_chunks(estimate, se, seed):
        summary.add(*chunk)
    exact = wald_columns(estimate, se, conversion.sum_scores(estimate))
    found = {name: exact.get(name, column) for name, column in summary.columns.items()}
    for name, column in found.items():
        if name.startswith(("p_", "consistency")):
            level = name in ("p_pass", "consistency")
            column[np.isnan(exact["estimate" if level else "change"])] = np.nan
    return found


def plausible_values(
    fit: Fit, data: Responses | None = None, *, count: int = 5, seed: int = 0
) -> pd.DataFrame:
    """Random draws `pv1`, `pv2`, ... of every trait, each under its own draw of the parameters.

    Analyse each column apart and pool the results. They reflect only the covariates in the model.
    A value is missing where the person was drawn into a floor class.
    """
    design, rng = _measured(cautioned(fit), fit.design_for(data)), np.random.default_rng(seed)
    if _has_traits(fit) and data is None:
        stored = _stored(fit)
        draws = stored[rng.choice(len(stored), count, replace=count > len(stored))]
    else:
        # Persons with one pattern share a set of quantiles, from which each picks at random.
        draws = np.empty((count, *design.trait.shape))
        source = integral(design, fit.draws(count, seed))
        for persons, rows, chunk in source.traits(128, rng):
            first = 128 * (np.arange(count) % source.count)
            picks = first[:, None] + rng.integers(128, size=(count, len(rows)))
            draws[:, persons] = chunk[rows, picks]
    if design.floor:
        draws[rng.random(draws.shape[:2]) < floor_chance(design, fit.draws(16))] = np.nan
    traits = design.trait.count
    tables = [
        _keyed(design.data, {f"pv{i + 1}": draw[:, k::traits] for i, draw in enumerate(draws)})
        for k in range(traits)
    ]
    return _with_traits(tables, list(fit.spec.traits))


def _measured(fit: Fit, design: Design) -> Design:
    """Without new responses to items, or from raters, that the fit has no estimates for."""
    if design is fit.design:
        return design
    items, version = design.items, design.items.versions.of_response
    # A graded answer beyond those that the fit has seen counts as the nearest one.
    nearest = design.data.score.clip(*(end[version] for end in items.score_range))
    score = np.where(items.is_ordered[version], nearest, design.data.score).astype(np.int32)
    if design.informative.all() and np.array_equal(score, design.data.score):
        return design
    if not design.informative.any():
        raise InputError(
            "All these responses are to items, or from raters, that the fit set aside. Fit the "
            "model again with the new responses included."
        )
    return for_persons(fit.design, replace(design.data, score=score).select(design.informative))


def posterior_chunks(
    fit: Fit, design: Design, at_estimates: bool, rng: np.random.Generator
) -> tuple[Values, Chunks]:
    """Draws of the parameters, and the traits that go with them."""
    if _has_traits(fit) and design is fit.design and not at_estimates:
        # Each draw needs a table of sum scores, which is costly for a very long test.
        cheap = len(design.items.max_score) < 100 and not design.terms.personal
        kept = slice(None, None, max(len(fit.matrix) // (2000 if cheap else 512), 1))
        return fit.split(fit.matrix[kept]), _stored_chunks(_stored(fit)[kept])
    estimates = fit.estimates() if at_estimates else None
    return integral_type(design).for_scores(design, fit.draws, estimates, fit.info, rng)


def _has_traits(fit: Fit) -> bool:
    """Those that were sampled along with a floor class are a mixture, and so do not serve."""
    return "latent" in fit.idata.children and not fit.design.floor


def _stored_chunks(stored: np.ndarray) -> Chunks:
    for persons in np.array_split(np.arange(stored.shape[1]), stored.size // CHUNK + 1):
        yield persons, np.arange(len(persons)), stored[:, persons].swapaxes(0, 1)


def _stored(fit: Fit) -> np.ndarray:
    return fit.idata["latent"]["trait"].to_numpy().reshape(-1, *fit.design.trait.shape)


def _normal_chunks(estimate: np.ndarray, se: np.ndarray, seed: int) -> Chunks:
    from scipy.stats import qmc

    normal = ndtri(qmc.Sobol(estimate.shape[1], rng=seed).random_base2(9) + 2.0**-31)
    chunks = len(estimate) * normal.size // CHUNK + 1
    for persons in np.array_split(np.arange(len(estimate)), chunks):
        yield persons, np.arange(len(persons)), estimate[persons, None] + se[persons, None] * normal


def _observed(design: Design, converged: bool) -> Columns:
    data = design.data
    count = np.bincount(data.visit, minlength=data.seen.size)
    points = np.bincount(data.visit, data.points[data.item, data.score], data.seen.size)
    floor, ceiling = design.at_the_ends(data.visit, data.seen.size)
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


def _with_traits(tables: list[pd.DataFrame], names: list[str]) -> pd.DataFrame:
    if not names:
        return tables[0]
    for table, name in zip(tables, names, strict=True):
        table.insert(list(table).index("time") + 1, "trait", name, allow_duplicates=True)
    return pd.concat(tables).sort_index(kind="stable", ignore_index=True)
