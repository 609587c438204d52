"""The marginal log-likelihood with its gradient, from a backward pass over each bundle."""

import numpy as np

from lirt_bayes.likelihood.between import read, spread
from lirt_bayes.likelihood.gpcm import dot, intercepts, normalise, pull_intercepts, workspace
from lirt_bayes.likelihood.jit import inline, kernel, routine, span
from lirt_bayes.likelihood.marginal import (
    Chain,
    Patterns,
    Tables,
    add_to,
    new_chain,
    propagate,
    run_forward,
    tabulate,
)


@kernel
def marginal_log_likelihood(
    alpha: np.ndarray,
    beta: np.ndarray,
    location: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    rho: np.ndarray,
    data: Patterns,
    pointwise: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The log-likelihood, and its gradient by each parameter argument.

    If `pointwise` has a place for each pattern, it is filled in and the gradient is not.
    """
    times, nodes = len(rho) + 1, len(data.grid)
    eta = intercepts(alpha, beta, data.threshold_start)
    tables = tabulate(alpha, eta, location, scale, shift, rho, data)
    chain = new_chain(data, times)
    d_alpha, d_eta, d_rho = np.zeros(len(alpha)), np.zeros(len(eta)), np.zeros(len(rho))
    d_location, d_scale = np.zeros(len(location)), np.zeros(len(scale))
    d_shift = np.zeros(len(shift))
    occupancy = np.zeros(tables.normaliser.shape)
    moments = np.zeros((len(data.row_form), 2))
    work = np.zeros((4, nodes))

    total = 0.0
    for bundle in range(len(data.bundle_start) - 1):
        first, depth = np.int64(data.bundle_start[bundle]), np.int64(data.bundle_depth[bundle])
        at = data.bundle_population[bundle] * times
        counts = data.pattern_count[first : data.bundle_start[bundle + 1]]
        own, d_own = shift[at : at + depth], d_shift[at : at + depth]
        shared = run_forward(bundle, own, rho, tables, data, chain)
        for i in range(len(counts)):
            value = shared + chain.log_peak[depth - 1 + i] + np.log(chain.norm[depth - 1 + i])
            total += counts[i] * value
            if len(pointwise):
                pointwise[first + i] = value
        if not len(pointwise):
            _run_backward(own, counts, tables, data, chain, work, occupancy, moments, d_own, d_rho)
    if not len(pointwise):
        _pull_tables(
            alpha, eta, location, scale, tables.points, data, occupancy, moments,
            d_alpha, d_eta, d_location, d_scale,
        )  # fmt: skip
    d_beta = pull_intercepts(alpha, beta, data.threshold_start, d_eta, d_alpha)
    return total, d_alpha, d_beta, d_location, d_scale, d_shift, d_rho


@inline
def _run_backward(
    shift: np.ndarray,
    counts: np.ndarray,
    tables: Tables,
    data: Patterns,
    chain: Chain,
    work: np.ndarray,
    occupancy: np.ndarray,
    moments: np.ndarray,
    d_shift: np.ndarray,
    d_rho: np.ndarray,
) -> None:
    """Add a bundle's posterior to each form's `occupancy` and each row's mass and mean z."""
    last, slots = len(shift) - 1, len(shift) - 1 + len(counts)
    evidence, future, change, posterior = work[0], work[1], work[2], work[3]
    start, stop = chain.low[slots], chain.high[slots]
    for q in span(start, stop):
        evidence[q] = 0.0
    for slot in range(slots - 1, -1, -1):
        t, low, high, row = min(slot, last), chain.low[slot], chain.high[slot], chain.row[slot]
        predicted, likelihood = chain.predicted[t] if t else tables.prior, chain.likelihood[slot]
        if slot >= last:
            weight = counts[slot - last] / chain.norm[slot]
            for q in span(low, high):
                likelihood[q] *= weight
                evidence[q] += likelihood[q]
        else:
            propagate(chain.filtered[t], low, high, tables.by_rho[t], change, start, stop)
            d_rho[t] += dot(change[start:stop], evidence[start:stop])
            propagate(evidence, start, stop, tables.backward[t], future, low, high)
            start, stop, weight = low, high, 1 / chain.norm[slot]
            for q in span(low, high):
                likelihood[q] *= future[q] * weight
                evidence[q] = likelihood[q]
        form, mass, moment = data.row_form[row], 0.0, 0.0
        # With covariates the posterior waits in a spare row, to be spread between the points.
        held = occupancy[form] if data.subdivisions[0] == 1 else posterior
        for q in span(low, high):
            share = predicted[q] * likelihood[q]
            held[q] += share
            mass += share
            moment += share * data.grid[q]
        moments[row, 0] += mass
        moments[row, 1] += moment + mass * shift[t]
        if data.subdivisions[0] == 1:
            continue
        parts, rise = np.int64(data.subdivisions[0]), 0.0
        for node in range(low, high):
            tap = chain.tap[t] + node * parts
            spread(occupancy[form], tap, chain.weights[t, 0], posterior[node])
            rise += posterior[node] * read(tables.normaliser[form], tap, chain.weights[t, 1])
            posterior[node] = 0.0
        d_shift[t] += mass * chain.statistic[slot] - rise * parts / (data.grid[1] - data.grid[0])


@routine
def _pull_tables(
    alpha: np.ndarray,
    eta: np.ndarray,
    location: np.ndarray,
    scale: np.ndarray,
    points: np.ndarray,
    data: Patterns,
    occupancy: np.ndarray,
    moments: np.ndarray,
    d_alpha: np.ndarray,
    d_eta: np.ndarray,
    d_location: np.ndarray,
    d_scale: np.ndarray,
) -> None:
    """The gradient: for every curve, its observed answers less those its posterior expects."""
    nodes, curves = len(points), len(data.curve_version)
    observed = np.zeros((np.int64(data.curve_answer[curves]), 2))
    for row in range(len(moments)):
        mass, moment = moments[row, 0], moments[row, 1]
        if mass > 0:
            for entry in span(data.row_start[row], data.row_start[row + 1]):
                observed[data.row_answer[entry], 0] += mass
                observed[data.row_answer[entry], 1] += moment
    by_curve, line, work = np.zeros((curves, nodes)), np.zeros((3, nodes)), workspace(len(eta))
    for form in range(len(occupancy)):
        for entry in span(data.form_start[form], data.form_start[form + 1]):
            add_to(by_curve[data.form_curve[entry]], occupancy[form])
    for c in range(curves):
        v, cell, weight = np.int64(data.curve_version[c]), data.curve_cell[c], by_curve[c]
        start, stop = data.threshold_start[v] + v, data.threshold_start[v + 1] + v + 1
        for q in range(nodes):
            line[0, q], weight[q] = location[cell] + scale[cell] * points[q], -weight[q]
        normalise(
            alpha[v], eta[start:stop], line[0], line[1], line[2], weight, d_eta[start:stop], work
        )
        surplus, moment = 0.0, 0.0
        for q in range(nodes):
            surplus += weight[q] * line[2, q]
            moment += weight[q] * line[2, q] * points[q]
        for k in range(stop - start):
            d_eta[start + k] += observed[data.curve_answer[c] + k, 0]
            surplus += k * observed[data.curve_answer[c] + k, 0]
            moment += k * observed[data.curve_answer[c] + k, 1]
        d_alpha[v] += location[cell] * surplus + scale[cell] * moment
        d_location[cell] += alpha[v] * surplus
        d_scale[cell] += alpha[v] * moment
