"""Running `pm.sample`, and reading its result as the fast routes give theirs."""

import numpy as np
import xarray as xr

from lirt_bayes.backend.arrays import Array
from lirt_bayes.backend.deferred import pm, pt
from lirt_bayes.backend.settings import Settings
from lirt_bayes.machine import is_watched
from lirt_bayes.model.axes import parameter_axes
from lirt_bayes.model.free import Free
from lirt_bayes.routes.plain.extension import Extension
from lirt_bayes.routes.route import Draws, Route, by_parameter, latent_group
from lirt_bayes.threads import cores

# ArviZ's names for the sampler's statistics, where nutpie has others.
_NUTPIE = {"tree_depth": "depth", "lp": "logp", "acceptance_rate": "mean_tree_accept"}
_STATISTICS = ("diverging", "n_steps", "step_size", "energy", *_NUTPIE)


def sample_with_pymc(
    route: Route,
    model: Array,
    extension: Extension,
    settings: Settings,
    rng: np.random.Generator,
    keep_deviations: bool,
    progress: bool,
) -> Draws:
    design = route.design
    unwanted = set() if keep_deviations else {"deviation"}
    idata = _run(
        model,
        [x.name for x in model.unobserved_RVs if x.name not in unwanted],
        settings,
        rng,
        progress,
    )
    posterior, own = idata["posterior"].to_dataset(), idata["sample_stats"]
    statistics = {
        name: own[name if name in own else _NUTPIE[name]].to_numpy() for name in _STATISTICS
    }
    statistics["reached_max_treedepth"] = statistics["n_steps"] >= 2**settings.max_treedepth - 1

    names = [*design.labels, *route.hyperparameters]
    values = {
        name: parameter_axes(design, name).values(posterior[name].to_numpy()) for name in names
    }
    vectors = [free for free in route.layout.vectors if free.variable in posterior]
    free = {free.name: posterior[free.variable].to_numpy() for free in vectors}
    log_prior = by_parameter(
        (one, _log_prior(one, free[one.name])) for one in vectors if one.distribution
    )

    groups, known = {}, [*names, *(one.variable for one in vectors), "theta", "deviation"]
    if "theta" in posterior:
        deviation = posterior["deviation"].to_numpy() if "deviation" in posterior else np.zeros(0)
        groups["latent"] = latent_group(
            design, posterior["theta"].to_numpy().astype(np.float32), deviation.astype(np.float32)
        )
    if extension != Extension():
        # With the raw latent variables, so that PyMC can predict the user's outcomes from them.
        groups["posterior"] = _bare(posterior.drop_vars(known, errors="ignore"))
        groups["observed_data"] = _bare(idata["observed_data"].to_dataset().drop_vars("responses"))
    return Draws(values, free, log_prior, statistics, groups)


def _run(
    model: Array, kept: list[str], settings: Settings, rng: np.random.Generator, progress: bool
) -> xr.DataTree:
    if settings.backend == "jax":
        sampler, options = (
            "numpyro",
            {"max_tree_depth": settings.max_treedepth, "chain_method": "vectorized"},
        )
    else:
        sampler, options = "nutpie", {"maxdepth": settings.max_treedepth}
    idata = pm.sample(
        settings.draws,
        tune=settings.tune,
        chains=settings.chains,
        cores=min(cores(), settings.chains),
        random_seed=int(rng.integers(2**31)),
        nuts_sampler=sampler,
        nuts={"target_accept": settings.target_accept, **options},
        var_names=kept,
        quiet=not (progress and is_watched()),
        compute_convergence_checks=False,
        model=model,
    )
    energy = idata["sample_stats"]["energy"]
    if energy.shape != (settings.chains, settings.draws) or energy.isnull().any():
        # nutpie swallows an interrupt, and returns what it has.
        raise KeyboardInterrupt
    return idata


def _log_prior(free: Free, draws: np.ndarray) -> np.ndarray:
    """On the unconstrained scale."""
    law = free.law
    return (
        law.log_density(pt.as_tensor(law.transform.forward(draws)))
        .sum(-1)
        .eval(mode="FAST_COMPILE")
    )


def _bare(group: xr.Dataset) -> xr.Dataset:
    """With only the coordinates that its variables use, in types that a file can hold."""
    used = {dim for array in group.data_vars.values() for dim in array.dims}
    group = group.drop_vars([name for name in group.coords if name not in used]).drop_attrs()
    return group.assign_coords(
        {name: x.astype(str) for name, x in group.coords.items() if x.dtype == object}
    )
