"""The rater component: severities and further facets, and the constraints on them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from lirt_bayes.backend.arrays import Array, Map
from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.errors import InputError
from lirt_bayes.model.component import NOTHING, Component, Equation, Noise, Values, WorkingScale
from lirt_bayes.model.effects import FixedEffect, PooledEffect
from lirt_bayes.model.free import Free
from lirt_bayes.model.labels import label_table, pick, position
from lirt_bayes.model.linear import Matrix, block_diagonal, indicator, null_basis, zero_sum
from lirt_bayes.model.measurement.extremes import FAR_SEVERITY, one_sided, score_range
from lirt_bayes.model.measurement.items import Items
from lirt_bayes.model.raters.graph import ConditionMaps, FreeSDs, PooledSDs, RaterGraph, RaterValues
from lirt_bayes.model.raters.links import raters_per_performance, require_linked
from lirt_bayes.model.traits.means import Means
from lirt_bayes.spec.models import Spec


@dataclass(frozen=True)
class Raters(Component):
    """There is a severity for each `rater`, or for each at each `time`, which otherwise is -1.

    severities    = main_map @ free + drift_map @ free + known
    facet effects = facet_map @ free
    offsets       = condition_map @ (severities, facet effects)

    Ratings with the same severity and facet levels share a `condition`, and `of_condition` has its
    severity. `aside` is -1 or 1 for a severity that is set aside at that infinity, and else 0.
    `facets` has the positions of those with fixed effects.
    """

    spec: Spec
    data: Responses
    rater: np.ndarray
    time: np.ndarray
    known: np.ndarray
    aside: np.ndarray
    main_map: Matrix
    drift_map: Matrix
    facets: list[int]
    facet_map: Matrix
    condition: np.ndarray
    of_condition: np.ndarray
    condition_map: Matrix
    severity_labels: pd.DataFrame
    facet_labels: pd.DataFrame

    def __len__(self) -> int:
        return len(self.rater)

    @property
    def random(self) -> bool:
        return self.spec.rater_keys.random

    @property
    def by_time(self) -> bool:
        return self.spec.rater_keys.by_time

    @cached_property
    def of_rating(self) -> np.ndarray:
        """Each rating's severity."""
        return self.of_condition[self.condition]

    def on(self, data: Responses) -> Self:
        """The same severities, matched to other ratings by the same raters."""
        first = data.rating_start
        time = data.time[first] if self.by_time else np.full(len(first), -1)
        own = np.zeros(len(first), int)
        if len(self):
            fitted = pd.MultiIndex.from_arrays([self.rater, self.time])
            own = fitted.get_indexer(pd.MultiIndex.from_arrays([data.rater[first], time]))
        if (own < 0).any():
            response = first[np.argmax(own < 0)]
            raise InputError(
                f"The fit has no severity for rater {data.raters[data.rater[response]]} at time "
                f"{data.times[data.time[response]]}. Leave those ratings out, or fit them too."
            )
        return replace(self, data=data, **_conditions(own, len(self), data, self.facets))

    def check(self, items: Items, means: Means) -> None:
        if not self.data.raters and (self.random or self.by_time):
            raise InputError(
                "The model has rater severities, but the data have no 'rater'. Name it."
            )
        if self.data.raters or self.data.facets:
            require_linked(self.spec, self.data, items, means, self.facets)

    def labels(self) -> dict[str, pd.DataFrame]:
        return {
            "severity": self.severity_labels,
            "severity_sd": self.severity_labels if self.random else label_table(0),
            "facet": self.facet_labels,
        }

    def graph(self, scale: WorkingScale, trait_sd: float, pooled: bool, lean: bool) -> RaterGraph:
        """NUTS pools the raters. MML, which has no priors, takes each as a fixed effect."""
        spec, known = self.spec, self.known / scale.unit + FAR_SEVERITY * self.aside
        ratings = np.bincount(self.condition) @ self.condition_map
        facet = FixedEffect.of(spec, "facet", self.facet_map, ratings[len(self) :])
        if not pooled:
            both, own = sparse.hstack([self.main_map, self.drift_map], "csr"), ratings[: len(self)]
            severity = FixedEffect.of(spec, "severity", both, own, known)
            varying = (self.aside == 0) & self.random
            start = np.full(varying.sum(), trait_sd / 2)
            sd = FreeSDs(
                Free.sd(spec, "severity_sd", start, priors=False, counts=own[varying] / 2),
                Map.choosing(np.where(varying, np.cumsum(varying) - 1, -1)),
            )
            return RaterGraph(facet, severity, None, None if lean else sd, self._maps)
        each = sparse.eye_array(len(self), format="csr")
        # One rater may be an outlier, and so may one rater's one occasion.
        whole, single = indicator(self.rater, len(self.data.raters)), each
        if not spec.rater_keys.heavy_tails:
            whole = single = each[:, :0]
        return RaterGraph(
            facet=facet,
            severity=PooledEffect.of(spec, "severity", self.main_map, known, whole),
            drift=PooledEffect.of(spec, "severity_drift", self.drift_map, outliers=single),
            sd=PooledSDs(
                Free.of(spec, "log_sd_mean", np.full(int(self.random), np.log(trait_sd / 3))),
                PooledEffect.of(spec, "log_sd", each if self.random else each[:0, :0]),
            ),
            to_conditions=self._maps,
        )

    def deviation(self, values: Values, noise: Noise) -> Array:
        """For a PyMC model: D_ntr ~ Normal(m_rt, s_rt^2), plus the facets, for each rating."""
        mean = self.offset(values)[self.condition]
        if not self.random:
            return mean
        return mean + self.spread(values)[self.condition] * noise("deviation", ("rating",))

    def offset(self, values: Values) -> Array:
        """Mean severity plus facet effects, by condition."""
        return self._maps.offset(_own(values))

    def spread(self, values: Values) -> Array:
        """The SD of the rater's deviation, by condition."""
        return self._maps.spread(_own(values))

    def constrained(self, values: Values) -> Values:
        """The nearest severities and facet effects that meet the constraints."""
        found = {}
        if "facet" in values:
            found["facet"] = self.facet_map @ (self.facet_map.T @ values["facet"])
        if "severity" in values:
            own, occasions = values["severity"] - self.known, np.bincount(self.rater)[self.rater]
            average = np.bincount(self.rater, own)[self.rater] / occasions
            main = self.main_map @ (self.main_map.T @ (average / occasions))
            found["severity"] = self.known + main + self.drift_map @ (self.drift_map.T @ own)
        return found

    def set_aside(self) -> dict[str, np.ndarray]:
        return dict.fromkeys(("severity", "severity_sd"), self.aside != 0)

    def equations(self) -> list[Equation]:
        if not self.data.raters:
            return []
        own = "<sub>rt</sub>" if self.by_time else "<sub>r</sub>"
        law = f"~ Normal(m{own}, s{own}<sup>2</sup>)" if self.random else f"= m{own}"
        sentences = ["Rater r's severity, shared by the items of a rating."]
        if "severity" not in self.spec.known:
            sentences.append("Mean severities sum to zero.")
        return [Equation(f"D<sub>ntr</sub> {law}", sentences)]

    def assumptions(self) -> list[str]:
        lines = []
        if self.data.raters:
            lines.append("Higher severity means a harsher rater.")
        if self.data.raters and self.data.n_times > 1:
            lines.append(
                "Growth is conditional on there being no drift in severity that all raters share."
            )
        if self.spec.rater_keys.allow_disconnected:
            lines.append(
                "Groups of raters that share no person are taken to have rated similar persons, "
                "and any other panels that no chain links to be equally harsh."
            )
        return lines

    @cached_property
    def _maps(self) -> ConditionMaps:
        return ConditionMaps(
            severity=Map.of(self.condition_map[:, : len(self)]),
            facet=Map.of(self.condition_map[:, len(self) :]),
            severity_sd=Map.choosing(np.where(self.random, self.of_condition, -1)),
        )


def has_several_items(data: Responses) -> bool:
    """Whether most ratings do. A rater's variation shows in what a rating's items share."""
    return len(data) > 0 and np.median(np.diff(data.rating_start, append=len(data))) > 1


def rater_defaults(data: Responses) -> dict[str, Any]:
    if not data.raters:
        return {"severity": "fixed"}
    random = raters_per_performance(data).max() > 1 and has_several_items(data)
    return {"severity": "random" if random else "fixed", "heavy_tails": True}


def rater_design(spec: Spec, data: Responses, random_facets: list[str], set_aside: bool) -> Raters:
    fixed = {name: own for name, own in data.facets.items() if name not in random_facets}
    facets = [list(data.facets).index(name) for name in fixed]
    by_time, first = spec.rater_keys.by_time, data.rating_start
    of_rating, example = distinct_rows(data.rater[first], data.time[first] * by_time)
    example = first[example] if data.raters else first[:0]
    rater, time = data.rater[example], data.time[example] if by_time else np.full(len(example), -1)
    present, holder = np.unique(rater, return_inverse=True)

    known = np.full(len(data.raters), np.nan)
    for name, value in spec.known.get("severity", {}).items():
        known[position(name, data.raters, "rater")] = value[0]
    free, aside = np.isnan(known[present]), np.zeros(len(present), int)
    if set_aside and data.raters:
        scores = score_range(spec, data)
        aside = one_sided(data, data.rater, *scores)[present] * free
        if aside.all():
            raise InputError("Every rater gave one extreme score only, so none can be measured.")
    main = indicator(holder, len(present))[:, free & (aside == 0)]
    if free.all() and len(present):
        main = main @ zero_sum(main.shape[1])
    drift = sparse.csr_array((len(rater), 0))
    if by_time:
        within_rater = block_diagonal(
            [
                zero_sum(size)[:, : 0 if stuck else size]
                for size, stuck in zip(np.bincount(holder), aside, strict=True)
            ]
        )
        by_occasion = indicator(time, data.n_times).T @ within_rater
        drift = within_rater @ null_basis(by_occasion.toarray())

    levels = (f"{name}[{level}]" for name, own in fixed.items() for level in own)
    return Raters(
        spec=spec,
        data=data,
        rater=rater,
        time=time,
        known=np.nan_to_num(known)[rater],
        aside=aside[holder],
        main_map=main,
        drift_map=drift,
        facets=facets,
        facet_map=block_diagonal([zero_sum(len(own)) for own in fixed.values()]),
        **_conditions(of_rating, len(rater), data, facets),
        severity_labels=label_table(time=pick(data.times, time), rater=pick(data.raters, rater)),
        facet_labels=label_table(term=levels),
    )


def _conditions(
    of_rating: np.ndarray, severities: int, data: Responses, facets: list[int]
) -> dict[str, Any]:
    facet, sizes = data.facet[data.rating_start], list(map(len, data.facets.values()))
    condition, example = distinct_rows(of_rating, *facet.T[facets])
    members = [indicator(of_rating[example] - (severities == 0), severities)]
    members += [indicator(facet[example, i], sizes[i]) for i in facets]
    return {
        "condition": condition,
        "of_condition": of_rating[example],
        "condition_map": sparse.hstack(members, format="csr"),
    }


def _own(values: Values) -> RaterValues:
    return RaterValues(*(values.get(name, NOTHING) for name in RaterValues._fields))
