"""The generalised partial credit model, which both families measure with.

    log P(k) = alpha * k * L + eta_k - A(L),    eta_k = -alpha * (beta_1 + ... + beta_k)

Thresholds of version v are `beta[first[v]:first[v + 1]]`. Its categories, one more than its
thresholds, start at `first[v] + v` in any array over categories.
"""

import numpy as np

from lirt_bayes.likelihood.jit import exp, log, loop, routine, span

LANES = 256
# Powers of exp(alpha * L) stay within exp(+-SAFE) of 1, far from overflow and underflow.
SAFE = 300.0


def probabilities(alpha: np.ndarray, beta: np.ndarray, location: np.ndarray) -> np.ndarray:
    """P(k) on a new first axis. Thresholds lie on the first axis of `beta`, padded with inf."""
    logits = np.zeros((len(beta) + 1, *np.broadcast_shapes(np.shape(alpha), np.shape(location))))
    for k, threshold in enumerate(beta):
        logits[k + 1] = logits[k] + alpha * (location - threshold)
    logits -= logits.max(0)
    weights = np.exp(logits, out=logits)
    weights /= weights.sum(0)
    return weights


@routine
def intercepts(alpha: np.ndarray, beta: np.ndarray, first: np.ndarray) -> np.ndarray:
    eta = np.zeros(len(beta) + len(alpha))
    for v in range(len(alpha)):
        for k in range(first[v], first[v + 1]):
            eta[k + v + 1] = eta[k + v] - alpha[v] * beta[k]
    return eta


@routine
def pull_intercepts(
    alpha: np.ndarray, beta: np.ndarray, first: np.ndarray, d_eta: np.ndarray, d_alpha: np.ndarray
) -> np.ndarray:
    """The gradient by thresholds from that by intercepts. Adds the slopes' share to `d_alpha`."""
    d_beta = np.zeros(len(beta))
    for v in range(len(alpha)):
        above = 0.0
        for k in range(first[v + 1] - 1, np.int64(first[v]) - 1, -1):
            above += d_eta[k + v + 1]
            d_beta[k] = -alpha[v] * above
            d_alpha[v] -= beta[k] * above
    return d_beta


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
    top, start = len(eta) - 1, 0
    power, total, coefficient = work[:LANES], work[LANES : 2 * LANES], work[2 * LANES :]
    while start < len(location):
        centre, stop = location[start], min(start + LANES, len(location))
        reach, far = SAFE / (alpha * top), 0
        for j in span(start, stop):
            far += abs(location[j] - centre) > reach
        if far:
            stop = start + 1
            while not abs(location[stop] - centre) > reach:
                stop += 1
        run, value, mean = location[start:stop], normaliser[start:stop], expected[start:stop]
        peak = 0.0
        for k in range(top + 1):
            peak = max(peak, alpha * k * centre + eta[k])
        for k in range(top + 1):
            coefficient[k] = exp(alpha * k * centre + eta[k] - peak)
        highest = coefficient[top]
        for j in range(len(run)):
            power[j] = exp(alpha * (run[j] - centre))
            total[j], mean[j] = highest, top * highest
        for k in range(top - 1, -1, -1):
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
            for k in range(top + 1):
                mass = 0.0
                for j in range(len(run)):
                    mass += total[j]
                    total[j] *= power[j]
                d_eta[k] += coefficient[k] * mass
        start = stop


@loop
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total
