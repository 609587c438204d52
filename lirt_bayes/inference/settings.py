"""What both samplers are told, and where their chains start."""

from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from lirt_bayes.errors import InputError
from lirt_bayes.graph.compiled import Density


@dataclass(frozen=True)
class Settings:
    target_accept: float
    draws: int = 2000
    # Short, because the chains start with the posterior's shape already known.
    tune: int = 150
    chains: int = 2
    max_treedepth: int = 10
    backend: str = "numba"


def require_valid(
    target_accept: float | None = None, backend: str = "numba", **counts: int | None
) -> None:
    for name, value in counts.items():
        least = {"draws": 20, "tune": 20, "seed": 0}.get(name, 1)
        if value is not None and not (isinstance(value, int | np.integer) and value >= least):
            raise InputError(f"'{name}' cannot be {value!r}. Use a whole number from {least} up.")
    if target_accept is not None and not 0 < target_accept < 1:
        raise InputError(f"'target_accept' cannot be {target_accept}. Use a value between 0 and 1.")
    if backend not in ("numba", "jax"):
        raise InputError(f"'backend' cannot be '{backend}'. Use \"numba\" or \"jax\".")
    if backend == "jax" and not (find_spec("jax") and find_spec("numpyro")):
        raise InputError(
            "The JAX back end is not installed. Install lirt-bayes with the extra 'jax'."
        )


def starting_point(density: Density, mode: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Twice as dispersed as the posterior, so that R-hat can tell if chains disagree.

    Parameters that are not whitened have no known width, and start near their mode.
    """
    whitened, size = len(density.coordinates), density.plan.n_parameters
    centre, noise = np.zeros(density.size), rng.standard_normal(density.size)
    centre[whitened:size] = mode[whitened:size]
    noise[:whitened] *= 2
    noise[whitened:size] *= 0.2
    while not np.isfinite(density(centre + noise)[0]) and np.abs(noise).max() > 1e-3:
        noise /= 2
    return centre + noise
