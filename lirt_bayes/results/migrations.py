"""Files of earlier formats, as the present one would hold them."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.sparse.linalg import splu

from lirt_bayes.backend.arrays import Map
from lirt_bayes.data.cells import squeeze
from lirt_bayes.data.responses import Responses
from lirt_bayes.model.component import Values, one_draw
from lirt_bayes.model.design import Design, resolved
from lirt_bayes.model.effects import PooledEffect
from lirt_bayes.model.free import Layout
from lirt_bayes.model.graph import Model
from lirt_bayes.model.linear import Matrix
from lirt_bayes.model.values import rescaled
from lirt_bayes.results.inference_data import BY_DRAW, Groups, free_values
from lirt_bayes.spec.formula import formula_columns
from lirt_bayes.spec.models import Spec


def spec_of_format_1(spec: Spec, data: Responses) -> Spec:
    """Format 1 left out the keys at their defaults. Those that the data now decide were off.

    They are stated where they bear on the model, so that fitting it again gives the same model.
    """
    in_formula = set(map(squeeze, formula_columns(spec.regression or "1")))
    spec = spec.replace(numeric_groups=bool(in_formula & set(map(squeeze, spec.groupings))))
    now = resolved(spec, data).keywords()
    keys = {"group_sd", "centre_covariates", "departures", "cohort", "heavy_tails", "sparse_prior"}
    off: dict[str, Any] = dict.fromkeys(keys, False) | {"random_effects": ()}
    return spec.replace(
        **{key: off[key] for key in off.keys() & now.keys() - spec.keywords().keys()}
    )


def groups_of_format_2(design: Design, method: str, groups: Groups) -> Groups:
    """Formats 1 and 2 had the parameters in `posterior`, and not the model's free variables."""
    old = groups["posterior"]
    shape = [old.sizes[dim] for dim in BY_DRAW]
    values = {
        str(name): x.to_numpy().reshape(np.prod(shape), -1) for name, x in old.data_vars.items()
    }
    model = design.model(pooled=method == "nuts", lean=method != "nuts")
    drawn = {
        name: x.reshape(*shape, x.shape[-1]) for name, x in _free(design, model, values).items()
    }
    flat = {name: ((*BY_DRAW, f"{name}_dim"), x.reshape(*shape, -1)) for name, x in values.items()}
    return groups | {
        "parameters": xr.Dataset(flat),
        "posterior": free_values(Layout(model).vectors, drawn),
    }


def _free(design: Design, model: Model, values: Values) -> Values:
    """The free values that give these reported ones, which have a row for each draw."""
    items, trait, raters, graph = design.items, design.trait, design.raters, model.items
    unit = design.scale.unit
    if trait.unit_version(items) is not None:
        slopes = values["discrimination"][:, items.versions.baseline & ~items.idle]
        unit = np.exp(-np.log(slopes).mean(1, keepdims=True))
    values = rescaled(values, 1 / unit)

    level = [] if trait.location_is_known else [trait.means.level]
    span = np.column_stack([trait.means.free_map, *level])
    shift = design.scale.origin / design.scale.unit
    solved = np.linalg.lstsq(span, (trait.coefficients(values) - shift * trait.means.level).T)[0].T
    coefficients, moved = np.split(solved, [trait.means.free_map.shape[1]], axis=1)
    beta = values["threshold"] - shift - moved.sum(1, keepdims=True)

    alpha = values["discrimination"]
    width = graph.breadth * np.sqrt(1 + graph.widening / alpha**2)
    own, steps = _solved(beta, graph.to_thresholds, *items.threshold_maps[:2])
    drawn = values | {
        "discrimination": np.exp(_solved(np.log(alpha), graph.to_log_slopes, items.slope_map)[0]),
        "threshold": (own - graph.centre(coefficients)) / graph.threshold_width(width),
        "step": steps / graph.step_width(width),
        trait.mean_parameter: coefficients,
    }
    each = (trait.covariance_values(one_draw(values, i)) for i in range(len(alpha)))
    vectors = model.trait.sd, model.trait.partial, *model.trait.random
    for free, rows in zip(vectors, zip(*each, strict=True), strict=False):
        drawn[free.name] = (
            (np.array(rows) + 1) / 2 if free.distribution == "beta" else np.array(rows)
        )
    if "facet" in values:
        (drawn["facet"],) = _solved(values["facet"], model.raters.facet.to_levels, raters.facet_map)
    if "severity" in values:
        to_levels, maps = model.raters.severity.to_levels, (raters.main_map, raters.drift_map)
        drawn["severity"], drawn["severity_drift"] = _solved(values["severity"], to_levels, *maps)
        for effect in (model.raters.severity, model.raters.drift):
            if isinstance(effect, PooledEffect):
                drawn[effect.free.name] = effect.least_free(drawn[effect.free.name])
    if "severity_sd" in values:
        drawn["log_sd"] = np.log(values["severity_sd"]) - values["log_sd_mean"]
    return drawn


def _solved(target: np.ndarray, known: Map, *matrices: Matrix) -> list[np.ndarray]:
    """What each matrix is applied to, for their sum and the `known` offset to give the target."""
    whole = sparse.hstack(matrices, format="csc")
    found = (target - known.offset) @ whole
    if found.size:
        found = splu(sparse.csc_array(whole.T @ whole)).solve(found.T).T
    return np.split(found, np.cumsum([matrix.shape[1] for matrix in matrices])[:-1], axis=1)
