"""A person's groups and covariates, as the columns that the trait's mean is regressed on."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data.cells import squeeze
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError
from lirt_bayes.model.labels import position
from lirt_bayes.model.measurement.versions import fitted_groups, groups_of
from lirt_bayes.model.traits.course import crossed
from lirt_bayes.spec.formula import formula_columns
from lirt_bayes.spec.models import Spec

# As a share of a term's SD, what is left after regression on the terms before it.
_LITTLE_NEW = 0.4


class Coding:
    """An indicator for each group, then the covariate terms, as they are in the `fitted` data.

    Columns are person x occasion x column, with one occasion for all unless a covariate varies.
    The first `crossed` of them have effects that follow the mean's course, the rest constant ones.
    """

    def __init__(self, spec: Spec, fitted: Responses, sample: Responses | None = None) -> None:
        """Any centring is on the `sample`, by default the fitted one."""
        self.spec, self.fitted = spec, fitted
        self.arm = next(iter(spec.groupings), None)
        self.groups = groups_of(fitted, self.arm)[1]
        self.varies = bool({*map(squeeze, fitted.varying)} & {*map(squeeze, spec.columns())})
        self._fitted_terms = self._terms(fitted)
        self.terms = [str(term) for key, term in self._fitted_terms if key == "regression"]
        self.constant_terms = [str(term) for key, term in self._fitted_terms if key == "constant"]
        self.crossed = len(self.groups) + len(self.terms)
        self.by_arm = _by_arm(self.arm, self.terms + self.constant_terms)
        # Each group's terms are measured from what they would average if everyone were in it.
        self._centres = np.zeros((len(self.groups), len(self.by_arm)))
        if spec.centre_covariates and len(self.by_arm):
            sample = fitted if sample is None else sample
            counted, each = counted_persons(sample), self.as_each_group(sample)
            shares = counted / counted.sum()
            self._centres = np.array([shares @ own.mean(1)[:, len(self.groups) :] for own in each])

    def columns(self, data: Responses) -> np.ndarray:
        terms = self._fitted_terms if data is self.fitted else self._terms(data)
        return self._joined(fitted_groups(data, self.fitted, self.arm), terms)

    def as_each_group(self, data: Responses) -> Iterator[np.ndarray]:
        """The columns, were everyone in the first group, in the second, and so on."""
        terms = self._fitted_terms if data is self.fitted else self._terms(data)
        members = np.unique(groups_of(self.fitted, self.arm)[0], return_index=True)[1]
        for group, member in enumerate(members):
            if self.arm and self.by_arm.any():
                moved = data.covariates.copy()
                label = self.fitted.covariate(self.arm).array.take(np.full(len(moved), member))
                moved[data.covariate(self.arm).name] = label
                terms = self._terms(replace(data, covariates=moved))
            yield self._joined(np.full(data.n_persons, group), terms)

    def basis(self, over_time: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The mean's design, as person x time x coefficient, given the course's columns."""
        products = crossed(over_time, columns[..., : self.crossed])
        constant = np.broadcast_to(
            columns[..., self.crossed :], (*products.shape[:2], len(self.constant_terms))
        )
        return np.concatenate([products, constant], 2) if self.constant_terms else products

    def _joined(self, group: np.ndarray, terms: pd.DataFrame) -> np.ndarray:
        persons, group = len(group), group.repeat(len(terms) // len(group))
        rows = np.hstack(
            [np.eye(len(self.groups))[group], terms.to_numpy(float) - self._centres[group]]
        )
        return rows.reshape(persons, -1, rows.shape[1])

    def _terms(self, data: Responses) -> pd.DataFrame:
        """By the key of their formula, and their name."""
        spec, found, times = self.spec, {}, data.n_times if self.varies else 1
        for column in spec.groupings[1:]:
            group = fitted_groups(data, self.fitted, column).repeat(times)
            for i, label in list(enumerate(groups_of(self.fitted, column)[1]))[1:]:
                found["regression", f"{column}[{label}]"] = group == i
        # Groups have their own means already, so only their interactions are new.
        groupings = "|".join(map(re.escape, spec.groupings))
        for key, formula in (("regression", spec.regression), ("constant", spec.constant)):
            table = _regressors(formula, spec, data, self.fitted, self.varies) if formula else {}
            for term, values in table.items():
                if not re.fullmatch(rf"(?i)(C\()?({groupings})\)?(\[[^:]*\])?", str(term)):
                    found[key, str(term)] = values.to_numpy()
        return pd.DataFrame(found, pd.RangeIndex(data.n_persons * times))


def with_reference_first(spec: Spec, data: Responses) -> Responses:
    """The data with the `reference_group` as the first of its column's labels."""
    if spec.reference_group is None:
        return data
    (group, labels), name = (
        groups_of(data, spec.groupings[0]),
        data.covariate(spec.groupings[0]).name,
    )
    first = position(spec.reference_group, labels, "group")
    if first == 0:
        return data
    order = [first, *(i for i in range(len(labels)) if i != first)]
    column = pd.Categorical.from_codes(
        np.argsort(order)[group], pd.Index(labels)[order], ordered=True
    )
    return replace(data, covariates=data.covariates.assign(**{str(name): column}))


def counted_persons(data: Responses) -> np.ndarray:
    """How much each counts in an average. With ages, persons never seen have none."""
    return data.shares if data.ages is None else data.shares * data.seen.any(1)


def _factors(term: str) -> list[str]:
    return re.sub(r"\[[^]]*\]", "", term).split(":")


def _by_arm(arm: str | None, terms: list[str]) -> np.ndarray:
    """Which terms involve the column that makes the groups."""
    named = re.compile(rf"(?i)(?<![\w.]){re.escape(arm or '')}(?![\w.])").search
    return np.array([bool(arm) and any(map(named, _factors(term))) for term in terms], bool)


def require_margins(arm: str, terms: list[str]) -> None:
    factors = list(map(_factors, terms))
    for own in factors:
        others = [f for f, is_arm in zip(own, _by_arm(arm, own), strict=True) if not is_arm]
        if 0 < len(others) < len(own) and set(others) not in map(set, factors):
            raise InputError(
                f"With 'shared_baseline', the term {':'.join(own)} needs {':'.join(others)} as a "
                "term of its own, for the first occasion. Add it to 'regression'."
            )


def _regressors(
    formula: str, spec: Spec, data: Responses, fitted: Responses, varies: bool
) -> pd.DataFrame:
    """The formula's terms for `data`, with every centre, scale and knot that of the `fitted`.

    Each person has a row, or if a covariate `varies` one for each occasion.
    """
    from formulaic import model_matrix
    from formulaic.errors import FormulaicError

    def rows_of(part: Responses) -> pd.DataFrame:
        read, size = (part.by_visit, part.seen.size) if varies else (part.covariate, part.n_persons)
        return pd.DataFrame({name: read(name) for name in names}, range(size))

    names = formula_columns(formula)
    old, new = rows_of(fitted), rows_of(data)
    persons, times = len(old), len(new) // data.n_persons
    groupings = set(map(squeeze, () if spec.numeric_groups else spec.groupings))
    for name in set(names) - set(formula_columns(formula, computed=True)):
        if squeeze(name) in groupings:
            labels = groups_of(fitted, name)[1]
            for table, part in ((old, fitted), (new, data)):
                codes = fitted_groups(part, fitted, name).repeat(len(table) // part.n_persons)
                table[name] = pd.Categorical.from_codes(codes, labels)
    for name in old.select_dtypes("category"):
        if unknown := set(new[name]) - set(old[name]):
            raise InputError(f"Column '{name}' has '{unknown.pop()}', which was not fitted.")
        new[name] = new[name].astype(object).astype(old[name].dtype)

    def terms(rows: pd.DataFrame) -> pd.DataFrame:
        found = model_matrix(formula, rows, context=_as_fitted(persons), na_action="ignore")
        return pd.DataFrame(found).drop(columns="Intercept")

    try:
        with np.errstate(all="ignore"):
            table = own = terms(old)
            if data is not fitted:
                table = terms(pd.concat([old, new], ignore_index=True))[persons:]
    except FormulaicError as error:
        raise InputError(f"Cannot use the formula '{formula}'. {error}") from None
    if list(table) != list(own):
        raise InputError(f"'{formula}' meets a level that was not fitted. Leave those persons out.")
    table = table.reset_index(drop=True)
    broken = np.argwhere(~np.isfinite(table.to_numpy(float)))
    if len(broken):
        raise InputError(
            f"The term '{table.columns[broken[0, 1]]}' is not a finite number for person "
            f"{data.person_name(broken[0, 0] // times)}. Correct the covariate or the formula."
        )
    return table.rename(columns=lambda name: name.replace("[T.", "["))


def _as_fitted(persons: int) -> dict[str, Callable[..., Any]]:
    """The functions that learn from the data, made to learn from the first rows only.

    Left to formulaic, one that a term repeats would learn again from new persons.
    """
    from formulaic.transforms import TRANSFORMS

    def apply(name: str, values: Any, *arguments: Any, **keywords: Any) -> Any:
        state: dict[str, Any] = {}
        values = np.asarray(values, float)
        TRANSFORMS[name](values[:persons], *arguments, _state=state, **keywords)
        if name == "bs":
            # Nothing is known of a spline beyond its knots, so it stays level there.
            values = values.clip(state["lower_bound"], state["upper_bound"])
        return TRANSFORMS[name](values, *arguments, _state=state, **keywords)

    return {name: partial(apply, name) for name in ("center", "scale", "poly", "bs")}


def constant_map(columns: np.ndarray) -> np.ndarray:
    """Constant effects from standardised ones."""
    ones = np.ones((len(columns), 1))
    return person_map(np.hstack([ones, columns]), 1, np.zeros(columns.shape[1], bool))[1:, 1:]


def person_map(columns: np.ndarray, n_groups: int, by_arm: np.ndarray) -> np.ndarray:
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
