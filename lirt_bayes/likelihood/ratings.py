"""The joint density of responses, traits and rater deviations, where those are sampled.

    theta_n = mean + factor @ u_n,    L = theta_nt - offset + spread * z,    u, z ~ Normal(0, 1)

Sampling u and z directly mixes slowly, because they must all move whenever a slope, threshold or
SD does. So each is written as its approximate conditional mean plus its approximate conditional
SD times a *raw* variable, which is then nearly standard normal whatever the parameters are.

The approximation, the *guide*, replaces a rating's likelihood by exp(pull * L - info * L^2 / 2),
fitted at three *probes* around a fixed anchor. Ratings with the same answers and anchor share a
*site*. The Jacobian is included, so the guide changes the speed of sampling and never its target.
"""

from typing import NamedTuple

import numpy as np

from lirt_bayes.likelihood.factors import (
    add_effects,
    pull_effects,
    pull_scaled_factors,
    scaled_factors,
)
from lirt_bayes.likelihood.gpcm import intercepts, normalise, pull_intercepts, workspace
from lirt_bayes.likelihood.jit import Floats, Indices, inline, kernel, log, loop, routine, span

HALF_LOG_2PI = 0.5 * np.log(2 * np.pi)


class Ratings(NamedTuple):
    """Responses are sorted by version and score. Probes are sorted by version, in threes."""

    first: Indices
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


class Structure(NamedTuple):
    """`shape` holds the numbers of occasions, lags and random coefficients."""

    shape: Indices
    loading: Floats
    effect_set: Indices


# Rows of the array that describes one level of latent variables, with a column for each variable.
PULL, INFO, SPREAD, ROOT, CENTRE, STANDARD, VALUE, LOG_DENSITY = range(8)


@kernel
def joint_log_density(
    alpha: np.ndarray,
    beta: np.ndarray,
    mean: np.ndarray,
    sd: np.ndarray,
    partial: np.ndarray,
    effect_sd: np.ndarray,
    effect_partial: np.ndarray,
    offset: np.ndarray,
    spread: np.ndarray,
    trait_raw: np.ndarray,
    deviation_raw: np.ndarray,
    data: Ratings,
    structure: Structure,
) -> tuple:
    """The log density, and its gradient by each parameter argument. All arrays are flat."""
    sds, partials, effect_sds, effect_partials, loading = _shaped(
        sd, partial, effect_sd, effect_partial, structure
    )
    (kinds, times, terms), sets = loading.shape, len(effect_sds)
    factor, residual, loaded = trait_factors(sd, partial, effect_sd, effect_partial, structure)

    eta = intercepts(alpha, beta, data.first)
    d_alpha, d_eta = np.zeros(len(alpha)), np.zeros(len(eta))
    traits, ratings = condition(alpha, eta, factor, offset, spread, data)
    total = place(mean, factor, offset, trait_raw, deviation_raw, data, traits, ratings)
    total -= HALF_LOG_2PI * (len(trait_raw) + len(deviation_raw))
    d_location = np.zeros(len(data.rating_visit))
    total += answer(alpha, eta, ratings[VALUE], data, eta[:0], d_alpha, d_eta, d_location)

    d_mean, d_factor = np.zeros(len(mean)), np.zeros((kinds, times, times))
    d_offset, d_spread = np.zeros(len(offset)), np.zeros(len(spread))
    d_trait_raw, d_deviation_raw = np.zeros(len(trait_raw)), np.zeros(len(data.rating_visit))
    d_traits, d_sites = np.zeros((3, len(trait_raw))), np.zeros((len(data.site_start) - 1, 2))
    d_ratings = np.empty((4, len(data.rating_visit)))
    _pull_placing(ratings, d_location, d_deviation_raw, d_ratings, data, d_traits[2])
    _pull_traits(factor, data, traits, d_traits, np.zeros(times), d_mean, d_factor, d_trait_raw)
    _pull_ratings(offset, data, ratings, d_ratings, d_traits, d_offset, d_spread, d_sites)
    _pull_guide(alpha, eta, data, d_sites, d_alpha, d_eta)

    d_effects = np.zeros((sets, terms, terms))
    if terms:
        d_factor = pull_effects(
            residual, loading, structure.effect_set, factor, loaded, d_factor, d_effects
        )
    d_effect_partial, d_effect_sd = pull_scaled_factors(effect_partials, effect_sds, d_effects)
    d_partial, d_sd = pull_scaled_factors(partials, sds, d_factor)
    return (
        total, d_alpha, pull_intercepts(alpha, beta, data.first, d_eta, d_alpha), d_mean,
        d_sd.reshape(-1), d_partial.reshape(-1), d_effect_sd.reshape(-1), d_effect_partial.reshape(-1),
        d_offset, d_spread, d_trait_raw, d_deviation_raw[: len(deviation_raw)],
    )  # fmt: skip


@routine
def _shaped(
    sd: np.ndarray,
    partial: np.ndarray,
    effect_sd: np.ndarray,
    effect_partial: np.ndarray,
    structure: Structure,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    times, lags, terms = (
        np.int64(structure.shape[0]),
        np.int64(structure.shape[1]),
        np.int64(structure.shape[2]),
    )
    kinds, sets = len(sd) // times, len(effect_sd) // max(terms, 1)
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
    sds, partials, effect_sds, effect_partials, loading = _shaped(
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
def _guide(alpha: np.ndarray, eta: np.ndarray, data: Ratings) -> np.ndarray:
    """Each site's pull and info, from differences of A(L) across its probes."""
    probe, work = data.probe, workspace(len(eta))
    values, fitted = np.zeros((2, len(probe))), np.zeros((len(probe) // 3, 3))
    for v in range(len(alpha)):
        own, start, stop = (
            eta[data.first[v] + v : data.first[v + 1] + v + 1],
            data.probe_start[v],
            data.probe_start[v + 1],
        )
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
def _pull_guide(
    alpha: np.ndarray,
    eta: np.ndarray,
    data: Ratings,
    d_sites: np.ndarray,
    d_alpha: np.ndarray,
    d_eta: np.ndarray,
) -> None:
    probe, work = data.probe, workspace(len(eta))
    values, d_fitted = np.zeros((3, len(probe))), np.zeros((len(probe) // 3, 3))
    for site in range(len(d_sites)):
        d_pull, d_info = d_sites[site, PULL], d_sites[site, INFO]
        for entry in span(data.site_start[site], data.site_start[site + 1]):
            p = data.site_probe[entry]
            d_fitted[p, PULL] += d_pull
            d_fitted[p, INFO] += d_info
            d_fitted[p, 2] += d_pull * data.site_score[entry]
    weight = values[2]
    for v in range(len(alpha)):
        own, start, stop = (
            slice(data.first[v] + v, data.first[v + 1] + v + 1),
            data.probe_start[v],
            data.probe_start[v + 1],
        )
        for p in range(start, stop):
            anchor, width = probe[3 * p + 1], probe[3 * p + 2] - probe[3 * p + 1]
            bend = (d_fitted[p, INFO] + d_fitted[p, PULL] * anchor) / width**2
            tilt = d_fitted[p, PULL] / (2 * width)
            weight[3 * p], weight[3 * p + 1], weight[3 * p + 2] = (
                bend + tilt,
                -2 * bend,
                bend - tilt,
            )
            d_alpha[v] += d_fitted[p, 2]
        at = slice(3 * start, 3 * stop)
        normalise(
            alpha[v],
            eta[own],
            probe[at],
            values[0][at],
            values[1][at],
            weight[at],
            d_eta[own],
            work,
        )
        for j in range(3 * start, 3 * stop):
            d_alpha[v] += weight[j] * probe[j] * values[1, j]


@loop
def _shrink(level: np.ndarray) -> None:
    """The conditional SD of a standard normal variable that enters L times its spread."""
    spread, info, root = level[SPREAD], level[INFO], level[ROOT]
    for j in range(len(root)):
        root[j] = 1 / np.sqrt(1 + spread[j] ** 2 * info[j])


@routine
def condition(
    alpha: np.ndarray,
    eta: np.ndarray,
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
    _shrink(traits)
    return traits, ratings


@inline
def _standard(
    pull: float, info: float, spread: float, root: float, centre: float, raw: float
) -> float:
    return root * (raw + spread * root * (pull - info * centre))


@inline
def _pull_standard(
    level: np.ndarray, j: int, d_value: float, d_own: float
) -> tuple[float, float, float, float, float]:
    """The gradient by pull, info, spread, centre and raw, given that by value and by standard."""
    info, spread, root, centre = level[INFO, j], level[SPREAD, j], level[ROOT, j], level[CENTRE, j]
    standard, share, excess = level[STANDARD, j], root * root, level[PULL, j] - info * centre
    d_standard = d_own + d_value * spread - standard
    d_pull = d_standard * spread * share
    # By spread^2 * info, which enters through the root alone.
    d_product = -0.5 * share * (d_standard * standard + d_pull * excess + 1)
    return (
        d_pull,
        d_product * spread**2 - d_pull * centre,
        d_value * standard + d_standard * share * excess + 2 * d_product * spread * info,
        d_value - d_pull * info,
        d_standard * root,
    )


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
    """Turn raw variables into traits and locations. Returns their log density, less its constant."""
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
    """The responses' log-likelihood, with its terms if `pointwise` has room and else its gradient."""
    batch, total, work = 1024, 0.0, workspace(len(eta))
    lines = np.zeros((4, batch))
    gathered, normaliser, expected, weight = lines[0], lines[1], lines[2], lines[3]
    for j in range(batch):
        weight[j] = -1.0
    for v in range(len(alpha)):
        slope, low, high = alpha[v], data.first[v] + v, data.first[v + 1] + v + 1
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


@loop
def _pull_placing(
    ratings: np.ndarray,
    d_location: np.ndarray,
    d_raw: np.ndarray,
    d_ratings: np.ndarray,
    data: Ratings,
    d_trait: np.ndarray,
) -> None:
    for c in range(len(d_location)):
        d_pull, d_info, d_spread, d_centre, d_raw[c] = _pull_standard(
            ratings, c, d_location[c], 0.0
        )
        d_ratings[PULL, c], d_ratings[INFO, c], d_ratings[SPREAD, c] = d_pull, d_info, d_spread
        d_ratings[3, c] = d_centre
        d_trait[data.rating_visit[c]] += d_centre


@loop
def _pull_traits(
    factor: np.ndarray,
    data: Ratings,
    traits: np.ndarray,
    d_traits: np.ndarray,
    d_centres: np.ndarray,
    d_mean: np.ndarray,
    d_factor: np.ndarray,
    d_raw: np.ndarray,
) -> None:
    """From the gradient by trait in the last row of `d_traits`, fill in those by pull and info."""
    times = np.uintp(factor.shape[1])
    for n in span(0, len(data.population)):
        kind = data.kind[n]
        for step in range(np.int64(times) - 1, -1, -1):
            t, d_own = np.uintp(step), 0.0
            j = n * times + t
            for later in span(step + 1, times):
                d_own += d_centres[later] * factor[kind, later, t]
                d_factor[kind, later, t] += d_centres[later] * traits[STANDARD, j]
            d_pull, d_info, d_spread, d_centres[t], d_raw[j] = _pull_standard(
                traits, j, d_traits[2, j], d_own
            )
            d_traits[PULL, j], d_traits[INFO, j] = d_pull, d_info
            d_factor[kind, t, t] += d_spread
            d_mean[data.population[n] * times + t] += d_centres[t]


@loop
def _pull_ratings(
    offset: np.ndarray,
    data: Ratings,
    ratings: np.ndarray,
    d_ratings: np.ndarray,
    d_traits: np.ndarray,
    d_offset: np.ndarray,
    d_spread: np.ndarray,
    d_sites: np.ndarray,
) -> None:
    """Add each rating's effect through its trait's guide, and sum by condition and site."""
    for c in range(ratings.shape[1]):
        visit, at, site = data.rating_visit[c], data.rating_condition[c], data.rating_site[c]
        info, spread, share = ratings[INFO, c], ratings[SPREAD, c], ratings[ROOT, c] ** 2
        d_pull = d_traits[PULL, visit] * share
        d_info = d_traits[INFO, visit] * share + d_pull * offset[at]
        d_product = -share * (d_pull * ratings[PULL, c] + d_info * info)
        d_sites[site, PULL] += d_ratings[PULL, c] + d_pull
        d_sites[site, INFO] += d_ratings[INFO, c] + d_info + d_product * spread**2
        d_spread[at] += d_ratings[SPREAD, c] + 2 * d_product * spread * info
        d_offset[at] += d_pull * info - d_ratings[3, c]
