"""Reading a smooth function between the points of an even table, by Lagrange's polynomial."""

import numpy as np

from lirt_bayes.backend.jit import inline, loop

TAPS = 8
# The place that is read lies between points BEFORE and BEFORE + 1 of the TAPS that are used.
BEFORE = TAPS // 2 - 1
# Row k holds, for each point's weight, the coefficient of the place's k-th power.
_WEIGHTS = np.linalg.inv(np.vander(np.arange(TAPS, dtype=float) - BEFORE, increasing=True))


@loop
def stencil(place: float, weight: np.ndarray, d_weight: np.ndarray) -> int:
    """Fill in the weights for this place and their derivatives, and return their first point."""
    whole = np.floor(place)
    for tap in range(TAPS):
        weight[tap], d_weight[tap] = 0.0, 0.0
    for power in range(TAPS - 1, -1, -1):
        for tap in range(TAPS):
            d_weight[tap] = d_weight[tap] * (place - whole) + weight[tap]
            weight[tap] = weight[tap] * (place - whole) + _WEIGHTS[power, tap]
    return int(whole) - BEFORE


@inline
def read(table: np.ndarray, first: int, weight: np.ndarray) -> float:
    total = 0.0
    for tap in range(TAPS):
        total += weight[tap] * table[np.uintp(first + tap)]
    return total


@inline
def spread(table: np.ndarray, first: int, weight: np.ndarray, amount: float) -> None:
    """The transpose of `read`: add the amount to the points, by their weights."""
    for tap in range(TAPS):
        table[np.uintp(first + tap)] += amount * weight[tap]
