"""The component of a class of persons who give the lowest answer to everything."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.backend.arrays import Array
from lirt_bayes.backend.deferred import pt
from lirt_bayes.model.component import Component, Equation, Values
from lirt_bayes.model.free import Free
from lirt_bayes.model.labels import describe, label_table
from lirt_bayes.model.measurement.items import Items


@dataclass(frozen=True)
class FloorClass(Component):
    """P(responses) = share * [all are the lowest] + (1 - share) * P(responses | the trait model)

    `group` is by person. Without the class there are no `groups`.
    """

    items: Items
    group: np.ndarray
    groups: list[Any]

    def __len__(self) -> int:
        return len(self.groups)

    @cached_property
    def lowest(self) -> np.ndarray:
        """By response."""
        return self.items.score_range[0][self.items.versions.of_response]

    @cached_property
    def at_floor(self) -> np.ndarray:
        """Marks the persons who could be in the class."""
        data = self.items.data
        return np.bincount(data.person, data.score > self.lowest, data.n_persons) == 0

    @cached_property
    def code(self) -> np.ndarray:
        """By person, as `with_floor_class` takes it."""
        return 2 * self.group + self.at_floor if self else 0 * self.group

    def labels(self) -> dict[str, pd.DataFrame]:
        return {"floor_share": label_table(group=self.groups)}

    def graph(self) -> Free:
        persons, low = (np.bincount(self.group, own)[: len(self)] for own in (None, self.at_floor))
        share, labels = (low + 1) / (persons + 2) / 2, describe(self.labels()["floor_share"])
        start = np.log(share / (1 - share))
        return Free.of(self.items.spec, "floor_share", start, labels=labels, counts=low / 8 + 1)

    def mixed(self, values: Values, log_likelihood: np.ndarray) -> np.ndarray:
        """Each person's log-likelihood, from that outside the class."""
        if not self:
            return log_likelihood
        share = values["floor_share"][..., self.group]
        inside = np.where(self.at_floor, np.log(share), -np.inf)
        return np.logaddexp(np.log1p(-share) + log_likelihood, inside)

    def logits(self, values: Values, logits: Array) -> Array:
        """For a PyMC model: each response's, given its person's earlier ones.

        While those were all the lowest, the class adds its odds to the chance of one more.
        """
        data = self.items.data
        first, above = np.searchsorted(data.person, data.person), np.cumsum(data.score > 0)
        still = above - (data.score > 0) == np.append(0, above)[first]
        logs = pt.special.log_softmax(logits, axis=1)
        before = pt.cumsum(logs[:, 0] * still) - logs[:, 0] * still
        odds = pt.special.logit(values["floor_share"])[self.group[data.person]]
        lowest = pt.logaddexp(logs[:, 0], odds - (before - before[first]))
        return logs[:, 0].set(pt.where(still, lowest, logs[:, 0]))

    def equations(self) -> list[Equation]:
        formula = "P(floor class) = &pi;<sub>g</sub>"
        sentences = ["Its members give the lowest answer to everything at every occasion."]
        return [Equation(formula, sentences)] if self else []

    def assumptions(self) -> list[str]:
        line = "The trait describes persons outside the floor class. Sum scores cover both."
        return [line] if self else []
