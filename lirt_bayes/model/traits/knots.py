"""The times at which a mean may depart from its growth curve."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lirt_bayes.data.responses import Responses
from lirt_bayes.model.traits.clock import Clock

# Beyond so many occasions, departures are joined by straight lines between evenly chosen ones.
MOST_KNOTS = 25
# With own times, fewer visits near a knot say too little about it.
LEAST_AT_KNOT = 20
# The share of a knot's departure that a visit must have, to count as near it.
_NEAR = 0.7


@dataclass(frozen=True)
class Knots:
    """`places` are times since entry. They are `occasions`, unless persons have their own times."""

    places: np.ndarray = field(default_factory=lambda: np.zeros(0))
    occasions: list[Any] | None = None

    def __len__(self) -> int:
        return len(self.places)

    @property
    def labels(self) -> list[tuple[Any, str | None]]:
        """Each one's time and term."""
        if self.occasions is None:
            return [(None, f"after {place:g}") for place in self.places]
        return [(time, None) for time in self.occasions]

    def columns(self, since: np.ndarray) -> list[np.ndarray]:
        """Departures are straight between the knots."""
        return [np.interp(since, self.places, peak) for peak in np.eye(len(self))]

    def visits_near(self, since: np.ndarray, seen: np.ndarray) -> list[np.ndarray]:
        """For each knot, marks by person and occasion."""
        return [seen & (share >= _NEAR) for share in self.columns(since)]

    def attended(self, data: Responses, since: np.ndarray, members: np.ndarray) -> np.ndarray:
        """Marks by group and knot. `members` marks the groups by person and group."""
        visits = members.T @ np.sum(self.visits_near(since, data.seen), 2).T
        if self.occasions is not None:
            return visits > 0
        return visits >= np.minimum(LEAST_AT_KNOT, visits.max(1, keepdims=True) / 4)

    def completion(self, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For groups that have their `own` departures d at some knots only, matrices F and S.

        Group g then has F[g] d[g] + (I - F[g]) sum_h S[h] d[h] at all knots. The sum is a course
        that the groups share, and each group's distance from it bends as little as it can.
        """
        identity, gaps = np.eye(len(self)), np.diff(self.places) / np.ptp(self.places)
        bend = np.diff(np.diff(identity, axis=0) / gaps[:, None], axis=0)
        rough = bend.T @ bend + 1e-6 * identity
        fill = own[:, :, None] * identity
        for matrix, has in zip(fill, own, strict=True):
            between, lacks = np.ix_(~has, has), np.ix_(~has, ~has)
            matrix[between] = -np.linalg.solve(rough[lacks], rough[between])
        cost = fill.swapaxes(1, 2) @ rough @ fill
        return fill, np.linalg.solve(cost.sum(0) + 1e-4 * rough, cost)


def departure_knots(data: Responses, clock: Clock, degree: int) -> Knots:
    """None if a curve of this degree can pass through them all."""
    if data.ages is None:
        seen = np.flatnonzero(data.seen.any(0))
        seen = seen[np.linspace(0, len(seen) - 1, min(len(seen), MOST_KNOTS)).round().astype(int)]
        knots = Knots(clock.schedule[seen], [data.times[t] for t in seen])
    else:
        knots = Knots(_own_places(clock.since_entry, data.seen))
    return knots if len(knots) > degree + 1 else Knots()


def _own_places(since: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Entry, and the times at which later visits gather. A visit's number does not tell these,
    since groups may follow different schedules."""
    from scipy.cluster.hierarchy import fcluster, ward

    persons = seen.sum(0)
    count = min(np.sum(persons[1:] >= min(LEAST_AT_KNOT, persons.max() / 2)), MOST_KNOTS - 2)
    if not count:
        return np.zeros(1)
    later = np.quantile(since[:, 1:][seen[:, 1:]], (np.arange(400) + 0.5) / 400)
    # Later visits scatter more around their planned times.
    cluster = fcluster(ward(np.sqrt(later)[:, None]), count, "maxclust")
    places = np.sort([later[cluster == k].mean() for k in np.unique(cluster)])
    waits, usual = since[seen[:, 1], 1], places[0]
    # Departures do not change beyond the last knot, so it lies late among its visits.
    places[-1] = np.quantile(later[cluster == cluster[-1]], 0.9)
    if (waits < usual / 2).sum() >= LEAST_AT_KNOT:
        # A line from entry to the usual time would miss an effect that sets in quickly.
        places = np.append(places, min(np.quantile(waits, 0.05), usual / 2))
    return np.unique([0, *(float(f"{place:.3g}") for place in places)])
