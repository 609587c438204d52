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

from lirt_bayes.backend.arrays import Floats, Indices
from lirt_bayes.backend.jit import inline, log, loop, routine, span
from lirt_bayes.items.inputs_compiled import INFO, PULL

HALF_LOG_2PI = 0.5 * np.log(2 * np.pi)


class Ratings(NamedTuple):
    """Whose each rating is. `weight` is by person, and empty where each counts once."""

    population: Indices
    covariance_group: Indices
    rating_visit: Indices
    rating_condition: Indices
    rating_site: Indices
    weight: Floats


# Rows of the array that describes one level of latent variables, with a column for each variable.
# The first two are its `PULL` and `INFO`.
SPREAD, ROOT, CENTRE, STANDARD, VALUE, LOG_DENSITY, WEIGHT = range(2, 9)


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
            j, at, group = n * times + t, data.population[n] * times + t, data.covariance_group[n]
            carry, info = factor[group, t, t - 1] / factor[group, t - 1, t - 1], traits[INFO, j]
            gap, share = mean[at] - carry * mean[at - 1], 1 / (1 + factor[group, t, t] ** 2 * info)
            traits[PULL, j - 1] += carry * share * (traits[PULL, j] - info * gap)
            traits[INFO, j - 1] += carry**2 * share * info


@routine
def condition(
    sites: np.ndarray,
    mean: np.ndarray,
    factor: np.ndarray,
    offset: np.ndarray,
    spread: np.ndarray,
    data: Ratings,
) -> tuple[np.ndarray, np.ndarray]:
    """The levels of traits and of ratings, filled in as far as the guide decides them."""
    times, weighted = factor.shape[1], len(data.weight) > 0
    traits = np.zeros((9, len(data.population) * times))
    ratings = np.empty((9, len(data.rating_visit)))
    for c in range(ratings.shape[1]):
        site = data.rating_site[c]
        ratings[PULL, c], ratings[INFO, c] = sites[site, PULL], sites[site, INFO]
        ratings[SPREAD, c] = spread[data.rating_condition[c]]
        ratings[WEIGHT, c] = data.weight[data.rating_visit[c] // times] if weighted else 1.0
    _shrink(ratings)
    for c in range(ratings.shape[1]):
        # What a rating says about the trait once its own deviation is integrated out.
        visit, share, info = data.rating_visit[c], ratings[ROOT, c] ** 2, ratings[INFO, c]
        traits[PULL, visit] += share * (ratings[PULL, c] + info * offset[data.rating_condition[c]])
        traits[INFO, visit] += share * info
    for n in range(len(data.population)):
        for t in range(times):
            traits[SPREAD, n * times + t] = factor[data.covariance_group[n], t, t]
            traits[WEIGHT, n * times + t] = data.weight[n] if weighted else 1.0
    _look_ahead(mean, factor, data, traits)
    _shrink(traits)
    return traits, ratings


@inline
def _standard(
    pull: float, info: float, spread: float, root: float, centre: float, raw: float
) -> float:
    return root * (raw + spread * root * (pull - info * centre))


@loop
def _log_density(level: np.ndarray, constant: float) -> float:
    root, standard, own, total = level[ROOT], level[STANDARD], level[LOG_DENSITY], 0.0
    weight = level[WEIGHT]
    for j in range(len(own)):
        own[j] = log(root[j]) - 0.5 * standard[j] ** 2 - constant
        total += weight[j] * own[j]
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
    """Turn raw variables into traits and locations, and give their log density."""
    times = np.uintp(factor.shape[1])
    for t in span(0, times):
        for n in span(0, len(data.population)):
            centre, j = mean[data.population[n] * times + t], n * times + t
            for k in span(0, t):
                centre += factor[data.covariance_group[n], t, k] * traits[STANDARD, n * times + k]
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
    return _log_density(traits, HALF_LOG_2PI) + _log_density(ratings, HALF_LOG_2PI * random)
