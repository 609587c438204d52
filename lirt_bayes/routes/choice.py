"""Which route a model takes."""

from functools import partial
from typing import Any

from lirt_bayes.backend.arrays import Array
from lirt_bayes.errors import InputError, listing
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design
from lirt_bayes.routes import distribution
from lirt_bayes.routes.grid.integral import OnGrid
from lirt_bayes.routes.grid.route import GridRoute
from lirt_bayes.routes.guided.integral import ByImportance
from lirt_bayes.routes.guided.marginal import ImportanceRoute
from lirt_bayes.routes.guided.route import GuidedRoute
from lirt_bayes.routes.integral import Integral
from lirt_bayes.routes.marginal import MarginalRoute
from lirt_bayes.routes.plain.builder import pymc_model
from lirt_bayes.routes.plain.route import PlainRoute
from lirt_bayes.routes.route import SamplingRoute

# Responses to a trait at an occasion, and distinct earlier answers for each person.
_LONG_TEST, _SHARED_STEMS = 8, 0.5
# The share of visits with only the lowest or only the highest scores.
_MANY_EXTREME = 0.1


def beyond_the_grid(design: Design) -> list[str]:
    """What keeps the trait from being a Markov chain and the only latent variable."""
    reasons = [
        design.trait.why_not_markov,
        "random severity" if design.raters.random else None,
        "a person's random effects" if design.terms.personal else None,
    ]
    return [reason for reason in reasons if reason]


def for_sampling(
    design: Design, integrate: bool | None, backend: str = "numba", model: Array = None
) -> SamplingRoute:
    require_unweighted(design)
    if model is not None:
        if integrate is not None:
            raise InputError("A 'model' is sampled as it was built. Leave 'integrate' unset.")
        return PlainRoute.of(design, model)
    if backend == "jax":
        # Only the plain route's arithmetic can run on a GPU.
        return PlainRoute.of(design, for_pymc(design, True) if integrate else None)
    if not _integrates(design, integrate):
        return GuidedRoute.of(design)
    grid = GridRoute.of(design)
    return GuidedRoute.of(design) if integrate is None and _grid_is_dearer(grid) else grid


def _grid_is_dearer(grid: GridRoute) -> bool:
    """Long tests give each person a pattern of their own, and a nearly normal trait.

    The grid then saves no work and needs many nodes, while the guide is at its best. That is not
    so where many scores are extreme, and bound the trait on one side only.
    """
    design, data = grid.design, grid.design.data
    if design.trait.positions == 1 or design.floor:
        return False
    floor, ceiling = design.at_the_ends(data.visit, data.seen.size)
    if (floor | ceiling)[data.seen.ravel()].mean() > _MANY_EXTREME:
        return False
    shared = len(grid.observation.patterns.bundle_depth) < _SHARED_STEMS * data.n_persons
    return not shared and len(data) >= _LONG_TEST * data.seen.sum() * design.trait.count


def has_mml(design: Design) -> bool:
    return not (design.terms.beyond_mml or design.spec.invariance)


def require_mml(design: Design) -> None:
    if design.spec.invariance:
        raise InputError('invariance = "sparse" is a prior, and MML has none. Sample with NUTS.')
    if names := listing(design.terms.beyond_mml):
        raise InputError(
            f"MML integrates over one person at a time, and persons share the effects of {names}. "
            "Sample with NUTS, or remove them from 'random_effects'."
        )


def for_maximising(design: Design) -> MarginalRoute:
    route = ImportanceRoute.of(design) if beyond_the_grid(design) else GridRoute.of(design)
    return route if design.data.weights is None else route.weighted(design.data.shares)


def for_pymc(design: Design, integrate: bool | None) -> Array:
    """The `pm.Model` with priors."""
    require_unweighted(design)
    if _integrates(design, integrate):
        return marginal_model(GridRoute.of(design).tuned(), priors=True)
    return PlainRoute.of(design).own


def marginal_model(route: MarginalRoute, priors: bool) -> Array:
    return pymc_model(route, partial(distribution.observe, route), priors)


def integral(design: Design, draws: Values) -> Integral:
    """Each person's likelihood and conditional trait, with the latent variables integrated out."""
    return integral_type(design)(design, draws)


def integral_type(design: Design) -> type[Integral]:
    return ByImportance if beyond_the_grid(design) else OnGrid


def integrate_as(info: dict[str, Any]) -> bool:
    """The value of `integrate` that takes the route of the fit with this `info`."""
    return info["traits"] == GridRoute.name


def described(info: dict[str, Any]) -> str:
    if "grid" in info:
        return f"The trait was integrated out on {info['grid']['nodes']} points."
    if "points" in info:
        return (
            "Latent variables were integrated out by importance sampling, with "
            f"{info['points']:,} points a person at the maximum."
        )
    return (
        "PyMC sampled the model." if info["traits"] == PlainRoute.name else "Traits were sampled."
    )


def _integrates(design: Design, integrate: bool | None) -> bool:
    """With raters or shared effects NUTS samples the trait, and so can pool those."""
    reasons, data = beyond_the_grid(design), design.data
    reasons += ["raters or facets"] * bool(data.raters or data.facets)
    reasons += ["shared random effects"] * bool(design.terms.shared)
    if integrate and reasons:
        raise InputError(
            f"NUTS cannot integrate the trait out with {' or '.join(reasons)}. Leave 'integrate' "
            "unset."
        )
    return not reasons and design.trait.is_summed_unasked if integrate is None else integrate


def require_unweighted(design: Design) -> None:
    if design.data.weights is not None:
        raise InputError(
            "A posterior cannot allow for survey weights: its intervals would be wrong. Fit by "
            "MML, which gives sandwich errors, or remove 'weight'."
        )
