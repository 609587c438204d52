"""What one set of reported parameter values implies for the persons and ratings of a design."""

from dataclasses import dataclass

import numpy as np

from lirt_bayes.design.covariance import lagged_pairs
from lirt_bayes.design.design import Design
from lirt_bayes.likelihood.factors import correlation_factors
from lirt_bayes.likelihood.gpcm import probabilities
from lirt_bayes.results.values import Values, reported_means
from lirt_bayes.spec.models import GMFML, GROWTH_TERMS

_NONE = np.zeros(0)


@dataclass(frozen=True)
class Curves:
    """Item versions. `beta` is step x version, padded with inf. Categories come on a first axis."""

    alpha: np.ndarray
    beta: np.ndarray

    def probabilities(self, version: np.ndarray | int, location: np.ndarray) -> np.ndarray:
        return probabilities(self.alpha[version], self.beta[:, version], location)

    def moments(
        self, version: np.ndarray | int, location: np.ndarray, order: int = 2
    ) -> list[np.ndarray]:
        """The expected score, then the central moments up to `order`."""
        chance = self.probabilities(version, location)
        score = np.arange(len(chance)).reshape(-1, *[1] * (chance.ndim - 1))
        moments = [(chance * score).sum(0)]
        deviation = score - moments[0]
        chance *= deviation
        for _ in range(order - 1):
            chance *= deviation
            moments.append(chance.sum(0))
        return moments

    def draw(
        self, version: np.ndarray, location: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        left, score = rng.random(location.shape), np.zeros(location.shape, np.int32)
        for chance in self.probabilities(version, location)[:0:-1]:
            left -= chance
            score += left < 0
        return score


class Implied:
    """Turns one draw of the values into item curves, trait moments and rater effects."""

    def __init__(self, design: Design) -> None:
        self.design = design
        kind, reported = design.means.labels.parameter.to_numpy(), reported_means(design)
        self._rows = {name: reported & (kind == name) for name in set(kind[reported])}
        terms = design.covariance.effect_labels.get("term", ())
        powers = np.array([GROWTH_TERMS.index(term) for term in terms])
        self._effect_units = design.means.clock.unit**powers

    def curves(self, values: Values) -> Curves:
        max_score = self.design.items.max_score
        beta = np.full((len(max_score), max_score.max()), np.inf)
        beta[np.arange(max_score.max()) < max_score[:, None]] = values["threshold"]
        return Curves(values["discrimination"], np.ascontiguousarray(beta.T))

    def coefficients(self, values: Values) -> np.ndarray:
        """All mean coefficients, with any leading axes of the values."""
        found = np.zeros((*values["discrimination"].shape[:-1], len(self.design.means.labels)))
        for name, rows in self._rows.items():
            found[..., rows] = values[name]
        return found

    def mean(self, values: Values) -> np.ndarray:
        """The trait's mean, by population and occasion."""
        return self.design.means.basis @ self.coefficients(values)

    def sd(self, values: Values) -> np.ndarray:
        """The SD of the residuals, by kind of person and occasion."""
        return np.append(values.get("sd", _NONE), 1.0)[self.design.covariance.sd]

    def factor(self, values: Values) -> np.ndarray:
        """The Cholesky factor of the trait's covariance, by kind of person."""
        layout, sd = self.design.covariance, self.sd(values)[..., None]
        _, times, lags = layout.partial.shape
        growth = isinstance(self.design.spec, GMFML)
        if not growth and lags > 1:
            return sd * np.linalg.cholesky(_symmetric(values["correlation"], times))
        partial = values.get("correlation", _NONE)
        if growth:
            partial = partial_autocorrelations(values.get("ar", _NONE))
        factor = sd * correlation_factors(np.append(partial, 0.0)[layout.partial] ** layout.gap)
        if not (terms := layout.loading.shape[2]):
            return factor
        spread = (values["random_sd"] * self._effect_units).reshape(-1, terms)
        pairs = values.get("random_correlation", _NONE).reshape(len(spread), -1)
        tau = spread[:, :, None] * _symmetric(pairs, terms) * spread[:, None, :]
        between = layout.loading @ tau[layout.effect_set] @ layout.loading.swapaxes(1, 2)
        return np.linalg.cholesky(factor @ factor.swapaxes(1, 2) + between)

    def offset(self, values: Values) -> np.ndarray:
        """Mean severity plus facet effects, by condition."""
        effects = np.append(values.get("severity", _NONE), values.get("facet", _NONE))
        return self.design.raters.condition_map @ effects

    def spread(self, values: Values) -> np.ndarray:
        """The SD of the rater's deviation, by condition."""
        raters = self.design.raters
        return values["severity_sd"][raters.seat] if raters.random else np.zeros(len(raters.seat))

    def draw_traits(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        """New traits, as persons x occasions."""
        design = self.design
        noise = rng.standard_normal(design.data.seen.shape)
        residual = np.einsum("ntk,nk->nt", self.factor(values)[design.covariance.kind], noise)
        return self.mean(values)[design.means.population] + residual

    def draw_locations(
        self, values: Values, trait: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Each rating's location, with a new deviation."""
        data, condition = self.design.data, self.design.raters.condition
        deviation = self.spread(values)[condition] * rng.standard_normal(len(condition))
        return trait.ravel()[data.rating_visit] - self.offset(values)[condition] - deviation


def partial_autocorrelations(ar: np.ndarray) -> np.ndarray:
    return np.array([ar[0] / (1 - ar[1]), ar[1]]) if len(ar) == 2 else ar


def one_draw(values: Values, i: int) -> Values:
    return {name: draws[i] for name, draws in values.items()}


def repeated(values: Values, count: int) -> Values:
    """One set of values, as so many equal draws."""
    return {name: np.tile(value, (count, 1)) for name, value in values.items()}


def _symmetric(pairs: np.ndarray, size: int) -> np.ndarray:
    """Correlation matrices from their entries, in the order of `lagged_pairs`, on the last axis."""
    later, earlier = np.array(lagged_pairs(size, size), int).reshape(-1, 2).T
    matrix = np.tile(np.eye(size), (*pairs.shape[:-1], 1, 1))
    matrix[..., later, earlier] = matrix[..., earlier, later] = pairs
    return matrix
