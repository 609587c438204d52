"""Several correlated traits, each of which by itself follows one trait model."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from lirt_bayes.backend.arrays import Array, joined, total
from lirt_bayes.backend.deferred import pt
from lirt_bayes.data.responses import Responses
from lirt_bayes.model.component import NOTHING, Equation, Noise, Values
from lirt_bayes.model.labels import label_table
from lirt_bayes.model.measurement.kinds import item_traits
from lirt_bayes.model.traits.correlations import (
    all_pairs,
    as_matrix,
    factor_rows,
    from_partials,
    lagged_pairs,
    pairs_in,
    to_partials,
)
from lirt_bayes.model.traits.covariance import Covariance
from lirt_bayes.model.traits.graph import CovarianceValues
from lirt_bayes.model.traits.growth import Growth
from lirt_bayes.model.traits.means import Means
from lirt_bayes.model.traits.trait_model import TraitModel
from lirt_bayes.model.traits.waves import Waves
from lirt_bayes.spec.models import Spec


@dataclass(frozen=True)
class Several(TraitModel[Any]):
    """Every trait has the parameters of `one`. They are listed trait after trait."""

    single: ClassVar[type[TraitModel[Any]]]

    one: Any

    @classmethod
    def on(
        cls,
        spec: Spec,
        data: Responses,
        fitted: Responses,
        location_is_known: bool,
        sample: Responses | None = None,
    ) -> Self:
        one, names = (
            cls.single.on(cls.alone(spec), data, fitted, location_is_known, sample),
            [*spec.traits],
        )
        own = one.covariance
        covariance = replace(
            own,
            sd=_interleaved(own.sd, len(own.sd_labels), len(names)),
            sd_labels=_for_each(own.sd_labels, names),
            unit_sd_labels=_for_each(own.unit_sd_labels, names),
        )
        covariance = cls.correlated(spec, data, covariance)
        return cls(spec, data, _means(one.means, names), covariance, location_is_known, one)

    @classmethod
    def alone(cls, spec: Any) -> Spec:
        """The model that each trait follows by itself."""
        return spec

    @classmethod
    def correlated(cls, spec: Any, data: Responses, own: Covariance) -> Covariance:
        """From a covariance with the SDs of all traits, and otherwise those of one."""
        raise NotImplementedError

    @cached_property
    def position(self) -> np.ndarray:
        return self.data.time * self.count + item_traits(self.spec, self.data)[self.data.item]

    def check(self) -> None:
        one = self.one
        for k in range(self.count):
            part = self.data.select(self.position % self.count == k)
            one.on(one.spec, part, self.means.coding.fitted, self.location_is_known).check()

    @property
    def why_not_markov(self) -> str | None:
        return "several traits"

    def of_one(self, values: Values, k: int) -> Values:
        """The parameters of `one` for the k-th trait."""
        found, name = {}, list(self.spec.traits)[k]
        for parameter, rows in self.labels().items():
            if parameter in values and len(rows):
                other = rows.get("given_trait", rows.trait).fillna(rows.trait)
                found[parameter] = values[parameter][
                    ..., np.flatnonzero((rows.trait == name) & (other == name))
                ]
        return found


@dataclass(frozen=True)
class SeveralWaves(Several, Waves):
    """With "markov" the traits of an occasion depend on all those of the one before."""

    single = Waves

    @classmethod
    def alone(cls, spec: Any) -> Spec:
        return spec.replace(correlation="unstructured")

    @classmethod
    def correlated(cls, spec: Any, data: Responses, own: Covariance) -> Covariance:
        names, count = list(spec.traits), len(spec.traits)
        size = data.n_times * count
        lags = min(size, 2 * count if spec.correlation == "markov" else size) - 1
        later, lag = np.indices((size, lags))
        free = later > lag
        if spec.correlation == "markov":
            free &= (later - lag - 1) // count >= later // count - 1
        place = np.where(free, np.cumsum(free).reshape(free.shape) - 1, -1)
        later, earlier = pairs_in(place)
        labels = label_table(
            trait=(names[k] for k in later % count),
            time=(data.times[t] for t in later // count),
            given_trait=(names[k] for k in earlier % count),
            given=(data.times[t] for t in earlier // count),
        )
        partial = np.tile(place, (len(own.sd), 1, 1))
        return replace(
            own,
            partial=partial,
            gap=np.ones(partial.shape),
            partial_labels=labels,
            loading=own.loading.repeat(count, 1),
        )

    @property
    def why_not_markov(self) -> str | None:
        return super().why_not_markov if self.positions > 2 else None

    def check(self) -> None:
        # Each trait needs only the correlations that are free in this model.
        Several.check(replace(self, one=replace(self.one, spec=self.spec)))

    def of_one(self, values: Values, k: int) -> Values:
        found = super().of_one(values, k)
        if self.spec.correlation == "markov" and self.data.n_times > 2:
            rows = factor_rows(self.covariance_values(values).partial, self._place)[k :: self.count]
            pairs = lagged_pairs(len(rows), len(rows))
            found["correlation"] = joined([total(rows[a] * rows[b]) for a, b in pairs])
        return found


@dataclass(frozen=True)
class SeveralCurves(Several, Growth):
    """The traits' random coefficients correlate, and so do their innovations."""

    single = Growth

    @classmethod
    def correlated(cls, spec: Any, data: Responses, own: Covariance) -> Covariance:
        names, count = list(spec.traits), len(spec.traits)
        groups = list(dict.fromkeys(own.random_labels.group))
        terms = list(product(names, own.random_labels.term[: own.terms]))
        pairs = [(terms[a], terms[b]) for a, b in lagged_pairs(len(terms), len(terms))]
        rows = [(g, b[0], a[0], f"{b[1]}:{a[1]}") for g in groups for a, b in pairs]
        if own.chains:
            rows += [
                (None, names[b], names[a], "innovation") for a, b in lagged_pairs(count, count)
            ]
        loading = np.einsum("gtq,kj->gtkjq", own.loading, np.eye(count))
        return replace(
            own,
            partial=_interleaved(own.partial, own.lags, count),
            gap=own.gap.repeat(count, 1),
            partial_labels=_for_each(own.partial_labels, names),
            loading=loading.reshape(*own.sd.shape, len(terms)),
            random_labels=pd.DataFrame(
                [(g, *term) for g in groups for term in terms],
                None,
                ["group", "trait", "term"],
                object,
            ),
            random_pair_labels=pd.DataFrame(
                rows, None, ["group", "trait", "given_trait", "term"], object
            ),
            chains=own.chains * count,
        )

    def _residuals(self, values: Values, noise: Noise) -> Array:
        root = pt.linalg.cholesky(as_matrix(self._across(values), all_pairs(self.count)))
        u = noise("theta", ("person", "time", "trait")) @ root.T
        each = [self.one.e(self.of_one(values, k), u[..., k]) for k in range(self.count)]
        return pt.stack(each, axis=2).reshape(self.shape)

    def reported_covariance(self, own: CovarianceValues) -> Values:
        values = super().reported_covariance(own)
        if self.covariance.chains:
            across = from_partials(
                own.random_partial[..., -self._n_across :], all_pairs(self.count)
            )
            earlier = [values["random_correlation"]] if self.covariance.terms else []
            values["random_correlation"] = joined([*earlier, across])
        return values

    def reported_residuals(self, own: CovarianceValues) -> Values:
        sizes = len(self.one.covariance.sd_labels), self.covariance.lags
        each = (
            CovarianceValues(*(x[..., k * n : k * n + n] for x, n in zip(own, sizes, strict=False)))
            for k in range(self.count)
        )
        return _side_by_side(list(map(self.one.reported_residuals, each)))

    def residual_values(self, values: Values) -> CovarianceValues:
        if not self.covariance.chains:
            return CovarianceValues(NOTHING, NOTHING)
        sd, partial, *_ = zip(*self._each(self.one.residual_values, values), strict=True)
        across = to_partials(self._across(values), all_pairs(self.count))
        return CovarianceValues(joined(sd), joined(partial), random_partial=across)

    def implied(self, values: Values) -> Values:
        return _side_by_side(self._each(self.one.implied, values))

    def completed(self, values: Values) -> Values:
        each = _side_by_side(self._each(self.one.completed, values))
        return values | {name: each[name] for name in ("sd", "innovation_sd") if name in each}

    def contradicts(self, values: Values) -> bool:
        across = (
            as_matrix(self._across(values), all_pairs(self.count))
            if self.covariance.chains
            else np.eye(1)
        )
        return super().contradicts(values) or bool(np.linalg.eigvalsh(across).min() <= 0)

    @property
    def partial_range(self) -> tuple[Array, Array]:
        low, high = (
            np.resize(end, len(self.covariance.partial_labels)) for end in self.one.partial_range
        )
        return low, high

    def equations(self) -> list[Equation]:
        (own,) = super().equations()
        own.sentences.append("Their random coefficients and innovations are correlated.")
        return [own]

    def _each(self, function: Any, values: Values) -> list[Any]:
        return [function(self.of_one(values, k)) for k in range(self.count)]

    @property
    def _n_across(self) -> int:
        return self.count * (self.count - 1) // 2

    def _across(self, values: Values) -> Array:
        return values["random_correlation"][..., -self._n_across :]


def _means(own: Means, names: list[str]) -> Means:
    count, labels = len(names), _for_each(own.labels, names)
    basis = np.einsum("ptc,kj->ptkjc", own.basis, np.eye(count))
    return replace(
        own,
        basis=basis.reshape(len(basis), -1, len(labels)),
        labels=labels,
        free_map=block_diag(*[own.free_map] * count),
        free_labels=[f"trait {name}, {label}" for name in names for label in own.free_labels],
        level=np.tile(own.level, count),
        tied=np.tile(own.tied, count),
    )


def _for_each(labels: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    rows = pd.concat([labels] * len(names), ignore_index=True)
    return rows.assign(trait=pd.Series(np.repeat(names, len(labels)).tolist(), dtype=object))


def _interleaved(index: np.ndarray, size: int, count: int) -> np.ndarray:
    """From positions among one trait's `size` values, by occasion, to those among all traits'."""
    each = [np.where(index >= 0, index + k * size, -1) for k in range(count)]
    return np.stack(each, 2).reshape(len(index), index.shape[1] * count, *index.shape[2:])


def _side_by_side(each: list[Values]) -> Values:
    return {name: joined([own[name] for own in each]) for name in each[0]}
