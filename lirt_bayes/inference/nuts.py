"""Sampling the posterior with NUTS."""

import logging
import secrets
from collections.abc import Callable
from dataclasses import asdict, replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from lirt_bayes.backend.settings import Settings, load_sampler, require_valid
from lirt_bayes.data.keywords import plain
from lirt_bayes.data.limits import require_within
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError
from lirt_bayes.inference.diagnostics import Diagnostics
from lirt_bayes.inference.length import shortfall
from lirt_bayes.inference.packing import Stopwatch, announced, common_info
from lirt_bayes.inference.run import run_once, run_to_fit
from lirt_bayes.machine import progress_bar, single_blas_thread
from lirt_bayes.model.counting import require_enough_items
from lirt_bayes.model.design import Design, make_design
from lirt_bayes.model.free import Layout, Role
from lirt_bayes.results.fit import Fit
from lirt_bayes.routes.choice import for_sampling, integrate_as
from lirt_bayes.routes.route import SamplingRoute
from lirt_bayes.spec.models import Spec
from lirt_bayes.stopping import salvaged

ATTEMPTS = 4
# In all chains together.
MOST_DRAWS = 20_000
# How many times its first draws a chain may be extended to.
_EXTENSION = 4
_log = logging.getLogger(__name__)


def sample(
    spec: Spec,
    data: Responses,
    *,
    model: Any = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int | None = None,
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

    Settings left as None are chosen. Chains then go on until they have converged. If they diverge
    or mix very slowly, they are tuned anew, for up to four runs, of which the last is kept. A fit
    that still has not converged comes with a warning.

    Parameters
    ----------
    model : pm.Model
        One from `build` for this specification and these data, with variables of your own added.
        PyMC samples it, more slowly. Your variables are in `fit.idata`, and count in the verdict.
    draws, tune, chains : int
        Draws kept and warm-up draws in each chain, and the number of chains. That is 4, or 2 if
        you set `draws`.
    seed : int
        Makes the draws reproducible. Without one, a seed is drawn and recorded in `fit.info`.
    target_accept, max_treedepth
        As in nutpie.
    integrate : bool
        Whether to integrate the trait out on a grid. By default, where that can be and is quicker.
    keep_deviations : bool
        Keep the draws of each rating's total offset from the trait, which can be large.
    backend : "numba" or "jax"
        "jax" samples the plain PyMC model with NumPyro, on a GPU if JAX has one. It needs the
        extra `jax`.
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
    fit = sample_design(
        design, seed, integrate, keep_deviations, progress, before_rerun, model=model, **options
    )
    return announced(fit)


def sample_design(
    design: Design,
    seed: int | None,
    integrate: bool | None = None,
    keep_deviations: bool = False,
    progress: bool = False,
    before_rerun: Callable[[Fit], None] | None = None,
    first: dict[str, Any] | None = None,
    model: Any = None,
    **options: Any,
) -> Fit:
    """`sample` without its checks and warning.

    `options` are fields of `Settings`, or None. Those in `first` hold for the first run only.
    """
    backend = options.get("backend", Settings.backend)
    load_sampler(backend)
    watch, seed = Stopwatch(), secrets.randbelow(2**31) if seed is None else int(seed)
    route = for_sampling(design, integrate, backend, model)
    _require_feasible(route)
    watch.compile(route)
    fixed = {name: plain(value) for name, value in options.items() if value is not None}
    usual = route.usual_settings()
    usual = replace(usual, chains=2) if "draws" in fixed else replace(usual, brief=route.extends)
    settings = replace(usual, **(first or {}) | fixed)
    if not _memory_allows(route, settings):
        raise InputError(
            f"{settings.chains} chains of {settings.draws:,} draws need about "
            f"{_bytes_needed(route, settings) / 1e9:.1f} GB, which this process cannot have. Allow "
            "it more memory, or lower 'draws'."
        )
    rng = np.random.default_rng(seed)
    latest: list[Fit] = []
    with single_blas_thread(), salvaged(latest, "fit"):
        with progress_bar("Preparing", progress) as advance:
            route = route.tuned(advance)
        for attempt in range(1, ATTEMPTS + 1):
            most = settings.draws if "draws" in fixed else _most_draws(route, settings)
            run = run_once(route, settings, most, rng, keep_deviations, progress)
            mended, problems = route.verified(run.draws)
            info = {"seed": seed, "runs": attempt} | asdict(settings) | common_info(route, watch)
            info["draws"] = run.draws.statistics["diverging"].shape[1]
            latest[:] = [fit := run_to_fit(run, problems, info)]
            stronger = replace(_stronger(settings, run.diagnostics, route.extends), **fixed)
            if attempt == ATTEMPTS or (stronger == settings and mended is route):
                break
            if not _memory_allows(route, stronger):
                fit.info["remarks"].append("There is not memory enough for a longer run.")
                break
            if before_rerun:
                before_rerun(fit)
            _log.info("Sampling again. %s.", fit.verdict.problems[0].split(". ")[0])
            route, settings = mended.refitted(run.draws), stronger
            del run
    return fit


def settings_of(fit: Fit) -> dict[str, Any]:
    """Keywords for `sample_design` that sample other data as this fit's were."""
    info = fit.info
    backend = info["backend"] if find_spec("numpyro") else "numba"
    fixed = {"integrate": integrate_as(info), "backend": backend}
    raisable = {name: info[name] for name in ("draws", "tune", "target_accept")}
    fixed |= {name: info[name] for name in ("chains", "max_treedepth")}
    return fixed | ({"first": raisable} if fit.converged else raisable)


def _require_feasible(route: SamplingRoute) -> None:
    require_enough_items(route.design, route.layout.n_parameters)
    items = route.model.items
    require_within(
        "item parameters by NUTS",
        Layout(items).count(Role.PARAMETER),
        "The model",
        'So many mix too slowly. Use MML, or steps = "shared" and discrimination = "common".',
    )


def _most_draws(route: SamplingRoute, settings: Settings) -> int:
    most = min(_EXTENSION * settings.draws, MOST_DRAWS // settings.chains) * route.extends
    while most > settings.draws and not _memory_allows(route, replace(settings, draws=most)):
        most //= 2
    return max(most, settings.draws)


def _bytes_needed(route: SamplingRoute, settings: Settings) -> int:
    return settings.chains * settings.draws * route.bytes_per_draw


def _memory_allows(route: SamplingRoute, settings: Settings) -> bool:
    """Reserving memory costs nothing until it is used, and fails now if it would fail later."""
    try:
        np.empty(_bytes_needed(route, settings), np.uint8)
    except MemoryError:
        return False
    return True


def _stronger(settings: Settings, found: Diagnostics, extends: bool) -> Settings:
    if found.divergences:
        settings = replace(
            settings,
            target_accept=1 - (1 - settings.target_accept) / 3,
            tune=max(settings.tune, 200),
        )
    if not found.mixed:
        growth = 2 if extends else np.clip(2 * np.nan_to_num(shortfall(found.table), nan=2), 2, 4)
        draws = min(
            max(int(settings.draws * growth) // 100, 1) * 100, MOST_DRAWS // settings.chains
        )
        settings = replace(settings, draws=max(draws, settings.draws), brief=False)
    return settings
