"""Which persons and occasions share an SD."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.design.labels import label_table, pick
from lirt_bayes.design.versions import fitted_groups, groups_of, or_everyone
from lirt_bayes.spec.models import GMFML, Spec


@dataclass(frozen=True)
class Spreads:
    """`index[kind[person], occasion]` is a row of `labels`, or -1 where the SD is 1."""

    kind: np.ndarray
    index: np.ndarray
    labels: pd.DataFrame


def persons_by_cell(data: Responses, columns: list[str], by_time: bool) -> tuple[np.ndarray, ...]:
    """Each combination of the columns' groups, with its persons at each occasion or in all."""
    groups = np.array([groups_of(data, column)[0] for column in or_everyone(columns)])
    kind, member = distinct_rows(*groups)
    seen = data.seen if by_time else data.seen.any(1, keepdims=True)
    return groups[:, member], np.array([np.bincount(kind, there) for there in seen.T]).T


def spreads(
    spec: Spec, data: Responses, fitted: Responses, by_time: bool, first_is_one: bool
) -> Spreads:
    columns = spec.sd_columns
    groups, persons = persons_by_cell(fitted, columns, by_time)
    (kinds, times), largest = persons.shape, persons.argmax(0)
    owner = np.where(persons >= (spec.least_for_sd or 0), np.arange(kinds)[:, None], largest)
    cell = owner * times + np.arange(times)
    enough = np.flatnonzero(persons.max(0) >= (spec.least_for_sd or 0))
    if isinstance(spec, GMFML) and by_time and len(enough):
        # A growth curve also reaches occasions that few attended, or none.
        cell = cell[:, enough[_nearest(fitted.time_values, fitted.time_values[enough])]]
    own = np.setdiff1d(cell, cell[0, 0] if first_is_one else [])
    index = np.where(np.isin(cell, own), np.searchsorted(own, cell), -1)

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
    kind = pd.MultiIndex.from_arrays(groups).get_indexer(pd.MultiIndex.from_arrays(theirs))
    return Spreads(
        kind=np.where(kind >= 0, kind, persons.sum(1).argmax()),
        index=index
        if times == data.n_times
        else index[:, _nearest(data.time_values, fitted.time_values[:times])],
        labels=label_table(**labels),
    )


def _nearest(times: np.ndarray, among: np.ndarray) -> np.ndarray:
    return np.abs(times[:, None] - among).argmin(1)
