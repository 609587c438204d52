"""Sampled traits and rater deviations: what is kept of them, draw by draw."""

import numpy as np
import xarray as xr

from lirt_bayes.model.graph import each_draw
from lirt_bayes.model.values import reporting
from lirt_bayes.routes.compiled import CompiledRoute, Recorder
from lirt_bayes.routes.guided.graph import Guide
from lirt_bayes.routes.guided.guide import log_cpo, place
from lirt_bayes.routes.route import latent_group

# Draws wait until they hold so many numbers, since a builder takes many as quickly as one.
_WAITING = 500_000


class Latents:
    """All chains' traits, and running sums in place of everything larger."""

    def __init__(
        self, route: CompiledRoute, guide: Guide, x: np.ndarray, keep_deviations: bool
    ) -> None:
        data, (chains, draws, _) = route.design.data, x.shape
        self.route, self.guide, ratings = route, guide, len(data.rating_start)
        self.trait = np.empty((chains, draws, *route.design.trait.shape), np.float32)
        self.deviation = np.empty((chains, draws, ratings * keep_deviations), np.float32)
        self.deviance = np.empty((chains, draws))
        self.location_sum = np.zeros((chains, len(route.design.parts)))
        self.inverse_likelihood_sum = np.zeros((chains, len(data)))

    def add(self, chain: int, first: int, z: np.ndarray) -> None:
        """Consecutive draws of one chain, as the sampler has them."""
        route, design = self.route, self.route.design
        whitened, size = len(route.coordinates), route.layout.n_parameters
        z[:, :whitened] = route.coordinates.values(z[:, :whitened])
        working = route.working(z)
        states = route.model.state(working)
        count, (origins, units) = design.trait.count, reporting(design, working)
        origins, units = (
            np.broadcast_to(origins, (len(z), count)),
            np.broadcast_to(units, (len(z), 1)),
        )
        offsets = route.model.raters.to_conditions.offset(working.raters)
        clusters = np.zeros((len(z), 1)) + design.terms.to_trait(working.terms.effect)
        of_part = design.parts.place % count if count > 1 else design.parts.place
        for i, state in enumerate(each_draw(states, len(z))):
            placed = place(self.guide, state, z[i, size:])
            at, origin, unit = (chain, first + i), origins[i], units[i]
            trait = (placed.trait[0] + clusters[i]).reshape(-1, count) - origin
            self.trait[at] = trait.reshape(design.trait.shape) * unit
            if self.deviation.size:
                own_mean = offsets[i, design.raters.condition]
                self.deviation[at] = (own_mean + placed.deviation[design.parts.leading]) * unit
            self.deviance[at] = -2 * placed.log_likelihood.sum()
            self.location_sum[chain] += (
                placed.location - design.trait.each(origin, of_part)
            ) * unit
            self.inverse_likelihood_sum[chain] += np.exp(-placed.log_likelihood)

    def groups(self, draws: int) -> dict[str, xr.Dataset]:
        """Trait draws, and what conditional DIC and CPO need of the deviations."""
        design, count = self.route.design, draws * len(self.deviance)
        conditional = {
            "deviance": (("chain", "draw"), self.deviance[:, :draws].copy()),
            "log_cpo": (
                "response",
                log_cpo(design.bank, self.inverse_likelihood_sum.sum(0) / count),
            ),
            "location": (
                "rating" if design.parts.are_ratings else "part",
                self.location_sum.sum(0) / count,
            ),
        }
        return {
            "latent": latent_group(
                design, self.trait[:, :draws].copy(), self.deviation[:, :draws].copy()
            ),
            "conditional": xr.Dataset(conditional),
        }


class LatentRecorder(Recorder):
    def __init__(self, x: np.ndarray, latents: Latents, chain: int) -> None:
        super().__init__(x)
        self.latents, self.chain = latents, chain
        self.waiting: list[np.ndarray] = []

    def __call__(self, z: np.ndarray) -> None:
        super().__call__(z)
        self.waiting.append(z)
        if len(self.waiting) * len(z) > _WAITING:
            self.flush()

    def flush(self) -> None:
        if self.waiting:
            self.latents.add(self.chain, self.count - len(self.waiting), np.array(self.waiting))
            self.waiting.clear()
