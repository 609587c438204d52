"""Group means over time, and the effect of a treatment on change."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.analysis.each_trait import for_each_trait
from lirt_bayes.analysis.scoring.scale import (
    expected_sum,
    facet_spread,
    lowest_sum,
    usual_conditions,
)
from lirt_bayes.data.cells import tidy_number
from lirt_bayes.data.keywords import as_tuple
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError
from lirt_bayes.inference.packing import cautioned
from lirt_bayes.model.component import Values, one_draw
from lirt_bayes.model.design import Design
from lirt_bayes.model.labels import label_table, position
from lirt_bayes.model.linear import indicator
from lirt_bayes.model.traits.course import Curve
from lirt_bayes.model.traits.covariates import counted_persons
from lirt_bayes.results.derived import Function
from lirt_bayes.results.fit import Fit

_MOST_UNSEEN = 0.3
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(41)


def group_means(fit: Fit, times: np.ndarray | None = None) -> pd.DataFrame:
    """Each group's mean trait at each occasion, with the covariates and ages of the whole sample.

    A growth curve can be read at other `times`, on the scale of the data's times or ages. With
    `cohort`, it is then the curve of those who enter at the average age.
    """
    if fit.spec.traits:
        return for_each_trait(fit, lambda one: group_means(one, times))
    labels, basis = _basis(cautioned(fit).design, times)
    design, groups = fit.design, fit.design.means.groups
    rows = label_table(group=(g for g in groups for _ in labels), time=labels * len(groups))
    table = fit.summarise(
        rows, lambda values: design.trait.coefficients(values) @ basis.reshape(len(rows), -1).T
    )
    return table if times is not None else _with_own_times(table, design)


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
    basis = _basis(design, None)[1][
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
    design = fit.design if at is None else _at_times(fit.design, at)[0]
    basis = _basis(design, None)[1]
    return fit.summarise(
        label_table(group=design.means.groups),
        lambda values: design.trait.coefficients(values) @ (basis[:, -1] - basis[:, 0]).T,
    )


def group_differences(fit: Fit) -> pd.DataFrame:
    """Each group's mean less the reference group's, at the first occasion."""
    design, basis = fit.design, _basis(fit.design, None)[1]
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
    basis = np.moveaxis(_basis(design, None)[1], 2, 0)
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
        design, absent = _at_times(design, at)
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
    unseen = _unseen(design)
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
    return table if at is not None else _with_own_times(table, design)


def _at_times(design: Design, at: Any) -> tuple[Design, np.ndarray]:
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


def _nearest_visit(design: Design, since: np.ndarray) -> np.ndarray:
    return np.abs(np.subtract.outer(since, design.means.clock.schedule)).argmin(1)


def _gone_by(design: Design, since: np.ndarray) -> np.ndarray:
    """Persons x these times since their own entry: who was last seen earlier."""
    data, clock = design.data, design.means.clock
    last = np.where(data.seen, clock.since_entry, -np.inf).max(1)
    if data.ages is not None:
        # Own times scatter around the planned ones, and an early visit is no drop-out.
        since = since - np.diff(clock.schedule, prepend=0)[_nearest_visit(design, since)] / 2
    return last[:, None] < since - 1e-9 * clock.unit


def _group_moments(
    design: Design, members: np.ndarray
) -> Callable[[Values], tuple[np.ndarray, np.ndarray]]:
    """The function of one draw that gives the whole trait's mean and SD by group and occasion."""
    covariance, shares = design.covariance, _shares(design)
    by_covariance = members.T @ indicator(covariance.group, len(covariance.sd))
    centres, scatters = [], []
    for own in _as_each_group(design):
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


def _basis(design: Design, times: np.ndarray | None) -> tuple[list[Any], np.ndarray]:
    """Labels of the times, and the design of the mean as group x time x coefficient.

    Every group and occasion averages over the same persons, so drop-out cannot move it.
    """
    means, shares = design.means, _shares(design)
    if times is None:
        averages = [np.tensordot(shares, own, 1) for own in _as_each_group(design)]
        return list(design.data.times), np.array(averages)
    elapsed = np.asarray(times, float)[None] - means.clock.origin
    columns = [
        shares @ own[means.member].mean(1) for own in means.coding.as_each_group(design.data)
    ]
    over_time = means.course.columns_between(elapsed, mean_entry(design))
    return list(times), means.coding.basis(over_time, np.array(columns)[:, None])


def mean_entry(design: Design) -> np.ndarray:
    """The persons' average time at the first occasion, counted from the clock's origin."""
    entry = design.means.clock.entry
    return entry[0] if design.data.ages is None else _shares(design) @ entry


def _shares(design: Design) -> np.ndarray:
    """Each population's share of the persons."""
    counts = np.bincount(design.means.population, counted_persons(design.data))
    return counts / counts.sum()


def _since_entry(design: Design) -> np.ndarray:
    """By population and occasion. A missed visit falls when it did for those who came.

    One that followed on the person's last could lie beyond the end of the study.
    """
    since, seen = design.means.clock.since_entry, design.data.seen
    if design.data.ages is None:
        return since
    usual = (since * seen).sum(0) / seen.sum(0).clip(1)
    return np.where(seen | ~seen.any(0), since, usual)


def _with_own_times(table: pd.DataFrame, design: Design) -> pd.DataFrame:
    """A visit's number does not say when it was, so `at` has the persons' average time."""
    if design.data.ages is None:
        return table
    clock = design.means.clock
    times = clock.origin + _shares(design) @ (clock.entry + _since_entry(design))
    return table.assign(at=table.time.map(dict(zip(design.data.times, times, strict=True))))


def _unseen(design: Design) -> np.ndarray:
    """Marks by group and occasion, where a mean rests on knots that the group was not seen at."""
    means, course = design.means, design.means.course
    if not isinstance(course, Curve) or not course.knots:
        return np.zeros((len(means.groups), design.data.n_times), bool)
    fitted = means.coding.fitted
    members = means.coding.columns(fitted)[:, 0, : len(means.groups)]
    attended = course.knots.attended(fitted, course.clock.since_entry, members)
    shares = np.average(
        course.knots.columns(_since_entry(design)),
        1,
        None if design.data.ages is None else _shares(design),
    )
    return ~attended @ shares > _MOST_UNSEEN


def _as_each_group(design: Design) -> Iterator[np.ndarray]:
    """The design of the mean were everyone in each group: population x occasion x coefficient."""
    means = design.means
    over_time = means.course.columns(means.clock.entry + _since_entry(design), means.clock.entry)
    for columns in means.coding.as_each_group(design.data):
        missed = _missed_change(design.data, columns) if means.coding.varies else 0
        yield means.coding.basis(over_time, columns[means.member] + missed)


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
