"""What a route provides so that its marginal likelihood can be maximised."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from lirt_bayes.backend.arrays import Array
from lirt_bayes.machine import Advance
from lirt_bayes.model.component import Values
from lirt_bayes.model.graph import State
from lirt_bayes.routes.integral import Integral
from lirt_bayes.routes.optimise import Objective
from lirt_bayes.routes.route import Route

type Limits = tuple[np.ndarray, np.ndarray]


class Top(NamedTuple):
    """`error` is that of integrating the latent variables out of `log_likelihood`."""

    route: MarginalRoute
    x: np.ndarray
    log_likelihood: float
    error: float


@dataclass(frozen=True)
class MarginalRoute(Route):
    """One whose x has only parameters."""

    # In log-likelihood units: the error that is allowed, and a gain that is not worth a step.
    tolerance: ClassVar[float]
    negligible: ClassVar[float]

    @abstractmethod
    def maximised(
        self, x: np.ndarray, near: MarginalRoute | None, tolerance: float, advance: Advance
    ) -> Top:
        """From x, integrating ever more closely. With `near`, x is from that route's maximum.

        Where accuracy is dear, a larger `tolerance` than the route's own saves time.
        """

    @abstractmethod
    def objective(self) -> Objective:
        """The weighted log-likelihood, and its gradient."""

    @abstractmethod
    def for_curvature(self) -> Self:
        """Accurate enough for standard errors."""

    @abstractmethod
    def curvature(self, x: np.ndarray) -> np.ndarray:
        """Minus the Hessian."""

    @abstractmethod
    def symbolic(self, state: State) -> Array:
        """`by_person` for a PyMC model."""

    @abstractmethod
    def integral(self, draws: Values) -> Integral:
        """Good enough for drawing traits."""

    @abstractmethod
    def accuracy(self, error: float) -> str:
        """In words, for a verdict."""

    @abstractmethod
    def inaccuracy(self, error: float) -> list[str]:
        """A complaint about the error, if there is one."""

    def error_info(self, error: float) -> dict[str, float]:
        """What a fit records of it."""
        return {}

    @property
    def limits(self) -> Limits:
        each = self.layout.each
        return each(lambda free: free.limits[0]), each(lambda free: free.limits[1])

    @property
    def rough_errors(self) -> np.ndarray:
        return self.layout.each(lambda free: free.counts) ** -0.5
