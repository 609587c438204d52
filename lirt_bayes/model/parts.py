"""Parts: the responses of a rating that share one location.

A rating is one part, unless a random effect, a trend or several traits tell its items apart.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from lirt_bayes.backend.arrays import Map
from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.model.linear import indicator
from lirt_bayes.model.raters.raters import Raters
from lirt_bayes.model.terms.graph import PartMaps
from lirt_bayes.model.terms.terms import Terms
from lirt_bayes.model.trends import Trends


@dataclass(frozen=True)
class Parts:
    """In the order of their ratings. `first` has a response of each.

    Parts with the same rater's condition, shared effects and trend have one `condition`.
    """

    data: Responses
    of_response: np.ndarray
    first: np.ndarray
    condition: np.ndarray
    to_conditions: PartMaps
    from_trends: Map
    # Where each part's trait lies among those of all persons, occasions and traits.
    place: np.ndarray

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


def find_parts(raters: Raters, terms: Terms, trends: Trends) -> Parts:
    data, shared, trait = terms.data, [effect for _, effect in terms.shared], trends.trait
    moving = [trends.item, pd.factorize(trends.elapsed)[0]] if trends else []
    of_response, first = data.rating, data.rating_start
    levels = [*shared, *moving, *(own.level for own in terms.personal)]
    if levels or trait.count > 1:
        of_response, first = distinct_rows(data.rating, trait.position, *(x + 1 for x in levels))
    condition, of_raters = raters.condition[data.rating[first]], np.arange(len(raters.of_condition))
    effects = sparse.csr_array((len(of_raters), len(terms.effect_names)))
    example = np.zeros(len(of_raters), int)
    if shared or moving:
        condition, example = distinct_rows(condition, *(x[first] + 1 for x in (*shared, *moving)))
        example = first[example]
        of_raters, width = raters.condition[data.rating[example]], effects.shape[1]
        effects = sum(
            (indicator(effect[example], width) for effect in shared),
            sparse.csr_array((len(example), width)),
        )
    maps = PartMaps(Map.choosing(of_raters), Map.of(effects))
    place = data.person[first].astype(np.int64) * trait.positions + trait.position[first]
    return Parts(data, of_response, first, condition, maps, Map.of(trends.matrix(example)), place)
