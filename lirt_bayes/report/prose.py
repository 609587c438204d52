"""A fit's findings and its model, in words."""

import pandas as pd
from markupsafe import Markup

from lirt_bayes.analysis.checks import Checks
from lirt_bayes.analysis.effects import mean_change
from lirt_bayes.analysis.raters import RaterReport
from lirt_bayes.design.labels import describe
from lirt_bayes.errors import listing
from lirt_bayes.results.fit import Fit
from lirt_bayes.spec.models import GMFML, LongitudinalGPCM


def interval(row: pd.Series, prefix: str = "") -> str:
    estimate = row[prefix.rstrip("_") or "estimate"]
    return (
        f"{estimate:.2f} (95% interval {row[f'{prefix}lower']:.2f} to {row[f'{prefix}upper']:.2f})"
    )


def findings(
    checks: Checks, scores: pd.DataFrame, raters: RaterReport | None, effects: pd.DataFrame | None
) -> list[str]:
    fit, data, lines = checks.fit, checks.fit.data, []
    if data.n_times > 1:
        span = f"From time {data.times[0]} to time {data.times[-1]}"
        for _, row in mean_change(fit).dropna(subset="estimate").head(6).iterrows():
            who = "" if row.group is None else f" of group {row.group}"
            lines.append(f"{span}, the mean trait{who} changed by {interval(row)}.")
        both = scores.iloc[data.n_times - 1 :: data.n_times][data.seen[:, 0] & data.seen[:, -1]]
        if len(both):
            lines.append(
                f"Of the {len(both):,} persons seen at both of those times, "
                f"{(both.change_lower > 0).sum():,} clearly rose "
                f"and {(both.change_upper < 0).sum():,} clearly "
                f"fell: their 95% intervals exclude 0."
            )
    if effects is not None:
        for _, row in (
            effects[effects.time == data.times[-1]].dropna(subset="estimate").head(5).iterrows()
        ):
            lines.append(
                f"The change in group {row.group} less that in group "
                f"{row.reference} is {interval(row)}, "
                f"or {interval(row, 'sum_score_')} in sum-score points."
            )
    slopes = fit.table("discrimination").dropna(subset="estimate").sort_values("estimate")
    if slopes.estimate.nunique() > 1:
        ends = slopes.iloc[[0, -1]]
        lines.append(
            "Slopes run from {:.2f} ({}) to {:.2f} ({}).".format(
                *(x for pair in zip(ends.estimate, describe(ends), strict=True) for x in pair)
            )
        )
    reliability = checks.reliability.reliability.dropna().round(2)
    if len(reliability):
        ends = dict.fromkeys(f"{x:.2f}" for x in (reliability.min(), reliability.max()))
        lines.append(f"Reliability is {' to '.join(ends)}.")
    if (
        raters is not None
        and len(ranked := raters.table.dropna(subset="severity").sort_values("severity")) > 1
    ):
        mild, harsh = ranked.iloc[0], ranked.iloc[-1]
        lines.append(
            f"Rater {harsh.rater} is the harshest and rater {mild.rater} the "
            f"most lenient: they would give an "
            f"average person {harsh.fair_average:.2f} and {mild.fair_average:.2f} points an item."
        )
    return lines


def equations(fit: Fit) -> list[tuple[Markup, str]]:
    """Each level of the model, as our own markup and a sentence that may hold user labels."""
    spec, data, design = fit.spec, fit.data, fit.design
    deviation = " &minus; D<sub>ntr</sub>" * bool(data.raters) + " &minus; F<sub>f</sub>" * bool(
        data.facets
    )
    splits = {
        "drift over time": spec.drift,
        "depend on an earlier answer": spec.dependence,
        "differ by group": spec.dif,
    }
    versions = " ".join(
        f"Items that {what}: {listing(items, 20)}." for what, items in splits.items() if items
    )
    slopes = {"free": "Each version has its own slope", "common": "All items share one slope"}.get(
        str(spec.discrimination),
        f"Slopes are shared, except for {listing(spec.discrimination, 20)}",
    )
    levels = [
        (
            f"log P(k) / P(k &minus; 1) = &alpha;<sub>v</sub> "
            f"(&theta;<sub>nt</sub>{deviation} &minus; &beta;<sub>vk</sub>)",
            f"Person n at occasion t gets score k on version v of an item. {slopes}, and steps are "
            f"{'shared by the items' if spec.steps == 'shared' else 'by item'}. "
            f"{versions or 'Each item has one version.'}",
        )
    ]
    if data.raters:
        seat = "rt" if isinstance(spec, GMFML) and spec.severity_by_time else "r"
        law = (
            f"~ Normal(m<sub>{seat}</sub>, s<sub>{seat}</sub><sup>2</sup>)"
            if design.raters.random
            else f"= m<sub>{seat}</sub>"
        )
        levels.append(
            (
                f"D<sub>ntr</sub> {law}",
                "Rater r's severity, shared by the items of a rating."
                + " Mean severities sum to zero." * ("severity" not in spec.known),
            )
        )
    shifted = " Means depend on " + listing(spec.columns()) + "." if spec.columns() else ""
    anchored = "Known item parameters set the scale."
    if isinstance(spec, LongitudinalGPCM):
        origin = (
            anchored
            if spec.known
            else "The first occasion has mean 0 and SD 1"
            + " in the first group." * bool(spec.columns())
            + "." * (not spec.columns())
        )
        chain = " Each occasion depends only on the one before." * (
            spec.correlation == "markov" and data.n_times > 2
        )
        levels.append(
            ("&theta;<sub>n</sub> ~ Normal(&mu;<sub>n</sub>, &Sigma;)", origin + shifted + chain)
        )
    elif isinstance(spec, GMFML):
        powers = [
            "b<sub>n0</sub>",
            "b<sub>n1</sub> t",
            *(f"b<sub>n{q}</sub> t<sup>{q}</sup>" for q in range(2, 5)),
        ]
        lags = "".join(
            f"&phi;<sub>{k}</sub> e<sub>n,t&minus;{k}</sub> + "
            for k in range(1, (spec.ar or 0) + 1)
        )
        unit = (
            f"the slope of {spec.reference_item} is 1"
            if spec.reference_item
            else "log slopes sum to zero"
        )
        origin = (
            anchored if set(spec.known) - {"severity"} else f"Difficulties sum to zero, and {unit}."
        )
        varying = (
            f" These coefficients vary between persons: {listing(spec.random_effects)}."
            * bool(spec.random_effects)
        )
        levels.append(
            (
                f"&theta;<sub>nt</sub> = {' + '.join(powers[: (spec.growth or 0) + 1])} + "
                f"e<sub>nt</sub>, &emsp; e<sub>nt</sub> = {lags}u<sub>nt</sub>",
                f"Residuals are normal and stationary, and t is 0 at the "
                f"first occasion. {origin}{shifted}{varying}",
            )
        )
    return [(Markup(equation), words) for equation, words in levels]
