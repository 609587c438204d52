"""What a sampler is told."""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec

import numpy as np

from lirt_bayes.errors import InputError


@dataclass(frozen=True)
class Settings:
    target_accept: float
    draws: int = 400
    # Short, because the chains start with the posterior's shape already known.
    tune: int = 50
    chains: int = 4
    max_treedepth: int = 10
    backend: str = "numba"
    # Whether trajectories may end before they turn, where a pilot shows that to be enough.
    brief: bool = False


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


def load_sampler(backend: str) -> None:
    """Each takes seconds to import, which a fit's own time should leave out."""
    import_module("numpyro" if backend == "jax" else "lirt_bayes.backend.chains")
    import_module("arviz_stats")
