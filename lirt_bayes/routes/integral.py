"""What both ways of integrating provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from lirt_bayes.machine import Advance
from lirt_bayes.model.component import Values, one_draw
from lirt_bayes.model.design import Design

# Trait draws are handed over in chunks of about this many numbers, which bounds memory.
CHUNK = 4_000_000
type Chunks = Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]


class Drawn(NamedTuple):
    """One draw of everything. `trait` is flat, `location` is by part and `deviation` by rating."""

    values: Values
    trait: np.ndarray
    location: np.ndarray
    deviation: np.ndarray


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

    def traits(self, each: int, rng: np.random.Generator, unlinked: bool = False) -> Chunks:
        """Chunks of (persons, their rows, array of row x trait draw x occasion).

        There are `each` trait draws for every parameter draw. Persons may share a row, and
        rows may share their quantiles unless they are `unlinked`.
        """
        if not self.design.terms.has_clusters:
            yield from self._own_traits(each, rng, unlinked)
            return
        shape = self.count, *self.design.trait.shape
        clusters = self.design.terms.in_trait(self.draws).reshape(shape).swapaxes(0, 1)
        for persons, rows, chunk in self._own_traits(each, rng, unlinked):
            for part in np.array_split(
                np.arange(len(rows)), len(rows) * chunk[0].size // CHUNK + 1
            ):
                moved = chunk[rows[part]] + clusters[persons[part]].repeat(each, 1)
                yield persons[part], np.arange(len(part)), moved

    @abstractmethod
    def _own_traits(self, each: int, rng: np.random.Generator, unlinked: bool) -> Chunks:
        """Without the clusters' effects."""

    def states(self, rng: np.random.Generator) -> Iterator[Drawn]:
        """One for each parameter draw."""
        design, no_deviation = self.design, np.zeros(len(self.design.data.rating_start))
        traits = trait_array(self, 1, rng, unlinked=True).reshape(self.count, -1)
        for values, row in zip(self.spread_out(self.count), traits, strict=True):
            trait = row.astype(float)
            location = trait[design.parts.place] - design.below_trait(values)
            yield Drawn(values, trait, location, no_deviation)

    def runs(self) -> list[np.ndarray]:
        """The draws, in runs that Python can turn into states all at once."""
        size = min(CHUNK // 20 // self.design.means.basis[..., 0].size + 1, 100)
        return np.split(np.arange(self.count), range(size, self.count, size))

    def spread_out(self, count: int) -> list[Values]:
        rows = np.linspace(0, self.count - 1, min(count, self.count)).astype(int)
        return [one_draw(self.draws, i) for i in rows]


def trait_array(
    source: Integral, each: int, rng: np.random.Generator, unlinked: bool = False
) -> np.ndarray:
    """All of `source.traits` at once, as draws x persons x positions."""
    found = np.empty((each * source.count, *source.design.trait.shape), np.float32)
    for persons, rows, chunk in source.traits(each, rng, unlinked):
        found[:, persons] = chunk[rows].swapaxes(0, 1)
    return found
