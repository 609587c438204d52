"""Bias analysis: how much harsher than usual a rater is on an item, occasion, group or facet."""

from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.analysis.checking.residuals import Residuals, critical_z, harshness
from lirt_bayes.analysis.raters.drift import shared_drift
from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.model.component import Values, one_draw
from lirt_bayes.model.labels import label_table, pick
from lirt_bayes.model.linear import indicator
from lirt_bayes.model.raters.layout import periods
from lirt_bayes.results.fit import Fit

COLUMNS = ["rater", "by", "level", "n", "contrast", "se", "z"]
# As in Facets, a total at the end of the scale is moved this far inward to keep its shift finite.
_INWARD = 0.3


def contrasts(fit: Fit, found: Residuals) -> pd.DataFrame:
    data, design, parts = fit.data, fit.design, []
    if len(data.items) > 1:
        parts.append(_Shifts(fit, found, by_rating=False).table("item", data.items, data.item))
    kinds: list[tuple[str, list[Any], np.ndarray]] = []
    if design.raters.varies:
        parts.append(_of_severities(fit))
    if not design.raters.by_time:
        kinds.append(("time", data.times, data.time))
    if data.rating_time is not None and not design.raters.drifts:
        kinds.append(("rating_time", data.rating_times, data.rating_time))
    kinds.append(("group", design.means.groups, design.means.group[data.person]))
    kinds += [(*list(data.facets.items())[i], data.facet[:, i]) for i in design.raters.facets]
    if kinds := [kind for kind in kinds if len(kind[1]) > 1]:
        shifts = _Shifts(fit, found, by_rating=True)
        parts += [shifts.table(*kind) for kind in kinds]
    table = pd.concat(parts or [pd.DataFrame(columns=COLUMNS, dtype=float)], ignore_index=True)
    table = table.dropna(subset="contrast", ignore_index=True)
    return table.assign(flagged=table.z.abs() > critical_z(len(table)))


class _Shifts:
    """The shift in location that makes some responses most likely.

    A rater's deviation is shared by a rating's items. It stays as drawn for a contrast between
    items, and is part of the error for a contrast `by_rating`.
    """

    def __init__(self, fit: Fit, found: Residuals, by_rating: bool) -> None:
        data, design, condition = fit.data, fit.design, fit.design.raters.condition
        self.fit, self.alpha, rng = fit, found.alpha, np.random.default_rng(0)
        self.unit = data.rating if by_rating else np.arange(len(data))
        self.lead = data.rating_start if by_rating else self.unit
        self.spread = found.spread if by_rating else np.zeros(len(data))
        self.pull, self.weight = -found.gradient, found.information
        if by_rating:
            self.pull, self.weight = harshness(fit, found)
        self._centred_pull = self.pull - self.pull.mean(0)
        self.states, noise = [], np.zeros(len(condition))
        for i in range(min(len(found.trait), 2 * max(200_000 // len(data), 1))):
            values = one_draw(found.draws, i)
            noise = -noise if i % 2 else rng.standard_normal(len(condition))
            deviation = found.spread * noise if by_rating else found.deviation[i]
            location = found.trait[i] - design.raters.offset(values)[condition] - deviation
            location = location[design.parts.rating] + (
                found.effects[i] if design.has_effects else 0
            )
            self.states.append((design.bank.curves(values), location[design.parts.of_response]))
        self.usual = self._solve(data.rater)[0]

    def table(self, by: str, labels: list[Any], level: np.ndarray) -> pd.DataFrame:
        data = self.fit.data
        cell, first = distinct_rows(data.rater, level)
        rater, (shift, information) = data.rater[first], self._solve(cell)
        of_unit = cell[self.lead]
        information = np.bincount(self.unit, information)
        precision = np.bincount(of_unit, information / (1 + self.spread**2 * information))
        idle = np.bincount(cell, self.fit.design.informative) == 0
        who = pick(data.raters, rater)
        return label_table(rater=who, by=[by] * len(who), level=pick(labels, level[first])).assign(
            n=np.bincount(of_unit),
            contrast=np.where(idle, np.nan, shift - self.usual[rater]),
            se=np.maximum(precision, 1e-300) ** -0.5,
            z=self._z(
                of_unit, rater, level[first] if by not in ("time", "rating_time", "group") else None
            ),
        )

    def _z(self, cell: np.ndarray, rater: np.ndarray, level: np.ndarray | None) -> np.ndarray:
        """The score test, which stays valid where a shift is large or nearly infinite.

        `level` numbers the cells that share a fitted effect, as those of an item or facet do.
        """
        pull, weight = (np.bincount(cell, x.mean(0)) for x in (self.pull, self.weight))
        share = weight / np.bincount(rater, weight)[rater]
        # A rater with a single level has nothing to compare it with.
        variance = np.where(share < 1 - 1e-9, weight * (1 - share), np.nan)
        # The traits follow the very scores that are tested, and take up part of their variance.
        visit = self.fit.data.visit[self.lead]
        (part, first), whole = distinct_rows(cell, visit), distinct_rows(rater[cell], visit)[0]
        own, every = (self._centred_pull @ indicator(x, x.max() + 1) for x in (part, whole))
        by_rater = np.bincount(rater[cell], (every**2).sum(0)[whole] / np.bincount(whole)[whole])
        squares, products = (
            np.bincount(cell[first], (own * x).sum(0)) for x in (own, every[:, whole[first]])
        )
        taken = squares - 2 * share * products + share**2 * by_rater[rater]
        variance = np.maximum(variance - taken / (len(own) - 1), variance / 4)
        if level is not None:
            variance *= (1 - weight / np.bincount(level, weight)[level]).clip(0.25)
        return (pull - share * np.bincount(rater, pull)[rater]) / np.sqrt(variance)

    def _solve(self, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's shift, and each response's information there."""
        data, version = self.fit.data, self.fit.design.bank.of_response
        floor, ceiling = self.fit.design.at_the_ends(cell, cell.max() + 1)
        slope = np.bincount(cell, self.alpha) / np.maximum(np.bincount(cell), 1)
        inward = _INWARD * slope * (floor.astype(int) - ceiling)
        shift, last, own = np.zeros(len(slope)), np.zeros(len(slope)), np.zeros(len(data))
        longest, unsettled = np.full(len(slope), 1 / np.median(self.alpha)), ~(floor & ceiling)
        for _ in range(40):
            due = np.flatnonzero(unsettled[cell])
            if not len(due):
                break
            found = [
                curves.derivatives(version[due], at[due] - shift[cell[due]], data.score[due])[:2]
                for curves, at in self.states
            ]
            gradient, own[due] = np.mean(found, 0)
            total, information = (
                np.bincount(cell[due], x, len(slope)) for x in (gradient, own[due])
            )
            step = -(total + inward) * unsettled / np.maximum(information, 1e-12)
            # Newton's steps can overshoot for ever, so each turn halves the longest allowed.
            longest = np.where(step * last < 0, longest / 2, longest)
            last = step.clip(-longest, longest)
            shift += last
            unsettled &= np.abs(last) * np.median(self.alpha) > 0.02
        return shift, own


def _of_severities(fit: Fit) -> pd.DataFrame:
    """With severities by time, the contrasts are parameters of the model, less any shared drift."""
    raters, by = fit.design.raters, periods(fit.spec, fit.data).name

    def departures(values: Values) -> np.ndarray:
        own = values["severity"]
        if raters.drifts:
            own = own - shared_drift(fit.design, values)[..., raters.time]
        return own - raters.mean_severity(own)[..., raters.rater]

    found = fit.summarise(raters.severity_labels, departures)
    return found[["rater"]].assign(
        by=by,
        level=found[by],
        n=np.bincount(raters.of_rating, minlength=len(found)),
        contrast=found.estimate,
        se=found.se,
        z=found.estimate / found.se.where(found.se > 1e-9),
    )
