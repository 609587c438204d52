"""Tests of what the model assumes about the traits: their means, spreads and correlations.

Each is a score test. A person's score is the gradient of the traits' normal density, averaged over
the traits' posterior, so it holds under drop-out at random. What the model's own parameters could
absorb is projected out, and an assumption that the model does not make is not tested.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse.linalg import LinearOperator, cg

from lirt_bayes.analysis.checking.residuals import Residuals, critical_z
from lirt_bayes.model.component import Values, one_draw
from lirt_bayes.model.design import Design
from lirt_bayes.results.fit import Fit
from lirt_bayes.spec.parameters import Part, names_of

# The least `size` that is worth a flag.
LEAST = {"mean": 0.1, "shared baseline": 0.05, "cohort": 0.05, "spread": 0.05, "correlation": 0.05}
_FEWEST_PERSONS, _MOST_PERSONS, _MOST_NUMBERS = 15, 20_000, 5e6


class Test(NamedTuple):
    """`scores` has the persons' scores for one or two ways in which the assumption can fail."""

    assumption: str
    group: Any
    time: Any
    lag: int | None
    n_persons: int
    size: float
    scores: list[np.ndarray]


def structure(fit: Fit, found: Residuals) -> pd.DataFrame:
    tests, z = [], np.zeros((0, 2))
    # Without a residual the covariance is singular, and without a proper maximum it may be.
    if fit.design.covariance.chains and (fit.converged or fit.method == "nuts"):
        scores = _Scores(fit.design, fit.estimates(), found)
        tests = [test for test in scores.tests() if test.n_persons >= _FEWEST_PERSONS]
    if tests:
        tested = np.column_stack([test.scores[k] for test in tests for k in (0, -1)])
        own, weight = (
            np.column_stack(list(scores.of_the_model())),
            fit.data.shares[scores.persons, None],
        )
        z = _z(weight * tested, weight * own, scores.group).reshape(-1, 2)
    table = pd.DataFrame(tests, columns=Test._fields, dtype=object)
    ways = table.pop("scores").map(len)
    table["z"] = np.where(np.abs(z[:, 1]) > np.abs(z[:, 0]), z[:, 1], z[:, 0])
    table = table.dropna(subset="z").astype({"n_persons": int, "size": float})
    critical = ways[table.index].groupby(table.assumption).transform("sum").map(critical_z)
    large = table["size"].abs() > table.assumption.map(LEAST)
    table["flagged"] = large & (table.z.abs() > critical)
    return table.sort_values("z", key=abs, ascending=False, ignore_index=True)


class _Scores:
    """Each person's gradient by the means and by the covariance matrix."""

    def __init__(self, design: Design, values: Values, found: Residuals) -> None:
        self.design, self.values = design, values
        data, means = design.data, design.means
        width = data.n_times * (data.n_times + 4 * len(means.groups)) + means.free_map.shape[1]
        persons = np.random.default_rng(0).permutation(np.flatnonzero(data.seen.any(1)))
        self.persons = persons = persons[: int(min(_MOST_PERSONS, _MOST_NUMBERS / width))]
        self.seen, self.group = data.seen[persons], means.group[persons]
        self.covariance_group = design.covariance.group[persons]
        self.covariance = self._covariance(values)

        pulls, precision = [], 0.0
        for i, from_mean in enumerate(found.from_mean):
            root = np.linalg.inv(self.design.trait.factor(one_draw(found.draws, i)))
            inverse = (root.swapaxes(1, 2) @ root)[self.covariance_group]
            pulls.append(np.einsum("nts,ns->nt", inverse, from_mean[persons]))
            precision += inverse
        pull = np.stack(pulls, -1) * self.seen[..., None]
        precision *= self.seen[:, :, None] & self.seen[:, None, :]
        self.by_mean = pull.mean(-1)
        self.by_covariance = (pull @ pull.swapaxes(1, 2) - precision) / len(pulls) / 2
        self.by_log_sd = 2 * (self.by_covariance * self.covariance).sum(-1)
        # Louis's identity: what the responses say about the means.
        apart = pull - self.by_mean[..., None]
        self.information = precision / len(pulls) - apart @ apart.swapaxes(1, 2) / (len(pulls) - 1)

    def of_the_model(self) -> Iterator[np.ndarray]:
        """For the origin and unit, which the items absorb, and for the free parameters."""
        yield from (self.by_mean.sum(1), self.by_log_sd.sum(1))
        columns = self.design.trait.mean_columns.T.reshape(-1, *self.design.means.basis.shape[:2])
        population = self.design.means.population[self.persons]
        yield from ((self.by_mean * column[population]).sum(1) for column in columns)
        for name in names_of(Part.COVARIANCE):
            value = self.values.get(name, np.zeros(0))
            for step in 1e-6 * np.eye(len(value)):
                change = self._covariance(self.values | {name: value + step}) - self.covariance
                if change.any():
                    yield np.einsum("nts,nts->n", self.by_covariance, change) / 1e-6

    def tests(self) -> Iterator[Test]:
        for g in np.unique(self.group):
            yield from self._of_a_group(self.design.means.groups[g], self.group == g)
        times = self.design.data.n_times
        if times == 1:
            return
        shift, model, free = self._unrestricted(slice(None))
        gap, sd = _correlation(free) - _correlation(model), np.sqrt(np.diag(model))
        for lag in range(1, times):
            both = self.seen[:, lag:] & self.seen[:, :-lag]
            size = np.diagonal(gap, lag) @ both.sum(0) / max(both.sum(), 1)
            scores = np.diagonal(self.by_covariance, lag, 1, 2) @ (sd[lag:] * sd[:-lag])
            yield Test("correlation", None, None, lag, both.any(1).sum(), size, [scores])
        if self.design.data.ages is not None:
            clock = self.design.means.clock
            entry = clock.entry[self.persons, 0]
            if entry.std() > 1e-6 * clock.unit:
                rate = np.polyfit(clock.schedule, shift / sd, 1, w=self.seen.sum(0) ** 0.5)[0]
                scores = self.by_mean.sum(1) * (entry.mean() - entry)
                yield Test(
                    "cohort", None, None, None, len(entry), rate * clock.schedule[-1], [scores]
                )

    def _of_a_group(self, group: Any, own: np.ndarray) -> Iterator[Test]:
        counts = self.seen[own].sum(0)
        if counts.max() < _FEWEST_PERSONS:
            return
        shift, model, free = self._unrestricted(own)
        log_ratio = np.log(np.diag(free).clip(1e-300) / np.diag(model)).clip(-5) / 2
        shared = self.design.trait.shared_baseline
        for t, time in enumerate(self.design.data.times):
            cell, name = (
                (group, time, None, counts[t]),
                "shared baseline" if shared and not t else "mean",
            )
            yield Test(name, *cell, shift[t] / model[t, t] ** 0.5, [self.by_mean[:, t] * own])
            # A spread may grow in proportion, or by something new, which lowers its correlations.
            ways = [self.by_log_sd[:, t] * own, self.by_covariance[:, t, t] * own]
            yield Test("spread", *cell, log_ratio[t], ways)
        if len(counts) > 1:
            size = np.average(log_ratio, weights=counts)
            yield Test("spread", group, None, None, own.sum(), size, [self.by_log_sd.sum(1) * own])

    def _unrestricted(self, own: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One step of Fisher scoring toward free means and covariances for these persons.

        Gives the shift in their means, their covariance in the model, and the free one.
        """
        weight, times = self.information[own], self.design.data.n_times
        shift = np.linalg.lstsq(weight.sum(0), self.by_mean[own].sum(0), 1e-8)[0]
        excess = 2 * self.by_covariance[own].sum(0) - (weight @ shift).T @ (weight @ shift)

        def information(change: np.ndarray) -> np.ndarray:
            return (weight @ change.reshape(times, times) @ weight).sum(0).ravel()

        operator = LinearOperator((times**2, times**2), information, dtype=float)
        change = cg(operator, excess.ravel(), rtol=1e-3, maxiter=50)[0].reshape(times, times)
        model = self.covariance[own].mean(0)
        return shift, model, model + change

    def _covariance(self, values: Values) -> np.ndarray:
        factor = self.design.trait.factor(values)
        return (factor @ factor.swapaxes(1, 2))[self.covariance_group]


def _correlation(covariance: np.ndarray) -> np.ndarray:
    sd = np.sqrt(np.diag(covariance).clip(1e-300))
    return (covariance / sd / sd[:, None]).clip(-1, 1)


def _z(tested: np.ndarray, own: np.ndarray, group: np.ndarray) -> np.ndarray:
    """For each tested column of scores, given the model's `own`. NaN where those span it."""

    def centred(scores: np.ndarray) -> np.ndarray:
        return scores - pd.DataFrame(scores).groupby(group).transform("mean").to_numpy()

    own = own / np.linalg.norm(own, axis=0).clip(1e-300)
    weights, _, rank, _ = np.linalg.lstsq(centred(own), centred(tested), 1e-4)
    rest = tested - own @ weights
    scatter = centred(rest)
    variance = (scatter**2).sum(0)
    # Parameters move between draws, so a column that the model spans leaves a trace.
    new = variance > 1e-3 * (centred(tested) ** 2).sum(0)
    variance = np.where(new & (len(group) > 2 * rank), variance, np.nan)
    z = rest.sum(0) / np.sqrt(variance) * np.sqrt(max(1 - rank / len(group), 0))
    # Scores for spreads are skewed, which Hall's (1992) transformation allows for.
    skew = (scatter**3).sum(0) / variance**1.5
    adjusted = z + skew * z**2 / 3 + skew**2 * z**3 / 27 + skew / 6
    return np.sign(z) * np.minimum(np.abs(z), np.abs(adjusted))
