"""A fit's findings, in words."""

from collections.abc import Iterator

import pandas as pd

from lirt_bayes.analysis.checking.checks import Checks
from lirt_bayes.analysis.raters.report import RaterReport
from lirt_bayes.analysis.scoring.groups import group_ranks, mean_change
from lirt_bayes.model.labels import describe
from lirt_bayes.results.fit import Fit


def interval(row: pd.Series, prefix: str = "") -> str:
    estimate = row[prefix.rstrip("_") or "estimate"]
    return (
        f"{estimate:.2f} (95% interval {row[f'{prefix}lower']:.2f} to {row[f'{prefix}upper']:.2f})"
    )


def findings(
    checks: Checks, scores: pd.DataFrame, raters: RaterReport | None, effects: pd.DataFrame | None
) -> list[str]:
    lines = (
        [*_change(checks.fit, scores)] if checks.fit.data.n_times > 1 else [*_ranking(checks.fit)]
    )
    lines += [] if effects is None else _effects(effects)
    return [*lines, *_measurement(checks), *(_severity(raters) if raters else [])]


def results(persons: pd.DataFrame, mark: str) -> Iterator[str]:
    """Of all visits with responses."""
    if not mark:
        return
    seen = persons[persons.passes.notna()]
    yield (
        f"At {mark}, {seen.passes.sum():,} of {len(seen):,} results are passes "
        f"({seen.passes.mean():.1%}), and {seen.borderline.sum():,} are borderline."
    )
    if "depends_on_raters" in seen:
        yield (
            f"On raw scores, {seen.depends_on_raters.sum():,} results would depend on who gave the "
            "ratings. The fair scores allow for that."
        )


def _ranking(fit: Fit) -> Iterator[str]:
    if len(fit.design.means.groups) > 1:
        table = group_ranks(fit)
        first, last = table.iloc[0], table.iloc[-1]
        yield (
            f"Group {first.group} has the highest mean, {interval(first)}, and is first with a "
            f"chance of {first.p_rank_1:.0%}. Group {last.group} has the lowest, {interval(last)}."
        )


def _change(fit: Fit, scores: pd.DataFrame) -> Iterator[str]:
    data = fit.data
    for _, row in mean_change(fit).dropna(subset="estimate").head(6).iterrows():
        who = "" if row.group is None else f" of group {row.group}"
        yield (
            f"From time {data.times[0]} to time {data.times[-1]}, the mean trait{who} "
            f"changed by {interval(row)}."
        )
    both = scores.iloc[data.n_times - 1 :: data.n_times][data.seen[:, 0] & data.seen[:, -1]]
    if len(both):
        rose, fell = (both.change_lower > 0).sum(), (both.change_upper < 0).sum()
        yield (
            f"Of the {len(both):,} persons seen at both of those times, {rose:,} clearly rose and "
            f"{fell:,} clearly fell: their 95% intervals exclude 0."
        )


def _effects(effects: pd.DataFrame) -> list[str]:
    """At the last occasion, and where the effect is clearest if that is earlier: it may fade."""
    effects = effects.dropna(subset="estimate")
    clearness = (effects.estimate / effects.se).abs().where(effects.lower * effects.upper > 0)
    clearest = clearness == clearness.groupby(effects.group).transform("max")
    last = ~effects.group.duplicated(keep="last")
    return [
        f"By time {row.time}, the change in group {row.group} less that in group "
        f"{row.reference} is {interval(row)}, or {interval(row, 'standardised_')} baseline SDs, "
        f"or {interval(row, 'sum_score_')} in sum-score points."
        for _, row in effects[clearest | last].head(6).iterrows()
    ]


def _measurement(checks: Checks) -> Iterator[str]:
    slopes = checks.fit.table("discrimination").dropna(subset="estimate").sort_values("estimate")
    if slopes.estimate.nunique() > 1:
        values, names = slopes.estimate.tolist(), describe(slopes)
        yield f"Slopes run from {values[0]:.2f} ({names[0]}) to {values[-1]:.2f} ({names[-1]})."
    reliability = checks.reliability.reliability.dropna()
    if len(reliability):
        ends = dict.fromkeys(f"{x:.2f}" for x in (reliability.min(), reliability.max()))
        yield f"The instrument's reliability at a single occasion is {' to '.join(ends)}."


def _severity(raters: RaterReport) -> Iterator[str]:
    ranked = raters.table.dropna(subset="severity").sort_values("severity")
    if len(ranked) > 1:
        mild, harsh = ranked.iloc[0], ranked.iloc[-1]
        yield (
            f"Rater {harsh.rater} is the harshest and rater {mild.rater} the most lenient: they "
            f"would give an average person {harsh.fair_average:.2f} and {mild.fair_average:.2f} "
            "points an item."
        )
