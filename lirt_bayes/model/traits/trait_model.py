"""The trait component: what any model of the trait over the occasions provides."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from lirt_bayes.backend.arrays import Array, Map, joined, sqrt
from lirt_bayes.data.responses import Responses
from lirt_bayes.model.component import NOTHING, Component, Noise, Values
from lirt_bayes.model.free import Free
from lirt_bayes.model.labels import describe
from lirt_bayes.model.measurement.items import Items
from lirt_bayes.model.traits.covariance import Covariance
from lirt_bayes.model.traits.graph import CovarianceValues, TraitGraph
from lirt_bayes.model.traits.means import Means, require_estimable
from lirt_bayes.model.traits.spreads import persons_by_cell
from lirt_bayes.spec.models import Spec
from lirt_bayes.spec.parameters import Part, names_of


@dataclass(frozen=True)
class TraitModel[S: Spec](Component):
    """theta_n ~ Normal(mean_n, covariance_n), over the occasions."""

    # The parameters whose priors the mean's coefficients and the partial correlations take.
    mean_parameter: ClassVar[str]
    partial_parameter: ClassVar[str]

    spec: S
    data: Responses
    means: Means
    covariance: Covariance
    location_is_known: bool

    @classmethod
    @abstractmethod
    def require_suited(cls, spec: S, data: Responses) -> None:
        """Refuse keys that need something which the data lack, and the reverse."""

    @classmethod
    @abstractmethod
    def with_defaults(cls, spec: S, data: Responses) -> S:
        """The keys on the trait that were left unset, as is safe for these data."""

    @classmethod
    def keys_shown(cls, data: Responses, given: Mapping[str, Any]) -> dict[str, Any]:
        """The keys that follow from which parameters a simulation is given values for."""
        return {}

    @classmethod
    @abstractmethod
    def on(
        cls,
        spec: S,
        data: Responses,
        fitted: Responses,
        location_is_known: bool,
        sample: Responses | None = None,
    ) -> Self:
        """For `data`, with parameters that mean what they do for the `fitted` data.

        With a `sample`, the covariates are centred on that one instead.
        """

    @abstractmethod
    def theta(self, values: Values, noise: Noise) -> Array:
        """For a PyMC model: the trait by person and occasion."""

    @abstractmethod
    def reported_covariance(self, own: CovarianceValues) -> Values: ...

    @abstractmethod
    def covariance_values(self, values: Values) -> CovarianceValues:
        """The reverse of `reported_covariance`."""

    @abstractmethod
    def correlation_matrices(self, values: Values) -> np.ndarray:
        """Those whose entries are parameters, and so could contradict each other."""

    def contradicts(self, values: Values) -> bool:
        return bool(np.linalg.eigvalsh(self.correlation_matrices(values)).min() <= 0)

    @property
    @abstractmethod
    def why_not_markov(self) -> str | None:
        """What keeps a grid from summing over the trait, if anything does."""

    @property
    @abstractmethod
    def sd_by_time(self) -> bool: ...

    @abstractmethod
    def remedy(self, assumption: str) -> str:
        """What to do if a check finds a "mean", "spread" or "correlation" that it cannot fit."""

    @property
    def count(self) -> int:
        """The number of traits."""
        return self.means.basis.shape[1] // self.data.n_times

    @property
    def positions(self) -> int:
        """A person's traits at all occasions: those of the first occasion, then the second's."""
        return self.data.n_times * self.count

    @property
    def position(self) -> np.ndarray:
        """By response."""
        return self.data.time

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.n_persons, self.positions

    @property
    def of_coefficient(self) -> np.ndarray:
        """The trait of each of the mean's coefficients."""
        return np.arange(self.count).repeat(len(self.means.level) // self.count)

    def each(self, by_trait: Array, trait: np.ndarray) -> Array:
        """Values that are by trait, or one for all, for things that belong to these traits."""
        return by_trait if self.count == 1 or isinstance(by_trait, float) else by_trait[..., trait]

    @property
    def is_summed_unasked(self) -> bool:
        """Whether NUTS sums it over a grid where it can, and so keeps no draws of it."""
        return True

    @property
    def partial_range(self) -> tuple[Array, Array]:
        """The least and the greatest values of the `partial_parameter`."""
        return -1.0, 1.0

    @property
    def shared_baseline(self) -> bool:
        return False

    @property
    def reported_means(self) -> np.ndarray:
        """Marks the mean coefficients that are not 0 by definition."""
        return ~self.means.tied

    def origin(self, coefficients: Array) -> Array:
        """The coefficient that is the trait's 0, if one is, and else 0."""
        return 0.0

    def unit_version(self, items: Items) -> int | None:
        """The version whose slope is reported as 1, if there is one."""
        return None

    def completed(self, values: Values) -> Values:
        """Given values, with those that they leave no choice of. Raises if they cannot be."""
        return values

    def check(self) -> None:
        require_estimable(self.means, self.data, self.location_is_known)

    def labels(self) -> dict[str, pd.DataFrame]:
        labels = self.means.labels.drop(columns="parameter")
        means = {name: labels.iloc[rows] for name, rows in self._mean_rows.items()}
        return means | {
            "sd": self.covariance.sd_labels,
            self.partial_parameter: self.covariance.partial_labels,
        }

    def held(self) -> dict[str, tuple[pd.DataFrame, float]]:
        fixed = self.means.labels[~self.reported_means]
        means = {name: (fixed[fixed.parameter == name], 0.0) for name in set(fixed.parameter)}
        return means | {"sd": (self.covariance.unit_sd_labels, 1.0)}

    def graph(self, coefficients: np.ndarray, sd: float, pooled: bool, random: bool) -> TraitGraph:
        """From these starting values. Without `random` it has no place for random coefficients."""
        spec, data, layout = self.spec, self.data, self.covariance
        visits = np.bincount(self.mean_row[data.rating_start], minlength=len(self.mean_columns))
        sds, partials = describe(layout.sd_labels), describe(layout.partial_labels)
        seen = data.seen.repeat(self.count, 1)
        by_sd = np.bincount(layout.sd[layout.group][seen] + 1, minlength=len(sds) + 1)[1:]
        # A trait's last value lies this far back in its chain.
        back = self.count // max(layout.chains, 1)
        lag_one = np.isin(np.arange(len(partials)), layout.partial[..., back - 1 : back])
        terms, pairs = describe(layout.random_labels), describe(layout.random_pair_labels)
        reach = np.sqrt(np.mean(layout.loading**2, (0, 1)) * self.count).clip(1)
        random_sd = np.resize((0.3 if layout.chains else 0.7 * sd) / reach, len(terms))
        return TraitGraph(
            coefficient=Free.of(
                spec,
                self.mean_parameter,
                coefficients,
                labels=self.means.free_labels,
                counts=visits @ self.mean_columns**2 + 1,
            ),
            sd=Free.of(
                spec,
                "sd",
                np.full(len(sds), np.log(sd)),
                labels=sds if any(sds) else None,
                counts=by_sd + 1,
            ),
            partial=Free.of(
                spec,
                self.partial_parameter,
                lag_one * 1.0,
                labels=partials,
                counts=data.n_persons / 10,
            ),
            random=(
                Free.sd(spec, "random_sd", random_sd, pooled, labels=terms, counts=data.n_persons),
                Free.of(
                    spec,
                    "random_correlation",
                    np.zeros(len(pairs)),
                    labels=pairs,
                    counts=data.n_persons / 50,
                ),
            )
            if random
            else (),
            to_mean=Map.of(self.mean_columns),
            to_covariance=layout.maps,
        )

    @cached_property
    def mean_columns(self) -> np.ndarray:
        """The mean's design in its free coordinates, with a row per population and occasion."""
        return self.flat_basis @ self.means.free_map

    @cached_property
    def mean_row(self) -> np.ndarray:
        """Each response's row of `mean_columns`."""
        return self.means.population[self.data.person] * self.positions + self.position

    @cached_property
    def from_free(self) -> Map:
        """All the mean's coefficients, from its free ones."""
        return Map.of(self.means.free_map)

    def named_means(self, coefficients: Array) -> Values:
        return {name: coefficients[..., rows] for name, rows in self._mean_rows.items()}

    def coefficients(self, values: Values) -> Array:
        """The reverse of `named_means`."""
        none = values["discrimination"][..., :0]
        return self._placed(joined([none, *(values[name] for name in self._mean_rows)]))

    def mean(self, values: Values) -> Array:
        """By population and occasion."""
        return self.flat_mean(values).reshape(self.means.basis.shape[:2])

    def flat_mean(self, values: Values) -> Array:
        return self.coefficients(values) @ self.flat_basis.T

    def sd(self, values: Values) -> Array:
        """The residuals', by covariance group and occasion."""
        return self.covariance.maps.sd(values.get("sd", NOTHING)).reshape(self.covariance.sd.shape)

    def factor(self, values: Values) -> np.ndarray:
        """The Cholesky factor of the covariance, by covariance group."""
        return self.covariance.factor(self.covariance.maps(self.covariance_values(values)))

    def total_sd(self, values: Values) -> np.ndarray:
        """With the random coefficients' part."""
        return np.linalg.norm(self.factor(values), axis=-1)

    def draw(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        """New traits, as persons x positions."""
        factor = self.factor(values)
        noise = rng.standard_normal((self.data.n_persons, factor.shape[2]))
        residual = np.einsum("ntk,nk->nt", factor[self.covariance.group], noise)
        return self.mean(values)[self.means.population] + residual

    def assumptions(self) -> list[str]:
        spec, lines = self.spec, []
        if spec.centre_covariates:
            lines.append("Means and growth are those at the sample's own covariates.")
        if spec.least_for_sd and spec.group_sd:
            persons = persons_by_cell(self.data, spec.sd_columns, self.sd_by_time)[1]
            if (persons < spec.least_for_sd).any():
                lines.append(
                    f"Where a group has fewer than {spec.least_for_sd} persons, it takes the SD "
                    "of the largest group."
                )
        return lines

    def _sentences(self, identification: str) -> list[str]:
        """Those that end any trait's equation."""
        spec = self.spec
        known = "threshold" in spec.known or "discrimination" in spec.known
        sentences = ["Known item parameters set the scale." if known else identification]
        if spec.traits:
            sentences.append(f"This holds for each of the traits {', '.join(spec.traits)}.")
        if spec.group_sd:
            sentences.append(f"SDs differ by {' and '.join(spec.sd_columns)}.")
        if spec.groupings:
            sentences.append(f"Means differ by {' and '.join(spec.groupings)}.")
        if spec.regression:
            sentences.append(f"They are regressed on {spec.regression}.")
        if spec.constant:
            sentences.append(f"The effect of {spec.constant} is the same at all times.")
        return sentences

    def _for_spreads(self) -> str:
        keys = []
        if self.spec.groupings and not self.spec.group_sd:
            keys.append("group_sd = true")
        if self.data.n_times > 1 and not self.sd_by_time:
            keys.append("sd_by_time = true")
        return f"Set {' and '.join(keys)}." if keys else "Lower 'least_for_sd'."

    @property
    def flat_basis(self) -> np.ndarray:
        return self.means.basis.reshape(-1, self.means.basis.shape[2])

    @cached_property
    def _mean_rows(self) -> dict[str, np.ndarray]:
        parameter = np.where(self.reported_means, self.means.labels.parameter, "")
        rows = {name: np.flatnonzero(parameter == name) for name in names_of(Part.MEAN)}
        return {name: own for name, own in rows.items() if len(own)}

    @cached_property
    def _placed(self) -> Map:
        rows, place = (
            np.concatenate([NOTHING, *self._mean_rows.values()]),
            np.full(len(self.means.labels), -1),
        )
        place[rows.astype(int)] = np.arange(len(rows))
        return Map.choosing(place)


def carried(previous: Array, correlation: Array, innovation: Array) -> Array:
    """The next value of a standardised Markov chain."""
    return correlation * previous + sqrt(1 - correlation**2) * innovation
