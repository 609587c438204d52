"""The label columns that name parameters."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data.cells import meaning
from lirt_bayes.errors import InputError, suggestion

LABELS = (
    "item",
    "trait",
    "time",
    "given_trait",
    "given",
    "group",
    "dif_group",
    "rater",
    "rating_time",
    "step",
    "between",
    "term",
)


def label_table(rows: int = 1, /, **columns: Any) -> pd.DataFrame:
    """Labels as the user's own objects, with None where a column does not apply."""
    table = {name: pd.Series(list(values), dtype=object) for name, values in columns.items()}
    return pd.DataFrame(table) if table else pd.DataFrame(index=range(rows))


def pick(labels: Sequence[Any], codes: np.ndarray) -> list[Any]:
    return [labels[code] if code >= 0 else None for code in codes]


def describe(labels: pd.DataFrame) -> list[str]:
    """Each row in words, such as 'awake, time 2, step 1'."""
    columns = [name for name in LABELS if name in labels and name != "between"]
    prefixes = [
        "" if name in ("item", "term") else f"{name.removeprefix('dif_')} " for name in columns
    ]
    return [
        ", ".join(f"{p}{v}" for p, v in zip(prefixes, row, strict=True) if not pd.isna(v))
        for row in labels[columns].to_numpy(object)
    ]


def item_called(name: str) -> str:
    """A bare number would not read as an item."""
    return f"item {name}" if str(name)[:1].isdigit() else name


def in_words(labels: pd.DataFrame) -> list[str]:
    """For a reader: `describe` gives keys, whose 'given' is an answer or else the other time."""
    of_items = labels["item"].notna() if "item" in labels else np.zeros(len(labels), bool)
    if "item" in labels:
        labels = labels.assign(item=labels["item"].map(item_called, na_action="ignore"))
    return [
        re.sub(r"(^|, )given ", r"\1given answer " if is_item else r"\1with time ", text).replace(
            "given_trait ", "with trait "
        )
        for text, is_item in zip(describe(labels), of_items, strict=True)
    ]


def full_names(labels: pd.DataFrame) -> list[str]:
    """Each row with its parameter, such as 'threshold (awake, step 1)'."""
    return [
        f"{name} ({text})" if text else name
        for name, text in zip(labels.parameter, in_words(labels), strict=True)
    ]


def position(label: Any, labels: Sequence[Any], what: str) -> int:
    """Where a label that the user gave stands among an occasion's, group's or rater's labels."""
    for spelling in (str, meaning):
        spelled = [spelling(known) for known in labels]
        if spelling(label) in spelled:
            return spelled.index(spelling(label))
    raise InputError(f"The data have no {what} '{label}'. {suggestion(label, labels)}")


def with_ids(ids: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """The id columns in front of a table. One that shares a column's name gets `_id` added."""
    return ids.rename(columns=lambda name: f"{name}_id" if name in table else name).join(table)
