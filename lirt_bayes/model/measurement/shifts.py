"""Sparse invariance: the shifts of every item by occasion and by group."""

import numpy as np
from scipy import sparse

from lirt_bayes.backend.arrays import Map
from lirt_bayes.model.free import Free, Role
from lirt_bayes.model.linear import indicator
from lirt_bayes.model.measurement.graph import Shifts
from lirt_bayes.model.measurement.items import Items
from lirt_bayes.model.terms.columns import crossed
from lirt_bayes.model.transforms import ByPosteriorSD


def shift_graph(items: Items, slope: float) -> Shifts:
    """A version has its occasion's shift plus its group's. Both are 0 at the item's baseline."""
    spec, (item, time, _, group) = items.spec, items.versions.keys
    baseline, each = np.searchsorted(item, item), []
    for key in (time, group):
        shifted = (key != key[baseline]) & bool(spec.invariance)
        level, example = crossed([item, np.where(shifted, key, -1)])
        each.append(indicator(level, len(example)))
    members = sparse.hstack(each, format="csr")
    answers = members.T @ np.bincount(items.versions.of_response, minlength=len(item))

    count = members.shape[1]
    moves = np.array([spec.varies != "slope", spec.varies != "difficulty"]) & (count > 0)
    moves[1] &= spec.discrimination != "common"
    of_slope = np.repeat([False, True], count * moves)
    both = sparse.hstack([members[:, :0], *[members] * moves.sum()], format="csr")
    # Roughly what an answer says of either. Only speed depends on it.
    information = np.tile(answers, moves.sum()) * np.where(of_slope, 0.1, 0.2 * slope**2)
    first, second = (
        Free.of(spec, name, np.full(int(wanted), np.log(0.05)))
        for name, wanted in zip(("shift_scale", "slope_shift_scale"), moves, strict=True)
    )
    return Shifts(
        scales=(first, second),
        local=Free("shift_local", np.zeros(len(of_slope)), Role.OUTLIER),
        free=Free("shift", np.zeros(len(of_slope)), Role.POOLED),
        scale_of_shift=Map.choosing(of_slope * moves[0] * 1),
        transform=ByPosteriorSD.of(information.astype(float)),
        to_log_slopes=Map.of(_only(both, of_slope)),
        to_thresholds=Map.of(_only(both, ~of_slope)[items.threshold_version]),
    )


def _only(matrix: sparse.csr_array, columns: np.ndarray) -> sparse.csr_array:
    return matrix @ indicator(np.where(columns, np.arange(len(columns)), -1), len(columns))
