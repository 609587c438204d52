"""Finding the columns that a layout names."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from lirt_bayes.data.cells import is_blank, meaning, squeeze
from lirt_bayes.data.layout import Layout
from lirt_bayes.errors import InputError, listing, suggestion

# For each column name, the items and occasions that it could stand for.
type Readings = dict[str, list[tuple[str, str]]]


@dataclass(frozen=True)
class ScoreColumn:
    """A column of scores, with the item and the occasion that its name gives."""

    values: pd.Series
    item: str
    time: str | None = None


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """The one column of this name, however it is capitalised and spaced."""
    values = table.iloc[:, column_position(table, name)]
    values.name = name
    return values


def column_position(table: pd.DataFrame, name: str) -> int:
    headers = list(map(str, table.columns.tolist()))
    for spelling in (str, squeeze):
        wanted = spelling(name)
        found = [i for i, header in enumerate(headers) if spelling(header) == wanted]
        if len(found) == 1:
            return found[0]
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
        self.labelled = {
            squeeze(name)
            for name in layout.key_columns()
            if name not in (layout.time, layout.rating_time, layout.count)
        }
        self.names |= {squeeze(name) for name, _, _ in _listed(layout)}
        self.stacked = layout if layout.stacked_roles() else None
        by_time = isinstance(layout.columns, str) and not self.stacked
        self.patterns = (
            [*wave_patterns(str(layout.columns), layout.items).values()] if by_time else []
        )
        self.blank_is_code = any(is_blank(code) for scale in scales for code in scale)

    def __call__(self, name: str) -> bool:
        # A pattern without any text of its own fits every cell of every row.
        if self.stacked and self.stacked.items and self.stacked.readings(name):
            return "{item}" in str(self.stacked.columns) or squeeze(name) in self.names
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


def wave_patterns(template: str, items: Sequence[str]) -> dict[str, re.Pattern[str]]:
    """For each item, what its squeezed column names match, with the occasion as the group."""

    def pattern(before: str, after: str) -> str:
        # Where the template parts two digits, a name must too: q11_2 is no column of q1's.
        left = r"(?:_|(?!\d))" if re.search(r"\d[\s_]+$", before) else "_?"
        right = r"(?:_|(?<!\d))" if re.match(r"[\s_]+\d", after) else "_?"
        return re.escape(squeeze(before)) + left + "(.+?)" + right + re.escape(squeeze(after))

    before, after = template.split("{time}")
    return {
        item: re.compile(pattern(before.replace("{item}", item), after.replace("{item}", item)))
        for item in items
    }


def _by_pattern(table: pd.DataFrame, layout: Layout, notes: list[str]) -> list[ScoreColumn]:
    patterns = wave_patterns(str(layout.columns), layout.items)
    declared = {meaning(squeeze(time)): str(time) for time in layout.times or ()}
    keys = {squeeze(name) for name in layout.key_columns()}
    readings: Readings = {}
    for name in map(str, table.columns):
        squeezed = squeeze(name)
        matches = [(item, pattern.fullmatch(squeezed)) for item, pattern in patterns.items()]
        found = [(item, match[1]) for item, match in matches if match and squeezed not in keys]
        if declared:
            found = [(item, time) for item, time in found if meaning(time) in declared]
        if found:
            readings[name] = found
    readings = _without_padding(readings if declared else _with_numbered_occasions(readings))
    certain = {found[0][1] for found in readings.values() if len(found) == 1}
    columns = []
    for name, found in readings.items():
        likely = found if len(found) == 1 else [pair for pair in found if pair[1] in certain]
        if len(likely) != 1:
            raise InputError(
                f"Column '{name}' could be {' or '.join(f'{i} at time {t}' for i, t in found)}. "
                "List the occasions in 'times'; if that is not enough, name every column in "
                "'columns'."
            )
        item, time = likely[0]
        columns.append(ScoreColumn(column(table, name), item, declared.get(meaning(time), time)))
    if not declared:
        _require_clear_digits(columns)
    _note_gaps(columns, table, layout, notes)
    return columns


def _without_padding(readings: Readings) -> Readings:
    """Beside q11, q101 is not q1 at time 01."""
    pairs = {found[0] for found in readings.values() if len(found) == 1}

    def padded(item: str, time: str) -> bool:
        return item[-1].isdigit() and time.startswith("0") and (item, time[1:]) in pairs

    return _only(readings, lambda item, time: not padded(item, time))


def _only(readings: Readings, keep: Callable[[str, str], bool]) -> Readings:
    kept = {name: [pair for pair in found if keep(*pair)] for name, found in readings.items()}
    return {name: found for name, found in kept.items() if found}


def _require_clear_digits(columns: list[ScoreColumn]) -> None:
    """Beside q12, q112 may be q1 at time 12, or belong to a q11 that is not listed."""
    shortest = min((len(str(found.time)) for found in columns), default=0)
    for found in columns:
        item, time, name = found.item, str(found.time), squeeze(found.values.name)
        joined = (item[-1].isdigit() and squeeze(item + time) in name) or (
            item[0].isdigit() and squeeze(time + item) in name
        )
        if joined and len(time) > shortest:
            raise InputError(
                f"Column '{found.values.name}' could be {item} at time {time}, or "
                "belong to an item that is not listed. List the occasions in 'times'."
            )


def _with_numbered_occasions(readings: Readings) -> Readings:
    """Only the readings whose occasion is a number, unless all items share a word instead."""
    pairs = [pair for found in readings.values() for pair in found]
    numbered = _only(readings, lambda item, time: isinstance(meaning(time), float))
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
