"""Olsbjerg and Christensen's trait: a free mean and SD at each occasion, and free correlations."""

from typing import Self

import numpy as np

from lirt_bayes.backend.arrays import Array
from lirt_bayes.backend.deferred import pt
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError
from lirt_bayes.model.component import NOTHING, Equation, Noise, Values
from lirt_bayes.model.labels import label_table
from lirt_bayes.model.traits.clock import read_clock
from lirt_bayes.model.traits.correlations import (
    as_matrix,
    factor_rows,
    from_partials,
    lagged_pairs,
    pair_index,
    to_partials,
)
from lirt_bayes.model.traits.course import FreeMeans
from lirt_bayes.model.traits.covariance import Covariance
from lirt_bayes.model.traits.graph import CovarianceValues
from lirt_bayes.model.traits.means import mean_design
from lirt_bayes.model.traits.shapes import Polynomial
from lirt_bayes.model.traits.spreads import sd_defaults, spreads
from lirt_bayes.model.traits.trait_model import TraitModel, carried
from lirt_bayes.spec.models import LongitudinalGPCM


class Waves(TraitModel[LongitudinalGPCM]):
    """The first group's first occasion has mean 0 and SD 1."""

    mean_parameter, partial_parameter = "mean", "correlation"

    def theta(self, values: Values, noise: Noise) -> Array:
        """theta_n ~ Normal(mu_n, Sigma), with Sigma = diag(sd) R diag(sd)."""
        u, times = (
            noise("theta", ("person", "position" if self.count > 1 else "time")),
            self.positions,
        )
        if self.covariance.lags > 1:
            z = u @ self._root(values["correlation"]).T
        else:
            chain = [u[:, 0]]
            for t in range(1, times):
                chain.append(carried(chain[-1], values["correlation"][t - 1], u[:, t]))
            z = pt.stack(chain, axis=1)
        mu, sd = self.mean(values)[self.means.population], self.sd(values)[self.covariance.group]
        return mu + sd * z

    def equations(self) -> list[Equation]:
        where = " in the reference group" if self.spec.columns() else ""
        what = "first occasion" if self.data.n_times > 1 else "trait"
        sentences = self._sentences(f"The {what} has mean 0 and SD 1{where}.")
        if self.spec.correlation == "markov" and self.data.n_times > 2:
            sentences.append("Each occasion depends only on the one before.")
        spread = "&Sigma;" if self.positions > 1 else "&sigma;<sup>2</sup>"
        return [Equation(f"&theta;<sub>n</sub> ~ Normal(&mu;<sub>n</sub>, {spread})", sentences)]

    @classmethod
    def require_suited(cls, spec: LongitudinalGPCM, data: Responses) -> None:
        if data.raters or data.facets or data.ages is not None:
            raise InputError(
                "The longitudinal GPCM takes no 'rater', 'facets', 'own_time' or 'age'. Use the "
                'family "gmfml", which has growth on real time, with or without raters.'
            )

    @classmethod
    def with_defaults(cls, spec: LongitudinalGPCM, data: Responses) -> LongitudinalGPCM:
        if spec.groupings and spec.group_sd is None:
            return spec.decided(sd_defaults(spec, data, by_time=True))
        return spec

    @classmethod
    def on(
        cls,
        spec: LongitudinalGPCM,
        data: Responses,
        fitted: Responses,
        location_is_known: bool,
        sample: Responses | None = None,
    ) -> Self:
        clock = read_clock(fitted)
        course = FreeMeans(fitted.times, Polynomial(1, clock.unit))
        means = mean_design(
            spec, data, fitted, clock, course, location_is_known, spec.shared_baseline, sample
        )
        return cls(spec, data, means, _covariance(spec, data, fitted), location_is_known)

    def check(self) -> None:
        super().check()
        _require_seen_together(self.covariance, self.data)

    @property
    def why_not_markov(self) -> str | None:
        return (
            "unstructured correlation over more than two occasions"
            if self.covariance.lags > 1
            else None
        )

    @property
    def sd_by_time(self) -> bool:
        return True

    @property
    def shared_baseline(self) -> bool:
        return self.spec.shared_baseline

    @property
    def reported_means(self) -> np.ndarray:
        reported = ~self.means.tied.reshape(self.count, -1)
        if not self.location_is_known:
            reported[:, : len(self.means.groups) if self.shared_baseline else 1] = False
        return reported.ravel()

    def origin(self, coefficients: Array) -> Array:
        first = np.searchsorted(self.of_coefficient, np.arange(self.count))
        return 0.0 if self.location_is_known else coefficients[..., first]

    def reported_covariance(self, own: CovarianceValues) -> Values:
        if self.covariance.lags > 1:
            return {"sd": own.sd, "correlation": from_partials(own.partial, self._place)}
        return {"sd": own.sd, "correlation": own.partial}

    def covariance_values(self, values: Values) -> CovarianceValues:
        partial = values.get("correlation", NOTHING)
        if self.covariance.lags > 1:
            partial = to_partials(partial, self._place)
        return CovarianceValues(values.get("sd", NOTHING), partial)

    def correlation_matrices(self, values: Values) -> np.ndarray:
        if self.covariance.lags < 2:
            return np.eye(1)
        # Each is of the positions that all have parameters with each other.
        size = self.covariance.lags + 1
        block = np.arange(0, self.positions - size + 1, self.count)[:, None] + np.arange(size)
        return as_matrix(values["correlation"], self._place)[block[:, :, None], block[:, None, :]]

    def remedy(self, assumption: str) -> str:
        if assumption == "spread":
            return self._for_spreads()
        if assumption == "correlation":
            return 'Set correlation = "unstructured".'
        return "Name what divides the persons in 'group' or 'regression'."

    @property
    def _place(self) -> np.ndarray:
        return self.covariance.partial[0]

    def _root(self, correlations: Array) -> Array:
        """The Cholesky factor of R."""
        if self.covariance.lags == self.positions - 1:
            return pt.linalg.cholesky(as_matrix(correlations, self._place))
        return pt.stack(factor_rows(to_partials(correlations, self._place), self._place))


def _covariance(spec: LongitudinalGPCM, data: Responses, fitted: Responses) -> Covariance:
    sds = spreads(spec, data, fitted, by_time=True, first_is_one=not spec.scale_is_known)
    groups, times = sds.index.shape
    lags = min(times - 1, 1 if spec.correlation == "markov" else times)
    pairs = lagged_pairs(times, lags)
    partial = np.tile(pair_index(times, lags), (groups, 1, 1))
    return Covariance(
        group=sds.group,
        sd=sds.index,
        sd_labels=sds.labels,
        unit_sd_labels=sds.unit,
        partial=partial,
        gap=np.ones(partial.shape),
        partial_labels=label_table(
            time=(data.times[t] for t, _ in pairs), given=(data.times[t] for _, t in pairs)
        ),
        loading=np.zeros((groups, times, 0)),
        random_set=np.zeros(groups, int),
        random_labels=label_table(0),
        random_pair_labels=label_table(0),
    )


def _require_seen_together(covariance: Covariance, data: Responses) -> None:
    """Each free correlation needs persons who bear on it."""
    together, lags = data.seen.T.astype(float) @ data.seen, covariance.lags
    for later, earlier in lagged_pairs(data.n_times, lags):
        if not together[later, earlier]:
            raise InputError(
                f"No person answered at both time {data.times[earlier]} and time "
                f"{data.times[later]}, so their correlation is unknown. Check that 'person' is the "
                "same at every occasion, or leave an occasion out with 'times'"
                + ('. Or use the family "gmfml".' if later - earlier > 1 else ".")
            )
