"""The shape of the likelihood at its maximum, and the standard errors that follow."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import eigvalsh, orth

from lirt_bayes.inference.search import Maximum
from lirt_bayes.model.traits.correlations import lagged_pairs
from lirt_bayes.routes.marginal import MarginalRoute
from lirt_bayes.routes.optimise import FIRM, Objective, covariance_factor

# Less curvature means a standard error above 30, which on the free scales is no information.
_FLAT = 1e-3
# In standard errors. Calling such an SD 0 costs 0.005 of log-likelihood.
_AS_GOOD_AS_ZERO = 0.1
# As a share of the trait's SD.
_NEAR_ZERO = 0.15
_SINGULAR = (
    "The random coefficients' covariance is singular, or nearly so. That is a valid maximum, but "
    "their correlations say little."
)
_NO_CARRY = "The autocorrelation is 0. That is a valid maximum, but its interval says nothing."
_NO_CLASS = "A floor class is empty. That is a valid maximum, but its interval says nothing."


@dataclass(frozen=True)
class Peak:
    """`factor` @ `factor`.T is the covariance of x. If it is flat, its first column is that way.

    `shortfall` is the gain still to be had, and `info` goes into the fit's.
    """

    x: np.ndarray
    log_likelihood: float
    factor: np.ndarray
    is_flat: bool
    shortfall: float
    info: dict[str, Any] = field(default_factory=dict)


def at_the_peak(found: Maximum) -> Peak:
    route, x, (lower, upper) = found.route, found.x, found.route.limits
    rough, info = route.for_curvature(), dict[str, Any]()
    precision, edges = rough.curvature(x), _at_an_edge(route, x)
    is_signed = route.layout.each(lambda free: free.is_signed) > 0
    objective = route.objective()
    _mend_near_zero(route, objective, x, is_signed, precision)
    if _hold_correlations(route, x, precision):
        edges.setdefault(_SINGULAR, _correlations(route))
    loose = np.any([np.zeros(len(x), bool), *edges.values()], axis=0)
    inside = (x > lower + 1e-6) & (x < upper - 1e-6) | loose
    if loose.any():
        # On their unconstrained scale the likelihood is level there, and would look unidentified.
        precision[np.diag_indices(len(x))] += 2 * FIRM * loose
        info["remarks"] = list(edges)
    factor, values = covariance_factor(precision[np.ix_(inside, inside)], least=_FLAT)
    factor = factor if inside.all() else np.eye(len(x))[:, inside] @ factor

    gain, shortfall, is_flat = 0.0, 0.0, False
    if found.causes.texts:
        factor = factor[:, values > _FLAT]
    else:
        x, gain, gradient = _newton(route, objective, x, factor[:, values >= FIRM])
        shortfall = float(np.sum((factor.T @ gradient) ** 2) / 2)
        is_flat = values[0] < _FLAT or not inside.all()
        if values[0] < FIRM and not loose.any():
            is_flat = is_flat or _curvature_along(rough.objective(), x, factor[:, 0]) < _FLAT
    zero = is_signed & (np.abs(x) < _AS_GOOD_AS_ZERO * np.linalg.norm(factor, axis=1))
    if route.design.data.weights is not None:
        factor, info["effective_parameters"] = _sandwich(rough, x, factor, zero)
    sign = _signs(route, is_signed & (x < 0))
    x, factor = np.where(zero, 0, sign * x), sign[:, None] * factor
    return Peak(x, found.log_likelihood + gain, factor, bool(is_flat), shortfall, info)


def _mend_near_zero(
    route: MarginalRoute,
    objective: Objective,
    x: np.ndarray,
    is_signed: np.ndarray,
    precision: np.ndarray,
) -> None:
    """Measure a small SD's curvature over a distance, where that at the maximum is slight.

    The likelihood is a function of its square, and so may fall only as its fourth power. Few points
    can even make it seem to rise.
    """
    reach = _NEAR_ZERO * route.design.rough_sd
    for i in np.flatnonzero(is_signed & (np.abs(x) < reach) & (np.diag(precision) < reach**-2)):
        step = reach * (np.arange(len(x)) == i)
        fall = (objective(x - step)[1] - objective(x + step)[1])[i]
        precision[i, i] = max(precision[i, i], fall / (2 * reach))


def _hold_correlations(route: MarginalRoute, x: np.ndarray, precision: np.ndarray) -> bool:
    """Part the random coefficients' correlations from the rest, if a small SD leaves them flat."""
    own = route.working(x).trait.covariance
    if not (len(own.random_partial) and len(own.random_sd)):
        return False
    is_small = np.abs(own.random_sd).min() < _NEAR_ZERO * route.design.rough_sd
    if not is_small or eigvalsh(precision, subset_by_index=[0, 0])[0] > _FLAT:
        return False
    held = _correlations(route)
    alone = precision[held, held].clip(0)
    precision[held] = precision[:, held] = 0
    precision[held, held] = alone
    return True


def _correlations(route: MarginalRoute) -> np.ndarray:
    """Marks for those of the random coefficients."""
    marks = np.zeros(route.layout.n_parameters, bool)
    marks[route.layout[route.model.trait.random[1]]] = True
    return marks


def _newton(
    route: MarginalRoute, objective: Objective, x: np.ndarray, firm: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray]:
    """Steps to the exact maximum. Returns it, what they gained, and the gradient there."""
    value, gradient = objective(x)
    before = value
    for _ in range(5):
        step = firm @ (firm.T @ gradient)
        if not step @ gradient / 2 > 2 * route.negligible:
            break
        if not (trial := objective(x + step))[0] > value:
            break
        x, (value, gradient) = x + step, trial
    return x, value - before, gradient


def _curvature_along(objective: Objective, x: np.ndarray, direction: np.ndarray) -> float:
    """A curved ridge is flat only along its very top, so it is measured again there."""
    step = 1e-4 * direction / np.linalg.norm(direction)
    return float((objective(x - step)[1] - objective(x + step)[1]) @ step / 2e-8)


def _sandwich(
    route: MarginalRoute, x: np.ndarray, factor: np.ndarray, zero: np.ndarray
) -> tuple[np.ndarray, float]:
    """The factor of H^-1 J H^-1 for the weighted scores' covariance J, and the trace of H^-1 J."""
    data = route.design.data
    scores = (data.shares[:, None] * route.scores(x))[data.seen.any(1) & (data.shares > 0)] @ factor
    meat = len(scores) * np.atleast_2d(np.cov(scores.T))
    # Every score by an SD that is `zero` vanishes, so it takes the others' design effect.
    held = orth(factor[zero].T)
    meat += np.trace(meat) / max(len(meat) - zero.sum(), 1) * held @ held.T
    sizes, axes = np.linalg.eigh(meat)
    return factor @ (axes * np.sqrt(sizes.clip(0))) @ axes.T, float(sizes.sum())


def _at_an_edge(route: MarginalRoute, x: np.ndarray) -> dict[str, np.ndarray]:
    """Marks for the values whose maximum is at the end of their range, by what to say of them.

    Random coefficients' correlations count as such if one is about 1, or an SD about 0.
    """
    found, working, index = {}, route.working(x), np.arange(len(x))
    own = working.trait.covariance
    if len(own.random_partial):
        vanishes = np.abs(own.random_sd).min(initial=np.inf) < 0.02 * route.design.rough_sd
        if vanishes or np.abs(own.random_partial).max() > 0.95:
            found[_SINGULAR] = _correlations(route)
    # Over own times it cannot be negative.
    if route.design.data.ages is not None and (own.partial < 0.01).any():
        found[_NO_CARRY] = np.isin(index, index[route.layout[route.model.trait.partial]])
    empty = working.floor_share * route.design.data.n_persons < 0.1
    if route.model.further and empty.any():
        found[_NO_CLASS] = np.isin(
            index, index[route.layout[route.model.further.floor_share]][empty]
        )
    return found


def _signs(route: MarginalRoute, negative: np.ndarray) -> np.ndarray:
    """What makes every SD positive and leaves the model as it is."""
    sign = np.where(negative, -1, 1)
    if (terms := route.design.covariance.terms) > 1:
        sd, partial = (route.layout[free] for free in route.model.trait.random)
        by_term = sign[sd].reshape(-1, terms)
        products = by_term[:, lagged_pairs(terms, terms)].prod(-1).ravel()
        sign[partial][: len(products)] = products
    return sign
