"""Marginal maximum likelihood: the mode of the integrated graph, without priors."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from lirt_bayes.data.limits import require_within
from lirt_bayes.data.responses import Responses
from lirt_bayes.design.design import Design, make_design
from lirt_bayes.design.labels import full_names
from lirt_bayes.design.patterns import some_bundles
from lirt_bayes.design.plan import Plan, carried_over, make_plan
from lirt_bayes.errors import InputError, listing
from lirt_bayes.graph.compiled import Density, compile_seconds
from lirt_bayes.inference.boundaries import (
    Causes,
    empty_cells,
    runaways,
    search_limits,
    set_aside_names,
)
from lirt_bayes.inference.grid import MOST_NODES, Grid, refine
from lirt_bayes.inference.optimise import FIRM, Objective, climb, covariance_factor, information
from lirt_bayes.inference.packing import announced, common_info, labels_for, make_fit
from lirt_bayes.machine import Advance, progress_bar, single_blas_thread
from lirt_bayes.results.derived import along
from lirt_bayes.results.fit import Fit, posterior_dataset
from lirt_bayes.results.values import Values, report, step_labels
from lirt_bayes.results.verdict import Verdict
from lirt_bayes.spec.models import GMFML, Spec
from lirt_bayes.threads import cores

# In log-likelihood units, for the quadrature error and for the distance to the maximum.
TOLERANCE = 1e-3
# From this many patterns on, an evaluation outweighs handing it to threads.
_LARGE = 3000
# Less curvature means a standard error above 30, which on the free scales is no information.
_FLAT = 1e-3


@dataclass(frozen=True)
class Maximum:
    plan: Plan
    x: np.ndarray
    log_likelihood: float
    grid: Grid
    grid_error: float
    causes: Causes

    @property
    def inexact(self) -> list[str]:
        """A complaint about the grid, if there is one."""
        if self.grid_error < 10 * TOLERANCE:
            return []
        return [f"The finest grid still errs by {self.grid_error:.2g}. Sample with NUTS."]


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
    if design.can_integrate:
        return make_design(spec.replace(priors={}), data, set_aside=True) if spec.priors else design
    if not isinstance(spec, GMFML):
        raise InputError(
            'MML covers more than two occasions only with correlation = "markov". Use that, pick '
            "two occasions with 'times', or sample with NUTS."
        )
    beyond = {
        "growth over several occasions": data.n_times > 1,
        "random severity": design.raters.random,
    }
    lacking = [name for name, present in beyond.items() if present]
    raise InputError(
        f"MML covers the GMFM-L with fixed severity at one occasion, not {' or '.join(lacking)}. "
        "Sample with NUTS, or set severity = \"fixed\" and pick one occasion with 'times'."
    )


def fit_mml(design: Design, progress: bool = False) -> Fit:
    began = time.perf_counter()
    plan = make_plan(design, integrated=True)
    require_within(
        "parameters by MML",
        plan.n_parameters,
        "The model",
        'Their standard errors need a matrix of that size squared. Use steps = "shared" or '
        'discrimination = "common", or fit fewer items or raters at a time.',
    )
    compiling = compile_seconds(plan)
    with single_blas_thread(), progress_bar("Maximising", progress) as advance:
        found = maximise(plan, advance)
        plan, density = found.plan, Density(found.plan, prior=False)
        x, factor, is_flat = _polish(found, density)
        values = report(design, density.outputs(x))
        errors = along(
            lambda points: _side_by_side(report(design, density.reported(points))), x, factor
        )

    labels, unbounded = labels_for(design, values), _unbounded(design, values, found.causes)
    log_likelihood, gradient = density(x)
    loosest = labels.iloc[np.argsort(-np.abs(errors[:, 0]))[:3]] if is_flat else None
    verdict = _judge(found, loosest, shortfall=np.sum((factor.T @ gradient) ** 2) / 2)
    groups = {
        "posterior": posterior_dataset(labels, {name: v[None, None] for name, v in values.items()}),
        "errors": xr.Dataset(
            {"factor": (("row", "column"), errors), "unbounded": ("row", unbounded)}
        ),
    }
    info = {"log_likelihood": log_likelihood, "grid": asdict(found.grid)}
    info["set_aside"] = set_aside_names(design)
    info |= common_info(plan, compiling, time.perf_counter() - began - compiling)
    return make_fit(design, "mml", labels, groups, verdict, info)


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
    evidence = (
        f"The log-likelihood is at its maximum, and its {found.grid.nodes}-point grid agrees with "
        f"finer and wider ones to {max(found.grid_error, 1e-4):.4f}."
    )
    return Verdict(evidence, tuple(problems))


def maximise(
    plan: Plan, advance: Advance = lambda share: None, near: Maximum | None = None
) -> Maximum:
    """Climb and refine the grid in turn, until the grid is accurate at the maximum.

    `near` is the maximum of a model that splits fewer items, to start from.
    """
    limits, persons = search_limits(plan), plan.design.data.n_persons
    x, causes = np.clip(plan.start, *limits), empty_cells(plan.design)
    # A search that starts at a limit can stay there, although this model's maximum is finite.
    if near and not near.causes.texts:
        x, grid, first = np.clip(carried_over(near.plan, near.x, plan), *limits), near.grid, 1
    else:
        grid, first = refine(plan, Grid(reach=6.0), [x], 1e-4 * persons)[0], 0
    scale = _rough_errors(plan)
    with ThreadPoolExecutor(cores()) as pool:
        for attempt in range(first, 12):
            plan = plan.updated(grid=grid.points)
            objective = _likelihood(plan, pool)
            x = climb(objective, x, scale, limits, tolerance=1e-3 if attempt else 0.05)
            advance(1 - 0.7 ** (attempt + 1))
            finer, error = refine(plan, grid, [x], TOLERANCE)
            # A grid that cannot resolve the step between occasions reads any high correlation as 1.
            rho = np.abs(Density(plan).outputs(x)["correlation"]).max(initial=0)
            if finer.step > 1.2 * np.sqrt(1 - rho**2) and finer.nodes < MOST_NODES[True]:
                finer = finer.finer(1.5)
            if attempt and finer == grid:
                break
            grid = finer
        runaways(plan.design, Density(plan).outputs(x), causes)
        return Maximum(plan, x, objective(x)[0], grid, error, causes)


def _likelihood(plan: Plan, pool: ThreadPoolExecutor) -> Objective:
    """The log-likelihood, with large data shared out among the cores."""
    if len(plan.arrays["pattern_count"]) < _LARGE:
        return Density(plan, prior=False)
    shares = some_bundles(plan.arrays, len(plan.arrays["pattern_count"]) // cores() + 1)
    parts = [Density(plan.updated(**share), prior=False) for share in shares]

    def total(x: np.ndarray) -> tuple[float, np.ndarray]:
        values, gradients = zip(*pool.map(lambda part: part(x), parts), strict=True)
        return sum(values), np.sum(gradients, axis=0)

    return total


def _rough_errors(plan: Plan) -> np.ndarray:
    """Standard errors as far as counts suggest them, which spares the search many steps."""
    items = plan.design.items
    per_version = np.bincount(items.versions.of_response, minlength=len(items.max_score)) + 1
    counts = np.full(len(plan.start), float(plan.design.data.n_persons))
    counts[plan.slices["slope"]] = items.slope_map.power(2).T @ per_version / 2
    counts[plan.slices["threshold"]] = 4 * items.threshold_map.power(2).T @ items.threshold_support
    counts[plan.slices["step"]] = 2 * items.step_map.power(2).T @ items.threshold_support
    counts[plan.slices["correlation"]] /= 10
    design, raters = plan.design, plan.design.raters
    visits = np.bincount(
        design.mean_row[design.data.rating_start], minlength=len(design.mean_columns)
    )
    effects = raters.condition_map @ sparse.block_diag([raters.main_map, raters.facet_map])
    by_effect = effects.power(2).T @ np.bincount(raters.condition)
    counts[plan.slices["coefficient"]] = np.append(visits @ design.mean_columns**2, by_effect) + 1
    sd = design.covariance.sd[design.covariance.kind][design.data.seen]
    counts[plan.slices["sd"]] = (
        np.bincount(sd + 1, minlength=len(design.covariance.sd_labels) + 1)[1:] + 1
    )
    return counts**-0.5


def _polish(found: Maximum, density: Density) -> tuple[np.ndarray, np.ndarray, bool]:
    """Newton steps to the exact maximum. Returns it, its covariance factor and if it is flat.

    If it is flat, the factor's first column is that direction.
    """
    x, (lower, upper) = found.x, search_limits(found.plan)
    inside = (x > lower + 1e-6) & (x < upper - 1e-6)
    large = len(found.plan.arrays["pattern_count"]) >= _LARGE or len(x) >= _LARGE / 10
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


def _unbounded(design: Design, values: Values, causes: Causes) -> np.ndarray:
    marks = {name: np.zeros(len(value), bool) for name, value in values.items()}
    for name, positions in causes.unbounded.items():
        marks[name][positions] = True
    if isinstance(design.spec, GMFML) and causes.moves_scale:
        # Origin and unit are averages over items and raters here, so one runaway takes all along.
        return np.ones(sum(map(len, marks.values())), bool)
    if "difficulty" in marks and causes.moves_scale:
        marks["difficulty"] = design.items.difficulty_map @ marks["threshold"] > 0
    if "step" in marks:
        lost = marks["threshold"] | marks["difficulty"][design.items.threshold_version]
        marks["step"] = lost[step_labels(design).index]
    return _side_by_side(marks)
