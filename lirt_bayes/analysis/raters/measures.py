"""The measurement tables of a many-facet analysis, and its unexpected responses."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from lirt_bayes.analysis.checking.residuals import Residuals, mean_squares
from lirt_bayes.analysis.raters.drift import shared_drift
from lirt_bayes.analysis.scoring.scale import item_points, usual_conditions
from lirt_bayes.model.component import Values, one_draw
from lirt_bayes.model.labels import label_table
from lirt_bayes.model.linear import starts
from lirt_bayes.results.fit import Fit

# A standardised residual, as in Facets.
UNEXPECTED = 3.0


class Facet(NamedTuple):
    """`code` is by response, and `measure` gives the elements' from the parameters."""

    name: str
    elements: list[Any]
    code: np.ndarray
    measure: Callable[[Values], np.ndarray]


def facets(fit: Fit) -> Iterator[Facet]:
    """The raters, each further facet, any rating times, and the items."""
    data, design, raters = fit.data, fit.design, fit.design.raters
    yield Facet("rater", data.raters, data.rater, lambda v: raters.mean_severity(v["severity"]))
    named = [list(data.facets.items())[i] for i in raters.facets]
    bounds = starts(np.array([len(levels) for _, levels in named]))
    for k, (name, levels) in enumerate(named):
        yield Facet(
            name, levels, data.facet[:, raters.facets[k]], _part("facet", *bounds[k : k + 2])
        )
    if raters.drifts and data.rating_time is not None:
        yield Facet(
            "rating_time", data.rating_times, data.rating_time, lambda v: shared_drift(design, v)
        )
    versions = design.items.versions
    item = versions.item[versions.baseline]
    yield Facet(
        "item",
        [data.items[i] for i in item],
        np.searchsorted(item, data.item),
        lambda v: design.items.split(v["threshold"])["difficulty"][..., versions.baseline],
    )


def _part(name: str, start: int, stop: int) -> Callable[[Values], np.ndarray]:
    return lambda values: values[name][..., start:stop]


def measurement_table(fit: Fit, found: Residuals, facet: Facet) -> pd.DataFrame:
    """One row for each element. A higher measure means lower scores."""
    data, size = fit.data, len(facet.elements)
    rows = fit.summarise(label_table(size), facet.measure).rename(columns={"estimate": "measure"})
    squares = mean_squares(found, facet.code, size)
    table = pd.DataFrame({"element": facet.elements, "n_responses": squares.pop("n_responses")})
    table["total_score"] = np.bincount(facet.code, data.points[data.item, data.score], size)
    table["observed_average"] = table.total_score / table.n_responses
    table["fair_average"] = _fair_averages(fit, found, facet, rows.measure.to_numpy())
    rows[np.bincount(facet.code, fit.design.informative, size) == 0] = np.nan
    return table.join(rows).join(squares)


def _fair_averages(fit: Fit, found: Residuals, facet: Facet, measure: np.ndarray) -> np.ndarray:
    """The mean score of a person of average trait, with all other facets as in the average rating.

    It is taken draw by draw, because the mean of the thresholds can give quite other curves.
    """
    design, estimates, keys = fit.design, fit.estimates(), fit.spec.rater_keys
    severity, others = usual_conditions(design, estimates)
    below = severity + others + np.zeros(len(measure))
    if facet.name == "rater":
        below = others + measure
    elif facet.name != "item":
        below += measure - np.average(measure, weights=np.bincount(facet.code, None, len(measure)))
    states = [(estimates, found.trait.mean())]
    if fit.method == "nuts":
        states = [(one_draw(found.draws, i), mean) for i, mean in enumerate(found.trait.mean(1))]
    points = []
    for values, trait in states:
        if facet.name == "item":
            points.append(item_points(design, design.usual_curves(values), trait - below[0]))
        elif facet.name == "rater" and (keys.slope or keys.steps):
            points.append(_as_rated(fit, values, trait - below))
        else:
            points.append(item_points(design, design.usual_curves(values), trait - below).mean(-1))
    return np.mean(points, 0)


def _as_rated(fit: Fit, values: Values, location: np.ndarray) -> np.ndarray:
    """Each rater's mean points at that rater's location, on the items that the rater scored."""
    data, bank = fit.data, fit.design.bank
    reading, first, count = np.unique(bank.of_response, True, False, True)
    rater = data.rater[first]
    chance = fit.design.usual_curves(values, as_rated=True).probabilities(reading, location[rater])
    points = (chance.T * data.points[data.item[first], : len(chance)]).sum(1)
    return np.bincount(rater, count * points, len(location)) / np.bincount(
        data.rater, None, len(location)
    )


def separation(fit: Fit, facet: Facet, table: pd.DataFrame) -> pd.Series:
    """How far a facet's elements differ, beside the errors of their measures.

    Posterior means are shrunk already, so their variance is what is left after the error. From
    that of other estimates the error variance is subtracted, as Facets does.
    """
    # A measure that is held at a known value says nothing about separation.
    table, is_shrunk = table[table.se > 1e-9], facet.name == "rater" and fit.method == "nuts"
    error, observed = (table.se**2).mean(), table.measure.var(ddof=0)
    true = observed if is_shrunk else max(observed - error, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio, weight = np.sqrt(true / error), table.se**-2
        centre = (weight * table.measure).sum() / weight.sum()
        chi = (weight * (table.measure - centre) ** 2).sum()
    if fit.method == "mml" and len(table) > 1:
        # Wald's test. Raters who are linked in a chain have strongly correlated errors.
        errors = fit.errors_of(facet.measure)[table.index]
        apart = table.measure - table.measure.mean()
        chi = np.sum(np.linalg.lstsq(errors - errors.mean(0), apart, 1e-6)[0] ** 2)
    return pd.Series(
        {
            "rmse": error**0.5,
            "true_sd": true**0.5,
            "separation": ratio,
            "strata": (4 * ratio + 1) / 3,
            "reliability": ratio**2 / (1 + ratio**2),
            "chi_square": chi,
            "df": len(table) - 1,
            "p": chdtrc(len(table) - 1, chi),
        }
    )


def unexpected(fit: Fit, found: Residuals) -> pd.DataFrame:
    """The responses that lie three or more SDs from their expected score, the farthest first."""
    data, residual = fit.data, found.residual.mean(0)
    z = residual / np.sqrt(found.variance.mean(0))
    kept = np.flatnonzero(np.abs(z) >= UNEXPECTED)
    kept = kept[np.argsort(-np.abs(z[kept]), kind="stable")]
    own, names = data.select(kept), data.frame_names
    hidden = [
        *data.covariates,
        *data.varying,
        *data.rater_covariates,
        names["age"],
        names["weight"],
    ]
    table = own.to_frame().drop(
        columns=hidden + [names["time"]] * (data.n_times == 1), errors="ignore"
    )
    # Expected scores are in the user's codes, which may run backwards or in other steps.
    expected = np.empty(len(kept))
    for item in np.unique(own.item):
        scale, rows = data.categories[item], own.item == item
        codes = pd.to_numeric(pd.Series(scale), errors="coerce").fillna(
            pd.Series(range(len(scale)))
        )
        expected[rows] = np.interp((own.score - residual[kept])[rows], range(len(scale)), codes)
    return pd.concat([table, pd.DataFrame({"expected": expected, "z": z[kept]})], axis=1)
