"""Between the tapes, which hold a person's latent variables, and the responses.

A part's likelihood is fitted at three *probes* around a fixed anchor, and parts with the same
answers and anchor share that fit, their *site*. Where a part is a whole rating with a random
deviation, that is integrated out here before the tape, and placed after it:

    L = node - offset + spread * z,    z = its conditional mean + its conditional SD * raw
"""

from typing import NamedTuple

import numpy as np

from lirt_bayes.backend.arrays import Floats, Indices
from lirt_bayes.backend.jit import log, loop, routine, span
from lirt_bayes.backend.tape_compiled import Program, run, run_back
from lirt_bayes.items.inputs_compiled import INFO, PULL


class Places(NamedTuple):
    """From `person` to `location_at` by part, and from `density_at` on by person.

    A part's pull and info are its site's times its `scale`, plus its `more_pull` and `more_info`.
    These are empty where the sites are used as they are.
    """

    loading: Floats
    person: Indices
    condition: Indices
    rater_condition: Indices
    site: Indices
    scale: Floats
    more_pull: Floats
    more_info: Floats
    pull_at: Indices
    info_at: Indices
    location_at: Indices
    raw_at: Indices
    density_at: Indices
    constant: Floats
    floor_code: Indices
    weight: Floats


# Rows of the array of parts, after `PULL` and `INFO`. Those from SPREAD on are for deviations.
OFFSET, LOCATION, WEIGHT, SPREAD, ROOT, LOG_ROOT, CENTRE, STANDARD, ROWS = range(2, 11)


@routine
def new_memory(state: tuple, data: Places, program: Program) -> np.ndarray:
    memory, at = np.zeros(np.int64(program.size[0])), 2
    memory[1] = 1.0
    for values in (*state, data.loading):
        for i in range(len(values)):
            memory[at + i] = values[i]
        at += len(values)
    return memory


@routine
def factorise(
    sites: np.ndarray,
    offset: np.ndarray,
    spread: np.ndarray,
    random: bool,
    data: Places,
    program: Program,
    memory: np.ndarray,
) -> np.ndarray:
    """Everything that does not depend on the raw variables. Returns the array of parts."""
    parts = np.empty((ROWS if random else SPREAD, len(data.site)))
    pull, info, below = parts[PULL], parts[INFO], parts[OFFSET]
    for c in range(len(pull)):
        pull[c], info[c] = sites[data.site[c], PULL], sites[data.site[c], INFO]
        below[c] = offset[data.condition[c]]
    for c in range(len(data.scale)):
        pull[c] = pull[c] * data.scale[c] + data.more_pull[c]
        info[c] = info[c] * data.scale[c] + data.more_info[c]
    if random:
        sd, root, log_root = parts[SPREAD], parts[ROOT], parts[LOG_ROOT]
        for c in range(len(sd)):
            sd[c] = spread[data.rater_condition[c]]
        for c in range(len(sd)):
            root[c] = 1 / np.sqrt(1 + sd[c] ** 2 * info[c])
            log_root[c] = log(root[c])
    for c in range(len(pull)):
        share = parts[ROOT, c] ** 2 if random else 1.0
        memory[data.pull_at[c]] += share * (pull[c] + info[c] * below[c])
        memory[data.info_at[c]] += share * info[c]
    run(program, memory, np.int64(0))
    return parts


@loop
def place(
    raw: np.ndarray,
    data: Places,
    program: Program,
    memory: np.ndarray,
    parts: np.ndarray,
    log_density: np.ndarray,
) -> None:
    """Turn raw variables into locations, and give each person's log density of them."""
    for j in range(len(data.raw_at)):
        memory[data.raw_at[j]] = raw[j]
    run(program, memory, np.int64(1))
    for n in range(len(log_density)):
        log_density[n] = memory[data.density_at[n]] + data.constant[n]
    location, below, own = parts[LOCATION], parts[OFFSET], raw[len(data.raw_at) :]
    for c in range(len(location)):
        location[c] = memory[data.location_at[c]] - below[c]
    if len(own):
        pull, info, sd, root = parts[PULL], parts[INFO], parts[SPREAD], parts[ROOT]
        centre, standard, log_root = parts[CENTRE], parts[STANDARD], parts[LOG_ROOT]
        for c in range(len(own)):
            centre[c] = location[c]
            standard[c] = root[c] * (own[c] + sd[c] * root[c] * (pull[c] - info[c] * centre[c]))
            location[c] = centre[c] + sd[c] * standard[c]
        for c in range(len(own)):
            log_density[data.person[c]] += log_root[c] - 0.5 * standard[c] ** 2


@loop
def pull_placing(
    weight: np.ndarray,
    data: Places,
    program: Program,
    memory: np.ndarray,
    parts: np.ndarray,
    d_memory: np.ndarray,
    d_parts: np.ndarray,
    d_raw: np.ndarray,
) -> None:
    """`place` in reverse, for persons of this weight. It uses up the gradient by location."""
    d_location, d_below = d_parts[LOCATION], d_parts[OFFSET]
    if len(parts) > SPREAD:
        _pull_deviations(parts, d_parts, d_raw[len(data.raw_at) :])
    for c in range(len(d_location)):
        d_memory[data.location_at[c]] += d_location[c]
    for c in range(len(d_location)):
        d_below[c] -= d_location[c]
        d_location[c] = 0.0
    for n in range(len(weight)):
        d_memory[data.density_at[n]] += weight[n]
    run_back(program, memory, d_memory, np.int64(1))


@loop
def _pull_deviations(parts: np.ndarray, d_parts: np.ndarray, d_raw: np.ndarray) -> None:
    """Leaves the gradient by centre in the place of that by location."""
    for c in span(0, len(d_raw)):
        info, sd, centre = parts[INFO, c], parts[SPREAD, c], parts[CENTRE, c]
        standard, share, weight = parts[STANDARD, c], parts[ROOT, c] ** 2, parts[WEIGHT, c]
        excess, d_location = parts[PULL, c] - info * centre, d_parts[LOCATION, c]
        d_standard = d_location * sd - weight * standard
        d_pull = d_standard * sd * share
        # By sd^2 * info, which enters through the root alone.
        d_product = -0.5 * share * (d_standard * standard + d_pull * excess + weight)
        d_parts[PULL, c] += d_pull
        d_parts[INFO, c] += d_product * sd**2 - d_pull * centre
        d_parts[SPREAD, c] += (
            d_location * standard + d_standard * share * excess + 2 * d_product * sd * info
        )
        d_parts[LOCATION, c] = d_location - d_pull * info
        d_raw[c] = d_standard * parts[ROOT, c]


@loop
def pull_factorising(
    data: Places,
    program: Program,
    memory: np.ndarray,
    parts: np.ndarray,
    d_memory: np.ndarray,
    d_parts: np.ndarray,
    d_sites: np.ndarray,
    d_offset: np.ndarray,
    d_spread: np.ndarray,
) -> None:
    """`factorise` in reverse."""
    run_back(program, memory, d_memory, np.int64(0))
    random = len(parts) > SPREAD
    for c in span(0, parts.shape[1]):
        info, share = parts[INFO, c], parts[ROOT, c] ** 2 if random else 1.0
        d_pull = d_memory[data.pull_at[c]] * share
        d_info = d_memory[data.info_at[c]] * share + d_pull * parts[OFFSET, c]
        d_offset[data.condition[c]] += d_pull * info + d_parts[OFFSET, c]
        if random:
            sd, d_product = parts[SPREAD, c], -share * (d_pull * parts[PULL, c] + d_info * info)
            d_spread[data.rater_condition[c]] += d_parts[SPREAD, c] + 2 * d_product * sd * info
            d_pull += d_parts[PULL, c]
            d_info += d_parts[INFO, c] + d_product * sd**2
        scale = data.scale[c] if len(data.scale) else 1.0
        d_sites[data.site[c], PULL] += scale * d_pull
        d_sites[data.site[c], INFO] += scale * d_info
