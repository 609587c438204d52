"""One set of chains, and the fit that it makes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from lirt_bayes.backend.settings import Settings
from lirt_bayes.inference.boundaries import empty_cells
from lirt_bayes.inference.diagnostics import Diagnostics, diagnose, judge, mixing
from lirt_bayes.inference.length import UntilMixed
from lirt_bayes.model.component import WorkingScale
from lirt_bayes.model.effects import NARROW, WIDE
from lirt_bayes.model.measurement.graph import SLAB
from lirt_bayes.model.measurement.priors import prior_remarks
from lirt_bayes.model.values import labels_for
from lirt_bayes.results.extension import added_values
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.inference_data import BY_DRAW, free_values, inference_data
from lirt_bayes.routes.route import Draws, SamplingRoute


@dataclass(frozen=True)
class Run:
    """`diagnosed` labels the parameters, and after them any variables that a user added."""

    route: SamplingRoute
    draws: Draws
    labels: pd.DataFrame
    diagnosed: pd.DataFrame
    diagnostics: Diagnostics


def run_once(
    route: SamplingRoute,
    settings: Settings,
    most: int,
    rng: np.random.Generator,
    keep_deviations: bool,
    progress: bool,
) -> Run:
    """Each chain takes the settings' draws, and as many more as it needs up to the `most`."""
    length = UntilMixed(most)
    draws = route.sample(settings, length, rng, keep_deviations, progress)
    labels = diagnosed = labels_for(route.design, draws.values)
    values = draws.values
    if names := route.info().get("extension", {}).get("variables"):
        added, own = added_values(draws.groups["posterior"], names)
        diagnosed, values = pd.concat([labels, added], ignore_index=True), values | own
    table = mixing(values) if length.table is None else length.table
    return Run(route, draws, labels, diagnosed, diagnose(table, draws.statistics))


def run_to_fit(run: Run, problems: list[str], info: dict[str, Any]) -> Fit:
    """`problems` are those that the chains themselves do not show."""
    route, draws, design = run.route, run.draws, run.route.design
    verdict = judge(run.diagnostics, run.diagnosed)
    verdict = replace(verdict, problems=(*verdict.problems, *problems))
    free = free_values(route.layout.vectors, draws.free)
    groups = draws.groups | {
        "posterior": free.merge(draws.groups.get("posterior", {})),
        "sample_stats": xr.Dataset({k: (BY_DRAW, v) for k, v in draws.statistics.items()}),
        "log_prior": xr.Dataset({k: (BY_DRAW, v) for k, v in draws.log_prior.items()}),
        "diagnostics": xr.Dataset(
            {k: ("row", v.to_numpy()) for k, v in run.diagnostics.table.items()}
        ),
    }
    remarks = [
        f"{text} The estimates concerned rest on their prior." for text in empty_cells(design).texts
    ]
    if design.scale != WorkingScale():
        remarks.append(f"The priors apply to {design.scale}.")
    info = run.diagnostics.figures() | {"priors": _priors(route), "remarks": remarks} | info
    return Fit(
        design, "nuts", run.labels, inference_data(design, draws.values, groups), verdict, info
    )


def _priors(route: SamplingRoute) -> dict[str, str]:
    """The priors in use, in words."""
    priors, remarks = {}, prior_remarks(route.design.items)
    for free in filter(len, route.layout.vectors):
        if free.distribution:
            name = free.parameter
            priors[name] = f"{route.design.spec.prior(name)}{remarks.get(name, '')}"
        elif free.name == "shift":
            priors["shift"] = f"regularised horseshoe, with a slab of normal(0, {SLAB:g})"
        elif free.name.endswith("_outlier"):
            name, tails = (
                free.name.removesuffix("_outlier"),
                f"cauchy(0, {NARROW:g}) damped by normal(0, {WIDE:g})",
            )
            priors[name] = f"normal(0, {name}_spread) + {tails}"
    return priors
