"""The marginal log-likelihood by importance sampling from the guide, with its exact gradient.

The points are fixed raw variables, and the guide follows the parameters. So the estimate is a
smooth function of them, and its gradient is the weighted mean of the joint density's.
"""

import numpy as np

from lirt_bayes.backend.arrays import Floats
from lirt_bayes.backend.jit import exp, kernel, loop
from lirt_bayes.backend.tape_compiled import Program
from lirt_bayes.items.answers_compiled import answer
from lirt_bayes.items.floor_compiled import with_floor_class
from lirt_bayes.items.inputs_compiled import Answers, Probes
from lirt_bayes.items.sites_compiled import fit_sites, pull_sites
from lirt_bayes.routes.guided.kernel.density import split_like, weigh_parts
from lirt_bayes.routes.guided.kernel.parts import (
    LOCATION,
    SPREAD,
    WEIGHT,
    Places,
    factorise,
    new_memory,
    place,
    pull_factorising,
    pull_placing,
)
from lirt_bayes.routes.guided.kernel.proposal import Points, add_by_owner, point
from lirt_bayes.routes.guided.kernel.states import add_responses


@kernel
def importance_log_likelihood(
    alpha: Floats,
    beta: Floats,
    mean: Floats,
    sd: Floats,
    partial: Floats,
    random_sd: Floats,
    random_partial: Floats,
    term_sd: Floats,
    spread: Floats,
    offset: Floats,
    floor_share: Floats,
    data: Places,
    program: Program,
    answers: Answers,
    probes: Probes,
    points: Points,
    gradient: bool,
) -> tuple:
    """A `Kernel` whose units are the persons."""
    state = mean, sd, partial, random_sd, random_partial, term_sd, spread
    memory, raw = new_memory(state, data, program), np.zeros(len(points.owner))
    sites = fit_sites(alpha, beta, answers, probes)
    parts = factorise(sites, offset, spread, len(raw) > len(data.raw_at), data, program, memory)
    log_step = np.zeros(len(raw))
    persons, pointwise = len(data.weight), np.zeros(len(answers.response_part))
    weights, by_person = np.zeros((np.int64(points.size[0]), persons)), np.zeros(persons)
    for i in range(len(weights)):
        point(points, i, raw, log_step)
        place(raw, data, program, memory, parts, weights[i])
        add_responses(alpha, beta, parts[LOCATION], data, answers, pointwise, weights[i])
        add_by_owner(points, log_step, weights[i])
    mass, counted, d_share = np.zeros(persons), data.weight, np.zeros(len(floor_share))
    _average(weights, by_person, mass)
    if len(floor_share):
        counted = np.zeros(persons)
        with_floor_class(floor_share, data.floor_code, data.weight, by_person, counted, d_share)
    total = 0.0
    for n in range(persons):
        total += data.weight[n] * by_person[n]
        mass[n] = counted[n] / mass[n]

    d_alpha, d_beta, d_raw = np.zeros(len(alpha)), np.zeros(len(beta)), np.zeros(len(raw))
    d_memory, d_parts = np.zeros(len(memory)), np.zeros((SPREAD + 1, parts.shape[1]))
    d_state, d_offset = split_like(state, d_memory), np.zeros(len(offset))
    if gradient:
        unused, d_sites = np.zeros(persons), np.zeros((len(sites), 2))
        for i in range(len(weights)):
            point(points, i, raw, log_step)
            place(raw, data, program, memory, parts, unused)
            for n in range(persons):
                weights[i, n] *= mass[n]
            weigh_parts(weights[i], data, parts)
            answer(
                alpha, beta, parts[LOCATION], parts[WEIGHT], answers, pointwise[:0],
                d_alpha, d_beta, d_parts[LOCATION],
            )  # fmt: skip
            pull_placing(weights[i], data, program, memory, parts, d_memory, d_parts, d_raw)
        pull_factorising(
            data, program, memory, parts, d_memory, d_parts, d_sites, d_offset, d_state[-1]
        )
        pull_sites(alpha, beta, answers, probes, d_sites, d_alpha, d_beta)
    return (total, by_person, d_alpha, d_beta, *d_state, d_offset, d_share)


@loop
def _average(weights: np.ndarray, by_person: np.ndarray, mass: np.ndarray) -> None:
    """From log weights to weights that sum to `mass`. Fills in the logs of their means."""
    for n in range(len(mass)):
        by_person[n] = weights[0, n]
    for i in range(len(weights)):
        for n in range(len(mass)):
            by_person[n] = max(by_person[n], weights[i, n])
    for i in range(len(weights)):
        for n in range(len(mass)):
            # `exp` would hide a NaN, which must reach the total.
            weights[i, n] = exp(weights[i, n] - by_person[n]) + 0 * weights[i, n]
            mass[n] += weights[i, n]
    for n in range(len(mass)):
        by_person[n] += np.log(mass[n] / len(weights))
