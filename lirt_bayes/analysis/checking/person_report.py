"""Scores beside the observed ones and the persons' fit, and who passes."""

import numpy as np
import pandas as pd

from lirt_bayes.analysis.checking.checks import Checks, checks
from lirt_bayes.analysis.checking.residuals import mean_squares
from lirt_bayes.analysis.each_trait import EachTrait
from lirt_bayes.analysis.scoring.scale import expected_sum, facet_spread, usual_conditions
from lirt_bayes.analysis.scoring.scores import scores
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError
from lirt_bayes.items.item_type import Curves
from lirt_bayes.results.fit import Fit

# The chance of the other result, for a score that lies one standard error from the mark.
BORDERLINE = 0.16


def person_report(
    fit: Fit, *, cut: float | None = None, sum_cut: float | None = None, seed: int = 0
) -> pd.DataFrame:
    """The table of `scores`, with what an examination board asks of each result.

    Returns
    -------
    DataFrame
        Further columns: `infit` and `outfit` at that occasion; `observed_score`, the raw scores
        averaged over raters on the scale of the fair `sum_score`; and with raters `rater_effect`,
        the points that these raters are expected to give beyond average ones. With a pass mark:
        `passes`; `borderline`, within about a standard error of it; and `depends_on_raters`, where
        the observed score lies on the other side of it once the rater effect is taken off.
    """
    return with_results(checks(fit, seed=seed), cut, sum_cut, seed)


def require_mark(data: Responses, cut: float | None, sum_cut: float | None) -> None:
    low, high = data.points[:, 0].sum(), data.points[:, -1].sum()
    if cut is not None and sum_cut is not None:
        raise InputError("Give only one of 'cut' and 'sum_cut'.")
    if cut is not None and not np.isfinite(cut):
        raise InputError(f"'cut' cannot be {cut}. Give one value on the trait's scale.")
    if sum_cut is not None and not low < sum_cut < high:
        raise InputError(
            f"'sum_cut' cannot be {sum_cut:g}. Give a mark for one rating of all items, whose sum "
            f"runs from {low:g} to {high:g}."
        )


def with_results(
    found: Checks | EachTrait, cut: float | None, sum_cut: float | None, seed: int = 0
) -> pd.DataFrame:
    fit = found.fit
    require_mark(fit.data, cut, sum_cut)
    table = scores(fit, cut=cut, sum_cut=sum_cut, seed=seed)
    each = [found[name] for name in fit.spec.traits] if isinstance(found, EachTrait) else [found]
    # A person's id may be called anything, so the estimates are found by their place.
    estimate = table.iloc[:, list(table).index("flag") + 1 :]
    parts = [_results(own, estimate[k :: len(each)], cut, sum_cut) for k, own in enumerate(each)]
    added = pd.concat(parts).sort_index()
    return table.rename(columns=lambda name: f"{name}_id" if name in added else name).join(added)


def _results(
    found: Checks, table: pd.DataFrame, cut: float | None, sum_cut: float | None
) -> pd.DataFrame:
    fit, data = found.fit, found.fit.data
    own = mean_squares(found.residuals, data.visit, data.seen.size)[["infit", "outfit"]]
    lowest = data.points[:, 0]
    above = data.points[data.item, data.score] - lowest[data.item]
    own["observed_score"] = lowest.sum() + _as_sum(data, above)
    if data.raters:
        own["rater_effect"] = _as_sum(data, _by_raters(fit, table.estimate.to_numpy()))
    own.index = table.index
    if cut is None and sum_cut is None:
        return own
    seen = data.seen.ravel()
    passes = table.estimate >= cut if sum_cut is None else table.sum_score >= sum_cut
    own["passes"] = passes.astype("boolean").where(seen)
    own["borderline"] = table.p_pass.between(BORDERLINE, 1 - BORDERLINE) & seen
    if data.raters:
        design, values = fit.design, fit.estimates()
        if sum_cut is None:
            levels, shares = facet_spread(design, values)
            location = cut - np.add(*usual_conditions(design, values)) - levels
            sum_cut = float(expected_sum(design, design.usual_curves(values), location) @ shares)
        without = own.observed_score - own.rater_effect
        crosses = (own.observed_score >= sum_cut) != (without >= sum_cut)
        # Any trace of an effect would move a score that lies on the mark.
        own["depends_on_raters"] = crosses & (own.rater_effect.abs() > table.sum_score_se / 10)
    return own


def _as_sum(data: Responses, points: np.ndarray) -> np.ndarray:
    """By visit, points by response as those of one rating of all items. Gaps are prorated."""
    width = data.points[:, -1] - data.points[:, 0]
    total, most = (np.bincount(data.visit, x, data.seen.size) for x in (points, width[data.item]))
    return width.sum() * total / np.where(most > 0, most, np.nan)


def _by_raters(fit: Fit, trait: np.ndarray) -> np.ndarray:
    """Each response's expected points, less those from the rater that fair scores suppose."""
    design, data, values = fit.design, fit.data, fit.estimates()
    location = trait[data.visit] - design.below_trait(values)[design.parts.of_response]
    harsher = values["severity"][design.raters.of_rating] - usual_conditions(design, values)[0]
    typical = {"rater_slope": 1.0, "rater_stretch": 1.0, "rater_step": 0.0}
    plain = values | {name: 0 * values[name] + x for name, x in typical.items() if name in values}

    def expected(curves: Curves, at: np.ndarray) -> np.ndarray:
        chance = curves.probabilities(design.bank.of_response, at)
        return np.einsum("kj,jk->j", chance, data.points[data.item, : len(chance)])

    usual = expected(design.usual_curves(plain, as_rated=True), location + harsher[data.rating])
    return expected(design.usual_curves(values, as_rated=True), location) - usual
