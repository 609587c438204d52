"""Residuals, averaged over draws of the traits, and the statistics built on them.

At a posterior draw, residuals are distributed just as the model says. At a point estimate of the
trait they are too small and negatively correlated, the more so the shorter the test.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from lirt_bayes.analysis.scoring.floor import floor_chance
from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.items.item_type import moments
from lirt_bayes.machine import single_blas_thread
from lirt_bayes.model.component import Values, repeated
from lirt_bayes.model.measurement.extremes import FAR_SEVERITY
from lirt_bayes.model.measurement.versions import deciding_response
from lirt_bayes.results.fit import Fit
from lirt_bayes.routes.choice import integral

# The chance that a set of checks flags anything in data that follow the model.
FALSE_ALARMS = 0.01
_CERTAIN = 1e-12


@dataclass(frozen=True)
class Residuals:
    """Arrays of draw x response, except `trait` and `deviation`, which are draw x rating.

    `deviation` is how much harsher a rating was than its rater's mean severity. `from_mean` is
    draw x person x occasion, and has the traits less their means. `effects` is draw x part,
    and has what any terms add to the location beside the trait. `draws` has the parameters.
    `gradient` and `information` are by the location, and are kept only where a check needs them.
    `in_class` is each person's chance of being in a floor class.
    """

    data: Responses
    alpha: np.ndarray
    residual: np.ndarray
    gradient: np.ndarray
    information: np.ndarray
    variance: np.ndarray
    fourth: np.ndarray
    agreement: np.ndarray
    trait: np.ndarray
    deviation: np.ndarray
    spread: np.ndarray
    from_mean: np.ndarray
    effects: np.ndarray
    draws: Values
    in_class: np.ndarray


def critical_z(tests: int) -> float:
    return float(-ndtri(FALSE_ALARMS / 2 / max(tests, 1)))


def shared_cells(data: Responses) -> np.ndarray:
    """Numbers the responses that differ only in their rater."""
    return distinct_rows(data.visit, *data.facet.T, data.item)[0]


def residuals(fit: Fit, seed: int = 0) -> Residuals:
    data, design, estimates = fit.data, fit.design, fit.estimates()
    count = int(np.clip(2 ** np.floor(np.log2(3e6 / len(data))), 4, 64))
    draws = fit.draws(count) if fit.method == "nuts" else repeated(estimates, count)
    version, condition = design.bank.of_response, design.raters.condition
    cell, kept = (
        shared_cells(data),
        bool(data.raters or data.facets or not design.covariance.chains),
    )
    rows, effects, agreement = [], [], np.zeros(len(data))
    gradient, information = np.empty((2, len(draws["threshold"]), len(data) * kept))
    with single_blas_thread():
        source, rng = integral(design, draws), np.random.default_rng(seed)
        in_class = floor_chance(design, draws)
        for i, drawn in enumerate(source.states(rng)):
            values, trait, location, deviation = drawn
            curves, own = design.bank.curves(values), trait[data.rating_visit]
            at = location[design.parts.of_response]
            if design.floor:
                # A member's answers are certain, and say nothing of a trait.
                member = rng.random(data.n_persons) < in_class
                anew = design.trait.draw(values, rng).ravel() + design.terms.in_trait(values)
                trait = np.where(member.repeat(data.n_times), anew, trait)
                at = np.where(member[data.person], -FAR_SEVERITY, at)
            chances = curves.probabilities(version, at)
            expected, variance, _, fourth = moments(chances, 4)
            if design.has_effects:
                without = own - design.raters.offset(values)[condition] - deviation
                effects.append(location - without[design.parts.rating])
            variance = np.maximum(variance, _CERTAIN)
            mean = design.trait.mean(values)[design.means.population]
            from_mean = ((trait - design.terms.in_trait(values)).reshape(mean.shape) - mean).astype(
                np.float32
            )
            rows.append((data.score - expected, variance, fourth, own, deviation, from_mean))
            if kept:
                found = curves.derivatives_from(chances, version, at, data.score)
                gradient[i], information[i] = (
                    found.gradient,
                    np.maximum(found.information, _CERTAIN),
                )
                for chance in chances if i < 4 else ():
                    agreement += chance * (np.bincount(cell, chance)[cell] - chance) / 4
    residual, variance, fourth, traits, deviations, apart = map(np.array, zip(*rows, strict=True))
    alpha, spread = (
        design.bank.parameters(estimates).alpha[version],
        design.raters.spread(estimates)[condition],
    )
    return Residuals(
        data,
        alpha,
        residual,
        gradient,
        information,
        variance,
        fourth,
        agreement,
        traits,
        deviations,
        spread,
        apart,
        np.array(effects),
        draws,
        in_class,
    )


def harshness(fit: Fit, found: Residuals) -> tuple[np.ndarray, np.ndarray]:
    """Each rating's extra harshness times its precision, and that precision, at each draw."""
    lead, condition = fit.data.rating_start, fit.design.raters.condition
    pull = np.add.reduceat(-found.gradient, lead, axis=1)
    information = np.add.reduceat(found.information, lead, axis=1)
    share = 1 / (1 + found.spread**2 * information)
    # Weighing a deviation by the information at its own location would favour inward ones.
    usual = (np.bincount(condition, information.mean(0)) / np.bincount(condition))[condition]
    return (pull + usual * found.deviation) / (1 + found.spread**2 * usual), share * information


def mean_squares(found: Residuals, unit: np.ndarray, size: int) -> pd.DataFrame:
    """Infit and outfit for the units that responses belong to, with Wilson and Hilferty's z."""

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(unit, values.mean(0), size)

    count, squared = np.bincount(unit, minlength=size), found.residual**2
    # A response that is set aside is certain, and would pull outfit toward 0.
    uncertain = total(found.variance > _CERTAIN)
    excess = found.fourth - found.variance**2
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = {
            "infit": (
                total(squared) / total(found.variance),
                total(excess) / total(found.variance) ** 2,
            ),
            "outfit": (
                total(squared / found.variance) / uncertain,
                total(excess / found.variance**2) / uncertain**2,
            ),
        }
        table = pd.DataFrame({"n_responses": count})
        for name, (value, variance) in statistics.items():
            # As in Facets, the spread is capped: rare, extreme residuals make it meaningless.
            spread, value = np.sqrt(np.clip(variance, 1e-12, 2)), np.where(uncertain, value, np.nan)
            table[name], table[f"{name}_z"] = value, (np.cbrt(value) - 1) * 3 / spread + spread / 3
    return table


def misfit(table: pd.DataFrame, low: float = 0.7, high: float = 1.3) -> np.ndarray:
    """A flag, "noisy" or "muted", where infit is both outside the limits and beyond chance."""
    sure = table.infit_z.abs() > critical_z(len(table))
    noisy, muted = sure & (table.infit > high), sure & (table.infit < low)
    return np.select([noisy, muted], ["noisy", "muted"], "")


def q3(found: Residuals) -> pd.DataFrame:
    """Residual correlations of two items in a rating, and of one item across occasions."""
    data, items = found.data, np.array(found.data.items, object)
    shape = len(data.rating_start), len(items)

    def by_item(values: np.ndarray) -> np.ndarray:
        bounds = np.append(data.rating_start, len(data))
        matrix = sparse.csr_array((values, data.item, bounds), shape)
        return matrix.toarray() if 4 * len(data) > shape[0] * shape[1] else matrix

    def crossed(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return sparse.csr_array(by_item(a).T @ by_item(b)).toarray()

    ones, squared = np.ones(len(data)), (found.residual**2).mean(0)
    product, null = (
        np.mean([crossed(row, row) for row in rows], 0)
        for rows in (found.residual, found.variance[:4])
    )
    count, squares = crossed(ones, ones), crossed(squared, ones)
    a, b = np.nonzero(np.triu(count, 1))
    sums = [count[a, b], product[a, b], squares[a, b] * squares[b, a], null[a, b]]
    tables = [_correlations(items[a], items[b], "within", *sums)]
    for item in range(len(items) * (data.n_times > 1)):
        earlier = deciding_response(data, item, item, 1)
        now, before = np.flatnonzero(data.item == item)[earlier >= 0], earlier[earlier >= 0]
        if len(now):
            together, expected = (
                (x[:, now] * x[:, before]).sum(1).mean() for x in (found.residual, found.variance)
            )
            own = [len(now)], together, squared[now].sum() * squared[before].sum(), expected
            tables.append(_correlations(items[[item]], items[[item]], "across", *own))
    table = pd.concat(tables, ignore_index=True)
    table["flagged"] = (table.z > critical_z(len(table))) & (table.q3 > 0.1)
    return table.sort_values("z", ascending=False, ignore_index=True)


def _correlations(
    first: np.ndarray,
    second: np.ndarray,
    kind: str,
    count: object,
    product: np.ndarray,
    squares: np.ndarray,
    null: np.ndarray,
) -> pd.DataFrame:
    columns = {
        "n": np.asarray(count, int),
        "q3": product / np.sqrt(np.maximum(squares, _CERTAIN)),
        "z": product / np.sqrt(null),
    }
    return pd.DataFrame({"item": first, "other": second, "occasions": kind} | columns)
