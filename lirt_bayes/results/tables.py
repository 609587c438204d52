"""Functions of the parameters that have tables of their own."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lirt_bayes.errors import InputError
from lirt_bayes.items import gpcm
from lirt_bayes.model.component import Values, one_draw
from lirt_bayes.model.design import Design
from lirt_bayes.model.labels import label_table
from lirt_bayes.model.values import set_aside
from lirt_bayes.results.derived import Function


def etas(design: Design, labels: pd.DataFrame) -> tuple[pd.DataFrame, Function]:
    """The item parameters of the SAS macros."""
    rows, items = labels[labels.parameter == "threshold"].reset_index(drop=True), design.items
    if items.is_ordered.any():
        raise InputError(
            "The SAS macros' parameters are the GPCM's, and this fit has graded items."
        )

    def function(values: Values) -> np.ndarray:
        finite = np.where(items.aside, np.nan, values["threshold"])
        return gpcm.etas(finite, items.threshold_start[1:-1])

    return rows.assign(parameter="eta"), function


def standardised(design: Design, labels: pd.DataFrame) -> tuple[pd.DataFrame, Function]:
    """Two separate rescalings: slopes over their geometric mean, and thresholds less their mean.

    The means run over baseline versions. The rows `sd` and `mean` give the first occasion's SD on
    the first scale, and its mean on the second.
    """
    if design.spec.traits:
        raise InputError("Each trait has its own scale. Take this table from fit.trait(name).")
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


def shifts(design: Design, labels: pd.DataFrame) -> tuple[pd.DataFrame, Function]:
    """A shift in difficulty is recalibration or uniform DIF, and one in slope the other kind."""
    items, versions = design.items, design.items.versions
    later = np.flatnonzero(~versions.baseline)
    first = np.searchsorted(versions.item, versions.item[later])
    rows = versions.labels.iloc[later]

    def function(values: Values) -> np.ndarray:
        both = items.split(values["threshold"])["difficulty"], np.log(values["discrimination"])
        return np.hstack([own[:, later] - own[:, first] for own in both])

    names = "difficulty_shift", "log_slope_shift"
    both = pd.concat([rows.assign(parameter=name) for name in names], ignore_index=True)
    return both[["parameter", *rows]], function


def trait_correlations(design: Design, labels: pd.DataFrame) -> tuple[pd.DataFrame, Function]:
    """Within groups, of two traits' levels and of their changes since the first occasion."""
    names, times = _several(design), design.data.times
    a, b = np.triu_indices(len(names), 1)
    contrasts = np.vstack([np.eye(len(times)), (np.eye(len(times)) - np.eye(1, len(times)))[1:]])
    kinds = ["level"] * len(times) + ["change"] * (len(times) - 1)
    rows = label_table(
        term=np.repeat(kinds, len(a)).tolist(),
        time=(time for time in times + times[1:] for _ in a),
        trait=[names[k] for k in a] * len(kinds),
        given_trait=[names[k] for k in b] * len(kinds),
    )

    def function(values: Values) -> np.ndarray:
        own = np.einsum(
            "ct,dtksj,cs->dckj",
            contrasts,
            np.array([*_covariances(design, values)]),
            contrasts,
            optimize=True,
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            found = own[..., a, b] / np.sqrt(own[..., a, a] * own[..., b, b])
        return found.reshape(len(own), -1)

    return rows.assign(parameter="correlation")[["parameter", *rows]], function


def cross_lags(design: Design, labels: pd.DataFrame) -> tuple[pd.DataFrame, Function]:
    names, times = _several(design), design.data.times
    t, k, j = np.indices((len(times) - 1, len(names), len(names))).reshape(3, -1)
    rows = label_table(
        trait=(names[i] for i in k),
        time=(times[i + 1] for i in t),
        given_trait=(names[i] for i in j),
        given=(times[i] for i in t),
    )

    def function(values: Values) -> np.ndarray:
        own, before = np.array([*_covariances(design, values)]), np.arange(len(times) - 1)
        sd = np.sqrt(np.einsum("dtktk->dtk", own))
        own = own / sd[..., None, None] / sd[:, None, None]
        slopes = np.linalg.solve(own[:, before, :, before], own[:, before, :, before + 1])
        return slopes.transpose(1, 0, 3, 2).reshape(len(own), -1)

    return rows, function


def _several(design: Design) -> list[str]:
    if not design.spec.traits:
        raise InputError("This table needs several 'traits', and the fit has one.")
    return list(design.spec.traits)


def _covariances(design: Design, values: Values) -> Iterator[np.ndarray]:
    """For each draw, the persons' average as occasion x trait x occasion x trait."""
    shares = np.bincount(design.covariance.group, design.data.shares, len(design.covariance.sd))
    shape = design.data.n_times, design.trait.count
    for i in range(len(values["discrimination"])):
        draw = one_draw(values, i)
        if not all(np.isfinite(value).all() for value in draw.values()):
            yield np.full(shape * 2, np.nan)
            continue
        root = np.hstack(design.trait.factor(draw) * np.sqrt(shares / shares.sum())[:, None, None])
        yield (root @ root.T).reshape(shape * 2)


TABLES = {
    "eta": etas,
    "standardised": standardised,
    "shift": shifts,
    "trait_correlation": trait_correlations,
    "cross_lag": cross_lags,
}
