"""The joint log density of responses and raw latent variables, with its gradient."""

import numpy as np

from lirt_bayes.backend.arrays import Floats
from lirt_bayes.backend.jit import kernel, loop, routine
from lirt_bayes.backend.tape_compiled import Program
from lirt_bayes.items.answers_compiled import answer
from lirt_bayes.items.floor_compiled import with_floor_class
from lirt_bayes.items.forms_compiled import answer_forms
from lirt_bayes.items.inputs_compiled import Answers, Forms, Probes
from lirt_bayes.items.sites_compiled import fit_sites, pull_sites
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
from lirt_bayes.routes.guided.kernel.states import add_responses


@kernel
def joint_log_density(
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
    raw: Floats,
    data: Places,
    program: Program,
    answers: Answers,
    probes: Probes,
    forms: Forms,
    others: Answers,
) -> tuple:
    """A `Kernel` whose units are the persons. Their own terms come from `states.realise`.

    The `forms` and the `others` divide the `answers` between them.
    """
    state = mean, sd, partial, random_sd, random_partial, term_sd, spread
    memory = new_memory(state, data, program)
    sites = fit_sites(alpha, beta, answers, probes)
    parts = factorise(sites, offset, spread, len(raw) > len(data.raw_at), data, program, memory)
    log_density, nothing = np.zeros(len(data.weight)), np.zeros(0)
    place(raw, data, program, memory, parts, log_density)

    d_alpha, d_beta, d_raw = np.zeros(len(alpha)), np.zeros(len(beta)), np.zeros(len(raw))
    d_memory, d_parts = np.zeros(len(memory)), np.zeros((SPREAD + 1, parts.shape[1]))
    counted, d_share = data.weight, np.zeros(len(floor_share))
    if len(floor_share):
        own, counted = np.zeros(len(counted)), np.zeros(len(counted))
        pointwise = np.zeros(len(answers.response_part))
        add_responses(alpha, beta, parts[LOCATION], data, answers, pointwise, own)
        with_floor_class(floor_share, data.floor_code, data.weight, own, counted, d_share)
        for n in range(len(own)):
            log_density[n] += own[n]
    weigh_parts(counted, data, parts)
    total = answer(
        alpha, beta, parts[LOCATION], parts[WEIGHT], others, nothing,
        d_alpha, d_beta, d_parts[LOCATION],
    )  # fmt: skip
    total += answer_forms(
        alpha, beta, parts[LOCATION], parts[WEIGHT], answers, forms,
        d_alpha, d_beta, d_parts[LOCATION],
    )  # fmt: skip
    if len(floor_share):
        # The responses are in `log_density` already, and only they are counted in part.
        total = 0.0
        weigh_parts(data.weight, data, parts)
    for n in range(len(log_density)):
        total += data.weight[n] * log_density[n]
    pull_placing(data.weight, data, program, memory, parts, d_memory, d_parts, d_raw)
    for j in range(len(data.raw_at)):
        d_raw[j] = d_memory[data.raw_at[j]]

    d_state, d_offset = split_like(state, d_memory), np.zeros(len(offset))
    d_sites = np.zeros((len(sites), 2))
    pull_factorising(
        data, program, memory, parts, d_memory, d_parts, d_sites, d_offset, d_state[-1]
    )
    pull_sites(alpha, beta, answers, probes, d_sites, d_alpha, d_beta)
    return (total, nothing, d_alpha, d_beta, *d_state, d_offset, d_share, d_raw)


@loop
def weigh_parts(weight: np.ndarray, data: Places, parts: np.ndarray) -> None:
    for c in range(parts.shape[1]):
        parts[WEIGHT, c] = weight[data.person[c]]


@routine
def split_like(state: tuple, memory: np.ndarray) -> tuple:
    """The places that `new_memory` gave the state's arrays."""
    at = np.full(len(state) + 1, 2)
    for i in range(len(state)):
        at[i + 1] = at[i] + len(state[i])
    return (
        memory[at[0] : at[1]], memory[at[1] : at[2]], memory[at[2] : at[3]], memory[at[3] : at[4]],
        memory[at[4] : at[5]], memory[at[5] : at[6]], memory[at[6] : at[7]],
    )  # fmt: skip
