"""The normaliser of the generalised partial credit model, compiled.

log P(k) = alpha * k * L + eta_k - A(L),    eta_k = -alpha * (beta_1 + ... + beta_k)
"""

import numpy as np

from lirt_bayes.backend.jit import exp, log, loop, span
from lirt_bayes.items.inputs_compiled import LANES

# Powers of exp(alpha * L) stay within exp(+-SAFE) of 1, far from overflow and underflow.
SAFE = 300.0


@loop
def gpcm_normaliser(
    alpha: float,
    eta: np.ndarray,
    location: np.ndarray,
    normaliser: np.ndarray,
    expected: np.ndarray,
    weight: np.ndarray,
    d_eta: np.ndarray,
    work: np.ndarray,
) -> None:
    """As `normalise`.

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
