"""Which slopes and thresholds are free, shared or known."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from lirt_bayes.data.responses import Responses
from lirt_bayes.data.scales import item_position
from lirt_bayes.design.extremes import score_range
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
    `aside` is -1 or 1 for a threshold that is set aside at that infinity, and 0 for the others.
    """

    versions: Versions
    max_score: np.ndarray
    counts: np.ndarray
    slope_map: Matrix
    known_log_slope: np.ndarray
    threshold_map: Matrix
    step_map: Matrix
    known_threshold: np.ndarray
    held: np.ndarray
    aside: np.ndarray
    threshold_labels: pd.DataFrame

    @cached_property
    def threshold_start(self) -> np.ndarray:
        """Where each version's thresholds start, and where the last one's end."""
        return starts(self.max_score)

    @cached_property
    def threshold_version(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.max_score)), self.max_score)

    @cached_property
    def fixed_slope(self) -> np.ndarray:
        """Marks the versions whose slope has no free coordinate."""
        return self.slope_map.count_nonzero(axis=1) == 0

    def same_steps(self, first: np.ndarray) -> np.ndarray:
        """Each threshold's counterpart, given where each version's counterparts start."""
        return (first - self.threshold_start[:-1])[self.threshold_version] + np.arange(
            self.threshold_start[-1]
        )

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
        """Averages each version's thresholds, leaving out any that are set aside."""
        members = indicator(np.where(self.aside, -1, self.threshold_version), len(self.max_score)).T
        return sparse.csr_array(sparse.diags_array(1 / members.sum(1).clip(1)) @ members)

    @cached_property
    def score_range(self) -> tuple[np.ndarray, np.ndarray]:
        """Each version's lowest and highest score that is not set aside."""
        below, above = (np.bincount(self.threshold_version, self.aside == end) for end in (-1, 1))
        return below.astype(int), self.max_score - above.astype(int)

    @cached_property
    def idle(self) -> np.ndarray:
        """Marks the versions that are set aside whole, because all their answers are alike."""
        return np.equal(*self.score_range)

    def category_counts(self, version: int) -> np.ndarray:
        return self.counts[
            self.threshold_start[version] + version : self.threshold_start[version + 1]
            + version
            + 1
        ]


def starts(sizes: np.ndarray) -> np.ndarray:
    """Where consecutive runs of these sizes start, followed by where the last one ends."""
    return np.append(0, np.cumsum(sizes)).astype(np.int64)


def threshold_labels(versions: Versions, data: Responses) -> pd.DataFrame:
    scales = [data.categories[item] for item in versions.item]
    steps = label_table(
        step=(k for scale in scales for k in range(1, len(scale))),
        between=(f"{s[k - 1]} to {s[k]}" for s in scales for k in range(1, len(s))),
    )
    repeated = versions.labels.loc[versions.labels.index.repeat(data.max_score[versions.item])]
    return repeated.reset_index(drop=True).join(steps)


def category_counts(versions: Versions, data: Responses) -> np.ndarray:
    """How often each category of each version was used, version after version."""
    first = starts(data.max_score[versions.item] + 1)
    return np.bincount(first[versions.of_response] + data.score, minlength=first[-1])


def item_design(spec: Spec, data: Responses, versions: Versions, set_aside: bool = False) -> Items:
    max_score = data.max_score[versions.item]
    known = _known(spec, "threshold", data, versions)
    held, version = (
        np.isin(np.arange(len(max_score)), list(known)),
        np.repeat(np.arange(len(max_score)), max_score),
    )
    aside = np.zeros(len(version), int)
    if set_aside:
        low, high = score_range(data, spec.steps == "shared", bool(known))
        step, item = np.arange(len(version)) - starts(max_score)[version], versions.item[version]
        aside = np.select([held[version], step < low[item], step >= high[item]], [0, -1, 1])
    idle = np.bincount(version, aside == 0) == 0
    if idle.all():
        raise InputError("Every item has one answer only, so there is nothing to estimate.")
    return Items(
        versions,
        max_score,
        category_counts(versions, data),
        *_slopes(spec, data, versions, idle),
        *_thresholds(spec, data, versions, known, aside != 0),
        held,
        aside,
        threshold_labels(versions, data),
    )


def _slopes(
    spec: Spec, data: Responses, versions: Versions, idle: np.ndarray
) -> tuple[Matrix, np.ndarray]:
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
    free = np.isnan(value) & (np.bincount(slope, ~idle) > 0)
    to_versions = indicator(slope, len(value))[:, free]
    if isinstance(spec, GMFML) and not spec.scale_is_known:
        to_versions = to_versions @ null_basis(((versions.baseline & ~idle) @ to_versions)[None])
    return to_versions, np.log(np.nan_to_num(value, nan=1.0))[slope]


def _thresholds(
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


def _known(spec: Spec, name: str, data: Responses, versions: Versions) -> dict[int, np.ndarray]:
    """Known values by version. They hold an item's baseline version only."""
    by_item = {
        item_position(k, data.items, "known"): v for k, v in spec.known.get(name, {}).items()
    }
    baseline = {versions.item[v]: int(v) for v in np.flatnonzero(versions.baseline)}
    return {baseline[item]: np.array(v) for item, v in by_item.items() if item in baseline}
