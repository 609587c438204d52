"""The log-likelihood of responses at given locations, with its gradient."""

import numpy as np

from lirt_bayes.backend.jit import routine, span
from lirt_bayes.items.curves_compiled import intercepts, normalise, pull_intercepts, workspace
from lirt_bayes.items.inputs_compiled import GPCM, Answers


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
    eta = intercepts(alpha, beta, data.kind, data.threshold_start)
    batch, total, work, d_eta = 1024, 0.0, workspace(len(eta)), np.zeros(len(eta))
    lines = np.zeros((4, batch))
    gathered, normaliser, rise, minus = lines[0], lines[1], lines[2], lines[3]
    for j in range(batch):
        minus[j] = -1.0
    for c in range(len(data.answer_version)):
        v, score = np.int64(data.answer_version[c]), data.answer_score[c]
        slope, kind = alpha[v], data.kind[v]
        low, high = data.threshold_start[v] + v, data.threshold_start[v + 1] + v + 1
        # A graded curve has a single score, with the statistic and intercept of a GPCM's 0.
        scores = high - low if kind == GPCM else 1
        runs = data.answer_start[low + score :]
        for start in range(np.int64(runs[0]), np.int64(runs[scores]), batch):
            part = data.response_part[start : min(start + batch, np.int64(runs[scores]))]
            for j in range(len(part)):
                gathered[j] = location[part[j]]
            for j in range(len(part) if len(part_weight) else 0):
                minus[j] = -part_weight[part[j]]
            normalise(
                kind, score, slope, eta[low:high], gathered[: len(part)], normaliser, rise,
                minus[: 0 if len(pointwise) else batch], d_eta[low:high], work,
            )  # fmt: skip
            for k in range(scores):
                begin = max(runs[k] - start, 0)
                stop = max(min(runs[k + 1] - start, len(part)), begin)
                intercept, moment, mass = eta[low + k], 0.0, 0.0
                for j in span(begin, stop):
                    normaliser[j] = slope * k * gathered[j] + intercept - normaliser[j]
                    rise[j] = (rise[j] - k) * minus[j]
                    total -= normaliser[j] * minus[j]
                    moment += rise[j] * gathered[j]
                    mass -= minus[j]
                d_alpha[v] += moment
                d_eta[low + k] += mass
            if len(pointwise):
                for j in range(len(part)):
                    pointwise[start + j] = normaliser[j]
            else:
                for j in range(len(part)):
                    d_location[part[j]] += slope * rise[j]
    pull_intercepts(alpha, beta, data.kind, data.threshold_start, d_eta, d_alpha, d_beta)
    return total
