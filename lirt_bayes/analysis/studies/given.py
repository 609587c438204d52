"""Parameter values that a user gives, completed and put on the scale that fits report."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data import cells
from lirt_bayes.data.columns import column
from lirt_bayes.data.responses import Responses
from lirt_bayes.data.scales import item_position
from lirt_bayes.design.design import Design, require_suited
from lirt_bayes.design.labels import LABELS, describe, pick
from lirt_bayes.design.links import raters_per_performance
from lirt_bayes.design.plan import HYPERPARAMETERS
from lirt_bayes.errors import InputError, listing, suggestion
from lirt_bayes.results.implied import Implied, partial_autocorrelations
from lirt_bayes.results.values import (
    Values,
    parameter_labels,
    reported_means,
    rescaled,
    split_thresholds,
)
from lirt_bayes.spec.models import GMFML, Spec

type Given = Mapping[str, Any] | pd.DataFrame

_POSITIVE = ("discrimination", "sd", "innovation_sd")


def as_given(spec: Spec, data: Responses, given: Given) -> Spec:
    """The specification with its unset keys decided by the parameters that have values.

    A fit's safe defaults add parameters, which a simulation should not have to be told are 0.
    """
    require_suited(spec, data)
    # A fit's table has its means at the sample's covariates. Other values are intercepts.
    from_fit = isinstance(given, pd.DataFrame) and "se" in given
    given = _by_name(given)
    sds = given.get("sd", given.get("innovation_sd", ()))
    labels = " ".join(map(str, sds.keys())) if isinstance(sds, Mapping | pd.Series) else ""
    shown: dict[str, Any] = {}
    if spec.groupings and "group " not in labels:
        shown["group_sd"] = False
    if spec.has_covariates:
        shown["centre_covariates"] = from_fit
    if isinstance(spec, GMFML):
        if data.n_times > 2:
            shown["departures"] = "departure" in given
        if data.ages is not None:
            shown["cohort"] = "cohort" in given
        crossed = bool(data.raters) and raters_per_performance(data).max() > 1
        if crossed and {"severity_sd", "log_sd_mean"} & set(given):
            shown["severity"] = "random"
    return spec.replace(**{key: v for key, v in shown.items() if getattr(spec, key) is None})


def complete_values(design: Design, given: Given, rng: np.random.Generator) -> Values:
    """Every parameter of the design. See `simulate` for the forms that `given` may take."""
    labels, given = parameter_labels(design), _by_name(given)
    for name in given:
        if name not in (*labels, *HYPERPARAMETERS) and not isinstance(given[name], pd.Series):
            raise InputError(f"The model has no parameter '{name}'. {suggestion(name, labels)}")
    values = {}
    for name, rows in labels.items():
        drawn = _from_population(name, design, given, rng)
        if name in given or drawn is not None:
            values[name] = _arrange(name, rows, given.get(name, {}), drawn)
    if "threshold" not in values and "difficulty" in values:
        items, steps = design.items, np.zeros(len(labels["threshold"]))
        shared, stepped = (
            design.spec.steps == "shared",
            items.max_score[items.threshold_version] > 1,
        )
        if "step" in labels:
            steps[stepped] = np.tile(_need("step", values), len(items.max_score) if shared else 1)
        values["threshold"] = values["difficulty"][items.threshold_version] + steps
    _need("threshold", values)
    parts = split_thresholds(design, values["threshold"])
    values |= {name: part for name, part in parts.items() if name in labels}
    if isinstance(design.spec, GMFML):
        kept = np.sqrt(np.prod(1 - _stationary(values.get("ar", np.zeros(0))) ** 2))
        if "innovation_sd" in values:
            values["sd"] = values["innovation_sd"] / kept
        values["innovation_sd"] = _need("sd", values) * kept
    values = {name: _need(name, values) for name in labels}
    _require_valid(design, values)
    return _identified(design, values) if isinstance(design.spec, GMFML) else values


def _by_name(given: Given) -> dict[str, Any]:
    if not isinstance(given, pd.DataFrame):
        return dict(given)
    estimates, table = cells.numbers(column(given, "estimate")), {}
    # A file's cells may be text, and whole labels in a column with gaps may have become floats.
    for name in ("parameter", *(label for label in LABELS if label in given)):
        codes, labels = cells.levels(column(given, name))
        table[name] = pd.Series(pick(labels, codes), dtype=object)
    return {
        str(name): pd.Series(estimates[rows.index], describe(rows))
        for name, rows in pd.DataFrame(table).groupby("parameter")
    }


def _arrange(name: str, rows: pd.DataFrame, given: Any, fallback: np.ndarray | None) -> np.ndarray:
    """One value for each row of labels."""
    if not isinstance(given, Mapping | pd.Series):
        parts = given if isinstance(given, list | tuple) else [given]
        flat = np.concatenate([np.ravel(part) for part in parts]).astype(float)
        if len(flat) not in (1, len(rows)):
            raise InputError(
                f"'{name}' needs {len(rows)} values, not {len(flat)}: {listing(describe(rows))}."
            )
        return np.resize(flat, len(rows))
    table: dict[str, float] = {}
    for key, value in given.items():
        if np.ndim(value):
            table |= {f"{key}, step {k + 1}": v for k, v in enumerate(value)}
        else:
            table[str(key)] = value
    # A version or seat that is not given takes the values of the item or rater as a whole.
    splits = ("given", "time", "dif_group") if {"item", "rater"} & set(rows) else ()
    optional = [name for name in splits if name in rows]
    drops = [list(drop) for k in range(len(optional) + 1) for drop in combinations(optional, k)]
    keys = list(zip(*(describe(rows.drop(columns=drop)) for drop in drops), strict=True))
    if isinstance(given, Mapping) and (unused := set(table).difference(*keys)):
        key = min(unused)
        raise InputError(f"'{name}' has no label '{key}'. {suggestion(key, describe(rows))}")
    found = np.array([next((table[k] for k in row if k in table), np.nan) for row in keys], float)
    found = found if fallback is None else np.where(np.isnan(found), fallback, found)
    if np.isnan(found).any():
        label = keys[np.isnan(found).argmax()][0]
        raise InputError(f"No value is given for '{name}' of ({label}). Add it.")
    return found


def _from_population(
    name: str, design: Design, given: dict[str, Any], rng: np.random.Generator
) -> np.ndarray | None:
    """Draws for raters without values of their own, where the raters' distribution is given."""
    raters = design.raters

    def scatter(spread: str, size: int) -> np.ndarray:
        return np.ravel(given.get(spread, 0.0))[0] * rng.standard_normal(size)

    if name == "severity" and "severity_spread" in given:
        main = raters.main_map @ scatter("severity_spread", raters.main_map.shape[1])
        return main + raters.drift_map @ scatter("severity_drift_spread", raters.drift_map.shape[1])
    if name == "severity_sd" and "log_sd_mean" in given:
        centre = np.ravel(given["log_sd_mean"])[0]
        return np.exp(centre + scatter("log_sd_spread", len(raters.known)))
    return None


def _need(name: str, values: Values) -> np.ndarray:
    if name not in values:
        raise InputError(f"No values are given for '{name}'. Add them.")
    return values[name]


def _stationary(ar: np.ndarray) -> np.ndarray:
    if np.any(np.abs(ar[1:]) >= 1) or np.any(np.abs(partial_autocorrelations(ar)) >= 1):
        raise InputError(f"ar = {listing(ar)} is not stationary. Use smaller values.")
    return partial_autocorrelations(ar)


def _require_valid(design: Design, values: Values) -> None:
    for name, value in values.items():
        least = 1e-12 if name in _POSITIVE else 0 if name.endswith("_sd") else -np.inf
        least = 0 if name == "ar" and design.data.ages is not None else least
        most = 1 - 1e-12 if name.endswith("correlation") else np.inf
        if not (valid := np.isfinite(value) & (value >= least) & (np.abs(value) <= most)).all():
            raise InputError(f"'{name}' cannot be {value[~valid][0]:g}. Correct it.")
    if design.spec.steps == "shared" and "step" in values:
        thresholds = values["threshold"].reshape(len(design.items.max_score), -1)
        steps = thresholds - values["difficulty"][:, None]
        if np.ptp(steps, axis=0).max() > 1e-3:
            raise InputError(
                "With shared steps, thresholds may differ only by a shift. Correct them."
            )
    try:
        Implied(design).factor(values)
    except np.linalg.LinAlgError:
        raise InputError("The given correlations contradict each other. Correct them.") from None


def restated(values: Values, design: Design, other: Design) -> Values:
    """The same model in the coefficients, and under the constraints, of the `other` design.

    Any part of the departures that follows the curve moves into it.
    """
    means, target = other.means, Implied(design).mean(values)[design.means.population]
    span = np.column_stack([means.free_map, means.level])
    columns = means.basis.reshape(-1, len(span)) @ span
    found = span @ np.linalg.lstsq(columns, target[means.member].ravel())[0]
    reported, values = reported_means(other), dict(values)
    origin = 0.0 if reported[0] else found[0]
    for name in {"threshold", "difficulty"} & set(values):
        values[name] = values[name] - origin
    kind = means.labels.parameter.where(reported)
    return values | {
        name: (found - origin * means.level)[kind == name] for name in kind.dropna().unique()
    }


def _identified(design: Design, values: Values) -> Values:
    """Impose the GMFM-L's constraints. Only removing a shared severity changes the data."""
    spec, items, raters = design.spec, design.items, design.raters
    assert isinstance(spec, GMFML)
    values = dict(values)
    if "facet" in values:
        values["facet"] = raters.facet_map @ (raters.facet_map.T @ values["facet"])
    if "severity" in values:
        own = values["severity"] - raters.known
        seats = np.bincount(raters.seat_rater)[raters.seat_rater]
        average = np.bincount(raters.seat_rater, own)[raters.seat_rater] / seats
        main = raters.main_map @ (raters.main_map.T @ (average / seats))
        values["severity"] = raters.known + main + raters.drift_map @ (raters.drift_map.T @ own)
    if "departure" in values:
        values = restated(values, design, design)
    if not items.held.any():
        origin = values["difficulty"][items.versions.baseline].mean()
        intercepts = design.means.level[design.means.labels.parameter == "growth"]
        for name, weight in (("threshold", 1), ("difficulty", 1), ("growth", intercepts)):
            values[name] = values[name] - origin * weight
    if spec.scale_is_known:
        return values
    setting = items.versions.baseline
    if spec.reference_item:
        item = item_position(spec.reference_item, design.data.items, "reference_item")
        setting = setting & (items.versions.item == item)
    return rescaled(values, np.exp(np.log(values["discrimination"][setting]).mean(keepdims=True)))
