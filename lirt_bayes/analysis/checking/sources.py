"""The sources of variation in a response, and how precise a score is under a design."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from lirt_bayes.analysis.scoring.scale import usual_conditions
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design
from lirt_bayes.model.terms.columns import Kind

# In SDs of the trait, and each node's share of the persons.
_Z = np.linspace(-4, 4, 33)
_SHARE = np.exp(-(_Z**2) / 2) / np.exp(-(_Z**2) / 2).sum()


@dataclass(frozen=True)
class Source:
    """`variance` is by item. A person's score averages it over the levels of the columns in `over`.

    One that is `allowed_for` has its effects estimated, so that the model's scores are free of it.
    `testlet_share` is the share of the items in each of its testlets, if it has any.
    """

    name: str
    variance: np.ndarray
    over: tuple[str, ...]
    allowed_for: bool = False
    testlet_share: tuple[float, ...] = ()


class Variation:
    """At one set of parameters, for one occasion of the whole population."""

    def __init__(self, design: Design, values: Values) -> None:
        self.design, self.values = design, values
        items = design.items
        self.version = np.flatnonzero(items.versions.baseline & ~items.idle)
        self.item = items.versions.item[self.version]
        self.clusters = design.terms.cluster_variances(values)
        self.mean, self.sd = self._trait()
        self.sources = [*self._of_raters(), *self._of_terms()]
        sharp = items.curves(values)
        blur = np.zeros(len(items.max_score))
        blur[self.version] = np.sqrt(sum(own.variance for own in self.sources))
        self.curves = sharp.blurred(blur)
        self.trait = self.mean + self.sd * _Z
        self.location = (self.trait - np.add(*usual_conditions(design, values)))[:, None]
        # Node x item.
        self.information = self.curves.derivatives(self.version, self.location).information

    @property
    def names(self) -> list[str]:
        return ["person", *self.clusters, *(own.name for own in self.sources), "residual"]

    def on_the_trait(self) -> np.ndarray:
        """The variance that goes with each of the `names`."""
        noise = 1 / (_SHARE @ self.information.mean(1))
        return np.array(
            [
                *self.sd**2 * self._trait_shares,
                *(own.variance.mean() for own in self.sources),
                noise,
            ]
        )

    def on_the_score(self) -> np.ndarray:
        """The same in an item's points. Each source is taken at the slope of the expected score."""
        chance = self.curves.probabilities(self.version, self.location)
        points = self.design.data.points[self.item, : len(chance)].T[:, None]
        expected = (chance * points).sum(0)
        rise = _SHARE @ np.gradient(expected, self.trait, axis=0) ** 2
        sources = [np.mean(rise * own.variance) for own in self.sources]
        within = _SHARE @ (chance * (points - expected) ** 2).sum(0).mean(1)
        mean = expected.mean(1)
        between = _SHARE @ (mean - _SHARE @ mean) ** 2
        return np.array([*between * self._trait_shares, *sources, within - sum(sources)])

    def error(self, counts: dict[str, float], adjusted: bool) -> np.ndarray:
        """A score's error variance at each node. `counts` has the levels of each column."""
        total = self.information.sum(1, keepdims=True).clip(1e-300)
        share, length = self.information / total, counts["item"] / len(self.item)
        ratings = np.prod([count for name, count in counts.items() if name != "item"])
        error = 1 / (total[:, 0] * length * ratings)
        for own in self.sources:
            if adjusted and own.allowed_for:
                continue
            carried = (share @ np.sqrt(own.variance)) ** 2
            if adjusted and own.name == "rating":
                carried = self._of_weighted_raters(1 / (total * length))
            elif "item" in own.over:
                carried = share**2 @ own.variance / length
            elif own.testlet_share:
                # A longer test has more testlets of the same size.
                sizes = np.array(own.testlet_share)
                carried = carried * (sizes @ sizes) / sizes.sum() ** 2 / length
            error = error + carried / np.prod([counts[x] for x in own.over if x != "item"])
        return error

    def reliability(self, error: np.ndarray) -> float:
        return float(_SHARE @ (self.sd**2 / (self.sd**2 + error)))

    def classification(self, error: np.ndarray, cut: float) -> tuple[float, float]:
        """How often two such scores fall on the same side of the cut, and one on the right side."""
        z = np.linspace(-4, 4, 801)
        share = np.exp(-(z**2) / 2)
        distance = np.abs(self.mean + self.sd * z - cut) / np.sqrt(np.interp(z, _Z, error))
        right = ndtr(distance)
        share /= share.sum()
        return float(share @ (right**2 + (1 - right) ** 2)), float(share @ right)

    @property
    def _trait_shares(self) -> np.ndarray:
        """Of the trait's variance: that within clusters, and each cluster term's."""
        shares = np.array([*self.clusters.values()]) / self.sd**2
        return np.append(1 - shares.sum(), shares)

    def _trait(self) -> tuple[float, float]:
        """Its mean, and its SD within an occasion, with groups, covariates and clusters in it."""
        design, values = self.design, self.values
        weight = design.data.seen * design.data.shares[:, None]
        mean = design.trait.mean(values)[design.means.population]
        apart = mean - (weight * mean).sum(0) / weight.sum(0).clip(1e-300)
        within = (design.trait.factor(values) ** 2).sum(-1)[design.covariance.group]
        variance = np.average(within + apart**2, weights=weight) + sum(self.clusters.values())
        return float(np.average(mean, weights=weight)), float(np.sqrt(variance))

    def _of_raters(self) -> list[Source]:
        design, raters, found = self.design, self.design.raters, []
        data, ones, ratings = design.data, np.ones(len(self.item)), self._ratings
        if data.raters:
            severity = np.cov(self.values["severity"], aweights=ratings, ddof=0)
            found.append(Source("rater", severity * ones, ("rater",), allowed_for=True))
        effects = iter(self.values.get("facet", ()))
        for name, levels in (list(data.facets.items())[i] for i in raters.facets):
            variance = np.var([next(effects) for _ in levels], ddof=len(levels) > 1)
            found.append(Source(name, variance * ones, (name,), allowed_for=True))
        if raters.random:
            variance = np.average(self.values["severity_sd"][raters.sd_of] ** 2, weights=ratings)
            found.append(Source("rating", variance * ones, ("rater", *data.facets)))
        return found

    def _of_weighted_raters(self, noise: np.ndarray) -> np.ndarray:
        """A rating's variance in effect, since the model's scores lean on the steadier raters."""
        precision = 1 / (noise + self.values["severity_sd"][self.design.raters.sd_of] ** 2)
        return 1 / np.average(precision, 1, self._ratings) - noise[:, 0]

    @property
    def _ratings(self) -> np.ndarray:
        raters = self.design.raters
        counts = np.bincount(raters.of_rating, minlength=len(raters))[: len(raters)]
        return counts * (raters.aside == 0)

    def _of_terms(self) -> list[Source]:
        terms, found = self.design.terms, []
        sd = terms.own(self.values).sd
        for own, first in zip(terms.crossings, terms.first_sd, strict=True):
            if own.is_cluster:
                continue
            rows = slice(first, first + len(own.items or [None]))
            variance = np.full(len(self.item), sd[first] ** 2)
            if own.is_personal:
                variance = (sd[rows] ** 2 @ terms.reach[rows])[self.item]
            over = tuple(
                c.name for c in own.columns if c.kind in (Kind.ITEM, Kind.RATER, Kind.FACET)
            )
            shares: tuple[float, ...] = ()
            for column in (c for c in own.columns if c.kind is Kind.TESTLET):
                shares = tuple(np.bincount(column.code + 1)[1:] / len(column.code))
            found.append(Source(own.name, variance, over, not own.is_personal, shares))
        return found
