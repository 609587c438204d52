"""The report on a comparison of models."""

import pandas as pd

from lirt_bayes.errors import listing
from lirt_bayes.report import model_plots
from lirt_bayes.report.blocks import Page, bullets, page, picture, table, verdict

_MARGINAL = "a new person, whose trait and rater deviations are integrated out"
_CONDITIONAL = "another response by the same persons and raters"


def comparison_page(ranking: pd.DataFrame) -> Page:
    criterion, kind = ranking.criterion.iloc[0], ranking.kind.iloc[0]
    status = "All the fits converged."
    if len(failed := ranking.model[~ranking.converged]):
        status = f"NOT CONVERGED: {listing(failed)}. Do not rely on this ranking."
    caption = (
        f"The criterion is {criterion.upper()} ({kind}). It asks how well a model predicts "
        f"{_MARGINAL if kind.startswith('marginal') else _CONDITIONAL}."
    )
    sections = {
        "Findings": [verdict(status, not len(failed)), bullets(_findings(ranking, criterion))],
        "Ranking": [
            table(ranking.drop(columns=["criterion", "kind"]), caption),
            picture(model_plots.comparison(ranking), "Each model against the best."),
        ],
        "Models": [table(pd.DataFrame(ranking.attrs.get("models", [])), "What was compared.")],
    }
    return page("Model comparison", f"{len(ranking)} models of the same responses", sections)


def _findings(ranking: pd.DataFrame, criterion: str) -> list[str]:
    best = ranking.iloc[0]
    lines = [f"{best.model} ranks first by {criterion.upper()}."]
    for _, row in ranking.iloc[1:].iterrows():
        if "dse" in ranking:
            gap = -row.elpd_diff
            how = "clearly worse" if gap > max(2 * row.dse, 4) else "about as well"
            lines.append(
                f"{row.model} predicts {how}: its elpd is {gap:.1f} lower, with a standard error "
                f"of {row.dse:.1f}."
            )
        else:
            gap = row[criterion] - best[criterion]
            lines.append(f"{row.model} has a {criterion.upper()} that is {gap:.1f} higher.")
    if "unreliable" in ranking and ranking.unreliable.any():
        lines.append(
            "Some persons' estimates are unreliable. Compare by LOO with refits, or by K-fold."
        )
    return lines
