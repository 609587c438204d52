"""The two papers' designs and values, for demonstrations and studies."""

from typing import Any

import numpy as np

from lirt_bayes.analysis.studies.blank import new_design
from lirt_bayes.data.responses import Responses
from lirt_bayes.spec.models import GMFML

SLEEP_ITEMS = ["awake", "fallasl", "sleepba", "wokenup"]
# Olsbjerg and Christensen (2018): section 5.2, and for the thresholds the first wave in Table 2.
SLEEP_VALUES: dict[str, Any] = {
    "discrimination": {"awake": 4.2444, "fallasl": 4.9996, "sleepba": 6.3798, "wokenup": 2.3170},
    "threshold": {
        "awake": [1.19, 1.51, 2.06],
        "fallasl": [0.71, 1.19, 1.49],
        "sleepba": [0.62, 1.15, 1.57],
        "wokenup": [1.13, 1.35, 1.60],
    },
    "mean": -0.3428,
    "sd": 1.1219,
    "correlation": 0.8279,
}

_M2 = GMFML(group="group", growth=1, ar=2, severity="random", heavy_tails=False, random_effects=())
_M7 = _M2.replace(growth=2, ar=0, severity_by_time=True)
_M10 = _M7.replace(ar=2, random_effects=["intercept", "linear"])
# Hung and Wang (2012): M1 to M5 are its simulation, and M6 to M11 its application.
MODELS = {
    "M1": _M2.replace(severity_by_time=True),
    "M2": _M2,
    "M3": _M2.replace(ar=0),
    "M4": _M2.replace(ar=0, severity="fixed"),
    "M5": _M2.replace(ar=0, severity="fixed", steps="shared"),
    "M6": _M7.replace(growth=0),
    "M7": _M7,
    "M8": _M7.replace(ar=1),
    "M9": _M7.replace(ar=2),
    "M10": _M10,
    "M11": _M10.replace(heteroskedastic=True),
}


def sleep_design(persons: int = 1318) -> Responses:
    return new_design(persons, SLEEP_ITEMS, 4, times=2)


def m1_design(per_group: int = 120, seed: int = 0) -> Responses:
    return new_design(
        {"A": per_group, "B": per_group}, 2, 7, times=4, raters=16, raters_per_person=4, seed=seed
    )


def m1_values() -> dict[str, Any]:
    """The paper gives the innovation variance and the raters' pattern; the rest is chosen."""
    rng, variances = np.random.default_rng(2012), np.geomspace(0.2, 6.2, 16)
    later = [rng.normal(0, 0.7, 16) for _ in range(2)]
    return {
        "discrimination": [1.0, 1.3],
        "difficulty": [-0.4, 0.4],
        "step": [[-2.5, -1.5, -0.5, 0.5, 1.5, 2.5], [-1.8, -1.3, -0.1, 0.2, 1.1, 1.9]],
        "growth": [[-0.5, 0.1], [0.3, 0.15]],
        "ar": [0.4, 0.15],
        "innovation_sd": 0.78**0.5,
        "severity": np.transpose([np.zeros(16), np.zeros(16), *(m - m.mean() for m in later)]),
        "severity_sd": np.sqrt(
            np.column_stack([np.full((16, 2), 0.5), *(rng.permutation(variances) for _ in later)])
        ),
    }


def m8_design(sizes: tuple[int, ...] = (54, 66, 60, 58)) -> Responses:
    criteria = ["thoroughness", "creativity", "complexity", "structure", "accuracy"]
    departments = {f"D{i + 1}": size for i, size in enumerate(sizes)}
    return new_design(departments, criteria, range(1, 6), times=4, raters=5)


def m8_values() -> dict[str, Any]:
    """Creativity and accuracy follow the extremes that the paper reports; the rest are chosen."""
    return {
        "discrimination": [1.0, 3.887, 1.6, 0.7, 0.052],
        "difficulty": [0.5, 2.29, 0.9, 0.336, -4.026],
        "step": [
            [-2.6, -0.9, 0.8, 2.7],
            [-2.44, -0.8, 0.715, 2.525],
            [-2.2, -0.7, 0.6, 2.3],
            [-3.0, -1.0, 1.1, 2.9],
            [-12.46, -3.5, 3.85, 12.11],
        ],
        "growth": [[0.6, 1.0, 0.8, 1.3], [0.7, 0.3, 0.1, 0.0], [-0.15, 0.0, 0.05, 0.03]],
        "ar": 0.5,
        "innovation_sd": 0.8,
        "severity": np.outer([-0.5, 0.7, -0.4, -0.4, 0.6], [1.4, 1.1, 0.8, 0.5]),
        "severity_sd": np.outer([0.9, 0.35, 0.8, 1.0, 0.3], [1.0, 1.1, 0.9, 1.0]),
    }
