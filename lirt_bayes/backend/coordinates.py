"""The coordinates that a sampler moves in, where the posterior is nearly standard normal."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from lirt_bayes.backend.jit import inline, loop


class Walls(NamedTuple):
    """Directions in which the posterior is wide on one side, and ends sharply on the other.

    With y = normal @ w - place, the point moves to w - stretch * depth(y) * direction. So the wide
    side is 1 + stretch times narrower in w, and the sharp side is as it was. There is a row for
    each wall, and normal @ direction.T is the identity.
    """

    normal: np.ndarray
    direction: np.ndarray
    place: np.ndarray
    stretch: np.ndarray


def depth(y: Any, stretch: Any) -> Any:
    """With no stretch a smooth max(-y, 0). With it, the same from a point that has been moved."""
    return (np.sqrt(y**2 + 4 * (1 + stretch)) - y) / (2 * (1 + stretch))


@dataclass(frozen=True)
class Coordinates:
    """The leading free values x, from the sampler's z:

        w = centre + basis @ z,    x = w + bend * (axis @ (w - vertex))^2

    The second step follows a curved ridge. `bend` is orthogonal to `axis`, so that step keeps
    volumes. Any `walls` come last.
    """

    centre: np.ndarray
    basis: np.ndarray
    axis: np.ndarray
    bend: np.ndarray
    vertex: np.ndarray
    walls: Walls | None = None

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
        x = w + self._sag(w)
        if self.walls:
            normal, direction, place, stretch = self.walls
            x -= stretch * depth(x @ normal.T - place, 0) @ direction
        return x

    def straightened(self, x: np.ndarray) -> np.ndarray:
        """w for the points on the last axis."""
        if self.walls:
            normal, direction, place, stretch = self.walls
            x = x + stretch * depth(x @ normal.T - place, stretch) @ direction
        return x - self._sag(x)

    def packed(self) -> np.ndarray:
        """One matrix, as `transform` and `pull_back` take it."""
        rows = [self.basis]
        for normal, direction, *numbers in zip(*self.walls or (), strict=True):
            rows += [normal, direction, np.pad(numbers, (0, len(self) - 2))]
        rows += [self.centre, self.axis, self.bend, self.vertex]
        return np.ascontiguousarray(np.vstack(rows))

    def _sag(self, points: np.ndarray) -> np.ndarray:
        return self.bend * ((points - self.vertex) @ self.axis)[..., None] ** 2


_CENTRE, _AXIS, _BEND, _VERTEX = range(-4, 0)
_depth = inline(depth)


@inline
def _beyond(packed: np.ndarray, wall: int, x: np.ndarray) -> float:
    y = -packed[wall + 2, 0]
    for i in range(packed.shape[1]):
        y += packed[wall, i] * x[i]
    return y


@loop
def transform(packed: np.ndarray, z: np.ndarray, x: np.ndarray) -> float:
    """`Coordinates.values`, with any further values copied. Returns the log Jacobian."""
    size, along, log_jacobian = packed.shape[1], 0.0, 0.0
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
    for wall in range(size, len(packed) - 4, 3):
        stretch, h = packed[wall + 2, 1], _depth(_beyond(packed, wall, x), 0.0)
        log_jacobian += np.log(1 + stretch * h**2 / (1 + h**2))
        for i in range(size):
            x[i] -= stretch * h * packed[wall + 1, i]
    return log_jacobian


@loop
def pull_back(packed: np.ndarray, x: np.ndarray, gradient: np.ndarray) -> None:
    """Turn the gradient by x into that by z, with the Jacobian's. Overwrites x."""
    size, along, d_square = packed.shape[1], 0.0, 0.0
    for wall in range(size, len(packed) - 4, 3):
        stretch, pushed = packed[wall + 2, 1], 0.0
        h = _depth(_beyond(packed, wall, x), stretch)
        for i in range(size):
            pushed += packed[wall + 1, i] * gradient[i]
        d_log_jacobian = 2 * stretch * h / ((1 + h**2) * (1 + (1 + stretch) * h**2))
        d_y = (stretch * pushed - d_log_jacobian) * h**2 / (1 + h**2)
        for i in range(size):
            gradient[i] += d_y * packed[wall, i]
            x[i] += stretch * h * packed[wall + 1, i]
    for i in range(size):
        along += packed[_AXIS, i] * (x[i] - packed[_VERTEX, i])
        d_square += packed[_BEND, i] * gradient[i]
        x[i], gradient[i] = gradient[i], 0.0
    for i in range(size):
        d_w = x[i] + 2 * along * d_square * packed[_AXIS, i]
        for j in range(size):
            gradient[j] += d_w * packed[i, j]
