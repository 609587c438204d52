"""What both samplers are told, and where their chains start."""

from dataclasses import dataclass

import numpy as np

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


def starting_point(density: Density, rng: np.random.Generator) -> np.ndarray:
    """Twice as dispersed as the posterior, so that R-hat can tell if chains disagree."""
    start = rng.standard_normal(density.size)
    start[: density.plan.n_parameters] *= 2
    while not np.isfinite(density(start)[0]) and np.abs(start).max() > 1e-3:
        start /= 2
    return start
