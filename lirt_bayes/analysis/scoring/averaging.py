"""The persons and times that a group's mean is averaged over, and the design that follows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data.cells import tidy_number
from lirt_bayes.data.keywords import as_tuple
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError
from lirt_bayes.model.design import Design
from lirt_bayes.model.traits.course import Curve
from lirt_bayes.model.traits.covariates import counted_persons

# The share of a mean that may come from knots at which its group was not seen.
_MOST_UNSEEN = 0.3


def mean_basis(design: Design, times: np.ndarray | None) -> tuple[list[Any], np.ndarray]:
    """Labels of the times, and the design of the mean as group x time x coefficient.

    Every group and occasion averages over the same persons, so drop-out cannot move it.
    """
    means, shares = design.means, population_shares(design)
    if times is None:
        averages = [np.tensordot(shares, own, 1) for own in as_each_group(design)]
        return list(design.data.times), np.array(averages)
    elapsed = np.asarray(times, float)[None] - means.clock.origin
    columns = [
        shares @ own[means.member].mean(1) for own in means.coding.as_each_group(design.data)
    ]
    over_time = means.course.columns_between(elapsed, mean_entry(design))
    return list(times), means.coding.basis(over_time, np.array(columns)[:, None])


def as_each_group(design: Design) -> Iterator[np.ndarray]:
    """The design of the mean were everyone in each group: population x occasion x coefficient."""
    means = design.means
    over_time = means.course.columns(means.clock.entry + _since_entry(design), means.clock.entry)
    for columns in means.coding.as_each_group(design.data):
        missed = _missed_change(design.data, columns) if means.coding.varies else 0
        yield means.coding.basis(over_time, columns[means.member] + missed)


def population_shares(design: Design) -> np.ndarray:
    """Each population's share of the persons."""
    counts = np.bincount(design.means.population, counted_persons(design.data))
    return counts / counts.sum()


def mean_entry(design: Design) -> np.ndarray:
    """The persons' average time at the first occasion, counted from the clock's origin."""
    entry = design.means.clock.entry
    return entry[0] if design.data.ages is None else population_shares(design) @ entry


def at_times(design: Design, at: Any) -> tuple[Design, np.ndarray]:
    """The design were everyone seen at entry and at these times, and who had left by each."""
    data, means, trait = design.data, design.means, design.trait
    entry = means.clock.origin + mean_entry(design).item()
    times = np.append(entry, np.unique(pd.to_numeric(pd.Series(as_tuple(at)), errors="coerce")))
    if len(times) < 2 or not (np.isfinite(times).all() and (times[1:] > entry).all()):
        raise InputError(f"'at' cannot be {at!r}. Give times after the entry, at {entry:g}.")
    means.course.columns_between(times[None], mean_entry(design))
    # Covariates that vary stay as they were at entry.
    first = np.arange(data.n_persons).repeat(len(times)) * data.n_times
    held = {
        name: data.by_visit(name).array.take(first) for name in data.varying if means.coding.varies
    }
    # With own times, an SD is that of the visit which usually falls nearest.
    visit = _nearest_visit(design, times - entry)
    moved = replace(
        data,
        time=0 * data.time,
        times=list(map(tidy_number, times)),
        time_values=times if data.ages is None else data.time_values[visit],
        ages=None if data.ages is None else np.tile(times, (data.n_persons, 1)),
        varying=pd.DataFrame(held),
    )
    absent = _gone_by(design, times - entry)
    trait = trait.on(trait.spec, moved, means.coding.fitted, trait.location_is_known)
    return replace(design, data=moved, trait=trait), absent


def with_own_times(table: pd.DataFrame, design: Design) -> pd.DataFrame:
    """A visit's number does not say when it was, so `at` has the persons' average time."""
    if design.data.ages is None:
        return table
    clock = design.means.clock
    times = clock.origin + population_shares(design) @ (clock.entry + _since_entry(design))
    return table.assign(at=table.time.map(dict(zip(design.data.times, times, strict=True))))


def unseen_means(design: Design) -> np.ndarray:
    """Marks by group and occasion, where a mean rests on knots that the group was not seen at."""
    means, course = design.means, design.means.course
    if not isinstance(course, Curve) or not course.knots:
        return np.zeros((len(means.groups), design.data.n_times), bool)
    fitted = means.coding.fitted
    members = means.coding.columns(fitted)[:, 0, : len(means.groups)]
    attended = course.knots.attended(fitted, course.clock.since_entry, members)
    weights = None if design.data.ages is None else population_shares(design)
    shares = np.average(course.knots.columns(_since_entry(design)), 1, weights)
    return ~attended @ shares > _MOST_UNSEEN


def _since_entry(design: Design) -> np.ndarray:
    """By population and occasion. A missed visit falls when it did for those who came.

    One that followed on the person's last could lie beyond the end of the study.
    """
    since, seen = design.means.clock.since_entry, design.data.seen
    if design.data.ages is None:
        return since
    usual = (since * seen).sum(0) / seen.sum(0).clip(1)
    return np.where(seen | ~seen.any(0), since, usual)


def _gone_by(design: Design, since: np.ndarray) -> np.ndarray:
    """Persons x these times since their own entry: who was last seen earlier."""
    data, clock = design.data, design.means.clock
    last = np.where(data.seen, clock.since_entry, -np.inf).max(1)
    if data.ages is not None:
        # Own times scatter around the planned ones, and an early visit is no drop-out.
        since = since - np.diff(clock.schedule, prepend=0)[_nearest_visit(design, since)] / 2
    return last[:, None] < since - 1e-9 * clock.unit


def _nearest_visit(design: Design, since: np.ndarray) -> np.ndarray:
    return np.abs(np.subtract.outer(since, design.means.clock.schedule)).argmin(1)


def _missed_change(data: Responses, columns: np.ndarray) -> np.ndarray:
    """What the columns' means lack by occasion, since a missed visit has an attended one's values.

    The absent are taken to have changed as those did who came.
    """
    both = data.shares[:, None] * (data.seen[:, 1:] & data.seen[:, :-1])
    steps = np.einsum("nt,ntk->tk", both / both.sum(0).clip(1e-300), np.diff(columns, axis=1))
    course = np.pad(steps.cumsum(0), ((1, 0), (0, 0)))
    attended = pd.DataFrame(np.where(data.seen, np.arange(data.n_times), np.nan))
    source = attended.ffill(axis=1).bfill(axis=1).fillna(0).to_numpy(int)
    return course - np.average(course[source], 0, counted_persons(data))
