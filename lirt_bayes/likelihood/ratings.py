"""The joint density of responses, traits and rater deviations, where those are sampled.

    theta_n = mean + factor @ u_n,    L = theta_nt - offset + spread * z,    u, z ~ Normal(0, 1)

Sampling u and z directly mixes slowly, because they must all move whenever a slope, threshold or
SD does. So each is written as its approximate conditional mean plus its approximate conditional
SD times a *raw* variable, which is then nearly standard normal whatever the parameters are.

The approximation, the *guide*, replaces a rating's likelihood by exp(pull * L - info * L^2 / 2),
fitted at three *probes* around a fixed anchor. Ratings with the same answers and anchor share a
*site*. A trait also takes the pull and info of the person's later occasions. The Jacobian is
included, so the guide changes the speed of sampling and never its target.
"""

from typing import NamedTuple

import numpy as np

from lirt_bayes.likelihood.factors import add_effects, scaled_factors
from lirt_bayes.likelihood.gpcm import normalise, workspace
from lirt_bayes.likelihood.jit import Floats, Indices, exp, inline, kernel, log, loop, routine, span

HALF_LOG_2PI = 0.5 * np.log(2 * np.pi)


class Ratings(NamedTuple):
    """Responses are sorted by version and score. Probes are sorted by version, in threes."""

    threshold_start: Indices
    population: Indices
    kind: Indices
    rating_visit: Indices
    rating_condition: Indices
    answer_start: Indices
    response_rating: Indices
    rating_site: Indices
    site_start: Indices
    site_probe: Indices
    site_score: Floats
    probe_start: Indices
    probe: Floats
    unit_weight: Floats


class Structure(NamedTuple):
    """`shape` holds the numbers of occasions, lags and random coefficients."""

    shape: Indices
    loading: Floats
    effect_set: Indices


# Rows of the array that describes one level of latent variables, with a column for each variable.
PULL, INFO, SPREAD, ROOT, CENTRE, STANDARD, VALUE, LOG_DENSITY = range(8)


@routine
def shaped(
    sd: np.ndarray,
    partial: np.ndarray,
    effect_sd: np.ndarray,
    effect_partial: np.ndarray,
    structure: Structure,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    times = np.int64(structure.shape[0])
    lags = np.int64(structure.shape[1])
    terms = np.int64(structure.shape[2])
    kinds, sets = len(sd) // times, len(effect_sd) // (terms or 1)
    return (
        sd.reshape((kinds, times)),
        partial.reshape((kinds, times, lags)),
        effect_sd.reshape((sets, terms)),
        effect_partial.reshape((sets, terms, terms)),
        structure.loading.reshape((kinds, times, terms)),
    )


@kernel
def trait_factors(
    sd: np.ndarray,
    partial: np.ndarray,
    effect_sd: np.ndarray,
    effect_partial: np.ndarray,
    structure: Structure,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The Cholesky factor for each kind of person, and its residual and random-effect parts."""
    sds, partials, effect_sds, effect_partials, loading = shaped(
        sd, partial, effect_sd, effect_partial, structure
    )
    residual = scaled_factors(partials, sds)
    if not len(effect_sd):
        return residual, residual, residual
    factor, loaded = add_effects(
        residual, loading, scaled_factors(effect_partials, effect_sds), structure.effect_set
    )
    return factor, residual, loaded


@routine
def probes(alpha: np.ndarray, data: Ratings) -> np.ndarray:
    """Probes are stored in logits of a typical slope, so that they stretch with the scale."""
    log_slope, found = 0.0, np.zeros(len(data.probe))
    for v in range(len(alpha)):
        log_slope += data.unit_weight[v] * log(alpha[v])
    unit = exp(-log_slope)
    for j in range(len(found)):
        found[j] = unit * data.probe[j]
    return found


@routine
def _guide(alpha: np.ndarray, eta: np.ndarray, data: Ratings) -> np.ndarray:
    """Each site's pull and info, from differences of A(L) across its probes."""
    probe, work = probes(alpha, data), workspace(len(eta))
    values, fitted = np.zeros((2, len(probe))), np.zeros((len(probe) // 3, 3))
    for v in range(len(alpha)):
        own = eta[data.threshold_start[v] + v : data.threshold_start[v + 1] + v + 1]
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


@loop
def _shrink(level: np.ndarray) -> None:
    """The conditional SD of a standard normal variable that enters L times its spread."""
    spread, info, root = level[SPREAD], level[INFO], level[ROOT]
    for j in range(len(root)):
        root[j] = 1 / np.sqrt(1 + spread[j] ** 2 * info[j])


@loop
def _look_ahead(mean: np.ndarray, factor: np.ndarray, data: Ratings, traits: np.ndarray) -> None:
    """Pass each trait's pull and info back to the occasion before, as if along a Markov chain.

    There, a trait is `gap + carry * (the trait before) + spread * u`.
    """
    times = factor.shape[1]
    for t in range(times - 1, 0, -1):
        for n in range(len(data.population)):
            j, at, kind = n * times + t, data.population[n] * times + t, data.kind[n]
            carry, info = factor[kind, t, t - 1] / factor[kind, t - 1, t - 1], traits[INFO, j]
            gap, share = mean[at] - carry * mean[at - 1], 1 / (1 + factor[kind, t, t] ** 2 * info)
            traits[PULL, j - 1] += carry * share * (traits[PULL, j] - info * gap)
            traits[INFO, j - 1] += carry**2 * share * info


@routine
def condition(
    alpha: np.ndarray,
    eta: np.ndarray,
    mean: np.ndarray,
    factor: np.ndarray,
    offset: np.ndarray,
    spread: np.ndarray,
    data: Ratings,
) -> tuple[np.ndarray, np.ndarray]:
    """The levels of traits and of ratings, filled in as far as the guide decides them."""
    sites, times = _guide(alpha, eta, data), factor.shape[1]
    traits = np.zeros((8, len(data.population) * times))
    ratings = np.empty((8, len(data.rating_visit)))
    for c in range(ratings.shape[1]):
        site = data.rating_site[c]
        ratings[PULL, c], ratings[INFO, c] = sites[site, PULL], sites[site, INFO]
        ratings[SPREAD, c] = spread[data.rating_condition[c]]
    _shrink(ratings)
    for c in range(ratings.shape[1]):
        # What a rating says about the trait once its own deviation is integrated out.
        visit, share, info = data.rating_visit[c], ratings[ROOT, c] ** 2, ratings[INFO, c]
        traits[PULL, visit] += share * (ratings[PULL, c] + info * offset[data.rating_condition[c]])
        traits[INFO, visit] += share * info
    for n in range(len(data.population)):
        for t in range(times):
            traits[SPREAD, n * times + t] = factor[data.kind[n], t, t]
    _look_ahead(mean, factor, data, traits)
    _shrink(traits)
    return traits, ratings


@inline
def _standard(
    pull: float, info: float, spread: float, root: float, centre: float, raw: float
) -> float:
    return root * (raw + spread * root * (pull - info * centre))


@loop
def _log_density(level: np.ndarray) -> float:
    root, standard, own, total = level[ROOT], level[STANDARD], level[LOG_DENSITY], 0.0
    for j in range(len(own)):
        own[j] = log(root[j]) - 0.5 * standard[j] ** 2
        total += own[j]
    return total


@loop
def place(
    mean: np.ndarray,
    factor: np.ndarray,
    offset: np.ndarray,
    trait_raw: np.ndarray,
    deviation_raw: np.ndarray,
    data: Ratings,
    traits: np.ndarray,
    ratings: np.ndarray,
) -> float:
    """Turn raw variables into traits and locations, and give their log density's kernel."""
    times = np.uintp(factor.shape[1])
    for t in span(0, times):
        for n in span(0, len(data.population)):
            centre, j = mean[data.population[n] * times + t], n * times + t
            for k in span(0, t):
                centre += factor[data.kind[n], t, k] * traits[STANDARD, n * times + k]
            spread = traits[SPREAD, j]
            standard = _standard(
                traits[PULL, j], traits[INFO, j], spread, traits[ROOT, j], centre, trait_raw[j]
            )
            traits[CENTRE, j], traits[STANDARD, j] = centre, standard
            traits[VALUE, j] = centre + spread * standard
    random = len(deviation_raw) > 0
    for c in range(ratings.shape[1]):
        centre = traits[VALUE, data.rating_visit[c]] - offset[data.rating_condition[c]]
        spread, raw = ratings[SPREAD, c], deviation_raw[c] if random else 0.0
        standard = _standard(
            ratings[PULL, c], ratings[INFO, c], spread, ratings[ROOT, c], centre, raw
        )
        ratings[CENTRE, c], ratings[STANDARD, c] = centre, standard
        ratings[VALUE, c] = centre + spread * standard
    return _log_density(traits) + _log_density(ratings)


@routine
def answer(
    alpha: np.ndarray,
    eta: np.ndarray,
    location: np.ndarray,
    data: Ratings,
    pointwise: np.ndarray,
    d_alpha: np.ndarray,
    d_eta: np.ndarray,
    d_location: np.ndarray,
) -> float:
    """The responses' log-likelihood: its terms if `pointwise` has room, or else its gradient."""
    batch, total, work = 1024, 0.0, workspace(len(eta))
    lines = np.zeros((4, batch))
    gathered, normaliser, expected, weight = lines[0], lines[1], lines[2], lines[3]
    for j in range(batch):
        weight[j] = -1.0
    for v in range(len(alpha)):
        slope, low, high = (
            alpha[v],
            data.threshold_start[v] + v,
            data.threshold_start[v + 1] + v + 1,
        )
        end = np.int64(data.answer_start[high])
        for start in range(np.int64(data.answer_start[low]), end, batch):
            rating = data.response_rating[start : min(start + batch, end)]
            for j in range(len(rating)):
                gathered[j] = location[rating[j]]
            weights = weight[: 0 if len(pointwise) else batch]
            normalise(
                slope,
                eta[low:high],
                gathered[: len(rating)],
                normaliser,
                expected,
                weights,
                d_eta[low:high],
                work,
            )
            for k in range(high - low):
                begin = max(data.answer_start[low + k] - start, 0)
                stop = max(min(data.answer_start[low + k + 1] - start, len(rating)), begin)
                intercept, moment = eta[low + k], 0.0
                for j in span(begin, stop):
                    normaliser[j] = slope * k * gathered[j] + intercept - normaliser[j]
                    expected[j] = k - expected[j]
                    total += normaliser[j]
                    moment += expected[j] * gathered[j]
                d_alpha[v] += moment
                d_eta[low + k] += stop - begin
            if len(pointwise):
                for j in range(len(rating)):
                    pointwise[start + j] = normaliser[j]
            else:
                for j in range(len(rating)):
                    d_location[rating[j]] += slope * expected[j]
    return total
