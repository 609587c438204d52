"""The unconstrained coordinates that samplers and optimisers move in.

None of these changes a model. They decide only how easily its posterior is explored.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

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
    """A Normal(0, spread) value in posterior SDs from its posterior mean, given the spread.

    The data's likelihood is taken as exp(pull * value - information * value^2 / 2). As far as that
    holds, the raw value is standard normal whatever the spread, so no funnel arises.
    """

    name = "standardised"
    information: Array
    pull: Array

    @classmethod
    def of(cls, information: np.ndarray) -> Self:
        return cls(information.astype(float), np.zeros(len(information)))

    def backward(self, raw: Array, *arguments: Array) -> Array:
        sd = self._sd(*arguments)
        return sd * (sd * self.pull + raw)

    def forward(self, value: Array, *arguments: Array) -> Array:
        sd = self._sd(*arguments)
        return value / sd - sd * self.pull

    def log_jacobian(self, raw: Array, *arguments: Array) -> Array:
        return log(self._sd(*arguments))

    def centred_on(self, value: np.ndarray, *arguments: Array) -> Self:
        """With the pull that makes this the posterior mean, as far as data could."""
        most = self.information * np.abs(value) + 4 * np.sqrt(self.information)
        return replace(self, pull=np.clip(value / self._sd(*arguments) ** 2, -most, most))

    def _sd(self, centre: Array, spread: Array) -> Array:
        return spread / sqrt(1 + spread**2 * self.information)
