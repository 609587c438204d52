"""What both ways of integrating provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lirt_bayes.machine import Advance
from lirt_bayes.model.component import Values, one_draw
from lirt_bayes.model.design import Design

# Trait draws are handed over in chunks of about this many numbers, which bounds memory.
CHUNK = 4_000_000
type Chunks = Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]
type States = Iterator[tuple[Values, np.ndarray, np.ndarray]]


class Integral(ABC):
    """Integration over each person's latent variables, at each of some parameter draws."""

    def __init__(self, design: Design, draws: Values) -> None:
        self.design, self.draws = design, draws
        self.count = len(draws["discrimination"])
        # The likely error in a sum over persons, once `log_likelihood` has run.
        self.error = 0.0

    @classmethod
    @abstractmethod
    def for_scores(
        cls,
        design: Design,
        draws: Callable[[int], Values],
        estimates: Values | None,
        info: dict[str, Any],
        rng: np.random.Generator,
    ) -> tuple[Values, Chunks]:
        """As many `draws` of the parameters as scores can afford, and the traits that go with them.

        With `estimates`, those alone are used. `info` is the fit's.
        """

    @abstractmethod
    def log_likelihood(self, advance: Advance = lambda share: None) -> np.ndarray:
        """Draws x persons."""

    @abstractmethod
    def traits(self, each: int, rng: np.random.Generator, unlinked: bool = False) -> Chunks:
        """Chunks of (persons, their rows, array of row x trait draw x occasion).

        There are `each` trait draws for every parameter draw. Persons may share a row, and
        rows may share their quantiles unless they are `unlinked`.
        """

    def states(self, rng: np.random.Generator) -> States:
        """Each parameter draw, with one draw of the flattened traits and of the locations."""
        data = self.design.data
        visit, condition = data.rating_visit, self.design.raters.condition
        traits = trait_array(self, 1, rng, unlinked=True).reshape(self.count, -1)
        for values, row in zip(self.spread_out(self.count), traits, strict=True):
            trait = row.astype(float)
            yield values, trait, trait[visit] - self.design.raters.offset(values)[condition]

    def spread_out(self, count: int) -> list[Values]:
        rows = np.linspace(0, self.count - 1, min(count, self.count)).astype(int)
        return [one_draw(self.draws, i) for i in rows]


def trait_array(
    source: Integral, each: int, rng: np.random.Generator, unlinked: bool = False
) -> np.ndarray:
    """All of `source.traits` at once, as draws x persons x occasions."""
    found = np.empty((each * source.count, *source.design.data.seen.shape), np.float32)
    for persons, rows, chunk in source.traits(each, rng, unlinked):
        found[:, persons] = chunk[rows].swapaxes(0, 1)
    return found
