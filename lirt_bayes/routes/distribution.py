"""The responses as a PyMC distribution, with each person's latent variables integrated out."""

from typing import Any

import numpy as np

from lirt_bayes.backend.arrays import Array
from lirt_bayes.backend.deferred import pm, pt
from lirt_bayes.model.component import Values
from lirt_bayes.model.drawing import draw_responses
from lirt_bayes.routes.marginal import MarginalRoute


def observe(route: MarginalRoute, values: Values) -> None:
    """`responses` has one log-likelihood for each person, and draws new persons."""
    from pytensor.raise_op import CheckAndRaise

    from lirt_bayes.backend.ops import allow_jax

    allow_jax()
    design, score = route.design, route.design.data.score
    # The kernel has the observed responses built into its data.
    same = CheckAndRaise(ValueError, "This model holds other responses. Build one for these.")

    def log_density(value: Array, observed: Array, *parameters: Array) -> Array:
        state = design.state(dict(zip(values, parameters, strict=True)))
        return same(design.data.shares * route.symbolic(state), pt.eq(value, observed).all())

    def draw(observed: np.ndarray, *parameters: np.ndarray, rng: Any, size: Any) -> np.ndarray:
        own = {name: np.array(value) for name, value in zip(values, parameters, strict=True)}
        return draw_responses(design, own, rng)[0].score.astype(np.int64)

    pm.CustomDist(
        "responses",
        score,
        *values.values(),
        logp=log_density,
        random=draw,
        signature=f"(response),{','.join(f'({name})' for name in values)}->(response)",
        dtype="int64",
        observed=score,
        dims="response",
    )
