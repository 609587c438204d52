"""Whether the columns' names hold an occasion or a rater beside the item."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data import cells
from lirt_bayes.guess.columns import RATER_WORDS, TIME_WORDS, Column
from lirt_bayes.guess.proposal import Keys

# Words for occasions, first to last.
_WORDS = ("pre|before|base(?:line)?|bl", "mid", "post|after|end", r"fu\d*|follow_?up\d*", "final")
_JOINT = r"[_. -]"
_MARK = rf"(?<![^\W\d_])(?i:{TIME_WORDS}|{RATER_WORDS}|wk|[twvr]){_JOINT}?"
# Where in a name a level can stand. `mark` is a word that says what its number counts.
_PLACES = (
    rf"(?P<left>.*?)(?P<joint>{_JOINT}?)(?P<mark>{_MARK})(?P<level>\d+)(?P<after>{_JOINT}?)(?P<right>.*)",
    rf"(?P<left>.+)(?P<joint>{_JOINT})(?P<level>[^\W_]+)",
    rf"(?P<level>[^\W_]+)(?P<after>{_JOINT})(?P<right>.+)",
    rf"(?P<left>.+?)(?P<joint>{_JOINT})(?P<level>[^\W_]+)(?P<after>{_JOINT})(?P<right>.+)",
    rf"(?P<left>.*[^\W\d_])(?P<mark>(?i:{TIME_WORDS}|{RATER_WORDS})|[TWV])(?P<level>\d+)",
    r"(?P<left>.*[^\W\d_])(?P<level>\d+)",
    r"(?P<left>.+\d)(?P<level>\d)",
    r"(?P<left>.*[^\W\d_])(?P<level>\d)(?P<right>\d\d)",
    r"(?P<level>[a-z])(?P<right>[a-z]{3}.*)",
)


@dataclass(frozen=True)
class Grid:
    """Columns by item and level. `pattern` has `{}` for the level, if one pattern fits them all."""

    cells: dict[tuple[str, str], Column]
    pattern: str | None
    mark: str

    @property
    def items(self) -> dict[str, list[Column]]:
        found: dict[str, list[Column]] = {}
        for (item, _), column in self.cells.items():
            found.setdefault(item, []).append(column)
        return found

    @property
    def levels(self) -> list[str]:
        return list(dict.fromkeys(level for _, level in self.cells))

    @property
    def named_role(self) -> str | None:
        """What the names themselves say that the levels are."""
        words = [self.mark] if self.mark else [level.rstrip("0123456789") for level in self.levels]
        if all(re.fullmatch(RATER_WORDS, word, re.I) for word in words):
            return "rater"
        timed = (
            re.fullmatch(rf"(19|20)\d\d|{'|'.join(_WORDS)}", level, re.I) for level in self.levels
        )
        return "time" if (self.mark and self.mark.lower() != "r") or all(timed) else None

    def keys(self, role: str, items: list[str]) -> Keys:
        times: Keys = {}
        if role == "time" and not all(level.isdigit() for level in self.levels):
            times = {"times": occasion_order(self.levels)}
        elif role == "time" and (years := _short_years(self.levels)):
            times = {"times": years}
        if self.pattern:
            return {"columns": self.pattern.replace("{}", f"{{{role}}}"), "items": items} | times
        named: dict[str, Any] = {item: {} for item in items}
        for (item, level), column in self.cells.items():
            if item in named:
                named[item][level] = column.name
        return {"columns": named} | times

    def shows_occasions(self) -> bool:
        """Items of one occasion are missed together, or correlate more than across occasions.

        The numbered items of two subscales do neither.
        """
        item, level = (np.array(part) for part in zip(*self.cells, strict=True))
        ranks = pd.DataFrame(
            np.column_stack([column.ranks[:5000] for column in self.cells.values()])
        )
        other, same = item[:, None] != item, level[:, None] == level
        for table, least in (
            (ranks.isna().astype(float), 0.3),
            (ranks, max(0.02, 1.5 / len(ranks) ** 0.5)),
        ):
            size = np.nan_to_num(table.corr().abs().to_numpy())
            if size[other & same].mean() - size[other & ~same].mean() > least:
                return True
        return False


def _short_years(levels: list[str]) -> dict[str, int]:
    """Years without their century, if they pass from one to the next."""
    years = {level: int(level) + (1900 if int(level) > 50 else 2000) for level in levels}
    span = max(years.values()) - min(years.values())
    if any(len(level) != 2 for level in levels) or span > 40:
        return {}
    crossing = min(years.values()) < 2000 <= max(years.values())
    return dict(sorted(years.items(), key=lambda pair: pair[1])) if crossing else {}


def by_rater_and_time(columns: list[Column]) -> tuple[str, dict[str, list[Column]]] | None:
    """The pattern and the items' columns, where names such as style_r1_t2 number both."""
    found: dict[str, dict[str, list[Column]]] = {}
    for column in columns:
        name = column.name
        for role, words in (("rater", f"{RATER_WORDS}|r"), ("time", f"{TIME_WORDS}|wk|[twv]")):
            name = re.sub(rf"(?<![^\W\d_])((?i:{words}){_JOINT}?)\d+", rf"\1{{{role}}}", name)
        place = rf"[^\W\d_]+{_JOINT}?\{{\w+\}}"
        both = name.count("{rater}") == name.count("{time}") == 1
        parts = re.fullmatch(
            rf"((?:{place}{_JOINT}?)*)(.+?)((?:{_JOINT}{place}(?:{place})?)*)", name
        )
        if both and parts and "{" not in parts[2]:
            items = found.setdefault(f"{parts[1]}{{item}}{parts[3]}", {})
            items.setdefault(parts[2], []).append(column)
    return max(found.items(), key=lambda pair: len(pair[1]), default=None)


def best_grid(columns: list[Column]) -> Grid | None:
    """The fullest way to read the names as two or more items at two or more levels."""
    grids = [grid for place in _PLACES if (grid := _grid(place, columns))]
    # In q1_2 the 1 numbers the item, and in q11 to q29 nothing says that the last digit is apart.
    grids = [grid for grid in grids if grid.named_role or not _numbers_items(grid)]
    return max(
        grids,
        key=lambda grid: (bool(grid.named_role), len(grid.cells), -len(grid.levels)),
        default=None,
    )


def _numbers_items(grid: Grid) -> bool:
    numbered = all(re.fullmatch(r"(?i)(q|i|v|item)\d+", level) for level in grid.levels)
    joined = grid.pattern == "{item}{}" and all(item[-1].isdigit() for item in grid.items)
    # In phq1_2 the names' only words belong to the items.
    numbered |= all(item.isdigit() for item in grid.items)
    return numbered or (joined and not grid.shows_occasions())


def _grid(place: str, columns: list[Column]) -> Grid | None:
    parts = {}
    for column in columns:
        if match := re.fullmatch(place, column.name):
            blank = dict.fromkeys(("left", "joint", "mark", "after", "right"), "")
            parts[column] = blank | match.groupdict()
    joints = Counter((p["joint"], p["mark"], p["after"]) for p in parts.values())
    for joint, mark, after in sorted(joints, key=joints.__getitem__)[-1:]:
        own = {
            c: p
            for c, p in parts.items()
            if (p["joint"], p["mark"], p["after"]) == (joint, mark, after)
        }
        found = {
            (p["left"] + after * bool(p["left"]) + p["right"], p["level"]): c
            for c, p in own.items()
        }
        bare = _first_wave(found, columns) if joint or mark else {}
        found = bare | found
        counts = Counter(item for item, _ in found)
        found = {
            (item, level): c for (item, level), c in found.items() if item and counts[item] > 1
        }
        left, right = (any(p[side] for p in own.values()) for side in ("left", "right"))
        pattern = f"{'{item}' * left}{joint}{mark}{{}}{after}{'{item}' * right}"
        grid = Grid(found, None if bare or (left and right) else pattern, mark.strip("_. -"))
        size = len(grid.items) * len(grid.levels)
        if len(grid.items) > 1 and len(found) >= max(0.7 * size, 0.6 * len(columns)):
            return grid
    return None


def _first_wave(
    later: dict[tuple[str, str], Column], columns: list[Column]
) -> dict[tuple[str, str], Column]:
    """Columns named by the item alone, as `sleep` beside `sleep_2`. A total has more values."""
    most = max(len(column.values) for column in later.values())
    items, levels = ({key[i] for key in later} for i in (0, 1))
    bare = [c for c in columns if c.name in items and len(c.values) <= most + 1]
    if len(bare) <= len(items) / 2:
        return {}
    numbers = [int(level) for level in levels if level.isdigit()]
    level = str(int(min(numbers) == 2)) if len(numbers) == len(levels) else "baseline"
    return {} if level in levels else {(column.name, level): column for column in bare}


def occasion_order(labels: list[str]) -> list[str]:
    """By the usual words, by numbers in one form of label, or else as they stand."""

    def rank(label: str) -> int | None:
        return next((i for i, words in enumerate(_WORDS) if re.fullmatch(words, label, re.I)), None)

    if None not in map(rank, labels):
        return sorted(labels, key=lambda label: (rank(label), cells.natural_order(label)))
    alike = len({re.sub(r"\d+", "", label) for label in labels}) == 1
    return sorted(labels, key=cells.natural_order) if alike else labels
