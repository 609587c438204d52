"""The sections of a report on the persons: their groups, their change and their random effects."""

import numpy as np
import pandas as pd

from lirt_bayes.analysis.checking.decision import decision_study, usual_numbers, variance_components
from lirt_bayes.analysis.scoring.groups import group_differences, group_ranks
from lirt_bayes.report import person_plots
from lirt_bayes.report.blocks import Block, picture, table
from lirt_bayes.report.course import Course, estimated, last_visits
from lirt_bayes.results.fit import Fit

_MOST_EFFECTS = 20
_OF_EFFECTS = (
    "group time standardised standardised_lower standardised_upper sum_score sum_score_lower "
    "sum_score_upper estimate lower upper dropout tipping_shift"
)


def population_section(course: Course, persons: pd.DataFrame) -> list[Block]:
    fit = course.fit
    rows, caption = estimated(fit.table("population")), "The trait's distribution"
    caption += ", and the SDs of the random effects." if fit.design.terms else "."
    rows = rows.drop(columns=["ess_tail", *["time"] * (fit.data.n_times == 1)], errors="ignore")
    if not fit.design.covariance.lags or fit.design.trait.sd_by_time:
        rows = rows[rows.parameter != "innovation_sd"]
    if fit.data.n_times == 1 and "term" in rows:
        level = (rows.parameter == "growth") & (rows.term == "intercept")
        rows = rows.assign(parameter=rows.parameter.mask(level, "mean"), term=rows.term.mask(level))
    other = {"given": f"With {fit.data.called('time')}", "given_trait": "With trait"}
    return [
        *_effects(course),
        *_ranking(course),
        *_growth(course),
        table(rows, caption, 3, rest="parameters.csv", **other),
        *_own_change(fit, persons),
    ]


def _effects(course: Course) -> list[Block]:
    if course.effects.empty:
        return []
    fit, rows = course.fit, course.effects.replace([np.inf, -np.inf], np.nan)
    reference = fit.spec.group_called(rows.reference.iloc[0])
    caption = (
        f"Change since {course.start}, less that in {reference}: "
        "in SDs of the baseline trait, in points of the sum score, and on the trait."
    )
    if rows.tipping_shift.notna().any():
        caption += (
            " The tipping shift is how far the trait of those who were absent would have to lie "
            "from the model's prediction for the interval to reach 0."
        )
    heads = {"standardised": "In SDs", "sum_score": "In points", "estimate": "On the trait"}
    heads |= {"time": fit.data.called("own_time" if course.real_times else "time")}
    return [table(rows[_OF_EFFECTS.split()], caption, **heads)]  # type: ignore[arg-type]


def _ranking(course: Course) -> list[Block]:
    fit = course.fit
    if len(fit.design.means.groups) < 2 or len(course.effects):
        return []
    if estimated(group_differences(fit)).empty:
        return []
    ranks = group_ranks(fit)
    if len(ranks) == 2:
        # A mean that defines the origin is no result, and the difference is in the next table.
        shown = ranks.loc[:, :"upper"] if len(estimated(ranks)) == 2 else ranks[:0]
        return [table(shown, "The groups' mean traits.")]
    caption = "The groups' mean traits, with their ranks and the chance of being first."
    return [
        picture(person_plots.ranking(fit), "The groups' mean traits, and the chance of each rank."),
        table(ranks.loc[:, :"p_rank_1"], caption, rest="lb.group_ranks"),
    ]


def _growth(course: Course) -> list[Block]:
    if course.changes.empty:
        return []
    return [picture(person_plots.growth(course.fit), "The mean trait, with 95% bands.")]


def _own_change(fit: Fit, persons: pd.DataFrame) -> list[Block]:
    rows = last_visits(fit.data, persons) if fit.data.n_times > 1 else persons[:0]
    if len(rows) < 2 or not rows.change.std() > 1e-9:
        return []
    caption = "Each person's change from the first occasion to their last, with 95% intervals."
    return [picture(person_plots.individual_change(fit, table=persons), caption)]


def traits_section(fit: Fit) -> list[Block]:
    if not fit.spec.traits:
        return []
    other = {"given": f"From {fit.data.called('time')}", "given_trait": "From trait"}
    caption = "The traits' correlations within groups"
    caption += (
        ": of level, and of change since the first occasion." if fit.data.n_times > 1 else "."
    )
    rows = fit.table("trait_correlation").drop(columns="parameter")
    blocks = [table(rows, caption, given_trait="With trait")]
    if fit.data.n_times > 1 and fit.design.covariance.chains:
        caption = "Standardised effects on each trait of all the traits at the occasion before."
        blocks.append(table(fit.table("cross_lag"), caption, **other))  # type: ignore[arg-type]
    return blocks


def terms_section(fit: Fit) -> list[Block]:
    if not fit.design.terms:
        return []
    numbers = {
        name: sorted({max(count // 2, 1), count, 2 * count})
        for name, count in usual_numbers(fit.data).items()
        if name != "item" or not (fit.data.raters or fit.data.facets)
    }
    components = variance_components(fit).drop(
        columns=["se", "score_se", "score_lower", "score_upper"]
    )
    blocks = [
        table(
            components,
            "Variance components of one response, in trait units and in an item's points.",
        ),
        table(
            decision_study(fit, cut=None, **dict(list(numbers.items())[-3:])).drop(columns="se"),
            "What other designs would give at one occasion. Unadjusted reliability is that of a "
            "plain average, which allows for neither severity nor facets.",
        ),
    ]
    if "random_effect" in fit.design.labels:
        rows = estimated(fit.table("random_effect")).filter(["term", "estimate", "lower", "upper"])
        largest = rows.sort_values("estimate", key=abs, ascending=False).head(_MOST_EFFECTS)
        blocks.append(table(largest, "The largest effects that persons share."))
    return blocks
