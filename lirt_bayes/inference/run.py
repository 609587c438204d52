"""One set of chains, and the fit that it makes."""

from dataclasses import asdict, dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
import xarray as xr

from lirt_bayes.design.plan import OUTLIERS, Plan
from lirt_bayes.design.working_scale import WorkingScale
from lirt_bayes.graph.compiled import Density
from lirt_bayes.inference.boundaries import empty_cells
from lirt_bayes.inference.diagnostics import Diagnostics, diagnose, judge
from lirt_bayes.inference.latents import Recorder, log_cpo
from lirt_bayes.inference.packing import labels_for, make_fit
from lirt_bayes.inference.prepare import Prepared
from lirt_bayes.inference.settings import Settings, starting_point
from lirt_bayes.machine import progress_bar
from lirt_bayes.results.fit import Fit, posterior_dataset
from lirt_bayes.results.values import Values, report, reporting_factor
from lirt_bayes.spec.priors import NARROW, WIDE


@dataclass(frozen=True)
class Run:
    """One set of chains. Arrays are chain x draw x ..., and `free` leaves out latent variables."""

    prepared: Prepared
    settings: Settings
    recorders: list[Recorder]
    statistics: dict[str, np.ndarray]
    free: np.ndarray
    values: Values
    factor: np.ndarray
    log_prior: Values
    diagnostics: Diagnostics


def run_once(
    prepared: Prepared,
    settings: Settings,
    rng: np.random.Generator,
    keep_deviations: bool,
    progress: bool,
) -> Run:
    plan, coordinates = prepared.plan, prepared.coordinates
    densities = [Density(plan, coordinates=coordinates) for _ in range(settings.chains)]
    recorders = [Recorder(density, settings.draws, keep_deviations) for density in densities]
    with progress_bar("Sampling", progress) as advance:
        starts = [starting_point(densities[0], prepared.mode, rng) for _ in recorders]
        run_chains = sampler(settings.backend)
        statistics = run_chains(densities[0], starts, recorders, settings, rng, advance)
    free = np.array([recorder.__dict__.pop("parameters") for recorder in recorders])
    free[..., : len(coordinates)] = coordinates.values(free[..., : len(coordinates)])
    outputs = Density(plan).reported(free)
    values = report(plan.design, outputs)
    diagnostics = diagnose(values, statistics)
    factor = reporting_factor(plan.design, outputs)
    log_prior = {
        b.name: outputs[f"{key}_log_prior"][..., 0]
        for key, b in plan.blocks.items()
        if b.prior and len(b.start)
    }
    return Run(
        prepared, settings, recorders, statistics, free, values, factor, log_prior, diagnostics
    )


def sampler(backend: str) -> Any:
    """Each takes seconds to import, so only the one in use is."""
    module = {"numba": "chains", "jax": "numpyro_chains"}[backend]
    return import_module(f"lirt_bayes.inference.{module}").run_chains


def run_to_fit(run: Run, grid_holds: bool) -> Fit:
    plan, grid = run.prepared.plan, run.prepared.grid
    design = plan.design
    labels = labels_for(design, run.values)
    verdict = judge(run.diagnostics, labels)
    if not grid_holds:
        problem = "No grid was accurate over the whole posterior. Sample with integrate=False."
        verdict = replace(verdict, problems=(*verdict.problems, problem))
    posterior, by_draw = posterior_dataset(labels, run.values), ("chain", "draw")
    coords = {name: posterior[name] for name in by_draw}
    groups = {
        "posterior": posterior,
        "sample_stats": xr.Dataset({k: (by_draw, v) for k, v in run.statistics.items()}, coords),
        "log_prior": xr.Dataset({k: (by_draw, v) for k, v in run.log_prior.items()}, coords),
        "diagnostics": xr.Dataset(
            {k: ("row", v.to_numpy()) for k, v in run.diagnostics.table.items()}
        ),
    }
    if not plan.integrated:
        groups |= _latent_groups(run)
    info: dict[str, Any] = run.diagnostics.figures() | {"priors": _priors(plan)}
    info["remarks"] = [
        f"{text} The estimates concerned rest on their prior." for text in empty_cells(design).texts
    ]
    if design.scale != WorkingScale():
        info["remarks"].append(f"The priors apply to {design.scale}.")
    if grid:
        info["grid"] = asdict(grid)
    return make_fit(design, "nuts", labels, groups, verdict, info)


def _latent_groups(run: Run) -> dict[str, xr.Dataset]:
    """Trait draws, and what conditional DIC and CPO need of the deviations."""
    design, recorders = run.prepared.plan.design, run.recorders
    shape, count = run.factor.shape[:2], run.factor.size

    def stacked(name: str) -> np.ndarray:
        draws = np.array([recorder.__dict__.pop(name) for recorder in recorders])
        return np.multiply(draws, run.factor, out=draws, casting="same_kind")

    trait = stacked("trait").reshape(*shape, *design.data.seen.shape)
    latent = xr.Dataset({"trait": (("chain", "draw", "person", "time"), trait)})
    if recorders[0].deviation.size:
        latent["deviation"] = ("chain", "draw", "rating"), stacked("deviation")
    mean_inverse = np.sum([r.inverse_likelihood_sum for r in recorders], axis=0) / count
    conditional = {
        "deviance": (("chain", "draw"), np.array([recorder.deviance for recorder in recorders])),
        "log_cpo": ("response", log_cpo(design, mean_inverse)),
        "location": ("rating", sum(r.location_sum for r in recorders) / count),
    }
    return {"latent": latent, "conditional": xr.Dataset(conditional)}


def _priors(plan: Plan) -> dict[str, str]:
    """The priors in use, in words."""
    priors = {b.name: str(b.prior) for b in plan.blocks.values() if b.prior and len(b.start)}
    replaced = plan.design.spec.priors
    widened = " x sqrt({} + {}/slope^2)".format(*plan.design.spec.widening)
    if plan.design.items.max_score.max() > 6:
        widened += " x max(1, steps/6)"
    for name, centre in (("threshold", ", about the respondents' mean"), ("step", "")):
        if name in priors and not {name, "threshold"} & set(replaced):
            priors[name] += widened + centre
    for name, key in OUTLIERS.items():
        if key in plan.blocks and len(plan.blocks[key].start):
            tails = f"cauchy(0, {NARROW:g}) damped by normal(0, {WIDE:g})"
            priors[name] = f"normal(0, {name}_spread) + {tails}"
    return priors
