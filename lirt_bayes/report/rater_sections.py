"""The sections of a report that an examination board reads: results, and raters."""

import pandas as pd

from lirt_bayes.analysis.raters.report import RaterReport
from lirt_bayes.report import rater_plots
from lirt_bayes.report.blocks import MOST_ROWS, Block, picture, table
from lirt_bayes.report.course import estimated
from lirt_bayes.results.fit import Fit
from lirt_bayes.spec.parameters import Part, names_of

_MOST_LISTED = 40
_SHOWN_ELSEWHERE = {"severity", "severity_sd", "facet", "drift_sd", "rater_step"}


def results_section(fit: Fit, persons: pd.DataFrame, mark: str) -> list[Block]:
    if not mark:
        return []
    seen = persons.iloc[fit.data.seen.ravel()]
    kinds = seen.filter(["passes", "borderline", "depends_on_raters"]).astype(int)
    counts = kinds.groupby(seen.time, sort=False).sum()
    counts.insert(0, "n_persons", kinds.groupby(seen.time, sort=False).size())
    counts.insert(2, "pass_rate", counts.passes / counts.n_persons)
    shown = [*persons.columns[: fit.data.persons.shape[1]], *["time"] * (fit.data.n_times > 1)]
    shown += ["observed_score", "rater_effect", "sum_score", "sum_score_se", "p_pass", "passes"]
    blocks = [table(counts.reset_index(drop=fit.data.n_times == 1), f"Results at {mark}.")]
    lists = {
        "borderline": "Borderline candidates, within about a standard error of the mark",
        "depends_on_raters": "Candidates whose raw result would differ with average raters",
    }
    for name in filter(seen.__contains__, lists):
        rows = seen[seen[name]].sort_values("p_pass", key=lambda p: (p - 0.5).abs())
        rest = f" The {_MOST_LISTED} closest of {len(rows):,}; persons.csv has all."
        caption = f"{lists[name]}.{rest * (len(rows) > _MOST_LISTED)}"
        blocks.append(table(rows.head(_MOST_LISTED).filter(shown), caption))
    return blocks


def raters_section(raters: RaterReport) -> list[Block]:
    fit, rows = raters.fit, raters.active.sort_values("severity", ascending=False)
    if len(rows) > MOST_ROWS:
        rows = pd.concat([raters.flagged, rows[rows.flag == ""]])

    def columns(names: str) -> pd.DataFrame:
        return rows.filter(["rater", *names.split()])

    def named(frame: pd.DataFrame, column: str) -> pd.DataFrame:
        return frame.assign(**{column: frame[column].map(fit.data.called)})

    measures = raters.measures.query("facet != 'rater'").astype({"total_score": object})
    measures = measures[measures.facet.duplicated(keep=False)]
    measures.attrs["right"] = ["total_score"]
    meanings = {
        "drift": " Drift is the range of severity over time.",
        "halo": " Halo is the share of ratings with one score for all items.",
    }
    names = set(names_of(Part.RATERS, Part.PRIOR)) - _SHOWN_ELSEWHERE
    others = fit.parameters()[fit.labels.parameter.isin(names)]
    biased = named(raters.contrasts.query("flagged").drop(columns="flagged"), "by")
    caption = "Rater severity, with 95% intervals."
    if fit.design.raters.varies:
        caption = "Rater severity over time. Any who drift are picked out, with 95% intervals."
    return [
        picture(rater_plots.severity(raters), caption),
        table(
            columns("n_ratings observed_average fair_average severity se lower upper infit outfit"),
            "The raters' measures: higher is harsher. The fair average is the mean score that the "
            "rater would give an average person.",
            rest="raters.csv",
        ),
        table(
            columns("noise slope stretch drift halo flag"),
            "How each rater behaves, whatever the model. Noise, slope and stretch are ratios to "
            "the median rater's: a low slope is blunt, and a high stretch crowds the middle."
            + "".join(
                text for name, text in meanings.items() if name in rows.dropna(axis=1, how="all")
            ),
            rest="raters.csv",
        ),
        table(
            columns("exact_agreement expected_agreement adjacent_agreement kappa correlation"),
            "Agreement with the other raters of the same responses. Kappa has quadratic weights.",
            rest="raters.csv",
        ),
        picture(
            rater_plots.facet_map(raters),
            "Wright map of all facets. Higher means more able, harsher and harder.",
        ),
        table(
            named(measures.drop(columns=["infit_z", "outfit_z", "lower", "upper"]), "facet"),
            "The measures of the other facets: higher means lower scores.",
            rest="facets.csv",
        ),
        table(
            named(raters.separation, "facet"),
            "Separation. High reliability means that the elements really differ, which for raters "
            "is unwanted.",
        ),
        table(
            estimated(others).drop(columns="ess_tail", errors="ignore"),
            "The raters' further parameters, and their distribution.",
            rest="parameters.csv",
        ),
        table(
            raters.categories if raters.categories.shape[1] <= 13 else pd.DataFrame(),
            "The share of each rater's scores in each category.",
            verbatim=list(raters.categories)[1:],
        ),
        table(
            biased.sort_values("contrast", key=abs, ascending=False).head(_MOST_LISTED // 2),
            "The largest contrasts beyond chance: positive is harsher than the rater's usual.",
        ),
        table(
            raters.unexpected.head(_MOST_LISTED // 2),
            f"The most unexpected of the {len(raters.unexpected):,} responses that lie three or "
            "more SDs from their expected score; unexpected.csv has all.",
        ),
        *_network(fit),
    ]


def _network(fit: Fit) -> list[Block]:
    """A complete one shows nothing, and nor does one too large to name its raters."""
    if len(fit.data.raters) > MOST_ROWS or rater_plots.shared_persons(fit.data)[2].all():
        return []
    return [
        picture(rater_plots.rater_network(fit), "Raters, joined by the persons whom they share.")
    ]
