"""Parts: the responses of a rating that share one location.

A rating is one part, unless a random effect tells its items apart.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from lirt_bayes.backend.arrays import Map
from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.model.linear import indicator
from lirt_bayes.model.raters.raters import Raters
from lirt_bayes.model.terms.graph import PartMaps
from lirt_bayes.model.terms.terms import Terms


@dataclass(frozen=True)
class Parts:
    """In the order of their ratings. `first` has a response of each.

    Parts with the same rater's condition and the same shared effects have one `condition`.
    """

    data: Responses
    of_response: np.ndarray
    first: np.ndarray
    condition: np.ndarray
    to_conditions: PartMaps

    def __len__(self) -> int:
        return len(self.first)

    @property
    def are_ratings(self) -> bool:
        return len(self) == len(self.data.rating_start)

    @cached_property
    def rating(self) -> np.ndarray:
        return self.data.rating[self.first]

    @cached_property
    def leading(self) -> np.ndarray:
        """A part of each rating."""
        return self.of_response[self.data.rating_start]

    @cached_property
    def visit(self) -> np.ndarray:
        return self.data.rating_visit if self.are_ratings else self.data.visit[self.first]


def find_parts(raters: Raters, terms: Terms) -> Parts:
    data, shared = terms.data, [effect for _, effect in terms.shared]
    of_response, first = data.rating, data.rating_start
    if terms:
        levels = (level + 1 for level in (*shared, *(own.level for own in terms.personal)))
        of_response, first = distinct_rows(data.rating, *levels)
    condition, of_raters = raters.condition[data.rating[first]], np.arange(len(raters.of_condition))
    effects = sparse.csr_array((len(of_raters), len(terms.effect_names)))
    if shared:
        condition, example = distinct_rows(condition, *(effect[first] + 1 for effect in shared))
        of_raters = raters.condition[data.rating[first[example]]]
        each = [indicator(effect[first[example]], effects.shape[1]) for effect in shared]
        effects = sum(each[1:], each[0])
    maps = PartMaps(Map.choosing(of_raters), Map.of(effects))
    return Parts(data, of_response, first, condition, maps)
