"""What the sums over the grid work on.

The grid is in standard units z. A *curve* is a version in one *cell* (an occasion, group and
rater), where L = location + scale * z. A *row* is the answers that someone gave at one occasion,
and its *form* is the curves answered. A *pattern* is a person's rows, up to the last occasion
attended. Patterns that differ only in that last row form a *bundle*, and share the work of the
earlier occasions. A graded answer is a curve and a form by itself, which its row has as one *more*.
"""

from typing import NamedTuple

import numpy as np

from lirt_bayes.backend.arrays import Floats, Indices
from lirt_bayes.backend.jit import routine
from lirt_bayes.routes.grid.kernel.between import TAPS

# Grid sizes and windows are multiples of this, which fills vector registers.
VECTOR = 4
# Numbers that stay in the processor's cache; beyond that, computing a row again is as quick.
_MEMO = 50_000


class Patterns(NamedTuple):
    """`weight` is by pattern, and counts its persons."""

    grid: Floats
    kind: Indices
    threshold_start: Indices
    curve_version: Indices
    curve_score: Indices
    curve_cell: Indices
    curve_answer: Indices
    form_start: Indices
    form_curve: Indices
    row_start: Indices
    row_answer: Indices
    row_form: Indices
    more_start: Indices
    more_form: Indices
    pattern_row: Indices
    weight: Floats
    floor_code: Indices
    bundle_start: Indices
    bundle_depth: Indices
    bundle_population: Indices
    subdivisions: Indices


class Tables(NamedTuple):
    """What all rows share, at `points`. Without covariates those are the grid."""

    points: np.ndarray
    constant: np.ndarray
    statistic: np.ndarray
    normaliser: np.ndarray


class Steps(NamedTuple):
    """The nodes' weights at the first occasion, and by occasion given a node at the one before."""

    forward: np.ndarray
    backward: np.ndarray
    by_rho: np.ndarray
    prior: np.ndarray


class Chain(NamedTuple):
    """One bundle's rows: first the earlier occasions, then each pattern's last.

    With a short questionnaire the same rows recur in many bundles. `memo` then keeps each row's
    likelihood, followed by its window and peak. `tap` and `weights` hold each occasion's stencil
    for the first node. `summed` has the normaliser of each row with more forms, and a spare row.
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
    summed: np.ndarray


@routine
def new_chain(data: Patterns, times: int, points: int) -> Chain:
    rows, nodes = times, len(data.grid)
    for bundle in range(len(data.bundle_start) - 1):
        rows = max(rows, times + int(data.bundle_start[bundle + 1] - data.bundle_start[bundle]))
    index, value = np.zeros((4, rows), np.int64), np.zeros((3, rows))
    recur = data.subdivisions[0] == 1 and len(data.row_form) * nodes < _MEMO
    return Chain(
        index[0], index[1], index[2], value[0], np.zeros((rows, nodes)),
        np.zeros((times, nodes)), np.zeros((times, nodes)), value[1], value[2],
        index[3], np.zeros((times, 2, TAPS)), np.zeros((len(data.row_form) * recur, nodes + 3)),
        np.zeros((rows + 1, points if len(data.more_form) else 0)),
    )  # fmt: skip
