"""A fit's `idata`, with the names and dimensions of the model that `build` gives."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from lirt_bayes.data.responses import Responses
from lirt_bayes.model.axes import parameter_axes, person_labels, plain_labels, theta_axes
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design
from lirt_bayes.model.free import Free

type Groups = dict[str, xr.Dataset]

BY_DRAW = ("chain", "draw")


def inference_data(design: Design, values: Values, groups: Groups) -> xr.DataTree:
    """From parameters that are chain x draw x label, and groups that have no labels yet."""
    data, groups = design.data, dict(groups)
    axes = {name: parameter_axes(design, name) for name in values}
    named: dict[str, Any] = {
        name: ((*BY_DRAW, *own.coords), own.array(values[name])) for name, own in axes.items()
    }
    if "latent" in groups:
        trait, axes_of_theta = groups["latent"]["trait"].to_numpy(), theta_axes(design)
        shape = *trait.shape[:2], *map(len, axes_of_theta.values())
        named["theta"] = (*BY_DRAW, *axes_of_theta), trait.reshape(shape)
    others = groups.get("posterior", xr.Dataset())
    coords = {dim: levels for own in axes.values() for dim, levels in own.coords.items()}
    coords |= {"trait": list(design.spec.traits)} if design.spec.traits else {}
    groups["posterior"] = xr.Dataset(named | dict(others.data_vars), coords | dict(others.coords))
    observed = groups.get("observed_data", xr.Dataset())
    groups["observed_data"] = observed.assign(responses=("response", data.score))
    if "posterior_predictive" in groups:
        for name in ("observed_data", "posterior_predictive"):
            groups[name] = with_response_labels(groups[name], data)
    return xr.DataTree.from_dict({name: labelled(group, data) for name, group in groups.items()})


def stored_groups(idata: xr.DataTree, names: list[str]) -> Groups:
    """The reverse: without the parameters in `names`, or anything else that the design gives."""
    groups = {name: node.to_dataset() for name, node in idata.children.items()}
    groups["posterior"] = groups["posterior"].drop_vars([*names, "theta"], errors="ignore")
    if "observed_data" in groups:
        groups["observed_data"] = groups["observed_data"].drop_vars("responses", errors="ignore")
    for name, group in groups.items():
        used = {dim for array in group.data_vars.values() for dim in array.dims} - {
            "person",
            "time",
        }
        groups[name] = group.drop_vars([coord for coord in group.coords if coord not in used])
    return {name: group for name, group in groups.items() if group.data_vars}


def free_values(vectors: list[Free], drawn: Values) -> xr.Dataset:
    """The model's free variables. PyMC would draw any that a posterior lacks from their priors."""
    present = [free for free in vectors if len(free) and free.name in drawn]
    variables = {free.variable: ((*BY_DRAW, *free.coords), drawn[free.name]) for free in present}
    return xr.Dataset(
        variables, {dim: list(x) for free in present for dim, x in free.coords.items()}
    )


def labelled(group: xr.Dataset, data: Responses) -> xr.Dataset:
    coords: dict[str, Any] = {
        dim: np.arange(group.sizes[dim])
        for dim in BY_DRAW
        if dim in group.dims and dim not in group.coords
    }
    if "person" in group.dims:
        coords["person"] = person_labels(data)
    if "time" in group.dims:
        coords["time"] = plain_labels(data.times)
    return group.assign_coords(coords)


def with_response_labels(group: xr.Dataset, data: Responses) -> xr.Dataset:
    """Each response's item, occasion and rater, by which it can be selected."""
    own = {
        "item": (data.items, data.item),
        "time": (data.times, data.time),
        "rater": (data.raters, data.rater),
    }
    for name, (labels, codes) in own.items():
        if labels and name not in group.coords:
            column = pd.Index(plain_labels(labels)).to_numpy()[codes]
            group = group.assign_coords({name: ("response", column)}).set_xindex(name)
    return group
