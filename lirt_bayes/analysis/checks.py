"""Does the model fit? Every check, with what it found in plain words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lirt_bayes.analysis.predictive import Replicates, item_means, replicate, score_distribution
from lirt_bayes.analysis.residuals import Residuals, mean_squares, misfit, q3, residuals
from lirt_bayes.analysis.scale import item_information
from lirt_bayes.design.items import starts
from lirt_bayes.design.labels import describe, with_ids
from lirt_bayes.errors import listing
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.implied import Implied

# In posterior SDs, for a prior of twice the weight.
PRIOR_SHIFT = 0.5
_APART = {"within": "at one occasion", "across": "an occasion later"}


@dataclass(frozen=True, repr=False)
class Checks:
    """The checks of a fit. Each table is computed when it is first asked for."""

    fit: Fit
    seed: int = 0

    @cached_property
    def residuals(self) -> Residuals:
        return residuals(self.fit, self.seed)

    @cached_property
    def replicates(self) -> Replicates:
        return replicate(self.fit, seed=self.seed)

    @cached_property
    def items(self) -> pd.DataFrame:
        """Infit and outfit, and `curve_p` for the item's mean against the sum score."""
        table = mean_squares(self.residuals, self.fit.data.item, len(self.fit.data.items))
        curve, flag = self._item_means[1], misfit(table)
        flag = np.where((flag == "") & curve.off_curve, "off its curve", flag)
        return curve[["item"]].join(table).assign(curve_p=curve.curve_p, flag=flag)

    @cached_property
    def persons(self) -> pd.DataFrame:
        """Infit and outfit over all of a person's responses."""
        table = mean_squares(self.residuals, self.fit.data.person, self.fit.data.n_persons)
        return with_ids(self.fit.data.persons, table.assign(flag=misfit(table, 0, 2)))

    def item_means(self, time: object = None) -> pd.DataFrame:
        """Item means by sum score with 95% and 99% envelopes, at one occasion or over all."""
        return (self._item_means if time is None else item_means(self.replicates, time))[0]

    @cached_property
    def predictive(self) -> pd.DataFrame:
        """The sum score's distribution, observed and predicted for new persons."""
        return score_distribution(self.replicates)

    @cached_property
    def q3(self) -> pd.DataFrame:
        """Residual correlations within and across occasions, the most significant first."""
        return q3(self.residuals)

    @cached_property
    def categories(self) -> pd.DataFrame:
        """Each category's use and mean trait, and the chance that its thresholds are reversed."""
        items, data, found = self.fit.design.items, self.fit.data, self.residuals
        version = np.repeat(np.arange(len(items.top)), items.top + 1)
        score = np.arange(len(version)) - items.first[version] - version
        answer = starts(items.top + 1)[items.versions.of_response] + data.score
        traits = np.bincount(answer, found.trait.mean(0)[data.rating], len(version))
        beta, inner = self.fit.draws(1000)["threshold"], (score > 0) & (score < items.top[version])
        above, reversed_ = (items.first[version] + score)[inner], np.full(len(version), np.nan)
        reversed_[inner] = (beta[:, above] < beta[:, above - 1]).mean(0)
        table = items.versions.labels.iloc[version].dropna(axis=1, how="all").reset_index(drop=True)
        faults = [items.counts == 0, reversed_ > 0.99, items.counts < 10]
        return table.assign(
            category=[code for item in items.versions.item for code in data.categories[item]],
            count=items.counts,
            mean_trait=traits / np.where(items.counts > 0, items.counts, np.nan),
            p_disordered=reversed_,
            flag=np.select(faults, ["unused", "disordered", "rare"], ""),
        )

    @cached_property
    def reliability(self) -> pd.DataFrame:
        """The share of the trait's variance that posterior means recover, among those seen."""
        data, lead = self.fit.data, self.fit.data.first_ratings
        trait = self.residuals.trait[:, lead]
        frame = pd.DataFrame({"mean": trait.mean(0), "error": trait.var(0, ddof=1)})
        by_time = frame.groupby(data.time[data.rating_start[lead]])
        error = by_time.error.mean()
        # The mean of a few draws varies a little more than the posterior mean does.
        true = (by_time["mean"].var() - error / len(trait)).clip(lower=0)
        table = by_time.size().to_frame("n_persons")
        table = table.assign(reliability=true / (true + error), rms_error=error**0.5)
        return table.rename(index=dict(enumerate(data.times))).rename_axis("time").reset_index()

    def information(self, trait: np.ndarray | None = None) -> pd.DataFrame:
        """The information in one rating on all baseline items, and its standard error."""
        fit = self.fit
        trait = np.linspace(*trait_range(fit), 121) if trait is None else np.asarray(trait, float)
        curves = Implied(fit.design).curves(fit.estimates())
        total = item_information(fit.design, curves, trait).sum(-1)
        se = np.maximum(total, 1e-300) ** -0.5
        return pd.DataFrame({"trait": trait, "information": total, "se": se})

    @cached_property
    def prior_sensitivity(self) -> pd.DataFrame:
        """For each prior, the parameter that would move most if the prior had twice its weight.

        `shift` is in posterior SDs, to first order: the covariance of the parameter with the log
        prior on the unconstrained scale. It is empty for MML, which has no priors.
        """
        rows, fit = [], self.fit
        if fit.method == "nuts":
            standard = (fit.matrix - fit.matrix.mean(0)) / np.maximum(fit.matrix.std(0), 1e-9)
            for name, log_prior in fit.idata["log_prior"].data_vars.items():
                values = log_prior.to_numpy().ravel()
                shift = (values - values.mean()) @ standard / len(values)
                worst = np.abs(shift).argmax()
                label = describe(fit.labels.iloc[[worst]])[0]
                rows.append((name, fit.labels.parameter.iloc[worst], label, shift[worst]))
        table = pd.DataFrame(rows, columns=["prior", "parameter", "label", "shift"])
        return table.assign(flagged=table["shift"].abs() > PRIOR_SHIFT)

    def findings(self) -> list[str]:
        """What was flagged. Empty if nothing was."""
        items = self.items.query("flag != ''")
        pairs = self.q3.query("flagged")
        persons = np.flatnonzero(self.persons.flag != "")
        categories = self.categories[self.categories.flag.isin(["unused", "disordered"])]
        found = {
            "Items that misfit": [f"{row.item} ({row.flag})" for row in items.itertuples()],
            "Residuals that correlate, suggesting local dependence": [
                f"{row.item} with {row.other} {_APART[row.occasions]} (Q3 {row.q3:.2f})"
                for row in pairs.itertuples()
            ],
            "Features of the sum score that the model does not reproduce": [
                f"{row.statistic} at time {row.time} ({row.observed:.2f} against "
                f"{row.expected:.2f})"
                for row in self.predictive.query("flagged").itertuples()
            ],
            "Categories that need a look": [
                f"{row.category} of ({name}) is {row.flag}"
                for name, row in zip(describe(categories), categories.itertuples(), strict=True)
            ],
            "Persons whose answers are erratic": list(map(self.fit.data.person_name, persons)),
            "Priors that matter": [
                f"{row.prior} (twice its weight moves {row.parameter} by {abs(row.shift):.1f} SD)"
                for row in self.prior_sensitivity.query("flagged").itertuples()
            ],
        }
        return sentences(found)

    def __repr__(self) -> str:
        return "\n".join(self.findings()) or "No check was flagged."

    @cached_property
    def _item_means(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        return item_means(self.replicates)


def checks(fit: Fit, *, seed: int = 0) -> Checks:
    """Item and person fit, predictive checks, Q3, categories, reliability and prior sensitivity."""
    return Checks(fit, seed)


def sentences(found: dict[str, list[str]]) -> list[str]:
    """One for each title that has entries."""
    return [f"{title}: {listing(entries, 5)}." for title, entries in found.items() if entries]


def as_checks(fit: Fit | Checks) -> Checks:
    return fit if isinstance(fit, Checks) else Checks(fit)


def trait_range(fit: Fit, width: float = 3.5) -> tuple[float, float]:
    """Where the persons are."""
    implied, values, design = Implied(fit.design), fit.estimates(), fit.design
    mean = implied.mean(values)[design.means.population][fit.data.seen]
    sd = np.linalg.norm(implied.factor(values), axis=-1)[design.covariance.kind][fit.data.seen]
    return float((mean - width * sd).min()), float((mean + width * sd).max())
