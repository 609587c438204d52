"""Draws of the trait from its exact conditional on the grid."""

import numpy as np

from lirt_bayes.backend.jit import kernel, loop, span
from lirt_bayes.routes.grid.kernel.chain import chain_steps, run_forward
from lirt_bayes.routes.grid.kernel.layout import Patterns, new_chain
from lirt_bayes.routes.grid.kernel.rows import tabulate


@kernel
def draw_on_grid(
    alpha: np.ndarray,
    beta: np.ndarray,
    location: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    correlation: np.ndarray,
    data: Patterns,
    uniform: np.ndarray,
    turn: np.ndarray,
) -> np.ndarray:
    """z by pattern, row of `uniform` and occasion: filter forward, then sample backward.

    Each draw inverts the conditional distribution functions, so evenly spread uniforms give
    evenly spread draws. A pattern's uniforms are turned round the unit interval by its number
    times `turn`, which can unlink the patterns' draws. Occasions after a pattern's last are left
    NaN.
    """
    count, times = uniform.shape
    tables = tabulate(alpha, beta, location, scale, shift, data)
    steps = chain_steps(data.grid, correlation)
    chain, origin = new_chain(data, times, len(tables.points)), np.int64(data.bundle_start[0])
    draws = np.full((np.int64(data.bundle_start[-1]) - origin, count, times), np.nan)
    final, earlier = np.zeros(len(data.grid) + 1), np.zeros(len(data.grid) + 1)
    step = data.grid[1] - data.grid[0]
    for bundle in range(len(data.bundle_start) - 1):
        first, last = np.int64(data.bundle_start[bundle]), np.int64(data.bundle_depth[bundle]) - 1
        at = data.bundle_population[bundle] * times
        if np.isnan(run_forward(bundle, shift[at : at + last + 1], tables, steps, data, chain)):
            continue
        for slot in range(last, last + np.int64(data.bundle_start[bundle + 1]) - first):
            predicted = chain.predicted[last] if last else steps.prior
            _accumulate(predicted, chain.likelihood[slot], chain.low[slot], chain.high[slot], final)
            pattern = first + slot - last
            for i in range(count):
                turned = (uniform[i, last] + pattern * turn[last]) % 1
                node, within = _invert(final, chain.low[slot], chain.high[slot], turned)
                for t in range(last, -1, -1):
                    if t < last:
                        low, high = chain.low[t], chain.high[t]
                        _accumulate(chain.filtered[t], steps.backward[t, node], low, high, earlier)
                        node, within = _invert(
                            earlier, low, high, (uniform[i, t] + pattern * turn[t]) % 1
                        )
                    draws[pattern - origin, i, t] = data.grid[node] + step * (within - 0.5)
    return draws


@loop
def _accumulate(a: np.ndarray, b: np.ndarray, low: int, high: int, below: np.ndarray) -> None:
    total = below[low] = 0.0
    for q in span(low, high):
        total += a[q] * b[q]
        below[q + np.uintp(1)] = total


@loop
def _invert(below: np.ndarray, low: int, high: int, uniform: float) -> tuple[int, float]:
    """The node whose cell holds this quantile, and how far into the cell it lies."""
    target, node, size = uniform * below[high], low, high - low
    while size > 1:
        half = size // 2
        node, size = node + half * (below[node + half] <= target), size - half
    return node, (target - below[node]) / (below[node + 1] - below[node])
