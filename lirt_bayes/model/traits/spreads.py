"""Which persons and occasions share an SD."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.model.labels import label_table, pick
from lirt_bayes.model.measurement.versions import fitted_groups, groups_of, or_everyone
from lirt_bayes.spec.models import Spec

# Fewer persons say too little about an SD, and MML may then put it at 0.
LEAST_FOR_SD = 20


@dataclass(frozen=True)
class Spreads:
    """`index[group[person], occasion]` is a row of `labels`, or -1 for the SD that `unit` names."""

    group: np.ndarray
    index: np.ndarray
    labels: pd.DataFrame
    unit: pd.DataFrame


def sd_defaults(spec: Spec, data: Responses, by_time: bool) -> dict[str, Any]:
    """One SD for groups that differ in it biases their means, and looks like DIF."""
    columns = spec.groupings
    least = LEAST_FOR_SD if spec.least_for_sd is None else spec.least_for_sd
    large = persons_by_cell(data, columns, by_time)[1] >= least
    # With a highest possible total below 3, a spread can hardly be told from a mean.
    totals = np.add.reduceat(data.max_score[data.item], data.rating_start[data.first_ratings])
    if large.sum(0).max() < 2 or np.median(totals) < 3:
        return {"group_sd": False}
    group_sd = columns if len(columns) > 1 else True
    return {"group_sd": group_sd, "least_for_sd": least, "sd_by_time": by_time}


def persons_by_cell(data: Responses, columns: list[str], by_time: bool) -> tuple[np.ndarray, ...]:
    """Each combination of the columns' groups, with its persons at each occasion or in all."""
    groups = np.array([groups_of(data, column)[0] for column in or_everyone(columns)])
    group, member = distinct_rows(*groups)
    seen = data.seen if by_time else data.seen.any(1, keepdims=True)
    return groups[:, member], np.array([np.bincount(group, there) for there in seen.T]).T


def spreads(
    spec: Spec,
    data: Responses,
    fitted: Responses,
    by_time: bool,
    first_is_one: bool = False,
    borrow: bool = False,
) -> Spreads:
    """With `borrow`, an occasion that few attended takes the SDs of the nearest one."""
    columns = spec.sd_columns
    groups, persons = persons_by_cell(fitted, columns, by_time)
    (n_groups, times), largest = persons.shape, persons.argmax(0)
    owner = np.where(persons >= (spec.least_for_sd or 0), np.arange(n_groups)[:, None], largest)
    cell = owner * times + np.arange(times)
    enough = np.flatnonzero(persons.max(0) >= (spec.least_for_sd or 0))
    if borrow and by_time and len(enough):
        cell = cell[:, enough[_nearest(fitted.time_values, fitted.time_values[enough])]]
    own = np.setdiff1d(cell, cell[0, 0] if first_is_one else [])
    index = np.where(np.isin(cell, own), np.searchsorted(own, cell), -1)
    free, own = len(own), np.append(own, cell[0, :1] if first_is_one else own[:0])

    names = {
        column: pick(groups_of(fitted, column)[1], codes[own // times])
        for column, codes in zip(columns, groups, strict=False)
    }
    labels = {"time": pick(fitted.times, own % times)} if by_time else {}
    if spec.groupings and spec.groupings[0] in names:
        labels["group"] = names.pop(spec.groupings[0])
    if names:
        labels["term"] = [
            ":".join(f"{column}[{group}]" for column, group in zip(names, row, strict=True))
            for row in zip(*names.values(), strict=True)
        ]
    theirs = [fitted_groups(data, fitted, column) for column in or_everyone(columns)]
    group = pd.MultiIndex.from_arrays(groups).get_indexer(pd.MultiIndex.from_arrays(theirs))
    table = label_table(len(own), **labels)
    return Spreads(
        group=np.where(group >= 0, group, persons.sum(1).argmax()),
        index=index[:, _nearest(data.time_values, fitted.time_values[:times])],
        labels=table[:free],
        unit=table[free:],
    )


def _nearest(times: np.ndarray, among: np.ndarray) -> np.ndarray:
    return np.abs(times[:, None] - among).argmin(1)
