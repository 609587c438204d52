"""The route that samples each person's latent variables along with the parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xarray as xr

from lirt_bayes.backend import trees
from lirt_bayes.backend.arrays import floats
from lirt_bayes.backend.coordinates import Coordinates
from lirt_bayes.backend.settings import Settings
from lirt_bayes.items.inputs_compiled import Answers, Forms
from lirt_bayes.machine import Advance
from lirt_bayes.model.design import Design
from lirt_bayes.model.free import Centring, Free, Role
from lirt_bayes.model.transforms import ByPosteriorSD
from lirt_bayes.routes.compiled import MOST_WHITENED, CompiledRoute, Recorder
from lirt_bayes.routes.graph import Graph
from lirt_bayes.routes.guided.anchors import anchored, first_guide
from lirt_bayes.routes.guided.forms import split_by_form
from lirt_bayes.routes.guided.graph import Guide, WithLatents
from lirt_bayes.routes.guided.guide import place
from lirt_bayes.routes.guided.information import informed
from lirt_bayes.routes.guided.recorder import LatentRecorder, Latents
from lirt_bayes.routes.optimise import Objective, along_the_ridge, climb, information, whitening
from lirt_bayes.routes.walls import around_walls

# Any share of the information may be lost with the latent variables, but not be estimated well.
MOST_MISSING = 0.85
# With fewer latent variables, steps grow long enough to diverge where an effect turns outlier.
_FEW_LATENTS = 1000
_MOST_ROUNDS, _LOSS_BY_PERSON = 12, 0.02


@dataclass(frozen=True)
class GuidedRoute(CompiledRoute):
    name = "sampled"

    guide: Guide
    by_form: tuple[Forms, Answers]

    @classmethod
    def of(cls, design: Design) -> Self:
        guide = first_guide(design, design.rough_sd)
        return cls(design, design.model(pooled=True), guide, split_by_form(design))

    @property
    def graph(self) -> Graph:
        raw = Free("latent", np.zeros(len(self.guide.laid.owner)), Role.LATENT)
        return Graph(self.model, WithLatents(self.guide, *self.by_form, raw))

    def by_person(self, x: np.ndarray) -> np.ndarray:
        state, raw = self.state(x), x[self.layout.n_parameters :]
        joint = place(self.guide, state, raw).log_density[0]
        if not self.design.floor:
            return joint
        latent = place(self.guide, state, raw, responses=False).log_density[0]
        return latent + self.design.floor.mixed(state._asdict(), joint - latent)

    def weighted(self, weights: np.ndarray) -> Self:
        places = self.guide.places._replace(weight=floats(weights))
        return replace(self, guide=replace(self.guide, places=places))

    @property
    def bytes_per_draw(self) -> int:
        return super().bytes_per_draw + 2 * 4 * int(np.prod(self.design.trait.shape))

    def usual_settings(self) -> Settings:
        if self.design.spec.has_sparse_prior:
            # Nearly empty categories put walls in the posterior, and such small data are cheap.
            return Settings(0.95, draws=600, tune=200)
        latents = self.layout.count(Role.LATENT)
        if latents < 5 * _FEW_LATENTS and not self.design.items.counts.all():
            # An unused category's wall is softened best where large data fix its place.
            return Settings(0.9, tune=100)
        if latents < _FEW_LATENTS:
            return Settings(0.85, tune=100)
        # With thousands of latent variables, longer steps gain more than their rejections lose.
        return Settings(0.6)

    def anchored(self, x: np.ndarray, steps: int) -> Self:
        return replace(self, guide=anchored(self.design, self.guide, self.state(x), steps))

    def tuned(self, advance: Advance = lambda share: None) -> Self:
        """Move the parameters and the guide's anchors in turn.

        The raw latent variables are held at one standard normal draw. The density there estimates
        a variational bound on the marginal posterior, which a joint mode does not: that collapses
        SDs.
        """
        rng, responses = np.random.default_rng(0), len(self.design.data)
        x, size = self.layout.start, self.layout.n_parameters
        x[size:], dense = rng.standard_normal(len(x) - size), min(size, MOST_WHITENED)
        basis, negligible = np.eye(dense) * responses**-0.5 * 3, 0.02 * size + 1
        route = self.anchored(x, steps=8)
        for attempt in range(1, _MOST_ROUNDS + 1):
            route, x = route._informed(x)
            x, gain = route._climbed(x, basis)
            precision = information(route.density(), x, dense, threads=responses > 20_000)
            basis = whitening(precision, least=0.02)
            advance(1 - 0.6**attempt)
            if attempt == _MOST_ROUNDS or (attempt > 1 and gain < negligible):
                break
            moved = route.anchored(x, steps=3)
            # New anchors that lower the bound show a guide that suits steep items badly. Their
            # slopes would then grow without end, to narrow it.
            loss = route.density()(x)[0] - moved.density()(x)[0]
            if loss > negligible + _LOSS_BY_PERSON * self.design.data.n_persons:
                break
            route = moved
        coordinates = along_the_ridge(route.density(), x, route._widened(x, basis, rng))
        if not self.design.spec.has_sparse_prior:
            # With so few responses a wall's place is too uncertain to build on.
            coordinates = around_walls(route, x, coordinates)
        x[size:] = 0
        return replace(route, mode=x, coordinates=coordinates)

    def _climbed(self, x: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, float]:
        """The best parameters for x's raw variables, and what they gain."""
        size, dense = self.layout.n_parameters, len(basis)
        density = self.density(coordinates=Coordinates.straight(x[:dense], basis))
        z = np.append(np.zeros(dense), x[dense:])
        before = density(z)[0]
        z[:size] = climb(_leading(density, z, size), z[:size], tolerance=0.1, iterations=60)
        return np.append(density.coordinates.values(z[:dense]), z[dense:]), density(z)[0] - before

    def _informed(self, x: np.ndarray) -> tuple[Self, np.ndarray]:
        """Told how much the data say about each effect, and x in the coordinates that follow."""
        working, raw = self.working(x), 0 * x[self.layout.n_parameters :]
        state, x = self.model.state(working), x.copy()
        by_part = place(self.guide, state, raw, responses=False).information
        model = informed(self.model, self.design, state, by_part)
        model.build(scope := Centring(self.layout, x, working.drawn))
        model = trees.substituted(
            model, lambda node: scope.moved.get(node) if isinstance(node, ByPosteriorSD) else None
        )
        return replace(self, model=model), x

    def _widened(self, x: np.ndarray, basis: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The basis for the curvature of the posterior, from that at given raw variables.

        By Louis's identity the two differ by the variance of the gradient over those variables.
        """
        density, size = self.density(), self.layout.n_parameters

        def gradient(own: np.random.Generator) -> np.ndarray:
            return density(np.append(x[:size], own.standard_normal(len(x) - size)))[1][: len(basis)]

        gradients = np.array(list(map(gradient, rng.spawn(200)))) @ basis
        missing, directions = np.linalg.eigh(np.cov(np.nan_to_num(gradients).T))
        root = basis @ directions / np.sqrt(1 - np.minimum(missing, MOST_MISSING))
        return whitening(np.linalg.inv(root @ root.T), least=0.02)

    def _recording(
        self, x: np.ndarray, keep_deviations: bool
    ) -> tuple[list[Recorder], Callable[[int], dict[str, xr.Dataset]]]:
        latents = Latents(self, self.guide, x, keep_deviations)
        return [LatentRecorder(own, latents, chain) for chain, own in enumerate(x)], latents.groups


def _leading(objective: Objective, point: np.ndarray, size: int) -> Objective:
    """The objective as a function of its first `size` coordinates."""

    def restricted(values: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(np.append(values, point[size:]))
        return value, gradient[:size]

    return restricted
