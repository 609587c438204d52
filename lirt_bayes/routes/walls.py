"""Coordinates for the categories that nobody used.

The responses bound such a category's logit from above only. Its posterior is as wide as the prior,
and ends in a wall one logit thick, at which any step that suits the width diverges.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lirt_bayes.backend.coordinates import Coordinates, Walls, depth
from lirt_bayes.model.measurement.items import Items
from lirt_bayes.routes.compiled import CompiledRoute
from lirt_bayes.routes.optimise import whitening

# The logits, from the mode, at which a wall's profile is read.
_PROFILE = 4 * np.sinh(np.linspace(-4.6, 1.8, 40))


def around_walls(route: CompiledRoute, x: np.ndarray, coordinates: Coordinates) -> Coordinates:
    """`x` is the mode, and `coordinates` suit the curvature there."""
    size, density = len(coordinates), route.density()
    found = [*_empty_logits(route, x, size)]
    if not found:
        return coordinates
    normal, direction = map(np.array, zip(*found, strict=True))
    direction = np.linalg.solve(direction @ normal.T, direction)
    profiles = (
        np.array([density(x + t * np.pad(own, (0, len(x) - size)))[0] for t in _PROFILE])
        for own in direction
    )
    edge, stretch, mean, sd = np.transpose([_shape(profile) for profile in profiles])
    rest = coordinates.basis - direction.T @ (normal @ coordinates.basis)
    covariance = rest @ rest.T + (direction.T * sd**2) @ direction
    return replace(
        coordinates,
        centre=coordinates.centre + (edge + mean) @ direction,
        basis=whitening(np.linalg.inv(covariance), least=1e-3),
        walls=Walls(normal, direction, normal @ x[:size] + edge, stretch),
    )


def _empty_logits(
    route: CompiledRoute, x: np.ndarray, size: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each that the free thresholds can move alone: its gradient, and the step that does so."""
    items, point = route.design.items, x[: route.layout.n_parameters]
    columns = np.arange(len(point))[route.layout[route.model.items.threshold]]
    if items.counts.all() or not len(columns) or columns.max() >= size:
        return
    moved = route.working(np.vstack([point, point + 1e-6 * np.eye(size, len(point))])).items
    jacobian = (moved.beta[1:] - moved.beta[0]).T / 1e-6
    solve = np.linalg.pinv(jacobian[:, columns])
    for version, empty, used in _empty_categories(items):
        own, alpha = items.threshold_version == version, moved.alpha[0, version]
        unit = np.eye(own.sum() + 1)
        change, step = own * 0.0, np.zeros(size)
        change[own] = -np.diff(unit[empty]) / alpha
        step[columns] = solve @ change
        if np.allclose(jacobian @ step, change, atol=1e-4 / alpha):
            normal = alpha * np.cumsum(unit[empty] - unit[used])[:-1] @ jacobian[own]
            yield normal, step


def _empty_categories(items: Items) -> Iterator[tuple[int, int, int]]:
    """Each one's version and score, and the nearest score that was used."""
    for version in np.flatnonzero(~items.is_ordered).tolist():
        counts = items.category_counts(version)
        if len(used := np.flatnonzero(counts)):
            for empty in np.flatnonzero(counts == 0).tolist():
                yield version, empty, used[np.abs(used - empty).argmin()]


def _shape(profile: np.ndarray) -> tuple[float, float, float, float]:
    """Where the wall stands, the stretch, and the mean and SD of the coordinate that these give."""
    fall, top = np.minimum(profile.max() - profile, 50), profile.argmax()
    edge = np.interp(1, np.maximum.accumulate(fall[top:]), _PROFILE[top:])
    weight = np.exp(-fall) * np.gradient(_PROFILE)
    stretch = max(np.average(edge - _PROFILE, weights=weight) - 1, 0)
    y = _PROFILE - edge + stretch * depth(_PROFILE - edge, stretch)
    mean = np.average(y, weights=weight)
    return edge, stretch, mean, np.sqrt(np.average((y - mean) ** 2, weights=weight)) + 0.01
