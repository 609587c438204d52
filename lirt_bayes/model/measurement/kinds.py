"""What a specification says of each item: its type, its trait, and what a split of it frees."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.data.scales import item_position
from lirt_bayes.errors import InputError, listing
from lirt_bayes.items.gpcm import GPCM
from lirt_bayes.items.graded import GradedLogit, GradedProbit
from lirt_bayes.items.item_type import ItemType
from lirt_bayes.model.measurement.versions import Versions
from lirt_bayes.spec.models import Spec

ITEM_TYPES: dict[str, ItemType] = {one.name: one for one in (GPCM(), GradedLogit(), GradedProbit())}
_FREED_BY = {
    "slope": ("all", "slope"),
    "level": ("all", "thresholds", "difficulty"),
    "shape": ("all", "thresholds", "steps"),
}


class Owners(NamedTuple):
    """For each version, the first one with the same slope, the same level, and the same shape.

    Thresholds have a level, and a shape that is their distances from it.
    """

    slope: np.ndarray
    level: np.ndarray
    shape: np.ndarray


def item_types(spec: Spec, data: Responses, versions: Versions) -> dict[ItemType, np.ndarray]:
    """Each type in use, the most common first, with a mark on its versions."""
    names = _by_item(spec.item_type, "gpcm", data, "item_type")[versions.item]
    found, counts = np.unique(names, return_counts=True)
    if len(found) > 1 and spec.steps == "shared":
        raise InputError('Items of different types cannot share their steps. Use steps = "item".')
    return {ITEM_TYPES[name]: names == name for name in found[np.argsort(-counts, kind="stable")]}


def item_traits(spec: Spec, data: Responses) -> np.ndarray:
    """Each item's position among the traits."""
    found = np.full(len(data.items), -1 if spec.traits else 0)
    for k, names in enumerate(spec.traits.values()):
        for name in names:
            if found[item := item_position(name, data.items, "traits")] not in (-1, k):
                raise InputError(f"'{name}' is in two of the 'traits'. Keep it in one.")
            found[item] = k
    if (found < 0).any():
        raise InputError(
            f"'traits' gives no trait for {listing(np.array(data.items)[found < 0])}. Add each to "
            "one, or leave it out of 'items'."
        )
    return found


def find_owners(spec: Spec, data: Responses, versions: Versions) -> Owners:
    varies = _by_item(spec.varies, "all", data, "varies")[versions.item]
    baseline, own = np.searchsorted(versions.item, versions.item), np.arange(len(versions))
    slope, level, shape = (
        np.where(np.isin(varies, keys) & (not spec.invariance), own, baseline)
        for keys in _FREED_BY.values()
    )
    trait = item_traits(spec, data)[versions.item]
    if spec.discrimination != "free":
        listed = () if spec.discrimination == "common" else spec.discrimination
        items = [item_position(name, data.items, "discrimination") for name in listed]
        slope = _first_alike(np.where(np.isin(versions.item, items), slope, -1 - trait))
    if spec.steps == "shared":
        shape = _first_alike(scales(spec, data)[versions.item])
    return Owners(slope, level, shape)


def scales(spec: Spec, data: Responses) -> np.ndarray:
    """Numbers the sets of items that can share their steps: those of one trait and length."""
    return distinct_rows(item_traits(spec, data), data.max_score)[0]


def scale_names(max_score: np.ndarray) -> list[str | None]:
    """What tells sets of steps apart, if they are of several lengths."""
    return [f"{m + 1} categories" if np.ptp(max_score) else None for m in max_score]


def _first_alike(keys: np.ndarray) -> np.ndarray:
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return first[which]


def _by_item(given: str | Mapping[str, str], usual: str, data: Responses, key: str) -> np.ndarray:
    found = np.full(len(data.items), given if isinstance(given, str) else usual, object)
    for name, value in () if isinstance(given, str) else given.items():
        found[item_position(name, data.items, key)] = value
    return found
