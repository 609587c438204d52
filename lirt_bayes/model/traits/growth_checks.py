"""Whether the occasions that persons attended can identify a growth model."""

from itertools import combinations_with_replacement

import numpy as np

from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError, listing
from lirt_bayes.model.linear import first_dependent
from lirt_bayes.model.traits.covariance import Covariance
from lirt_bayes.model.traits.shapes import Shape, Spline
from lirt_bayes.spec.models import GMFML

# Persons whose own times are looked at.
_EXAMPLES = 200


def require_occasions(spec: GMFML, data: Responses, shape: Shape) -> None:
    occasions, degree = int(data.seen.any(0).sum()), len(shape.terms) - 1
    by_time = (degree and not spec.departures) or set(spec.random_coefficients) - {"intercept"}
    if by_time and not data.spaced and data.ages is None:
        example = ", ".join(f'"{label}" = {i}' for i, label in enumerate(data.times[:3]))
        raise InputError(
            "The growth curve depends on how far apart the occasions are, and 'times' gives only "
            f"their order. Give each its time, as in times = {{{example}}}."
        )
    if isinstance(shape, Spline):
        times = data.time_values if data.ages is None else data.ages[data.seen]
        if first_dependent(shape.columns(np.unique(times) - shape.origin)) is not None:
            raise InputError(
                f"The data's times, from {times.min():g} to {times.max():g}, cannot identify a "
                f"spline with knots at {listing(shape.spec.knots, 25)}. Use fewer, within them."
            )
    elif degree >= occasions and data.ages is None:
        raise InputError(
            f"growth = {degree} needs {degree + 1} occasions, and the data have {occasions}. "
            f"Use growth = {occasions - 1} or less."
        )


def require_separable(spec: GMFML, data: Responses, covariance: Covariance) -> None:
    """The covariances between occasions that some person shows must separate every term."""
    order, powers = spec.ar or 0, spec.random_coefficients
    if data.ages is not None and order > 1:
        raise InputError("With each person's own times, residuals are AR(1) or white. Use ar = 1.")
    together = (data.seen.T.astype(float) @ data.seen)[None]
    loading = covariance.loading[:1]
    if data.ages is not None:
        fullest = np.argsort(-data.seen.sum(1), kind="stable")[:_EXAMPLES]
        together = data.seen[fullest, :, None] & data.seen[fullest, None, :]
        loading = covariance.loading[fullest]
    person, later, earlier = np.nonzero(np.tril(together))
    lag, now, then = later - earlier, loading[person, later].T, loading[person, earlier].T
    # Derivatives of those covariances by each parameter, at an arbitrary autocorrelation.
    random = [
        now[a] * then[b] + now[b] * then[a]
        for a, b in combinations_with_replacement(range(covariance.terms), 2)
    ]
    residual = [(lag == 0) * 1.0] if order == 0 else [lag**k * 0.6**lag for k in range(order + 1)]
    if spec.sd_by_time:
        residual += [
            residual[0] * ((later == t) * 1 + (earlier == t)) for t in np.unique(later)[1:]
        ]
    if first_dependent(np.array(residual * spec.residual + random, float).T) is not None:
        extra = f" with random {listing(spec.random_coefficients)}" if powers else ""
        extra += " and 'sd_by_time'" * bool(spec.sd_by_time)
        raise InputError(
            f"The {data.n_times} occasion(s), as persons attended them, cannot identify ar = "
            f"{order}{extra}. Lower 'ar'{' or drop a random effect' if powers else ''}."
        )
