"""What a user added to a built model."""

from dataclasses import dataclass
from typing import Any

from lirt_bayes.backend.arrays import Array
from lirt_bayes.backend.deferred import pm
from lirt_bayes.errors import InputError, listing
from lirt_bayes.model.design import Design
from lirt_bayes.routes.plain.builder import BUILT_FROM, identity


@dataclass(frozen=True)
class Extension:
    """By name. `evidence` is the observed variables and the potentials."""

    variables: tuple[str, ...] = ()
    deterministics: tuple[str, ...] = ()
    evidence: tuple[str, ...] = ()

    def info(self) -> dict[str, Any]:
        if self == Extension():
            return {}
        return {"extension": {key: list(names) for key, names in vars(self).items()}}


def extension_of(design: Design, own: Array, given: Array) -> Extension:
    """Raises `InputError` unless `given` holds all that the design's `own` model does."""
    if not isinstance(given, pm.Model) or given.coords.get(BUILT_FROM) != (identity(design),):
        raise InputError(
            "'model' was not built from this specification and these data. Make it with "
            "build(spec, data), and add to it there."
        )
    parameters = [name for name in own.named_vars if name in design.labels]
    kept = {variable.name for variable in given.deterministics + given.observed_RVs}
    if lost := [name for name in (*parameters, "responses") if name not in kept]:
        raise InputError(
            f"'model' no longer estimates {listing(lost)}, which a fit needs. Hold values with "
            "'known' instead, or sample the model with pm.sample."
        )
    if given.discrete_value_vars:
        names = listing(variable.name for variable in given.discrete_value_vars)
        raise InputError(
            f"NUTS cannot sample the discrete {names}. Sum them out, or leave out the persons "
            "whose outcome is missing."
        )

    def added(variables: list[Array]) -> tuple[str, ...]:
        return tuple(x.name for x in variables if x.name not in own.named_vars)

    return Extension(
        added(given.free_RVs),
        added(given.deterministics),
        added(given.observed_RVs + given.potentials),
    )
