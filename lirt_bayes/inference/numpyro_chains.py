"""Running NumPyro on the JAX form of a graph."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from numpyro.infer.hmc import hmc

from lirt_bayes.graph.compiled import Density
from lirt_bayes.graph.for_jax import jax_density
from lirt_bayes.inference.settings import Settings
from lirt_bayes.machine import Advance


def run_chains(
    density: Density,
    starts: Sequence[np.ndarray],
    recorders: Sequence[Callable[[np.ndarray], None]],
    settings: Settings,
    rng: np.random.Generator,
    advance: Advance,
) -> dict[str, np.ndarray]:
    """As `chains.run_chains`. Chains advance together, and draws leave the device singly."""
    graph, coordinates = jax_density(density.plan), density.coordinates
    dense = len(coordinates)

    def with_gradient(z: Any) -> tuple[Any, Any]:
        x, pull_back = jax.vjp(lambda z: z.at[:dense].set(coordinates.values(z[:dense])), z)
        value, gradient = graph(x)
        return -value, -pull_back(gradient)[0]

    potential = jax.custom_vjp(lambda z: with_gradient(z)[0])
    potential.defvjp(with_gradient, lambda gradient, cotangent: (cotangent * gradient,))
    initial, kernel = hmc(potential, algo="NUTS")

    def start(z: Any, key: Any) -> Any:
        # The coordinates are whitened already, better than a short warm-up could do it.
        return initial(
            z,
            settings.tune,
            step_size=0.2,
            adapt_mass_matrix=False,
            target_accept_prob=settings.target_accept,
            max_tree_depth=settings.max_treedepth,
            rng_key=key,
        )

    keys = jax.random.split(jax.random.PRNGKey(rng.integers(2**31)), len(recorders))
    state = jax.jit(jax.vmap(start))(np.array(starts), keys)
    step, rows = jax.jit(jax.vmap(kernel)), []
    for i in range(settings.tune + settings.draws):
        state = step(state)
        advance(i / (settings.tune + settings.draws))
        if i >= settings.tune:
            for recorder, z in zip(recorders, np.array(state.z), strict=True):
                recorder(z)
            own = (
                state.diverging,
                state.num_steps,
                state.adapt_state.step_size,
                state.energy,
                state.potential_energy,
                state.accept_prob,
            )
            rows.append(jax.device_get(own))
    diverging, steps, size, energy, potential_energy, accepted = (
        np.array(column).T for column in zip(*rows, strict=True)
    )
    return {
        "diverging": diverging,
        "reached_max_treedepth": steps >= 2**settings.max_treedepth - 1,
        "tree_depth": np.ceil(np.log2(steps + 1)).astype(int),
        "n_steps": steps,
        "step_size": size,
        "energy": energy,
        "lp": -potential_energy,
        "acceptance_rate": accepted,
    }
