"""The generalised partial credit model (Muraki 1992), which both papers measure with.

log P(k) / P(k - 1) = alpha * (location - beta_k),    k = 1..m
"""

import numpy as np

from lirt_bayes.backend.arrays import Array
from lirt_bayes.backend.deferred import pt
from lirt_bayes.items import inputs_compiled
from lirt_bayes.items.item_type import Derivatives, ItemType, moments


class GPCM(ItemType):
    name, code, is_ordered = "gpcm", inputs_compiled.GPCM, False
    thresholds_are = "the trait at which two neighbouring categories are equally likely"
    equation = (
        "log P(k) / P(k &minus; 1) = &alpha;<sub>v</sub> ({location} &minus; &beta;<sub>vk</sub>)"
    )

    def logits(self, alpha: Array, beta: Array, location: Array) -> Array:
        log_odds = alpha[:, None] * (location[:, None] - beta)
        return pt.concatenate([pt.zeros_like(location)[:, None], log_odds.cumsum(1)], axis=1)

    def probabilities(
        self, alpha: np.ndarray, beta: np.ndarray, location: np.ndarray
    ) -> np.ndarray:
        logits = np.zeros(
            (len(beta) + 1, *np.broadcast_shapes(np.shape(alpha), np.shape(location)))
        )
        for k, threshold in enumerate(beta):
            logits[k + 1] = logits[k] + alpha * (location - threshold)
        logits -= logits.max(0)
        weights = np.exp(logits, out=logits)
        weights /= weights.sum(0)
        return weights

    def derivatives(
        self,
        alpha: np.ndarray,
        beta: np.ndarray,
        location: np.ndarray,
        chance: np.ndarray,
        score: np.ndarray | int,
    ) -> Derivatives:
        expected, variance, skew = moments(chance, 3)
        return Derivatives(alpha * (score - expected), alpha**2 * variance, alpha**3 * skew)

    def points_per_logit(self, noise: float) -> float:
        return noise


def etas(thresholds: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Olsbjerg and Christensen's item parameters: eta_k = -(beta_1 + ... + beta_k)."""
    return -np.hstack([part.cumsum(-1) for part in np.split(thresholds, starts, -1)])
