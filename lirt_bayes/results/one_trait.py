"""One trait of a fit with several, as a fit of its own items.

Each trait by itself follows a model with one, so all that serves such a fit serves it too.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from lirt_bayes.errors import InputError
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design
from lirt_bayes.model.labels import full_names, position
from lirt_bayes.model.measurement.items import item_design
from lirt_bayes.model.measurement.kinds import item_traits
from lirt_bayes.model.terms.terms import term_design
from lirt_bayes.model.traits.several import Several
from lirt_bayes.model.values import labels_for
from lirt_bayes.results.derived import along
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.inference_data import BY_DRAW, inference_data
from lirt_bayes.spec.parameters import Part, names_of

_TRAITS = ["trait", "given_trait"]


def one_trait(fit: Fit, name: str) -> Fit:
    several = fit.design.trait
    if not isinstance(several, Several):
        raise InputError("This fit has one trait only. Use the fit itself.")
    k = position(name, list(fit.spec.traits), "trait")
    design = _design(fit, several, k)
    priors = [own for own in fit.labels.parameter.unique() if own in names_of(Part.PRIOR)]
    labels = labels_for(design, [*design.labels, *priors])
    source, values = _sources(fit, labels, k), partial(_columns, fit, labels, k)
    groups = {
        key: fit.idata[key].to_dataset()
        for key in ("sample_stats", "log_prior")
        if key in fit.idata
    }
    if fit.method == "mml":
        unbounded = fit.idata["errors"]["unbounded"].to_numpy()[source] & (source >= 0)
        factor = along(values, fit.matrix, fit.error_factor)
        groups["errors"] = xr.Dataset(
            {"factor": (("row", "column"), factor), "unbounded": ("row", unbounded)}
        )
    else:
        groups["diagnostics"] = fit.idata["diagnostics"].to_dataset().isel(row=source)
        groups["diagnostics"] = groups["diagnostics"].where(xr.DataArray(source >= 0, dims="row"))
    if "latent" in fit.idata:
        trait = fit.idata["latent"]["trait"].to_numpy()[..., k :: several.count]
        groups["latent"] = xr.Dataset({"trait": ((*BY_DRAW, "person", "time"), trait)})
    found = values(fit.matrix).reshape(*(fit.idata["posterior"].sizes[dim] for dim in BY_DRAW), -1)
    named = {
        own: found[..., (labels.parameter == own).to_numpy()] for own in labels.parameter.unique()
    }
    return replace(fit, design=design, labels=labels, idata=inference_data(design, named, groups))


def values_of(fit: Fit, part: Fit, draws: Values) -> Values:
    """Those of the parameters' draws that one of the fit's traits has."""
    k = item_traits(fit.spec, fit.data)[fit.data.items.index(part.data.items[0])]
    return part.split(_columns(fit, part.labels, k, np.hstack(list(draws.values()))))


def _columns(fit: Fit, wanted: pd.DataFrame, k: int, matrix: np.ndarray) -> np.ndarray:
    source, several = _sources(fit, wanted, k), fit.design.trait
    found, implied = np.where(source >= 0, matrix[:, source], 0), wanted.parameter == "correlation"
    if isinstance(several, Several) and implied.any():
        found[:, implied] = several.of_one(fit.split(matrix), k)["correlation"]
    return found


def _design(fit: Fit, several: Several, k: int) -> Design:
    data, one = fit.data.select_items(item_traits(fit.spec, fit.data) == k), several.one
    spec = one.spec.for_items(data.items)
    return Design(
        spec,
        data,
        item_design(spec, data, set_aside=fit.method == "mml"),
        one.on(one.spec, data, fit.data, one.location_is_known),
        fit.design.raters.on(data),
        term_design(spec, data),
    )


def _sources(fit: Fit, wanted: pd.DataFrame, k: int) -> np.ndarray:
    """For each wanted row, the row with its labels that concerns no other trait, or -1."""
    labels, trait = fit.labels, list(fit.spec.traits)[k]
    own = labels.reindex(columns=_TRAITS).astype(object)
    rows = np.flatnonzero((own.isna() | (own == trait)).all(axis=1))
    names = full_names(labels.iloc[rows].drop(columns=_TRAITS, errors="ignore"))
    return np.append(rows, -1)[pd.Index(names).get_indexer(pd.Index(full_names(wanted)))]
