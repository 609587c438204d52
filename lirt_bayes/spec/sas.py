"""The `names` table of the LIRT SAS macros, read as a model."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data import cells
from lirt_bayes.data.cells import squeeze
from lirt_bayes.data.columns import column
from lirt_bayes.data.files import read_table
from lirt_bayes.data.layout import Layout
from lirt_bayes.errors import InputError
from lirt_bayes.spec.files import ModelFile
from lirt_bayes.spec.models import LongitudinalGPCM, Spec

_SPLIT = re.compile(r"cat(\d+)_(.+)", re.IGNORECASE)


@dataclass
class _Item:
    """An item's column at each occasion, and the columns that %LIRT_SPLIT made of the last."""

    columns: dict[str, str]
    max_score: int
    free: bool
    drifts: bool = False
    split: tuple[str, ...] = ()


def read_sas_names(
    names: str | Path | pd.DataFrame, data: str | Path | pd.DataFrame, person: str | None = None
) -> ModelFile:
    """The model and layout that a `names` table describes, for one or two occasions.

    Rows with one name each are drift, and columns named as %LIRT_SPLIT names them are dependence,
    or DIF if they were split by a column that is not an item. `data` shows what split them.
    """
    rows = _rows(_as_table(names, {"name", "name1", "name2", "max"}))
    table = _as_table(data, {squeeze(name) for row in rows for name in row.columns.values()})
    items = _named(_paired(_merged(rows)))
    columns: dict[str, dict[str, Any]] = {item: dict(row.columns) for item, row in items.items()}
    owner = {squeeze(name): item for item, names in columns.items() for name in names.values()}
    last = max(time for names in columns.values() for time in names)
    earlier = [row.columns["1"] for row in items.values() if "1" in row.columns]
    candidates = earlier if last == "2" else list(map(str, table.columns))
    dependence, dif, present = {}, {}, set(map(squeeze, table.columns))
    for item, found in items.items():
        if not found.split:
            continue
        source = _splitter(table, found, candidates)
        if squeeze(source) in owner:
            dependence[item] = owner[squeeze(source)]
        else:
            dif[item] = source
        # The unsplit column also holds the responses that the macro drops.
        if squeeze(found.columns[last]) not in present:
            columns[item][last] = found.split
    free = [item for item, found in items.items() if found.free]
    on_itself = all(item == on for item, on in dependence.items())
    spec = LongitudinalGPCM(
        discrimination="free" if len(free) == len(items) else free or "common",
        drift=[item for item, found in items.items() if found.drifts and not found.split],
        dependence=list(dependence) if on_itself else dependence,
        dif=dif,
    )
    categories: dict[str, Any] = {item: range(found.max_score + 1) for item, found in items.items()}
    layout = Layout(person=[person] if person else [], columns=columns, categories=categories)
    return ModelFile(spec, layout)


def _as_table(source: str | Path | pd.DataFrame, expected: set[str]) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    return read_table(source, lambda name: squeeze(name) in expected)


def _text(cell: Any) -> str:
    return "" if pd.isna(cell) or cells.is_blank(cell) else str(cell).strip()


def _rows(table: pd.DataFrame) -> list[_Item]:
    single = "name" in map(squeeze, table.columns)
    heads = {"1": "name"} if single else {"1": "name1", "2": "name2"}
    tops, flags = cells.numbers(column(table, "max")), map(_text, column(table, "disc_yn"))
    rows = []
    for i, (top, flag) in enumerate(zip(tops, flags, strict=True)):
        named = {time: _text(column(table, head).iloc[i]) for time, head in heads.items()}
        named = {time: name for time, name in named.items() if name}
        if not named:
            continue
        if flag not in ("Y", "N", "n", "") or not (1 <= top <= 1000 and top.is_integer()):
            raise InputError(
                f"The names row for {' and '.join(named.values())} has "
                f"max = {top:g} and disc_yn = '{flag}'. "
                "Give the top score, and a capital Y or N: the macros read anything but Y as N."
            )
        rows.append(_Item(named, int(top), flag == "Y"))
    if not rows:
        raise InputError("The names table lists no items. Add a row for each.")
    return rows


def _merged(rows: list[_Item]) -> list[_Item]:
    """With the rows of each split column made one."""
    merged: dict[tuple[str, ...], _Item] = {}
    for row in rows:
        (time, name), *others = row.columns.items()
        match = None if others else _SPLIT.fullmatch(name)
        if match is None:
            merged[time, name, "whole"] = row
            continue
        whole = merged.setdefault(
            (time, squeeze(match[2])), _Item({time: match[2]}, row.max_score, row.free)
        )
        if (whole.max_score, whole.free) != (row.max_score, row.free):
            raise InputError(
                f"The split columns of '{match[2]}' differ in max or disc_yn. Make them agree."
            )
        whole.split += (name,)
    return list(merged.values())


def _stem(name: str) -> str:
    return re.sub(r"([_. ]t|[_. ])?[12]$", "", name, flags=re.IGNORECASE) or name


def _paired(rows: list[_Item]) -> list[_Item]:
    """With an item's two single-name rows made one. Unpaired, they give the same likelihood."""
    firsts = {squeeze(_stem(row.columns["1"])): row for row in rows if list(row.columns) == ["1"]}
    kept = []
    for row in rows:
        first = firsts.get(squeeze(_stem(row.columns["2"]))) if list(row.columns) == ["2"] else None
        if (
            first is not None
            and (first.max_score, first.free) == (row.max_score, row.free)
            and "2" not in first.columns
        ):
            first.columns["2"], first.drifts, first.split = row.columns["2"], True, row.split
        else:
            kept.append(row)
    return kept


def _named(rows: list[_Item]) -> dict[str, _Item]:
    stems = [
        _stem(row.columns["1"]) if len(row.columns) == 2 else next(iter(row.columns.values()))
        for row in rows
    ]
    if len(set(map(squeeze, stems))) < len(stems):
        stems = [next(iter(row.columns.values())) for row in rows]
    if len(set(map(squeeze, stems))) < len(stems):
        raise InputError("The names table lists a column twice. List each once.")
    return dict(zip(stems, rows, strict=True))


def _splitter(table: pd.DataFrame, item: _Item, candidates: list[str]) -> str:
    """The column whose value says which split column is filled."""
    if squeeze(item.split[0]) not in map(squeeze, table.columns) and len(item.columns) == 2:
        return item.columns["1"]
    level = np.full(len(table), np.nan)
    for name in item.split:
        level[~np.isnan(cells.numbers(column(table, name)))] = int(_SPLIT.findall(name)[0][0])
    filled = ~np.isnan(level)
    for name in sorted(candidates, key=lambda name: name not in item.columns.values()):
        codes, values = cells.distinct(column(table, name))
        numbers = [
            key if isinstance(key := cells.meaning(value), float) else np.nan for value in values
        ]
        if (cells.recode(codes, numbers, np.nan)[filled] == level[filled]).all():
            return name
    raise InputError(
        f"No column tells which of {', '.join(item.split)} is filled. Split the data again."
    )


def require_macro_model(spec: Spec, occasions: int) -> None:
    if (
        not isinstance(spec, LongitudinalGPCM)
        or occasions > 2
        or spec.known
        or spec.terms
        or spec.testlets
        or spec.traits
        or spec.trend
        or spec.floor_class
        or spec.item_type != "gpcm"
    ):
        raise InputError(
            "The SAS tables describe the longitudinal GPCM at one or "
            "two occasions, without 'known' values, random effects or any wider model."
        )
