"""Sampling the posterior with NUTS."""

import logging
import secrets
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from lirt_bayes.data.keywords import plain
from lirt_bayes.data.responses import Responses
from lirt_bayes.design.design import Design, make_design
from lirt_bayes.design.plan import Plan
from lirt_bayes.errors import InputError
from lirt_bayes.graph.compiled import compile_seconds
from lirt_bayes.inference.diagnostics import LEAST_ESS
from lirt_bayes.inference.grid import refine
from lirt_bayes.inference.optimise import whitening
from lirt_bayes.inference.packing import announced, common_info
from lirt_bayes.inference.prepare import GRID_TOLERANCE, Prepared, choose_plan, prepare
from lirt_bayes.inference.run import Run, run_once, run_to_fit, sampler
from lirt_bayes.inference.settings import Settings, require_valid
from lirt_bayes.machine import progress_bar, single_blas_thread
from lirt_bayes.results.fit import Fit
from lirt_bayes.spec.models import GMFML, Spec
from lirt_bayes.stopping import salvaged

ATTEMPTS = 4
MOST_DRAWS = 8000
# From this many responses on, draws on a grid are worth saving: most of them are effective.
_COSTLY = 30_000
# With fewer latent variables, steps grow long enough to diverge where an effect turns outlier.
_FEW_LATENTS = 1000
_log = logging.getLogger(__name__)


def sample(
    spec: Spec,
    data: Responses,
    *,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 2,
    seed: int | None = None,
    target_accept: float | None = None,
    max_treedepth: int = 10,
    integrate: bool | None = None,
    keep_deviations: bool = False,
    backend: str = "numba",
    progress: bool = True,
    before_rerun: Callable[[Fit], None] | None = None,
) -> Fit:
    """Sample the posterior with NUTS.

    Settings left as None are chosen, and raised if a run does not converge, for up to four runs.
    Only the last run is kept. A fit that still has not converged comes with a warning.

    Parameters
    ----------
    draws, tune, chains : int
        Draws kept and warm-up draws in each chain, and the number of chains.
    seed : int
        Makes the draws reproducible. Without one, a seed is drawn and recorded in `fit.info`.
    target_accept, max_treedepth
        As in nutpie.
    integrate : bool
        Whether to integrate the trait out on a grid. By default, wherever that is possible.
    keep_deviations : bool
        Keep the draws of each rating's total offset from the trait, which can be large.
    backend : "numba" or "jax"
        "jax" samples the same graph with NumPyro, on a GPU if JAX has one. It needs the extra
        `jax`.
    progress : bool
        Show a progress bar in a terminal or notebook.
    before_rerun : function
        Is given the fit of each run that is about to be repeated, for instance to save it. If a
        later run is interrupted, the exception has the last such fit as its `fit`.
    """
    options: dict[str, Any] = {
        "draws": draws,
        "tune": tune,
        "chains": chains,
        "target_accept": target_accept,
        "max_treedepth": max_treedepth,
        "backend": backend,
    }
    require_valid(seed=seed, **options)
    design = make_design(spec, data)
    fit = sample_design(design, seed, integrate, keep_deviations, progress, before_rerun, **options)
    return announced(fit)


def sample_design(
    design: Design,
    seed: int | None,
    integrate: bool | None = None,
    keep_deviations: bool = False,
    progress: bool = False,
    before_rerun: Callable[[Fit], None] | None = None,
    first: dict[str, Any] | None = None,
    **options: Any,
) -> Fit:
    """`sample` without its checks and warning.

    `options` are fields of `Settings`, or None. Those in `first` hold for the first run only.
    """
    sampler(options.get("backend", "numba"))
    began = time.perf_counter()
    seed = secrets.randbelow(2**31) if seed is None else int(seed)
    plan = choose_plan(design, integrate)
    compiling = compile_seconds(plan)
    fixed = {name: plain(value) for name, value in options.items() if value is not None}
    settings = replace(_defaults(plan, fixed.get("draws", Settings.draws)), **(first or {}) | fixed)
    if not _memory_allows(plan, settings):
        raise InputError(
            f"{settings.chains} chains of {settings.draws:,} draws need about "
            f"{_bytes_needed(plan, settings) / 1e9:.1f} GB, which this process cannot have. Allow "
            "it more memory, or lower 'draws'."
        )
    rng = np.random.default_rng(seed)
    latest: list[Fit] = []
    with single_blas_thread(), salvaged(latest, "fit"):
        with progress_bar("Preparing", progress) as advance:
            prepared = prepare(plan, advance)
        for attempt in range(1, ATTEMPTS + 1):
            run = run_once(prepared, settings, rng, keep_deviations, progress)
            prepared, grid_error = _regridded(run)
            latest[:] = [fit := run_to_fit(run, grid_holds=grid_error < 1)]
            fit.info |= {"seed": seed, "runs": attempt} | asdict(settings)
            fit.info |= common_info(plan, compiling, time.perf_counter() - began - compiling)
            stronger = replace(_stronger(run), **fixed)
            if attempt == ATTEMPTS or (stronger == settings and prepared is run.prepared):
                break
            if not _memory_allows(plan, stronger):
                fit.info["remarks"].append("There is not memory enough for a longer run.")
                break
            if before_rerun:
                before_rerun(fit)
            _log.info("Sampling again. %s.", fit.verdict.problems[0].split(". ")[0])
            prepared, settings = _refitted(prepared, run.free), stronger
            run.recorders.clear()
    return fit


def settings_of(fit: Fit) -> dict[str, Any]:
    """Keywords for `sample_design` that sample other data as this fit's were."""
    info = fit.info
    backend = info["backend"] if find_spec("numpyro") else "numba"
    fixed = {"integrate": info["traits"] == "integrated", "backend": backend}
    raisable = {name: info[name] for name in ("draws", "tune", "target_accept")}
    fixed |= {name: info[name] for name in ("chains", "max_treedepth")}
    return fixed | ({"first": raisable} if fit.converged else raisable)


def _defaults(plan: Plan, draws: int) -> Settings:
    if plan.integrated:
        return Settings(0.85, draws=1000) if len(plan.design.data) > _COSTLY else Settings(0.85)
    if isinstance(plan.design.spec, GMFML) and plan.design.spec.sparse_prior:
        # Nearly empty categories put walls in the posterior, and such small data are cheap.
        return Settings(0.95, draws=3000, tune=300)
    if len(plan.start) - plan.n_parameters < _FEW_LATENTS:
        return Settings(0.85)
    # With thousands of latent variables, longer steps gain more than their rejections lose.
    # A short run can afford fewer rejections, though.
    return Settings(0.7 if draws >= Settings.draws else 0.75)


def _bytes_needed(plan: Plan, settings: Settings) -> int:
    """Four copies of the parameters are held as they are reported, and two of any traits."""
    traits = 0 if plan.integrated else plan.design.data.seen.size
    return settings.chains * settings.draws * (4 * 8 * plan.n_parameters + 2 * 4 * traits)


def _memory_allows(plan: Plan, settings: Settings) -> bool:
    """Reserving memory costs nothing until it is used, and fails now if it would fail later."""
    try:
        np.empty(_bytes_needed(plan, settings), np.uint8)
    except MemoryError:
        return False
    return True


def _regridded(run: Run) -> tuple[Prepared, float]:
    """Check the grid at the draws that strain it most, and refine it if it fails there."""
    plan, grid = run.prepared.plan, run.prepared.grid
    if grid is None:
        return run.prepared, 0.0
    free = run.free.reshape(-1, run.free.shape[-1])
    strains = [
        np.abs(free[:, plan.slices[key]]).max(1, initial=0)
        for key in ("slope", "sd", "correlation")
    ]
    rows = [np.argsort(strain)[int(0.99 * len(free))] for strain in strains] + [0, len(free) // 2]
    enough, error = refine(plan, grid, list(free[rows]), 5 * GRID_TOLERANCE)
    if enough == grid:
        return run.prepared, error
    finer, _ = refine(plan, enough, list(free[rows]), GRID_TOLERANCE)
    return replace(run.prepared, plan=plan.updated(grid=finer.points), grid=finer), np.inf


def _stronger(run: Run) -> Settings:
    settings, found = run.settings, run.diagnostics
    if found.divergences:
        settings = replace(
            settings,
            target_accept=1 - (1 - settings.target_accept) / 3,
            tune=max(settings.tune, 400),
        )
    if not found.mixed:
        growth = np.clip(2 * LEAST_ESS / np.nan_to_num(found.least_ess, nan=1), 2, 4)
        draws = min(int(settings.draws * growth) // 100 * 100, MOST_DRAWS)
        settings = replace(settings, draws=max(draws, settings.draws))
    return settings


def _refitted(prepared: Prepared, free: np.ndarray) -> Prepared:
    """The posterior's shape from a run's draws, which is better than that from its mode."""
    old, dense = prepared.coordinates, len(prepared.coordinates)
    draws = old.straightened(free[..., :dense].reshape(-1, dense))
    weight = len(draws) / (len(draws) + 20 * dense)
    covariance = weight * np.cov(draws.T) + (1 - weight) * old.basis @ old.basis.T
    basis = whitening(np.linalg.inv(covariance), least=1e-3)
    return replace(prepared, coordinates=replace(old, centre=draws.mean(0), basis=basis))
