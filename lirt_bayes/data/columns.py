"""Finding the columns that a layout names."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from lirt_bayes.data.cells import is_blank, meaning, squeeze
from lirt_bayes.data.layout import Layout
from lirt_bayes.errors import InputError, listing, suggestion


@dataclass(frozen=True)
class ScoreColumn:
    """A column of scores, with the item and the occasion that its name gives."""

    values: pd.Series
    item: str
    time: str | None = None


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """The one column of this name, however it is capitalised and spaced."""
    headers = list(map(str, table.columns.tolist()))
    for spelling in (str, squeeze):
        wanted = spelling(name)
        found = [i for i, header in enumerate(headers) if spelling(header) == wanted]
        if len(found) == 1:
            values = table.iloc[:, found[0]]
            values.name = name
            return values
        if found:
            raise InputError(
                f"The table has {len(found)} columns named '{name}'. Rename or drop one."
            )
    raise InputError(f"The table has no column '{name}'. {suggestion(name, headers)}")


class Vocabulary:
    """Recognises the column names that a layout expects, to tell a header from a title."""

    def __init__(self, layout: Layout, scales: Iterable[Sequence[object]]) -> None:
        items = () if layout.item else layout.items
        self.names = {squeeze(name) for name in (*layout.key_columns(), *items, layout.score or "")}
        self.labelled = {squeeze(name) for name in layout.key_columns() if name != layout.time}
        self.names |= {squeeze(name) for name, _, _ in _listed(layout)}
        self.patterns = list(_patterns(layout).values()) if isinstance(layout.columns, str) else []
        self.blank_is_code = any(is_blank(code) for scale in scales for code in scale)

    def __call__(self, name: str) -> bool:
        name = squeeze(name)
        return name in self.names or any(pattern.fullmatch(name) for pattern in self.patterns)

    def as_typed(self, name: str) -> bool:
        """Whether the spelling matters, as that of the id 007 or of a category named NA does."""
        return self.blank_is_code or squeeze(name) in self.labelled


def score_columns(table: pd.DataFrame, layout: Layout, notes: list[str]) -> list[ScoreColumn]:
    """The item columns of a table that is not long."""
    if isinstance(layout.columns, dict):
        used = {meaning(time) for time in layout.times or ()}
        return [
            ScoreColumn(column(table, name), item, time)
            for name, item, time in _listed(layout)
            if not used or meaning(time) in used
        ]
    if layout.columns:
        return _by_pattern(table, layout, notes)
    items = list(layout.items)
    if not items:
        taken = {squeeze(name) for name in layout.key_columns()} | {""}
        items = [" ".join(str(name).split()) for name in table if squeeze(name) not in taken]
        notes.append(f"Every other column was taken as an item: {listing(items)}.")
    return [ScoreColumn(column(table, item), item) for item in items]


def _listed(layout: Layout) -> list[tuple[str, str, str]]:
    """Column, item and occasion, where `columns` names every column."""
    listed = layout.columns if isinstance(layout.columns, dict) else {}
    return [
        (name, item, time)
        for item, times in listed.items()
        for time, names in times.items()
        for name in names
    ]


def _patterns(layout: Layout) -> dict[str, re.Pattern[str]]:
    template = re.escape(squeeze(str(layout.columns))).replace(r"\{time\}", "(.+)")
    return {
        item: re.compile(template.replace(r"\{item\}", re.escape(squeeze(item))))
        for item in layout.items
    }


def _by_pattern(table: pd.DataFrame, layout: Layout, notes: list[str]) -> list[ScoreColumn]:
    patterns = _patterns(layout)
    declared = {meaning(squeeze(time)): str(time) for time in layout.times or ()}
    keys = {squeeze(name) for name in layout.key_columns()}
    readings: dict[str, list[tuple[str, str]]] = {}
    for name in map(str, table.columns):
        squeezed = squeeze(name)
        matches = [(item, pattern.fullmatch(squeezed)) for item, pattern in patterns.items()]
        found = [(item, match[1]) for item, match in matches if match and squeezed not in keys]
        if declared:
            found = [(item, declared[meaning(t)]) for item, t in found if meaning(t) in declared]
        if found:
            readings[name] = found
    if not declared:
        readings = _with_numbered_occasions(readings)
    certain = {found[0][1] for found in readings.values() if len(found) == 1}
    columns = []
    for name, found in readings.items():
        likely = found if len(found) == 1 else [pair for pair in found if pair[1] in certain]
        if len(likely) != 1:
            raise InputError(
                f"Column '{name}' could be {' or '.join(f'{i} at time {t}' for i, t in found)}. "
                "List the occasions in 'times', or put a dot between item and time."
            )
        columns.append(ScoreColumn(column(table, name), *likely[0]))
    _note_gaps(columns, table, layout, notes)
    return columns


def _with_numbered_occasions(
    readings: dict[str, list[tuple[str, str]]],
) -> dict[str, list[tuple[str, str]]]:
    """Only the readings whose occasion is a number, unless all items share a word instead."""
    pairs = [pair for found in readings.values() for pair in found]
    numbered = {
        name: kept
        for name, found in readings.items()
        if (kept := [pair for pair in found if isinstance(meaning(pair[1]), float)])
    }
    items = {item for item, _ in pairs}
    words = sorted({time for _, time in pairs if isinstance(meaning(time), str)})
    shared = [word for word in words if {item for item, time in pairs if time == word} == items]
    if words and (shared or not numbered):
        raise InputError(
            f"The item columns name occasions in words: {listing(shared or words)}. "
            "List the occasions to use, first to last, in 'times'."
        )
    return numbered


def _note_gaps(
    columns: list[ScoreColumn], table: pd.DataFrame, layout: Layout, notes: list[str]
) -> None:
    present = {(found.item, found.time) for found in columns}
    items, times = ({pair[i] for pair in present} for i in (0, 1))
    for item in layout.items:
        if item not in items:
            expected = str(layout.columns).replace("{item}", item)
            names = [name for name in table.columns if not is_blank(name)]
            raise InputError(
                f"The table has no column like '{expected}' for item '{item}'. "
                f"Its columns are {listing(names, 20)}."
            )
    gaps = [
        f"{item} at {time}"
        for item in layout.items
        for time in sorted(map(str, times))
        if (item, time) not in present
    ]
    if gaps:
        notes.append(f"No column was found for {listing(gaps)}, so it counts as not given.")
