"""Marginal maximum likelihood: the mode of the integrated graph, without priors."""

import numpy as np
import pandas as pd
import xarray as xr

from lirt_bayes.backend.compiled import Density
from lirt_bayes.data.limits import require_within
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import listing
from lirt_bayes.inference.boundaries import Causes, set_aside_names
from lirt_bayes.inference.packing import Stopwatch, announced, common_info
from lirt_bayes.inference.search import TOLERANCE, Maximum, maximise, search_limits
from lirt_bayes.machine import progress_bar, single_blas_thread
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design, make_design
from lirt_bayes.model.labels import full_names
from lirt_bayes.model.values import labels_for
from lirt_bayes.results.derived import along
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.inference_data import free_values, inference_data
from lirt_bayes.results.verdict import Verdict
from lirt_bayes.routes.choice import for_maximising, require_mml
from lirt_bayes.routes.optimise import FIRM, covariance_factor, information
from lirt_bayes.spec.models import Spec

# From this many parameters on, their differences are worth handing to threads.
_MANY = 300
# Less curvature means a standard error above 30, which on the free scales is no information.
_FLAT = 1e-3


def mml(spec: Spec, data: Responses, *, progress: bool = True) -> Fit:
    """Fit by marginal maximum likelihood. Priors play no part.

    Covers the longitudinal GPCM with one or two occasions or Markov correlation, and the GMFM-L
    with fixed severity at one occasion. Standard errors come from the full observed information.

    Unused end categories, items with one answer only and raters with one extreme score only are
    set aside by name, with NaN for their estimates. Where otherwise no finite maximum exists,
    the fit is returned with `converged` false, a verdict that names the cause, NaN for the
    estimates concerned, and a `ConvergenceWarning`.
    """
    return announced(fit_mml(mml_design(spec, data), progress))


def mml_design(spec: Spec, data: Responses) -> Design:
    design = make_design(spec, data, set_aside=True)
    require_mml(design)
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
        route, density = found.route, found.route.density(prior=False)
        x, factor, is_flat = _polish(found, density)
        errors = along(lambda points: _side_by_side(route.reported(points)), x, factor)

    values, free = route.reported_and_free(x[None, None])
    labels, unbounded = labels_for(design, values), _unbounded(design, found.causes)
    log_likelihood, gradient = density(x)
    loosest = labels.iloc[np.argsort(-np.abs(errors[:, 0]))[:3]] if is_flat else None
    verdict = _judge(found, loosest, shortfall=np.sum((factor.T @ gradient) ** 2) / 2)
    groups = {
        "posterior": free_values(route.layout.vectors, free),
        "errors": xr.Dataset(
            {"factor": (("row", "column"), errors), "unbounded": ("row", unbounded)}
        ),
    }
    info = {"log_likelihood": log_likelihood, "set_aside": set_aside_names(design)}
    idata = inference_data(design, values, groups)
    return Fit(design, "mml", labels, idata, verdict, info | common_info(route, watch))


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
    elif shortfall > TOLERANCE:
        problems.append("The search stopped short of the maximum. Simplify the model or use NUTS.")
    else:
        problems = found.inexact
    evidence = f"The log-likelihood is at its maximum, and {found.route.accuracy(found.error)}."
    return Verdict(evidence, tuple(problems))


def _polish(found: Maximum, density: Density) -> tuple[np.ndarray, np.ndarray, bool]:
    """Newton steps to the exact maximum. Returns it, its covariance factor and if it is flat.

    If it is flat, the factor's first column is that direction.
    """
    x, (lower, upper) = found.x, search_limits(found.route)
    inside = (x > lower + 1e-6) & (x < upper - 1e-6)
    large = found.route.is_large or len(x) >= _MANY
    precision = information(density, x, threads=large)
    factor, values = covariance_factor(precision[np.ix_(inside, inside)], least=_FLAT)
    factor = factor if inside.all() else np.eye(len(x))[:, inside] @ factor
    if found.causes.texts:
        return x, factor[:, values > _FLAT], False
    (value, gradient), firm = density(x), factor[:, values >= FIRM]
    for _ in range(5):
        moved = x + firm @ (firm.T @ gradient)
        trial = density(moved)
        if not trial[0] > value:
            break
        x, (value, gradient) = moved, trial
    # A curved ridge is flat only along its very top, so measure the weakest direction again there.
    weakest = 1e-4 * factor[:, 0] / np.linalg.norm(factor[:, 0])
    curvature = (density(x - weakest)[1] - density(x + weakest)[1]) @ weakest / 2e-8
    return x, factor, min(curvature, values[0]) < _FLAT or not inside.all()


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
