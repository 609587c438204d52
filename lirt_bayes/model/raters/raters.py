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
from lirt_bayes.model.linear import (
    Matrix,
    averaging,
    balanced,
    block_diagonal,
    components,
    indicator,
    null_basis,
    zero_sum,
)
from lirt_bayes.model.measurement.extremes import FAR_SEVERITY, one_sided, score_range
from lirt_bayes.model.measurement.items import Items
from lirt_bayes.model.raters.graph import (
    ConditionMaps,
    FreeSDs,
    PooledSDs,
    RaterGraph,
    RaterValues,
    Walks,
)
from lirt_bayes.model.raters.layout import facet_position, nests, periods, require_columns
from lirt_bayes.model.raters.links import raters_per_performance, require_linked
from lirt_bayes.model.raters.regression import Regression
from lirt_bayes.model.raters.steps import OwnSteps
from lirt_bayes.model.raters.walks import linked_times, walk_graph, walkers
from lirt_bayes.model.traits.means import Means
from lirt_bayes.spec.models import Spec


@dataclass(frozen=True)
class Raters(Component):
    """There is a severity for each `rater`, or for each at each `time`, which otherwise is -1.

    That is an occasion, or where severity `drifts` a rating time.

    severities    = main_map @ free + drift_map @ free + known
    facet effects = facet_map @ free
    offsets       = condition_map @ (severities, facet effects)

    Ratings with the same severity and facet levels share a `condition`, and `of_condition` has its
    severity. `aside` is -1 or 1 for a severity that is set aside at that infinity, and else 0.
    `facets` has the positions of those with fixed effects. `contrasts` is a basis of values by
    rater that balance, as their log slopes do.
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
    contrasts: Matrix
    steps: OwnSteps
    facet_steps: OwnSteps
    regression: Regression

    def __len__(self) -> int:
        return len(self.rater)

    @property
    def random(self) -> bool:
        return self.spec.rater_keys.random

    @property
    def by_time(self) -> bool:
        return self.spec.rater_keys.by_time

    @property
    def drifts(self) -> bool:
        return self.spec.rater_keys.drifts

    @property
    def varies(self) -> bool:
        """Whether a rater has several severities."""
        return self.by_time or self.drifts

    @cached_property
    def averaging(self) -> Matrix:
        """From severities to each rater's mean."""
        return averaging(self.rater, len(self.data.raters))

    def mean_severity(self, severity: Array) -> Array:
        return Map.of(self.averaging)(severity)

    @cached_property
    def of_rating(self) -> np.ndarray:
        """Each rating's severity."""
        return self.of_condition[self.condition]

    def on(self, data: Responses) -> Self:
        """The same severities, matched to other ratings by the same raters."""
        first = data.rating_start
        period = periods(self.spec, data)
        time = period.code[first]
        own = np.zeros(len(first), int)
        if len(self):
            fitted = pd.MultiIndex.from_arrays([self.rater, self.time])
            own = fitted.get_indexer(pd.MultiIndex.from_arrays([data.rater[first], time]))
        if (own < 0).any():
            response = first[np.argmax(own < 0)]
            raise InputError(
                f"The fit has no severity for rater {data.raters[data.rater[response]]} at time "
                f"{period.labels[period.code[response]]}. Leave those ratings out, or fit them too."
            )
        return replace(self, data=data, **_conditions(own, len(self), data, self.facets))

    def check(self, items: Items, means: Means) -> None:
        self.regression.check()
        if self.data.raters or self.data.facets:
            require_linked(self.spec, self.data, items, means, self.facets)

    def labels(self) -> dict[str, pd.DataFrame]:
        return {
            "severity": self.severity_labels,
            "severity_sd": self.sd_labels if self.random else label_table(0),
            "facet": self.facet_labels,
            "rater_regression": label_table(term=self.regression.terms),
        }

    @cached_property
    def sd_of(self) -> np.ndarray:
        """Each severity's SD. A rater whose severity drifts keeps one."""
        return (
            np.unique(self.rater, return_inverse=True)[1] if self.drifts else np.arange(len(self))
        )

    @property
    def sd_labels(self) -> pd.DataFrame:
        if self.drifts:
            return label_table(rater=pick(self.data.raters, np.unique(self.rater)))
        return self.severity_labels

    def prior_labels(self) -> dict[str, pd.DataFrame]:
        """Of those parameters of the priors that have several values."""
        if not self.drifts:
            return {}
        return {"drift_sd": label_table(rater=pick(self.data.raters, walkers(self.rater)))}

    def walks(self) -> Walks:
        kept = slice(None if self.drifts else 0)
        own = walk_graph(self.spec, self.data, self.rater[kept], self.time[kept])
        return own if self.drifts else own.beside(len(self))

    def graph(
        self, scale: WorkingScale, trait_sd: float, pooled: bool, lean: bool, wide: bool
    ) -> RaterGraph:
        """NUTS pools the raters. MML, which has no priors, takes each as a fixed effect."""
        spec, known = self.spec, self.known / scale.unit + FAR_SEVERITY * self.aside
        ratings = np.bincount(self.condition) @ self.condition_map
        facet = FixedEffect.of(spec, "facet", self.facet_map, ratings[len(self) :])
        if not pooled:
            both, own = sparse.hstack([self.main_map, self.drift_map], "csr"), ratings[: len(self)]
            severity = FixedEffect.of(spec, "severity", both, own, known)
            varying = (np.bincount(self.sd_of, self.aside) == 0) & self.random
            own = np.bincount(self.sd_of, own)
            start = np.full(varying.sum(), trait_sd / 2)
            sd = FreeSDs(
                Free.sd(spec, "severity_sd", start, priors=False, counts=own[varying] / 2),
                Map.choosing(np.where(varying, np.cumsum(varying) - 1, -1)),
            )
            return RaterGraph(facet, severity, None, None if lean else sd, self._maps)
        whole = single = None
        if spec.rater_keys.heavy_tails:
            # One rater may be an outlier, and so may one rater's one occasion.
            whole = indicator(self.rater, len(self.data.raters))
            single = sparse.eye_array(len(self), format="csr")
        regression = self.regression.effect("rater_regression") if wide else None
        by_occasion = self.drift_map[:, : 0 if self.drifts else None]
        sds = sparse.eye_array(len(self.sd_labels) * self.random, format="csr")
        return RaterGraph(
            facet=facet,
            severity=PooledEffect.of(spec, "severity", self.main_map, known, whole, regression),
            drift=PooledEffect.of(spec, "severity_drift", by_occasion, outliers=single),
            sd=PooledSDs(
                Free.of(spec, "log_sd_mean", np.full(int(self.random), np.log(trait_sd / 3))),
                PooledEffect.of(spec, "log_sd", sds),
            ),
            to_conditions=self._maps,
            walks=self.walks() if wide else None,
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
        return {
            "severity": self.aside != 0,
            "severity_sd": np.bincount(self.sd_of, self.aside) != 0,
        }

    def equations(self) -> list[Equation]:
        if not self.data.raters:
            return []
        keys, own = self.spec.rater_keys, "<sub>rt</sub>" if self.by_time else "<sub>r</sub>"
        mean = "m<sub>rd</sub>" if self.drifts else f"m{own}"
        law = f"~ Normal({mean}, s{own}<sup>2</sup>)" if self.random else f"= {mean}"
        sentences = ["Rater r's severity, shared by the items of a rating."]
        if "severity" not in self.spec.known:
            within = f" among those who share a level of {keys.within}" if keys.within else ""
            sentences.append(f"Mean severities sum to zero{within}.")
        if self.random:
            sentences.append("It varies from rating to rating, with the rater's own SD s.")
        if self.drifts:
            sentences.append(
                "Over the rating times d, it follows a random walk with an SD for each rater. MML "
                "leaves it free at each."
            )
        if self.regression:
            sentences.append(f"The raters' values are regressed on {keys.regression}.")
        return [Equation(f"D<sub>ntr</sub> {law}", sentences)]

    def assumptions(self) -> list[str]:
        lines = []
        if self.data.raters:
            lines.append("Higher severity means a harsher rater.")
        sets = len(set(linked_times(self.data)))
        if self.drifts and sets > 1:
            lines.append(
                f"No rescored performance links {'some of ' * (sets < len(self.data.rating_times))}"
                "the rating times, so a drift that all raters share between them is held at 0."
            )
        if within := self.spec.rater_keys.within:
            lines.append(
                f"Raters are compared within each {within}, whose difficulty includes their mean "
                "severity."
            )
        if self.data.raters and self.data.n_times > 1 and not (self.drifts and sets == 1):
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
            severity_sd=Map.choosing(
                np.where(self.random, np.append(self.sd_of, 0)[self.of_condition], -1)
            ),
        )


def has_several_items(data: Responses) -> bool:
    """Whether most ratings do. A rater's variation shows in what a rating's items share."""
    return len(data) > 0 and np.median(np.diff(data.rating_start, append=len(data))) > 1


def rater_defaults(spec: Spec, data: Responses) -> dict[str, Any]:
    if not data.raters:
        return {"severity": "fixed"}
    random = raters_per_performance(data).max() > 1 and has_several_items(data)
    found = {"severity": "random" if random else "fixed", "heavy_tails": True}
    if len(data.rating_times) > 1 and not spec.rater_keys.by_time:
        found["rater_drift"] = True
    if spec.rater_keys.slope and data.max_score.max() > 1:
        found["rater_steps"] = "stretch"
    return found


def rater_design(spec: Spec, data: Responses, random_facets: list[str], set_aside: bool) -> Raters:
    fixed = {name: own for name, own in data.facets.items() if name not in random_facets}
    facets = [list(data.facets).index(name) for name in fixed]
    require_columns(spec, data)
    keys, period, first = spec.rater_keys, periods(spec, data), data.rating_start
    of_rating, example = distinct_rows(data.rater[first], period.code[first] + 1)
    example = first[example] if data.raters else first[:0]
    rater, time = data.rater[example], period.code[example]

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
    nest, is_held = np.full(len(data.raters), -1), ~np.isnan(known)
    nest[present] = np.where(aside, -1, nests(spec, data)[present])
    main = balanced(np.where(is_held, -1, nest), free=set(nest[is_held]))
    drift = sparse.csr_array((len(rater), 0))
    if period.labels:
        within_rater = block_diagonal(
            [
                zero_sum(size)[:, : 0 if stuck else size]
                for size, stuck in zip(np.bincount(holder), aside, strict=True)
            ]
        )
        # Within a set of linked times, a drift that all raters share can be told.
        sets = linked_times(data)[time] if keys.drifts else time
        shared = indicator(sets, len(period.labels)).T @ within_rater
        drift = within_rater @ null_basis(shared.toarray())
    facet_steps = OwnSteps.absent()
    if keys.steps_by:
        by = facet_position(keys.steps_by, data, "steps_by", facets)
        facet_steps = OwnSteps.of(data, by, np.zeros(data.facet[:, by].max() + 1, int))

    levels = (f"{name}[{level}]" for name, own in fixed.items() for level in own)
    return Raters(
        spec=spec,
        data=data,
        rater=rater,
        time=time,
        known=np.nan_to_num(known)[rater],
        aside=aside[holder],
        main_map=indicator(rater, len(data.raters)) @ main,
        drift_map=drift,
        facets=facets,
        facet_map=block_diagonal([balanced(_sets_of_levels(data, i)) for i in facets]),
        **_conditions(of_rating, len(rater), data, facets),
        severity_labels=label_table(
            **{period.name: pick(period.labels, time)}, rater=pick(data.raters, rater)
        ),
        facet_labels=label_table(term=levels),
        contrasts=balanced(nest),
        steps=OwnSteps.of(data, None, nest) if keys.steps == "free" else OwnSteps.absent(),
        facet_steps=facet_steps,
        regression=Regression.of(spec, data, main),
    )


def _sets_of_levels(data: Responses, facet: int) -> np.ndarray:
    """Levels that share no item, even by a chain, cannot be compared: their items differ too."""
    level, size = data.facet[:, facet], len(list(data.facets.values())[facet])
    pairs = distinct_rows(level, data.item)[1]
    sets = np.pad(components(level[pairs], data.item[pairs]), (0, size - level.max() - 1))
    used = np.bincount(level, minlength=size) > 0
    return np.where(used, sets, sets[level[0]])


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
