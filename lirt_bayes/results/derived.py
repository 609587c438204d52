"""Functions of the parameters that have tables of their own."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from lirt_bayes.backend.arrays import Array
from lirt_bayes.items import gpcm
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design
from lirt_bayes.model.values import set_aside
from lirt_bayes.spec.parameters import Part, Support, names_of

type Function = Callable[[Values], np.ndarray]

POPULATION = names_of(Part.MEAN, Part.COVARIANCE)


def etas(design: Design, labels: pd.DataFrame) -> tuple[pd.DataFrame, Function]:
    """The item parameters of the SAS macros."""
    rows, items = labels[labels.parameter == "threshold"].reset_index(drop=True), design.items

    def function(values: Values) -> np.ndarray:
        finite = np.where(items.aside, np.nan, values["threshold"])
        return gpcm.etas(finite, items.threshold_start[1:-1])

    return rows.assign(parameter="eta"), function


def standardised(design: Design, labels: pd.DataFrame) -> tuple[pd.DataFrame, Function]:
    """Two separate rescalings: slopes over their geometric mean, and thresholds less their mean.

    The means run over baseline versions. The rows `sd` and `mean` give the first occasion's SD on
    the first scale, and its mean on the second.
    """
    slopes, thresholds = (
        labels[labels.parameter == name] for name in ("discrimination", "threshold")
    )
    aside = set_aside(design)
    baseline = ~slopes["item"].duplicated().to_numpy()
    in_baseline = baseline[np.cumsum(thresholds.step == 1) - 1] & ~aside["threshold"]
    baseline = baseline & ~aside["discrimination"]

    def function(values: Values) -> np.ndarray:
        unit = np.exp(np.log(values["discrimination"][:, baseline]).mean(1, keepdims=True))
        origin = values["threshold"][:, in_baseline].mean(1, keepdims=True)
        alpha, beta = (
            np.where(aside[name], np.nan, values[name]) for name in ("discrimination", "threshold")
        )
        parts = [alpha / unit, beta - origin, unit, -origin]
        return np.hstack(parts)[:, : len(rows)]

    # These two rows presume that the first occasion is standard normal.
    standard = len(design.covariance.unit_sd_labels) and not design.spec.known
    population = ["sd", "mean"] if standard else []
    others = pd.DataFrame({"parameter": population}, dtype=object)
    rows = pd.concat([slopes, thresholds, others], ignore_index=True)
    return rows.where(rows.notna(), None), function


TABLES = {"eta": etas, "standardised": standardised}


def along(
    function: Callable[[np.ndarray], np.ndarray], point: np.ndarray, directions: np.ndarray
) -> np.ndarray:
    """The delta method: how a function of rows of points moves along each column of directions."""
    parts = np.array_split(directions, directions.size // 2_000_000 + 1, axis=1)
    steps = (1e-4 * part.T for part in parts)
    return np.vstack([(function(point + h) - function(point - h)) / 2e-4 for h in steps]).T


def normal_errors(factor: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Draws with the covariance factor @ factor.T, in opposite pairs."""
    noise = np.random.default_rng(seed).standard_normal(((count + 1) // 2, factor.shape[1]))
    return np.vstack([noise, -noise])[:count] @ factor.T


def moved(
    design: Design, labels: pd.DataFrame, estimate: np.ndarray, error: np.ndarray
) -> np.ndarray:
    """estimate + error, on the log scale for slopes and SDs, and Fisher's for correlations.

    An SD that may be 0 stops there.
    """
    names, found = labels.get("parameter", pd.Series("", labels.index)), estimate + error
    positive, bounded, lagged = (
        names.isin(names_of(own)).to_numpy()
        for own in (Support.POSITIVE, Support.CORRELATION, Support.STATIONARY)
    )
    size = estimate[positive]
    found[:, positive] = size * np.exp(np.minimum(error[:, positive] / size, 700))
    found[:, bounded] = _within(-1, 1, estimate[bounded], error[:, bounded])
    if lagged.any():
        found[:, lagged] = _within(*design.trait.partial_range, estimate[lagged], error[:, lagged])
    vanishing = names.isin(names_of(Support.MAY_VANISH)).to_numpy()
    found[:, vanishing] = found[:, vanishing].clip(0)
    return found


def _within(low: Array, high: Array, estimate: np.ndarray, error: np.ndarray) -> np.ndarray:
    centre, half = (high + low) / 2, (high - low) / 2
    rho = (estimate - centre) / half
    return centre + half * np.tanh(np.arctanh(rho) + error / half / (1 - rho**2)) * (1 - 1e-9)
