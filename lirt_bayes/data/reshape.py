"""Tables of other shapes, restated as one with a column for each role and a row for each person."""

from collections import defaultdict

import numpy as np
import pandas as pd

from lirt_bayes.data import cells
from lirt_bayes.data.cells import squeeze
from lirt_bayes.data.columns import column
from lirt_bayes.data.layout import Layout
from lirt_bayes.data.limits import require_within
from lirt_bayes.data.occasions import ARM
from lirt_bayes.errors import InputError, listing

type Shaped = tuple[pd.DataFrame, Layout]


def reshaped(table: pd.DataFrame, layout: Layout, notes: list[str]) -> Shaped:
    for step in (_stacked, _with_one_rater, _with_arm, _repeated):
        table, layout = step(table, layout, notes)
    return table, layout


def _stacked(table: pd.DataFrame, layout: Layout, notes: list[str]) -> Shaped:
    """Columns for each rater or person go one below the other."""
    roles = layout.stacked_roles()
    if not roles:
        return table, layout
    keys = {squeeze(name): name for name in layout.key_columns()}
    blocks: dict[tuple[str, ...], dict[str, pd.Series]] = defaultdict(dict)
    for position, name in enumerate(map(str, table.columns)):
        found = [] if squeeze(name) in keys else layout.readings(name)
        if len(found) > 1:
            ways = (" and ".join(f"{role} {label}" for role, label in one.items()) for one in found)
            raise InputError(f"Column '{name}' could be {', or '.join(ways)}. Rename the columns.")
        for one in found:
            block, item = blocks[tuple(one[role] for role in roles)], one.get("item", "score")
            if item in block:
                raise InputError(f"The table has two columns like '{name}'. Rename or drop one.")
            block[item] = table.iloc[:, position]
    if not blocks:
        raise InputError(
            f"The table has no column like '{layout.columns}'. "
            f"Its columns are {listing(table.columns, 20)}."
        )
    shared = {name: column(table, name) for name in keys.values()}
    changes: dict[str, object] = {role: role for role in roles} | {"columns": None}
    if not layout.person and "person" not in roles:
        shared["person"], changes["person"] = (
            pd.Series(range(1, len(table) + 1), table.index),
            "person",
        )
    parts = [
        pd.DataFrame(shared | own).assign(**dict(zip(roles, labels, strict=True)))
        for labels, own in blocks.items()
    ]
    if layout.item:
        changes["score"] = "score"
    elif not layout.items:
        changes["items"] = ["score"]
    if "rater" in roles:
        raters = dict.fromkeys(labels[roles.index("rater")] for labels in blocks)
        notes.append(f"The column names give these raters: {listing(raters, 20)}.")
    return pd.concat(parts), layout.replace(**changes)


def _with_one_rater(table: pd.DataFrame, layout: Layout, notes: list[str]) -> Shaped:
    if layout.rater is None or isinstance(layout.rater, str):
        return table, layout
    joined = None
    for name in layout.rater:
        codes, labels = cells.identifiers(column(table, name), notes)
        part = pd.Series(pd.Categorical.from_codes(codes, labels.astype(str)), table.index).astype(
            "str"
        )
        joined = part if joined is None else joined + " / " + part.to_numpy()
    name = " / ".join(layout.rater)
    # Left in the table, the parts would pass for items.
    parts = set(map(squeeze, layout.rater))
    layout = layout.replace(rater=name)
    parts -= set(map(squeeze, layout.key_columns()))
    kept = [squeeze(own) not in parts for own in table.columns]
    return table.loc[:, kept].assign(**{name: joined}), layout


def _with_arm(table: pd.DataFrame, layout: Layout, notes: list[str]) -> Shaped:
    """REDCap has the arm only in its event names."""
    wanted = [name for name in (*layout.covariates, *layout.where) if squeeze(name) == "arm"]
    if wanted and layout.time and "arm" not in map(squeeze, table.columns):
        arm = column(table, layout.time).astype("str").str.extract(ARM, expand=False)
        if arm.notna().any():
            notes.append(f"'{wanted[0]}' was taken from the names in '{layout.time}'.")
            table = table.assign(**{wanted[0]: arm})
    return table, layout


def _repeated(table: pd.DataFrame, layout: Layout, notes: list[str]) -> Shaped:
    """A row that stands for several persons becomes a row for each."""
    if not layout.count:
        return table, layout
    table = table[~table.replace("", np.nan).isna().all(axis=1)]
    count = cells.numbers(column(table, layout.count))
    if (wrong := ~(count >= 0) | (count % 1 > 0)).any():
        raise InputError(
            f"Column '{layout.count}' has {count[wrong][0]:g} in row {table.index[wrong][0]}, and "
            "must count persons. Use whole numbers from 0, or name survey weights in 'weight'."
        )
    if layout.person:
        persons = [cells.identifiers(column(table, name), [])[0] for name in layout.person]
        if (varies := pd.Series(count).groupby(persons).transform("nunique").to_numpy() > 1).any():
            raise InputError(
                f"Column '{layout.count}' differs between the rows of one person, as in row "
                f"{table.index[varies][0]}. Give each of them the same count."
            )
    size = int(count.sum()) * (1 if layout.item else len(layout.items) or table.shape[1])
    require_within("counted responses", size, f"Column '{layout.count}'", "Is it the right column?")
    rows = np.repeat(np.arange(len(table)), count.astype(int))
    table, changes = table.iloc[rows], {}
    if layout.person:
        table = table.assign(copy=np.arange(len(rows)) - np.searchsorted(rows, rows) + 1)
        changes = {"person": [*layout.person, "copy"]}
    notes.append(f"Each row was counted as often as '{layout.count}' says.")
    return table, layout.replace(**changes)
