"""Traits, locations and likelihoods at given raw variables, without gradients."""

import numpy as np

from lirt_bayes.backend.jit import kernel, routine
from lirt_bayes.backend.tape_compiled import Program
from lirt_bayes.items.answers_compiled import answer
from lirt_bayes.items.inputs_compiled import Answers, Probes
from lirt_bayes.items.sites_compiled import fit_sites
from lirt_bayes.routes.guided.kernel.parts import LOCATION, Places, factorise, new_memory, place


@kernel
def realise(
    alpha: np.ndarray,
    beta: np.ndarray,
    state: tuple,
    offset: np.ndarray,
    raw: np.ndarray,
    data: Places,
    program: Program,
    answers: Answers,
    probes: Probes,
    trait_at: np.ndarray,
    pointwise: np.ndarray,
) -> tuple:
    """For each row of `raw`, a state of the latent variables.

    Returns each person's log joint density, and the traits, in every state. Then come the sum of
    the squared locations over the states, and the last state's array of parts and its
    memory. `pointwise` gets that state's log-likelihood for each response; if it is empty, the
    responses are left out.
    """
    memory, random = new_memory(state, data, program), raw.shape[1] > len(data.raw_at)
    sites = fit_sites(alpha, beta, answers, probes)
    parts = factorise(sites, offset, state[-1], random, data, program, memory)
    log_density, trait = np.zeros((len(raw), len(data.weight))), np.zeros((len(raw), len(trait_at)))
    squares = np.zeros(parts.shape[1])
    for i in range(len(raw)):
        place(raw[i], data, program, memory, parts, log_density[i])
        if len(pointwise):
            add_responses(alpha, beta, parts[LOCATION], data, answers, pointwise, log_density[i])
        for j in range(len(trait_at)):
            trait[i, j] = memory[trait_at[j]]
        for c in range(len(squares)):
            squares[c] += parts[LOCATION, c] ** 2
    return log_density, trait, squares, parts, memory


@routine
def add_responses(
    alpha: np.ndarray,
    beta: np.ndarray,
    location: np.ndarray,
    data: Places,
    answers: Answers,
    pointwise: np.ndarray,
    log_density: np.ndarray,
) -> None:
    """Add each response's log-likelihood to its person's, and leave it in `pointwise`."""
    unused = np.zeros(len(beta))
    answer(alpha, beta, location, unused[:0], answers, pointwise, unused, unused, unused)
    for j in range(len(pointwise)):
        log_density[data.person[answers.response_part[j]]] += pointwise[j]


@kernel
def response_terms(
    alpha: np.ndarray, beta: np.ndarray, location: np.ndarray, answers: Answers
) -> np.ndarray:
    """Each response's log-likelihood, given the location of each part."""
    terms, unused = np.zeros(len(answers.response_part)), np.zeros(len(beta))
    answer(alpha, beta, location, unused[:0], answers, terms, unused, unused, unused)
    return terms
