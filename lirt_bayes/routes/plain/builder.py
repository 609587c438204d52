"""The model in ordinary PyMC, under the names and on the scale that results have."""

import hashlib
from collections.abc import Callable

import numpy as np

from lirt_bayes.backend.arrays import Array, Map
from lirt_bayes.backend.deferred import pm, pytensor
from lirt_bayes.model.axes import parameter_axes, theta_axes
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design
from lirt_bayes.model.free import Variables
from lirt_bayes.model.values import reported
from lirt_bayes.routes.route import Route

# A coordinate that no variable uses. Unlike an attribute, it survives `pm.do` and `pm.observe`.
BUILT_FROM = "built_from"


def observe(design: Design, values: Values) -> None:
    """Level 1: a response follows its item, at the person's trait less the rater's deviation."""
    data, terms = design.data, design.terms
    theta = design.trait.theta(values, _standard_normal)
    if terms.has_clusters:
        theta = theta + terms.in_trait(values).reshape(design.trait.shape)
    axes = theta_axes(design)
    if design.trait.count > 1:
        theta = theta.reshape(tuple(map(len, axes.values())))
    theta = pm.Deterministic("theta", theta, dims=tuple(axes))
    deviation = design.raters.deviation(values, _standard_normal)
    if data.raters or data.facets:
        deviation = pm.Deterministic("deviation", deviation, dims="rating")
    own = data.person, data.time, design.items.trait[design.items.versions.of_response]
    location = theta[own[: len(axes)]] - deviation[data.rating]
    if design.trends:
        location = location - Map.of(design.trends.matrix(np.arange(len(data))))(values["trend"])
    if terms:
        location = location + terms.beside_trait(values, _standard_normal)
    logits = design.bank.logits(values, location)
    if design.floor:
        logits = design.floor.logits(values, logits)
    pm.Categorical("responses", logit_p=logits, observed=data.score, dims="response")


def pymc_model(route: Route, observe: Callable[[Values], None], priors: bool = True) -> Array:
    """The route's parameters as named variables, which `observe` is given."""
    design = route.design
    # The parameters are doubles, whatever the user's own models do.
    with pytensor.config.change_flags(floatX="float64"), pm.Model(model=None) as model:
        _add_dimensions(design)
        working = route.model.build(Variables(priors))
        observe(_named(design, reported(design, route.model, working, route.hyperparameters)))
    return model


def identity(design: Design) -> str:
    """Equal for designs of the same specification, responses and covariates."""
    data = design.data
    parts = (
        design.spec.every_key(),
        data.fingerprint,
        data.items,
        data.rater.tobytes(),
        design.raters.of_rating.tobytes(),
        design.raters.regression.columns.tobytes(),
        design.means.basis.tobytes(),
    )
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _named(design: Design, values: Values) -> Values:
    """All that follows is computed from the named variables, so that `pm.do` can set them."""

    def implied(values: Values) -> Values:
        return {name: v for part in design.components for name, v in part.implied(values).items()}

    def named(name: str, value: Array) -> Array:
        axes = parameter_axes(design, name)
        pm.modelcontext(None).add_coords(axes.coords)
        return axes.values(pm.Deterministic(name, axes.array(value), dims=tuple(axes.coords)))

    later = implied(values)
    first = {name: named(name, value) for name, value in values.items() if name not in later}
    return first | {name: named(name, value) for name, value in implied(first).items()}


def _add_dimensions(design: Design) -> None:
    data, model = design.data, pm.modelcontext(None)
    model.add_coords(theta_axes(design) | {BUILT_FROM: [identity(design)]})
    model.add_coord("position", length=design.trait.positions)
    model.add_coord("response", length=len(data))
    model.add_coord("rating", length=len(data.rating_start))
    model.add_coord("random_term", length=design.covariance.terms)
    model.add_coord("personal_level", length=len(design.terms.personal_example))


def _standard_normal(name: str, dims: tuple[str, ...]) -> Array:
    lengths = pm.modelcontext(None).dim_lengths
    return pm.Normal(
        f"{name}_raw", dims=dims, shape=[int(lengths[dim].get_value()) for dim in dims]
    )
