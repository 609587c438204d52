"""Parameters as arrays over items, raters, occasions and the like, for PyMC and ArviZ."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.backend.arrays import Array, is_numeric, joined
from lirt_bayes.data.responses import Responses
from lirt_bayes.model.design import Design
from lirt_bayes.model.labels import describe

# An array may have so many cells for each value, and so many more, before it is made a flat list.
_CELLS_EACH, _MORE_CELLS = 10, 1000
# A variable cannot share its name with a dimension, and "step" is a variable.
_DIMENSIONS = {
    "item": "item",
    "rater": "rater",
    "rating_time": "rating_time",
    "trait": "trait",
    "time": "time",
    "given": "given",
    "dif_group": "dif_group",
    "group": "group",
    "step": "score",
}
_NOT_GIVEN = "none"


@dataclass(frozen=True)
class Axes:
    """`cell` has the array's shape. It indexes the values, followed by the `constants`."""

    coords: dict[str, list[Any]]
    cell: np.ndarray
    constants: np.ndarray
    size: int

    def array(self, values: Array) -> Array:
        """From values on the last axis."""
        if self._is_complete and is_numeric(values):
            return values.reshape(values.shape[:-1] + self.cell.shape)
        return (joined([values, self.constants]) if len(self.constants) else values)[..., self.cell]

    def values(self, array: Array) -> Array:
        """The reverse of `array`."""
        draws = array.shape[: array.ndim - self.cell.ndim] if is_numeric(array) else ()
        flat = array.reshape((*draws, self.cell.size))
        return flat if self._is_complete else flat[..., self.first[: self.size]]

    @cached_property
    def first(self) -> np.ndarray:
        """A cell for each value and constant that has one."""
        return np.unique(self.cell, return_index=True)[1]

    @cached_property
    def _is_complete(self) -> bool:
        return np.array_equal(self.cell.ravel(), np.arange(self.size))


def parameter_axes(design: Design, name: str) -> Axes:
    """A version or rater that is not split fills all its cells. Other cells are constant or NaN."""
    rows = (design.labels | design.raters.prior_labels()).get(name)
    if rows is None or not rows.notna().to_numpy().any():
        return Axes({}, np.zeros((), int), np.zeros(0), 1)
    held, value = design.trait.held().get(name, (rows[:0], np.nan))
    columns = {
        column: [*rows[column], *held[column]] for column in rows if rows[column].notna().any()
    }
    dimensions = _dimensions(design, name, columns)
    shape = [len(levels) for levels, _ in dimensions.values()]
    if dimensions and np.prod(shape, dtype=float) <= _CELLS_EACH * len(rows) + _MORE_CELLS:
        cell = _filled(shape, np.array([codes for _, codes in dimensions.values()]))
        constants = np.append(np.full(len(held), value), [np.nan] * bool((cell < 0).any()))
        if len(np.unique(cell[(cell >= 0) & (cell < len(rows))])) == len(rows):
            coords = {dimension: levels for dimension, (levels, _) in dimensions.items()}
            return Axes(
                coords, np.where(cell < 0, len(rows) + len(held), cell), constants, len(rows)
            )
    return Axes({f"{name}_dim": describe(rows)}, np.arange(len(rows)), np.zeros(0), len(rows))


def theta_axes(design: Design) -> dict[str, list[Any]]:
    data, traits = design.data, list(design.spec.traits)
    own = {"person": person_labels(data), "time": plain_labels(data.times)}
    return own | ({"trait": traits} if traits else {})


def plain_labels(labels: list[Any]) -> list[Any]:
    """Labels of several types as text, because an array can hold only one."""
    types = set(map(type, labels))
    return list(labels) if len(types) == 1 or types == {int, float} else list(map(str, labels))


def person_labels(data: Responses) -> list[Any]:
    ids = data.persons
    return (
        plain_labels(ids.iloc[:, 0].tolist())
        if ids.shape[1] == 1
        else ids.astype(str).agg(" ".join, axis=1).tolist()
    )


def _dimensions(
    design: Design, name: str, columns: dict[str, list[Any]]
) -> dict[str, tuple[list[Any], list[int]]]:
    """Each dimension's levels and each row's place among them, which is -1 for all of them."""
    if "given_trait" in columns or ("given" in columns and "item" not in columns):
        # A correlation belongs to two occasions or traits.
        return {}
    if "term" in columns and None in columns.get("group", []) + columns["term"]:
        both = pd.DataFrame(
            {key: columns.pop(key) for key in ("group", "term") if key in columns}, dtype=object
        )
        columns["term"] = describe(both)
    data, versions = design.data, design.items.versions.labels
    levels = {
        "item": data.items,
        "rater": data.raters,
        "rating_time": data.rating_times,
        "trait": list(design.spec.traits),
        "time": data.times,
        "given": [_NOT_GIVEN, *_distinct(versions.given)],
        "dif_group": _distinct(versions.dif_group),
        "group": design.means.groups,
        "step": list(range(1, data.max_score.max() + 1)),
        "term": _distinct(columns.get("term", [])),
    }
    found = {}
    for column, dimension in (_DIMENSIONS | {"term": f"{name}_dim"}).items():
        if column in columns:
            own, place = levels[column], {label: i for i, label in enumerate(levels[column])}
            found[dimension] = (
                plain_labels(own),
                [place.get(label, -1) for label in columns[column]],
            )
    return found


def _distinct(labels: Any) -> list[Any]:
    return [label for label in dict.fromkeys(labels) if label is not None]


def _filled(shape: list[int], codes: np.ndarray) -> np.ndarray:
    """Each cell's row. One that names more of the dimensions overrides one that names fewer."""
    cell, named = np.full(shape, -1), codes >= 0
    for pattern in sorted(np.unique(named, axis=1).T, key=sum):
        rows = np.flatnonzero((pattern == named.T).all(1))
        leading = np.moveaxis(cell, np.flatnonzero(pattern).tolist(), range(pattern.sum()))
        leading[tuple(codes[pattern][:, rows])] = rows.reshape(-1, *[1] * (~pattern).sum())
    return cell
