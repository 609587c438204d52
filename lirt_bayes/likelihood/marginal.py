"""The likelihood with the trait integrated out on a grid, for a Markov chain of occasions.

The grid is in standard units z. A *curve* is a version in one *cell* (an occasion, group and
rater), where L = location + scale * z. A *row* is the answers that someone gave at one occasion,
and its *form* is the curves answered. By sufficiency its log-likelihood is

    constant + statistic * z - A_form(z),

which is concave, so only a window around its peak matters. A *pattern* is a person's rows, up to
the last occasion attended. Patterns that differ only in that last row form a *bundle*, and share
the work of the earlier occasions.

Covariates move a person's mean by `shift` standard units, so that person's rows are read at
z + shift. A_form is then tabulated at `subdivisions` points to a node, and interpolated. Moving the
normal density instead would be cheaper, but overflows as a correlation nears 1.
"""

from typing import NamedTuple

import numpy as np

from lirt_bayes.likelihood.between import BEFORE, TAPS, read, stencil
from lirt_bayes.likelihood.gpcm import normalise, workspace
from lirt_bayes.likelihood.jit import Floats, Indices, exp, inline, loop, routine, span

# Grid sizes and windows are multiples of this, which fills vector registers.
VECTOR = 4
# Numbers that stay in the processor's cache; beyond that, computing a row again is as quick.
_MEMO = 50_000
# Tables reach as far beyond the grid as shifts need: always to _NEAR SDs, and on to _FAR while they
# hold fewer than _ROOM numbers. With a shift that they do not reach, the likelihood is NaN.
_NEAR, _FAR, _ROOM = 40.0, 3000.0, 2e7


class Patterns(NamedTuple):
    grid: Floats
    threshold_start: Indices
    curve_version: Indices
    curve_cell: Indices
    curve_answer: Indices
    form_start: Indices
    form_curve: Indices
    row_start: Indices
    row_answer: Indices
    row_form: Indices
    pattern_row: Indices
    pattern_count: Floats
    bundle_start: Indices
    bundle_depth: Indices
    bundle_population: Indices
    subdivisions: Indices


class Tables(NamedTuple):
    """What all patterns share. `forward` has a third index for the occasion that it leads to.

    `normaliser` is A_form at `points`, which without covariates are the grid.
    """

    points: np.ndarray
    constant: np.ndarray
    statistic: np.ndarray
    normaliser: np.ndarray
    forward: np.ndarray
    backward: np.ndarray
    by_rho: np.ndarray
    prior: np.ndarray


class Chain(NamedTuple):
    """One bundle's rows: first the earlier occasions, then each pattern's last.

    With a short questionnaire the same rows recur in many bundles. `memo` then keeps each row's
    likelihood, followed by its window and peak. `tap` and `weights` hold each occasion's stencil
    for the first node.
    """

    row: np.ndarray
    low: np.ndarray
    high: np.ndarray
    log_peak: np.ndarray
    likelihood: np.ndarray
    predicted: np.ndarray
    filtered: np.ndarray
    norm: np.ndarray
    statistic: np.ndarray
    tap: np.ndarray
    weights: np.ndarray
    memo: np.ndarray


@routine
def new_chain(data: Patterns, times: int) -> Chain:
    rows, nodes = times, len(data.grid)
    for bundle in range(len(data.bundle_start) - 1):
        rows = max(rows, times + int(data.bundle_start[bundle + 1] - data.bundle_start[bundle]))
    index, value = np.zeros((4, rows), np.int64), np.zeros((3, rows))
    recur = data.subdivisions[0] == 1 and len(data.row_form) * nodes < _MEMO
    return Chain(
        index[0], index[1], index[2], value[0], np.zeros((rows, nodes)),
        np.zeros((times, nodes)), np.zeros((times, nodes)), value[1], value[2],
        index[3], np.zeros((times, 2, TAPS)), np.zeros((len(data.row_form) * recur, nodes + 3)),
    )  # fmt: skip


@routine
def _points(shift: np.ndarray, data: Patterns) -> np.ndarray:
    grid, parts, farthest = data.grid, np.int64(data.subdivisions[0]), 0.0
    step, tables = (grid[1] - grid[0]) / parts, len(data.curve_version) + len(data.form_start)
    reach = min(max(_ROOM / tables * step / 2, _NEAR), _FAR)
    for value in shift:
        if farthest < abs(value) <= reach:
            farthest = abs(value)
    margin = int(farthest / step) + TAPS if parts > 1 else 0
    points = np.zeros((len(grid) - 1) * parts + 1 + 2 * margin)
    for j in range(len(points)):
        points[j] = grid[0] + (j - margin) * step if parts > 1 else grid[j]
    return points


@routine
def tabulate(
    alpha: np.ndarray,
    eta: np.ndarray,
    location: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    rho: np.ndarray,
    data: Patterns,
) -> Tables:
    grid, nodes, curves = data.grid, len(data.grid), len(data.curve_version)
    by_answer = np.zeros((2, np.int64(data.curve_answer[curves])))
    points, work = _points(shift, data), workspace(len(eta))
    by_curve, line = np.zeros((curves, len(points))), np.zeros((2, len(points)))
    for c in range(curves):
        v, cell = np.int64(data.curve_version[c]), data.curve_cell[c]
        own = eta[data.threshold_start[v] + v : data.threshold_start[v + 1] + v + 1]
        for k in range(len(own)):
            by_answer[0, data.curve_answer[c] + k] = alpha[v] * k * location[cell] + own[k]
            by_answer[1, data.curve_answer[c] + k] = alpha[v] * k * scale[cell]
        for j in range(len(points)):
            line[0, j] = location[cell] + scale[cell] * points[j]
        normalise(alpha[v], own, line[0], by_curve[c], line[1], own[:0], own[:0], work)
    by_form = np.zeros((len(data.form_start) - 1, len(points)))
    for form in range(len(by_form)):
        for entry in span(data.form_start[form], data.form_start[form + 1]):
            add_to(by_form[form], by_curve[data.form_curve[entry]])
    steps = np.empty((3 * len(rho) + 1, nodes, nodes if len(rho) else 1))
    forward, backward, by_rho = steps[: len(rho)], steps[len(rho) :], steps[2 * len(rho) :]
    for t in range(len(rho)):
        # The grid is symmetric, so the second half of each matrix mirrors the first.
        for i in range(nodes // 2):
            _conditional(grid, grid[i], rho[t], forward[t, i], by_rho[t, i])
            for j in span(0, nodes):
                x, y = np.uintp(nodes - 1 - i), np.uintp(nodes - 1) - j
                backward[t, j, i] = backward[t, y, x] = forward[t, x, y] = forward[t, i, j]
                by_rho[t, x, y] = by_rho[t, i, j]
    _conditional(grid, 0.0, 0.0, line[0], line[1])
    prior = line[0, :nodes]
    return Tables(points, by_answer[0], by_answer[1], by_form, forward, backward, by_rho, prior)


@loop
def add_to(total: np.ndarray, part: np.ndarray) -> None:
    for q in range(len(total)):
        total[q] += part[q]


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
    """out[start:stop] = source[low:high] @ matrix[low:high, start:stop]"""
    for j in span(start, stop):
        out[j] = 0.0
    for i in range(low, high, VECTOR):
        a, b, c, d = source[i], source[i + 1], source[i + 2], source[i + 3]
        p, q, r, s = matrix[i], matrix[i + 1], matrix[i + 2], matrix[i + 3]
        for j in span(start, stop):
            out[j] += a * p[j] + b * q[j] + c * r[j] + d * s[j]


@inline
def _window(
    statistic: float, grid: np.ndarray, normaliser: np.ndarray, parts: int
) -> tuple[int, int, int]:
    """The first node where a row's own posterior matters, its peak, and the end."""

    def height(node: int) -> float:
        q = np.uintp(node)
        return (statistic - 0.5 * grid[q]) * grid[q] - normaliser[q * np.uintp(parts)]

    peak, size = 0, len(grid) - 1
    while size > 1:
        half = size // 2
        peak, size = peak + half * (height(peak + half) > height(peak + half - 1)), size - half
    floor = height(peak) - 0.5 * grid[0] ** 2
    low = peak - peak % VECTOR
    high = low + VECTOR
    while low > 0 and height(low - 1) > floor:
        low -= VECTOR
    while high < len(grid) and height(high) > floor:
        high += VECTOR
    return low, peak, high


@inline
def _weigh_row(
    slot: int, t: int, shift: float, tables: Tables, data: Patterns, chain: Chain
) -> None:
    """A row's likelihood relative to its peak, on its window."""
    row, grid, nodes = chain.row[slot], data.grid, len(data.grid)
    likelihood, shared = chain.likelihood[slot], len(chain.memo) > 0
    if shared and chain.memo[row, nodes + 1]:
        memo = chain.memo[row]
        low, high = int(memo[nodes]), int(memo[nodes + 1])
        _copy(memo, likelihood, low, high)
        chain.low[slot], chain.high[slot], chain.log_peak[slot] = low, high, memo[nodes + 2]
        return
    constant, statistic = 0.0, 0.0
    for entry in span(data.row_start[row], data.row_start[row + 1]):
        constant += tables.constant[data.row_answer[entry]]
        statistic += tables.statistic[data.row_answer[entry]]
    normaliser, parts = tables.normaliser[data.row_form[row]], np.int64(data.subdivisions[0])
    nearby = normaliser[chain.tap[t] + BEFORE :] if parts > 1 else normaliser
    low, peak, high = _window(statistic, grid, nearby, parts)
    top = statistic * grid[peak] - nearby[peak * parts]
    if parts > 1:
        for node in range(low, high):
            likelihood[node] = read(normaliser, chain.tap[t] + node * parts, chain.weights[t, 0])
        normaliser = likelihood
    for q in span(low, high):
        likelihood[q] = exp(statistic * grid[q] - normaliser[q] - top)
    chain.low[slot], chain.high[slot], chain.statistic[slot] = low, high, statistic
    chain.log_peak[slot] = constant + statistic * shift + top
    if shared:
        memo = chain.memo[row]
        _copy(likelihood, memo, low, high)
        memo[nodes], memo[nodes + 1], memo[nodes + 2] = low, high, chain.log_peak[slot]


@inline
def _copy(source: np.ndarray, target: np.ndarray, low: int, high: int) -> None:
    for q in span(low, high):
        target[q] = source[q]


@inline
def run_forward(
    bundle: int, shift: np.ndarray, rho: np.ndarray, tables: Tables, data: Patterns, chain: Chain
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
        chain.row[slot] = data.pattern_row[(first + slot - t) * (len(rho) + 1) + t]
        _weigh_row(slot, t, shift[t], tables, data, chain)
        if slot >= last:
            start, stop = min(start, chain.low[slot]), max(stop, chain.high[slot])
    chain.low[slots], chain.high[slots] = start, stop

    for slot in range(slots):
        t, low, high = min(slot, last), chain.low[slot], chain.high[slot]
        predicted, likelihood = chain.predicted[t] if t else tables.prior, chain.likelihood[slot]
        if 0 < slot <= last:
            wide = slots if slot == last else slot
            propagate(
                chain.filtered[t - 1], chain.low[t - 1], chain.high[t - 1], tables.forward[t - 1],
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
