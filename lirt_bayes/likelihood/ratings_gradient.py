"""The joint log density of `ratings` with its gradient, from each of its steps in reverse."""

import numpy as np

from lirt_bayes.likelihood.factors import pull_effects, pull_scaled_factors
from lirt_bayes.likelihood.gpcm import intercepts, normalise, pull_intercepts, workspace
from lirt_bayes.likelihood.jit import inline, kernel, loop, routine, span
from lirt_bayes.likelihood.ratings import (
    CENTRE,
    HALF_LOG_2PI,
    INFO,
    PULL,
    ROOT,
    SPREAD,
    STANDARD,
    VALUE,
    Ratings,
    Structure,
    answer,
    condition,
    place,
    probes,
    shaped,
    trait_factors,
)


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
    sds, partials, effect_sds, effect_partials, loading = shaped(
        sd, partial, effect_sd, effect_partial, structure
    )
    (kinds, times, terms), sets = loading.shape, len(effect_sds)
    factor, residual, loaded = trait_factors(sd, partial, effect_sd, effect_partial, structure)

    eta = intercepts(alpha, beta, data.threshold_start)
    d_alpha, d_eta = np.zeros(len(alpha)), np.zeros(len(eta))
    traits, ratings = condition(alpha, eta, mean, factor, offset, spread, data)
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
    _pull_ahead(mean, factor, data, traits, d_traits, d_mean, d_factor)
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
        total, d_alpha, pull_intercepts(alpha, beta, data.threshold_start, d_eta, d_alpha), d_mean,
        d_sd.reshape(-1), d_partial.reshape(-1), d_effect_sd.reshape(-1),
        d_effect_partial.reshape(-1),
        d_offset, d_spread, d_trait_raw, d_deviation_raw[: len(deviation_raw)],
    )  # fmt: skip


@routine
def _pull_guide(
    alpha: np.ndarray,
    eta: np.ndarray,
    data: Ratings,
    d_sites: np.ndarray,
    d_alpha: np.ndarray,
    d_eta: np.ndarray,
) -> None:
    probe, work = probes(alpha, data), workspace(len(eta))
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
        own = slice(data.threshold_start[v] + v, data.threshold_start[v + 1] + v + 1)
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
def _pull_ahead(
    mean: np.ndarray,
    factor: np.ndarray,
    data: Ratings,
    traits: np.ndarray,
    d_traits: np.ndarray,
    d_mean: np.ndarray,
    d_factor: np.ndarray,
) -> None:
    """Add each trait's effect through the guides of the occasions before it."""
    times = factor.shape[1]
    for t in range(1, times):
        for n in range(len(data.population)):
            j, at, kind = n * times + t, data.population[n] * times + t, data.kind[n]
            before, spread = factor[kind, t - 1, t - 1], traits[SPREAD, j]
            carry, info, share = (
                factor[kind, t, t - 1] / before,
                traits[INFO, j],
                traits[ROOT, j] ** 2,
            )
            gap = mean[at] - carry * mean[at - 1]
            d_pull, d_info = share * d_traits[PULL, j - 1], share * d_traits[INFO, j - 1]
            both = d_pull * (traits[PULL, j] - info * gap) + d_info * carry * info
            d_gap, d_product = -d_pull * carry * info, -share * carry * both
            d_carry = both + d_info * carry * info - d_gap * mean[at - 1]
            d_traits[PULL, j] += d_pull * carry
            d_traits[INFO, j] += carry * (d_info * carry - d_pull * gap) + d_product * spread**2
            d_mean[at] += d_gap
            d_mean[at - 1] -= d_gap * carry
            d_factor[kind, t, t] += 2 * d_product * spread * info
            d_factor[kind, t, t - 1] += d_carry / before
            d_factor[kind, t - 1, t - 1] -= d_carry * carry / before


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
