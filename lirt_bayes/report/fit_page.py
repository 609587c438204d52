"""The report on a fit, in the order of a paper."""

import pandas as pd

from lirt_bayes.model.inspection import UNUSED, Inspection, inspected
from lirt_bayes.report import model_plots, prose
from lirt_bayes.report.analysis import Analysis
from lirt_bayes.report.blocks import (
    MOST_ROWS,
    Block,
    Page,
    bullets,
    page,
    paragraph,
    picture,
    table,
    verdict,
)
from lirt_bayes.report.course import Course
from lirt_bayes.report.item_sections import checks_section, items_section
from lirt_bayes.report.methods import methods
from lirt_bayes.report.population_sections import population_section, terms_section, traits_section
from lirt_bayes.report.rater_sections import raters_section, results_section
from lirt_bayes.results import text
from lirt_bayes.results.fit import Fit
from lirt_bayes.routes.choice import described

_METHODS = {"nuts": "posterior sampling (NUTS)", "mml": "marginal maximum likelihood"}
_SETTINGS = (
    "Seed {seed}, chains {chains}, draws {draws}, tune {tune}, target_accept {target_accept}."
)


def fit_page(analysis: Analysis) -> Page:
    fit, persons = analysis.fit, analysis.persons
    inspection, found, flagged = inspected(fit.data, fit.spec), [], []
    sections: dict[str, list[Block]] = {}
    for name in fit.spec.traits or [""]:
        rows = persons[persons.trait == name].reset_index(drop=True) if name else persons
        checks, raters = analysis.of_trait(name)
        course, prefix = Course(checks.fit), f"{name}: " if name else ""
        found += [prefix + x for x in prose.results(checks, course, rows, raters, analysis.mark)]
        flagged += [prefix + x for x in (raters.findings() if raters else []) + checks.findings()]
        sections |= {
            f"{prefix}Results": results_section(checks.fit, rows, analysis.mark),
            f"{prefix}Population": population_section(course, rows),
            f"{prefix}Raters": raters_section(raters) if raters else [],
            f"{prefix}Random effects": terms_section(checks.fit),
            f"{prefix}Items": items_section(checks),
            f"{prefix}Checks": checks_section(checks),
        }
    flagged += [line for line in inspection.warnings if not line.startswith(UNUSED)]
    lead = "The checks flag the following." if flagged else "No check was flagged."
    sections = {
        "Findings": [
            {} if fit.converged else verdict(str(fit.verdict), False),
            bullets(found),
            bullets(flagged, lead),
            verdict(str(fit.verdict), True) if fit.converged else {},
        ],
        "Data": _data(inspection),
        "Model": _model(fit),
        "Traits": traits_section(fit),
        "Extension": _extension(fit),
        **sections,
        "Computation": _computation(fit),
    }
    model = fit.spec.title
    if fit.data.n_times == 1:
        model = "Many-facet rater model" if fit.data.raters else "Item response model"
    title = f"{model}, by {_METHODS[fit.method]}"
    return page(title, repr(fit.data).splitlines()[0], sections, _own_names(fit))


def _own_names(fit: Fit) -> dict[str, str]:
    """The user's own headings, by the columns that they stand for."""
    data, groups = fit.data, fit.spec.groupings
    names = data.names | ({"group": groups[0]} if groups else {})
    return names | ({"time": data.called("time")} if data.ages is not None else {})


def _data(inspection: Inspection) -> list[Block]:
    data, counts = inspection.data, inspection.counts
    codes = [name for name in counts if name not in ("item", "time", "missing", "item_rest")]
    rest = ", and each item's correlation with the rest" * bool(counts.item_rest.notna().any())
    caption = f"Responses in each category{rest}."
    if data.n_times == 1:
        counts = counts.drop(columns="time")
    elif len(counts) > MOST_ROWS and "lowest" not in codes:
        counts = counts.groupby("item", sort=False)[codes].sum().reset_index()
        caption = "Responses in each category, over all occasions."
    if "lowest" in codes:
        caption = f"The range of the responses{rest}."
    return [
        bullets(data.notes),
        table(
            inspection.occasions.drop(columns=["time"] * (data.n_times == 1)),
            "The persons who answered, the share of their responses that is missing, and the "
            "shares of them with only the lowest or only the highest scores.",
        ),
        table(counts, caption, verbatim=data.categories[0], rest="lb.check_data"),
    ]


def _model(fit: Fit) -> list[Block]:
    priors = pd.DataFrame(fit.info.get("priors", {}).items(), columns=["parameter", "prior"])
    equations = [own for part in fit.design.components for own in part.equations()]
    if fit.data.n_times == 1:
        equations = [x._replace(formula=x.formula.replace("<sub>nt", "<sub>n")) for x in equations]
    account, references = methods(fit)
    return [
        *({"kind": "equation", **own._asdict()} for own in equations),
        bullets(text.assumptions(fit.design, fit.info)),
        table(priors, "Priors."),
        paragraph(account, "For a methods section", references),
    ]


def _extension(fit: Fit) -> list[Block]:
    if not fit.info.get("extension", {}).get("variables"):
        return []
    rows = fit.table("extension").drop(columns="ess_tail").dropna(axis=1, how="all")
    return [table(rows, "The variables that were added to the model.", 3)]


def _computation(fit: Fit) -> list[Block]:
    info, traits = fit.info, described(fit.info)
    versions = ", ".join(f"{name} {number}" for name, number in info["versions"].items())
    if fit.method == "mml":
        figures, settings = [], text.criteria(fit.summary())
    else:
        figures = [picture(model_plots.traces(fit), "The chains of the slowest parameters.")]
        settings = _SETTINGS.format_map(info)
    return [*figures, bullets([repr(fit.spec), settings, traits, f"Versions: {versions}."])]
