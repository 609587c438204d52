"""Rough values to start from, out of score frequencies and variances."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from scipy import sparse

from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.model.measurement.items import Items
from lirt_bayes.model.traits.trait_model import TraitModel


@dataclass(frozen=True)
class Start:
    """Values for slopes of 1. `coefficients` are the mean's free ones.

    `centres` gives from those the mean trait of the persons who answered each version.
    """

    sd: float
    thresholds: np.ndarray
    coefficients: np.ndarray
    centres: np.ndarray


def rough_values(items: Items, trait: TraitModel[Any]) -> Start:
    """A score is roughly linear in the trait, plus noise that a rating's items differ by."""
    data = items.data
    version = items.versions.of_response
    average = np.bincount(version, data.score) / np.maximum(np.bincount(version), 1)
    residual = data.score - average[version]
    rating = data.rating if trait.count == 1 else distinct_rows(data.rating, trait.position)[0]
    total, size = max(float(residual @ residual) / len(data), 0.01), np.bincount(rating)
    noise = total / 2
    if len(data) > len(size):
        between = (np.bincount(rating, residual) ** 2 / size).sum()
        within = (total * len(data) - between) / (len(data) - len(size))
        noise = np.clip(within, total / 100, total * 0.95)
    below = []
    for v in range(len(items.max_score)):
        counts = items.category_counts(v) + 0.5
        below += list(np.cumsum(counts)[:-1] / counts.sum())
    quantiles = np.array([NormalDist().inv_cdf(share) for share in below])
    rise, centres = next(iter(items.types)).points_per_logit(noise), _centres(items, trait)
    return Start(
        sd=float(np.sqrt(total - noise) / rise),
        thresholds=np.sqrt(total) / rise * quantiles,
        coefficients=_regression(items, trait, centres, residual) / rise,
        centres=centres,
    )


def _centres(items: Items, trait: TraitModel[Any]) -> np.ndarray:
    version, shape = items.versions.of_response, (len(items.max_score), len(trait.mean_columns))
    shares = sparse.coo_array((1 / np.bincount(version)[version], (version, trait.mean_row)), shape)
    return (shares @ trait.mean_columns).reshape(shape[0], -1)


def _regression(
    items: Items, trait: TraitModel[Any], centres: np.ndarray, residual: np.ndarray
) -> np.ndarray:
    """Least squares within versions, which follows growth along a chain of anchors."""
    columns = trait.mean_columns
    counts = np.bincount(trait.mean_row, minlength=len(columns))
    sizes = np.bincount(items.versions.of_response, minlength=len(centres))
    squares = (columns.T * counts) @ columns - (centres.T * sizes) @ centres
    products = np.bincount(trait.mean_row, residual, len(columns)) @ columns
    return np.linalg.solve(squares + np.eye(len(squares)), products)
