"""The component of drift in real time: items whose difficulty follows a curve."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from lirt_bayes.data.scales import item_position
from lirt_bayes.errors import InputError
from lirt_bayes.model.component import Component, Equation
from lirt_bayes.model.effects import FixedEffect
from lirt_bayes.model.labels import label_table
from lirt_bayes.model.linear import Matrix, block_diagonal
from lirt_bayes.model.measurement.items import Items
from lirt_bayes.model.traits.shapes import Shape
from lirt_bayes.model.traits.trait_model import TraitModel


@dataclass(frozen=True)
class Trends(Component):
    """T_i(t) = sum_q trend_iq * B_q(t), for the terms B_q of a curve beyond its intercept."""

    items: Items
    trait: TraitModel[Any]

    def __len__(self) -> int:
        return len(self.chosen)

    @cached_property
    def chosen(self) -> list[int]:
        names, data = self.items.spec.trend, self.items.data
        return sorted({item_position(name, data.items, "trend") for name in names})

    @property
    def shape(self) -> Shape:
        return self.trait.means.course.trend

    @cached_property
    def item(self) -> np.ndarray:
        """Each response's position among the `chosen`, or -1."""
        return pd.Index(self.chosen).get_indexer(pd.Index(self.items.data.item))

    @cached_property
    def elapsed(self) -> np.ndarray:
        """By response, and 0 where it has no trend."""
        data = self.items.data
        by_visit = np.broadcast_to(self.trait.means.clock.elapsed, data.seen.shape)
        return by_visit[data.person, data.time] * (self.item >= 0)

    def matrix(self, responses: np.ndarray) -> Matrix:
        """From the trends to how much harder they make these responses."""
        if not self:
            return sparse.csr_array((len(responses), 0))
        rows = np.flatnonzero(self.item[responses] >= 0)
        columns = self.shape.columns(self.elapsed[responses[rows]])[:, 1:]
        size = columns.shape[1]
        place = self.item[responses[rows], None] * size + np.arange(size)
        entries = columns.ravel(), (rows.repeat(size), place.ravel())
        return sparse.csr_array(entries, (len(responses), len(self) * size))

    def check(self) -> None:
        items, data = self.items, self.items.data
        if self and (data.n_times == 1 or not (data.spaced or data.ages is not None)):
            raise InputError(
                "'trend' needs occasions with their times. Give those, or use 'drift'."
            )
        splits = items.versions.splits
        if both := {*self.chosen} & {*splits.drift_from, *splits.lagged}:
            raise InputError(
                f"'{data.items[min(both)]}' has parameters of its own at each occasion already. "
                "Remove it from 'trend'."
            )
        moving = np.isin(items.versions.item, [*self.chosen, *splits.drift_from, *splits.lagged])
        if self and not np.isin(items.trait, items.trait[~moving]).all():
            raise InputError(
                "No anchor item is left to tell 'trend' from growth. Keep at least one item out of "
                "'trend', 'drift' and 'dependence'."
            )

    def labels(self) -> dict[str, pd.DataFrame]:
        names, terms = self.items.data.items, self.shape.terms[1:]
        rows = label_table(
            item=(names[i] for i in self.chosen for _ in terms), term=terms * len(self)
        )
        return {"trend": rows}

    def graph(self) -> FixedEffect:
        free_map = block_diagonal([sparse.csr_array(self.shape.free_map[1:, 1:])] * len(self))
        counts = self.matrix(np.arange(len(self.items.data) * bool(self))).power(2).sum(0) / 4
        return FixedEffect.of(self.items.spec, "trend", free_map, counts)

    def equations(self) -> list[Equation]:
        names = ", ".join(self.items.data.items[i] for i in self.chosen)
        formula = "T<sub>i</sub>(t) = &Sigma;<sub>q</sub> &delta;<sub>iq</sub> B<sub>q</sub>(t)"
        sentences = [
            f"The difficulty of {names} rises by T with real time, and that of others is fixed."
        ]
        return [Equation(formula, sentences)] if self else []
