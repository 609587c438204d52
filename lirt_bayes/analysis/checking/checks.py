"""Does the model fit? Every check, with what it found in plain words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lirt_bayes.analysis.checking import findings
from lirt_bayes.analysis.checking.clusters import clusters
from lirt_bayes.analysis.checking.predictive import (
    Replicates,
    item_means,
    lasting_extremes,
    replicate,
    score_distribution,
)
from lirt_bayes.analysis.checking.reliability import reliability
from lirt_bayes.analysis.checking.residuals import Residuals, mean_squares, misfit, q3, residuals
from lirt_bayes.analysis.checking.sharing import sharing
from lirt_bayes.analysis.checking.structure import structure
from lirt_bayes.analysis.each_trait import EachTrait
from lirt_bayes.analysis.scoring.scale import item_information
from lirt_bayes.machine import single_blas_thread
from lirt_bayes.model.labels import in_words, with_ids
from lirt_bayes.model.linear import starts
from lirt_bayes.results.fit import Fit

# In posterior SDs, for a prior of twice the weight.
PRIOR_SHIFT = 0.5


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
        version = np.repeat(np.arange(len(items.max_score)), items.max_score + 1)
        score = np.arange(len(version)) - items.threshold_start[version] - version
        answer = starts(items.max_score + 1)[items.versions.of_response] + data.score
        traits = np.bincount(answer, found.trait.mean(0)[data.rating], len(version))
        beta, inner = (
            self.fit.draws(1000)["threshold"],
            (score > 0) & (score < items.max_score[version]),
        )
        above, reversed_ = (
            (items.threshold_start[version] + score)[inner],
            np.full(len(version), np.nan),
        )
        reversed_[inner] = (beta[:, above] < beta[:, above - 1]).mean(0)
        reversed_[items.is_ordered[version]] = np.nan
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
        """The share of the trait's variance that scores recover, among those seen.

        `reliability` and `rms_error` are the instrument's, from one occasion's responses alone.
        `model_reliability` is that of `scores`, which also use other occasions and covariates.
        """
        return reliability(self.fit, self.residuals)

    @cached_property
    def structure(self) -> pd.DataFrame:
        """Tests of each mean, spread and correlation that the model does not leave free.

        `size` is about how far the data lie from the model: in SDs for a mean, a shared baseline
        and the change that a cohort hides, and as a log ratio of SDs for a spread.
        """
        with single_blas_thread():
            return structure(self.fit, self.residuals)

    @cached_property
    def extremes(self) -> pd.DataFrame:
        """The shares at the floor and at the ceiling on all occasions, observed and predicted."""
        return lasting_extremes(self.replicates)

    @cached_property
    def clusters(self) -> pd.DataFrame:
        """For each kept column, the intraclass correlation of the persons' level and change."""
        return clusters(self.fit.design, self.residuals)

    @cached_property
    def sharing(self) -> pd.DataFrame:
        """For each person-by-facet term that the model lacks, its levels' residual correlation."""
        return sharing(self.fit, self.residuals)

    def information(self, trait: np.ndarray | None = None) -> pd.DataFrame:
        """The information in one rating on all baseline items, and its standard error.

        Random effects and a rater's variation add to that error; `decision_study` has them all.
        """
        fit = self.fit
        trait = np.linspace(*trait_range(fit), 121) if trait is None else np.asarray(trait, float)
        curves = fit.design.items.curves(fit.estimates())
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
                label = in_words(fit.labels.iloc[[worst]])[0]
                rows.append((name, fit.labels.parameter.iloc[worst], label, shift[worst]))
        table = pd.DataFrame(rows, columns=["prior", "parameter", "label", "shift"])
        return table.assign(flagged=table["shift"].abs() > PRIOR_SHIFT)

    def findings(self) -> list[str]:
        """What was flagged, each with its size and remedy. Empty if nothing was."""
        fit = self.fit
        return [
            *findings.on_structure(self.structure, fit.design),
            *findings.on_clusters(self.clusters, fit.data),
            *findings.on_sharing(self.sharing),
            *findings.on_panels(fit.design),
            *findings.on_extremes(self.extremes),
            *findings.on_severity(fit.design),
            *findings.on_items(self.items, fit.spec),
            *findings.on_origin(fit),
            *findings.on_pairs(self.q3),
            *findings.on_sum_scores(self.predictive, fit.data),
            *findings.on_categories(self.categories),
            *findings.on_persons(self.persons, fit.data),
            *findings.on_priors(self.prior_sensitivity),
        ]

    def __repr__(self) -> str:
        return "\n".join(self.findings()) or "No check was flagged."

    @cached_property
    def _item_means(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        return item_means(self.replicates)


def checks(fit: Fit, *, seed: int = 0) -> Checks | EachTrait:
    """Tests of the items, the persons, the traits' distribution and the priors, and reliability.

    With several traits, each is checked on its own items, and the tables have a column `trait`.
    """
    return EachTrait(fit, lambda one: Checks(one, seed)) if fit.spec.traits else Checks(fit, seed)


def as_checks(fit: Fit | Checks) -> Checks:
    return fit if isinstance(fit, Checks) else Checks(fit)


def trait_range(fit: Fit, width: float = 3.5) -> tuple[float, float]:
    """Where the persons are."""
    values, design = fit.estimates(), fit.design
    mean = design.trait.mean(values)[design.means.population][fit.data.seen]
    sd = design.trait.total_sd(values)[design.covariance.group][fit.data.seen]
    return float((mean - width * sd).min()), float((mean + width * sd).max())
