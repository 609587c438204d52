"""Parameter values that a user gives, completed and put on the scale that fits report."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.backend.arrays import Array
from lirt_bayes.data import cells
from lirt_bayes.data.columns import column
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError, listing, suggestion
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design, require_suited, trait_type
from lirt_bayes.model.labels import LABELS, describe, pick
from lirt_bayes.model.raters.graph import StyleValues
from lirt_bayes.model.raters.links import raters_per_performance
from lirt_bayes.model.raters.raters import Raters
from lirt_bayes.model.terms.defaults import term_defaults
from lirt_bayes.model.values import from_origin, rescaled
from lirt_bayes.spec.models import Spec
from lirt_bayes.spec.parameters import PARAMETERS, Part, Support, names_of

type Given = Mapping[str, Any] | pd.DataFrame

_RANGES = {
    Support.POSITIVE: (1e-12, np.inf),
    Support.MAY_VANISH: (0, np.inf),
    Support.SHARE: (0, 1 - 1e-12),
    Support.CORRELATION: (-1 + 1e-12, 1 - 1e-12),
}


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
    shown = trait_type(spec).keys_shown(data, given)
    if spec.groupings and "group " not in labels:
        shown["group_sd"] = False
    if spec.has_covariates:
        shown["centre_covariates"] = from_fit
    if "random_sd" not in given and term_defaults(spec, data):
        shown["random_effects"] = ()
    crossed = bool(data.raters) and raters_per_performance(data).max() > 1
    if crossed and {"severity_sd", "log_sd_mean"} & set(given):
        shown["severity"] = "random"
    return spec.decided(shown)


def complete_values(design: Design, given: Given, rng: np.random.Generator) -> Values:
    """Every parameter of the design. See `simulate` for the forms that `given` may take."""
    labels, given = design.labels, _by_name(given)
    for name in given:
        if name not in (*labels, *names_of(Part.PRIOR)) and not isinstance(given[name], pd.Series):
            raise InputError(f"The model has no parameter '{name}'. {suggestion(name, labels)}")
    values: Values = {}
    for name, rows in labels.items():
        drawn = _from_population(name, design, given | values, rng)
        if name in given or drawn is not None:
            values[name] = _arrange(name, rows, given.get(name, {}), drawn)
    if all(name in values for name in ("severity", *design.styles.factors)):
        values = design.styles.regressions(values, {}) | values
    if "threshold" not in values and "difficulty" in values:
        if "step" in labels:
            _need("step", values)
        values["threshold"] = design.items.thresholds(values)
    parts = design.items.split(_need("threshold", values))
    values |= {name: part for name, part in parts.items() if name in labels}
    values = design.trait.completed(values)
    values = {name: _need(name, values) for name in labels}
    _require_valid(design, values)
    return _identified(design, values)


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
    # A version or occasion that is not given takes the values of the item or rater as a whole.
    splits: tuple[str, ...] = (
        ("given", "time", "rating_time", "dif_group") if {"item", "rater"} & set(rows) else ()
    )
    splits = ("item",) if name == "random_sd" else splits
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
    """Draws for raters and shared effects without values, where their distribution is given."""
    raters = design.raters

    def scatter(spread: str, size: int) -> np.ndarray:
        return np.ravel(given.get(spread, 0.0))[0] * rng.standard_normal(size)

    def predicted(regression: str) -> np.ndarray:
        columns = raters.regression.columns
        if regression not in given:
            return np.zeros(len(columns))
        return columns @ _arrange(regression, design.labels[regression], given[regression], None)

    if name == "random_effect" and "random_sd" in given:
        sd = design.terms.own(given).sd[design.terms.sd_of_effect]
        return sd * rng.standard_normal(len(sd))
    if name == "severity" and "severity_spread" in given:
        main = raters.main_map @ scatter("severity_spread", raters.main_map.shape[1])
        main = main + predicted("rater_regression")[raters.rater] + _walked(raters, given, rng)
        return main + raters.drift_map @ scatter("severity_drift_spread", raters.drift_map.shape[1])
    if name in StyleValues._fields and f"{name}_spread" in given:
        basis = design.styles.constraint(name)
        own = basis @ scatter(f"{name}_spread", basis.shape[1])
        return (
            np.exp(own + predicted(f"{name}_regression")) if name in design.styles.factors else own
        )
    if name == "severity_sd" and "log_sd_mean" in given:
        centre = np.ravel(given["log_sd_mean"])[0]
        return np.exp(centre + scatter("log_sd_spread", len(raters.sd_labels)))
    return None


def _walked(raters: Raters, given: dict[str, Any], rng: np.random.Generator) -> np.ndarray | float:
    """Random walks, where `drift_sd` or `shared_drift_sd` is given. Constraints come later."""
    if not raters.drifts:
        return 0.0
    walks = raters.walks()
    own = _arrange("drift_sd", raters.prior_labels()["drift_sd"], given.get("drift_sd", 0.0), None)
    sd = walks.sd_of_move(np.append(own, np.ravel(given.get("shared_drift_sd", 0.0))[0]))
    drift = walks.to_levels(sd * rng.standard_normal(len(sd)))
    return drift - raters.mean_severity(drift)[raters.rater]


def _need(name: str, values: Values) -> np.ndarray:
    if name not in values:
        raise InputError(f"No values are given for '{name}'. Add them.")
    return values[name]


def _require_valid(design: Design, values: Values) -> None:
    for name, value in values.items():
        least, most = _RANGES.get(PARAMETERS[name].support, (-np.inf, np.inf))
        if not (valid := np.isfinite(value) & (value >= least) & (value <= most)).all():
            raise InputError(f"'{name}' cannot be {value[~valid][0]:g}. Correct it.")
    items = design.items
    version = items.threshold_version
    falls = (np.diff(values["threshold"]) < 0) & (np.diff(version) == 0)
    if (falls & items.is_ordered[version[1:]]).any():
        raise InputError("The thresholds of a graded item must rise. Correct them.")
    steps = values["threshold"] - items.split(values["threshold"])["difficulty"][version]
    shared = items.same_steps(items.threshold_start[items.owners.shape])
    if np.abs(steps - steps[shared]).max() > 1e-3:
        raise InputError("With shared steps, thresholds may differ only by a shift. Correct them.")
    if design.trait.contradicts(values):
        raise InputError("The given correlations contradict each other. Correct them.")


def restated(values: Values, design: Design, other: Design) -> Values:
    """The same model in the coefficients, and under the constraints, of the `other` design.

    Any part of the departures that follows the curve moves into it.
    """
    means, target = other.means, design.trait.mean(values)[design.means.population]
    by_trait = other.trait.of_coefficient[:, None] == np.arange(other.trait.count)
    span = np.hstack([means.free_map, means.level[:, None] * by_trait])
    columns = means.basis.reshape(-1, len(span)) @ span
    found = span @ np.linalg.lstsq(columns, target[means.member].ravel())[0]
    return _from_origin(other, values, found, other.trait.origin(found))


def _from_origin(design: Design, values: Values, coefficients: np.ndarray, origin: Array) -> Values:
    coefficients, beta = from_origin(design, coefficients, values["threshold"], origin)
    moved = design.items.reported(values["discrimination"], beta)
    return (
        values
        | {name: moved[name] for name in moved if name in values}
        | design.trait.named_means(coefficients)
    )


def _identified(design: Design, values: Values) -> Values:
    """Impose the model's constraints. Only removing a shared severity changes the data."""
    items, trait = design.items, design.trait
    values = values | design.raters.constrained(values) | design.styles.constrained(values)
    if "departure" in values:
        values = restated(values, design, design)
    values = _from_origin(
        design, values, trait.coefficients(values), items.origin(values["threshold"])
    )
    if not items.slopes_set_unit:
        return values
    version = trait.unit_version(items)
    own = items.versions.baseline if version is None else [version]
    units = np.exp(
        pd.Series(np.log(values["discrimination"][own])).groupby(items.trait[own]).mean()
    )
    if np.ptp(units) > 1e-3:
        raise InputError(
            "In the GMFM-L, the slopes of every trait have one geometric mean, and these have "
            f"{listing(units.round(3))}. Rescale them."
        )
    return rescaled(values, units.to_numpy()[:1])
