"""Rough values to start from, out of score frequencies and variances."""

from statistics import NormalDist

import numpy as np

from lirt_bayes.design.design import Design


def rough_logits(design: Design) -> tuple[float, np.ndarray]:
    """The trait's SD and the thresholds, for slopes of 1.

    A GPCM score is roughly L / spacing plus noise of variance 1 / spacing, where the spacing is
    that of its thresholds. The scatter among a rating's items estimates that noise.
    """
    data, items = design.data, design.items
    version = items.versions.of_response
    residual = (
        data.score
        - (np.bincount(version, data.score) / np.maximum(np.bincount(version), 1))[version]
    )
    total, size = max(float(residual @ residual) / len(data), 0.01), np.bincount(data.rating)
    noise = total / 2
    if len(data) > len(size):
        between = (np.bincount(data.rating, residual) ** 2 / size).sum()
        noise = np.clip(
            (total * len(data) - between) / (len(data) - len(size)), total / 100, total * 0.95
        )
    below = []
    for v in range(len(items.top)):
        counts = items.category_counts(v) + 0.5
        below += list(np.cumsum(counts)[:-1] / counts.sum())
    quantiles = np.array([NormalDist().inv_cdf(share) for share in below])
    return float(np.sqrt(total - noise) / noise), np.sqrt(total) / noise * quantiles
