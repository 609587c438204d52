"""The joint log density of `guide` with its gradient, from each of its steps in reverse."""

import numpy as np

from lirt_bayes.backend.arrays import Floats
from lirt_bayes.backend.jit import inline, kernel, loop, span
from lirt_bayes.items.gpcm_compiled import answer, fit_sites, pull_sites
from lirt_bayes.items.inputs_compiled import INFO, PULL, Answers, Probes
from lirt_bayes.model.traits.factors_compiled import (
    pull_random,
    pull_scaled_factors,
    shaped,
    trait_factors,
)
from lirt_bayes.model.traits.structure_compiled import Structure
from lirt_bayes.routes.guided.kernel.guide import (
    CENTRE,
    ROOT,
    SPREAD,
    STANDARD,
    VALUE,
    WEIGHT,
    Ratings,
    condition,
    place,
)


@kernel
def joint_log_density(
    alpha: Floats,
    beta: Floats,
    mean: Floats,
    sd: Floats,
    partial: Floats,
    random_sd: Floats,
    random_partial: Floats,
    offset: Floats,
    spread: Floats,
    trait_raw: Floats,
    deviation_raw: Floats,
    data: Ratings,
    answers: Answers,
    probes: Probes,
    structure: Structure,
) -> tuple:
    """A `Kernel` whose units are the persons. Their own terms come from `states.realise`."""
    sds, partials, random_sds, random_partials, loading = shaped(
        sd, partial, random_sd, random_partial, structure
    )
    (groups, times, terms), sets = loading.shape, len(random_sds)
    factor, residual, loaded = trait_factors(sd, partial, random_sd, random_partial, structure)

    sites = fit_sites(alpha, beta, answers.threshold_start, probes)
    traits, ratings = condition(sites, mean, factor, offset, spread, data)
    total = place(mean, factor, offset, trait_raw, deviation_raw, data, traits, ratings)
    d_alpha, d_beta, nothing = np.zeros(len(alpha)), np.zeros(len(beta)), np.zeros(0)
    d_location = np.zeros(len(data.rating_visit))
    weight = ratings[WEIGHT] if len(data.weight) else nothing
    total += answer(
        alpha, beta, ratings[VALUE], weight, answers, nothing, d_alpha, d_beta, d_location
    )

    d_mean, d_factor = np.zeros(len(mean)), np.zeros((groups, times, times))
    d_offset, d_spread = np.zeros(len(offset)), np.zeros(len(spread))
    d_trait_raw, d_deviation_raw = np.zeros(len(trait_raw)), np.zeros(len(data.rating_visit))
    d_traits, d_sites = np.zeros((3, len(trait_raw))), np.zeros((len(sites), 2))
    d_ratings = np.empty((4, len(data.rating_visit)))
    _pull_placing(ratings, d_location, d_deviation_raw, d_ratings, data, d_traits[2])
    _pull_traits(factor, data, traits, d_traits, np.zeros(times), d_mean, d_factor, d_trait_raw)
    _pull_ahead(mean, factor, data, traits, d_traits, d_mean, d_factor)
    _pull_ratings(offset, data, ratings, d_ratings, d_traits, d_offset, d_spread, d_sites)
    pull_sites(alpha, beta, answers.threshold_start, probes, d_sites, d_alpha, d_beta)

    d_tau = np.zeros((sets, terms, terms))
    if terms:
        d_factor = pull_random(
            residual, loading, structure.random_set, factor, loaded, d_factor, d_tau
        )
    d_random_partial, d_random_sd = pull_scaled_factors(random_partials, random_sds, d_tau)
    d_partial, d_sd = pull_scaled_factors(partials, sds, d_factor)
    return (
        total, nothing, d_alpha, d_beta, d_mean, d_sd.reshape(-1), d_partial.reshape(-1),
        d_random_sd.reshape(-1), d_random_partial.reshape(-1),
        d_offset, d_spread, d_trait_raw, d_deviation_raw[: len(deviation_raw)],
    )  # fmt: skip


@inline
def _pull_standard(
    level: np.ndarray, j: int, d_value: float, d_own: float
) -> tuple[float, float, float, float, float]:
    """The gradient by pull, info, spread, centre and raw, given that by value and by standard."""
    info, spread, root, centre = level[INFO, j], level[SPREAD, j], level[ROOT, j], level[CENTRE, j]
    standard, share, excess = level[STANDARD, j], root * root, level[PULL, j] - info * centre
    d_standard = d_own + d_value * spread - level[WEIGHT, j] * standard
    d_pull = d_standard * spread * share
    # By spread^2 * info, which enters through the root alone.
    d_product = -0.5 * share * (d_standard * standard + d_pull * excess + level[WEIGHT, j])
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
        group = data.covariance_group[n]
        for step in range(np.int64(times) - 1, -1, -1):
            t, d_own = np.uintp(step), 0.0
            j = n * times + t
            for later in span(step + 1, times):
                d_own += d_centres[later] * factor[group, later, t]
                d_factor[group, later, t] += d_centres[later] * traits[STANDARD, j]
            d_pull, d_info, d_spread, d_centres[t], d_raw[j] = _pull_standard(
                traits, j, d_traits[2, j], d_own
            )
            d_traits[PULL, j], d_traits[INFO, j] = d_pull, d_info
            d_factor[group, t, t] += d_spread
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
            j, at, group = n * times + t, data.population[n] * times + t, data.covariance_group[n]
            before, spread = factor[group, t - 1, t - 1], traits[SPREAD, j]
            carry, info, share = (
                factor[group, t, t - 1] / before,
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
            d_factor[group, t, t] += 2 * d_product * spread * info
            d_factor[group, t, t - 1] += d_carry / before
            d_factor[group, t - 1, t - 1] -= d_carry * carry / before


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
