"""Each person's likelihood and conditional trait, with the latent variables integrated out."""

from lirt_bayes.analysis.integrals.base import CHUNK, Chunks, Integral, trait_array
from lirt_bayes.analysis.integrals.importance import ByImportance
from lirt_bayes.analysis.integrals.on_grid import OnGrid
from lirt_bayes.design.design import Design
from lirt_bayes.inference.grid import Grid
from lirt_bayes.results.values import Values

__all__ = ["CHUNK", "Chunks", "integral", "trait_array"]


def integral(design: Design, draws: Values, grid: Grid | None = None) -> Integral:
    """A given `grid` is kept if it is good enough for drawing traits."""
    return OnGrid(design, draws, grid) if design.can_integrate else ByImportance(design, draws)
