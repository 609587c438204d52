"""Reading latent variables off the guide."""

from dataclasses import dataclass

import numpy as np

from lirt_bayes.backend.arrays import floats
from lirt_bayes.items.inputs_compiled import INFO, PULL
from lirt_bayes.model.graph import State
from lirt_bayes.model.measurement.bank import Bank
from lirt_bayes.routes.guided.graph import Guide
from lirt_bayes.routes.guided.kernel.importance import importance_log_likelihood
from lirt_bayes.routes.guided.kernel.parts import LOCATION, OFFSET
from lirt_bayes.routes.guided.kernel.proposal import Points
from lirt_bayes.routes.guided.kernel.states import realise
from lirt_bayes.routes.guided.layout import response_order


@dataclass(frozen=True)
class Placed:
    """`log_density` and `trait` have a row for each set of raw values, and the others the last's.

    `trait` is without the clusters' effects. `log_likelihood` is in `response_order`, and the
    rest is by part. `pull` and `squares`, which is summed over the sets, are of the locations as
    measured from the pivot.
    """

    log_density: np.ndarray
    trait: np.ndarray
    location: np.ndarray
    deviation: np.ndarray
    pull: np.ndarray
    information: np.ndarray
    log_likelihood: np.ndarray
    squares: np.ndarray


def log_cpo(items: Bank, mean_inverse: np.ndarray) -> np.ndarray:
    """Each response's log CPO, from its mean inverse likelihood in `response_order`."""
    found = np.empty(len(mean_inverse))
    found[response_order(items)] = -np.log(mean_inverse)
    return found


def place(guide: Guide, state: State, raw: np.ndarray, responses: bool = True) -> Placed:
    """What raw latent variables stand for. Without `responses`, the density leaves those out.

    It is that of a person outside any floor class.
    """
    alpha, beta, *others, offset, _ = map(floats, guide.inputs(state))
    terms, laid = np.empty(len(guide.answers.response_part) * responses), guide.laid
    log_density, trait, squares, parts, memory = realise(
        alpha,
        beta,
        tuple(others),
        offset,
        np.atleast_2d(raw),
        *guide.data.values(),
        laid.trait_at,
        terms,
    )
    node = memory.take(guide.places.location_at) - memory.take(laid.deviation_at)
    deviation, pivot = node - parts[OFFSET] - parts[LOCATION], guide.pivot(state.beta)
    trait += pivot
    return Placed(
        log_density,
        trait,
        parts[LOCATION] + pivot,
        deviation,
        parts[PULL],
        parts[INFO],
        terms,
        squares,
    )


def by_importance(guide: Guide, state: State, points: Points) -> np.ndarray:
    """Each person's marginal log-likelihood."""
    inputs = map(floats, guide.inputs(state))
    return importance_log_likelihood(*inputs, *guide.data.values(), points, False)[1]
