"""The mean's course over time: a level at each occasion, or a growth curve with departures."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import null_space

from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError
from lirt_bayes.model.linear import independent
from lirt_bayes.model.traits.clock import Clock
from lirt_bayes.model.traits.shapes import Polynomial, Shape

# Beyond so many occasions, departures are joined by straight lines between evenly chosen ones.
MOST_KNOTS = 25
# With own ages an occasion may be no more than a tenth visit, which few persons reach.
LEAST_AT_KNOT = 20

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
        self, fitted: Responses, columns: np.ndarray, mapping: np.ndarray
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

    With `cohort`, b_1 multiplies t - entry, and otherwise c is 0. Departures are straight between
    the `knots`, which are occasions. With an `early` time, the first follow-up is a knot twice.
    """

    shape: Shape
    cohort: bool
    knots: np.ndarray
    clock: Clock
    times: list[Any]
    early: float | None = None

    @property
    def places(self) -> np.ndarray:
        """The knots' times since entry."""
        places = self.clock.schedule[self.knots]
        if self.early is not None:
            places[1] = self.early
        if self.early is not None and len(places) == 3:
            # One follow-up is all there is, so its two knots lie on either side of the usual time.
            places[2] += places[2] - self.early
        return places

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
        if self.cohort:
            columns.append(np.broadcast_to(entry, elapsed.shape))
        columns += [np.interp(since, self.places, peak) for peak in np.eye(len(self.knots))]
        return np.stack(columns, -1, dtype=float)

    columns_between = columns

    def times_to_draw(self, seen_at: np.ndarray, entry: np.ndarray) -> np.ndarray | None:
        """Enough for a smooth line, for persons who enter at this time."""
        if self.cohort or len(self.knots):
            # The curve is then known only as far as persons were followed.
            followed = self.places if len(self.knots) else self.clock.schedule
            seen_at = self.clock.origin + entry + followed
        even = np.linspace(seen_at.min(), seen_at.max(), 40)
        return np.union1d(even, seen_at if len(self.knots) else [])

    @property
    def free_map(self) -> np.ndarray:
        """The curve's free coordinates. `further_map` has the rest."""
        return np.eye(len(self.level), self.degree + 1) @ self.shape.free_map

    @property
    def level(self) -> np.ndarray:
        return np.eye(self.degree + 1 + self.cohort + len(self.knots))[0]

    def rows(self, groups: list[Any], terms: list[str]) -> list[Row]:
        found: list[Row] = []
        for power in self.shape.terms:
            found += [("growth", None, group, power) for group in groups]
            found += [("regression", None, None, f"{power}:{term}") for term in terms]
        further = [("cohort", None)] * self.cohort
        for i, (name, time) in enumerate(
            further + [("departure", self.times[t]) for t in self.knots]
        ):
            early = "early" if self.early is not None and i == len(further) + 1 else None
            found += [(name, time, group, early) for group in groups]
            found += [(name, time, None, f"early:{term}" if early else term) for term in terms]
        return found

    def further_map(
        self, fitted: Responses, columns: np.ndarray, mapping: np.ndarray
    ) -> np.ndarray:
        """The free coordinates beyond the curve, as far as the `fitted` data identify them."""
        further = self._beyond(columns, mapping, fitted.seen)
        if fitted.ages is None:
            return further
        observed = crossed(self.columns(self.clock.elapsed, self.clock.entry), columns)[fitted.seen]
        curve = np.kron(self.free_map, mapping)
        return further[:, independent(observed @ np.hstack([curve, further]))[curve.shape[1] :]]

    def _beyond(self, columns: np.ndarray, mapping: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """Cohort effects and departures from free coordinates, for each column of `mapping`.

        Departures are orthogonal to the curve, which so remains the one that fits the persons
        best. Where a group was not seen, or a covariate did not vary, they are 0.
        """
        size, at_knots = len(self.level), seen[:, self.knots]
        columns = np.broadcast_to(columns, (*seen.shape, columns.shape[2]))
        shown = [independent(columns[seen[:, t], t] @ mapping) for t in self.knots]
        over_knots = self.shape.columns(self.places).T
        largest = np.abs(self.shape.columns(self.clock.schedule)).max(0).clip(1e-300)
        curve = at_knots.sum(0) * over_knots / largest[:, None]
        parts = []
        for j, column in enumerate(mapping.T):
            usable = np.flatnonzero([own[j] for own in shown])
            over_time = np.eye(size)[:, size - len(self.knots) + usable]
            if len(usable):
                over_time = over_time @ null_space(curve[:, usable])
            if self.cohort:
                per_gap = np.eye(size)[self.degree + 1] / self.clock.unit
                over_time = np.column_stack([per_gap, over_time])
            parts.append(np.kron(over_time, column[:, None]))
        return np.hstack(parts)


type Course = FreeMeans | Curve


def crossed(over_time: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Each column of the course times each of the person's, as person x time x coefficient."""
    products = over_time[..., None] * columns[..., None, :]
    return products.reshape(*products.shape[:2], -1)


def departure_knots(data: Responses, degree: int) -> tuple[np.ndarray, float | None]:
    """The occasions with departures, and any early time: none if the curve can pass through all."""
    persons = data.seen.sum(0)
    least = 1 if data.ages is None else min(LEAST_AT_KNOT, persons.max() / 2)
    knots = np.flatnonzero(persons >= least)
    chosen = np.linspace(0, len(knots) - 1, min(len(knots), MOST_KNOTS)).round().astype(int)
    knots, early = knots[chosen], None
    if data.ages is not None and knots[:2].tolist() == [0, 1]:
        early = _early_time(data.ages[data.seen[:, :2].all(1), :2] @ np.array([-1, 1]))
        knots = knots if early is None else np.insert(knots, 1, 1)
    return (knots, early) if len(knots) > degree + 1 else (knots[:0], None)


def _early_time(waits: np.ndarray) -> float | None:
    """Where many first follow-ups come long before the usual one, the time of the earliest.

    A line from entry to the usual time would miss an effect that sets in quickly.
    """
    if len(waits) == 0 or (waits < waits.mean() / 2).sum() < LEAST_AT_KNOT:
        return None
    return min(float(np.quantile(waits, 0.05)), waits.mean() / 2)
