"""Which slopes and thresholds are free, shared or known."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from lirt_bayes.data.responses import Responses
from lirt_bayes.data.scales import item_position
from lirt_bayes.design.labels import label_table
from lirt_bayes.design.linear import Matrix, indicator, null_basis, zero_sum
from lirt_bayes.design.versions import Versions
from lirt_bayes.errors import InputError, listing
from lirt_bayes.spec.models import GMFML, Spec


@dataclass(frozen=True)
class Items:
    """The measurement parameters of every version, as maps from free coordinates.

    log slopes = slope_map @ free + known_log_slope
    thresholds = threshold_map @ free + step_map @ shared steps + known_threshold

    Thresholds lie in one vector, version after version. `held` marks versions with known ones.
    """

    versions: Versions
    top: np.ndarray
    counts: np.ndarray
    slope_map: Matrix
    known_log_slope: np.ndarray
    threshold_map: Matrix
    step_map: Matrix
    known_threshold: np.ndarray
    held: np.ndarray
    threshold_labels: pd.DataFrame

    @cached_property
    def first(self) -> np.ndarray:
        """Where each version's thresholds start, and where the last one's end."""
        return starts(self.top)

    @cached_property
    def threshold_version(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.top)), self.top)

    @cached_property
    def fixed_slope(self) -> np.ndarray:
        """Marks the versions whose slope has no free coordinate."""
        return self.slope_map.count_nonzero(axis=1) == 0

    def same_steps(self, first: np.ndarray) -> np.ndarray:
        """Each threshold's counterpart, given where each version's counterparts start."""
        return (first - self.first[:-1])[self.threshold_version] + np.arange(self.first[-1])

    @cached_property
    def threshold_support(self) -> np.ndarray:
        """The responses in the rarer of each threshold's two categories, plus one."""
        below = np.arange(len(self.threshold_version)) + self.threshold_version
        return np.minimum(self.counts[below], self.counts[below + 1]) + 1

    @cached_property
    def threshold_owner(self) -> np.ndarray:
        """The version that each free coordinate of `threshold_map` belongs to."""
        members = self.threshold_map.tocsc()
        return self.threshold_version[members.indices[members.indptr[:-1]]]

    @cached_property
    def difficulty_map(self) -> Matrix:
        """Averages each version's thresholds."""
        members = indicator(self.threshold_version, len(self.top)).T
        return sparse.csr_array(sparse.diags_array(1 / self.top) @ members)

    def category_counts(self, version: int) -> np.ndarray:
        return self.counts[self.first[version] + version : self.first[version + 1] + version + 1]


def starts(sizes: np.ndarray) -> np.ndarray:
    """Where consecutive runs of these sizes start, followed by where the last one ends."""
    return np.append(0, np.cumsum(sizes)).astype(np.int64)


def threshold_labels(versions: Versions, data: Responses) -> pd.DataFrame:
    scales = [data.categories[item] for item in versions.item]
    steps = label_table(
        step=(k for scale in scales for k in range(1, len(scale))),
        between=(f"{s[k - 1]} to {s[k]}" for s in scales for k in range(1, len(s))),
    )
    repeated = versions.labels.loc[versions.labels.index.repeat(data.top[versions.item])]
    return repeated.reset_index(drop=True).join(steps)


def category_counts(versions: Versions, data: Responses) -> np.ndarray:
    """How often each category of each version was used, version after version."""
    first = starts(data.top[versions.item] + 1)
    return np.bincount(first[versions.of_response] + data.score, minlength=first[-1])


def item_design(spec: Spec, data: Responses, versions: Versions) -> Items:
    top = data.top[versions.item]
    known = _known(spec, "threshold", data, versions)
    return Items(
        versions,
        top,
        category_counts(versions, data),
        *_slopes(spec, data, versions),
        *_thresholds(spec, data, versions, known),
        np.isin(np.arange(len(top)), list(known)),
        threshold_labels(versions, data),
    )


def _slopes(spec: Spec, data: Responses, versions: Versions) -> tuple[Matrix, np.ndarray]:
    own = np.full(len(versions), spec.discrimination == "free")
    if isinstance(spec.discrimination, tuple):
        listed = [item_position(name, data.items, "discrimination") for name in spec.discrimination]
        own = np.isin(versions.item, listed)
    slope = pd.factorize(np.where(own, np.arange(len(versions)), -1))[0]
    value = np.full(slope.max() + 1, np.nan)
    for version, given in _known(spec, "discrimination", data, versions).items():
        if len(given) != 1 or given[0] <= 0:
            raise InputError(f"A known discrimination must be one positive number, not {given}.")
        if value[slope[version]] not in given and not np.isnan(value[slope[version]]):
            raise InputError("Items that share a slope have different known ones. Free them.")
        value[slope[version]] = given[0]
    free = np.isnan(value)
    to_versions = indicator(slope, len(value))[:, free]
    if isinstance(spec, GMFML) and not spec.scale_is_known:
        to_versions = to_versions @ null_basis((versions.baseline @ to_versions)[None])
    return to_versions, np.log(np.nan_to_num(value, nan=1.0))[slope]


def _thresholds(
    spec: Spec, data: Responses, versions: Versions, known: dict[int, np.ndarray]
) -> tuple[Matrix, Matrix, np.ndarray]:
    top = data.top[versions.item]
    version = np.repeat(np.arange(len(top)), top)
    value, held = np.zeros(len(version)), np.isin(version, list(known))
    for v, given in known.items():
        if len(given) != top[v]:
            item = data.items[versions.item[v]]
            raise InputError(f"'{item}' has {top[v]} thresholds, but 'known' gives {len(given)}.")
        value[version == v] = given
    no_steps = sparse.csr_array((len(version), 0))
    if spec.steps == "item":
        return sparse.eye_array(len(version), format="csr")[:, ~held], no_steps, value
    if len(set(top)) > 1:
        sizes = (f"{item} {m + 1}" for item, m in zip(data.items, data.top, strict=True))
        raise InputError(
            f"Shared steps need equal category counts, but the items have: {listing(sizes)}. "
            "Declare the same 'categories' for all, or use steps = \"item\"."
        )
    difficulty = indicator(version, len(top))[:, ~np.isin(np.arange(len(top)), list(known))]
    if not known:
        return difficulty, sparse.vstack([zero_sum(top[0])] * len(top), format="csr"), value
    steps = np.array([given - given.mean() for given in known.values()])
    if np.ptp(steps, axis=0).max() > 0.01:
        raise InputError('The known thresholds do not share their steps. Use steps = "item".')
    return difficulty, no_steps, np.where(held, value, np.tile(steps.mean(0), len(top)))


def _known(spec: Spec, name: str, data: Responses, versions: Versions) -> dict[int, np.ndarray]:
    """Known values by version. They hold an item's baseline version only."""
    by_item = {
        item_position(k, data.items, "known"): v for k, v in spec.known.get(name, {}).items()
    }
    baseline = {versions.item[v]: int(v) for v in np.flatnonzero(versions.baseline)}
    return {baseline[item]: np.array(v) for item, v in by_item.items() if item in baseline}
