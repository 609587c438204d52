"""Self-contained HTML reports."""

from pathlib import Path

import numpy as np
import pandas as pd

from lirt_bayes.analysis.checks import Checks
from lirt_bayes.analysis.effects import treatment_effect
from lirt_bayes.analysis.raters import RaterReport
from lirt_bayes.analysis.scores import scores
from lirt_bayes.design.inspection import UNUSED, check_data
from lirt_bayes.design.plan import HYPERPARAMETERS
from lirt_bayes.errors import listing
from lirt_bayes.report import item_plots, model_plots, person_plots, prose, rater_plots
from lirt_bayes.report.blocks import Block, bullets, page, picture, table, verdict
from lirt_bayes.results import text
from lirt_bayes.results.files import check_destination, write_text
from lirt_bayes.results.fit import Fit

_FAMILIES = {"longitudinal_gpcm": "Longitudinal GPCM", "gmfml": "GMFM-L"}
_METHODS = {"nuts": "posterior sampling (NUTS)", "mml": "marginal maximum likelihood"}
# Five rows of panels fill a printed page. Beyond a few pages, only notable items are drawn.
_PER_FIGURE, _MOST_DRAWN = 20, 60


def write_report(result: Fit | pd.DataFrame, path: str | Path, overwrite: bool = False) -> Path:
    """Write the report on a fit, or on a table from `compare`, as one file that works offline."""
    path = Path(path).expanduser()
    check_destination(path.parent, [path.name], overwrite)
    if isinstance(result, Fit):
        checks = Checks(result)
        raters = RaterReport(checks) if result.data.raters else None
        write_text(path, fit_page(checks, scores(result, progress=False), raters))
    else:
        write_text(path, comparison_page(result))
    return path


def fit_page(checks: Checks, persons: pd.DataFrame, raters: RaterReport | None) -> str:
    fit, data = checks.fit, checks.fit.data
    compared = data.n_times > 1 and len(fit.design.means.groups) > 1
    effects = treatment_effect(fit) if compared else None
    inspection = check_data(data)
    flagged = (
        [w for w in inspection.warnings if not w.startswith(UNUSED)]
        + checks.findings()
        + (raters.findings() if raters else [])
    )
    priors = pd.DataFrame(fit.info.get("priors", {}).items(), columns=["parameter", "prior"])
    settings = [
        f"{key} {fit.info[key]}"
        for key in ("seed", "chains", "draws", "tune", "target_accept")
        if key in fit.info
    ]
    grid = fit.info.get("grid")
    sections = {
        "Findings": [
            verdict(str(fit.verdict), fit.converged),
            bullets(prose.findings(checks, persons, raters, effects)),
            bullets(
                flagged, "The checks flag the following." if flagged else "No check was flagged."
            ),
        ],
        "Data": [
            bullets(data.notes),
            table(
                inspection.occasions,
                "Persons by occasion, and the shares with missing responses "
                "or only the lowest or highest scores.",
                2,
            ),
            table(
                inspection.counts,
                "Responses by item, occasion and category, with each "
                "item's correlation with the rest.",
                2,
                verbatim=data.categories[0],
            ),
        ],
        "Model": [
            {"kind": "equations", "spec": fit.spec, "data": data},
            table(priors, "Priors."),
            bullets(text.assumptions(fit.spec, data, fit.info)),
        ],
        "Population": _population(fit, persons, effects),
        "Items": _items(checks),
        "Raters": _raters(raters) if raters else [],
        "Checks": _checks(checks),
        "Computation": [
            *(
                [picture(model_plots.traces(fit), "The chains of the slowest parameters.")]
                if fit.method == "nuts"
                else []
            ),
            bullets(
                [
                    repr(fit.spec),
                    text.criteria(fit.summary())
                    if fit.method == "mml"
                    else ", ".join(settings).capitalize() + ".",
                    f"The trait was integrated out on {grid['nodes']} points."
                    if grid
                    else "Traits were sampled.",
                    "Versions: "
                    + ", ".join(f"{name} {number}" for name, number in fit.info["versions"].items())
                    + ".",
                ]
            ),
        ],
    }
    return page(
        f"{_FAMILIES[fit.spec.family]}, by {_METHODS[fit.method]}",
        repr(data).splitlines()[0],
        sections,
    )


def comparison_page(ranking: pd.DataFrame) -> str:
    best, criterion, kind = ranking.iloc[0], ranking.criterion.iloc[0].upper(), ranking.kind.iloc[0]
    lines = [f"{best.model} ranks first by {criterion}."]
    for row in ranking.iloc[1:].itertuples():
        if "dse" in ranking:
            clear = -row.elpd_diff > max(2 * row.dse, 4)
            lines.append(
                f"{row.model} predicts {'clearly worse' if clear else 'about as well'}: "
                f"its elpd is "
                f"{-row.elpd_diff:.1f} lower, with a standard error of {row.dse:.1f}."
            )
        else:
            lines.append(
                f"{row.model} has a {criterion} that is "
                f"{getattr(row, criterion.lower()) - best[criterion.lower()]:.1f} higher."
            )
    if "unreliable" in ranking and ranking.unreliable.any():
        lines.append(
            "Some persons' estimates are unreliable. Compare by LOO with refits, or by K-fold."
        )
    failed = ranking.model[~ranking.converged]
    status = (
        f"NOT CONVERGED: {listing(failed)}. Do not rely on this ranking."
        if len(failed)
        else "All the fits converged."
    )
    meaning = (
        "It asks how well a model predicts a new person, whose trait "
        "and rater deviations are integrated out."
        if kind.startswith("marginal")
        else "It asks how well a model predicts another response by the same persons and raters."
    )
    sections = {
        "Findings": [verdict(status, not len(failed)), bullets(lines)],
        "Ranking": [
            table(
                ranking.drop(columns=["criterion", "kind"]),
                f"The criterion is {criterion} ({kind}). {meaning}",
                2,
            ),
            picture(model_plots.comparison(ranking), "Each model against the best."),
        ],
        "Models": [table(pd.DataFrame(ranking.attrs.get("models", [])), "What was compared.")],
    }
    return page("Model comparison", f"{len(ranking)} models of the same responses", sections)


def _estimates(fit: Fit, name: str) -> pd.DataFrame:
    return fit.table(name).drop(
        columns=["ess_tail"] + ["parameter"] * (name != "population"), errors="ignore"
    )


def _population(fit: Fit, persons: pd.DataFrame, effects: pd.DataFrame | None) -> list[Block]:
    blocks = [
        table(
            _estimates(fit, "population"),
            "The trait's distribution. A correlation is between its time and its given time."
            if "given" in fit.table("population")
            else "The trait's distribution.",
        )
    ]
    if effects is not None:
        caption = (
            "Each group's change less the reference group's. The tipping shift is how far "
            "the group's drop-outs would have to lie from the model's "
            "prediction for the interval to reach 0."
        )
        blocks.append(
            table(
                effects.drop(
                    columns=["sum_score_se", "reference_dropout", "reference_tipping_shift"]
                ).replace([np.inf, -np.inf], np.nan),
                caption,
                2,
            )
        )
    if fit.data.n_times > 1:
        blocks.append(picture(person_plots.growth(fit), "The mean trait, with 95% bands."))
        if (fit.data.seen[:, 0] & fit.data.seen[:, -1]).any():
            blocks.append(
                picture(
                    person_plots.individual_change(fit, table=persons),
                    "Individual change, with 95% intervals.",
                )
            )
    return blocks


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
    return [
        table(_estimates(fit, "discrimination"), "Slopes."),
        table(
            _estimates(fit, "threshold").drop(columns="step"),
            "Thresholds: the trait at which two neighbouring categories are equally likely.",
        ),
        *(
            picture(item_plots.category_curves(fit, names), "Category probabilities.")
            for names in _drawn_items(checks)
        ),
        picture(item_plots.information(fit), "Information at the baseline item parameters."),
        picture(
            item_plots.wright_map(checks),
            "Wright map. A triangle marks a threshold beyond the range shown.",
        ),
        table(checks.reliability, "Reliability of the posterior mean scores.", 2),
    ]


def _raters(raters: RaterReport) -> list[Block]:
    fit, rows = raters.fit, raters.table
    measures = [
        "rater",
        "n_ratings",
        "observed_average",
        "fair_average",
        "severity",
        "se",
        "lower",
        "upper",
        "severity_sd",
    ]
    quality = [
        "rater",
        "infit",
        "infit_z",
        "outfit",
        "outfit_z",
        "exact_agreement",
        "expected_agreement",
        "range_use",
        "flag",
    ]
    others = fit.parameters().query(
        "parameter in @names", local_dict={"names": ("facet", *HYPERPARAMETERS)}
    )
    return [
        table(
            rows.filter(measures),
            "Severity: higher is harsher. The fair average is the mean score "
            "that the rater would give an average person.",
            2,
        ),
        table(
            rows[quality],
            "Fit and agreement. Range use below 1 means crowding the "
            "middle of the scale, and above 1 its ends.",
            2,
        ),
        table(
            raters.summary.to_frame().T.astype({"df": int}),
            "Separation. High reliability here means that the raters really differ.",
            2,
        ),
        picture(rater_plots.severity(fit), "Rater severity."),
        table(
            others.drop(columns="ess_tail", errors="ignore"),
            "Further facets, and the distribution of the raters.",
        ),
        table(
            raters.contrasts.query("flagged").drop(columns="flagged"),
            "Contrasts beyond chance: positive is harsher than the rater's usual.",
            2,
        ),
        picture(rater_plots.rater_network(fit), "Raters, joined by the persons whom they share."),
    ]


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
