"""What the checks flag, in words: each finding with its size and with what answers it."""

from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import listing
from lirt_bayes.model.design import Design
from lirt_bayes.model.labels import describe
from lirt_bayes.model.raters.raters import has_several_items
from lirt_bayes.model.terms.defaults import needs_panels
from lirt_bayes.spec.models import Spec
from lirt_bayes.spec.terms import PANEL

# Fewer levels say too little about an SD, and cost little as fixed effects.
FEWEST_CLUSTERS = 8


def finding(title: str, entries: list[str], remedy: str) -> list[str]:
    """One sentence and its remedy, or nothing without entries."""
    return [f"{title}: {listing(entries, 5)}. {remedy}"] if entries else []


def on_structure(table: pd.DataFrame, design: Design) -> list[str]:
    def entries(assumption: str, size: Any) -> list[str]:
        rows = table[table.flagged & (table.assumption == assumption)]
        rows = rows.sort_values("size", key=abs, ascending=False)
        return [f"{_place(row, design)} ({size(row.size)})" for row in rows.itertuples()]

    remedy, in_sds = design.trait.remedy, "about {:+.2f} SD".format
    return [
        *finding("Means that lie off the growth curve", entries("mean", in_sds), remedy("mean")),
        *finding(
            "Groups that start apart, although the model gives them one baseline",
            entries("shared baseline", in_sds),
            "Set shared_baseline = false.",
        ),
        *finding(
            "Cohorts differ otherwise than persons change with age",
            entries("cohort", in_sds),
            "Set cohort = true.",
        ),
        *finding(
            "Spreads that the model does not reproduce",
            entries("spread", lambda size: f"about {np.exp(size):.2f} times its SD"),
            remedy("spread"),
        ),
        *finding(
            "Correlations between occasions that the model does not reproduce",
            entries("correlation", "about {:+.2f}".format),
            remedy("correlation"),
        ),
    ]


def _place(row: Any, design: Design) -> str:
    if row.assumption == "cohort":
        return "the change that the model misses"
    if row.assumption == "correlation":
        return f"{row.lag} apart"
    when = "all times" if row.time is None else f"time {row.time}"
    if row.group is None:
        return when
    return f"group {row.group}" + f" at {when}" * (design.data.n_times > 1)


def on_clusters(table: pd.DataFrame, data: Responses) -> list[str]:
    found = []
    for column, rows in table[table.flagged].groupby("column", sort=False):
        entries = [
            f"their {row.of} (intraclass correlation {row.icc:.2f})" for row in rows.itertuples()
        ]
        terms = f'"{column}"' + f' and "{column}:time"' * (data.n_times > 1)
        remedy = f"Add {terms} to 'random_effects', and sample with NUTS."
        if rows.n_clusters.max() < FEWEST_CLUSTERS and not rows.nested.any():
            remedy = f"Add C({column}) to 'regression'."
        if rows.nested.any():
            remedy = (
                f"Groups are made of whole clusters, so their standard errors are about "
                f"{rows.design_effect.max() ** 0.5:.1f} times too small. {remedy}"
            )
        found += finding(f"Persons with the same '{column}' are alike in", entries, remedy)
    return found


def on_sharing(table: pd.DataFrame) -> list[str]:
    def entries(rows: pd.DataFrame) -> list[str]:
        return [
            f"{row.term} (residual correlation {row.correlation:.2f})" for row in rows.itertuples()
        ]

    of_visits = table.term == "person:time"
    rows = table[table.flagged & ~of_visits]
    return finding(
        "Persons do better on some levels of a facet than on others, so scores look too precise",
        entries(rows),
        f"""Add {listing(f'"{term}"' for term in rows.term)} to 'random_effects'.""",
    ) + finding(
        "Persons stray from their own curves from visit to visit, so scores look too precise",
        entries(table[table.flagged & of_visits]),
        "Set residual = true.",
    )


def on_panels(design: Design) -> list[str]:
    if design.terms.has_clusters or not needs_panels(design.spec, design.data):
        return []
    return [
        "Raters mostly mark persons of their own, so a weak class reads as a harsh rater. Unless "
        f"persons were assigned at random, add \"{PANEL}\" to 'random_effects'."
    ]


def on_extremes(table: pd.DataFrame) -> list[str]:
    return finding(
        "More persons stay at an end of the scale on all occasions than a normal trait allows",
        [
            f"{row.observed:.1%} at the {row.end}, against {row.expected:.1%}"
            for row in table[table.flagged].itertuples()
        ],
        "They may be a class of their own, which inflates correlations and dilutes change. For "
        "the floor, set floor_class = true. If a column tells whom the items apply to, select "
        "those with 'where'.",
    )


def on_severity(design: Design) -> list[str]:
    single = np.mean(np.bincount(design.data.rating) == 1)
    doubtful = design.raters.random and not has_several_items(design.data)
    return finding(
        "Random severity cannot be told from an item's own noise, and stretches the scale",
        [f"{single:.0%} of the ratings have one item"] * doubtful,
        'Set severity = "fixed".',
    )


def on_items(table: pd.DataFrame, spec: Spec) -> list[str]:
    shared = "Give them slopes of their own in 'discrimination', or leave"
    return finding(
        "Items that misfit",
        [
            f"{row.item} ({row.flag}, infit {row.infit:.2f})"
            for row in table[table.flag != ""].itertuples()
        ],
        f"{'Leave' if spec.discrimination == 'free' else shared} them out of 'items'.",
    )


def on_pairs(table: pd.DataFrame, data: Responses) -> list[str]:
    def entries(kind: str, words: str) -> list[str]:
        rows = table[table.flagged & (table.occasions == kind)]
        return [
            f"{row.item} with {row.other} {words} (Q3 {row.q3:.2f})" for row in rows.itertuples()
        ]

    title, within = (
        "Residuals that correlate, suggesting local dependence",
        "List such items together in 'testlets'",
    )
    within += ", or name the pair in 'dependence_within'"
    across = "Add \"person:item\" to 'random_effects'. If that is not enough, use 'dependence'."
    return [
        *finding(title, entries("within", "at one occasion"), f"{within}."),
        *finding(title, entries("across", "an occasion later"), across),
    ]


def on_sum_scores(table: pd.DataFrame) -> list[str]:
    return finding(
        "Features of the sum score that the model does not reproduce",
        [
            f"{row.statistic} at time {row.time} ({row.observed:.2f} against {row.expected:.2f})"
            for row in table[table.flagged].itertuples()
        ],
        "Selective attendance does this too. Otherwise, name what divides the persons in 'group' "
        "or 'regression'.",
    )


def on_categories(table: pd.DataFrame) -> list[str]:
    rows = table[table.flag.isin(["unused", "disordered"])]
    return finding(
        "Categories that need a look",
        [
            f"{row.category} of ({name}) is {row.flag} ({row.count:,} answers)"
            for name, row in zip(describe(rows), rows.itertuples(), strict=True)
        ],
        "Check the codes and their order in 'categories'.",
    )


def on_persons(table: pd.DataFrame, data: Responses) -> list[str]:
    erratic = table.infit[table.flag != ""].sort_values(ascending=False)
    return finding(
        "Persons whose answers are erratic",
        [f"{data.person_name(person)} (infit {infit:.1f})" for person, infit in erratic.items()],
        "Check their records, and leave out invalid ones with 'where'.",
    )


def on_priors(table: pd.DataFrame) -> list[str]:
    return finding(
        "Priors that matter",
        [
            f"{row.prior} (twice its weight moves {row.parameter} by {abs(row.shift):.1f} SD)"
            for row in table[table.flagged].itertuples()
        ],
        "Try others in 'priors', and report whether the conclusions hold.",
    )
