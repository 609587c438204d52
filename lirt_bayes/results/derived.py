"""Functions of the parameters that have tables of their own."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from lirt_bayes.design.means import MEAN_PARAMETERS
from lirt_bayes.results.values import Values
from lirt_bayes.spec.models import GMFML, Spec

type Function = Callable[[Values], np.ndarray]

POPULATION = (
    *MEAN_PARAMETERS,
    *("sd", "innovation_sd", "correlation", "ar", "random_sd", "random_correlation"),
)
_POSITIVE = ("discrimination", "sd", "innovation_sd")


def etas(spec: Spec, labels: pd.DataFrame, aside: Values) -> tuple[pd.DataFrame, Function]:
    """eta_k = -(beta_1 + ... + beta_k), the item parameters of the SAS macros."""
    rows = labels[labels.parameter == "threshold"].reset_index(drop=True)
    starts = np.flatnonzero(rows.step == 1)[1:]

    def function(values: Values) -> np.ndarray:
        finite = np.where(aside["threshold"], np.nan, values["threshold"])
        return -np.hstack([part.cumsum(-1) for part in np.split(finite, starts, -1)])

    return rows.assign(parameter="eta"), function


def standardised(spec: Spec, labels: pd.DataFrame, aside: Values) -> tuple[pd.DataFrame, Function]:
    """Two separate rescalings: slopes over their geometric mean, and thresholds less their mean.

    The means run over baseline versions. The rows `sd` and `mean` give the first occasion's SD on
    the first scale, and its mean on the second.
    """
    slopes, thresholds = (
        labels[labels.parameter == name] for name in ("discrimination", "threshold")
    )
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
    population = [] if isinstance(spec, GMFML) or spec.known else ["sd", "mean"]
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


def normal_draws(
    labels: pd.DataFrame, estimate: np.ndarray, factor: np.ndarray, count: int, seed: int
) -> np.ndarray:
    """Draws around MML estimates, normal on scales that keep SDs and correlations valid."""
    noise = np.random.default_rng(seed).standard_normal(((count + 1) // 2, factor.shape[1]))
    return moved(labels, estimate, np.vstack([noise, -noise])[:count] @ factor.T)


def moved(labels: pd.DataFrame, estimate: np.ndarray, error: np.ndarray) -> np.ndarray:
    """estimate + error, on the log scale for slopes and SDs, and Fisher's for correlations."""
    names, found = labels.get("parameter", pd.Series("", labels.index)), estimate + error
    positive, bounded = names.isin(_POSITIVE).to_numpy(), (names == "correlation").to_numpy()
    size, rho = estimate[positive], estimate[bounded]
    found[:, positive] = size * np.exp(np.minimum(error[:, positive] / size, 700))
    found[:, bounded] = np.tanh(np.arctanh(rho) + error[:, bounded] / (1 - rho**2)) * (1 - 1e-9)
    return found
