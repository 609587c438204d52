"""Marginal maximum likelihood: the mode of the integrated graph, without priors."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from lirt_bayes.data.limits import require_within
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import listing
from lirt_bayes.inference.boundaries import Causes, set_aside_names
from lirt_bayes.inference.packing import Stopwatch, announced, common_info
from lirt_bayes.inference.peak import at_the_peak
from lirt_bayes.inference.search import Maximum, maximise
from lirt_bayes.inference.weights import require_weight_everywhere
from lirt_bayes.machine import progress_bar, single_blas_thread
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design, make_design
from lirt_bayes.model.labels import full_names
from lirt_bayes.model.terms.panels import panel_errors
from lirt_bayes.model.values import labels_for
from lirt_bayes.results.derived import along
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.inference_data import free_values, inference_data
from lirt_bayes.results.verdict import Verdict
from lirt_bayes.routes.choice import for_maximising, require_mml
from lirt_bayes.routes.route import Route
from lirt_bayes.spec.models import Spec


def mml(spec: Spec, data: Responses, *, progress: bool = True) -> Fit:
    """Fit by marginal maximum likelihood. Priors play no part.

    Covers every model whose latent variables each belong to one person. They are integrated out
    on a grid where the trait is a Markov chain, and else by importance sampling, whose error is
    `info["monte_carlo_error"]`. Standard errors come from the full observed information, and with
    survey weights from the sandwich.

    Unused end categories, items with one answer only and raters with one extreme score only are
    set aside by name, with NaN for their estimates. Where otherwise no finite maximum exists,
    the fit is returned with `converged` false, a verdict that names the cause, NaN for the
    estimates concerned, and a `ConvergenceWarning`.
    """
    return announced(fit_mml(mml_design(spec, data), progress))


def mml_design(spec: Spec, data: Responses) -> Design:
    design = make_design(spec, data, set_aside=True)
    require_mml(design)
    require_weight_everywhere(design)
    return make_design(spec.replace(priors={}), data, set_aside=True) if spec.priors else design


def fit_mml(design: Design, progress: bool = False) -> Fit:
    watch, route = Stopwatch(), for_maximising(design)
    require_within(
        "parameters by MML",
        route.layout.n_parameters,
        "The model",
        'Their standard errors need a matrix of that size squared. Use steps = "shared" or '
        'discrimination = "common", or fit fewer items or raters at a time.',
    )
    watch.compile(route)
    with single_blas_thread(), progress_bar("Maximising", progress) as advance:
        found = maximise(route, advance)
        route, peak = found.route, at_the_peak(found)
        errors = along(lambda points: _side_by_side(route.reported(points)), peak.x, peak.factor)

    values, free = route.reported_and_free(peak.x[None, None])
    errors = np.hstack([errors, *_from_sampling_panels(design, route.reported(peak.x))])
    errors = np.hstack([errors, *_from_sampling_raters(route, peak.x, peak.factor)])
    labels, unbounded = labels_for(design, values), _unbounded(design, found.causes)
    loosest = labels.iloc[np.argsort(-np.abs(errors[:, 0]))[:3]] if peak.is_flat else None
    groups = {
        "posterior": free_values(route.layout.vectors, free),
        "errors": xr.Dataset(
            {"factor": (("row", "column"), errors), "unbounded": ("row", unbounded)}
        ),
    }
    info = {"log_likelihood": peak.log_likelihood, "set_aside": set_aside_names(design)}
    info |= route.error_info(found.error) | peak.info | common_info(route, watch)
    idata = inference_data(design, values, groups)
    return Fit(design, "mml", labels, idata, _judge(found, loosest, peak.shortfall), info)


def _judge(found: Maximum, loosest: pd.DataFrame | None, shortfall: float) -> Verdict:
    """`loosest` labels a flat direction, and `shortfall` is the gain still to be had."""
    problems = []
    if found.causes.texts:
        remedy = "Simplify the model, or sample with NUTS, whose priors keep the estimates finite."
        problems = ["The likelihood has no finite maximum.", *found.causes.texts, remedy]
    elif loosest is not None:
        problems.append(
            "The data do not identify the model: the likelihood is flat along "
            f"{listing(full_names(loosest))}. Use more items or "
            'discrimination = "common", or sample with NUTS.'
        )
    elif shortfall > found.route.tolerance:
        problems.append("The search stopped short of the maximum. Simplify the model or use NUTS.")
    else:
        problems = found.inexact
    evidence = f"The log-likelihood is at its maximum, and {found.route.accuracy(found.error)}."
    return Verdict(evidence, tuple(problems))


def _from_sampling_panels(design: Design, values: Values) -> Iterator[np.ndarray]:
    """More columns of errors. Panels are all the shared effects that MML takes."""
    for _, panel in design.terms.shared:
        sd = design.terms.own(values).sd[design.terms.sd_of_effect[0]]
        moves = panel_errors(panel, design.trait, sd)
        still = np.zeros((len(moves["random_effect"]), 1))
        yield _side_by_side({name: moves.get(name, still * x) for name, x in values.items()}).T


def _from_sampling_raters(route: Route, x: np.ndarray, factor: np.ndarray) -> Iterator[np.ndarray]:
    """More columns of errors, for a regression that speaks of all raters such as these."""
    design, values = route.design, route.reported(x)
    if not design.raters.regression:
        return
    targets = design.styles.by_rater(values)
    errors = along(lambda at: _side_by_side(design.styles.by_rater(route.reported(at))), x, factor)
    for name, own in zip(targets, np.split(errors, len(targets)), strict=True):
        moves = design.raters.regression.errors(targets[name], own)
        still = np.zeros((len(moves), 1))
        yield _side_by_side(
            {key: moves if key == name else still * v for key, v in values.items()}
        ).T


def _side_by_side(values: Values) -> np.ndarray:
    return np.concatenate(list(values.values()), axis=-1)


def _unbounded(design: Design, causes: Causes) -> np.ndarray:
    marks = {name: np.zeros(len(rows), bool) for name, rows in design.labels.items()}
    for name, positions in causes.unbounded.items():
        marks[name][positions] = True
    if design.spec.balances("difficulty") and causes.moves_scale:
        # Origin and unit are averages over items and raters here, so one runaway takes all along.
        return np.ones(sum(map(len, marks.values())), bool)
    if "difficulty" in marks and causes.moves_scale:
        marks["difficulty"] = design.items.difficulty_map @ marks["threshold"] > 0
    if "step" in marks:
        lost = marks["threshold"] | marks["difficulty"][design.items.threshold_version]
        marks["step"] = lost[design.items.step_labels.index]
    return _side_by_side(marks)
