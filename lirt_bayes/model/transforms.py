"""The unconstrained coordinates that samplers and optimisers move in.

None of these changes a model. They decide only how easily its posterior is explored.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from lirt_bayes.backend.arrays import (
    Array,
    exp,
    expm1,
    log,
    sigmoid,
    softplus,
    sqrt,
)

# The unconstrained value of an SD that may vanish is about the SD in these units.
SOFT_UNIT = 0.05


class Transform:
    """This one leaves values as they are. Each method also gets its distribution's arguments."""

    name: ClassVar[str] = ""

    def backward(self, raw: Array, *arguments: Array) -> Array:
        return raw

    def forward(self, value: Array, *arguments: Array) -> Array:
        return value

    def log_jacobian(self, raw: Array, *arguments: Array) -> Array:
        return 0.0


class Log(Transform):
    name = "log"

    def backward(self, raw: Array, *arguments: Array) -> Array:
        return exp(raw)

    def forward(self, value: Array, *arguments: Array) -> Array:
        return log(value)

    def log_jacobian(self, raw: Array, *arguments: Array) -> Array:
        return raw


class Softplus(Transform):
    """Like the log near 0, and linear above.

    The log of an SD that may be 0 has a long left tail and a wall on the right, where NUTS sticks.
    """

    name = "softplus"

    def backward(self, raw: Array, *arguments: Array) -> Array:
        return SOFT_UNIT * softplus(raw)

    def forward(self, value: Array, *arguments: Array) -> Array:
        return value / SOFT_UNIT + log(-expm1(-value / SOFT_UNIT))

    def log_jacobian(self, raw: Array, *arguments: Array) -> Array:
        return np.log(SOFT_UNIT) - softplus(-raw)


@dataclass(frozen=True, eq=False)
class Interval(Transform):
    name = "interval"
    lower: Array
    upper: Array

    def backward(self, raw: Array, *arguments: Array) -> Array:
        return self.lower + (self.upper - self.lower) * sigmoid(raw)

    def forward(self, value: Array, *arguments: Array) -> Array:
        return log(value - self.lower) - log(self.upper - value)

    def log_jacobian(self, raw: Array, *arguments: Array) -> Array:
        return log(self.upper - self.lower) - 2 * softplus(-raw) - raw


@dataclass(frozen=True, eq=False)
class ByPosteriorSD(Transform):
    """A Normal(centre, spread) value in units of its posterior SD, given the data's `information`.

    That is the centred form when the data say much, and the non-centred form when the spread
    vanishes, so neither funnel arises.
    """

    name = "standardised"
    information: Array

    def backward(self, raw: Array, *arguments: Array) -> Array:
        centre, sd = self._shrunk(*arguments)
        return centre + sd * raw

    def forward(self, value: Array, *arguments: Array) -> Array:
        centre, sd = self._shrunk(*arguments)
        return (value - centre) / sd

    def log_jacobian(self, raw: Array, *arguments: Array) -> Array:
        return log(self._shrunk(*arguments)[1])

    def _shrunk(self, centre: Array, spread: Array) -> tuple[Array, Array]:
        share = 1 / (1 + spread**2 * self.information)
        return centre * share, spread * sqrt(share)
