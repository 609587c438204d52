"""Response codes to scores 0, 1, 2, ... Nothing is renumbered or collapsed unasked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data import cells
from lirt_bayes.data.cells import squeeze
from lirt_bayes.data.layout import Layout
from lirt_bayes.data.limits import require_within
from lirt_bayes.errors import InputError, listing, suggestion

_MERGE = "Merge neighbouring scores."


@dataclass(frozen=True)
class Answers:
    """A column of scores, each cell a place in a table of its items x its distinct values.

    Each item has one further place, first in its row, for empty cells. A last row is for cells of
    no item. `filled` marks the places that occur and are not missing.
    """

    column: str
    items: np.ndarray
    values: list[Any]
    place: np.ndarray
    filled: np.ndarray

    def used(self) -> Iterator[tuple[int, np.ndarray, list[Any]]]:
        """Each item, with its filled places in the flat table and their values."""
        for i, item in enumerate(self.items):
            own = np.flatnonzero(self.filled[i])
            yield int(item), i * self.filled.shape[1] + own, [self.values[k - 1] for k in own]


def item_position(name: object, items: Sequence[str], key: str) -> int:
    """Where an item that the user names in `key` stands among the items."""
    for spelling in (str, squeeze):
        spelled = [spelling(item) for item in items]
        if spelling(name) in spelled:
            return spelled.index(spelling(name))
    raise InputError(f"'{key}' names '{name}', which is not an item. {suggestion(name, items)}")


def declared_scales(layout: Layout, items: Sequence[str]) -> dict[int, tuple[Any, ...]]:
    if isinstance(layout.categories, dict):
        scales = {item_position(k, items, "categories"): v for k, v in layout.categories.items()}
    else:
        scales = dict.fromkeys(range(len(items)), layout.categories) if layout.categories else {}
    missing = {cells.meaning(code) for code in layout.missing}
    for scale in set(scales.values()):
        require_within("categories", len(scale), "'categories'", _MERGE)
        keys = {cells.meaning(code) for code in scale}
        if len(keys) < max(len(scale), 2) or keys & missing:
            raise InputError(
                f"'categories' ({listing(scale)}) must list at least two codes, each once, and "
                "none that is in 'missing'."
            )
    return {item: tuple(scale) for item, scale in scales.items()}


def answers(
    column: pd.Series, item: int | np.ndarray, declared: dict[int, tuple[Any, ...]], layout: Layout
) -> Answers:
    """`item` is the column's item, or in a long table each row's, with -1 for none."""
    codes, values = cells.distinct(column)
    if len(values) > 1000:
        require_within("categories", len(values), f"Column '{column.name}'", "Does it hold scores?")
    if cells.UNCALCULATED in values:
        cells.require_no_errors([cells.UNCALCULATED], column.name)
    items = np.array([item] if isinstance(item, int) else range(item.max() + 1), int)
    filled = np.zeros((len(items) + 1, len(values) + 1), bool)
    # The narrowest type that will do: with millions of rows, fresh memory is most of the cost.
    place = codes.astype(np.min_scalar_type(-filled.size)) + 1
    if isinstance(item, int):
        filled[0] = True
    else:
        place += item.astype(place.dtype) * filled.shape[1]
        filled.ravel()[place] = True
    keys, missing = list(map(cells.meaning, values)), set(map(cells.meaning, layout.missing))
    absent = [
        key in missing or cells.is_blank(value) for value, key in zip(values, keys, strict=True)
    ]
    filled[:, 0] = False
    for row, own in zip(filled, [*items, -1], strict=True):
        valid = set(map(cells.meaning, declared.get(own, ())))
        row[1:] &= np.array(
            [key in valid or not gone for key, gone in zip(keys, absent, strict=True)], bool
        )
    return Answers(str(column.name), items, values, place, filled)


def complete_scales(
    found: list[Answers], declared: dict[int, tuple[Any, ...]], items: list[str], notes: list[str]
) -> list[tuple[Any, ...]]:
    """Every item's codes: as declared, or the gap-free run from 0 or 1 that the data show."""
    seen: dict[int, set[float]] = {i: set() for i in range(len(items)) if i not in declared}
    for part in found:
        for item, _, values in part.used():
            if item in seen:
                seen[item] |= _whole_numbers(values, part.column)
    lowest = min((min(codes) for codes in seen.values() if codes), default=0.0)
    inferred: dict[int, tuple[Any, ...]] = {}
    for item, codes in seen.items():
        run = range(int(lowest), int(lowest) + len(codes))
        if lowest not in (0, 1) or len(codes) < 2 or codes != set(run):
            used = listing(map(cells.tidy_number, sorted(codes)), 12) or "none"
            start = int(lowest) if lowest in (0, 1) else "0 or 1"
            raise InputError(
                f"Item '{items[item]}' has the codes {used}, which are not a gap-free run from "
                f"{start}. List its codes, lowest to highest, in 'categories', and any codes for "
                "no answer in 'missing'."
            )
        require_within("categories", len(run), f"Item '{items[item]}'", _MERGE)
        inferred[item] = tuple(run)
    for scale in sorted(set(inferred.values())):
        names = [items[item] for item in inferred if inferred[item] == scale]
        which = "every item" if len(names) == len(items) else listing(names)
        notes.append(f"Categories {scale[0]} to {scale[-1]} were inferred for {which}.")
    return [(declared | inferred)[item] for item in range(len(items))]


def scores(part: Answers, scales: list[tuple[Any, ...]], row_numbers: pd.Index) -> np.ndarray:
    """Each row's score, or -1."""
    table = np.full(part.filled.size, -1, np.int8)
    for item, places, values in part.used():
        position = {cells.meaning(code): score for score, code in enumerate(scales[item])}
        for place, value in zip(places, values, strict=True):
            if cells.meaning(value) not in position:
                rows = row_numbers[part.place == place]
                raise InputError(
                    f"Column '{part.column}' has the undeclared code '{_shown(value)}' "
                    f"({len(rows):,} times, first in row {rows[0]}). The categories are "
                    f"{listing(scales[item])}. Correct it, or add it to 'categories' or 'missing'."
                )
            table[place] = position[cells.meaning(value)]
    return table[part.place]


def _whole_numbers(values: list[Any], column: str) -> set[float]:
    codes = set()
    for value in values:
        code = cells.meaning(value)
        if isinstance(code, str) or not code.is_integer() or code < 0:
            raise InputError(
                f"Column '{column}' has the code '{_shown(value)}', and only whole numbers "
                "from 0 or 1 are inferred. List the codes, lowest to highest, in 'categories', and "
                "any codes for no answer in 'missing'."
            )
        codes.add(code)
    return codes


def _shown(value: Any) -> str:
    return listing([cells.tidy_number(value) if isinstance(value, float) else value])
