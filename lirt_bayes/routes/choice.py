"""Which route a model takes."""

from functools import partial
from typing import Any

from lirt_bayes.backend.arrays import Array
from lirt_bayes.errors import InputError
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design
from lirt_bayes.routes.grid import distribution
from lirt_bayes.routes.grid.integral import OnGrid
from lirt_bayes.routes.grid.route import GridRoute
from lirt_bayes.routes.guided.integral import ByImportance
from lirt_bayes.routes.guided.route import GuidedRoute
from lirt_bayes.routes.integral import Integral
from lirt_bayes.routes.plain.builder import pymc_model
from lirt_bayes.routes.plain.route import PlainRoute
from lirt_bayes.routes.route import Route

type MarginalRoute = GridRoute


def beyond_the_grid(design: Design) -> list[str]:
    """What keeps the trait from being a Markov chain and the only latent variable."""
    reasons = [design.trait.why_not_markov, "random severity" if design.raters.random else None]
    return [reason for reason in reasons if reason]


def for_sampling(
    design: Design, integrate: bool | None, backend: str = "numba", model: Array = None
) -> Route:
    if model is not None:
        if integrate is not None:
            raise InputError("A 'model' is sampled as it was built. Leave 'integrate' unset.")
        return PlainRoute.of(design, model)
    if backend == "jax":
        # Only the plain route's arithmetic can run on a GPU.
        return PlainRoute.of(design, for_pymc(design, True) if integrate else None)
    return GridRoute.of(design) if _integrates(design, integrate) else GuidedRoute.of(design)


def has_mml(design: Design) -> bool:
    return not beyond_the_grid(design)


def require_mml(design: Design) -> None:
    if reasons := beyond_the_grid(design):
        raise InputError(
            f"MML does not cover {' or '.join(reasons)}. Sample with NUTS, or simplify the model."
        )


def for_maximising(design: Design) -> MarginalRoute:
    return GridRoute.of(design)


def for_pymc(design: Design, integrate: bool | None) -> Array:
    """The `pm.Model` with priors."""
    if _integrates(design, integrate):
        return marginal_model(GridRoute.of(design).tuned(), priors=True)
    return PlainRoute.of(design).own


def marginal_model(route: MarginalRoute, priors: bool) -> Array:
    return pymc_model(route, partial(distribution.observe, route.design, route.observation), priors)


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
    return (
        "PyMC sampled the model." if info["traits"] == PlainRoute.name else "Traits were sampled."
    )


def _integrates(design: Design, integrate: bool | None) -> bool:
    """With raters NUTS samples the trait, and so can pool their severities."""
    possible = not (beyond_the_grid(design) or design.data.raters or design.data.facets)
    if integrate and not possible:
        raise InputError(
            "NUTS can integrate the trait out only without raters, and with Markov correlation or "
            "at most two occasions (one in the GMFM-L). Leave 'integrate' unset."
        )
    return possible if integrate is None else integrate
