"""The log-likelihood of the many parts that share a form, at a cost that its items do not raise.

    log P(answers) = statistic * L + constant - A_form(L)

A_form is tabulated over the parts' locations, and read by Lagrange's polynomial of degree 5. The
gradient is that of what is read.
"""

import numpy as np

from lirt_bayes.backend.jit import loop, routine, span
from lirt_bayes.items.curves_compiled import intercepts, pull_intercepts, workspace
from lirt_bayes.items.gpcm_compiled import gpcm_normaliser
from lirt_bayes.items.inputs_compiled import Answers, Forms

_TAPS, _BEFORE = 6, 2
# Row k holds, for each point, its weight in the coefficient of the k-th power.
_WEIGHTS = np.linalg.inv(np.vander(np.arange(_TAPS, dtype=float) - _BEFORE, increasing=True))
# In logits of the steepest item, over the root of its highest score. A part errs by under 1e-7.
_STEP = 0.15
_MOST_POINTS = 200_000


@routine
def answer_forms(
    alpha: np.ndarray,
    beta: np.ndarray,
    location: np.ndarray,
    weight: np.ndarray,
    answers: Answers,
    data: Forms,
    d_alpha: np.ndarray,
    d_beta: np.ndarray,
    d_location: np.ndarray,
) -> float:
    """The weighted sum, whose gradient is added to the last three."""
    first = answers.threshold_start
    eta = intercepts(alpha, beta, answers.kind, first)
    # By row: its statistic, and its parts' summed weight and weighted location.
    rows, d_eta = np.zeros((len(data.row_start) - 1, 3)), np.zeros(len(eta))
    for row in range(len(rows)):
        for entry in span(data.row_start[row], data.row_start[row + 1]):
            rows[row, 0] += alpha[data.row_version[entry]] * data.row_score[entry]
    total, work = 0.0, workspace(len(eta))
    for form in range(len(data.form_start) - 1):
        versions = data.form_version[data.form_start[form] : data.form_start[form + 1]]
        own = slice(data.part_start[form], data.part_start[form + 1])
        low, high, step = _extent(alpha, first, versions, location, data.part[own])
        if not high - low < _MOST_POINTS:
            return np.nan
        lines, cells = (
            np.zeros((5, int(high - low) + _TAPS)),
            np.zeros((2, int(high - low) + 1, _TAPS)),
        )
        for j in range(lines.shape[1]):
            lines[0, j] = step * (low + j - _BEFORE)
        _tabulate(alpha, eta, first, versions, lines, cells[0], work)
        total += _read(
            location, weight, data.part[own], data.part_row[own], low, step, rows, cells, d_location
        )
        _pull_table(alpha, eta, first, versions, lines, cells[1], work, d_alpha, d_eta)
    for row in range(len(rows)):
        for entry in span(data.row_start[row], data.row_start[row + 1]):
            v, score = data.row_version[entry], data.row_score[entry]
            total += rows[row, 1] * eta[first[v] + v + score]
            d_eta[first[v] + v + score] += rows[row, 1]
            d_alpha[v] += rows[row, 2] * score
    pull_intercepts(alpha, beta, answers.kind, first, d_eta, d_alpha, d_beta)
    return total


@loop
def _extent(
    alpha: np.ndarray,
    first: np.ndarray,
    versions: np.ndarray,
    location: np.ndarray,
    parts: np.ndarray,
) -> tuple[float, float, float]:
    """The first and the last cell that a part lies in, and the cells' width."""
    steepest, low, high, any_nan = 1e-6, np.inf, -np.inf, 0.0
    for v in versions:
        steepest = max(steepest, alpha[v] * np.sqrt(first[v + 1] - first[v]))
    for c in parts:
        low, high, any_nan = min(low, location[c]), max(high, location[c]), any_nan + location[c]
    step = _STEP / steepest
    return np.floor(low / step) - 1, np.floor(high / step) + 1 + 0 * any_nan, step


@loop
def _tabulate(
    alpha: np.ndarray,
    eta: np.ndarray,
    first: np.ndarray,
    versions: np.ndarray,
    lines: np.ndarray,
    cells: np.ndarray,
    work: np.ndarray,
) -> None:
    """Each cell's polynomial, from A_form at the points in the first of the `lines`."""
    for v in versions:
        own = eta[first[v] + v : first[v + 1] + v + 1]
        gpcm_normaliser(alpha[v], own, lines[0], lines[1], lines[2], own[:0], own[:0], work)
        for j in range(lines.shape[1]):
            lines[3, j] += lines[1, j]
    for cell in range(len(cells)):
        for power in range(_TAPS):
            for tap in range(_TAPS):
                cells[cell, power] += _WEIGHTS[power, tap] * lines[3, cell + tap]


@loop
def _read(
    location: np.ndarray,
    weight: np.ndarray,
    parts: np.ndarray,
    part_row: np.ndarray,
    low: float,
    step: float,
    rows: np.ndarray,
    cells: np.ndarray,
    d_location: np.ndarray,
) -> float:
    """The first of the `cells` has the polynomials, and the second gets their gradient."""
    total, inverse = 0.0, 1 / step
    for j in span(0, len(parts)):
        c, row = parts[j], part_row[j]
        at, share = location[c], weight[c]
        whole = np.floor(at * inverse)
        cell, rest = np.uintp(whole - low), at * inverse - whole
        value, rise, term = cells[0, cell, _TAPS - 1], 0.0, share
        for power in range(_TAPS - 2, -1, -1):
            value, rise = value * rest + cells[0, cell, power], rise * rest + value
        for power in range(_TAPS):
            cells[1, cell, power] -= term
            term *= rest
        total += share * (rows[row, 0] * at - value)
        d_location[c] += share * (rows[row, 0] - rise * inverse)
        rows[row, 1] += share
        rows[row, 2] += share * at
    return total


@loop
def _pull_table(
    alpha: np.ndarray,
    eta: np.ndarray,
    first: np.ndarray,
    versions: np.ndarray,
    lines: np.ndarray,
    d_cells: np.ndarray,
    work: np.ndarray,
    d_alpha: np.ndarray,
    d_eta: np.ndarray,
) -> None:
    """`_tabulate` in reverse."""
    for cell in range(len(d_cells)):
        for power in range(_TAPS):
            for tap in range(_TAPS):
                lines[4, cell + tap] += _WEIGHTS[power, tap] * d_cells[cell, power]
    for v in versions:
        own = slice(first[v] + v, first[v + 1] + v + 1)
        gpcm_normaliser(
            alpha[v], eta[own], lines[0], lines[1], lines[2], lines[4], d_eta[own], work
        )
        for j in range(lines.shape[1]):
            d_alpha[v] += lines[4, j] * lines[2, j] * lines[0, j]
