"""Whether the occasions that persons attended can identify a growth model."""

import numpy as np

from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError, listing
from lirt_bayes.model.linear import first_dependent
from lirt_bayes.spec.models import GMFML
from lirt_bayes.spec.terms import GROWTH_TERMS


def require_occasions(spec: GMFML, data: Responses) -> None:
    occasions, degree = int(data.seen.any(0).sum()), spec.growth or 0
    by_time = (degree and not spec.departures) or set(spec.random_coefficients) - {"intercept"}
    if by_time and not data.spaced and data.ages is None:
        example = ", ".join(f'"{label}" = {i}' for i, label in enumerate(data.times[:3]))
        raise InputError(
            "The growth curve depends on how far apart the occasions are, and 'times' gives only "
            f"their order. Give each its time, as in times = {{{example}}}."
        )
    if degree >= occasions and data.ages is None:
        raise InputError(
            f"growth = {degree} needs {degree + 1} occasions, and the data have {occasions}. "
            f"Use growth = {occasions - 1} or less."
        )


def require_separable(spec: GMFML, data: Responses) -> None:
    """The covariances between occasions that some person shows must separate every term."""
    order, powers = (
        spec.ar or 0,
        sorted({GROWTH_TERMS.index(term) for term in spec.random_coefficients}),
    )
    if max(powers, default=0) > (spec.growth or 0):
        raise InputError(
            f"'random_effects' ({listing(spec.random_coefficients)}) goes beyond growth = "
            f"{spec.growth}. Raise 'growth' or drop the term."
        )
    if data.ages is not None and order > 1:
        raise InputError("With each person's own times, residuals are AR(1) or white. Use ar = 1.")
    later, earlier = np.nonzero(np.tril(data.seen.T.astype(float) @ data.seen))
    lag = later - earlier
    # Derivatives of those covariances by each parameter, at an arbitrary autocorrelation.
    random = [
        later**a * earlier**b + later**b * earlier**a for a in powers for b in powers if a <= b
    ]
    residual = [(lag == 0) * 1.0] if order == 0 else [lag**k * 0.6**lag for k in range(order + 1)]
    if spec.sd_by_time:
        residual += [
            residual[0] * ((later == t) * 1 + (earlier == t)) for t in np.unique(later)[1:]
        ]
    if first_dependent(np.array(residual + random, float).T) is not None:
        extra = f" with random {listing(spec.random_coefficients)}" if powers else ""
        extra += " and 'sd_by_time'" * bool(spec.sd_by_time)
        raise InputError(
            f"The {data.n_times} occasion(s), as persons attended them, cannot identify ar = "
            f"{order}{extra}. Lower 'ar'{' or drop a random effect' if powers else ''}."
        )
