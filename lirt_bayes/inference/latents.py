"""Sampled traits and rater deviations: what is kept of them, draw by draw."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from lirt_bayes.design.design import Design
from lirt_bayes.design.patterns import response_order
from lirt_bayes.design.plan import Plan
from lirt_bayes.graph.compiled import Density
from lirt_bayes.likelihood.conditional import realise
from lirt_bayes.likelihood.ratings import Ratings, Structure, trait_factors
from lirt_bayes.results.values import Values, reporting_factor

_COVARIANCE = itemgetter("residual_sd", "partial", "effect_sd", "effect_partial")
_OTHERS = itemgetter("alpha", "beta", "mean", "offset", "spread")


@dataclass(frozen=True)
class State:
    """`log_density` and `trait` have a row per state; `log_likelihood` is in `response_order`."""

    log_density: np.ndarray
    trait: np.ndarray
    location: np.ndarray
    information: np.ndarray
    log_likelihood: np.ndarray


def kernel_data(plan: Plan, kind: Any = Ratings) -> Any:
    return kind(*(plan.arrays[name] for name in kind._fields))


def place_latents(plan: Plan, outputs: Values, raw: np.ndarray, pointwise: bool = True) -> State:
    """The state that raw latent variables stand for, given the kernel's arguments by name."""
    data, factor = kernel_data(plan), outputs.get("factor")
    if factor is None:
        factor = trait_factors(*_COVARIANCE(outputs), kernel_data(plan, Structure))[0]
    terms = np.empty(len(data.response_rating) * pointwise)
    alpha, beta, mean, offset, spread = _OTHERS(outputs)
    states = np.atleast_2d(raw)
    log_density, trait, location, information = realise(
        alpha, beta, mean, factor, offset, spread, states, data, terms
    )
    return State(log_density, trait, location, information, terms)


def log_cpo(design: Design, mean_inverse: np.ndarray) -> np.ndarray:
    """Each response's log CPO, from its mean inverse likelihood in `response_order`."""
    found = np.empty(len(mean_inverse))
    found[response_order(design)] = -np.log(mean_inverse)
    return found


class Recorder:
    """Keeps one chain's parameters and traits, and running sums in place of everything larger."""

    def __init__(self, density: Density, draws: int, keep_deviations: bool) -> None:
        plan, data = density.plan, density.plan.design.data
        self.density, self.count = density, 0
        self.parameters = np.empty((draws, plan.n_parameters))
        if not plan.integrated:
            ratings = len(data.rating_start)
            self.trait = np.empty((draws, data.seen.size), np.float32)
            self.deviation = np.empty((draws, ratings * keep_deviations), np.float32)
            self.deviance = np.empty(draws)
            self.location_sum = np.zeros(ratings)
            self.inverse_likelihood_sum = np.zeros(len(data))

    def __call__(self, z: np.ndarray) -> None:
        plan, i = self.density.plan, self.count
        self.count += 1
        self.parameters[i] = z[: self.parameters.shape[1]]
        if plan.integrated:
            return
        outputs = self.density.outputs(z)
        state = place_latents(plan, outputs, z[self.parameters.shape[1] :])
        origin = outputs["origin"]
        self.trait[i] = state.trait[0] - origin
        if self.deviation.size:
            self.deviation[i] = state.trait[0, plan.arrays["rating_visit"]] - state.location
        self.deviance[i] = -2 * state.log_likelihood.sum()
        self.location_sum += (state.location - origin) * reporting_factor(plan.design, outputs)
        self.inverse_likelihood_sum += np.exp(-state.log_likelihood)
