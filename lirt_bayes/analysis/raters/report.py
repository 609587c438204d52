"""What a rater study reports."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lirt_bayes.analysis.checking.checks import Checks, checks
from lirt_bayes.analysis.checking.findings import finding
from lirt_bayes.analysis.checking.residuals import critical_z, harshness, shared_cells
from lirt_bayes.analysis.each_trait import EachTrait
from lirt_bayes.analysis.raters.agreement import agreement, category_use
from lirt_bayes.analysis.raters.contrasts import contrasts
from lirt_bayes.analysis.raters.drift import LEAST_DRIFT, drift_table
from lirt_bayes.analysis.raters.flags import fault_sizes, flags, rater_findings
from lirt_bayes.analysis.raters.measures import facets, measurement_table, separation, unexpected
from lirt_bayes.analysis.raters.profiles import Profiles
from lirt_bayes.analysis.raters.ratings import Ratings
from lirt_bayes.errors import InputError
from lirt_bayes.model.linear import indicator
from lirt_bayes.model.raters.backwards import backwards_raters
from lirt_bayes.results.fit import Fit

_SHOWN = (
    "rater n_ratings observed_average fair_average severity se infit outfit noise slope stretch "
    "drift exact_agreement correlation flag"
)
_AGREEMENT = ("exact_agreement", "expected_agreement", "adjacent_agreement", "kappa")


@dataclass(frozen=True, repr=False)
class RaterReport:
    """Tables on the raters of a fit. Higher severity, and a positive contrast, mean harsher."""

    checks: Checks
    is_one_of_several: bool = False

    @property
    def fit(self) -> Fit:
        return self.checks.fit

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per rater, after Facets' Table 7.

        `fair_average` is the mean score that the rater would give a person of average trait.
        `noise`, `slope` and `stretch` are ratios to the median rater's, whatever the model has.
        `range_use` is how far the rater's scores move with the trait, against 1 for the model.
        """
        fit, data, raters = self.fit, self.fit.data, self.fit.design.raters
        table = self._measures["rater"].rename(columns={"element": "rater", "measure": "severity"})
        table.insert(1, "n_ratings", np.bincount(data.rater[data.rating_start], None, len(table)))
        if raters.random:
            variance = fit.draws()["severity_sd"][:, raters.sd_of] ** 2
            sd = np.sqrt(raters.mean_severity(variance)).mean(0)
            table.insert(list(table).index("infit"), "severity_sd", sd)
        backwards = np.isin(table.index, list(backwards_raters(data)))
        profiles = self._profiles
        drift, measured = drift_table(profiles), table.severity.notna().to_numpy()
        panel = (
            measured & ~backwards if (measured & ~backwards).any() else np.ones(len(table), bool)
        )
        table = table.join([profiles.table(panel)[measured], drift[measured], agreement(data)])
        table.insert(
            list(table).index("adjacent_agreement"), "expected_agreement", self._expected()
        )
        table = table.join(self._range_use())
        return table.assign(flag=flags(table, backwards, profiles.logit))

    @property
    def active(self) -> pd.DataFrame:
        """The `table`'s raters who gave ratings. With several traits, some may not have here."""
        return self.table[self.table.n_ratings > 0]

    @cached_property
    def by_time(self) -> pd.DataFrame:
        """Severity and its SD for each rater, at each occasion or rating time that has its own."""
        raters, kept = self.fit.design.raters, ["estimate", "se", "lower", "upper"]
        table = raters.severity_labels.iloc[:, ::-1].dropna(axis=1, how="all")
        table["n_ratings"] = np.bincount(raters.of_rating, minlength=len(table))
        for name in ["severity", "severity_sd"] if raters.random else ["severity"]:
            own = self.fit.table(name)[kept].add_prefix(f"{name}_")
            own = own if name == "severity" else own.iloc[raters.sd_of].reset_index(drop=True)
            table = table.join(own.rename(columns={f"{name}_estimate": name}))
        return table

    @cached_property
    def measures(self) -> pd.DataFrame:
        """Every element of every facet but persons. Those of `rating_time` are the shared drift."""
        each = {name: own.astype({"element": object}) for name, own in self._measures.items()}
        return pd.concat(each, names=["facet", None]).reset_index(level=0).reset_index(drop=True)

    @cached_property
    def separation(self) -> pd.DataFrame:
        """For each facet, how far its elements differ beside the errors of their measures."""
        each = {
            own.name: separation(self.fit, own, self._measures[own.name])
            for own in facets(self.fit)
            if own.name == "rater" or len(own.elements) > 1
        }
        return pd.DataFrame(each).T.astype({"df": int}).rename_axis("facet").reset_index()

    @cached_property
    def summary(self) -> pd.Series:
        """How far the raters differ and agree. High reliability means that they differ."""
        pairs = self.table.n_pairs
        with np.errstate(divide="ignore", invalid="ignore"):
            means = {name: (self.table[name] * pairs).sum() / pairs.sum() for name in _AGREEMENT}
        return pd.concat([self.separation.iloc[0, 1:], pd.Series(means)]).astype(float)

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """How much harsher a rater is than usual by item, time, group or facet level."""
        return contrasts(self.fit, self.checks.residuals)

    @cached_property
    def categories(self) -> pd.DataFrame:
        """The share of each rater's scores in each category."""
        return category_use(self.fit.data)

    @cached_property
    def unexpected(self) -> pd.DataFrame:
        """The responses that lie three or more SDs from their expected score."""
        return unexpected(self.fit, self.checks.residuals)

    @property
    def flagged(self) -> pd.DataFrame:
        """The rows of `table` that have a flag, with the largest fault first."""
        worst = fault_sizes(self.table, self._profiles.logit).max(axis=1).dropna()
        return self.table.loc[worst.sort_values(ascending=False, kind="stable").index]

    def findings(self) -> list[str]:
        """What was flagged, each with its size and remedy. Empty if nothing was."""
        keys, table = self.fit.spec.rater_keys, self.table
        biased = self.contrasts.query("flagged").sort_values("contrast", key=abs, ascending=False)
        drifting = table.rater[table.flag.str.contains("drifting")]
        biased = biased[~(biased.by.isin(["time", "rating_time"]) & biased.rater.isin(drifting))]
        by_time = (biased.by == "time").any() and not self.fit.design.raters.varies
        sizes = fault_sizes(table, self._profiles.logit)
        own = self._on_shared_drift()
        own += self._on_this_trait() + rater_findings(
            table, sizes, keys, bool(self.fit.data.rating_times)
        )
        return own + finding(
            "Raters who depart from their usual severity",
            [
                f"{r.rater} for {self.fit.data.called(r.by)} {r.level} ({r.contrast:+.2f})"
                for r in biased.itertuples()
            ],
            "Set severity_by_time = true."
            if by_time
            else "Review those ratings, or give them a label of their own in the 'rater' column.",
        )

    def __repr__(self) -> str:
        shown = self.table.filter(_SHOWN.split()).dropna(axis=1, how="all")
        text = shown.to_string(index=False, max_rows=60, float_format="{:.2f}".format)
        return "\n".join([text, *self.findings()])

    @cached_property
    def _measures(self) -> dict[str, pd.DataFrame]:
        found = self.checks.residuals
        return {own.name: measurement_table(self.fit, found, own) for own in facets(self.fit)}

    def _on_this_trait(self) -> list[str]:
        """Traits share each severity, so a rater's residuals on one should sum to about 0."""
        if not self.is_one_of_several:
            return []
        data = self.fit.data
        pull, weight = (
            np.bincount(data.rater[data.rating_start], own.mean(0), len(data.raters))
            for own in harshness(self.fit, self.checks.residuals)
        )
        shift = pd.Series(pull / weight.clip(1e-9), data.raters)
        sure = shift.abs() * np.sqrt(weight) > critical_z(len(shift))
        apart = shift[sure & (shift.abs() > LEAST_DRIFT * self._profiles.logit / 2)]
        return finding(
            "Raters who are harsher or milder on this trait than on the others",
            [f"{who} ({x:+.2f} or more)" for who, x in apart.sort_values(key=abs)[::-1].items()],
            "Their severities and scores here are off, since all traits share one severity. Fit "
            "each trait alone, or add \"rater:item\" to 'random_effects'.",
        )

    def _on_shared_drift(self) -> list[str]:
        days = self._measures.get("rating_time", pd.DataFrame(columns=["measure"]))
        if len(days := days.dropna(subset="measure")) < 2:
            return []
        ends = days.loc[sorted([days.measure.idxmin(), days.measure.idxmax()])]
        change, (start, end) = ends.measure.diff().iloc[1], ends.element
        sure = abs(change) > critical_z(len(days)) * ends.se.sum()
        matters = abs(change) > LEAST_DRIFT * self._profiles.logit
        span = f"from {self.fit.data.called('rating_time')} {start} to {end}"
        return finding(
            "All raters drift together",
            [f"by {change:+.2f} in severity, {span}"] * bool(sure and matters),
            "Scores allow for this. Recalibrate the panel while it marks.",
        )

    @cached_property
    def _profiles(self) -> Profiles:
        ratings = Ratings.of(self.fit.design, self.fit.estimates())
        severity = self._measures["rater"].measure.fillna(0).to_numpy()
        return Profiles([ratings], ratings.performance, severity)

    def _expected(self) -> pd.Series:
        """The exact agreement that the model expects."""
        data, cell = self.fit.data, shared_cells(self.fit.data)
        agreeing, pairs = (
            pd.Series(np.bincount(data.rater, own, len(data.raters)))
            for own in (self.checks.residuals.agreement, np.bincount(cell)[cell] - 1)
        )
        return agreeing / pairs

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


def rater_report(fit: Fit, *, seed: int = 0) -> RaterReport | EachTrait:
    """Severities, fair averages, fit, agreement, separation, contrasts and use of the scale.

    With several traits, each has its rows, in which only the severities are the same.
    """
    if not fit.data.raters:
        raise InputError("These data have no raters. Name their column in 'rater' and fit again.")
    return report_from(checks(fit, seed=seed))


def report_from(found: Checks | EachTrait) -> RaterReport | EachTrait:
    """It shares the checks' residuals."""
    if isinstance(found, Checks):
        return RaterReport(found)
    each = {found[name].fit: found[name] for name in found.fit.spec.traits}
    return EachTrait(found.fit, lambda one: RaterReport(each[one], is_one_of_several=True))
