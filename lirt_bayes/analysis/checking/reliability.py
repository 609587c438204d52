"""How much of the trait's variance the responses recover."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import fft, sparse
from scipy.special import softmax

from lirt_bayes.analysis.checking.residuals import Residuals
from lirt_bayes.data.responses import Responses
from lirt_bayes.model.component import Values, one_draw, repeated
from lirt_bayes.model.design import Design, for_persons
from lirt_bayes.results.fit import Fit
from lirt_bayes.routes.guided.integral import ByImportance

_NODES, _REACH = 256, 6
# Ratings x draws. Larger data are sampled, and need no more than one set of parameters.
_MOST_WORK = 20_000


def reliability(fit: Fit, found: Residuals) -> pd.DataFrame:
    data, design = fit.data, fit.design
    ratings = len(data.rating_start)
    # Evenly spread numbers leave out about those who are in a floor class.
    outside = np.arange(data.n_persons) * 0.618034 % 1 >= found.in_class
    chosen = outside & (np.random.default_rng(0).random(data.n_persons) < _MOST_WORK / ratings)
    if not chosen.all():
        design = for_persons(design, data.select_persons(chosen))
    count = min(_MOST_WORK // ratings, 64) if fit.method == "nuts" else 0
    draws = fit.draws(count) if count > 3 else repeated(fit.estimates(), 1)
    moments = _by_importance(design, draws) if design.has_effects else _by_quadrature(design, draws)
    means, variances = map(np.array, zip(*moments, strict=True))
    own = _recovered(design.data, means, variances.mean(0))
    visits = data.first_ratings[outside[np.nonzero(data.seen)[0]]]
    model = _recovered(
        data if outside.all() else data.select_persons(outside), found.trait[:, visits], 0.0
    )
    table = model[["n_persons"]].assign(
        reliability=own.reliability, rms_error=own.rms_error, model_reliability=model.reliability
    )
    return table.rename(index=dict(enumerate(data.times))).rename_axis("time").reset_index()


def _recovered(data: Responses, draws: np.ndarray, further: np.ndarray | float) -> pd.DataFrame:
    """By occasion, from draws for each visit, and any error variance that those leave out."""
    # The origin moves from draw to draw, and takes all persons along.
    draws = draws - draws.mean(1, keepdims=True)
    between = draws.var(0, ddof=1) if len(draws) > 1 else 0.0
    visits = pd.DataFrame({"mean": draws.mean(0), "between": between, "error": between + further})
    by_time = visits.groupby(np.nonzero(data.seen)[1])
    # The mean of a few draws varies a little more than the posterior mean does.
    true = (by_time["mean"].var() - by_time["between"].mean() / len(draws)).clip(lower=0)
    table, error = by_time.size().to_frame("n_persons"), by_time.error.mean()
    return table.assign(reliability=true / (true + error), rms_error=error**0.5)


def _by_quadrature(design: Design, draws: Values) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    return (_one_occasion(design, one_draw(draws, i)) for i in range(len(draws["threshold"])))


def _by_importance(design: Design, draws: Values) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The same with terms. Each visit becomes a person, with a trait and effects of its own."""
    data = design.data
    person, time = np.nonzero(data.seen)
    visits = replace(
        data,
        person=np.searchsorted(np.flatnonzero(data.seen), data.visit).astype(np.int32),
        **data.about(person),
    )
    alone = for_persons(design, visits)
    # Their raters alone would make other panels of them.
    same = [
        replace(term, data=visits, columns=[c.owned_by(visits, person) for c in term.columns])
        for term in design.terms.crossings
    ]
    alone = replace(alone, terms=replace(alone.terms, crossings=same))
    draws = one_draw(draws, np.arange(len(draws["threshold"]))[::4])
    source, rng = ByImportance(alone, draws), np.random.default_rng(0)
    for values in source.spread_out(source.count):
        centre, sd = _whole_population(design, values)
        state = alone.state(values)
        # Every population and covariance group gets that of the occasion.
        first = np.argmax(time == np.arange(data.n_times)[:, None], axis=1)
        mean, sd = (
            np.resize(centre[first], state.mean.shape),
            np.resize(sd[first], state.covariance.sd.shape),
        )
        apart = state.covariance._replace(sd=sd, random_sd=0 * state.covariance.random_sd)
        offset = np.zeros(len(state.offset))
        offset[alone.parts.condition] = alone.below_trait(values)
        *_, traits, weights = source.weighed(
            state._replace(mean=mean, covariance=apart, offset=offset), 64, rng
        )
        own = traits[:, np.arange(len(time)), time]
        estimate = np.average(own, 0, weights)
        yield estimate, np.average((own - estimate) ** 2, 0, weights)


def _whole_population(design: Design, values: Values) -> tuple[np.ndarray, np.ndarray]:
    """By visit, the mean and SD of all traits at its occasion."""
    person, time = np.nonzero(design.data.seen)
    clusters = (design.terms.in_trait(values) + np.zeros(design.data.seen.size))[
        design.data.seen.ravel()
    ]
    mean = design.trait.mean(values)[design.means.population[person], time] + clusters
    by_time = pd.Series(mean).groupby(time)
    within = (design.trait.factor(values) ** 2).sum(-1)[design.covariance.group[person], time]
    variance = by_time.transform("var", ddof=0) + pd.Series(within).groupby(time).transform("mean")
    return by_time.transform("mean").to_numpy(), np.sqrt(variance.to_numpy())


def _one_occasion(design: Design, values: Values) -> tuple[np.ndarray, np.ndarray]:
    """Each visit's posterior mean and variance, given its responses and no group or covariate."""
    data, condition = design.data, design.raters.condition
    centre, sd = _whole_population(design, values)
    trait = centre[:, None] + sd[:, None] * np.linspace(-_REACH, _REACH, _NODES // 2)

    offset, spread = (
        design.raters.offset(values)[condition],
        design.raters.spread(values)[condition],
    )
    usual = np.quantile(offset, [0.98, 0.02], method="nearest").clip(-np.ptp(trait), np.ptp(trait))
    places = np.linspace(trait.min() - usual[0], trait.max() - usual[1], _NODES)
    table = _rating_log_likelihood(design, values, places, spread)
    visit = np.searchsorted(np.flatnonzero(data.seen), data.rating_visit)
    place = (trait[visit] - offset[:, None] - places[0]) / (places[1] - places[0])
    place = place.clip(0, _NODES - 1.000001)
    below = place.astype(int)
    low, high = (np.take_along_axis(table, below + k, 1) for k in (0, 1))
    total = np.add.reduceat(low + (place - below) * (high - low), data.first_ratings)
    posterior = softmax(total - 0.5 * np.linspace(-_REACH, _REACH, _NODES // 2) ** 2, 1)
    estimate = (posterior * trait).sum(1)
    return estimate, (posterior * (trait - estimate[:, None]) ** 2).sum(1)


def _rating_log_likelihood(
    design: Design, values: Values, places: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    """At evenly spaced locations, with the rater's deviation integrated out."""
    data, size = design.data, len(design.bank.max_score)
    chance = design.bank.curves(values).probabilities(np.arange(size)[:, None], places)
    answer = data.score * size + design.bank.of_response
    members = sparse.csr_array(
        (np.ones(len(data)), answer, np.append(data.rating_start, len(data))),
        (len(data.rating_start), len(chance) * size),
    )
    table = members @ np.log(chance.reshape(-1, len(places)) + 1e-300)
    if not design.raters.random:
        return table
    # Averaging over a normal deviation damps each cosine of the likelihood.
    frequency = np.pi * np.arange(len(places)) / (len(places) * (places[1] - places[0]))
    cosines = fft.dct(softmax(table, 1)) * np.exp(-0.5 * np.outer(spread, frequency) ** 2)
    return np.log(fft.idct(cosines).clip(1e-14))
