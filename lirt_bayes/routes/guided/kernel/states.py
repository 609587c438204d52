"""Traits, locations and likelihoods at given raw variables, without gradients."""

import numpy as np

from lirt_bayes.backend.jit import kernel
from lirt_bayes.items.gpcm_compiled import answer, fit_sites
from lirt_bayes.items.inputs_compiled import INFO, Answers, Probes
from lirt_bayes.routes.guided.kernel.guide import LOG_DENSITY, VALUE, Ratings, condition, place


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
    answers: Answers,
    probes: Probes,
    pointwise: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each row of `raw`, which holds raw traits and then raw deviations, a state of the model.

    Returns each person's log joint density in every state; the traits of every state; and the last
    state's locations and guide information. `pointwise` gets that state's log-likelihood for each
    response; if it is empty, the responses are left out.
    """
    sites, times = fit_sites(alpha, beta, answers.threshold_start, probes), factor.shape[1]
    traits, ratings = condition(sites, mean, factor, offset, spread, data)
    visits, unused = traits.shape[1], np.zeros(len(beta))
    log_density, by_visit = np.zeros((len(raw), len(data.population))), np.zeros(visits)
    trait = np.zeros((len(raw), visits))
    for i in range(len(raw)):
        place(mean, factor, offset, raw[i, :visits], raw[i, visits:], data, traits, ratings)
        by_rating = ratings[LOG_DENSITY]
        if len(pointwise):
            answer(
                alpha, beta, ratings[VALUE], unused[:0], answers, pointwise, unused, unused, unused
            )
            for j in range(len(pointwise)):
                by_rating[answers.response_rating[j]] += pointwise[j]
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
    alpha: np.ndarray, beta: np.ndarray, location: np.ndarray, answers: Answers
) -> np.ndarray:
    """Each response's log-likelihood, given the location of each rating."""
    terms, unused = np.zeros(len(answers.response_rating)), np.zeros(len(beta))
    answer(alpha, beta, location, unused[:0], answers, terms, unused, unused, unused)
    return terms
