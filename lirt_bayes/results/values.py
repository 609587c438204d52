"""Named parameters on the reported scale, from the quantities that a graph computes."""

import numpy as np
import pandas as pd

from lirt_bayes.data.scales import item_position
from lirt_bayes.design.covariance import lagged_pairs, pair_index
from lirt_bayes.design.design import Design
from lirt_bayes.design.labels import LABELS, label_table
from lirt_bayes.design.means import MEAN_PARAMETERS
from lirt_bayes.design.plan import HYPERPARAMETERS
from lirt_bayes.design.working_scale import UNITLESS
from lirt_bayes.likelihood.factors import correlation_factors
from lirt_bayes.spec.models import GMFML, GROWTH_TERMS, LongitudinalGPCM

# Parameters by name. Each array has its labels on the last axis, and any draws before it.
type Values = dict[str, np.ndarray]


def reported_means(design: Design) -> np.ndarray:
    """Marks the mean coefficients that are not 0 by definition."""
    means, reported = design.means, ~design.means.tied
    if isinstance(design.spec, LongitudinalGPCM) and not design.items.held.any():
        reported[: len(means.groups) if design.spec.shared_baseline else 1] = False
    return reported


def parameter_labels(design: Design) -> dict[str, pd.DataFrame]:
    """The labels of every parameter that the design has, apart from hyperparameters."""
    items, covariance, raters = design.items, design.covariance, design.raters
    means = design.means.labels[reported_means(design)]
    labels = {"discrimination": items.versions.labels, "threshold": items.threshold_labels}
    if isinstance(design.spec, GMFML) or design.spec.steps == "shared":
        labels |= {"difficulty": items.versions.labels, "step": step_labels(design)}
    for name in MEAN_PARAMETERS:
        labels[name] = means[means.parameter == name].drop(columns="parameter")
    labels["sd"] = covariance.sd_labels
    if isinstance(design.spec, GMFML):
        labels |= {"innovation_sd": covariance.sd_labels, "ar": covariance.partial_labels}
    else:
        labels["correlation"] = covariance.partial_labels
    labels |= {
        "random_sd": covariance.effect_labels,
        "random_correlation": covariance.effect_pair_labels,
        "severity": raters.labels,
        "severity_sd": raters.labels if raters.random else label_table(0),
        "facet": raters.facet_labels,
    }
    return {name: rows.reset_index(drop=True) for name, rows in labels.items() if len(rows)}


def stack_labels(labels: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """One table, with a `parameter` column and the label columns that apply."""
    table = pd.concat(
        [rows.assign(parameter=name) for name, rows in labels.items()], ignore_index=True
    )
    used = [name for name in LABELS if name in table and table[name].notna().any()]
    return table[["parameter", *used]].astype(object).where(table.notna(), None)


def reporting_factor(design: Design, outputs: Values) -> np.ndarray:
    """What the sampled trait is multiplied by, to suit known values or the reference item."""
    factor = np.full_like(outputs["origin"], design.scale.unit)
    if isinstance(design.spec, GMFML) and design.spec.reference_item:
        item = item_position(design.spec.reference_item, design.data.items, "reference_item")
        factor = outputs["alpha"][..., [np.argmax(design.items.versions.item == item)]]
    return factor


def report(design: Design, outputs: Values) -> Values:
    """Every parameter, with any hyperparameters last."""
    seats, kept = len(design.raters.known), reported_means(design)
    values = {
        "discrimination": outputs["alpha"],
        "threshold": outputs["threshold"],
        **split_thresholds(design, outputs["threshold"]),
        "sd": outputs["sd"],
        "severity": outputs["effect"][..., :seats],
        "facet": outputs["effect"][..., seats:],
        "severity_sd": outputs.get("severity_sd", np.zeros(0)),
    }
    for name in MEAN_PARAMETERS:
        values[name] = outputs["coefficient"][..., kept & (design.means.labels.parameter == name)]
    values |= _dependence_over_time(design, outputs)
    values = {name: values[name] for name in parameter_labels(design)}
    values |= {name: outputs[name] for name in HYPERPARAMETERS if np.size(outputs.get(name, []))}
    return rescaled(values, reporting_factor(design, outputs))


def split_thresholds(design: Design, thresholds: np.ndarray) -> Values:
    """Each version's mean threshold, and the deviations from it."""
    items = design.items
    difficulty = (items.difficulty_map @ thresholds.reshape(-1, thresholds.shape[-1]).T).T
    difficulty = difficulty.reshape(*thresholds.shape[:-1], -1)
    steps = thresholds - difficulty[..., items.threshold_version]
    return {"difficulty": difficulty, "step": steps[..., step_labels(design).index]}


def set_aside(design: Design) -> Values:
    """Marks the parameters that are held at infinity, or that mean nothing because others are."""
    items, labels = design.items, parameter_labels(design)
    marks = {
        "discrimination": items.idle & items.fixed_slope,
        "threshold": items.aside != 0,
        "difficulty": items.idle,
        "step": items.aside[step_labels(design).index] != 0,
        "severity": design.raters.aside != 0,
    }
    return {name: marks.get(name, np.zeros(len(rows), bool)) for name, rows in labels.items()}


def rescaled(values: Values, factor: np.ndarray) -> Values:
    """The same model, with the trait multiplied by `factor`."""
    values = dict(values)
    for name, value in values.items():
        if name == "discrimination":
            values[name] = value / factor
        elif name == "log_sd_mean":
            values[name] = value + np.log(factor)
        elif name not in UNITLESS:
            values[name] = value * factor
    return values


def correlations(partial: np.ndarray, size: int, lags: int) -> np.ndarray:
    """Correlation matrices from partial correlations, as `lagged_pairs`, on the last axis."""
    padded = np.concatenate([partial, np.zeros((*partial.shape[:-1], 1))], -1)
    by_lag = np.ascontiguousarray(padded.reshape(-1, padded.shape[-1])[:, pair_index(size, lags)])
    factor = correlation_factors(by_lag).reshape(*partial.shape[:-1], size, size)
    return factor @ factor.swapaxes(-1, -2)


def _dependence_over_time(design: Design, outputs: Values) -> Values:
    partial, (_, times, lags) = outputs["correlation"], design.covariance.partial.shape
    if not isinstance(design.spec, GMFML):
        if lags <= 1:
            return {"correlation": partial}
        later, earlier = np.transpose(lagged_pairs(times, lags))
        return {"correlation": correlations(partial, times, lags)[..., later, earlier]}
    ar = partial.copy()
    if lags == 2:
        ar[..., 0] *= 1 - partial[..., 1]
    values = {
        "ar": ar,
        "innovation_sd": outputs["sd"] * np.sqrt((1 - partial**2).prod(-1, keepdims=True)),
    }
    if terms := design.covariance.loading.shape[2]:
        powers = [GROWTH_TERMS.index(term) for term in design.covariance.effect_labels.term]
        values["random_sd"] = outputs["effect_sd"] / design.means.clock.unit ** np.array(powers)
        by_lag = np.ascontiguousarray(outputs["effect_partial"]).reshape(-1, terms, terms)
        factor = correlation_factors(by_lag)
        later, earlier = np.array(lagged_pairs(terms, terms), int).reshape(-1, 2).T
        pairs = (factor @ factor.swapaxes(1, 2))[:, later, earlier]
        shape = *partial.shape[:-1], len(design.covariance.effect_pair_labels)
        values["random_correlation"] = pairs.reshape(shape)
    return values


def step_labels(design: Design) -> pd.DataFrame:
    """The rows of the threshold labels that have a step of their own."""
    items = design.items
    stepped = items.max_score[items.threshold_version] > 1
    if design.spec.steps == "item":
        return items.threshold_labels[stepped]
    example = items.threshold_version == np.argmin(items.idle)
    return items.threshold_labels.loc[stepped & example, ["step", "between"]]
