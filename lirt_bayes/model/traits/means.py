"""The trait's mean: a course over time for each group, shifted by covariates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.errors import InputError
from lirt_bayes.model.labels import describe, label_table
from lirt_bayes.model.linear import first_dependent
from lirt_bayes.model.measurement.versions import groups_of, or_everyone
from lirt_bayes.model.traits.clock import Clock, read_clock
from lirt_bayes.model.traits.course import Course
from lirt_bayes.model.traits.covariates import Coding, constant_map, person_map, require_margins
from lirt_bayes.spec.models import Spec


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
    course: Course
    coding: Coding

    @property
    def groups(self) -> list[Any]:
        return self.coding.groups


def mean_design(
    spec: Spec,
    data: Responses,
    fitted: Responses,
    usual: Clock,
    course: Course,
    location_is_known: bool,
    shared_baseline: bool = False,
    sample: Responses | None = None,
) -> Means:
    """The design for `data`, with coefficients that mean what they do for the `fitted` data.

    `usual` is their clock. With a `sample`, the covariates are centred on that one instead.
    """
    coding, clock = Coding(spec, fitted, sample), read_clock(data, usual)
    columns, n_groups = coding.columns(data), len(coding.groups)
    flat = columns.reshape(len(columns), -1)
    distinguishing = [pd.factorize(values, sort=True)[0] for values in flat.T]
    if data.ages is not None:
        distinguishing = [np.arange(data.n_persons)]
    population, member = distinct_rows(*distinguishing)
    memberships = (groups_of(data, name)[0][member] for name in or_everyone(spec.groupings))

    free = np.ones((course.free_map.shape[1], coding.crossed), bool)
    free[0, 0] = location_is_known
    tied, by_arm = (
        np.zeros((len(course.level), coding.crossed), bool),
        coding.by_arm[: len(coding.terms)],
    )
    if shared_baseline:
        free[0, 1:n_groups] = False
        free[0, n_groups:], tied[0, n_groups:] = ~by_arm, by_arm
        require_margins(str(spec.group), coding.terms)
    fitted_columns, constant = np.split(coding.columns(fitted), [coding.crossed], 2)
    mapping = person_map(fitted_columns.reshape(-1, coding.crossed), n_groups, by_arm)
    free_map = np.kron(course.free_map, mapping)[:, free.ravel()]
    names, rows = ("parameter", "time", "group", "term"), course.rows(coding.groups, coding.terms)
    rows += [("constant", None, None, term) for term in coding.constant_terms]
    labels = label_table(**dict(zip(names, zip(*rows, strict=True), strict=True)))
    free_labels = describe(labels[: free.size][free.ravel()])
    if len(tied) > len(free):
        # Each group departs by itself, so that one can lack an occasion.
        mapping[:n_groups, :n_groups] = np.eye(n_groups)
        further = course.further_map(fitted, fitted_columns, mapping, n_groups)
        tied[len(free) :] = ~(np.abs(further) > 1e-12).any(1).reshape(tied.shape)[len(free) :]
        free_map = np.hstack([free_map, further])
        free_labels += [f"beyond the curve {k + 1}" for k in range(further.shape[1])]
    level = np.outer(course.level, np.arange(coding.crossed) < n_groups).ravel()
    basis = coding.basis(course.columns(clock.elapsed, clock.entry), columns[member])
    if added := len(coding.constant_terms):
        rows_of_constant = constant.reshape(-1, added)
        own = constant_map(rows_of_constant)
        # Their free coordinates leave the mean trait where it is.
        shift = -np.outer(level, rows_of_constant.mean(0) @ own)
        free_map = np.block([[free_map, shift], [np.zeros((added, free_map.shape[1])), own]])
        free_labels += [f"constant {term}" for term in coding.constant_terms]
    return Means(
        group=columns[:, 0, :n_groups].argmax(1),
        population=population,
        member=member,
        stratum=distinct_rows(*memberships)[0],
        basis=basis,
        labels=labels,
        free_map=free_map,
        free_labels=free_labels,
        level=np.pad(level, (0, added)),
        tied=np.pad(tied.ravel(), (0, added)),
        clock=clock,
        course=course,
        coding=coding,
    )


def require_estimable(means: Means, data: Responses, location_is_known: bool) -> None:
    observed = np.zeros(means.basis.shape[:2], bool)
    person, time = np.nonzero(data.seen)
    observed[means.population[person], time] = True
    columns = means.basis[observed] @ means.free_map
    constant = np.ones((len(columns), int(not location_is_known)))
    if first_dependent(np.hstack([constant, columns])) is None:
        return
    # Departures repeat the curve by design, and so are blamed last.
    order = np.argsort((means.labels.parameter == "departure").to_numpy(), kind="stable")
    culprit = means.labels.iloc[
        order[first_dependent(means.basis[observed][:, order]) or 0]
    ].dropna()
    what = ", ".join(f"{name} {value}" for name, value in culprit.iloc[1:].items())
    raise InputError(
        f"The data cannot identify the {culprit.parameter} coefficient for {what}: it has no "
        "responses, too few occasions, or repeats other terms. Lower 'growth', drop the term from "
        "its formula, merge groups, or leave the occasion out with 'times'."
    )
