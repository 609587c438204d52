"""Response codes to scores 0, 1, 2, ... Nothing is renumbered or collapsed unasked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data import cells
from lirt_bayes.data.cells import squeeze
from lirt_bayes.data.layout import Layout
from lirt_bayes.data.limits import require_within
from lirt_bayes.errors import InputError, listing, suggestion


@dataclass(frozen=True)
class Answers:
    """The filled cells of one item in one column, as positions among their distinct values."""

    item: int
    column: str
    rows: np.ndarray
    codes: np.ndarray
    values: list[Any]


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
        require_within("categories", len(scale), "'categories'", "Merge neighbouring scores.")
        keys = {cells.meaning(code) for code in scale}
        if len(keys) < max(len(scale), 2) or keys & missing:
            raise InputError(
                f"'categories' ({listing(scale)}) must list at least two codes, each once, and "
                "none that is in 'missing'."
            )
    return scales


def answers(
    item: int, column: pd.Series, rows: np.ndarray, scale: Sequence[Any], layout: Layout
) -> Answers:
    """The cells of `column`, which lie in `rows` of the table, less those that are missing."""
    codes, values = cells.distinct(column)
    missing = {cells.meaning(code) for code in layout.missing}
    valid = {cells.meaning(code) for code in scale}
    if len(values) > 1000:
        require_within("categories", len(values), f"Column '{column.name}'", "Is it an item?")
    filled = [
        key in valid or not (key in missing or cells.is_blank(value))
        for value, key in zip(values, map(cells.meaning, values), strict=True)
    ]
    codes = cells.recode(codes, np.where(filled, np.cumsum(filled) - 1, -1))
    values = [value for value, keep in zip(values, filled, strict=True) if keep]
    return Answers(item, str(column.name), rows[codes >= 0], codes[codes >= 0], values)


def complete_scales(
    found: list[Answers], declared: dict[int, tuple[Any, ...]], items: list[str], notes: list[str]
) -> list[tuple[Any, ...]]:
    """Every item's codes: as declared, or the gap-free run from 0 or 1 that the data show."""
    seen: dict[int, set[float]] = {i: set() for i in range(len(items)) if i not in declared}
    for part in found:
        if part.item in seen:
            seen[part.item] |= _whole_numbers(part)
    lowest = min((min(codes) for codes in seen.values() if codes), default=0.0)
    inferred: dict[int, tuple[Any, ...]] = {}
    for item, codes in seen.items():
        run = range(int(lowest), int(lowest) + len(codes))
        if lowest not in (0, 1) or len(codes) < 2 or codes != set(run):
            used = listing(map(cells.tidy_number, sorted(codes)), 12) or "none"
            raise InputError(
                f"Item '{items[item]}' has the codes {used}, which are not a gap-free run from "
                f"{int(lowest) if lowest in (0, 1) else '0 or 1'}. List its codes, lowest to highest, in "
                "'categories', and any codes for no answer in 'missing'."
            )
        require_within(
            "categories", len(run), f"Item '{items[item]}'", "Merge neighbouring scores."
        )
        inferred[item] = tuple(run)
    for scale in sorted(set(inferred.values())):
        names = [items[item] for item in inferred if inferred[item] == scale]
        which = "every item" if len(names) == len(items) else listing(names)
        notes.append(f"Categories {scale[0]} to {scale[-1]} were inferred for {which}.")
    return [(declared | inferred)[item] for item in range(len(items))]


def scores(part: Answers, scale: Sequence[Any], row_numbers: pd.Index) -> np.ndarray:
    position = {cells.meaning(code): score for score, code in enumerate(scale)}
    score = cells.recode(part.codes, (position.get(cells.meaning(v), -1) for v in part.values))
    if (score < 0).any():
        first = np.argmax(score < 0)
        code = part.codes[first]
        raise InputError(
            f"Column '{part.column}' has the undeclared code '{_shown(part.values[code])}' "
            f"({(part.codes == code).sum():,} times, first in row {row_numbers[part.rows[first]]}). "
            f"The categories are {listing(scale)}. Correct it, or add it to 'categories' or "
            "'missing'."
        )
    return score


def _whole_numbers(part: Answers) -> set[float]:
    codes = set()
    for value in part.values:
        code = cells.meaning(value)
        if isinstance(code, str) or not code.is_integer() or code < 0:
            raise InputError(
                f"Column '{part.column}' has the code '{_shown(value)}', and only whole numbers "
                "from 0 or 1 are inferred. List the codes, lowest to highest, in 'categories', and "
                "any codes for no answer in 'missing'."
            )
        codes.add(code)
    return codes


def _shown(value: Any) -> str:
    return listing([cells.tidy_number(value) if isinstance(value, float) else value])
