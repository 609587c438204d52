"""What the checks flag, in words: the largest cases first, with what answers them."""

from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import listing
from lirt_bayes.model.design import Design
from lirt_bayes.model.labels import in_words, item_called
from lirt_bayes.model.raters.raters import has_several_items
from lirt_bayes.model.terms.defaults import needs_panels
from lirt_bayes.results.fit import Fit
from lirt_bayes.spec.models import Spec
from lirt_bayes.spec.terms import PANEL

# Fewer levels say too little about an SD, and cost little as fixed effects.
FEWEST_CLUSTERS = 8
# A difficulty's standard error, as a multiple of the usual one.
_VAGUE = 8


def finding(title: str, entries: list[str], remedy: str) -> list[str]:
    """One sentence and its remedy, or nothing without entries."""
    return [f"{title}: {listing(entries, 5)}. {remedy}"] if entries else []


def _largest_first(rows: pd.DataFrame, size: pd.Series) -> pd.DataFrame:
    return rows.loc[size[rows.index].abs().sort_values(ascending=False, kind="stable").index]


def on_structure(table: pd.DataFrame, design: Design) -> list[str]:
    def entries(assumption: str, size: Any) -> list[str]:
        rows = _largest_first(
            table[table.flagged & (table.assumption == assumption)], table["size"]
        )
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
        return f"occasions {row.lag} apart"
    when = "all times" if row.time is None else design.data.when(row.time)
    if row.group is None:
        return when
    return design.spec.group_called(row.group) + f" at {when}" * (design.data.n_times > 1)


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
    rows = _largest_first(table[table.flagged & ~of_visits], table.correlation)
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
    remedy = "Give them slopes of their own in 'discrimination', or leave them out of 'items'."
    if spec.discrimination == "free":
        remedy = "Leave them out of 'items'."
    if table.flag.isin(["", "off its curve"]).all():
        remedy = (
            "See how far in the plot of item means: large samples show slight departures. Mend any "
            "other finding first, and then compare another 'item_type'."
        )
    return finding(
        "Items that misfit",
        [
            f"{item_called(row.item)} ({row.flag}, infit {row.infit:.2f})"
            for row in _largest_first(table[table.flag != ""], table.infit - 1).itertuples()
        ],
        remedy,
    )


def on_pairs(table: pd.DataFrame) -> list[str]:
    def entries(kind: str) -> list[str]:
        rows = _largest_first(table[table.flagged & (table.occasions == kind)], table.q3)
        return [
            f"{item_called(row.item)}{f' with {item_called(row.other)}' * (row.other != row.item)} "
            f"(Q3 {row.q3:.2f})"
            for row in rows.itertuples()
        ]

    return finding(
        "Pairs of items that agree more than the trait explains, which is local dependence",
        entries("within"),
        "List such items together in 'testlets', or name the pair in 'dependence_within'.",
    ) + finding(
        "Items whose answers repeat an occasion later beyond the trait, which is local dependence",
        entries("across"),
        "Add \"person:item\" to 'random_effects'. If that is not enough, use 'dependence'.",
    )


def on_sum_scores(table: pd.DataFrame, data: Responses) -> list[str]:
    def entry(row: Any) -> str:
        when = f" at {data.when(row.time)}" if data.n_times > 1 else ""
        return f"{row.statistic}{when} ({row.observed:.2f} against {row.expected:.2f} expected)"

    off = (table.observed - table.expected) / (table.observed.abs() + table.expected.abs())
    return finding(
        "Features of the sum score that the model does not reproduce",
        [entry(row) for row in _largest_first(table[table.flagged], off).itertuples()],
        "Selective attendance does this too. Otherwise, name what divides the persons in 'group' "
        "or 'regression'.",
    )


def on_categories(table: pd.DataFrame) -> list[str]:
    def entries(flag: str) -> list[str]:
        rows = table[table.flag == flag].sort_values("count", kind="stable")
        names = [name.replace(", ", " (", 1) + ")" * (", " in name) for name in in_words(rows)]
        return [f"{code} of {name}" for code, name in zip(rows.category, names, strict=True)]

    return finding(
        "Nobody chose these categories",
        [f"category {entry}" for entry in entries("unused")],
        "Check the codes in 'categories', and do not interpret their thresholds.",
    ) + finding(
        "These categories are not the most likely answer at any level of the trait",
        [f"category {entry}" for entry in entries("disordered")],
        "Check their order in 'categories'. If it is right, the estimates stand, and the scale may "
        "have more categories than it needs.",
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
            for row in _largest_first(table[table.flagged], table["shift"]).itertuples()
        ],
        "Try others in 'priors', and report whether the conclusions hold.",
    )


def on_origin(fit: Fit) -> list[str]:
    """Where the difficulties' mean is the origin, one vague difficulty blurs all the others."""
    if not fit.design.items.slopes_set_unit or fit.spec.known:
        return []
    rows = fit.table("difficulty").sort_values("se", ascending=False)
    rows = rows[rows.se > _VAGUE * rows.se.median()]
    return finding(
        "Items whose difficulty is so uncertain that it blurs the trait's origin and unit",
        [f"{name} (SE {se:.1f})" for name, se in zip(in_words(rows), rows.se, strict=True)],
        "Leave them out of 'items' for narrower intervals. Results in points or SDs are sound.",
    )
