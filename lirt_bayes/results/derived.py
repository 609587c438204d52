"""The errors of functions of MML estimates, and draws around those."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from lirt_bayes.backend.arrays import Array
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design
from lirt_bayes.model.linear import indicator
from lirt_bayes.spec.parameters import Part, Support, names_of

type Function = Callable[[Values], np.ndarray]

POPULATION = names_of(Part.MEAN, Part.COVARIANCE, Part.CLASSES)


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


def steady_items(design: Design, estimates: Values, errors: Values, draws: Values) -> Values:
    """The draws, with each item's logits normal where its respondents are.

    A flat item's slope and thresholds are ill known, while its logits there are not. Drawn each on
    its own scale, they would give curves that the responses rule out.
    """
    items, trait, version = design.items, design.trait, design.items.threshold_version
    members = indicator(items.versions.of_response, len(items.max_score))
    counts = members.T @ indicator(trait.mean_row, len(trait.flat_basis))
    average = (counts @ trait.flat_basis) / np.maximum(counts.sum(1), 1)[:, None]
    centre, shift = ((trait.coefficients(x) @ average.T)[..., version] for x in (estimates, errors))
    change = errors["discrimination"] / estimates["discrimination"]
    # This is exp(change) while that is small, and then grows only in proportion.
    ratio = change + np.hypot(change, 1)
    apart = (
        (estimates["threshold"] - centre) * (1 + change[:, version]) + errors["threshold"] - shift
    )
    free = errors["threshold"].any(0)
    threshold = np.where(free, centre + shift + apart / ratio[:, version], draws["threshold"])
    own = {"discrimination": estimates["discrimination"] * ratio, "threshold": threshold}
    return draws | own | {name: x for name, x in items.split(threshold).items() if name in draws}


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
    share = names.isin(names_of(Support.SHARE)).to_numpy()
    found[:, share] = _within(0, 1, estimate[share], error[:, share])
    if lagged.any():
        found[:, lagged] = _within(*design.trait.partial_range, estimate[lagged], error[:, lagged])
    vanishing = names.isin(names_of(Support.MAY_VANISH)).to_numpy()
    found[:, vanishing] = found[:, vanishing].clip(0)
    return found


def _within(low: Array, high: Array, estimate: np.ndarray, error: np.ndarray) -> np.ndarray:
    centre, half = (high + low) / 2, (high - low) / 2
    rho = (estimate - centre) / half
    return centre + half * np.tanh(np.arctanh(rho) + error / half / (1 - rho**2)) * (1 - 1e-9)
