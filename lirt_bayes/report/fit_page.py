"""The report on a fit, one function to a section."""

import numpy as np
import pandas as pd

from lirt_bayes.analysis.checking.checks import Checks
from lirt_bayes.analysis.checking.decision import decision_study, usual_numbers, variance_components
from lirt_bayes.analysis.scoring.groups import group_ranks, treatment_effect
from lirt_bayes.model.inspection import UNUSED, Inspection, inspected
from lirt_bayes.report import item_plots, model_plots, person_plots, prose
from lirt_bayes.report.analysis import Analysis
from lirt_bayes.report.blocks import Block, bullets, page, picture, table, verdict
from lirt_bayes.report.rater_sections import raters_section, results_section
from lirt_bayes.results import text
from lirt_bayes.results.fit import Fit
from lirt_bayes.routes.choice import described

_METHODS = {"nuts": "posterior sampling (NUTS)", "mml": "marginal maximum likelihood"}
_SETTINGS = (
    "Seed {seed}, chains {chains}, draws {draws}, tune {tune}, target_accept {target_accept}."
)
# Five rows of panels fill a printed page. Beyond a few pages, only notable items are drawn.
_PER_FIGURE, _MOST_DRAWN = 20, 60
_MOST_EFFECTS = 20


def fit_page(analysis: Analysis) -> str:
    fit, persons = analysis.fit, analysis.persons
    inspection, found, flagged = inspected(fit.data, fit.spec), [], []
    sections: dict[str, list[Block]] = {}
    for name in fit.spec.traits or [""]:
        rows = persons[persons.trait == name].reset_index(drop=True) if name else persons
        checks, own = analysis.of_trait(name)
        part, prefix = checks.fit, f"{name}: " if name else ""
        compared = fit.data.n_times > 1 and len(fit.design.means.groups) > 1
        effects = treatment_effect(part) if compared else None
        lines = [*prose.results(rows, analysis.mark), *prose.findings(checks, rows, own, effects)]
        found += [prefix + line for line in lines]
        flagged += [prefix + line for line in checks.findings() + (own.findings() if own else [])]
        sections |= {
            f"{prefix}Results": results_section(part, rows, analysis.mark),
            f"{prefix}Population": _population(part, rows, effects),
            f"{prefix}Random effects": _terms(part),
            f"{prefix}Items": _items(checks),
            f"{prefix}Raters": raters_section(own) if own else [],
            f"{prefix}Checks": _checks(checks),
        }
    flagged = [line for line in inspection.warnings if not line.startswith(UNUSED)] + flagged
    lead = "The checks flag the following." if flagged else "No check was flagged."
    sections = {
        "Findings": [
            verdict(str(fit.verdict), fit.converged),
            bullets(found),
            bullets(flagged, lead),
        ],
        "Data": _data(inspection),
        "Model": _model(fit),
        "Traits": _traits(fit),
        "Extension": _extension(fit),
        **sections,
        "Computation": _computation(fit),
    }
    title = f"{fit.spec.title}, by {_METHODS[fit.method]}"
    return page(title, repr(fit.data).splitlines()[0], sections)


def _traits(fit: Fit) -> list[Block]:
    if not fit.spec.traits:
        return []
    caption = (
        "The traits' correlations within groups: of level, and of change since the first occasion."
    )
    blocks = [table(fit.table("trait_correlation").drop(columns="parameter"), caption, 2)]
    if fit.data.n_times > 1 and fit.design.covariance.chains:
        caption = "Standardised effects on each trait of all the traits at the occasion before."
        blocks.append(table(fit.table("cross_lag"), caption, 2))
    return blocks


def _data(inspection: Inspection) -> list[Block]:
    return [
        bullets(inspection.data.notes),
        table(
            inspection.occasions,
            "Persons by occasion, and the shares with missing responses or only the lowest or "
            "highest scores.",
            2,
        ),
        table(
            inspection.counts,
            "Responses by item, occasion and category, with each item's correlation with the rest.",
            2,
            verbatim=inspection.data.categories[0],
        ),
    ]


def _model(fit: Fit) -> list[Block]:
    priors = pd.DataFrame(fit.info.get("priors", {}).items(), columns=["parameter", "prior"])
    return [
        *(
            {"kind": "equation", **own._asdict()}
            for part in fit.design.components
            for own in part.equations()
        ),
        table(priors, "Priors."),
        bullets(text.assumptions(fit.design, fit.info)),
    ]


def _computation(fit: Fit) -> list[Block]:
    info, traits = fit.info, described(fit.info)
    versions = ", ".join(f"{name} {number}" for name, number in info["versions"].items())
    if fit.method == "mml":
        figures, settings = [], text.criteria(fit.summary())
    else:
        figures = [picture(model_plots.traces(fit), "The chains of the slowest parameters.")]
        settings = _SETTINGS.format_map(info)
    return [*figures, bullets([repr(fit.spec), settings, traits, f"Versions: {versions}."])]


def _estimates(fit: Fit, name: str) -> pd.DataFrame:
    hidden = ["ess_tail"] if name == "population" else ["ess_tail", "parameter"]
    return fit.table(name).drop(columns=hidden, errors="ignore")


def _population(fit: Fit, persons: pd.DataFrame, effects: pd.DataFrame | None) -> list[Block]:
    rows, caption = _estimates(fit, "population"), "The trait's distribution."
    if fit.design.terms:
        caption = "The trait's distribution, and the SDs of the random effects."
    if "given" in rows:
        caption += " A correlation is between its time and its given time."
    blocks = [table(rows, caption)]
    if effects is not None:
        caption = (
            "Each group's change less the reference group's. The tipping shift is how far the "
            "group's drop-outs would have to lie from the model's prediction for the interval to "
            "reach 0. Standardised effects are in SDs of the whole baseline trait."
        )
        rows = effects.drop(
            columns=[
                "sum_score_se",
                "standardised_se",
                "reference_dropout",
                "reference_tipping_shift",
            ]
        )
        blocks.append(table(rows.replace([np.inf, -np.inf], np.nan), caption, 2))
    if fit.data.n_times == 1 and len(fit.design.means.groups) > 1:
        caption = "The groups' means, with their ranks and the chance of being first."
        blocks.append(table(group_ranks(fit).loc[:, :"p_rank_1"], caption, 2))
        blocks.append(picture(person_plots.ranking(fit), "Group means, and each rank's chance."))
    if fit.data.n_times > 1:
        blocks.append(picture(person_plots.growth(fit), "The mean trait, with 95% bands."))
        if (fit.data.seen[:, 0] & fit.data.seen[:, -1]).any():
            figure = person_plots.individual_change(fit, table=persons)
            blocks.append(picture(figure, "Individual change, with 95% intervals."))
    return blocks


def _terms(fit: Fit) -> list[Block]:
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
            2,
        ),
        table(
            decision_study(fit, cut=None, **dict(list(numbers.items())[-3:])).drop(columns="se"),
            "What other designs would give at one occasion. Unadjusted reliability is that of a "
            "plain average, which allows for neither severity nor facets.",
            2,
        ),
    ]
    if "random_effect" in fit.design.labels:
        rows = _estimates(fit, "random_effect").dropna(subset="estimate")
        largest = rows.sort_values("estimate", key=abs, ascending=False).head(_MOST_EFFECTS)
        blocks.append(table(largest, "The largest effects that persons share."))
    return blocks


def _extension(fit: Fit) -> list[Block]:
    if not fit.info.get("extension", {}).get("variables"):
        return []
    rows = fit.table("extension").drop(columns="ess_tail").dropna(axis=1, how="all")
    return [table(rows, "The variables that were added to the model.")]


def _drawn_items(checks: Checks) -> list[list[str]]:
    """The items that get a panel, a figure's worth at a time."""
    data, versions = checks.fit.data, checks.fit.design.items.versions
    count = np.bincount(versions.item, minlength=len(data.items))
    notable = (count > 1) | (checks.items.flag != "")
    chosen = np.sort([i for i in np.argsort(~notable, kind="stable") if count[i]][:_MOST_DRAWN])
    return [
        [data.items[i] for i in chosen[a : a + _PER_FIGURE]]
        for a in range(0, len(chosen), _PER_FIGURE)
    ]


def _items(checks: Checks) -> list[Block]:
    fit = checks.fit
    meanings = [own.thresholds_are for own in fit.design.items.types]
    return [
        table(_estimates(fit, "discrimination"), "Slopes."),
        table(
            _estimates(fit, "threshold").drop(columns="step"),
            f"Thresholds: {'; for other items, '.join(dict.fromkeys(meanings))}.",
        ),
        *_changes(fit),
        *(
            picture(item_plots.category_curves(fit, names), "Category probabilities.")
            for names in _drawn_items(checks)
        ),
        picture(item_plots.information(fit), "Information at the baseline item parameters."),
        picture(
            item_plots.wright_map(checks),
            "Wright map. A triangle marks a threshold beyond the range shown.",
        ),
        table(
            checks.reliability,
            "Reliability and error of one occasion's responses. Model reliability is that of the "
            "scores, which also use other occasions, groups and covariates.",
            2,
        ),
    ]


def _changes(fit: Fit) -> list[Block]:
    blocks = []
    if not fit.design.items.versions.baseline.all():
        rows = fit.table("shift").query("se > 1e-9")
        clearest = (rows.estimate / rows.se).abs().nlargest(_MOST_EFFECTS).index
        caption = "The clearest differences between an item's versions and its first one."
        blocks.append(table(rows.loc[clearest], caption, 2))
    if fit.design.trends:
        blocks.append(table(_estimates(fit, "trend"), "How much harder items become in real time."))
    return blocks


def _checks(checks: Checks) -> list[Block]:
    return [
        table(
            checks.items,
            "Item fit. Mean squares are 1 under the model; infit is "
            "flagged outside 0.7 to 1.3, if beyond chance.",
            2,
        ),
        *(
            picture(
                item_plots.item_means(checks, names),
                "Item means by sum score, against data simulated from the model.",
            )
            for names in _drawn_items(checks)
        ),
        table(
            checks.structure.head(10),
            "The most significant tests of means, spreads and correlations that the model does not "
            "leave free. Size is in SDs for a mean, and a log ratio for a spread.",
            2,
        ),
        table(checks.clusters, "How alike persons are who share a value of a kept column.", 2),
        table(checks.sharing, "How alike a person's residuals are within a facet's level.", 2),
        table(checks.extremes, "The shares at an end of the scale on all occasions.", 3),
        table(checks.predictive, "The sum score, against its prediction for new persons.", 2),
        table(
            checks.q3.head(10),
            "The most significant residual correlations, within a rating or across occasions.",
            2,
        ),
        table(
            checks.categories,
            "Category use. Disordered means that the category is nowhere the most likely one.",
            2,
        ),
        table(
            checks.prior_sensitivity,
            "The largest shift, in posterior SDs, if a prior had twice its weight.",
            2,
        ),
    ]
