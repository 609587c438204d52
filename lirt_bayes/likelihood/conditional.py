"""Traits, locations and likelihoods at given raw variables, without gradients."""

import numpy as np

from lirt_bayes.likelihood.gpcm import intercepts
from lirt_bayes.likelihood.jit import kernel
from lirt_bayes.likelihood.ratings import (
    INFO,
    LOG_DENSITY,
    VALUE,
    Ratings,
    answer,
    condition,
    place,
)


@kernel
def realise(
    alpha: np.ndarray,
    beta: np.ndarray,
    mean: np.ndarray,
    factor: np.ndarray,
    offset: np.ndarray,
    spread: np.ndarray,
    raw: np.ndarray,
    data: Ratings,
    pointwise: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each row of `raw`, which holds raw traits and then raw deviations, a state of the model.

    Returns each person's log joint density in every state, less its constant; the traits of
    every state; and the last state's locations and guide information. `pointwise` gets that state's
    log-likelihood for each response; if it is empty, the responses are left out.
    """
    eta, times = intercepts(alpha, beta, data.threshold_start), factor.shape[1]
    traits, ratings = condition(alpha, eta, mean, factor, offset, spread, data)
    visits, unused = traits.shape[1], np.zeros(len(eta))
    log_density, by_visit = np.zeros((len(raw), len(data.population))), np.zeros(visits)
    trait = np.zeros((len(raw), visits))
    for i in range(len(raw)):
        place(mean, factor, offset, raw[i, :visits], raw[i, visits:], data, traits, ratings)
        by_rating = ratings[LOG_DENSITY]
        if len(pointwise):
            answer(alpha, eta, ratings[VALUE], data, pointwise, unused, unused, unused)
            for j in range(len(pointwise)):
                by_rating[data.response_rating[j]] += pointwise[j]
        for j in range(visits):
            by_visit[j], trait[i, j] = traits[LOG_DENSITY, j], traits[VALUE, j]
        for c in range(len(by_rating)):
            by_visit[data.rating_visit[c]] += by_rating[c]
        for n in range(len(data.population)):
            for t in range(times):
                log_density[i, n] += by_visit[n * times + t]
    return log_density, trait, ratings[VALUE], ratings[INFO]


@kernel
def response_terms(
    alpha: np.ndarray, beta: np.ndarray, location: np.ndarray, data: Ratings
) -> np.ndarray:
    """Each response's log-likelihood, given the location of each rating."""
    eta, terms = intercepts(alpha, beta, data.threshold_start), np.zeros(len(data.response_rating))
    unused = np.zeros(len(eta))
    answer(alpha, eta, location, data, terms, unused, unused, unused)
    return terms
