"""The trait's mean: a curve over time for each group, shifted by covariates."""

import re
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.design.labels import label_table
from lirt_bayes.design.linear import first_dependent
from lirt_bayes.design.versions import groups_of
from lirt_bayes.errors import InputError
from lirt_bayes.spec.formula import formula_columns
from lirt_bayes.spec.models import GMFML, GROWTH_TERMS, LongitudinalGPCM, Spec

# As a share of a term's SD, what is left after regression on the terms before it.
_LITTLE_NEW = 0.4


@dataclass(frozen=True)
class Clock:
    """Time since the first occasion, with one row for all persons or one for each."""

    elapsed: np.ndarray
    origin: float
    # The usual gap between occasions. Priors refer to it, so that they suit days and years alike.
    unit: float


@dataclass(frozen=True)
class Means:
    """mean[person, occasion] = basis[population[person], occasion] @ coefficients

    A population is the persons who share their groups, covariates and times. Coefficients are on
    the user's scale, and `free_map` gives them from free coordinates that are centred and scaled.
    Adding `level` to them raises every mean by 1. A shared baseline holds the `tied` ones at 0.
    """

    group: np.ndarray
    groups: list[Any]
    population: np.ndarray
    member: np.ndarray
    stratum: np.ndarray
    basis: np.ndarray
    labels: pd.DataFrame
    free_map: np.ndarray
    free_labels: pd.DataFrame
    level: np.ndarray
    tied: np.ndarray
    clock: Clock

    def stratum_average(self, values: np.ndarray) -> np.ndarray:
        """Averages over persons, within each combination of groups, of values by population."""
        return np.tensordot(self._stratum_shares, values, 1)

    @cached_property
    def _stratum_shares(self) -> np.ndarray:
        counts = np.eye(self.stratum.max() + 1)[self.stratum].T * np.bincount(self.population)
        return counts / counts.sum(1, keepdims=True)


def grouping_columns(spec: Spec) -> list[str | None]:
    """The column that means are reported by, then any other DIF columns."""
    return list(dict.fromkeys(filter(None, [spec.group, *spec.dif.values()]))) or [None]


def read_clock(data: Responses, like: Clock | None = None) -> Clock:
    """The data's times, counted from the origin and in the unit of `like` if that is given."""
    if like is not None:
        own = read_clock(data)
        return Clock(own.elapsed + own.origin - like.origin, like.origin, like.unit)
    if data.ages is None:
        gaps = np.diff(data.time_values)
        origin = float(data.time_values[0])
        unit = float(np.median(gaps)) if len(gaps) else 1
        return Clock(data.time_values[None] - origin, origin, unit)
    gaps = np.diff(pd.DataFrame(data.ages).ffill(axis=1).to_numpy(), axis=1)
    gaps[np.isnan(data.ages[:, 1:])] = np.nan
    if (gaps <= 0).any():
        who = data.person_name(np.argmax((gaps <= 0).any(1)))
        raise InputError(f"The ages of person {who} do not rise from visit to visit. Correct them.")
    unit = float(np.nanmedian(gaps)) if (gaps > 0).any() else 1.0
    # A missed visit changes no likelihood, but group means count it, so it falls when it was due.
    usual = pd.DataFrame(np.diff(data.ages)).mean().fillna(unit)
    steady = np.append(0, np.cumsum(usual))
    ages = pd.DataFrame(data.ages, columns=steady)
    inside = ages.interpolate("index", axis=1, limit_area="inside")
    origin = float(np.nanmin(data.ages))
    filled = (inside - steady).ffill(axis=1).bfill(axis=1).fillna(origin) + steady
    return Clock(filled.to_numpy() - origin, origin, unit)


def person_columns(spec: Spec, data: Responses, fitted: Responses) -> tuple[np.ndarray, list[str]]:
    """An indicator for each group, then the covariate terms, coded as for the `fitted` data."""
    blocks, terms = [], []
    for i, column in enumerate(grouping_columns(spec)):
        labels = groups_of(fitted, column)[1]
        codes, own = groups_of(data, column)
        if unknown := [label for label in own if label not in labels]:
            raise InputError(f"Column '{column}' has '{unknown[0]}', a group that was not fitted.")
        dummies = np.eye(len(labels))[[labels.index(label) for label in own]][codes]
        blocks.append(dummies[:, min(i, 1) :])
        terms += [f"{column}[{label}]" for label in labels[1:] if i]
    if spec.regression:
        table = _regressors(spec.regression, data, fitted)
        # Groups have their own means already, so only their interactions are new.
        groupings = "|".join(re.escape(column) for column in grouping_columns(spec) if column)
        repeated = table.columns.str.fullmatch(rf"(?i)(C\()?({groupings})\)?(\[[^:]*\])?")
        table = table.loc[:, ~repeated]
        blocks.append(table.to_numpy(float))
        terms += list(table.columns)
    return np.hstack(blocks), terms


def time_columns(spec: Spec, elapsed: np.ndarray) -> np.ndarray:
    """Powers of time for a growth curve, or else an indicator for each occasion."""
    if isinstance(spec, GMFML):
        return elapsed[..., None] ** np.arange((spec.growth or 0) + 1)
    return np.eye(elapsed.shape[1])[None]


def mean_design(spec: Spec, data: Responses, fitted: Responses, location_is_known: bool) -> Means:
    """The design for `data`, with coefficients that mean what they do for the `fitted` data."""
    groups = groups_of(fitted, grouping_columns(spec)[0])[1]
    columns, terms = person_columns(spec, data, fitted)
    group, clock = columns[:, : len(groups)].argmax(1), read_clock(data, read_clock(fitted))
    own_times = isinstance(spec, GMFML) and data.ages is not None
    distinguishing = [pd.factorize(values, sort=True)[0] for values in columns.T]
    population, member = distinct_rows(*[np.arange(data.n_persons)] * own_times, *distinguishing)
    memberships = (groups_of(data, name)[0][member] for name in grouping_columns(spec))
    stratum, _ = distinct_rows(*memberships)
    over_time = time_columns(spec, clock.elapsed)
    basis = np.einsum("pta,pb->ptab", over_time, columns[member])
    degrees, width = basis.shape[2:]

    if isinstance(spec, GMFML):
        time_map = np.diag(clock.unit ** -np.arange(degrees, dtype=float))
        raises = np.arange(degrees) == 0
    else:
        # Free coordinates are changes from one occasion to the next, which a prior can bound.
        time_map, raises = np.tri(degrees), np.ones(degrees, bool)
    free = np.ones((degrees, width), bool)
    free[0, 0] = location_is_known
    tied, by_arm = np.zeros((degrees, width), bool), _by_arm(grouping_columns(spec)[0], terms)
    if isinstance(spec, LongitudinalGPCM) and spec.shared_baseline:
        free[0, 1 : len(groups)] = False
        tied[0, len(groups) :] = by_arm
        _require_margins(str(spec.group), terms)
    free &= ~tied
    labels = _labels(spec, data, groups, terms, degrees)
    return Means(
        group=group,
        groups=groups,
        population=population,
        member=member,
        stratum=stratum,
        basis=basis.reshape(len(member), data.n_times, -1),
        labels=labels,
        free_map=np.kron(time_map, _person_map(columns, len(groups), by_arm))[:, free.ravel()],
        free_labels=labels[free.ravel()],
        level=np.outer(raises, np.arange(width) < len(groups)).ravel().astype(float),
        tied=tied.ravel(),
        clock=clock,
    )


def _factors(term: str) -> list[str]:
    return re.sub(r"\[[^]]*\]", "", term).split(":")


def _by_arm(arm: str | None, terms: list[str]) -> np.ndarray:
    """Which terms involve the column that makes the groups."""
    named = re.compile(rf"(?i)(?<![\w.]){re.escape(arm or '')}(?![\w.])").search
    return np.array([bool(arm) and any(map(named, _factors(term))) for term in terms], bool)


def _require_margins(arm: str, terms: list[str]) -> None:
    factors = list(map(_factors, terms))
    for own in factors:
        others = [f for f, is_arm in zip(own, _by_arm(arm, own), strict=True) if not is_arm]
        if 0 < len(others) < len(own) and set(others) not in map(set, factors):
            raise InputError(
                f"With 'shared_baseline', the term {':'.join(own)} needs {':'.join(others)} as a "
                "term of its own, for the first occasion. Add it to 'regression'."
            )


def _regressors(formula: str, data: Responses, fitted: Responses) -> pd.DataFrame:
    from formulaic import model_matrix
    from formulaic.errors import DataMismatchWarning, FormulaicError

    names = formula_columns(formula)
    old, new = (
        pd.DataFrame({name: part.covariate(name) for name in names}, part.persons.index)
        for part in (fitted, data)
    )
    for name in old.select_dtypes("category"):
        if unknown := set(new[name]) - set(old[name]):
            raise InputError(f"Column '{name}' has '{unknown.pop()}', which was not fitted.")
        new[name] = new[name].astype(object).astype(old[name].dtype)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)
            coding = model_matrix(formula, old, context={}, na_action="ignore").model_spec
            table = pd.DataFrame(coding.get_model_matrix(new, context={})).drop(columns="Intercept")
    except DataMismatchWarning:
        raise InputError(
            f"'{formula}' meets a level that was not fitted. Leave those persons out."
        ) from None
    except FormulaicError as error:
        raise InputError(f"Cannot use the formula '{formula}'. {error}") from None
    broken = np.argwhere(~np.isfinite(table.to_numpy(float)))
    if len(broken):
        raise InputError(
            f"The term '{table.columns[broken[0, 1]]}' is not a finite number for person "
            f"{data.person_name(broken[0, 0])}. Correct the covariate or change the formula."
        )
    return table.rename(columns=lambda name: name.replace("[T.", "["))


def _person_map(columns: np.ndarray, n_groups: int, by_arm: np.ndarray) -> np.ndarray:
    """Group means and covariate effects from a baseline, contrasts and standardised effects.

    Earlier terms nearly repeat the square or an interaction of an uncentred covariate. Such a term
    is standardised by what is new in it, or its prior would depend on where 0 lies.
    """
    mapping, centred = np.eye(columns.shape[1]), columns - columns.mean(0)
    mapping[:n_groups, 0] = 1
    # Only terms by arm may lean on the arms, which a shared baseline ties together.
    order = np.r_[n_groups + np.flatnonzero(~by_arm), 1:n_groups, n_groups + np.flatnonzero(by_arm)]
    sd = np.where(np.ptp(columns, axis=0) > 0, columns.std(0), 1)
    triangle = np.linalg.qr((centred / sd)[:, order] / np.sqrt(len(columns)), mode="r")
    for k in np.flatnonzero(order >= n_groups):
        j, earlier = order[k], order[:k]
        weights = np.linalg.lstsq(triangle[:, :k], triangle[:, k])[0]
        new = np.linalg.norm(triangle[:, k] - triangle[:, :k] @ weights)
        if 1e-9 < new < _LITTLE_NEW:
            mapping[earlier, j] = -weights * sd[j] / sd[earlier]
            mapping[:, j] /= new * sd[j]
        elif not np.isin(columns[:, j], (0, 1)).all():
            mapping[:, j] /= sd[j]
        mapping[:n_groups, j] -= columns.mean(0) @ mapping[:, j]
    return mapping


def _labels(
    spec: Spec, data: Responses, groups: list[Any], terms: list[str], degrees: int
) -> pd.DataFrame:
    rows: list[tuple[Any, ...]] = []
    for a in range(degrees):
        if isinstance(spec, GMFML):
            power = GROWTH_TERMS[a]
            rows += [("growth", None, group, power) for group in groups]
            rows += [("regression", None, None, f"{power}:{term}") for term in terms]
        else:
            rows += [("mean", data.times[a], group, None) for group in groups]
            rows += [("regression", data.times[a], None, term) for term in terms]
    names = ("parameter", "time", "group", "term")
    return label_table(**dict(zip(names, zip(*rows, strict=True), strict=True)))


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
