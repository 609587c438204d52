"""A normal curve that is close to each part's likelihood, with its gradient."""

import numpy as np

from lirt_bayes.backend.jit import exp, log, routine, span
from lirt_bayes.items.curves_compiled import intercepts, normalise, pull_intercepts, workspace
from lirt_bayes.items.inputs_compiled import INFO, PULL, Answers, Probes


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
def fit_sites(alpha: np.ndarray, beta: np.ndarray, answers: Answers, data: Probes) -> np.ndarray:
    """Each site's pull and info, from differences of A(L) across its probes."""
    kind, threshold_start = answers.kind, answers.threshold_start
    eta = intercepts(alpha, beta, kind, threshold_start)
    probe, work = _places(alpha, data), workspace(len(eta))
    values, fitted = np.zeros((2, len(probe))), np.zeros((len(probe) // 3, 3))
    for c in range(len(answers.answer_version)):
        v, score = np.int64(answers.answer_version[c]), answers.answer_score[c]
        own = eta[threshold_start[v] + v : threshold_start[v + 1] + v + 1]
        start, stop = data.probe_start[c], data.probe_start[c + 1]
        at = slice(3 * start, 3 * stop)
        normalise(
            kind[v], score, alpha[v], own, probe[at], values[0][at], values[1][at], own[:0],
            own[:0], work,
        )  # fmt: skip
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
    answers: Answers,
    data: Probes,
    d_sites: np.ndarray,
    d_alpha: np.ndarray,
    d_beta: np.ndarray,
) -> None:
    """`fit_sites` in reverse."""
    d_eta = np.zeros(len(alpha) + len(beta))
    kind, threshold_start = answers.kind, answers.threshold_start
    eta = intercepts(alpha, beta, kind, threshold_start)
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
    for c in range(len(answers.answer_version)):
        v, score = np.int64(answers.answer_version[c]), answers.answer_score[c]
        own = slice(threshold_start[v] + v, threshold_start[v + 1] + v + 1)
        start, stop = data.probe_start[c], data.probe_start[c + 1]
        for p in range(start, stop):
            anchor, width = probe[3 * p + 1], probe[3 * p + 2] - probe[3 * p + 1]
            bend = (d_fitted[p, INFO] + d_fitted[p, PULL] * anchor) / width**2
            tilt = d_fitted[p, PULL] / (2 * width)
            weight[3 * p] = bend + tilt
            weight[3 * p + 1] = -2 * bend
            weight[3 * p + 2] = bend - tilt
            d_alpha[v] += d_fitted[p, 2]
        at = slice(3 * start, 3 * stop)
        normaliser, rise = values[0], values[1]
        normalise(
            kind[v], score, alpha[v], eta[own], probe[at], normaliser[at], rise[at], weight[at],
            d_eta[own], work,
        )  # fmt: skip
        for j in range(3 * start, 3 * stop):
            moment, p = weight[j] * probe[j] * rise[j], j // 3
            d_alpha[v] += moment
            # A larger unit moves the probes, and divides pull by itself and info by its square.
            by_info = (-2 if j % 3 == 1 else 1) / (probe[3 * p + 1] - probe[3 * p]) ** 2
            d_log_unit += (
                alpha[v] * moment - (weight[j] + by_info * d_fitted[p, INFO]) * normaliser[j]
            )
    for i in range(len(alpha)):
        d_alpha[i] -= d_log_unit * data.unit_weight[i] / alpha[i]
    pull_intercepts(alpha, beta, kind, threshold_start, d_eta, d_alpha, d_beta)
