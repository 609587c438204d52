"""What the raters' own columns say about their severities, slopes and stretches."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri, stdtrit

from lirt_bayes.backend.arrays import Array, Map
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError
from lirt_bayes.model.effects import FixedEffect
from lirt_bayes.model.linear import Matrix, first_dependent
from lirt_bayes.model.traits.covariates import constant_map
from lirt_bayes.spec.formula import formula_columns, require_no_idle_power
from lirt_bayes.spec.models import Spec


@dataclass(frozen=True)
class Regression:
    """`columns` is rater x term, less whatever the raters' values are constrained not to have."""

    spec: Spec
    terms: list[str]
    columns: np.ndarray
    # The raters' values are `constraint` @ free ones.
    constraint: Matrix

    @classmethod
    def of(cls, spec: Spec, data: Responses, constraint: Matrix) -> Self:
        table = _terms(spec.rater_keys.regression, data)
        columns = table.to_numpy(float)
        if table.shape[1]:
            columns = constraint @ (constraint.T @ (columns - columns.mean(0)))
        return cls(spec, list(table), columns, constraint)

    def __len__(self) -> int:
        return len(self.terms)

    def check(self) -> None:
        if not self:
            return
        if (culprit := first_dependent(self.columns.round(12))) is not None:
            raise InputError(
                f"The term '{self.terms[culprit]}' of 'rater_regression' is the same for all "
                "raters who can be compared, or follows from the other terms. Remove it."
            )
        if len(self) >= self.constraint.shape[1]:
            raise InputError(
                f"'rater_regression' has {len(self)} terms, which leaves no raters to judge them "
                "by. Use fewer terms."
            )

    def effect(self, name: str, constraint: Matrix | None = None) -> FixedEffect:
        """The prior centre of the free values behind the raters' own. It is 0 if there are none."""
        constraint = self.constraint if constraint is None else constraint
        to_free = sparse.csr_array((constraint.shape[1], 0))
        if self and constraint.shape[0]:
            to_free = sparse.csr_array(constraint.T @ self.columns @ self._standardising)
        return FixedEffect.of(self.spec, name, to_free, np.ones(to_free.shape[0]))

    def coefficients(self, drawn: Array) -> Array:
        """From the free values of its `effect`."""
        return Map.of(self._standardising)(drawn)

    def least_squares(self, by_rater: Array) -> Array:
        """For MML, in which every rater's value is free."""
        return Map.of(np.linalg.pinv(self.columns))(by_rater)

    def errors(self, by_rater: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Rows of independent errors in `least_squares`, from having sampled these raters.

        `own` is the factor of the values' errors. With few raters, Student's t widens the sum.
        """
        solve, df = np.linalg.pinv(self.columns), self.constraint.shape[1] - len(self)

        def left(values: np.ndarray) -> float:
            values = self.constraint @ (self.constraint.T @ values)
            return float(np.sum((values - self.columns @ (solve @ values)) ** 2)) / df

        widened = left(by_rater) * (stdtrit(df, 0.975) / ndtri(0.975)) ** 2
        return np.sqrt(max(widened - left(own), 0)) * np.linalg.qr(solve.T, "r")

    @cached_property
    def _standardising(self) -> np.ndarray:
        """So that the prior does not depend on a column's unit. An indicator keeps its own."""
        low = self.columns - self.columns.min(0)
        return constant_map(low.round(12))


def _terms(formula: str | None, data: Responses) -> pd.DataFrame:
    if not formula:
        return pd.DataFrame(index=range(len(data.raters)))
    from formulaic import model_matrix
    from formulaic.errors import FormulaicError

    require_no_idle_power(formula)
    rows = pd.DataFrame({name: data.rater_covariate(name) for name in formula_columns(formula)})
    try:
        with np.errstate(all="ignore"):
            table = pd.DataFrame(model_matrix(formula, rows, context={}, na_action="ignore"))
    except FormulaicError as error:
        raise InputError(f"Cannot use the formula '{formula}'. {error}") from None
    if len(broken := np.argwhere(~np.isfinite(table.to_numpy(float)))):
        raise InputError(
            f"The term '{table.columns[broken[0, 1]]}' is not a finite number for rater "
            f"{data.raters[broken[0, 0]]}. Correct the column or the formula."
        )
    return table.drop(columns="Intercept").rename(columns=lambda name: name.replace("[T.", "["))
