"""The graded response model (Samejima 1969), with a logistic or a normal distribution function.

P(x >= k) = F(alpha * (location - beta_k)),    beta_1 < ... < beta_m
"""

from abc import abstractmethod

import numpy as np
from scipy.special import expit, ndtr

from lirt_bayes.backend.arrays import Array
from lirt_bayes.backend.deferred import pt
from lirt_bayes.items import inputs_compiled
from lirt_bayes.items.item_type import Derivatives, ItemType

# On the scale of F, as good as infinite.
_ENDLESS = 1e3


class Graded(ItemType):
    is_ordered = True
    thresholds_are = "the trait at which half the answers reach the upper category"
    # The SD of F.
    spread: float

    @abstractmethod
    def cdf(self, z: Array) -> Array: ...

    @abstractmethod
    def density(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """F' and F''."""

    def logits(self, alpha: Array, beta: Array, location: Array) -> Array:
        z, end = (
            alpha[:, None] * (location[:, None] - beta),
            pt.full_like(location[:, None], _ENDLESS),
        )
        upper, lower = pt.concatenate([end, z], axis=1), pt.concatenate([z, -end], axis=1)
        # Of the two ways to take the difference, the one in the nearer tail does not cancel.
        chance = self.cdf(pt.minimum(upper, -lower)) - self.cdf(pt.minimum(lower, -upper))
        return pt.log(pt.maximum(chance, 1e-150))

    def probabilities(
        self, alpha: np.ndarray, beta: np.ndarray, location: np.ndarray
    ) -> np.ndarray:
        z = _cuts(alpha, beta, location)
        tail, above = self.cdf(-np.abs(z)), z > 0
        tail = np.where(above, -tail, tail)
        return (tail[:-1] - tail[1:] + (above[:-1] & ~above[1:])).clip(0)

    def derivatives(
        self,
        alpha: np.ndarray,
        beta: np.ndarray,
        location: np.ndarray,
        chance: np.ndarray,
        score: np.ndarray | int,
    ) -> Derivatives:
        z = _cuts(alpha, beta, location)
        first, second = (own[:-1] - own[1:] for own in self.density(z))
        # Where a chance underflows, all that matters is on which side its category lies.
        pull = np.where(chance > 1e-250, first / chance.clip(1e-250), -np.sign(z[:-1] + z[1:]))
        own = np.take_along_axis(pull, np.broadcast_to(score, pull.shape[1:])[None], 0)[0]
        return Derivatives(
            alpha * own, alpha**2 * (pull * first).sum(0), alpha**3 * (pull * second).sum(0)
        )

    def points_per_logit(self, noise: float) -> float:
        return noise**0.5 / self.spread


class GradedLogit(Graded):
    name, code, spread = "graded", inputs_compiled.LOGIT, np.pi / 3**0.5
    equation = (
        "P(x &ge; k) = logistic(&alpha;<sub>v</sub> ({location} &minus; &beta;<sub>vk</sub>))"
    )

    def cdf(self, z: Array) -> Array:
        return expit(z) if isinstance(z, np.ndarray) else pt.sigmoid(z)

    def density(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tail = expit(-np.abs(z))
        return tail * (1 - tail), -np.sign(z) * tail * (1 - tail) * (1 - 2 * tail)


class GradedProbit(Graded):
    name, code, spread = "graded_probit", inputs_compiled.PROBIT, 1.0
    equation = "P(x &ge; k) = &Phi;(&alpha;<sub>v</sub> ({location} &minus; &beta;<sub>vk</sub>))"

    def cdf(self, z: Array) -> Array:
        return ndtr(z) if isinstance(z, np.ndarray) else pt.erfc(-z / 2**0.5) / 2

    def density(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        height = np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)
        return height, -z * height


def _cuts(alpha: np.ndarray, beta: np.ndarray, location: np.ndarray) -> np.ndarray:
    """The argument of F below each category, and above the last."""
    z = np.empty((len(beta) + 2, *np.broadcast_shapes(np.shape(alpha), np.shape(location))))
    z[0], z[-1] = _ENDLESS, -_ENDLESS
    for k, threshold in enumerate(beta):
        z[k + 1] = alpha * (location - threshold)
    return z.clip(-_ENDLESS, _ENDLESS, out=z)
