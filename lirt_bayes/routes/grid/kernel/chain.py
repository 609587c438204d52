"""The trait as a Markov chain over the occasions: a forward pass, and a backward one."""

import numpy as np

from lirt_bayes.backend.jit import exp, inline, loop, routine, span
from lirt_bayes.routes.grid.kernel.between import TAPS, stencil
from lirt_bayes.routes.grid.kernel.layout import VECTOR, Chain, Patterns, Steps, Tables
from lirt_bayes.routes.grid.kernel.rows import pull_row, weigh_row


@routine
def chain_steps(grid: np.ndarray, rho: np.ndarray) -> Steps:
    nodes, line = len(grid), np.zeros((2, len(grid)))
    room = np.empty((3 * len(rho) + 1, nodes, nodes if len(rho) else 1))
    forward, backward, by_rho = room[: len(rho)], room[len(rho) :], room[2 * len(rho) :]
    for t in range(len(rho)):
        # The grid is symmetric, so the second half of each matrix mirrors the first.
        for i in range(nodes // 2):
            _conditional(grid, grid[i], rho[t], forward[t, i], by_rho[t, i])
            for j in span(0, nodes):
                x, y = np.uintp(nodes - 1 - i), np.uintp(nodes - 1) - j
                backward[t, j, i] = backward[t, y, x] = forward[t, x, y] = forward[t, i, j]
                by_rho[t, x, y] = by_rho[t, i, j]
    _conditional(grid, 0.0, 0.0, line[0], line[1])
    return Steps(forward, backward, by_rho, line[0])


@loop
def _conditional(
    grid: np.ndarray, given: float, rho: float, weight: np.ndarray, by_rho: np.ndarray
) -> None:
    """Weights of the nodes given the previous occasion's z, and their derivative by rho.

    They are made to sum to 1, so that a grid too coarse for a correlation near 1 gives the
    likelihood of a correlation of 1 and not a spurious peak.
    """
    precision, total, drift = 1 / max(1 - rho * rho, 1e-12), 0.0, 0.0
    for j in range(len(grid)):
        pull = (grid[j] - rho * given) * precision
        weight[j] = exp(max(-0.5 * pull * (grid[j] - rho * given), -300.0))
        by_rho[j] = pull * (given - rho * pull)
        total += weight[j]
        drift += weight[j] * by_rho[j]
    for j in range(len(grid)):
        weight[j] /= total
        by_rho[j] = weight[j] * (by_rho[j] - drift / total)


@loop
def propagate(
    source: np.ndarray,
    low: int,
    high: int,
    matrix: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """out[start:stop] = matrix[start:stop, low:high] @ source[low:high]"""
    # Four sums at a time stay in registers, and share the reading of the source.
    for j in range(start, stop, VECTOR):
        p, q, r, s = matrix[j], matrix[j + 1], matrix[j + 2], matrix[j + 3]
        a = b = c = d = 0.0
        for i in span(low, high):
            a += source[i] * p[i]
            b += source[i] * q[i]
            c += source[i] * r[i]
            d += source[i] * s[i]
        out[j], out[j + 1], out[j + 2], out[j + 3] = a, b, c, d


@inline
def run_forward(
    bundle: int, shift: np.ndarray, tables: Tables, steps: Steps, data: Patterns, chain: Chain
) -> float:
    """Filter one bundle into `chain`. Returns the log-likelihood that its patterns share."""
    first, last = np.int64(data.bundle_start[bundle]), len(shift) - 1
    slots, shared = last + np.int64(data.bundle_start[bundle + 1]) - first, 0.0
    for t in range(len(shift) if data.subdivisions[0] > 1 else 0):
        margin = (len(tables.points) - 1 - (len(data.grid) - 1) * data.subdivisions[0]) / 2
        moved = shift[t] * data.subdivisions[0] / (data.grid[1] - data.grid[0])
        if not abs(moved) <= margin - TAPS / 2 - 1:
            moved, shared = 0.0, np.nan
        chain.tap[t] = stencil(margin + moved, chain.weights[t, 0], chain.weights[t, 1])
    start, stop = len(data.grid), 0
    for slot in range(slots):
        t = min(slot, last)
        chain.row[slot] = data.pattern_row[(first + slot - t) * (len(steps.forward) + 1) + t]
        weigh_row(slot, t, shift[t], tables, data, chain)
        if slot >= last:
            start, stop = min(start, chain.low[slot]), max(stop, chain.high[slot])
    chain.low[slots], chain.high[slots] = start, stop

    for slot in range(slots):
        t, low, high = min(slot, last), chain.low[slot], chain.high[slot]
        predicted, likelihood = chain.predicted[t] if t else steps.prior, chain.likelihood[slot]
        if 0 < slot <= last:
            wide = slots if slot == last else slot
            propagate(
                chain.filtered[t - 1], chain.low[t - 1], chain.high[t - 1], steps.backward[t - 1],
                predicted, chain.low[wide], chain.high[wide],
            )  # fmt: skip
        norm = 0.0
        for q in span(low, high):
            norm += predicted[q] * likelihood[q]
        chain.norm[slot] = norm
        if slot < last:
            shared += chain.log_peak[slot] + np.log(norm)
            for q in span(low, high):
                chain.filtered[t, q] = predicted[q] * likelihood[q] / norm
    return shared


@inline
def run_backward(
    shift: np.ndarray,
    counts: np.ndarray,
    tables: Tables,
    steps: Steps,
    data: Patterns,
    chain: Chain,
    work: np.ndarray,
    occupancy: np.ndarray,
    moments: np.ndarray,
    d_shift: np.ndarray,
    d_rho: np.ndarray,
) -> None:
    """Hand each of a bundle's rows its posterior, and add to the gradient by the correlations."""
    last, slots = len(shift) - 1, len(shift) - 1 + len(counts)
    evidence, future, change, posterior = work[0], work[1], work[2], work[3]
    start, stop = chain.low[slots], chain.high[slots]
    for q in span(start, stop):
        evidence[q] = 0.0
    for slot in range(slots - 1, -1, -1):
        t, low, high = min(slot, last), chain.low[slot], chain.high[slot]
        predicted, likelihood = chain.predicted[t] if t else steps.prior, chain.likelihood[slot]
        if slot >= last:
            weight = counts[slot - last] / chain.norm[slot]
            for q in span(low, high):
                likelihood[q] *= weight
                evidence[q] += likelihood[q]
        else:
            propagate(evidence, start, stop, steps.by_rho[t], change, low, high)
            d_rho[t] += _dot(change[low:high], chain.filtered[t, low:high])
            propagate(evidence, start, stop, steps.forward[t], future, low, high)
            start, stop, weight = low, high, 1 / chain.norm[slot]
            for q in span(low, high):
                likelihood[q] *= future[q] * weight
                evidence[q] = likelihood[q]
        pull_row(
            slot, t, predicted, shift, tables, data, chain, posterior, occupancy, moments, d_shift
        )


@loop
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total
