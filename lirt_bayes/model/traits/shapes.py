"""The shapes that a growth curve can have. The first term of each is the intercept."""

from dataclasses import dataclass

import numpy as np

from lirt_bayes.model.traits.clock import Clock
from lirt_bayes.spec import models
from lirt_bayes.spec.terms import GROWTH_TERMS, SPLINE


@dataclass(frozen=True)
class Polynomial:
    """`unit` is the usual gap between occasions."""

    degree: int
    unit: float

    @property
    def terms(self) -> list[str]:
        return list(GROWTH_TERMS[: self.degree + 1])

    def columns(self, elapsed: np.ndarray) -> np.ndarray:
        return elapsed[..., None] ** np.arange(self.degree + 1.0)

    @property
    def per_gap(self) -> np.ndarray:
        """Turns each coefficient into one of the size that priors refer to."""
        return self.unit ** np.arange(self.degree + 1.0)

    @property
    def free_map(self) -> np.ndarray:
        return np.diag(1 / self.per_gap)

    @property
    def formula(self) -> list[str]:
        powers = ["", " t", *(f" t<sup>{q}</sup>" for q in range(2, self.degree + 1))]
        return [f"b<sub>n{q}</sub>{powers[q]}" for q in range(self.degree + 1)]


@dataclass(frozen=True)
class Spline:
    """Its coefficients are the level at the first knot, and the change from there to each other.

    It is a natural cubic spline or a broken line, and is straight beyond the outer knots.
    """

    spec: models.Spline
    origin: float

    @property
    def terms(self) -> list[str]:
        return ["intercept", *(f"{SPLINE}[{knot:.10g}]" for knot in self.spec.knots[1:])]

    def columns(self, elapsed: np.ndarray) -> np.ndarray:
        from scipy.interpolate import make_interp_spline

        knots, degree = np.array(self.spec.knots) - self.origin, self.spec.degree
        at_knots = np.eye(len(knots))
        at_knots[:, 0] = 1
        curve = make_interp_spline(
            knots, at_knots, degree, bc_type="natural" if degree > 1 else None
        )
        inside = elapsed.clip(knots[0], knots[-1])
        return (curve(inside) + curve(inside, 1) * (elapsed - inside)[..., None]).round(13)

    @property
    def per_gap(self) -> np.ndarray:
        return np.ones(len(self.terms))

    @property
    def free_map(self) -> np.ndarray:
        """Free coordinates are changes from one knot to the next."""
        found = np.tri(len(self.terms))
        found[1:, 0] = 0
        return found

    @property
    def formula(self) -> list[str]:
        return ["b<sub>n0</sub>", "&Sigma;<sub>q</sub> b<sub>nq</sub> B<sub>q</sub>(t)"]


type Shape = Polynomial | Spline


def shape_of(growth: int | models.Spline | None, clock: Clock) -> Shape:
    if isinstance(growth, models.Spline):
        return Spline(growth, clock.origin)
    return Polynomial(growth or 0, clock.unit)


def among(shape: Shape, names: list[str]) -> list[int]:
    """The positions of the terms that these random effects name."""
    return [q for q, term in enumerate(shape.terms) if term.partition("[")[0] in names]
