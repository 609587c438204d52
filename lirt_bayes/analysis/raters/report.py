"""What a rater study reports."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import chdtrc, stdtrit

from lirt_bayes.analysis.checking.checks import Checks
from lirt_bayes.analysis.checking.findings import finding
from lirt_bayes.analysis.checking.residuals import (
    FALSE_ALARMS,
    critical_z,
    harshness,
    mean_squares,
    misfit,
    shared_cells,
)
from lirt_bayes.analysis.each_trait import EachTrait
from lirt_bayes.analysis.raters.contrasts import contrasts
from lirt_bayes.analysis.scoring.scale import item_points, usual_conditions
from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.errors import InputError
from lirt_bayes.model.component import one_draw
from lirt_bayes.model.labels import label_table
from lirt_bayes.model.linear import Matrix, indicator
from lirt_bayes.model.raters.backwards import backwards_raters
from lirt_bayes.results.fit import Fit

# A rater's own standard errors that count against being an outlier.
_OWN_ERRORS = 2.5
_SIZES = {
    **dict.fromkeys(("harsh", "lenient"), "severity {severity:+.2f}"),
    **dict.fromkeys(("erratic", "muted"), "infit {infit:.2f}"),
    **dict.fromkeys(("crowds the middle", "crowds the ends"), "range use {range_use:.2f}"),
    "runs against the others": "correlation {correlation:.2f}",
}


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
        shares = self._rater_shares
        severity = fit.summarise(label_table(size), lambda v: (shares @ v["severity"].T).T)
        squares = mean_squares(self.checks.residuals, data.rater, size)
        table = pd.DataFrame({"rater": data.raters})
        table["n_ratings"] = np.bincount(data.rater[data.rating_start], minlength=size)
        table["n_responses"] = squares.pop("n_responses")
        points = np.bincount(data.rater, data.points[data.item, data.score], size)
        table["observed_average"] = points / table.n_responses
        table["fair_average"] = self._fair_averages(severity.estimate.to_numpy())
        severity[shares @ fit.design.raters.aside != 0] = np.nan
        table = table.join(severity.rename(columns={"estimate": "severity"}))
        if fit.design.raters.random:
            table["severity_sd"] = self._sd_draws.mean(1)
        table = table.join(squares).join(self._agreement()).join(self._range_use())
        return table.assign(flag=self._flags(table))

    @cached_property
    def by_time(self) -> pd.DataFrame:
        """Severity and its SD for each rater, and with `severity_by_time` each occasion."""
        raters, kept = self.fit.design.raters, ["estimate", "se", "lower", "upper"]
        table = raters.severity_labels[["rater", "time"]].dropna(axis=1, how="all")
        table["n_ratings"] = np.bincount(raters.of_rating, minlength=len(table))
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
        """How much harsher a rater is than usual by item, occasion, group or facet level."""
        return contrasts(self.fit, self.checks.residuals)

    def findings(self) -> list[str]:
        """What was flagged, each with its size and remedy. Empty if nothing was."""
        table, sizes = self.table.assign(correlation=pd.Series(self._backwards, dtype=float)), []
        for row in table.query("flag != ''").to_dict("records"):
            faults = [f"{name}: {_SIZES[name].format_map(row)}" for name in row["flag"].split("; ")]
            if "erratic" in row["flag"] and "severity_sd" in row:
                faults.append(f"SD {row['severity_sd']:.2f}")
            sizes.append(f"{row['rater']} ({'; '.join(faults)})")
        biased = self.contrasts.query("flagged").sort_values("z", key=abs, ascending=False)
        by_time = (biased.by == "time").any() and not self.fit.design.raters.by_time
        return finding(
            "Raters who need a look",
            sizes,
            "Scores allow for severity, but not for the other faults: retrain those raters, or "
            "leave them out with 'where'.",
        ) + finding(
            "Raters who depart from their usual severity",
            [f"{r.rater} for {r.by} {r.level} ({r.contrast:+.2f})" for r in biased.itertuples()],
            "Set severity_by_time = true."
            if by_time
            else "Review those ratings, or give them a label of their own in the 'rater' column.",
        )

    def __repr__(self) -> str:
        shown = self.table.drop(columns=["lower", "upper", "n_pairs", "outfit_z", "range_use_z"])
        text = shown.to_string(index=False, max_rows=60, float_format="{:.2f}".format)
        return "\n".join([text, *self.findings()])

    @cached_property
    def _backwards(self) -> dict[int, float]:
        return backwards_raters(self.fit.data)

    def _fair_averages(self, severity: np.ndarray) -> np.ndarray:
        """Draw by draw, because the mean of the thresholds can give quite other curves."""
        design, found = self.fit.design, self.checks.residuals
        facet = usual_conditions(design, self.fit.estimates())[1]
        if self.fit.method == "mml":
            states = [(self.fit.estimates(), found.trait.mean())]
        else:
            states = [
                (one_draw(found.draws, i), mean) for i, mean in enumerate(found.trait.mean(1))
            ]
        points = [
            item_points(design, design.usual_curves(values), trait - severity - facet).mean(-1)
            for values, trait in states
        ]
        return np.mean(points, 0)

    def _flags(self, table: pd.DataFrame) -> list[str]:
        """A rater is faulted for differing both from the model and from the panel.

        One who scores backwards bends the model so far that all the others differ from it.
        """
        backwards = np.isin(np.arange(len(table)), list(self._backwards))
        panel = table[~backwards & table.severity.notna()]
        typical = panel[["infit", "range_use"]].median()
        if len(panel) < 3 and not backwards.any():
            typical[:] = 1
        erratic = misfit(table) == "noisy"
        if self.fit.design.raters.random:
            erratic |= (self._sd_draws > 1.5 * np.median(self._sd_draws, 0)).mean(1) > 0.99
        sure = table.range_use_z.abs() > critical_z(len(table))
        apart = (table.range_use - typical.range_use).abs() / (table.range_use - 1).abs()
        sure &= table.range_use_z.abs() * apart > 2
        outlier = _outliers(table.severity, table.se, 1 / np.median(self.checks.residuals.alpha))
        faults = {
            "harsh": outlier > 0,
            "lenient": outlier < 0,
            "erratic": erratic,
            "muted": (misfit(table) == "muted") & (table.infit < 0.8 * typical.infit),
            "crowds the middle": sure & (table.range_use < min(0.85, 0.9 * typical.range_use)),
            "crowds the ends": sure & (table.range_use > max(1.15, 1.1 * typical.range_use)),
        }
        faults = {name: hit & ~backwards for name, hit in faults.items()}
        faults["runs against the others"] = backwards
        return ["; ".join(name for name, hit in faults.items() if hit[i]) for i in table.index]

    @cached_property
    def _rater_shares(self) -> Matrix:
        """Averages over each rater's occasions."""
        members = indicator(self.fit.design.raters.rater, len(self.fit.data.raters)).T
        return members / np.maximum(members.sum(1), 1)[:, None]

    @cached_property
    def _sd_draws(self) -> np.ndarray:
        return np.sqrt(self._rater_shares @ self.fit.draws()["severity_sd"].T ** 2)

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
        data, (pull, weight) = self.fit.data, harshness(self.fit, self.checks.residuals)
        members = indicator(data.rater[data.rating_start], len(data.raters))
        trait = self.checks.residuals.trait
        usual = (weight * trait) @ members / np.maximum(weight @ members, 1e-300)
        apart = trait - usual @ members.T
        moment = ((pull * apart) @ members).mean(0)
        precision = np.maximum(((weight * apart**2) @ members).mean(0), 1e-9)
        return pd.DataFrame(
            {"range_use": 1 - moment / precision, "range_use_z": -moment / precision**0.5}
        )


def _outliers(severity: pd.Series, se: pd.Series, logit: float) -> np.ndarray:
    """1 or -1 for a rater over half a logit from the rest, and farther than their scatter explains.

    This is Rosner's (1983) test: the farthest raters are taken out in turn, so that two outliers
    do not hide each other.
    """
    rest, taken = severity.dropna(), []
    found = np.zeros(len(severity))
    for _ in range(min(len(rest) // 10 + 1, len(rest) - 3, 50)):
        rater = (rest - rest.median()).abs().idxmax()
        rest = rest.drop(rater)
        gap, count = severity[rater] - rest.mean(), len(rest)
        scatter = rest.std() * np.sqrt(1 + 1 / count)
        chance = FALSE_ALARMS / 2 / (count + 1)
        # Only the scatter is estimated from few numbers, and needs Student's wider limit.
        limit = np.hypot(scatter * stdtrit(count - 1, chance), se[rater] * _OWN_ERRORS)
        taken.append(rater)
        if abs(gap) > max(limit, logit / 2):
            found[taken] = np.sign(severity[taken] - rest.mean())
    return found


def rater_report(fit: Fit, *, seed: int = 0) -> RaterReport | EachTrait:
    """Severities, fair averages, fit, agreement, separation, contrasts and use of the scale.

    With several traits, each has its rows, in which only the severities are the same.
    """
    if not fit.data.raters:
        raise InputError("These data have no raters. Name their column in 'rater' and fit again.")
    if fit.spec.traits:
        return EachTrait(fit, lambda one: RaterReport(Checks(one, seed)))
    return RaterReport(Checks(fit, seed))
