"""Hung and Wang's trait: a growth curve with random coefficients and autoregressive residuals."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from lirt_bayes.backend.arrays import Array, entry, joined, sqrt
from lirt_bayes.backend.deferred import pt
from lirt_bayes.data.cells import tidy_number
from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.data.scales import item_position
from lirt_bayes.errors import InputError, listing
from lirt_bayes.model.component import NOTHING, Equation, Noise, Values
from lirt_bayes.model.labels import label_table
from lirt_bayes.model.measurement.items import Items
from lirt_bayes.model.traits.clock import read_clock
from lirt_bayes.model.traits.correlations import (
    all_pairs,
    as_matrix,
    from_partials,
    lagged_pairs,
    to_partials,
)
from lirt_bayes.model.traits.course import Curve
from lirt_bayes.model.traits.covariance import Covariance
from lirt_bayes.model.traits.graph import CovarianceValues
from lirt_bayes.model.traits.growth_checks import require_occasions, require_separable
from lirt_bayes.model.traits.growth_keys import keys_shown, require_suited, with_defaults
from lirt_bayes.model.traits.knots import Knots, departure_knots
from lirt_bayes.model.traits.means import Means, mean_design
from lirt_bayes.model.traits.shapes import Polynomial, Shape, Spline, among, shape_of
from lirt_bayes.model.traits.spreads import spreads
from lirt_bayes.model.traits.trait_model import TraitModel, carried
from lirt_bayes.spec.models import GMFML


class Growth(TraitModel[GMFML]):
    """The items set the origin and the unit."""

    mean_parameter, partial_parameter = "growth", "ar"

    def theta(self, values: Values, noise: Noise) -> Array:
        """Level 2: theta_nt = sum_q b_nq t^q + e_nt. Level 3: b_n = Gamma' w_n + r_n."""
        curve = self.mean(values)[self.means.population]
        if self.covariance.terms:
            powers_of_time = self.covariance.loading[self.covariance.group]
            curve = curve + (powers_of_time * self._r(values, noise)[:, None, :]).sum(-1)
        return curve + self._residuals(values, noise) if self.covariance.chains else curve

    def _residuals(self, values: Values, noise: Noise) -> Array:
        return self.e(values, noise("theta", ("person", "time")))

    def _r(self, values: Values, noise: Noise) -> Array:
        """r_n ~ Normal(0, Tau), per usual gap between occasions."""
        layout = self.covariance
        sd = self._random_sd(values).reshape((-1, layout.terms))
        root = sd[:, :, None] * pt.linalg.cholesky(pt.as_tensor(self.correlation_matrices(values)))
        z = noise("coefficient", ("person", "random_term"))
        return (root[layout.random_set[layout.group]] * z[:, None, :]).sum(-1)

    def e(self, values: Values, u: Array) -> Array:
        """e_nt = phi_1 e_n,t-1 + phi_2 e_n,t-2 + u_nt, stationary from the start."""
        layout = self.covariance
        sd = self.sd(values)[layout.group]
        if not layout.lags:
            return sd * u
        phi, partial = values["ar"], self._partials(values["ar"])
        e = [u[:, 0]]
        for t in range(1, self.data.n_times):
            if layout.lags == 2 and t > 1:
                e.append(phi[0] * e[-1] + phi[1] * e[-2] + self._new_share(partial) * u[:, t])
            else:
                e.append(carried(e[-1], (partial[0] ** layout.gap[:, t, 0])[layout.group], u[:, t]))
        return sd * pt.stack(e, axis=1)

    def equations(self) -> list[Equation]:
        spec, curve = self.spec, self.curve.formula
        if spec.cohort:
            curve.append("c<sub>n</sub> entry<sub>n</sub>")
        if spec.cohort and spec.growth == 1:
            curve.append("c<sub>n1</sub> (entry<sub>n</sub> &minus; average entry) t")
        if spec.departures:
            curve.append("d<sub>nt</sub>")
        if spec.constant:
            curve.append("&gamma; x<sub>nt</sub>")
        formula, sentences = f"&theta;<sub>nt</sub> = {' + '.join(curve)}", []
        if not (spec.random_coefficients or spec.columns()):
            # All persons have the same coefficients.
            formula = re.sub("(?<=[bcd]<sub>)n", "", formula).replace("<sub></sub>", "")
        if spec.residual:
            formula += " + e<sub>nt</sub>"
            sentences.append(self._on_residuals())
        if lags := [
            f"&phi;<sub>{k + 1}</sub> e<sub>n,t&minus;{k + 1}</sub> + " for k in range(spec.ar or 0)
        ]:
            formula += f", &emsp; e<sub>nt</sub> = {''.join(lags)}u<sub>nt</sub>"
        if isinstance(self.curve, Spline):
            kind = "a natural cubic spline" if self.curve.spec.degree == 3 else "piecewise linear"
            sentences.append(
                f"The curve is {kind}, with knots at {listing(self.curve.spec.knots, 25)}. Its "
                "coefficients are the level at the first, and the change from there to each other."
            )
        elif self.curve.degree:
            start = "first occasion" if self.data.ages is None else "earliest of the persons' times"
            sentences.append(f"t is 0 at the {start}.")
        elif self.data.n_times > 1 and not spec.departures:
            sentences.append("The mean is assumed not to change.")
        if spec.departures:
            sentences.append("d is the mean's departure from the curve.")
        if spec.random_coefficients:
            sentences.append(
                f"These coefficients vary between persons: {', '.join(spec.random_coefficients)}."
            )
        unit = (
            f"the slope of {spec.reference_item} is 1"
            if spec.reference_item
            else "so do log slopes"
        )
        return [
            Equation(formula, sentences + self._sentences(f"Difficulties sum to zero, and {unit}."))
        ]

    def _on_residuals(self) -> str:
        if self.data.n_times == 1:
            return "The persons' deviations e are normal."
        spread = "an SD at each occasion" if self.spec.sd_by_time else "one SD at all occasions"
        return f"Residuals e are normal{'' if self.spec.ar else ' and independent'}, with {spread}."

    def assumptions(self) -> list[str]:
        clock, lines = self.means.clock, []
        if self.data.ages is not None and isinstance(self.curve, Polynomial):
            origin = tidy_number(round(clock.origin, 3))
            lines.append(f"Growth counts from {origin} on the persons' own times.")
        if self.data.ages is not None and self.spec.ar:
            lines.append(f"Autocorrelation is over a time difference of {clock.unit:.3g}.")
        if self.spec.cohort:
            lines.append("Linear growth is per time since entry, and 'cohort' per age at entry.")
        if self.spec.cohort and self.spec.growth == 1:
            lines.append("That growth is at the average entry; 'cohort (linear)' is how it varies.")
        if self.spec.departures:
            lines.append("The mean at each occasion is the growth curve plus its departure there.")
        return lines + super().assumptions()

    @classmethod
    def require_suited(cls, spec: GMFML, data: Responses) -> None:
        require_suited(spec, data)

    @classmethod
    def with_defaults(cls, spec: GMFML, data: Responses) -> GMFML:
        return with_defaults(spec, data)

    @classmethod
    def keys_shown(cls, data: Responses, given: Mapping[str, Any]) -> dict[str, Any]:
        return keys_shown(data, given)

    @classmethod
    def on(
        cls,
        spec: GMFML,
        data: Responses,
        fitted: Responses,
        location_is_known: bool,
        sample: Responses | None = None,
    ) -> Self:
        clock = read_clock(fitted)
        shape = shape_of(spec.growth, clock)
        knots = departure_knots(fitted, clock, len(shape.terms) - 1) if spec.departures else Knots()
        course = Curve(shape, bool(spec.cohort), knots, clock, float(clock.entry.mean()))
        means = mean_design(spec, data, fitted, clock, course, location_is_known, sample=sample)
        return cls(spec, data, means, _covariance(spec, data, fitted, means), location_is_known)

    def check(self) -> None:
        require_occasions(self.spec, self.data, self.curve)
        require_separable(self.spec, self.data, self.covariance)
        super().check()

    def labels(self) -> dict[str, pd.DataFrame]:
        return super().labels() | {
            "innovation_sd": self.covariance.sd_labels,
            "random_sd": self.covariance.random_labels,
            "random_correlation": self.covariance.random_pair_labels,
        }

    @property
    def curve(self) -> Shape:
        return shape_of(self.spec.growth, self.means.clock)

    @property
    def why_not_markov(self) -> str | None:
        if self.covariance.terms:
            return "random coefficients"
        if self.covariance.lags > 1:
            return "AR(2) residuals"
        uneven = self.covariance.lags and self.data.ages is not None
        return "autocorrelation over each person's own times" if uneven else None

    @property
    def is_summed_unasked(self) -> bool:
        return self.data.n_times == 1

    @property
    def partial_range(self) -> tuple[Array, Array]:
        if self.covariance.lags == 2:
            return np.array([-2.0, -1.0]), np.array([2.0, 1.0])
        # Over own ages it is raised to powers that are not whole.
        return (-1.0 if self.data.ages is None else 0.0), 1.0

    @property
    def sd_by_time(self) -> bool:
        return bool(self.spec.sd_by_time)

    def unit_version(self, items: Items) -> int | None:
        if self.spec.reference_item is None:
            return None
        item = item_position(self.spec.reference_item, self.data.items, "reference_item")
        return int(np.argmax(items.versions.item == item))

    def reported_covariance(self, own: CovarianceValues) -> Values:
        values, terms = self.reported_residuals(own), self.covariance.terms
        if terms:
            values["random_sd"] = own.random_sd / self._per_gap
        if terms > 1:
            each_set, place = [own.random_partial[..., x] for x in self._pairs], all_pairs(terms)
            values["random_correlation"] = joined([from_partials(p, place) for p in each_set])
        return values

    def reported_residuals(self, own: CovarianceValues) -> Values:
        ar = own.partial
        if self.covariance.lags == 2:
            ar = joined([entry(ar, 0) * (1 - entry(ar, 1)), entry(ar, 1)])
        return {"sd": own.sd, "innovation_sd": own.sd * self._new_share(own.partial), "ar": ar}

    def residual_values(self, values: Values) -> CovarianceValues:
        """The reverse of `reported_residuals`."""
        partial = self._partials(values.get("ar", NOTHING))
        if self.covariance.lags == 2:
            # Draws around MML estimates can fall just outside the stationary triangle.
            partial = partial.clip(-1 + 1e-9, 1 - 1e-9)
        return CovarianceValues(values.get("sd", NOTHING), partial)

    def covariance_values(self, values: Values) -> CovarianceValues:
        own = self.residual_values(values)
        if self.covariance.terms:
            own = own._replace(random_sd=self._random_sd(values))
        if self.covariance.terms > 1:
            each_set = [values["random_correlation"][..., pairs] for pairs in self._pairs]
            partials = [to_partials(pairs, all_pairs(self.covariance.terms)) for pairs in each_set]
            own = own._replace(random_partial=joined([*partials, own.random_partial]))
        return own

    def correlation_matrices(self, values: Values) -> Array:
        if self.covariance.terms < 2:
            return np.ones((1, 1, 1))
        return as_matrix(
            values["random_correlation"][self._pairs], all_pairs(self.covariance.terms)
        )

    def implied(self, values: Values) -> Values:
        if not self.covariance.chains:
            return {}
        partial = self._partials(values.get("ar", NOTHING))
        return {"sd": values["innovation_sd"] / self._new_share(partial)}

    def completed(self, values: Values) -> Values:
        ar = values.get("ar", np.zeros(self.covariance.lags))
        if np.any(np.abs(ar[1:]) >= 1) or np.any(np.abs(self._partials(ar)) >= 1):
            raise InputError(f"ar = {listing(ar)} is not stationary. Use smaller values.")
        if self.data.ages is not None and np.any(ar < 0):
            raise InputError(f"'ar' cannot be {ar.min():g}. Correct it.")
        share = self._new_share(self._partials(ar))
        if "innovation_sd" in values:
            return values | {"sd": values["innovation_sd"] / share}
        return values | ({"innovation_sd": values["sd"] * share} if "sd" in values else {})

    def remedy(self, assumption: str) -> str:
        if assumption == "spread":
            return self._for_spreads()
        if assumption == "mean" and self.spec.departures:
            return "Raise 'growth' or make it a spline, or fit fewer occasions with 'times'."
        if assumption == "mean":
            return "Set departures = true, or leave 'growth' unset."
        if "intercept" not in self.spec.random_coefficients:
            return "Add \"intercept\" to 'random_effects', or raise 'ar'."
        return "Raise 'ar', or add a growth term to 'random_effects'."

    def _partials(self, ar: Array) -> Array:
        if self.covariance.lags < 2:
            return ar
        return joined([entry(ar, 0) / (1 - entry(ar, 1)), entry(ar, 1)])

    def _new_share(self, partial: Array) -> Array:
        """The innovations' SD as a share of the residuals'."""
        share = 1.0
        for k in range(self.covariance.lags):
            share = share * sqrt(1 - entry(partial, k) ** 2)
        return share

    def _random_sd(self, values: Values) -> Array:
        """Per usual gap. The SDs of other random effects follow these."""
        return values["random_sd"][..., : len(self._per_gap)] * self._per_gap

    @property
    def _per_gap(self) -> np.ndarray:
        """Turns each random SD from one per unit of time into one per usual gap."""
        return self.curve.per_gap[
            [*map(self.curve.terms.index, self.covariance.random_labels.term)]
        ]

    @property
    def _pairs(self) -> np.ndarray:
        """The positions of the random correlations, with a row for each Tau."""
        terms = self.covariance.terms
        sets = len(self.covariance.random_labels) // terms
        return np.arange(sets * terms * (terms - 1) // 2).reshape(sets, -1)


def _covariance(spec: GMFML, data: Responses, fitted: Responses, means: Means) -> Covariance:
    order, times = spec.ar or 0, data.n_times
    shape = shape_of(spec.growth, means.clock)
    if missing := {*spec.random_coefficients} - {term.partition("[")[0] for term in shape.terms}:
        raise InputError(
            f"'random_effects' ({listing(missing)}) goes beyond growth = {spec.growth}. Raise "
            "'growth' or drop the term."
        )
    random = among(shape, spec.random_coefficients)
    terms = [shape.terms[q] for q in random]
    groups = means.groups if spec.heteroskedastic else [None]
    # A growth curve also reaches occasions that few attended, or none.
    sds = spreads(spec, data, fitted, by_time=bool(spec.sd_by_time), borrow=True)
    if not spec.residual:
        sds = replace(sds, index=0 * sds.index - 1, labels=sds.labels[:0])
    random_set = means.group * spec.heteroskedastic
    if data.ages is None:
        group, member = distinct_rows(sds.group, random_set)
        elapsed = np.tile(means.clock.elapsed[0], (len(member), 1))
        gap = np.ones((len(member), times, order))
    else:
        group = member = np.arange(data.n_persons)
        elapsed, unit = means.clock.elapsed, means.clock.unit
        gap = np.diff(elapsed / unit, prepend=elapsed[:, :1] / unit - 1)[..., None].repeat(order, 2)
    lag = np.where(np.arange(order) < np.arange(times)[:, None], np.arange(order), -1)
    pairs = [f"{terms[b]}:{terms[a]}" for a, b in lagged_pairs(len(terms), len(terms))]
    return Covariance(
        group=group,
        sd=sds.index[sds.group[member]],
        sd_labels=sds.labels,
        unit_sd_labels=sds.unit,
        partial=np.tile(lag, (len(elapsed), 1, 1)),
        gap=gap,
        partial_labels=label_table(term=(f"lag{k + 1}" for k in range(order))),
        loading=(shape.columns(elapsed) / shape.per_gap)[..., random],
        random_set=random_set[member],
        random_labels=label_table(
            group=(g for g in groups for _ in terms), term=terms * len(groups)
        ),
        random_pair_labels=label_table(
            group=(g for g in groups for _ in pairs), term=pairs * len(groups)
        ),
        chains=int(spec.residual),
    )
