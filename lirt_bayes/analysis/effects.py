"""Group means over time, and the effect of a treatment on change."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.analysis.scale import expected_sum
from lirt_bayes.design.design import Design
from lirt_bayes.design.labels import label_table, position
from lirt_bayes.design.linear import indicator
from lirt_bayes.design.means import grouping_columns, person_columns, time_columns
from lirt_bayes.errors import InputError
from lirt_bayes.results.derived import Function
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.implied import Implied, one_draw
from lirt_bayes.results.values import Values
from lirt_bayes.spec.models import GMFML

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(41)


def group_means(fit: Fit, times: np.ndarray | None = None) -> pd.DataFrame:
    """Each group's mean trait at each occasion, with the covariates and ages of the whole sample.

    A growth curve can be read at other `times`, on the scale of the data's times or ages.
    """
    labels, basis = _basis(fit.design, times)
    groups, implied = fit.design.means.groups, Implied(fit.design)
    rows = label_table(group=(g for g in groups for _ in labels), time=labels * len(groups))
    return fit.summarise(
        rows, lambda values: implied.coefficients(values) @ basis.reshape(len(rows), -1).T
    )


def mean_change(fit: Fit) -> pd.DataFrame:
    """Each group's mean change from the first occasion to the last."""
    basis, implied = _basis(fit.design, None)[1], Implied(fit.design)
    return fit.summarise(
        label_table(group=fit.design.means.groups),
        lambda values: implied.coefficients(values) @ (basis[:, -1] - basis[:, 0]).T,
    )


def effect_on_change(
    design: Design, time: Any = None, reference: Any = None
) -> tuple[pd.DataFrame, Function]:
    """Labels of the differences in change, and the function that gives them."""
    g, t, base = _comparisons(design, time, reference)
    groups = design.means.groups
    contrast = _on_change(np.moveaxis(_basis(design, None)[1], 2, 0), g, t, base)
    rows = label_table(
        group=(groups[i] for i in g),
        reference=[groups[base]] * len(g),
        time=(design.data.times[i] for i in t),
    )
    return rows, lambda values: Implied(design).coefficients(values) @ contrast


def treatment_effect(fit: Fit, time: Any = None, reference: Any = None) -> pd.DataFrame:
    """How much more each group changed than the reference group, from the first occasion on.

    Parameters
    ----------
    time : occasion
        By default, each later one.
    reference : group
        By default, the first.

    Returns
    -------
    DataFrame
        `estimate`, `se`, `lower` and `upper` (95%) in trait units, and the same for `sum_score`,
        the expected sum score averaged over the group. `dropout` is the group's share without
        responses at that occasion. The model takes them as missing at random; `tipping_shift` is
        how far their trait would have to lie from the model's prediction for the interval to
        reach 0, and `reference_tipping_shift` is the same for the reference group's drop-outs.
        Both are NaN where the interval holds 0 already, and infinite without drop-outs.
    """
    design, data, groups = fit.design, fit.data, fit.design.means.groups
    g, t, base = _comparisons(design, time, reference)
    members = np.eye(len(groups))[design.means.group] / np.bincount(design.means.group)
    mean_sum = _mean_sum_score(design, members)

    def in_sums(values: Values) -> np.ndarray:
        count = len(values["discrimination"])
        rows = range(0, count, max(count // 500, 1) if fit.method == "nuts" else 1)
        return _on_change(np.array([mean_sum(one_draw(values, i)) for i in rows]), g, t, base)

    table = fit.summarise(*effect_on_change(design, time, reference))
    sums = fit.summarise(label_table(len(table)), in_sums).add_prefix("sum_score_")
    dropout = members.T @ ~data.seen
    margin = np.where(table.lower > 0, table.lower, np.where(table.upper < 0, table.upper, np.nan))
    with np.errstate(divide="ignore"):
        tipping = {
            "tipping_shift": -margin / dropout[g, t],
            "reference_tipping_shift": margin / dropout[base, t],
        }
    table = table.join(sums.rename(columns={"sum_score_estimate": "sum_score"}))
    return table.assign(dropout=dropout[g, t], reference_dropout=dropout[base, t], **tipping)


def _mean_sum_score(design: Design, members: np.ndarray) -> Function:
    """The function of one draw that gives each group's mean sum score at each occasion."""
    covariance, implied, shares = design.covariance, Implied(design), _shares(design)
    kinds = members.T @ indicator(covariance.kind, len(covariance.sd))
    centres, scatters = [], []
    for own in _as_each_group(design):
        centres.append(np.tensordot(shares, own, 1))
        # Covariates and ages spread the trait around its group's mean too.
        apart = own - centres[-1]
        scatters.append(np.einsum("p,pta,ptb->tab", shares, apart, apart, optimize=True))
    basis, scatter = np.array(centres), np.array(scatters)

    def mean_sum(values: Values) -> np.ndarray:
        if not all(np.isfinite(value).all() for value in values.values()):
            return np.full(basis.shape[:2], np.nan)
        b = implied.coefficients(values)
        sd = np.sqrt(kinds @ (implied.factor(values) ** 2).sum(-1) + scatter @ b @ b)
        trait = (basis @ b)[..., None] + sd[..., None] * _NODES
        return expected_sum(design, implied.curves(values), trait) @ _WEIGHTS / _WEIGHTS.sum()

    return mean_sum


def _comparisons(design: Design, time: Any, reference: Any) -> tuple[np.ndarray, np.ndarray, int]:
    """The groups and occasions to compare, and the reference group."""
    groups, times = design.means.groups, design.data.times
    if len(groups) < 2 or len(times) < 2:
        raise InputError(
            "An effect on change needs a 'group' in the model, and two or more occasions."
        )
    base = 0 if reference is None else position(reference, groups, "group")
    later = range(1, len(times)) if time is None else [position(time, times, "occasion")]
    g, t = np.array([(g, t) for g in range(len(groups)) if g != base for t in later]).T
    return g, t, base


def _on_change(level: np.ndarray, g: np.ndarray, t: np.ndarray, base: int) -> np.ndarray:
    change = level - level[..., :1]
    return change[..., g, t] - change[..., base, t]


def _basis(design: Design, times: np.ndarray | None) -> tuple[list[Any], np.ndarray]:
    """Labels of the times, and the design of the mean as group x time x coefficient.

    Every group and occasion averages over the same persons, so drop-out cannot move it.
    """
    shares = _shares(design)
    if times is None:
        averages = [np.tensordot(shares, own, 1) for own in _as_each_group(design)]
        return list(design.data.times), np.array(averages)
    if not isinstance(design.spec, GMFML):
        raise InputError(
            "The longitudinal GPCM has means only at its occasions. Leave 'times' out."
        )
    elapsed = np.asarray(times, float)[None] - design.means.clock.origin
    averages = [shares @ columns for columns in _columns_as_each_group(design)]
    basis = np.einsum("ta,gb->gtab", time_columns(design.spec, elapsed)[0], np.array(averages))
    return list(times), basis.reshape(len(averages), len(times), -1)


def _shares(design: Design) -> np.ndarray:
    """Each population's share of the persons. Those never seen have no ages to count."""
    counted = None if design.data.ages is None else design.data.seen.any(1)
    counts = np.bincount(design.means.population, counted)
    return counts / counts.sum()


def _columns_as_each_group(design: Design) -> Iterator[np.ndarray]:
    """Every population's person columns, were it in the first group, in the second, and so on."""
    spec, data, means = design.spec, design.data, design.means
    column = grouping_columns(spec)[0]
    for member in np.unique(means.group, return_index=True)[1]:
        covariates = data.covariates.copy()
        if column:
            own = data.covariate(column)
            covariates[own.name] = own.array.take(np.full(len(own), member))
        yield person_columns(spec, replace(data, covariates=covariates), data)[0][means.member]


def _as_each_group(design: Design) -> Iterator[np.ndarray]:
    """The same for the design of the mean, as population x occasion x coefficient."""
    over_time = time_columns(design.spec, design.means.clock.elapsed)
    for columns in _columns_as_each_group(design):
        yield np.einsum("pta,pb->ptab", over_time, columns).reshape(design.means.basis.shape)
