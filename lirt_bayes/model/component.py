"""What the components of a model have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from lirt_bayes.backend.arrays import Array

# Parameters by name. Each array has its labels on the last axis, and any draws before it.
type Values = dict[str, Array]
# Makes standard normal PyMC variables, given a name and dimensions.
type Noise = Callable[[str, tuple[str, ...]], Array]

NOTHING = np.zeros(0)


class Equation(NamedTuple):
    """`formula` is HTML and has nothing of the user's in it. `sentences` are plain text."""

    formula: str
    sentences: list[str]


@dataclass(frozen=True)
class WorkingScale:
    """user's trait = origin + unit * working trait"""

    origin: float = 0.0
    unit: float = 1.0

    def __str__(self) -> str:
        return f"(trait {'+' if self.origin < 0 else '-'} {abs(self.origin):g}) / {self.unit:g}"


class Component(ABC):
    """One part of a model, laid out on its data. Each also has a `check` and a `graph`."""

    @abstractmethod
    def labels(self) -> dict[str, pd.DataFrame]:
        """Its parameters by name, with a row for each value."""

    @abstractmethod
    def equations(self) -> list[Equation]: ...

    def assumptions(self) -> list[str]:
        """What a reader must know to interpret its numbers."""
        return []

    def implied(self, values: Values) -> Values:
        """Those of its parameters that follow from the others."""
        return {}

    def held(self) -> dict[str, tuple[pd.DataFrame, float]]:
        """The labels that a parameter lacks because its definition fixes them, and their value."""
        return {}

    def set_aside(self) -> dict[str, np.ndarray]:
        """Marks the values that are held at infinity, or that mean nothing because others are."""
        return {}


def one_draw(values: Values, i: int | np.ndarray) -> Values:
    return {name: draws[i] for name, draws in values.items()}


def repeated(values: Values, count: int) -> Values:
    """One set of values, as so many equal draws."""
    return {name: np.tile(value, (count, 1)) for name, value in values.items()}
