"""From evenly spread numbers to raw variables that follow their posterior closely.

A uniform v on -1 to 1 becomes x = v * sqrt(a + b w + c w^2), where w = -log(1 - v^2). That is close
to a standard normal, but has the exponential tails that keep importance weights bounded. Cornish
and Fisher's expansion then gives it its skewness.
"""

from typing import NamedTuple

import numpy as np

from lirt_bayes.backend.arrays import Floats, Indices
from lirt_bayes.backend.jit import kernel, log, loop

BITS = 30
_A, _B, _C = np.pi / 2, 0.86, 0.14


class Points(NamedTuple):
    """A raw variable's uniform is `sobol[point, dimension] ^ scramble`, in so many `BITS`.

    `size` holds the number of points, and the other arrays are by raw variable.
    """

    sobol: Indices
    size: Indices
    dimension: Indices
    scramble: Indices
    skew: Floats
    owner: Indices


@loop
def point(points: Points, i: int, raw: np.ndarray, log_step: np.ndarray) -> None:
    """Fill in the raw variables, and minus the log of their densities."""
    row = points.sobol[i * (len(points.sobol) // np.int64(points.size[0])) :]
    for j in range(len(raw)):
        raw[j] = np.int32(row[points.dimension[j]] ^ points.scramble[j])
    for j in range(len(raw)):
        v, skew = (raw[j] + 0.5) * 2.0 ** (1 - BITS) - 1, points.skew[j] / 6
        rest = (1 - v) * (1 + v)
        w = -log(rest)
        root = np.sqrt(_A + w * (_B + w * _C))
        x, x_by_v = v * root, root + v * v * (_B + 2 * _C * w) / (root * rest)
        # The cubic term keeps the map rising.
        raw[j] = x + skew * (x * x - 1) + skew**2 * x**3 / 2
        log_step[j] = log(2 * x_by_v * (1 + 2 * skew * x + 1.5 * (skew * x) ** 2))


@loop
def add_by_owner(points: Points, log_step: np.ndarray, by_person: np.ndarray) -> None:
    for j in range(len(log_step)):
        by_person[points.owner[j]] += log_step[j]


@kernel
def spelled_out(points: Points, persons: int) -> tuple[np.ndarray, np.ndarray]:
    """By point: the raw variables, and minus each person's log density of them."""
    count, log_step = np.int64(points.size[0]), np.zeros(len(points.owner))
    raw, by_person = np.zeros((count, len(log_step))), np.zeros((count, persons))
    for i in range(count):
        point(points, i, raw[i], log_step)
        add_by_owner(points, log_step, by_person[i])
    return raw, by_person
