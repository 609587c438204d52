"""The coordinates that a sampler moves in, where the posterior is nearly standard normal."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lirt_bayes.backend.jit import loop


@dataclass(frozen=True)
class Coordinates:
    """The leading free values x, from the sampler's z:

        w = centre + basis @ z,    x = w + bend * (axis @ (w - vertex))^2

    The second step follows a curved ridge. `bend` is orthogonal to `axis`, so that step keeps
    volumes, and the density needs no Jacobian.
    """

    centre: np.ndarray
    basis: np.ndarray
    axis: np.ndarray
    bend: np.ndarray
    vertex: np.ndarray

    @classmethod
    def straight(cls, centre: np.ndarray, basis: np.ndarray) -> Self:
        return cls(centre, basis, *np.zeros((3, len(centre))))

    @classmethod
    def unchanged(cls) -> Self:
        return cls.straight(np.zeros(0), np.zeros((0, 0)))

    def __len__(self) -> int:
        return len(self.centre)

    def values(self, z: np.ndarray) -> np.ndarray:
        """x for the points on the last axis."""
        w = self.centre + z @ self.basis.T
        return w + self._sag(w)

    def straightened(self, x: np.ndarray) -> np.ndarray:
        """w for the points on the last axis."""
        return x - self._sag(x)

    def packed(self) -> np.ndarray:
        """One matrix, as `transform` and `pull_back` take it."""
        rows = self.basis, self.centre, self.axis, self.bend, self.vertex
        return np.ascontiguousarray(np.vstack(rows))

    def _sag(self, points: np.ndarray) -> np.ndarray:
        return self.bend * ((points - self.vertex) @ self.axis)[..., None] ** 2


_CENTRE, _AXIS, _BEND, _VERTEX = range(-4, 0)


@loop
def transform(packed: np.ndarray, z: np.ndarray, x: np.ndarray) -> None:
    """`Coordinates.values` for a compiled density. Any further values are copied."""
    size, along = packed.shape[1], 0.0
    for i in range(len(x)):
        x[i] = z[i]
    for i in range(size):
        total = packed[_CENTRE, i]
        for j in range(size):
            total += packed[i, j] * z[j]
        x[i] = total
        along += packed[_AXIS, i] * (total - packed[_VERTEX, i])
    for i in range(size):
        x[i] += packed[_BEND, i] * along**2


@loop
def pull_back(packed: np.ndarray, x: np.ndarray, gradient: np.ndarray) -> None:
    """Turn the gradient by x into that by z. Overwrites x."""
    size, along, d_square = packed.shape[1], 0.0, 0.0
    for i in range(size):
        along += packed[_AXIS, i] * (x[i] - packed[_VERTEX, i])
        d_square += packed[_BEND, i] * gradient[i]
        x[i], gradient[i] = gradient[i], 0.0
    for i in range(size):
        d_w = x[i] + 2 * along * d_square * packed[_AXIS, i]
        for j in range(size):
            gradient[j] += d_w * packed[i, j]
