"""Tests of what the model assumes about the traits: their means, spreads and correlations.

Each is a score test. A person's score is the gradient of the traits' normal density, averaged over
the traits' posterior, so it holds under drop-out at random. What the model's own parameters could
absorb is projected out, and an assumption that the model does not make is not tested.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.analysis.residuals import Residuals, critical_z
from lirt_bayes.design.design import Design
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.implied import Implied, one_draw
from lirt_bayes.results.values import Values
from lirt_bayes.spec.models import LongitudinalGPCM

COLUMNS = ["assumption", "group", "time", "lag", "n_persons", "size", "z"]
# The least `size` that is worth a flag.
LEAST = {"mean": 0.1, "shared baseline": 0.1, "cohort": 0.1, "spread": 0.1, "correlation": 0.05}
_COVARIANCE = ("sd", "correlation", "ar", "random_sd", "random_correlation")
_FEWEST_PERSONS, _MOST_PERSONS, _MOST_NUMBERS = 15, 20_000, 5e6

# An assumption with its group, time, lag and persons; and the persons' scores, twice over.
type Test = tuple[tuple[str, Any, Any, Any, int], np.ndarray]


def structure(fit: Fit, found: Residuals) -> pd.DataFrame:
    design, rows = fit.design, []
    # Without a proper maximum the covariance may be singular.
    if fit.converged or fit.method == "nuts":
        scores = _Scores(design, fit.estimates(), found)
        if tests := [test for test in scores.candidates() if test[0][-1] >= _FEWEST_PERSONS]:
            labels, columns = zip(*tests, strict=True)
            own = np.stack(list(scores.of_the_model()), -1)
            sizes, z = _one_step(np.stack(columns, -1), own, scores.group)
            rows = [(*label, *test) for label, *test in zip(labels, sizes, z, strict=True)]
    table = pd.DataFrame(rows, columns=COLUMNS, dtype=object).dropna(subset="z")
    table = table.astype({"n_persons": int, "size": float, "z": float})
    large = table["size"].abs() > table.assumption.map(LEAST)
    tests = table.groupby("assumption").z.transform("size")
    table["flagged"] = large & (table.z.abs() > tests.map(critical_z))
    table = table.sort_values("z", key=abs, ascending=False)
    return table.drop_duplicates(COLUMNS[:4], ignore_index=True)


class _Scores:
    """Each array has two rows, from two halves of the draws, whose noise is unrelated."""

    def __init__(self, design: Design, values: Values, found: Residuals) -> None:
        self.design, self.values, self.implied = design, values, Implied(design)
        data, means = design.data, design.means
        width = data.n_times * (data.n_times + 2 * len(means.groups)) + means.free_map.shape[1]
        persons = np.random.default_rng(0).permutation(np.flatnonzero(data.seen.any(1)))
        self.persons = persons = persons[: int(min(_MOST_PERSONS, _MOST_NUMBERS / width))]
        self.seen, self.group = data.seen[persons], means.group[persons]
        self.kind = design.covariance.kind[persons]
        self.covariance = self._covariance(values)
        self.sd = np.sqrt(np.einsum("ntt->nt", self.covariance))

        by_mean, by_covariance = [], []
        for half in np.array_split(np.arange(len(found.from_mean)), 2):
            pulls, precision = [], 0.0
            for i in half.tolist():
                root = np.linalg.inv(self.implied.factor(one_draw(found.draws, i)))
                inverse = (root.swapaxes(1, 2) @ root)[self.kind]
                pulls.append(np.einsum("nts,ns->nt", inverse, found.from_mean[i, persons]))
                precision += inverse
            pull = np.stack(pulls, -1) * self.seen[..., None]
            precision *= self.seen[:, :, None] & self.seen[:, None, :]
            by_mean.append(pull.mean(-1))
            by_covariance.append((pull @ pull.swapaxes(1, 2) - precision) / len(half) / 2)
        self.by_mean, self.by_covariance = np.array(by_mean), np.array(by_covariance)
        self.by_log_sd = 2 * (self.by_covariance * self.covariance).sum(-1)

    def of_the_model(self) -> Iterator[np.ndarray]:
        """For the origin and unit, which the items absorb, and for the free parameters."""
        yield from (self.by_mean.sum(-1), self.by_log_sd.sum(-1))
        columns = self.design.mean_columns.reshape(*self.design.means.basis.shape[:2], -1)
        population = self.design.means.population[self.persons]
        yield from (
            np.einsum("hnt,nt->hn", self.by_mean, column[population])
            for column in np.moveaxis(columns, 2, 0)
        )
        for name in _COVARIANCE:
            value = self.values.get(name, np.zeros(0))
            for step in 1e-6 * np.eye(len(value)):
                change = self._covariance(self.values | {name: value + step}) - self.covariance
                yield np.einsum("hnts,nts->hn", self.by_covariance, change) / 1e-6

    def candidates(self) -> Iterator[Test]:
        """Means move in SDs, and spreads on the log scale."""
        design, times = self.design, self.design.data.times
        spec, by_mean = design.spec, self.by_mean * self.sd
        shared = isinstance(spec, LongitudinalGPCM) and spec.shared_baseline
        for g, group in enumerate(design.means.groups):
            own = self.group == g
            for t, time in enumerate(times):
                count, mean = (
                    int(self.seen[own, t].sum()),
                    "shared baseline" if shared and not t else "mean",
                )
                yield (mean, group, time, None, count), by_mean[..., t] * own
                yield ("spread", group, time, None, count), self.by_log_sd[..., t] * own
                # Persons may also spread out by something new, which lowers their correlations.
                fresh = 2 * self.by_covariance[..., t, t] * self.sd[:, t] ** 2
                yield ("spread", group, time, None, count), fresh * own
            if len(times) > 1:
                yield ("spread", group, None, None, int(own.sum())), self.by_log_sd.sum(-1) * own
        for lag in range(1, len(times)):
            count = int((self.seen[:, lag:] & self.seen[:, :-lag]).any(1).sum())
            pairs = (
                np.diagonal(self.by_covariance, lag, 2, 3) * self.sd[:, lag:] * self.sd[:, :-lag]
            )
            yield ("correlation", None, None, lag, count), 2 * pairs.sum(-1)
        if design.data.ages is not None and len(times) > 1:
            entry = design.means.clock.entry[self.persons, 0]
            if entry.std() > 1e-6 * design.means.clock.unit:
                standard = (entry - entry.mean()) / entry.std()
                level = self.by_mean.sum(-1) * self.sd.mean()
                yield ("cohort", None, None, None, len(entry)), level * standard

    def _covariance(self, values: Values) -> np.ndarray:
        factor = self.implied.factor(values)
        return (factor @ factor.swapaxes(1, 2))[self.kind]


def _one_step(
    tested: np.ndarray, own: np.ndarray, group: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each tested column's estimate and z, given the model's `own`. NaN where those span it."""

    def centred(scores: np.ndarray) -> np.ndarray:
        means = [pd.DataFrame(half).groupby(group).transform("mean") for half in scores]
        return scores - np.array(means)

    own = own / np.linalg.norm(own.mean(0), axis=0).clip(1e-300)
    weights, _, rank, _ = np.linalg.lstsq(centred(own).mean(0), centred(tested).mean(0), 1e-4)
    rest = tested - own @ weights
    total, halves = rest.mean(0).sum(0), centred(rest)
    scatter = halves.mean(0)
    variance = (scatter**2).sum(0)
    # Parameters move between draws, so a column that the model spans leaves a trace.
    new = variance > 1e-3 * (centred(tested).mean(0) ** 2).sum(0)
    variance = np.where(new & (len(group) > 2 * rank), variance, np.nan)
    z = total / np.sqrt(variance) * np.sqrt(max(1 - rank / len(group), 0))
    # Scores for spreads are skewed, which Hall's (1992) transformation allows for.
    skew = (scatter**3).sum(0) / variance**1.5
    adjusted = z + skew * z**2 / 3 + skew**2 * z**3 / 27 + skew / 6
    information = np.maximum((halves[0] * halves[1]).sum(0), variance / 4)
    return total / information, np.sign(z) * np.minimum(np.abs(z), np.abs(adjusted))
