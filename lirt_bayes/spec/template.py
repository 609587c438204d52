"""A first model file, guessed from a table's columns for the user to correct."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from lirt_bayes.data import cells
from lirt_bayes.data.cells import squeeze
from lirt_bayes.data.files import read_table
from lirt_bayes.data.limits import LIMITS
from lirt_bayes.errors import listing
from lirt_bayes.spec.files import toml_value

_ROLES = {
    "person": (
        r"id|id(nr|no|num|stud)|(person|subj|subject|patient|participant|"
        r"student|candidate|examinee|usubj|p)(id|nr|no)?"
    ),
    "time": r"(time(point)?|wave|occasion|a?visit|week|month|session)(id|n|no|nr|num|number)?",
    "rater": r"(rater|judge|marker|examiner|assessor)(id)?",
    "item": r"item(id|name)?|criterion|question",
    "score": r"score|resp(onse)?|rating|answer|value",
}
_ANY_ROLE = "|".join(_ROLES.values())
_COVARIATE = r"group|arm|treat(ment)?|sex|gender|age|site|study|cohort|type|task"
# Words for occasions, first to last.
_WORDS = ("pre|before|base(?:line)?|bl", "mid", "post|after|end", r"fu\d*|follow_?up\d*", "final")
_WHEN = f"(?i:{'|'.join(_WORDS)})"
_COMMENTS = {
    "person": "what identifies a person; a list if it takes several columns",
    "time": "the occasion",
    "times": "CHECK: the occasions, first to last",
    "rater": "who gave the score",
    "item": "one response per row: its item",
    "score": "and its score",
    "columns": "how the item columns are named",
    "items": "CHECK: only the items of one scale",
    "categories": (
        "CHECK: every valid code, lowest to highest; move codes for no answer to 'missing'"
    ),
}
_TITLE = "# Guessed from the columns. Correct it, then run: lirt-bayes check DATA --model FILE"
_DATA_HINTS = """\
# missing = [9, 99]  # codes for no answer
# missing_in = {age = [-99]}  # such codes in other columns
# reverse = ["item"]  # reverse-keyed items"""
_MODEL_HINTS = """\
# group = "column"  # a mean for each group
# discrimination = "common"  # one slope for all items"""
_RATER_HINTS = """\
# growth = 1  # degree of the growth curve
# ar = 1  # autoregressive residuals
# severity_by_time = true"""
_WAVE_HINTS = """\
# drift = ["item"]  # items that change over time
# dependence = ["item"]  # items that echo the previous answer"""


def first_model_file(path: str | Path) -> str:
    """The text of a commented model file for the table at `path`."""
    table = read_table(path, lambda name: bool(re.fullmatch(_ANY_ROLE, squeeze(name))))
    names = {str(name).strip(): values for name, values in table.items() if str(name).strip()}
    guess, unused = _guessed_layout(names)
    raters = "rater" in guess
    lines = [_TITLE, "", "[data]"]
    if "person" not in guess:
        lines.append(
            '# person = "id"  # CHECK: no id column was recognised, so each row is a person'
        )
    lines += [f"# {_COMMENTS[key]}\n{key} = {toml_value(value)}" for key, value in guess.items()]
    lines.append(_DATA_HINTS)
    if unused:
        lines.append(f"# Columns not used: {listing((' '.join(n.split()) for n in unused), 30)}")
    lines += ["", "[model]", f'family = "{"gmfml" if raters else "longitudinal_gpcm"}"']
    lines += [_MODEL_HINTS, _RATER_HINTS if raters else _WAVE_HINTS]
    return "\n".join(lines) + "\n"


def _guessed_layout(names: dict[str, pd.Series]) -> tuple[dict[str, Any], list[str]]:
    """The keys of `[data]`, and the columns that they leave unused."""
    guess: dict[str, Any] = {}
    for role, pattern in _ROLES.items():
        if found := [name for name in names if re.fullmatch(pattern, squeeze(name))]:
            guess[role] = found[0]
    if not {"item", "score"} <= set(guess):
        guess = {role: name for role, name in guess.items() if role not in ("item", "score")}
    others = [name for name in names if name not in guess.values()]
    if "score" in guess:
        scored = [guess["score"]]
    else:
        scored = [name for name in others if _looks_like_item(name, names[name])]
    if "time" in guess and not cells.is_numeric(labels := _filled(names[guess["time"]])):
        guess["times"] = labels
    if "score" not in guess:
        guess |= ({} if "time" in guess else _wide_pattern(scored)) or {"items": scored}
    codes = {cells.meaning(code): code for name in scored for code in _filled(names[name])}
    ordered = sorted(codes, key=cells.natural_order)[: LIMITS["categories"]]
    guess["categories"] = [
        cells.tidy_number(key) if isinstance(key, float) else codes[key] for key in ordered
    ]
    return guess, [name for name in others if name not in scored]


def _filled(column: pd.Series) -> list[Any]:
    return [value for value in column.dropna().unique() if not cells.is_blank(value)]


def _looks_like_item(name: str, column: pd.Series) -> bool:
    most_codes = min(45, max(len(column) // 2, 12))
    if column.nunique() > most_codes or re.fullmatch(_COVARIATE, squeeze(name)):
        return False
    values = _filled(column)
    return len(values) > 1 and cells.is_numeric(values)


def _wide_pattern(columns: list[str]) -> dict[str, Any]:
    """A pattern, if the columns are two or more items at two or more occasions."""
    shapes = (
        r"(?P<item>.+?)(?P<a>[_. ]?(?:[TtWwVv]|wave|time)|[_. ])(?P<time>\d{1,2})(?P<b>)",
        rf"(?P<item>.+?)(?P<a>[_. ])(?P<time>{_WHEN})(?P<b>)",
        r"(?P<b>[TtWwVv]|wave|time)(?P<time>\d{1,2})(?P<a>[_. ])(?P<item>.+)",
        rf"(?P<b>)(?P<time>{_WHEN})(?P<a>[_. ])(?P<item>.+)",
        r"(?P<item>.+)(?P<a>)(?P<time>\d)(?P<b>)",
    )
    for shape in shapes:
        matches = [match for name in columns if (match := re.fullmatch(shape, name))]
        times = defaultdict(set)
        for match in matches:
            times[match["item"]].add(match["time"])
        joints = {(match["a"], match["b"]) for match in matches}
        sets = list(times.values())
        if (
            len(joints) == 1
            and len(matches) > 0.8 * len(columns)
            and sets.count(max(sets, key=len)) > 1
            and len(matches) > len(sets)
        ):
            joint, prefix = joints.pop()
            time_first = matches[0].start("time") < matches[0].start("item")
            pattern = (
                f"{prefix}{{time}}{joint}{{item}}" if time_first else f"{{item}}{joint}{{time}}"
            )
            labels = list(dict.fromkeys(match["time"] for match in matches))
            order = {} if labels[0].isdigit() else {"times": sorted(labels, key=_word_order)}
            return {"columns": pattern, "items": list(times)} | order
    return {}


def _word_order(word: str) -> tuple[int, Any]:
    rank = next(i for i, words in enumerate(_WORDS) if re.fullmatch(words, word, re.IGNORECASE))
    return rank, cells.natural_order(word)
