"""Severity over the times at which ratings were made."""

import numpy as np
from scipy import sparse

from lirt_bayes.backend.arrays import Map
from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.model.free import Free, Role
from lirt_bayes.model.linear import Matrix, averaging, block_diagonal, components, indicator
from lirt_bayes.model.raters.graph import Walks
from lirt_bayes.model.transforms import ByPosteriorSD
from lirt_bayes.spec.models import Spec

_START = np.log(0.3)


def linked_times(data: Responses) -> np.ndarray:
    """Numbers the sets of rating times that rescored responses join."""
    if data.rating_time is None:
        return np.zeros(0, int)
    present, time = np.unique(data.rating_time, return_inverse=True)
    found = np.zeros(len(data.rating_times), int)
    found[present] = components(time, distinct_rows(data.visit, *data.facet.T, data.item)[0])
    return found


def walkers(rater: np.ndarray) -> np.ndarray:
    """Those with several severities, given the rater of each."""
    return np.flatnonzero(np.bincount(rater) > 1)


def walk_graph(spec: Spec, data: Responses, rater: np.ndarray, time: np.ndarray) -> Walks:
    """For the severities of these raters at these rating times. There may be none."""
    clock, linked = data.rating_time_values, linked_times(data)[time]
    clock = clock / (np.ptp(clock) or 1) if len(time) else clock
    own = [_moves(clock[time[rater == one]]) for one in np.unique(rater)]
    present, place = np.unique(time, return_inverse=True)
    is_shared = len(np.unique(linked)) < len(present)
    shared = _moves(clock[present])[place][:, : None if is_shared else 0]
    moves = sparse.hstack([block_diagonal(own), shared], format="csr")
    counts = [block.shape[1] for block in (*own, shared) if block.shape[1]]
    members, sets = (
        indicator(rater, len(data.raters)),
        indicator(linked, linked.max(initial=-1) + 1),
    )
    means = averaging(rater, len(data.raters))
    overlap = (sets.T @ sets - (sets.T @ members) @ (means @ sets)).toarray()
    return Walks(
        sds=(
            Free.of(spec, "drift_sd", np.full(len(walkers(rater)), _START)),
            Free.of(spec, "shared_drift_sd", np.full(int(is_shared), _START)),
        ),
        free=Free("drift", np.zeros(moves.shape[1]), Role.POOLED),
        sd_of_move=Map.choosing(np.arange(len(counts)).repeat(counts)),
        transform=ByPosteriorSD.of(np.zeros(moves.shape[1])),
        to_levels=Map.of(moves),
        by_rater=(Map.of(means), Map.of(members)),
        unlinked=(Map.of(sets.T), Map.of(_inverse(overlap)), Map.of(sets)),
        moves=moves,
        members=members,
    )


def _inverse(matrix: np.ndarray) -> np.ndarray:
    """In the directions that it does not annul."""
    sizes, axes = np.linalg.eigh(matrix)
    kept = sizes > 1e-8
    return axes[:, kept] / sizes[kept] @ axes[:, kept].T


def _moves(times: np.ndarray) -> Matrix:
    """From independent standard normal moves to a Brownian motion at these rising times.

    The first move is from end to end, and each later one lifts the middle of what is still
    straight. The data bear on these almost apart, which is not so for successive steps.
    """
    columns, spans = [], [(0, len(times) - 1)]
    if len(times) > 1:
        columns.append((times - times[0]) / np.sqrt(np.ptp(times)))
    for first, last in spans:
        if last - first > 1:
            middle = (first + last) // 2
            a, b, c = times[[first, middle, last]]
            height = np.sqrt((b - a) * (c - b) / (c - a))
            columns.append(np.interp(times, [a, b, c], [0, height, 0]))
            spans += [(first, middle), (middle, last)]
    return sparse.csr_array(np.reshape(columns, (len(columns), len(times))).T)
