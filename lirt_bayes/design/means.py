"""The trait's mean: a course over time for each group, shifted by covariates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.design.clock import Clock, read_clock
from lirt_bayes.design.course import Growth, Waves, time_course
from lirt_bayes.design.covariates import Coding, person_map, require_margins
from lirt_bayes.design.labels import describe, label_table
from lirt_bayes.design.linear import first_dependent, independent
from lirt_bayes.design.versions import groups_of, or_everyone
from lirt_bayes.errors import InputError
from lirt_bayes.spec.models import LongitudinalGPCM, Spec

MEAN_PARAMETERS = ("mean", "growth", "regression", "cohort", "departure")


@dataclass(frozen=True)
class Means:
    """mean[person, occasion] = basis[population[person], occasion] @ coefficients

    A population is the persons who share their groups, covariates and times. Coefficients are on
    the user's scale, and `free_map` gives them from free coordinates that are centred and scaled.
    Adding `level` to them raises every mean by 1. The `tied` ones are held at 0.
    """

    group: np.ndarray
    population: np.ndarray
    member: np.ndarray
    stratum: np.ndarray
    basis: np.ndarray
    labels: pd.DataFrame
    free_map: np.ndarray
    free_labels: list[str]
    level: np.ndarray
    tied: np.ndarray
    clock: Clock
    course: Waves | Growth
    coding: Coding

    @property
    def groups(self) -> list[Any]:
        return self.coding.groups

    def stratum_average(self, values: np.ndarray) -> np.ndarray:
        """Averages over persons, within each combination of groups, of values by population."""
        return np.tensordot(self._stratum_shares, values, 1)

    @cached_property
    def _stratum_shares(self) -> np.ndarray:
        counts = np.eye(self.stratum.max() + 1)[self.stratum].T * np.bincount(self.population)
        return counts / counts.sum(1, keepdims=True)


def mean_design(
    spec: Spec,
    data: Responses,
    fitted: Responses,
    location_is_known: bool,
    sample: Responses | None = None,
) -> Means:
    """The design for `data`, with coefficients that mean what they do for the `fitted` data.

    With a `sample`, the covariates are centred on that one instead.
    """
    coding, usual = Coding(spec, fitted, sample), read_clock(fitted)
    course, clock = time_course(spec, fitted, usual), read_clock(data, usual)
    columns, n_groups = coding.columns(data), len(coding.groups)
    distinguishing = [pd.factorize(values, sort=True)[0] for values in columns.T]
    if data.ages is not None:
        distinguishing = [np.arange(data.n_persons)]
    population, member = distinct_rows(*distinguishing)
    memberships = (groups_of(data, name)[0][member] for name in or_everyone(spec.groupings))

    free = np.ones((course.free_map.shape[1], columns.shape[1]), bool)
    free[0, 0] = location_is_known
    tied = np.zeros((len(course.level), columns.shape[1]), bool)
    if isinstance(spec, LongitudinalGPCM) and spec.shared_baseline:
        free[0, 1:n_groups] = False
        free[0, n_groups:], tied[0, n_groups:] = ~coding.by_arm, coding.by_arm
        require_margins(str(spec.group), coding.terms)
    fitted_columns = coding.columns(fitted)
    mapping = person_map(fitted_columns, n_groups, coding.by_arm)
    free_map = np.kron(course.free_map, mapping)[:, free.ravel()]
    names, rows = ("parameter", "time", "group", "term"), course.rows(coding.groups, coding.terms)
    labels = label_table(**dict(zip(names, zip(*rows, strict=True), strict=True)))
    free_labels = describe(labels[: free.size][free.ravel()])
    if isinstance(course, Growth) and len(tied) > len(free):
        further = _further(course, fitted, fitted_columns, mapping, n_groups)
        tied[len(free) :] = ~(np.abs(further) > 1e-12).any(1).reshape(tied.shape)[len(free) :]
        free_map = np.hstack([free_map, further])
        free_labels += [f"beyond the curve {k + 1}" for k in range(further.shape[1])]
    return Means(
        group=columns[:, :n_groups].argmax(1),
        population=population,
        member=member,
        stratum=distinct_rows(*memberships)[0],
        basis=crossed(course.columns(clock.elapsed, clock.entry), columns[member]),
        labels=labels,
        free_map=free_map,
        free_labels=free_labels,
        level=np.outer(course.level, np.arange(columns.shape[1]) < n_groups).ravel(),
        tied=tied.ravel(),
        clock=clock,
        course=course,
        coding=coding,
    )


def crossed(over_time: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Each column of the course times each of the person's, as person x time x coefficient."""
    products = np.einsum("pta,pb->ptab", over_time, columns)
    return products.reshape(*products.shape[:2], -1)


def _further(
    course: Growth, fitted: Responses, columns: np.ndarray, mapping: np.ndarray, n_groups: int
) -> np.ndarray:
    """The free coordinates beyond the growth curve, as far as the data identify them."""
    # Each group departs by itself, so that one can lack an occasion.
    own = mapping.copy()
    own[:n_groups, :n_groups] = np.eye(n_groups)
    further = course.further_map(columns, own, fitted.seen)
    if fitted.ages is None:
        return further
    observed = crossed(course.columns(course.clock.elapsed, course.clock.entry), columns)[
        fitted.seen
    ]
    curve = np.kron(course.free_map, own)
    return further[:, independent(observed @ np.hstack([curve, further]))[curve.shape[1] :]]


def require_estimable(means: Means, data: Responses, location_is_known: bool) -> None:
    observed = np.zeros(means.basis.shape[:2], bool)
    person, time = np.nonzero(data.seen)
    observed[means.population[person], time] = True
    columns = means.basis[observed] @ means.free_map
    constant = np.ones((len(columns), int(not location_is_known)))
    if first_dependent(np.hstack([constant, columns])) is None:
        return
    culprit = means.labels.iloc[first_dependent(means.basis[observed]) or 0].dropna()
    what = ", ".join(f"{name} {value}" for name, value in culprit.iloc[1:].items())
    raise InputError(
        f"The data cannot identify the {culprit.parameter} coefficient for {what}: it has no "
        "responses, too few occasions, or repeats other terms. Lower 'growth', drop the term from "
        "'regression', merge groups, or leave the occasion out with 'times'."
    )
