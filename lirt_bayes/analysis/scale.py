"""The questionnaire as a whole: its expected sum score and its information."""

import numpy as np

from lirt_bayes.design.design import Design
from lirt_bayes.results.implied import Curves


def item_points(design: Design, curves: Curves, location: np.ndarray) -> np.ndarray:
    """Each baseline version's expected points, on a new last axis."""
    versions = design.items.versions
    baseline = np.flatnonzero(versions.baseline)
    chance = curves.probabilities(baseline, np.asarray(location)[..., None])
    return np.einsum(
        "k...i,ik->...i", chance, design.data.points[versions.item[baseline], : len(chance)]
    )


def expected_sum(design: Design, curves: Curves, location: np.ndarray) -> np.ndarray:
    """The expected sum score on all items as they were at baseline, from an average rater."""
    return item_points(design, curves, location).sum(-1)


def item_information(design: Design, curves: Curves, location: np.ndarray) -> np.ndarray:
    """Each baseline version's Fisher information, on a new last axis."""
    baseline = np.flatnonzero(design.items.versions.baseline)
    return curves.alpha[baseline] ** 2 * curves.moments(baseline, location[..., None])[1]
