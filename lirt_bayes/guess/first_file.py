"""From a table to a proposal for reading it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from lirt_bayes.data.cells import squeeze
from lirt_bayes.data.files import read_table
from lirt_bayes.data.header import body_of
from lirt_bayes.data.value_labels import described, doubtful_codes, labels_of
from lirt_bayes.errors import InputError, listing
from lirt_bayes.guess.columns import Column, role_of, row_means, stem_of
from lirt_bayes.guess.from_facets import facets_proposal
from lirt_bayes.guess.proposal import Keys, Proposal
from lirt_bayes.guess.roles import Roles
from lirt_bayes.guess.scales import Items, code_readings, find_scales
from lirt_bayes.guess.wide import Grid, best_grid, by_rater_and_time


def propose(path: str | Path) -> Proposal:
    """Readings that the data leave open become choices, which the user must make."""
    table = read_table(path, lambda name: role_of(name) is not None)
    about, table.attrs = table.attrs, {}
    if "facets" in about:
        return facets_proposal(table, about["facets"])
    table = body_of(table, [])
    named = {" ".join(str(name).split()): values for name, values in table.items()}
    columns = [Column.read(name, values) for name, values in named.items() if name]
    if table.empty or not columns:
        raise InputError(f"{path} holds no responses. It needs at least one row of data.")

    proposal, labelled = Proposal(), about.get("value_labels", {})
    if _persons_in_columns(columns, proposal):
        return proposal
    roles = Roles(columns, proposal)
    candidates = _possible_scores(roles.rest)
    no_answer = [
        code
        for c in candidates
        for code in doubtful_codes(named[c.name], labels_of(labelled, c.name))
    ]
    readings = _long(roles, candidates) if roles.item else _by_column(roles, candidates)
    if not readings:
        raise InputError(
            f"No column of {path} looks like an item's scores; it has {listing(named, 20)}. Check "
            "that this is the file with the responses, or write the model file yourself."
        )
    scored = _offer(proposal, readings, no_answer)
    _offer_for_bad_rows(proposal, roles, ~np.isnan(row_means(scored)))
    used = {*roles.keys, *(c for _, own in readings.values() for c in own)}
    if unused := [
        c.name for c in columns if c not in used and c.name != proposal.data.get("count")
    ]:
        proposal.remarks.append(f"Columns not used: {listing(unused, 30)}")
    if weights := [name for name in unused if squeeze(name).endswith(("weight", "wgt"))]:
        proposal.remarks.append(f"If '{weights[0]}' holds survey weights, name it as 'weight'.")
    proposal.remarks += described(labelled, list(named))
    return proposal


def _persons_in_columns(columns: list[Column], proposal: Proposal) -> bool:
    """A row for each item, and more columns of scores than a long table would have."""
    keys = {c.role: c.name for c in columns if c.role in ("item", "time", "rater")}
    persons = [c for c in columns if c.name not in keys.values()]
    if "item" not in keys or len(persons) < 10 or any(c.role for c in persons):
        return False
    if not all(c.may_be_scores or len(c.values) == 1 for c in persons):
        return False
    proposal.data |= {str(role): name for role, name in keys.items()} | {"columns": "{person}"}
    proposal.offer("codes", *code_readings(persons, []))
    return True


def _possible_scores(columns: list[Column]) -> list[Column]:
    """An item that all answered alike is known by its name."""
    stems = {stem_of(c.name) for c in columns if c.may_be_scores}
    return [
        c
        for c in columns
        if c.role in (None, "score")
        and (c.may_be_scores or (len(c.values) == 1 and stem_of(c.name) in stems))
    ]


# By name, the keys that say where the scores are, and those scores' columns.
type Readings = dict[str, tuple[Keys, list[Column]]]


def _long(roles: Roles, candidates: list[Column]) -> Readings:
    found = [c for c in candidates if c.role == "score"] or [c for c in candidates if c.is_numeric]
    if "item" not in roles.proposal.data:
        # The choice of what the second column is has placed the scores already.
        return {c.name: ({}, [c]) for c in candidates[:1]}
    return {c.name: ({"score": c.name}, [c]) for c in found}


def _by_column(roles: Roles, candidates: list[Column]) -> Readings:
    alone = _each_scale(
        {column.name: [column] for column in candidates}, lambda names: {"items": names}
    )
    if not roles.time and not roles.rater and (both := by_rater_and_time(candidates)):
        pattern, items = both
        return _each_scale(items, lambda names: {"columns": pattern, "items": names})
    grid = best_grid(candidates)
    possible = [role for role, taken in (("time", roles.time), ("rater", roles.rater)) if not taken]
    if grid is None or (grid.named_role and grid.named_role not in possible):
        return alone
    if not grid.pattern or roles.rater or roles.proposal.data.get("facets"):
        possible = [role for role in possible if role == "time"]
    if grid.named_role in possible:
        return _on_grid(grid, str(grid.named_role))
    numbered = all(level.isdigit() for level in grid.levels) and not grid.mark
    if numbered and roles.time:
        return alone
    if numbered and "time" in possible and grid.shows_occasions():
        return _on_grid(grid, "time")
    words = {"time": "occasions", "rater": "raters"}
    readings = {
        f"{words[role]} {name}".removesuffix(" items"): reading
        for role in possible
        for name, reading in _on_grid(grid, role).items()
    }
    return readings | alone


def _on_grid(grid: Grid, role: str) -> Readings:
    return _each_scale(grid.items, lambda names: grid.keys(role, names))


def _each_scale(items: Items, keys: Callable[[list[str]], Keys]) -> Readings:
    scales = [names for names in find_scales(items) if names]
    if len(scales) == 1:
        return {"items": (keys(scales[0]), [c for name in scales[0] for c in items[name]])}
    return {
        f"{names[0]} to {names[-1]}": (keys(names), [c for name in names for c in items[name]])
        for names in scales
    }


def _offer(proposal: Proposal, readings: Readings, no_answer: list[Any]) -> list[Column]:
    """Offer the readings with their codes, and return the first one's columns."""
    codes = {name: code_readings(own, no_answer) for name, (_, own) in readings.items()}
    (question, first), *others = codes.values()
    layouts = {name: keys for name, (keys, _) in readings.items()}
    if all(own == first for _, own in others):
        proposal.offer("codes", question, first)
    else:
        layouts = {
            name + f", {way}" * (len(codes[name][1]) > 1): keys | own
            for name, keys in layouts.items()
            for way, own in codes[name][1].items()
        }
    proposal.offer(
        "scores", "Which columns hold the scores, and what do their names tell apart?", layouts
    )
    return next(iter(readings.values()))[1]


def _offer_for_bad_rows(proposal: Proposal, roles: Roles, answered: np.ndarray) -> None:
    keys, faults = {}, []
    for column in roles.keys:
        if count := int((answered & (column.codes < 0)).sum()):
            keys["unidentified"] = "drop"
            faults.append(f"{count:,} rows have responses but no '{column.name}'.")
    if count := int(roles.repeats(among=answered).sum()):
        keys["duplicates"] = "drop"
        faults.append(
            f"{count:,} rows repeat an earlier one's {listing(c.name for c in roles.keys)}."
        )
    if keys:
        proposal.offer("rows", " ".join(faults), {"leave_out": keys, "corrected_in_the_file": {}})
