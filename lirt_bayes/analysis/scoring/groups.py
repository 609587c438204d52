"""Group means over time, and the effect of a treatment on change."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.analysis.each_trait import for_each_trait
from lirt_bayes.analysis.scoring.averaging import (
    as_each_group,
    at_times,
    mean_basis,
    population_shares,
    unseen_means,
    with_own_times,
)
from lirt_bayes.analysis.scoring.scale import (
    expected_sum,
    facet_spread,
    lowest_sum,
    usual_conditions,
)
from lirt_bayes.errors import InputError
from lirt_bayes.inference.packing import cautioned
from lirt_bayes.model.component import Values, one_draw
from lirt_bayes.model.design import Design
from lirt_bayes.model.labels import label_table, position
from lirt_bayes.model.linear import indicator
from lirt_bayes.results.derived import Function
from lirt_bayes.results.fit import Fit

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(41)


def group_means(fit: Fit, times: np.ndarray | None = None) -> pd.DataFrame:
    """Each group's mean trait at each occasion, with the covariates and ages of the whole sample.

    A growth curve can be read at other `times`, on the scale of the data's times or ages. With
    `cohort`, it is then the curve of those who enter at the average age.
    """
    if fit.spec.traits:
        return for_each_trait(fit, lambda one: group_means(one, times))
    labels, basis = mean_basis(cautioned(fit).design, times)
    design, groups = fit.design, fit.design.means.groups
    rows = label_table(group=(g for g in groups for _ in labels), time=labels * len(groups))
    table = fit.summarise(
        rows, lambda values: design.trait.coefficients(values) @ basis.reshape(len(rows), -1).T
    )
    return table if times is not None else with_own_times(table, design)


def group_ranks(fit: Fit, time: Any = None) -> pd.DataFrame:
    """The groups at one occasion, by default the last, from the highest mean trait to the lowest.

    Returns
    -------
    DataFrame
        `estimate`, `se`, `lower` and `upper` (95%) of each mean; `mean_rank`, with its 95% limits;
        `p_above_next`; and `p_rank_1`, `p_rank_2` and so on. For MML the chances are those of the
        estimates' normal approximation.
    """
    if fit.spec.traits:
        return for_each_trait(fit, lambda one: group_ranks(one, time))
    design, groups = cautioned(fit).design, fit.design.means.groups
    if len(groups) < 2:
        raise InputError("Ranks need two or more groups. Name their column in 'group'.")
    basis = mean_basis(design, None)[1][
        :, -1 if time is None else position(time, fit.data.times, "occasion")
    ]

    def means(values: Values) -> np.ndarray:
        return design.trait.coefficients(values) @ basis.T

    table = fit.summarise(label_table(group=groups), means)
    order = np.argsort(-table.estimate.to_numpy(), kind="stable")
    draws, table = means(fit.draws(4000))[:, order], table.iloc[order].reset_index(drop=True)
    # Groups that the model gives one mean share their ranks evenly.
    draws = draws + 1e-9 * np.random.default_rng(0).random(draws.shape)
    rank = np.argsort(np.argsort(-draws)) + 1
    table["mean_rank"] = rank.mean(0)
    table["rank_lower"], table["rank_upper"] = np.quantile(
        rank, [0.025, 0.975], 0, method="nearest"
    )
    table["p_above_next"] = np.append((np.diff(draws) < 0).mean(0), np.nan)
    chances = {f"p_rank_{k}": (rank == k).mean(0) for k in range(1, len(groups) + 1)}
    return table.join(pd.DataFrame(chances))


def mean_change(fit: Fit, at: float | None = None) -> pd.DataFrame:
    """Each group's, from the first occasion to the last, or from entry to the real time `at`."""
    design = fit.design if at is None else at_times(fit.design, at)[0]
    basis = mean_basis(design, None)[1]
    return fit.summarise(
        label_table(group=design.means.groups),
        lambda values: design.trait.coefficients(values) @ (basis[:, -1] - basis[:, 0]).T,
    )


def group_differences(fit: Fit) -> pd.DataFrame:
    """Each group's mean less the reference group's, at the first occasion."""
    design, basis = fit.design, mean_basis(fit.design, None)[1]
    return fit.summarise(
        label_table(group=design.means.groups[1:]),
        lambda values: design.trait.coefficients(values) @ (basis[1:, 0] - basis[0, 0]).T,
    )


def effect_on_change(
    design: Design, time: Any = None, reference: Any = None
) -> tuple[pd.DataFrame, Function]:
    """Labels of the differences in change, and the function that gives them."""
    g, t, base = _comparisons(design, time, reference)
    groups, count = design.means.groups, design.trait.count
    rows = label_table(
        group=(groups[i] for i in g),
        reference=[groups[base]] * len(g),
        time=(design.data.times[i] for i in t),
    )
    basis = np.moveaxis(mean_basis(design, None)[1], 2, 0)
    contrast = np.hstack([_on_change(basis[..., k::count], g, t, base) for k in range(count)])
    if design.spec.traits:
        rows = pd.concat([rows.assign(trait=k) for k in design.spec.traits], ignore_index=True)
    return rows, lambda values: design.trait.coefficients(values) @ contrast


def treatment_effect(
    fit: Fit, time: Any = None, reference: Any = None, *, at: Any = None
) -> pd.DataFrame:
    """How much more each group changed than the reference group, from the first occasion on.

    Parameters
    ----------
    time : occasion
        By default, each later one.
    reference : group
        By default the `reference_group`, or else the first.
    at : number or list
        For a growth curve, any real times in the place of occasions. Change is then from the
        average time of entry, and drop-outs are those who were last seen earlier: with own
        times, counted from their own entry, and by over half the usual gap before that visit.

    Returns
    -------
    DataFrame
        `estimate`, `se`, `lower` and `upper` (95%) in trait units. The same follow for
        `sum_score`, the expected sum score averaged over the group, and for `standardised`, in SDs
        of the whole baseline trait within groups, with the parts of covariates and clusters.
        `dropout` is the group's share without responses at that occasion. The model takes them as
        missing at random; `tipping_shift` is how far their trait would have to lie from the
        model's prediction for the interval to reach 0, and `reference_tipping_shift` is the same
        for the reference group's drop-outs.
        Both are NaN where the interval holds 0 already, and infinite without drop-outs.
        `interpolated` marks a time at which one of the groups was not seen. No interval allows for
        that, so the row is empty unless `at` asked for it. With own times and no `at`, a row
        averages over the times of one visit, whose mean is in the column `at`.
    """
    if fit.spec.traits:
        return for_each_trait(fit, lambda one: treatment_effect(one, time, reference, at=at))
    design, data, groups = cautioned(fit).design, fit.data, fit.design.means.groups
    absent = ~data.seen
    if at is not None:
        if time is not None:
            raise InputError("Give either an occasion in 'time', or real times in 'at'.")
        design, absent = at_times(design, at)
    g, t, base = _comparisons(design, time, reference)
    sizes = np.bincount(design.means.group, data.shares)
    members = data.shares[:, None] * np.eye(len(groups))[design.means.group] / sizes
    moments = _group_moments(design, members)

    def rescaled(values: Values) -> np.ndarray:
        """The effects in sum-score points, and then in baseline SDs, at some of the draws."""
        count, found = len(values["discrimination"]), []
        usual = np.add(*usual_conditions(design, values))
        levels, shares = facet_spread(design, values)
        weights = np.outer(_WEIGHTS / _WEIGHTS.sum(), shares)
        for i in range(0, count, max(count // 500, 1) if fit.method == "nuts" else 1):
            draw = one_draw(values, i)
            if not all(np.isfinite(value).all() for value in draw.values()):
                return np.full((1, 2 * len(g)), np.nan)
            mean, sd = moments(draw)
            location = (mean - usual[i])[..., None] + sd[..., None] * _NODES
            each = expected_sum(design, design.usual_curves(draw), location[..., None] - levels[i])
            sums = np.tensordot(each, weights)
            if design.floor:
                share = draw["floor_share"][:, None]
                sums = (1 - share) * sums + share * lowest_sum(design)
            baseline = np.sqrt(np.average(sd[:, 0] ** 2, weights=sizes))
            found.append([_on_change(level, g, t, base) for level in (sums, mean / baseline)])
        return np.reshape(found, (len(found), -1))

    table = fit.summarise(*effect_on_change(design, time, reference))
    both = fit.summarise(label_table(2 * len(g)), rescaled)
    for name, rows in (("sum_score", both[: len(g)]), ("standardised", both[len(g) :])):
        rows = rows.reset_index(drop=True).add_prefix(f"{name}_")
        table = table.join(rows.rename(columns={f"{name}_estimate": name}))
    unseen = unseen_means(design)
    interpolated = unseen[g, t] | unseen[base, t]
    if at is None:
        table.loc[interpolated, "estimate":] = np.nan
    dropout = members.T @ absent
    margin = np.where(table.lower > 0, table.lower, np.where(table.upper < 0, table.upper, np.nan))
    with np.errstate(divide="ignore"):
        tipping = {
            "tipping_shift": -margin / dropout[g, t],
            "reference_tipping_shift": margin / dropout[base, t],
        }
    table = table.assign(dropout=dropout[g, t], reference_dropout=dropout[base, t], **tipping)
    table = table.assign(interpolated=interpolated)
    return table if at is not None else with_own_times(table, design)


def _group_moments(
    design: Design, members: np.ndarray
) -> Callable[[Values], tuple[np.ndarray, np.ndarray]]:
    """The function of one draw that gives the whole trait's mean and SD by group and occasion."""
    covariance, shares = design.covariance, population_shares(design)
    by_covariance = members.T @ indicator(covariance.group, len(covariance.sd))
    centres, scatters = [], []
    for own in as_each_group(design):
        centres.append(np.tensordot(shares, own, 1))
        # Covariates and ages spread the trait around its group's mean too.
        apart = (np.sqrt(shares)[:, None, None] * (own - centres[-1])).swapaxes(0, 1)
        varying = np.abs(apart).max((0, 1)) > 1e-12
        scatters.append((varying, np.linalg.qr(apart[..., varying], mode="r")))
    basis = np.array(centres)

    def moments(values: Values) -> tuple[np.ndarray, np.ndarray]:
        b = design.trait.coefficients(values)
        apart = np.array([((root @ b[varying]) ** 2).sum(-1) for varying, root in scatters])
        within = by_covariance @ (design.trait.factor(values) ** 2).sum(-1)
        clusters = sum(design.terms.cluster_variances(values).values())
        return basis @ b, np.sqrt(within + apart + clusters)

    return moments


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
