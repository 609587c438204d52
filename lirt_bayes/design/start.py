"""Rough values to start from, out of score frequencies and variances."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from lirt_bayes.design.design import Design


@dataclass(frozen=True)
class Start:
    """Values for slopes of 1. `coefficients` are the mean's free coordinates."""

    sd: float
    thresholds: np.ndarray
    coefficients: np.ndarray


def rough_values(design: Design) -> Start:
    """A GPCM score is roughly L / spacing plus noise of variance 1 / spacing.

    The spacing is that of the thresholds. The scatter among a rating's items estimates the noise.
    """
    data, items = design.data, design.items
    version = items.versions.of_response
    average = np.bincount(version, data.score) / np.maximum(np.bincount(version), 1)
    residual = data.score - average[version]
    total, size = max(float(residual @ residual) / len(data), 0.01), np.bincount(data.rating)
    noise = total / 2
    if len(data) > len(size):
        between = (np.bincount(data.rating, residual) ** 2 / size).sum()
        within = (total * len(data) - between) / (len(data) - len(size))
        noise = np.clip(within, total / 100, total * 0.95)
    below = []
    for v in range(len(items.max_score)):
        counts = items.category_counts(v) + 0.5
        below += list(np.cumsum(counts)[:-1] / counts.sum())
    quantiles = np.array([NormalDist().inv_cdf(share) for share in below])
    return Start(
        sd=float(np.sqrt(total - noise) / noise),
        thresholds=np.sqrt(total) / noise * quantiles,
        coefficients=_regression(design, residual) / noise,
    )


def _regression(design: Design, residual: np.ndarray) -> np.ndarray:
    """Least squares within versions, which follows growth along a chain of anchors."""
    columns, centres = design.mean_columns, design.version_centres
    counts = np.bincount(design.mean_row, minlength=len(columns))
    sizes = np.bincount(design.items.versions.of_response, minlength=len(centres))
    squares = (columns.T * counts) @ columns - (centres.T * sizes) @ centres
    products = np.bincount(design.mean_row, residual, len(columns)) @ columns
    return np.linalg.solve(squares + np.eye(len(squares)), products)
