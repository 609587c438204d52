"""Drift, dependence and DIF as one mapping from a response to its item's version."""

from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data.cells import levels
from lirt_bayes.data.responses import Responses, combine, distinct_rows
from lirt_bayes.data.scales import item_position
from lirt_bayes.errors import InputError, listing
from lirt_bayes.model.labels import describe, label_table, pick, position
from lirt_bayes.model.linear import components
from lirt_bayes.spec.models import Spec

MOST_GROUPS = 200


@dataclass(frozen=True)
class Splits:
    """What a specification declares, by item position."""

    drift_from: dict[int, int]
    depends_on: dict[int, int]
    dif_column: dict[int, str]
    # The dependent items whose deciding answer is of the same occasion, and not the one before.
    within: frozenset[int]

    @property
    def lagged(self) -> list[int]:
        return [item for item in self.depends_on if item not in self.within]


@dataclass(frozen=True)
class Versions:
    """The parameter sets in use, sorted so that an item's baseline version comes first."""

    splits: Splits
    of_response: np.ndarray
    keys: np.ndarray
    labels: pd.DataFrame

    def __len__(self) -> int:
        return len(self.item)

    @property
    def item(self) -> np.ndarray:
        return self.keys[0]

    @cached_property
    def baseline(self) -> np.ndarray:
        return np.diff(self.item, prepend=-1) > 0

    def counterparts(self, other: Versions) -> np.ndarray:
        """Each version's namesake in `other`, or else its item's baseline version there."""
        own, others = map(pd.MultiIndex.from_arrays, (self.keys, other.keys))
        same = others.get_indexer(own)
        return np.where(same >= 0, same, np.searchsorted(other.item, self.item))


def groups_of(data: Responses, column: str | None) -> tuple[np.ndarray, list[Any]]:
    """Each person's group, and the groups' labels. Without a column all are in one."""
    if column is None:
        return np.zeros(data.n_persons, np.int32), [None]
    codes, labels = levels(data.covariate(column))
    if len(labels) > MOST_GROUPS:
        raise InputError(
            f"Column '{column}' makes {len(labels):,} groups; the limit is {MOST_GROUPS}. "
            "Merge groups, or use the column in 'regression'."
        )
    return codes, labels


def or_everyone(columns: list[str]) -> list[str | None]:
    """The columns, or without any the one that puts all persons in a single group."""
    return [*columns] if columns else [None]


def fitted_groups(data: Responses, fitted: Responses, column: str | None) -> np.ndarray:
    """Each person's position among the groups of the `fitted` data."""
    (codes, own), known = groups_of(data, column), groups_of(fitted, column)[1]
    if unknown := [label for label in own if label not in known]:
        raise InputError(f"Column '{column}' has '{unknown[0]}', a group that was not fitted.")
    return np.array([known.index(label) for label in own])[codes]


def declared_splits(spec: Spec, data: Responses) -> Splits:
    def positions(pairs: dict[str, str], key: str) -> dict[int, int]:
        return {
            item_position(item, data.items, key): item_position(on, data.items, key)
            for item, on in pairs.items()
        }

    drift, dif, pairs = spec.drift, spec.dif, spec.dependence
    if spec.invariance:
        drift = data.items * (data.n_times > 1)
        dif = dict.fromkeys(data.items, spec.group) if spec.group else {}
        if not drift and not dif:
            raise InputError("'invariance' concerns occasions or groups. Name a 'group'.")
    drift = drift if isinstance(drift, dict) else dict.fromkeys(drift, data.times[0])
    earlier = positions(pairs if isinstance(pairs, dict) else {i: i for i in pairs}, "dependence")
    within = positions(spec.dependence_within, "dependence_within")
    if both := earlier.keys() & within.keys():
        raise InputError(
            f"'{data.items[min(both)]}' can depend on one answer only. Remove it from 'dependence' "
            "or from 'dependence_within'."
        )
    splits = Splits(
        {
            item_position(item, data.items, "drift"): position(time, data.times, "occasion")
            for item, time in drift.items()
        },
        earlier | within,
        {item_position(item, data.items, "dif"): column for item, column in dif.items()},
        frozenset(within if data.n_times > 1 else earlier | within),
    )
    if data.n_times == 1 and drift:
        raise InputError("'drift' needs two or more occasions, and the data have one. Remove it.")
    answering_depth(splits, len(data.items))
    return splits


def answering_depth(splits: Splits, n_items: int) -> np.ndarray:
    """For each item, how long the chain of answers is that it waits for within an occasion."""
    depth, needs = np.zeros(n_items, int), {i: [splits.depends_on[i]] for i in splits.within}
    try:
        for item in filter(needs.__contains__, TopologicalSorter(needs).static_order()):
            depth[item] = depth[splits.depends_on[item]] + 1
    except CycleError:
        raise InputError(
            "Within one occasion, an item can only depend on another item, and not in a circle. "
            'Write dependence_within = {item = "the item it depends on"}.'
        ) from None
    return depth


def deciding_response(data: Responses, item: int, on: int, lag: int) -> np.ndarray:
    """For each response to `item`, the same rater's response to `on` at `lag` before, or -1."""
    later, earlier = np.flatnonzero(data.item == item), np.flatnonzero(data.item == on)
    both = np.append(later, earlier)
    time = np.append(data.time[later], data.time[earlier] + lag)
    again = [] if lag or data.rating_time is None else [data.rating_time[both]]
    key = combine(data.person[both], time, data.rater[both], *data.facet[both].T, *again)
    # Of a performance that the rater scored twice, the last rating counts.
    last = ~pd.Index(key[len(later) :]).duplicated("last")
    found = pd.Index(key[len(later) :][last]).get_indexer(key[: len(later)])
    return np.append(earlier[last], -1)[found]


def version_keys(splits: Splits, data: Responses) -> np.ndarray:
    """Rows item, occasion, previous score and group for each response; -1 where not split."""
    keys = np.full((4, len(data)), -1, np.int32)
    keys[0] = data.item
    for item, first in splits.drift_from.items():
        drifted = (data.item == item) & (data.time >= first)
        keys[1, drifted] = data.time[drifted]
    for item, on in splits.depends_on.items():
        previous = deciding_response(data, item, on, int(item not in splits.within))
        keys[2, data.item == item] = np.where(previous >= 0, data.score[previous], -1)
    for item, column in splits.dif_column.items():
        keys[3, data.item == item] = groups_of(data, column)[0][data.person[data.item == item]]
    return keys


def key_labels(keys: np.ndarray, splits: Splits, data: Responses) -> pd.DataFrame:
    item, time, given, level = keys
    groups = {i: groups_of(data, column)[1] for i, column in splits.dif_column.items()}
    codes = {i: data.categories[on] for i, on in splits.depends_on.items()}
    return label_table(
        item=pick(data.items, item),
        time=pick(data.times, time),
        given=(codes[i][g] if g >= 0 else None for i, g in zip(item, given, strict=True)),
        dif_group=(groups[i][g] if g >= 0 else None for i, g in zip(item, level, strict=True)),
    )


def find_versions(spec: Spec, data: Responses, every_answer: bool = False) -> Versions:
    """The versions that the responses use, or could use after `every_answer` that came before."""
    splits = declared_splits(spec, data)
    keys = version_keys(splits, data)
    of_response, first = distinct_rows(*(key + 1 for key in keys if key.max() >= 0))
    keys = keys[:, first]
    if not every_answer:
        return Versions(splits, of_response, keys, key_labels(keys, splits, data))
    possible = {
        (item, time, other, level)
        for item, time, given, level in keys.T
        for other in (range(data.max_score[splits.depends_on[item]] + 1) if given >= 0 else [-1])
    }
    keys = np.array(sorted(possible)).T
    return with_responses(Versions(splits, first, keys, key_labels(keys, splits, data)), data, data)


def with_responses(
    versions: Versions, data: Responses, fitted: Responses, loosely: bool = False
) -> Versions:
    """The same versions, matched to other responses on the same items and occasions.

    A previous answer that the `fitted` data never showed counts as missing. Where that has no
    version either, a `loosely` matched response takes the version of the nearest previous answer.
    """
    keys = version_keys(versions.splits, data)
    for item, column in versions.splits.dif_column.items():
        own = data.item == item
        keys[3, own] = fitted_groups(data, fitted, column)[data.person[own]]
    which, first = distinct_rows(*(keys + 1))
    numbers = {tuple(key): v for v, key in enumerate(versions.keys.T.tolist())}
    found = []
    for item, time, given, level in keys[:, first].T.tolist():
        nearest = [(item, time, given, level), (item, time, -1, level)]
        others = sorted(range(data.max_score.max() + 1), key=lambda other: abs(other - given))
        nearest += [(item, time, other, level) for other in others if loosely]
        found.append(next((numbers[key] for key in nearest if key in numbers), -1))
    if -1 in found:
        name = describe(key_labels(keys[:, first[[found.index(-1)]]], versions.splits, fitted))[0]
        raise InputError(f"The fit has no parameters for ({name}). Leave those responses out.")
    return replace(versions, of_response=np.array(found, int)[which])


def require_anchors(
    versions: Versions, data: Responses, group: str | None, level: np.ndarray
) -> None:
    """Refuse occasions, or groups, whose scales no item ties together.

    Versions with the same `level` have one difficulty, and so act as a single link.
    """
    dependent = np.isin(versions.item, versions.splits.lagged)
    link = level[versions.of_response]
    # A dependent item compares groups at one occasion, but never one occasion with another.
    link = link * (data.n_times + 1) + (data.time + 1) * dependent[versions.of_response]
    for column in dict.fromkeys([None, *versions.splits.dif_column.values(), group]):
        member, names = groups_of(data, column)
        if data.n_times * len(names) == 1:
            continue
        cell, first = distinct_rows(data.time, member[data.person])
        part = components(cell, link)
        if not part.any():
            continue
        sides = [
            listing(
                f"time {data.times[data.time[i]]}"
                + (f" where '{column}' is {names[member[data.person[i]]]}" if column else "")
                for i in first[side]
            )
            for side in (part == part[0], part != part[0])
        ]
        raise InputError(
            f"No anchor item links {sides[0]} with {sides[1]}, so their scales cannot be compared. "
            "Keep at least one item that both sides answered out "
            "of 'drift', 'dependence' and 'dif'."
        )
