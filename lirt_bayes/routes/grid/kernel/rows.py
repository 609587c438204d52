"""The likelihood of one occasion's answers at the nodes, and its gradient.

A row's log-likelihood is

    constant + statistic * z - A_form(z) - the A(z) of any more forms,

which is concave, so only a window around its peak matters.

Covariates move a person's mean by `shift` standard units, so that person's rows are read at
z + shift. A_form is then tabulated at `subdivisions` points to a node, and interpolated. Moving the
normal density instead would be cheaper, but overflows as a correlation nears 1.
"""

import numpy as np

from lirt_bayes.backend.jit import exp, inline, loop, routine, span, spliced
from lirt_bayes.items.curves_compiled import intercepts, normalise, pull_intercepts, workspace
from lirt_bayes.routes.grid.kernel.between import BEFORE, TAPS, read, spread
from lirt_bayes.routes.grid.kernel.layout import VECTOR, Chain, Patterns, Tables

# Tables reach as far beyond the grid as shifts need: always to _NEAR SDs, and on to _FAR while they
# hold fewer than _ROOM numbers. With a shift that they do not reach, the likelihood is NaN.
_NEAR, _FAR, _ROOM = 40.0, 3000.0, 2e7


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
    beta: np.ndarray,
    location: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    data: Patterns,
) -> Tables:
    eta, curves = intercepts(alpha, beta, data.kind, data.threshold_start), len(data.curve_version)
    by_answer = np.zeros((2, np.int64(data.curve_answer[curves])))
    points, work = _points(shift, data), workspace(len(eta))
    by_curve, line = np.zeros((curves, len(points))), np.zeros((2, len(points)))
    for c in range(curves):
        v, cell = np.int64(data.curve_version[c]), data.curve_cell[c]
        own = eta[data.threshold_start[v] + v : data.threshold_start[v + 1] + v + 1]
        for k in range(np.int64(data.curve_answer[c + 1]) - np.int64(data.curve_answer[c])):
            by_answer[0, data.curve_answer[c] + k] = alpha[v] * k * location[cell] + own[k]
            by_answer[1, data.curve_answer[c] + k] = alpha[v] * k * scale[cell]
        for j in range(len(points)):
            line[0, j] = location[cell] + scale[cell] * points[j]
        normalise(
            data.kind[v], data.curve_score[c], alpha[v], own, line[0], by_curve[c], line[1],
            own[:0], own[:0], work,
        )  # fmt: skip
    by_form = np.zeros((len(data.form_start) - 1, len(points)))
    for form in range(len(by_form)):
        for entry in span(data.form_start[form], data.form_start[form + 1]):
            _add_to(by_form[form], by_curve[data.form_curve[entry]])
    return Tables(points, by_answer[0], by_answer[1], by_form)


@loop
def _add_to(total: np.ndarray, part: np.ndarray) -> None:
    for q in range(len(total)):
        total[q] += part[q]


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
def weigh_row(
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
    if len(data.more_form):
        first = chain.tap[t] if parts > 1 else 0
        stop = first + (nodes - 1) * parts + (TAPS if parts > 1 else 1)
        more = data.more_form[data.more_start[row] : data.more_start[row + 1]]
        _sum_forms(normaliser, more, tables.normaliser, first, stop, chain.summed[slot])
        normaliser = chain.summed[slot]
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


@loop
def _sum_forms(
    own: np.ndarray, more: np.ndarray, table: np.ndarray, first: int, stop: int, total: np.ndarray
) -> None:
    _copy(own, total, first, stop)
    for form in more:
        _add_to(total[first:stop], table[form, first:stop])


@loop
def _hand_out(
    held: np.ndarray, own: np.ndarray, more: np.ndarray, first: int, stop: int, table: np.ndarray
) -> None:
    """The transpose of `_sum_forms`, which leaves `held` empty."""
    _add_to(own[first:stop], held[first:stop])
    for form in more:
        _add_to(table[form, first:stop], held[first:stop])
    for q in span(first, stop):
        held[q] = 0.0


@inline
def _copy(source: np.ndarray, target: np.ndarray, low: int, high: int) -> None:
    for q in span(low, high):
        target[q] = source[q]


@spliced
def pull_row(
    slot: int,
    t: int,
    predicted: np.ndarray,
    shift: np.ndarray,
    tables: Tables,
    data: Patterns,
    chain: Chain,
    posterior: np.ndarray,
    occupancy: np.ndarray,
    moments: np.ndarray,
    d_shift: np.ndarray,
) -> None:
    """Add a row's posterior to its form's `occupancy`, and its mass and mean z to `moments`."""
    low, high, row, likelihood = (
        chain.low[slot],
        chain.high[slot],
        chain.row[slot],
        chain.likelihood[slot],
    )
    form, mass, moment = data.row_form[row], 0.0, 0.0
    parts, has_more = np.int64(data.subdivisions[0]), len(data.more_form) > 0
    target = chain.summed[-1] if has_more else occupancy[form]
    # With covariates the posterior waits in a spare row, to be spread between the points.
    held = target if parts == 1 else posterior
    for q in span(low, high):
        share = predicted[q] * likelihood[q]
        held[q] += share
        mass += share
        moment += share * data.grid[q]
    moments[row, 0] += mass
    moments[row, 1] += moment + mass * shift[t]
    if parts > 1:
        rise, normaliser = 0.0, chain.summed[slot] if has_more else tables.normaliser[form]
        for node in range(low, high):
            tap = chain.tap[t] + node * parts
            spread(target, tap, chain.weights[t, 0], posterior[node])
            rise += posterior[node] * read(normaliser, tap, chain.weights[t, 1])
            posterior[node] = 0.0
        d_shift[t] += mass * chain.statistic[slot] - rise * parts / (data.grid[1] - data.grid[0])
        low, high = chain.tap[t] + low * parts, chain.tap[t] + (high - 1) * parts + TAPS
    if has_more:
        more = data.more_form[data.more_start[row] : data.more_start[row + 1]]
        _hand_out(target, occupancy[form], more, low, high, occupancy)


@routine
def pull_tables(
    alpha: np.ndarray,
    beta: np.ndarray,
    location: np.ndarray,
    scale: np.ndarray,
    points: np.ndarray,
    data: Patterns,
    occupancy: np.ndarray,
    moments: np.ndarray,
    d_alpha: np.ndarray,
    d_beta: np.ndarray,
    d_location: np.ndarray,
    d_scale: np.ndarray,
) -> None:
    """The gradient: for every curve, its observed answers less those its posterior expects."""
    eta = intercepts(alpha, beta, data.kind, data.threshold_start)
    nodes, curves, d_eta = len(points), len(data.curve_version), np.zeros(len(eta))
    observed = np.zeros((np.int64(data.curve_answer[curves]), 2))
    for row in range(len(moments)):
        mass, moment = moments[row, 0], moments[row, 1]
        if mass != 0:
            for entry in span(data.row_start[row], data.row_start[row + 1]):
                observed[data.row_answer[entry], 0] += mass
                observed[data.row_answer[entry], 1] += moment
    by_curve, line, work = np.zeros((curves, nodes)), np.zeros((3, nodes)), workspace(len(eta))
    for form in range(len(occupancy)):
        for entry in span(data.form_start[form], data.form_start[form + 1]):
            _add_to(by_curve[data.form_curve[entry]], occupancy[form])
    for c in range(curves):
        v, cell, weight = np.int64(data.curve_version[c]), data.curve_cell[c], by_curve[c]
        start, stop = data.threshold_start[v] + v, data.threshold_start[v + 1] + v + 1
        for q in range(nodes):
            line[0, q], weight[q] = location[cell] + scale[cell] * points[q], -weight[q]
        normalise(
            data.kind[v], data.curve_score[c], alpha[v], eta[start:stop], line[0], line[1], line[2],
            weight, d_eta[start:stop], work,
        )  # fmt: skip
        surplus, moment = 0.0, 0.0
        for q in range(nodes):
            surplus += weight[q] * line[2, q]
            moment += weight[q] * line[2, q] * points[q]
        for k in range(np.int64(data.curve_answer[c + 1]) - np.int64(data.curve_answer[c])):
            d_eta[start + k] += observed[data.curve_answer[c] + k, 0]
            surplus += k * observed[data.curve_answer[c] + k, 0]
            moment += k * observed[data.curve_answer[c] + k, 1]
        d_alpha[v] += location[cell] * surplus + scale[cell] * moment
        d_location[cell] += alpha[v] * surplus
        d_scale[cell] += alpha[v] * moment
    pull_intercepts(alpha, beta, data.kind, data.threshold_start, d_eta, d_alpha, d_beta)
