"""Ratings as the raters' profiles take them, with the items and the population held as fitted."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lirt_bayes.backend.arrays import floats
from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.items.inputs_compiled import Answers
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design
from lirt_bayes.model.linear import starts
from lirt_bayes.model.raters.styles import Readings, Styles
from lirt_bayes.model.terms.columns import Kind
from lirt_bayes.routes.guided.kernel.states import response_terms
from lirt_bayes.routes.guided.layout import answers_at, response_order


@dataclass(frozen=True)
class Ratings:
    """A rating's `performance` is normal with this `mean`, less its facets, and `variance`.

    `drift` is how far the fit has its rater's severity from that rater's mean at the time. The
    responses follow the `readings`, and lie a further `offset` below their rating's location.
    """

    data: Responses
    values: Values
    performance: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    drift: np.ndarray
    readings: Readings
    answers: Answers
    # In the answers' order.
    rating: np.ndarray
    offset: np.ndarray
    counted: np.ndarray

    @classmethod
    def of(cls, design: Design, values: Values, data: Responses | None = None) -> Self:
        """The design's own, or other `data` on its items and facets, by any raters."""
        items, trait, raters, terms = design.items, design.trait, design.raters, design.terms
        variance = _of_performances(design, values)
        if data is None:
            data, parts, counted = design.data, design.parts, design.informative
            offset = (
                design.below_trait(values) - raters.offset(values)[raters.condition][parts.rating]
            )
            offset, severity = offset[parts.of_response], values["severity"]
            drift = (severity - raters.mean_severity(severity)[raters.rater])[raters.of_rating]
            clusters = (terms.in_trait(values) + np.zeros(data.seen.size))[data.rating_visit]
        else:
            items = items.on(data)
            trait = trait.on(trait.spec, data, trait.means.coding.fitted, trait.location_is_known)
            counted, offset = ~items.idle[items.of_response], np.zeros(len(data))
            drift = clusters = np.zeros(len(data.rating_start))
            variance += sum(terms.cluster_variances(values).values())
        lead = data.rating_start
        person, time = data.person[lead], data.time[lead]
        mean = trait.mean(values)[trait.means.population[person], time] + clusters
        first = starts(np.array([len(list(design.data.facets.values())[i]) for i in raters.facets]))
        for facet, start in zip(raters.facets, first, strict=False):
            mean = mean - values["facet"][start + data.facet[lead, facet]]
        keys = raters.spec.rater_keys._replace(slope=True, steps="stretch")
        readings = Styles(items, raters).readings_for(items.of_response, keys)
        order = response_order(readings)
        return cls(
            data=data,
            values=values,
            performance=distinct_rows(data.rating_visit, *data.facet[lead].T)[0],
            mean=mean,
            variance=trait.total_sd(values)[trait.covariance.group[person], time] ** 2 + variance,
            drift=drift,
            readings=readings,
            answers=answers_at(readings, np.argsort(order)),
            rating=data.rating[order],
            offset=offset[order],
            counted=1.0 * counted[order],
        )

    @property
    def rater(self) -> np.ndarray:
        return self.data.rater[self.data.rating_start]

    def log_likelihood(
        self, location: np.ndarray, slope: np.ndarray, stretch: np.ndarray
    ) -> np.ndarray:
        """At node x rating locations, given each rater's slope and stretch."""
        styles = {"rater_slope": slope, "rater_stretch": stretch}
        alpha, beta = map(floats, self.readings.parameters(self.values | styles))
        terms = (
            response_terms(alpha, beta, row.take(self.rating) - self.offset, self.answers)
            for row in location
        )
        return np.array([np.bincount(self.rating, own * self.counted) for own in terms])


def _of_performances(design: Design, values: Values) -> float:
    """The variance of the person's own terms that all raters and items of a performance share."""
    terms, apart = design.terms, {Kind.ITEM, Kind.TESTLET, Kind.RATER}
    rows = zip(terms.crossings, terms.first_sd, strict=True)
    shared = [row for own, row in rows if own.is_personal and not own.kinds & apart]
    return float(np.sum(terms.own(values).sd[shared] ** 2))
