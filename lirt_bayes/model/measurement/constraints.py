"""Which slopes and thresholds are free, shared or known."""

import numpy as np
import pandas as pd
from scipy import sparse

from lirt_bayes.data.responses import Responses
from lirt_bayes.data.scales import item_position
from lirt_bayes.errors import InputError, listing
from lirt_bayes.model.linear import Matrix, indicator, null_basis, zero_sum
from lirt_bayes.model.measurement.versions import Versions
from lirt_bayes.spec.models import Spec


def slope_maps(
    spec: Spec, data: Responses, versions: Versions, idle: np.ndarray
) -> tuple[Matrix, np.ndarray]:
    own = np.full(len(versions), spec.discrimination == "free")
    if isinstance(spec.discrimination, tuple):
        listed = [item_position(name, data.items, "discrimination") for name in spec.discrimination]
        own = np.isin(versions.item, listed)
    slope = pd.factorize(np.where(own, np.arange(len(versions)), -1))[0]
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
        to_versions = to_versions @ null_basis(((versions.baseline & ~idle) @ to_versions)[None])
    return to_versions, np.log(np.nan_to_num(value, nan=1.0))[slope]


def threshold_maps(
    spec: Spec, data: Responses, versions: Versions, known: dict[int, np.ndarray], aside: np.ndarray
) -> tuple[Matrix, Matrix, np.ndarray]:
    max_score = data.max_score[versions.item]
    version = np.repeat(np.arange(len(max_score)), max_score)
    value, held = np.zeros(len(version)), np.isin(version, list(known))
    for v, given in known.items():
        if len(given) != max_score[v]:
            item = data.items[versions.item[v]]
            raise InputError(
                f"'{item}' has {max_score[v]} thresholds, but 'known' gives {len(given)}."
            )
        value[version == v] = given
    no_steps = sparse.csr_array((len(version), 0))
    if spec.steps == "item":
        return sparse.eye_array(len(version), format="csr")[:, ~held & ~aside], no_steps, value
    if len(set(max_score)) > 1:
        sizes = (f"{item} {m + 1}" for item, m in zip(data.items, data.max_score, strict=True))
        raise InputError(
            f"Shared steps need equal category counts, but the items have: {listing(sizes)}. "
            "Declare the same 'categories' for all, or use steps = \"item\"."
        )
    difficulty = indicator(np.where(held | aside, -1, version), len(max_score))
    difficulty = difficulty[:, difficulty.sum(0) > 0]
    if not known:
        step = np.where(aside, -1, np.arange(len(version)) % max_score[0])
        in_use = indicator(step, max_score[0])[:, np.unique(step[~aside])]
        return difficulty, in_use @ zero_sum(in_use.shape[1]), value
    steps = np.array([given - given.mean() for given in known.values()])
    if np.ptp(steps, axis=0).max() > 0.01:
        raise InputError('The known thresholds do not share their steps. Use steps = "item".')
    return difficulty, no_steps, np.where(held, value, np.tile(steps.mean(0), len(max_score)))


def known_values(
    spec: Spec, name: str, data: Responses, versions: Versions
) -> dict[int, np.ndarray]:
    """Known values by version. They hold an item's baseline version only."""
    by_item = {
        item_position(k, data.items, "known"): v for k, v in spec.known.get(name, {}).items()
    }
    baseline = {versions.item[v]: int(v) for v in np.flatnonzero(versions.baseline)}
    return {baseline[item]: np.array(v) for item, v in by_item.items() if item in baseline}
