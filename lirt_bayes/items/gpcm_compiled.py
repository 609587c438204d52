"""The compiled routines of the generalised partial credit model.

    log P(k) = alpha * k * L + eta_k - A(L),    eta_k = -alpha * (beta_1 + ... + beta_k)

Thresholds of version v are `beta[threshold_start[v]:threshold_start[v + 1]]`. Its categories, one
more than its thresholds, start at `threshold_start[v] + v` in any array over categories.
"""

import numpy as np

from lirt_bayes.backend.jit import exp, log, loop, routine, span
from lirt_bayes.items.inputs_compiled import INFO, PULL, Answers, Probes

LANES = 256
# Powers of exp(alpha * L) stay within exp(+-SAFE) of 1, far from overflow and underflow.
SAFE = 300.0


@routine
def intercepts(alpha: np.ndarray, beta: np.ndarray, threshold_start: np.ndarray) -> np.ndarray:
    eta = np.zeros(len(beta) + len(alpha))
    for v in range(len(alpha)):
        for k in range(threshold_start[v], threshold_start[v + 1]):
            eta[k + v + 1] = eta[k + v] - alpha[v] * beta[k]
    return eta


@loop
def pull_intercepts(
    alpha: np.ndarray,
    beta: np.ndarray,
    threshold_start: np.ndarray,
    d_eta: np.ndarray,
    d_alpha: np.ndarray,
    d_beta: np.ndarray,
) -> None:
    """Add the gradient by intercepts to those by slopes and thresholds."""
    for v in range(len(alpha)):
        above = 0.0
        for k in range(threshold_start[v + 1] - 1, np.int64(threshold_start[v]) - 1, -1):
            above += d_eta[k + v + 1]
            d_beta[k] -= alpha[v] * above
            d_alpha[v] -= beta[k] * above


@routine
def workspace(categories: int) -> np.ndarray:
    return np.zeros(2 * LANES + categories)


@loop
def normalise(
    alpha: float,
    eta: np.ndarray,
    location: np.ndarray,
    normaliser: np.ndarray,
    expected: np.ndarray,
    weight: np.ndarray,
    d_eta: np.ndarray,
    work: np.ndarray,
) -> None:
    """Fill in A(L) and the expected score of one version at many locations.

    Unless `weight` is empty, also adds the gradient of sum(weight * A) by eta to `d_eta`.

    exp(A) is a polynomial in exp(alpha * (L - centre)), so a location costs one exp whatever the
    number of categories. Locations go in runs that lie near enough to one centre to be safe.
    """
    max_score, start = len(eta) - 1, 0
    power, total, coefficient = work[:LANES], work[LANES : 2 * LANES], work[2 * LANES :]
    while start < len(location):
        centre, stop = location[start], min(start + LANES, len(location))
        reach, far = SAFE / (alpha * max_score), 0
        for j in span(start, stop):
            far += abs(location[j] - centre) > reach
        if far:
            stop = start + 1
            while not abs(location[stop] - centre) > reach:
                stop += 1
        run, value, mean = location[start:stop], normaliser[start:stop], expected[start:stop]
        peak = 0.0
        for k in range(max_score + 1):
            peak = max(peak, alpha * k * centre + eta[k])
        for k in range(max_score + 1):
            coefficient[k] = exp(alpha * k * centre + eta[k] - peak)
        highest = coefficient[max_score]
        for j in range(len(run)):
            power[j] = exp(alpha * (run[j] - centre))
            total[j], mean[j] = highest, max_score * highest
        for k in range(max_score - 1, -1, -1):
            term = coefficient[k]
            for j in range(len(run)):
                total[j] = total[j] * power[j] + term
                mean[j] = mean[j] * power[j] + k * term
        for j in range(len(run)):
            value[j] = peak + log(total[j])
            total[j] = 1 / total[j]
            mean[j] *= total[j]
        if len(weight):
            weights = weight[start:stop]
            for j in range(len(run)):
                total[j] *= weights[j]
            for k in range(max_score + 1):
                mass = 0.0
                for j in range(len(run)):
                    mass += total[j]
                    total[j] *= power[j]
                d_eta[k] += coefficient[k] * mass
        start = stop


@routine
def answer(
    alpha: np.ndarray,
    beta: np.ndarray,
    location: np.ndarray,
    part_weight: np.ndarray,
    data: Answers,
    pointwise: np.ndarray,
    d_alpha: np.ndarray,
    d_beta: np.ndarray,
    d_location: np.ndarray,
) -> float:
    """The responses' log-likelihood: its terms if `pointwise` has room, or else its gradient.

    Without `part_weight`, each part counts once.
    """
    eta = intercepts(alpha, beta, data.threshold_start)
    batch, total, work, d_eta = 1024, 0.0, workspace(len(eta)), np.zeros(len(eta))
    lines = np.zeros((4, batch))
    gathered, normaliser, expected, minus = lines[0], lines[1], lines[2], lines[3]
    for j in range(batch):
        minus[j] = -1.0
    for v in range(len(alpha)):
        slope, low, high = (
            alpha[v],
            data.threshold_start[v] + v,
            data.threshold_start[v + 1] + v + 1,
        )
        end = np.int64(data.answer_start[high])
        for start in range(np.int64(data.answer_start[low]), end, batch):
            part = data.response_part[start : min(start + batch, end)]
            for j in range(len(part)):
                gathered[j] = location[part[j]]
            for j in range(len(part) if len(part_weight) else 0):
                minus[j] = -part_weight[part[j]]
            normalise(
                slope, eta[low:high], gathered[: len(part)], normaliser, expected,
                minus[: 0 if len(pointwise) else batch], d_eta[low:high], work,
            )  # fmt: skip
            for k in range(high - low):
                begin = max(data.answer_start[low + k] - start, 0)
                stop = max(min(data.answer_start[low + k + 1] - start, len(part)), begin)
                intercept, moment, mass = eta[low + k], 0.0, 0.0
                for j in span(begin, stop):
                    normaliser[j] = slope * k * gathered[j] + intercept - normaliser[j]
                    expected[j] = (expected[j] - k) * minus[j]
                    total -= normaliser[j] * minus[j]
                    moment += expected[j] * gathered[j]
                    mass -= minus[j]
                d_alpha[v] += moment
                d_eta[low + k] += mass
            if len(pointwise):
                for j in range(len(part)):
                    pointwise[start + j] = normaliser[j]
            else:
                for j in range(len(part)):
                    d_location[part[j]] += slope * expected[j]
    pull_intercepts(alpha, beta, data.threshold_start, d_eta, d_alpha, d_beta)
    return total


@routine
def _places(alpha: np.ndarray, data: Probes) -> np.ndarray:
    log_slope, found = 0.0, np.zeros(len(data.probe))
    for v in range(len(alpha)):
        log_slope += data.unit_weight[v] * log(alpha[v])
    unit = exp(-log_slope)
    for j in range(len(found)):
        found[j] = unit * data.probe[j]
    return found


@routine
def fit_sites(
    alpha: np.ndarray, beta: np.ndarray, threshold_start: np.ndarray, data: Probes
) -> np.ndarray:
    """Each site's pull and info, from differences of A(L) across its probes."""
    eta = intercepts(alpha, beta, threshold_start)
    probe, work = _places(alpha, data), workspace(len(eta))
    values, fitted = np.zeros((2, len(probe))), np.zeros((len(probe) // 3, 3))
    for v in range(len(alpha)):
        own = eta[threshold_start[v] + v : threshold_start[v + 1] + v + 1]
        start = data.probe_start[v]
        stop = data.probe_start[v + 1]
        at = slice(3 * start, 3 * stop)
        normalise(alpha[v], own, probe[at], values[0][at], values[1][at], own[:0], own[:0], work)
        for p in range(start, stop):
            below, middle, above = values[0, 3 * p], values[0, 3 * p + 1], values[0, 3 * p + 2]
            anchor, width = probe[3 * p + 1], probe[3 * p + 2] - probe[3 * p + 1]
            info = (above - 2 * middle + below) / width**2
            fitted[p, PULL], fitted[p, INFO] = info * anchor - (above - below) / (2 * width), info
            fitted[p, 2] = alpha[v]
    sites = np.zeros((len(data.site_start) - 1, 2))
    for site in range(len(sites)):
        pull, info = 0.0, 0.0
        for entry in span(data.site_start[site], data.site_start[site + 1]):
            p = data.site_probe[entry]
            pull += fitted[p, PULL] + fitted[p, 2] * data.site_score[entry]
            info += fitted[p, INFO]
        sites[site, PULL], sites[site, INFO] = pull, info
    return sites


@routine
def pull_sites(
    alpha: np.ndarray,
    beta: np.ndarray,
    threshold_start: np.ndarray,
    data: Probes,
    d_sites: np.ndarray,
    d_alpha: np.ndarray,
    d_beta: np.ndarray,
) -> None:
    """`fit_sites` in reverse."""
    d_eta = np.zeros(len(alpha) + len(beta))
    eta = intercepts(alpha, beta, threshold_start)
    probe, work = _places(alpha, data), workspace(len(eta))
    values, d_fitted = np.zeros((3, len(probe))), np.zeros((len(probe) // 3, 3))
    for site in range(len(d_sites)):
        d_pull, d_info = d_sites[site, PULL], d_sites[site, INFO]
        for entry in span(data.site_start[site], data.site_start[site + 1]):
            p = data.site_probe[entry]
            d_fitted[p, PULL] += d_pull
            d_fitted[p, INFO] += d_info
            d_fitted[p, 2] += d_pull * data.site_score[entry]
    weight, d_log_unit = values[2], 0.0
    for v in range(len(alpha)):
        own = slice(threshold_start[v] + v, threshold_start[v + 1] + v + 1)
        start = data.probe_start[v]
        stop = data.probe_start[v + 1]
        for p in range(start, stop):
            anchor, width = probe[3 * p + 1], probe[3 * p + 2] - probe[3 * p + 1]
            bend = (d_fitted[p, INFO] + d_fitted[p, PULL] * anchor) / width**2
            tilt = d_fitted[p, PULL] / (2 * width)
            weight[3 * p] = bend + tilt
            weight[3 * p + 1] = -2 * bend
            weight[3 * p + 2] = bend - tilt
            d_alpha[v] += d_fitted[p, 2]
        at = slice(3 * start, 3 * stop)
        normaliser, expected = values[0], values[1]
        normalise(
            alpha[v],
            eta[own],
            probe[at],
            normaliser[at],
            expected[at],
            weight[at],
            d_eta[own],
            work,
        )
        for j in range(3 * start, 3 * stop):
            moment, p = weight[j] * probe[j] * expected[j], j // 3
            d_alpha[v] += moment
            # A larger unit moves the probes, and divides pull by itself and info by its square.
            by_info = (-2 if j % 3 == 1 else 1) / (probe[3 * p + 1] - probe[3 * p]) ** 2
            d_log_unit += (
                alpha[v] * moment - (weight[j] + by_info * d_fitted[p, INFO]) * normaliser[j]
            )
    for v in range(len(alpha)):
        d_alpha[v] -= d_log_unit * data.unit_weight[v] / alpha[v]
    pull_intercepts(alpha, beta, threshold_start, d_eta, d_alpha, d_beta)
