"""Steps that a rater, or a level of a facet, adds to those of the items."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.model.labels import label_table, pick
from lirt_bayes.model.linear import Matrix, balanced, block_diagonal, starts, zero_sum
from lirt_bayes.model.measurement.kinds import scale_names


@dataclass(frozen=True)
class OwnSteps:
    """A set of steps for each holder, on each length of scale that it has responses to.

    The holders are the levels of the `facet` at that position, or without one the raters. `first`
    is holder x length, and has where a set starts, or -1. `support` has the responses in the rarer
    of each step's two categories, and `unused` names those with none.
    """

    facet: int | None
    first: np.ndarray
    constraint: Matrix
    labels: pd.DataFrame
    support: np.ndarray
    unused: list[str]

    @classmethod
    def absent(cls) -> Self:
        return cls(
            None, np.zeros((0, 0), int), sparse.csr_array((0, 0)), label_table(0), np.zeros(0), []
        )

    @classmethod
    def of(cls, data: Responses, facet: int | None, nest: np.ndarray) -> Self:
        """They sum to zero over the steps, and over a `nest`'s holders. Those in -1 have none."""
        own, length = (
            data.rater if facet is None else data.facet[:, facet],
            data.max_score[data.item],
        )
        kept = (length > 1) & (nest[own] >= 0)
        own, length, score = own[kept], length[kept], data.score[kept]
        of_response, example = distinct_rows(length, own)
        holder, length = own[example], length[example]
        first = np.full((len(nest), data.max_score.max() + 1), -1)
        first[holder, length] = starts(length)[:-1]
        blocks = [
            sparse.kron(balanced(nest[holder[length == m]]), zero_sum(m)) for m in np.unique(length)
        ]
        of_step = np.arange(len(holder)).repeat(length)
        step = np.arange(len(of_step)) - starts(length)[of_step]
        counts = np.zeros((len(holder), first.shape[1]), int)
        np.add.at(counts, (of_response, score), 1)
        names = _holders(data, facet)
        labels = label_table(step=(step + 1).tolist(), term=scale_names(length[of_step]))
        if facet is None:
            labels["rater"] = pd.Series(pick(data.raters, holder[of_step]), dtype=object)
        else:
            both = zip(pick(names, holder[of_step]), labels.term, strict=True)
            labels["term"] = pd.Series([", ".join(filter(None, x)) for x in both], dtype=object)
        scales = dict(zip(data.max_score, data.categories, strict=True))
        empty = np.argwhere((counts == 0) & (np.arange(first.shape[1]) <= length[:, None]))
        return cls(
            facet,
            first,
            block_diagonal(blocks),
            labels.dropna(axis=1, how="all"),
            np.minimum(counts[of_step, step], counts[of_step, step + 1]),
            [f"{scales[length[i]][k]} for {names[holder[i]]}" for i, k in empty],
        )

    def holder(self, data: Responses) -> np.ndarray:
        """Each response's level of the facet, or 0 without one."""
        return np.zeros(len(data), int) if self.facet is None else data.facet[:, self.facet]

    def row(self, holder: np.ndarray, length: np.ndarray, step: np.ndarray) -> np.ndarray:
        """The place of such a step among the values, or -1."""
        if not len(self.first):
            return np.full(len(step), -1)
        first = self.first[holder, length]
        return np.where(first < 0, -1, first + step)


def _holders(data: Responses, facet: int | None) -> list[str]:
    if facet is None:
        return [f"rater {name}" for name in data.raters]
    name, levels = list(data.facets.items())[facet]
    return [f"{name}[{level}]" for level in levels]
