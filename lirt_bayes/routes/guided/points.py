"""Quasi-random points for importance sampling, scrambled anew for every variable."""

from functools import lru_cache

import numpy as np

from lirt_bayes.backend.arrays import indices
from lirt_bayes.routes.guided.graph import Guide
from lirt_bayes.routes.guided.kernel.proposal import BITS, Points

# Later variables use the first dimensions again, under scrambles of their own.
_DIMENSIONS = 256
_MOST_SKEW = 0.9


def new_points(guide: Guide, count: int, rng: np.random.Generator) -> Points:
    """So many, which must be a power of 2. With the same `rng`, fewer are the first of more."""
    rank = guide.laid.rank
    dimensions = min(int(rank.max()) + 1, _DIMENSIONS)
    return Points(
        sobol=_sobol(count, dimensions),
        size=indices(count),
        dimension=indices(rank % dimensions),
        scramble=indices(rng.integers(2**BITS, size=len(rank))),
        skew=np.zeros(len(rank)) + np.nan_to_num(guide.skew).clip(-_MOST_SKEW, _MOST_SKEW),
        owner=indices(guide.laid.owner),
    )


@lru_cache(16)
def _sobol(count: int, dimensions: int) -> np.ndarray:
    from scipy.stats import qmc

    return indices(qmc.Sobol(dimensions, bits=BITS, rng=0).random(count) * 2**BITS)
