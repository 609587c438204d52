"""Sampled traits and rater deviations: what is kept of them, draw by draw."""

from dataclasses import dataclass

import numpy as np

from lirt_bayes.design.plan import Plan
from lirt_bayes.graph.compiled import Density
from lirt_bayes.likelihood.conditional import realise
from lirt_bayes.likelihood.ratings import Ratings, Structure, trait_factors
from lirt_bayes.results.values import Values, reporting_factor


@dataclass(frozen=True)
class State:
    """`log_density` and `trait` have a row per state; `log_likelihood` is in `response_order`."""

    log_density: np.ndarray
    trait: np.ndarray
    location: np.ndarray
    information: np.ndarray
    log_likelihood: np.ndarray


def place_latents(plan: Plan, outputs: Values, raw: np.ndarray, pointwise: bool = True) -> State:
    """The state that raw latent variables stand for, given the kernel's arguments by name."""
    data = Ratings(*(plan.arrays[name] for name in Ratings._fields))
    factor = outputs.get("factor")
    if factor is None:
        parts = (
            outputs[name] for name in ("residual_sd", "partial", "effect_sd", "effect_partial")
        )
        factor = trait_factors(
            *parts, Structure(*(plan.arrays[name] for name in Structure._fields))
        )[0]
    terms = np.empty(len(data.response_rating) * pointwise)
    arguments = (
        outputs["alpha"],
        outputs["beta"],
        outputs["mean"],
        factor,
        outputs["offset"],
        outputs["spread"],
    )
    log_density, trait, location, information = realise(*arguments, np.atleast_2d(raw), data, terms)
    return State(log_density, trait, location, information, terms)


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
