"""What a rater study reports."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from lirt_bayes.analysis.checks import Checks, sentences
from lirt_bayes.analysis.residuals import critical_z, mean_squares, misfit, shared_cells
from lirt_bayes.analysis.scale import item_points
from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.design.labels import label_table, pick
from lirt_bayes.design.linear import indicator
from lirt_bayes.errors import InputError
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.implied import Implied


@dataclass(frozen=True, repr=False)
class RaterReport:
    """Tables on the raters of a fit. Higher severity, and a positive contrast, mean harsher."""

    checks: Checks

    @property
    def fit(self) -> Fit:
        return self.checks.fit

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per rater, after Facets' Table 7.

        `fair_average` is the mean score that the rater would give a person of average trait.
        `range_use` is how far the rater's scores move with the trait, against 1 for the model.
        """
        fit, data, size = self.fit, self.fit.data, len(self.fit.data.raters)
        implied, values, found = Implied(fit.design), fit.estimates(), self.checks.residuals
        shares = indicator(fit.design.raters.seat_rater, size).T
        shares = shares / np.maximum(shares.sum(1), 1)[:, None]
        severity = fit.summarise(label_table(size), lambda v: (shares @ v["severity"].T).T)
        squares = mean_squares(found, data.rater, size)
        table = pd.DataFrame({"rater": data.raters})
        table["n_ratings"] = np.bincount(data.rater[data.rating_start], minlength=size)
        table["n_responses"] = squares.pop("n_responses")
        points = np.bincount(data.rater, data.points[data.item, data.score], size)
        table["observed_average"] = points / table.n_responses
        location = found.trait.mean() - severity.estimate.to_numpy()
        table["fair_average"] = item_points(fit.design, implied.curves(values), location).mean(-1)
        table = table.join(severity.rename(columns={"estimate": "severity"}))
        erratic = misfit(squares) == "noisy"
        if fit.design.raters.random:
            sd = np.sqrt(shares @ fit.draws()["severity_sd"].T ** 2)
            table["severity_sd"] = sd.mean(1)
            erratic |= (sd > 1.5 * np.median(sd, 0)).mean(1) > 0.99
        table = table.join(squares).join(self._agreement()).join(self._range_use())
        sure = (table.range_use_z.abs() > critical_z(size)) & ((table.range_use - 1).abs() > 0.15)
        faults = {
            "erratic": erratic,
            "muted": misfit(squares) == "muted",
            "crowds the middle": sure & (table.range_use < 1),
            "crowds the ends": sure & (table.range_use > 1),
        }
        flags = ["; ".join(name for name, hit in faults.items() if hit[i]) for i in range(size)]
        return table.assign(flag=flags)

    @cached_property
    def by_time(self) -> pd.DataFrame:
        """Severity and its SD for each rater, and with `severity_by_time` each occasion."""
        raters, kept = self.fit.design.raters, ["estimate", "se", "lower", "upper"]
        table = raters.labels[["rater", "time"]].dropna(axis=1, how="all")
        table["n_ratings"] = np.bincount(raters.seat[raters.condition], minlength=len(table))
        for name in ["severity", "severity_sd"] if raters.random else ["severity"]:
            own = self.fit.table(name)[kept].add_prefix(f"{name}_")
            table = table.join(own.rename(columns={f"{name}_estimate": name}))
        return table

    @cached_property
    def summary(self) -> pd.Series:
        """How far the raters differ. High reliability here means that they do, which is unwanted.

        Posterior means are shrunk already, so for NUTS their variance is what is left after the
        error. For MML the error variance is subtracted, as Facets does.
        """
        # A severity that is held at a known value says nothing about separation.
        table = self.table[self.table.se > 1e-9]
        error, observed = (table.se**2).mean(), table.severity.var(ddof=0)
        true = observed if self.fit.method == "nuts" else max(observed - error, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            separation, weight = np.sqrt(true / error), table.se**-2
            centre = (weight * table.severity).sum() / weight.sum()
            chi, pairs = (weight * (table.severity - centre) ** 2).sum(), self.table.n_pairs
            agreement = {
                name: (self.table[name] * pairs).sum() / pairs.sum()
                for name in ("exact_agreement", "expected_agreement")
            }
        return pd.Series(
            {
                "rmse": error**0.5,
                "true_sd": true**0.5,
                "separation": separation,
                "strata": (4 * separation + 1) / 3,
                "reliability": separation**2 / (1 + separation**2),
                "chi_square": chi,
                "df": len(table) - 1,
                "p": chdtrc(len(table) - 1, chi),
                **agreement,
            }
        )

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """How much harsher a rater is than usual on an item, at an occasion, or toward a group."""
        data, design, found = self.fit.data, self.fit.design, self.checks.residuals
        lead, groups = data.rating_start, design.means.groups
        by_rating = data.rater[lead], *(part.mean(0) for part in self._harshness)
        parts = []
        if len(data.items) > 1:
            pull = -found.alpha * found.residual.mean(0)
            weight = found.alpha**2 * found.variance.mean(0)
            parts.append(self._contrast("item", data.items, data.item, data.rater, pull, weight))
        if (design.raters.seat_time >= 0).any():
            parts.append(self._seat_contrast())
        elif data.n_times > 1:
            parts.append(self._contrast("time", data.times, data.time[lead], *by_rating))
        if len(groups) > 1:
            group = design.means.group[data.person[lead]]
            parts.append(self._contrast("group", groups, group, *by_rating))
        empty = pd.DataFrame(columns=["rater", "by", "level", "n", "contrast", "se"], dtype=float)
        table = pd.concat(parts or [empty], ignore_index=True)
        table["z"] = table.contrast / table.se.where(table.se > 1e-9)
        return table.assign(flagged=table.z.abs() > critical_z(len(table)))

    def findings(self) -> list[str]:
        flagged, contrasts = self.table.query("flag != ''"), self.contrasts.query("flagged")
        contrasts = contrasts.sort_values("z", key=abs, ascending=False)
        found = {
            "Raters who need a look": [f"{row.rater} ({row.flag})" for row in flagged.itertuples()],
            "Raters who depart from their usual severity": [
                f"{row.rater} for {row.by} {row.level} ({row.contrast:+.2f})"
                for row in contrasts.itertuples()
            ],
        }
        return sentences(found)

    def __repr__(self) -> str:
        shown = self.table.drop(columns=["lower", "upper", "n_pairs", "outfit_z", "range_use_z"])
        text = shown.to_string(index=False, max_rows=60, float_format="{:.2f}".format)
        return "\n".join([text, *self.findings()])

    @cached_property
    def _harshness(self) -> tuple[np.ndarray, np.ndarray]:
        """Each rating's extra harshness times its precision, and that precision."""
        found, lead = self.checks.residuals, self.fit.data.rating_start
        pull = np.add.reduceat(-found.alpha * found.residual, lead, axis=1)
        information = np.add.reduceat(found.alpha**2 * found.variance, lead, axis=1)
        share = 1 / (1 + found.spread**2 * information)
        # Weighing a deviation by the information at its own location would favour inward ones.
        condition = self.fit.design.raters.condition
        usual = (np.bincount(condition, information.mean(0)) / np.bincount(condition))[condition]
        return (pull + usual * found.deviation) / (1 + found.spread**2 * usual), share * information

    def _contrast(
        self,
        by: str,
        labels: list,
        level: np.ndarray,
        rater: np.ndarray,
        pull: np.ndarray,
        weight: np.ndarray,
    ) -> pd.DataFrame:
        cell, first = distinct_rows(rater, level)
        usual = np.bincount(rater, pull) / np.maximum(np.bincount(rater, weight), 1e-300)
        precision = np.bincount(cell, weight)
        contrast = np.bincount(cell, pull) / precision - usual[rater[first]]
        who = pick(self.fit.data.raters, rater[first])
        table = label_table(rater=who, by=[by] * len(who), level=pick(labels, level[first]))
        return table.assign(n=np.bincount(cell), contrast=contrast, se=precision**-0.5)

    def _seat_contrast(self) -> pd.DataFrame:
        """With severities by occasion, the contrasts are parameters of the model."""
        members = indicator(self.fit.design.raters.seat_rater, len(self.fit.data.raters))
        average = members @ (members.T / np.maximum(members.sum(0), 1)[:, None])
        seats = self.by_time
        found = self.fit.summarise(
            seats[["rater"]], lambda v: v["severity"] - (average @ v["severity"].T).T
        )
        return seats[["rater"]].assign(
            by="time", level=seats.time, n=seats.n_ratings, contrast=found.estimate, se=found.se
        )

    def _agreement(self) -> pd.DataFrame:
        data, cell = self.fit.data, shared_cells(self.fit.data)
        alike = distinct_rows(cell, data.score)[0]

        def by_rater(values: np.ndarray) -> pd.Series:
            return pd.Series(np.bincount(data.rater, values, len(data.raters)))

        pairs = by_rater(np.bincount(cell)[cell] - 1)
        columns = {
            "n_pairs": pairs.astype(int),
            "exact_agreement": by_rater(np.bincount(alike)[alike] - 1) / pairs,
            "expected_agreement": by_rater(self.checks.residuals.agreement) / pairs,
        }
        return pd.DataFrame(columns)

    def _range_use(self) -> pd.DataFrame:
        """A rater who crowds the middle is harsh on high traits and lenient on low ones."""
        data, (pull, weight) = self.fit.data, self._harshness
        members = indicator(data.rater[data.rating_start], len(data.raters))
        trait = self.checks.residuals.trait
        usual = (weight * trait) @ members / np.maximum(weight @ members, 1e-300)
        apart = trait - usual @ members.T
        moment = ((pull * apart) @ members).mean(0)
        precision = np.maximum(((weight * apart**2) @ members).mean(0), 1e-9)
        return pd.DataFrame(
            {"range_use": 1 - moment / precision, "range_use_z": -moment / precision**0.5}
        )


def rater_report(fit: Fit, *, seed: int = 0) -> RaterReport:
    """Severities, fair averages, fit, agreement, separation, contrasts and use of the scale."""
    if not fit.data.raters:
        raise InputError("These data have no raters. Name their column in 'rater' and fit again.")
    return RaterReport(Checks(fit, seed))
