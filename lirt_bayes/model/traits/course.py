"""The mean's course over time: a level at each occasion, or a growth curve with departures."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import null_space

from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError
from lirt_bayes.model.linear import independent
from lirt_bayes.model.traits.clock import Clock
from lirt_bayes.model.traits.knots import Knots
from lirt_bayes.model.traits.shapes import Polynomial, Shape

type Row = tuple[str, Any, Any, str | None]


@dataclass(frozen=True)
class FreeMeans:
    """mean_t is free at each occasion."""

    times: list[Any]
    # The curve that an item's trend follows.
    trend: Shape

    def columns(self, elapsed: np.ndarray, entry: np.ndarray) -> np.ndarray:
        return np.eye(len(self.times))[None]

    def columns_between(self, elapsed: np.ndarray, entry: np.ndarray) -> np.ndarray:
        raise InputError(
            "The longitudinal GPCM has means only at its occasions. For other times, use the "
            'family "gmfml".'
        )

    def times_to_draw(self, seen_at: np.ndarray, entry: np.ndarray) -> np.ndarray | None:
        """None, because there is nothing between the occasions."""
        return None

    def further_map(
        self, fitted: Responses, columns: np.ndarray, mapping: np.ndarray, groups: int
    ) -> np.ndarray:
        return np.zeros((len(self.times) * len(mapping), 0))

    @property
    def free_map(self) -> np.ndarray:
        """Free coordinates are changes from one occasion to the next, which a prior can bound."""
        return np.tri(len(self.times))

    @property
    def level(self) -> np.ndarray:
        return np.ones(len(self.times))

    def rows(self, groups: list[Any], terms: list[str]) -> list[Row]:
        found: list[Row] = []
        for time in self.times:
            found += [("mean", time, group, None) for group in groups]
            found += [("regression", time, None, term) for term in terms]
        return found


@dataclass(frozen=True)
class Curve:
    """mean = b_0 + b_1 B_1(t) + b_2 B_2(t) + ... + c * entry + departure(t - entry)

    With `cohort`, b_1 multiplies t - entry, and otherwise c is 0. A straight line's slope then also
    depends on how far the entry is from the average, as it does along a curved trend in age.
    """

    shape: Shape
    cohort: bool
    knots: Knots
    clock: Clock
    average_entry: float

    @property
    def cohort_terms(self) -> list[str | None]:
        if not self.cohort:
            return []
        return [None, "linear"] if self.degree == 1 else [None]

    @property
    def degree(self) -> int:
        """The number of the curve's terms beyond its intercept."""
        return len(self.shape.terms) - 1

    @property
    def trend(self) -> Shape:
        return self.shape if self.degree else Polynomial(1, self.clock.unit)

    def columns(self, elapsed: np.ndarray, entry: np.ndarray) -> np.ndarray:
        columns, since = list(np.moveaxis(self.shape.columns(elapsed), -1, 0)), elapsed - entry
        if self.cohort and self.degree:
            columns[1] = since
        by_entry = [np.broadcast_to(entry, elapsed.shape), (entry - self.average_entry) * since]
        columns += by_entry[: len(self.cohort_terms)] + self.knots.columns(since)
        return np.stack(columns, -1, dtype=float)

    columns_between = columns

    def times_to_draw(self, seen_at: np.ndarray, entry: np.ndarray) -> np.ndarray | None:
        """Enough for a smooth line, for persons who enter at this time."""
        if self.cohort or len(self.knots):
            # The curve is then known only as far as persons were followed.
            followed = self.knots.places if len(self.knots) else self.clock.schedule
            seen_at = self.clock.origin + entry + followed
        even = np.linspace(seen_at.min(), seen_at.max(), 40)
        return np.union1d(even, seen_at if len(self.knots) else [])

    @property
    def free_map(self) -> np.ndarray:
        """The curve's free coordinates. `further_map` has the rest."""
        return np.eye(len(self.level), self.degree + 1) @ self.shape.free_map

    @property
    def level(self) -> np.ndarray:
        return np.eye(self.degree + 1 + len(self.cohort_terms) + len(self.knots))[0]

    def rows(self, groups: list[Any], terms: list[str]) -> list[Row]:
        found: list[Row] = []
        for power in self.shape.terms:
            found += [("growth", None, group, power) for group in groups]
            found += [("regression", None, None, f"{power}:{term}") for term in terms]
        further = [("cohort", None, term) for term in self.cohort_terms]
        for name, time, own in further + [("departure", *label) for label in self.knots.labels]:
            found += [(name, time, group, own) for group in groups]
            found += [(name, time, None, f"{own}:{term}" if own else term) for term in terms]
        return found

    def further_map(
        self, fitted: Responses, columns: np.ndarray, mapping: np.ndarray, groups: int
    ) -> np.ndarray:
        """The free coordinates beyond the curve, as far as the `fitted` data identify them."""
        further = self._beyond(columns, mapping, groups, fitted)
        if fitted.ages is None:
            return further
        observed = crossed(self.columns(self.clock.elapsed, self.clock.entry), columns)[fitted.seen]
        curve = np.kron(self.free_map, mapping)
        return further[:, independent(observed @ np.hstack([curve, further]))[curve.shape[1] :]]

    def _beyond(
        self, columns: np.ndarray, mapping: np.ndarray, groups: int, fitted: Responses
    ) -> np.ndarray:
        """Cohort effects and departures from free coordinates, for each column of `mapping`."""
        size, orders = len(self.level), np.arange(1, len(self.cohort_terms) + 1)
        per_gap = np.eye(size)[:, self.degree + orders] / self.clock.unit**orders
        parts = []
        for column, own in zip(
            mapping.T, self._departures(columns, mapping, groups, fitted), strict=True
        ):
            departures = np.pad(own, ((size - len(own), 0), (0, 0), (0, 0)))
            parts += [np.kron(per_gap, column[:, None]), np.concatenate(departures)]
        return np.hstack(parts)

    def _departures(
        self, columns: np.ndarray, mapping: np.ndarray, groups: int, fitted: Responses
    ) -> Iterator[np.ndarray]:
        """For each column of `mapping`, an array of knot x coefficient x free coordinate.

        Departures are orthogonal to the curve, which so remains the one that fits the persons
        best. Where a covariate did not vary they are 0, and where a group was not seen they follow
        the other groups'.
        """
        if not self.knots:
            yield from np.zeros((len(mapping), 0, len(mapping), 0))
            return
        near = self.knots.visits_near(self.clock.since_entry, fitted.seen)
        columns = np.broadcast_to(columns, (*fitted.seen.shape, columns.shape[2]))
        shown = np.array([independent(columns[own] @ mapping) for own in near]).T
        shown[:groups] = self.knots.attended(fitted, self.clock.since_entry, columns[:, 0, :groups])
        largest = np.abs(self.shape.columns(self.clock.schedule)).max(0).clip(1e-300)
        curve = np.sum(near, (1, 2)) * (self.shape.columns(self.knots.places) / largest).T
        fill, shared = self.knots.completion(shown[:groups])
        lacking = np.eye(len(self.knots)) - fill
        for j, usable in enumerate(shown):
            free = np.eye(len(usable))[:, usable]
            free = free @ null_space(curve[:, usable]) if usable.any() else free
            own = free[:, None] * mapping[:, j, None]
            if j < groups:
                own[:, j] = fill[j] @ free
                own[:, :groups] += (lacking @ (shared[j] @ free)).swapaxes(0, 1)
            yield own


type Course = FreeMeans | Curve


def crossed(over_time: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Each column of the course times each of the person's, as person x time x coefficient."""
    products = over_time[..., None] * columns[..., None, :]
    return products.reshape(*products.shape[:2], -1)
