"""A fit's results in words, with the answer to the design's own question first."""

from collections.abc import Iterator

import pandas as pd

from lirt_bayes.analysis.checking.checks import Checks
from lirt_bayes.analysis.raters.report import RaterReport
from lirt_bayes.analysis.scoring.groups import group_differences, group_ranks
from lirt_bayes.errors import listing
from lirt_bayes.model.labels import in_words
from lirt_bayes.report.course import Course, estimated, last_visits
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.text import decimals

# Sentences of one kind.
_MOST = 4
_COEFFICIENTS = {
    "constant": "the trait",
    "regression": "the trait",
    "rater_regression": "the raters' severity",
    "rater_slope_regression": "the raters' log slope",
    "rater_stretch_regression": "the raters' log stretch",
}


def interval(row: pd.Series, prefix: str = "", unit: str = "") -> str:
    estimate = row[prefix.rstrip("_") or "estimate"]
    lower, upper = row[f"{prefix}lower"], row[f"{prefix}upper"]
    form = f"z.{decimals((upper - lower) / 4, 2)}f"
    return f"{estimate:{form}}{unit} (95% interval {lower:{form}} to {upper:{form}})"


def results(
    checks: Checks, course: Course, persons: pd.DataFrame, raters: RaterReport | None, mark: str
) -> list[str]:
    fit = checks.fit
    groups = [*_effects(course), *_groups(course)]
    if _starts_apart(course):
        groups = [*_groups(course), *_effects(course)]
    panel = [*_to_retrain(raters), *_severity(raters)] if raters else []
    change = [*_mean_change(course), *_own_change(fit, persons)]
    means = [*groups, *panel, *change, *_adjustment(course), *_floor_class(fit)]
    passes = _passes(persons, mark, fit.data.weights is not None)
    return [*passes, *means, *_covariates(fit), *_items(checks)]


def _passes(persons: pd.DataFrame, mark: str, weighted: bool) -> Iterator[str]:
    """Of all visits with responses."""
    if not mark:
        return
    seen = persons[persons.passes.notna()]
    yield (
        f"At {mark}, {seen.passes.sum():,} of {len(seen):,} results are passes "
        f"({seen.passes.mean():.1%}). Borderline results, which deserve a second look: "
        f"{seen.borderline.sum():,}."
    ) + " These counts are of the sample, without its weights." * weighted
    if "depends_on_raters" in seen:
        yield (
            f"On raw scores, who gave the ratings would decide {seen.depends_on_raters.sum():,} of "
            "the results. Use the fair scores, which allow for that."
        )


def _effects(course: Course) -> Iterator[str]:
    """At the last time, and where the effect is clearest if that is earlier: it may fade."""
    effects, called = course.effects, course.fit.spec.group_called
    if effects.empty:
        return
    clearness = (effects.estimate / effects.se).abs().where(effects.lower * effects.upper > 0)
    clearest = clearness == clearness.groupby(effects.group).transform("max")
    # Between visits a curve is interpolated, and its peak is no finding.
    clearest &= bool(course.knots or not course.real_times)
    last = ~effects.group.duplicated(keep="last")
    for _, row in _largest(effects[last]).iterrows():
        yield (
            f"From {course.start} to {course.when(row.time)}, the change in {called(row.group)} "
            f"differed from that in {called(row.reference)} by "
            f"{interval(row, 'standardised_', ' baseline SDs')}. That is "
            f"{interval(row, 'sum_score_', ' points of the sum score')}, and "
            f"{interval(row, unit=' on the trait')}.{_if_unclear(row)}"
        )
        for _, peak in effects[clearest & ~last & (effects.group == row.group)].iterrows():
            yield (
                f"That difference was clearest at {course.when(peak.time)}: "
                f"{interval(peak, 'standardised_', ' baseline SDs')}."
            )


def _starts_apart(course: Course) -> bool:
    """Whether groups clearly differ at the start, by more than they do in change."""
    if course.effects.empty:
        return False
    rows = estimated(group_differences(course.fit))
    clear = rows.estimate[rows.lower * rows.upper > 0]
    return bool(clear.abs().max() > course.effects.estimate.abs().max())


def _groups(course: Course) -> Iterator[str]:
    """How they differ at the start. Several are ranked, unless their change is the question."""
    fit, called = course.fit, course.fit.spec.group_called
    if len(fit.design.means.groups) < 2 or (rows := estimated(group_differences(fit))).empty:
        return
    if len(rows) > 1 and course.effects.empty:
        table = group_ranks(fit)
        first, second, last = table.iloc[0], table.iloc[1], table.iloc[-1]
        yield (
            f"Of the {len(table)} groups, {called(first.group)} has the highest mean trait, "
            f"{interval(first)}, and a chance of {first.p_rank_1:.0%} of being first. Next is "
            f"{second.group}, at {second.estimate:z.2f}, and last {last.group}, at "
            f"{last.estimate:z.2f}."
        )
        return
    lead = f"At {course.start}, the" if len(course.effects) else "The"
    for _, row in _largest(rows).iterrows():
        yield (
            f"{lead} mean trait in {called(row.group)} differed from that in "
            f"{called(fit.design.means.groups[0])} by {interval(row)}.{_if_unclear(row)}"
        )


def _mean_change(course: Course) -> Iterator[str]:
    for _, row in _largest(course.changes).iterrows():
        who = "" if row.group is None else f" in {course.fit.spec.group_called(row.group)}"
        yield (
            f"From {course.start} to {course.end}, the mean trait{who} changed by {interval(row)}."
        )


def _own_change(fit: Fit, persons: pd.DataFrame) -> Iterator[str]:
    rows = last_visits(fit.data, persons) if fit.data.n_times > 1 else persons[:0]
    if len(rows) > 1 and (rows.change_upper - rows.change_lower).max() > 1e-9:
        rose, fell = (rows.change_lower > 0).sum(), (rows.change_upper < 0).sum()
        yield (
            f"Of the {len(rows):,} persons who were seen at the start and again, {rose:,} had "
            f"clearly risen by their last visit and {fell:,} had clearly fallen: their 95% "
            "intervals exclude 0."
        )


def _adjustment(course: Course) -> Iterator[str]:
    fit = course.fit
    names = listing(name for name in fit.spec.columns() if name not in fit.spec.groupings[:1])
    if names and len(fit.design.means.groups) > 1:
        yield f"These means are adjusted: every group is given the whole sample's {names}."
    if course.real_times and fit.design.means.coding.varies:
        yield "The mean's change is what it would be if the covariates stayed as at entry."


def _floor_class(fit: Fit) -> Iterator[str]:
    if fit.design.floor:
        shares = [
            f"{row.estimate:.0%}"
            + (f" in {fit.spec.group_called(row.group)}" if "group" in row else "")
            for _, row in fit.table("floor_share").iterrows()
        ]
        yield (
            f"A class of persons gives the lowest answer throughout: {listing(shares)}. Results on "
            "the trait are those of the others, and results in points cover everyone."
        )


def _covariates(fit: Fit) -> Iterator[str]:
    """Their units differ, so the clearest come first."""
    table, timed = fit.parameters(), fit.data.n_times > 1
    rows = estimated(table[table.parameter.isin(_COEFFICIENTS)])
    rows = rows.loc[(rows.estimate / rows.se).abs().nlargest(_MOST).index]
    for _, row in rows.iterrows():
        when = f" at {fit.data.when(row.time)}" if timed and pd.notna(row.get("time")) else ""
        yield (
            f"The coefficient of {row.term.removeprefix('intercept:')} for "
            f"{_COEFFICIENTS[row.parameter]}{when} is {interval(row)}."
        )


def _to_retrain(raters: RaterReport) -> Iterator[str]:
    flagged, count = raters.flagged, len(raters.active)
    names = [f"{row.rater} ({row.flag.replace(';', ',')})" for row in flagged.itertuples()]
    share, listed = f"{len(names):,} of the {count:,}", listing(names, 12)
    if len(names) > count / 2:
        yield (
            f"The raters share no one way of scoring: {share} differ from the median rater, so "
            f"model those differences. The largest come first: {listed}."
        )
    elif names:
        order = ", with the largest fault first" * (len(names) > 1)
        yield f"Retrain or review {share} raters{order}: {listed}."
    elif count > 3:
        yield f"None of the {count:,} raters stands apart from the others beyond doubt."


def _severity(raters: RaterReport) -> Iterator[str]:
    ranked = raters.active.dropna(subset="severity").sort_values("severity")
    if len(ranked) > 1 and (ranked.se > 1e-9).any():
        mild, harsh = ranked.iloc[0], ranked.iloc[-1]
        if raters.summary.p > 0.05:
            yield "The raters do not clearly differ in severity."
            return
        yield (
            f"Rater {harsh.rater} is the harshest and rater {mild.rater} the most lenient: they "
            f"would give an average person {harsh.fair_average:.2f} and {mild.fair_average:.2f} "
            "points an item. Fair scores allow for that."
        )


def _items(checks: Checks) -> Iterator[str]:
    reliability = checks.reliability.reliability.dropna()
    if len(reliability):
        ends = dict.fromkeys(f"{x:.2f}" for x in (reliability.min(), reliability.max()))
        at = " at one occasion" * (checks.fit.data.n_times > 1)
        yield f"The reliability of a person's responses{at} is {' to '.join(ends)}."
    slopes = estimated(checks.fit.table("discrimination")).sort_values("estimate")
    if slopes.estimate.nunique() > 1:
        values, names = slopes.estimate.tolist(), in_words(slopes)
        yield (
            f"The items' slopes run from {values[0]:.2f} ({names[0]}) to {values[-1]:.2f} "
            f"({names[-1]})."
        )


def _largest(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.loc[rows.estimate.abs().nlargest(_MOST).index] if len(rows) else rows


def _if_unclear(row: pd.Series) -> str:
    return " The data do not show a clear difference." * bool(row.lower < 0 < row.upper)
