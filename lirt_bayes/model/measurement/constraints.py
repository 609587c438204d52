"""Which slopes and thresholds are free, shared or known."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lirt_bayes.data.responses import Responses
from lirt_bayes.data.scales import item_position
from lirt_bayes.errors import InputError
from lirt_bayes.model.linear import Matrix, block_diagonal, indicator, null_basis, starts, zero_sum
from lirt_bayes.model.measurement.kinds import Owners, item_traits
from lirt_bayes.model.measurement.versions import Versions
from lirt_bayes.spec.models import Spec

# The width that MML leaves an unused graded category, so that a new person can still give it.
_SLIVER = 1e-9


class ThresholdMaps(NamedTuple):
    """thresholds = own @ free + steps @ free steps + gaps @ positive gaps + known

    `gap_below` numbers the gap between each threshold and the one before it, or is -1.
    """

    own: Matrix
    steps: Matrix
    gaps: Matrix
    known: np.ndarray
    gap_below: np.ndarray


def slope_maps(
    spec: Spec, data: Responses, versions: Versions, owner: np.ndarray, idle: np.ndarray
) -> tuple[Matrix, np.ndarray]:
    slope = np.unique(owner, return_inverse=True)[1]
    value = np.full(slope.max() + 1, np.nan)
    for version, given in known_values(spec, "discrimination", data, versions).items():
        if len(given) != 1 or given[0] <= 0:
            raise InputError(f"A known discrimination must be one positive number, not {given}.")
        if value[slope[version]] not in given and not np.isnan(value[slope[version]]):
            raise InputError("Items that share a slope have different known ones. Free them.")
        value[slope[version]] = given[0]
    free = np.isnan(value) & (np.bincount(slope, ~idle) > 0)
    to_versions = indicator(slope, len(value))[:, free]
    if spec.balances("discrimination") and not spec.scale_is_known:
        trait = item_traits(spec, data)[versions.item]
        counted = (trait == np.unique(trait)[:, None]) & versions.baseline & ~idle
        to_versions = to_versions @ null_basis(counted @ to_versions)
    return to_versions, np.log(np.nan_to_num(value, nan=1.0))[slope]


def known_thresholds(
    spec: Spec, data: Responses, versions: Versions, owners: Owners, ordered: np.ndarray
) -> dict[int, np.ndarray]:
    """By version, with those that have all their thresholds from a known one."""
    known = known_values(spec, "threshold", data, versions)
    for v, given in known.items():
        item, count = data.items[versions.item[v]], data.max_score[versions.item[v]]
        if len(given) != count:
            raise InputError(f"'{item}' has {count} thresholds, but 'known' gives {len(given)}.")
        if ordered[v] and (np.diff(given) <= 0).any():
            raise InputError(f"The known thresholds of the graded '{item}' must rise, not {given}.")
    alike = np.isin(owners.level, list(known)) & (owners.shape == owners.shape[owners.level])
    return {int(v): known[owners.level[v]] for v in np.flatnonzero(alike)}


def threshold_maps(
    data: Responses,
    versions: Versions,
    owners: Owners,
    ordered: np.ndarray,
    known: dict[int, np.ndarray],
    aside: np.ndarray,
    closed: np.ndarray,
) -> ThresholdMaps:
    """`aside` marks thresholds, and `closed` those with no room below them.

    A GPCM's thresholds are free one by one, unless their level or their shape is shared apart.
    Its level is then their mean. That of an `ordered` version is its middle threshold.
    """
    max_score = data.max_score[versions.item]
    start, version = starts(max_score), np.repeat(np.arange(len(max_score)), max_score)
    step = np.arange(len(version)) - start[version]
    apart = np.isin(owners.shape, owners.shape[owners.level != owners.shape])
    apart = np.isin(versions.item, versions.item[apart]) | ordered
    held = np.isin(owners.level, list(known))[version]

    coordinate = start[owners.level[version]] + step * ~apart[version]
    coordinate = np.where(held | aside, -1, coordinate)
    own = indicator(coordinate, len(version))[:, np.unique(coordinate[coordinate >= 0])]

    value, gap_below = np.zeros(len(version)), np.full(len(version), -1)
    place, steps, gaps = np.full(len(version), -1), list[Matrix](), list[Matrix]()
    for owner in np.unique(owners.shape[apart]):
        members = np.flatnonzero(owners.shape == owner)
        rows = start[members, None] + np.arange(max_score[owner])
        used = np.flatnonzero(~aside[rows].all(0))
        shapes = [known[v] - _level(known[v], ordered[v]) for v in members.tolist() if v in known]
        basis = np.zeros((max_score[owner], 0))
        if shapes:
            value[rows] = _agreed(np.array(shapes))
        elif ordered[owner] and len(used):
            # A gap moves the thresholds on its far side from the middle one.
            above = np.arange(max_score[owner])[:, None] >= used[1:]
            basis, shut = (
                1.0 * above - above[used[len(used) // 2]],
                closed[rows[:, used[1:]]].all(0),
            )
            value[rows], basis = _SLIVER * basis[:, shut].sum(1), basis[:, ~shut]
            earlier = sum(block.shape[1] for block in gaps)
            gap_below[rows[:, used[1:][~shut]]] = earlier + np.arange(basis.shape[1])
        elif len(used):
            basis = np.eye(max_score[owner])[:, used] @ zero_sum(len(used))
        place[rows] = sum(block.shape[0] for block in gaps) + np.arange(max_score[owner])
        steps.append(sparse.csr_array(basis[:, : 0 if ordered[owner] else None]))
        gaps.append(sparse.csr_array(basis[:, : None if ordered[owner] else 0]))
    for v in np.flatnonzero(np.isin(owners.level, list(known))).tolist():
        own_rows, level = slice(start[v], start[v + 1]), _level(known[owners.level[v]], ordered[v])
        value[own_rows] = known[v] if v in known else value[own_rows] + level
    spread = indicator(np.where(aside, -1, place), int(place.max()) + 1)
    return ThresholdMaps(
        own, spread @ block_diagonal(steps), spread @ block_diagonal(gaps), value, gap_below
    )


def _level(thresholds: np.ndarray, ordered: bool) -> float:
    return float(thresholds[len(thresholds) // 2] if ordered else thresholds.mean())


def _agreed(shapes: np.ndarray) -> np.ndarray:
    if np.ptp(shapes, axis=0).max() > 0.01:
        raise InputError('The known thresholds do not share their steps. Use steps = "item".')
    return shapes.mean(0)


def known_values(
    spec: Spec, name: str, data: Responses, versions: Versions
) -> dict[int, np.ndarray]:
    """Known values by version. They hold an item's baseline version only."""
    by_item = {
        item_position(k, data.items, "known"): v for k, v in spec.known.get(name, {}).items()
    }
    baseline = {versions.item[v]: int(v) for v in np.flatnonzero(versions.baseline)}
    return {baseline[item]: np.array(v) for item, v in by_item.items() if item in baseline}
