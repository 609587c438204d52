"""What the fast routes share: one compiled density, sampled in whitened coordinates."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import xarray as xr

from lirt_bayes.backend.compiled import Density
from lirt_bayes.backend.coordinates import Coordinates
from lirt_bayes.backend.settings import Settings
from lirt_bayes.machine import progress_bar
from lirt_bayes.model.free import Layout
from lirt_bayes.routes.graph import Graph
from lirt_bayes.routes.optimise import whitening
from lirt_bayes.routes.route import Draws, Length, SamplingRoute, by_parameter
from lirt_bayes.threads import in_threads

# A dense metric costs the square of this per gradient; any further parameters get a diagonal one.
MOST_WHITENED = 1000


class Recorder:
    """Keeps one chain's parameters in its row of `x`, as the sampler has them."""

    def __init__(self, x: np.ndarray) -> None:
        self.x, self.count = x, 0

    def __call__(self, z: np.ndarray) -> None:
        self.x[self.count] = z[: self.x.shape[1]]
        self.count += 1

    def flush(self) -> None:
        """Finish any work on the draws so far."""


@dataclass(frozen=True, kw_only=True)
class CompiledRoute(SamplingRoute):
    """`tuned` finds the `mode`, and `coordinates` in which the posterior is nearly standard."""

    extends = True

    mode: np.ndarray = field(default_factory=lambda: np.zeros(0))
    coordinates: Coordinates = field(default_factory=Coordinates.unchanged)

    @property
    @abstractmethod
    def graph(self) -> Graph: ...

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.graph)

    def density(self, prior: bool = True, coordinates: Coordinates | None = None) -> Density:
        return Density(self.graph, self.layout.sizes, prior, coordinates=coordinates)

    def compile(self) -> None:
        self.density()

    def log_likelihood(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        return self.density(prior=False)(x)

    def sample(
        self,
        settings: Settings,
        length: Length,
        rng: np.random.Generator,
        keep_deviations: bool,
        progress: bool,
    ) -> Draws:
        # Its import takes a while, which a fit by MML need not spend.
        from lirt_bayes.backend.chains import Chains, brief_depth

        density, whitened = self.density(coordinates=self.coordinates), len(self.coordinates)
        z = np.empty((settings.chains, length.most, self.layout.n_parameters))
        recorders, groups = self._recording(z, keep_deviations)
        starts = [self._starting_point(density, rng) for _ in recorders]
        count, wanted, limit = 0, settings.draws, settings.max_treedepth
        if settings.brief:
            settings = replace(settings, max_treedepth=brief_depth(density, starts, settings, rng))
        with (
            progress_bar("Sampling", progress) as advance,
            Chains(density, starts, recorders, settings, length.most, rng) as chains,
        ):
            while count < wanted:
                chains.run_to(count := wanted, advance)
                x = z[:, :count].copy()
                x[..., :whitened] = self.coordinates.values(x[..., :whitened])
                values, free = self.reported_and_free(x)
                wanted = length.wanted(values)
            statistics = chains.statistics()
        # A trajectory that was meant to be brief has not run into the limit.
        statistics["reached_max_treedepth"] &= settings.max_treedepth == limit
        in_threads(lambda recorder: recorder.flush(), recorders)
        priors = Density(self.graph, self.layout.sizes, likelihood=False).log_priors(x)
        log_prior = by_parameter(
            (free, priors[..., i])
            for i, free in enumerate(self.layout.vectors)
            if free.distribution and len(free)
        )
        return Draws(values, free, log_prior, statistics, groups(count), x)

    def refitted(self, draws: Draws) -> Self:
        """With the posterior's shape from the draws, which is better than that from its mode."""
        old, dense = self.coordinates, len(self.coordinates)
        points = old.straightened(draws.x[..., :dense].reshape(-1, dense))
        weight = len(points) / (len(points) + 20 * dense)
        covariance = weight * np.cov(points.T) + (1 - weight) * old.basis @ old.basis.T
        basis = whitening(np.linalg.inv(covariance), least=1e-3)
        return replace(self, coordinates=replace(old, centre=points.mean(0), basis=basis))

    def _recording(
        self, x: np.ndarray, keep_deviations: bool
    ) -> tuple[list[Recorder], Callable[[int], dict[str, xr.Dataset]]]:
        """A recorder for each chain, and a function for what else they kept of so many draws."""
        return [Recorder(chain) for chain in x], lambda count: {}

    def _starting_point(self, density: Density, rng: np.random.Generator) -> np.ndarray:
        """Dispersed beyond the posterior, so that R-hat can tell if chains disagree.

        nutpie takes its first scales from the gradient there, so no coordinate may start near its
        centre. Parameters that are not whitened have no known width, and start near their mode.
        """
        whitened, size = len(self.coordinates), self.layout.n_parameters
        centre, noise = np.zeros(density.size), np.sign(rng.random(density.size) - 0.5)
        centre[whitened:size] = self.mode[whitened:size]
        noise[:whitened] *= 1.5
        noise[whitened:size] *= 0.2
        while not np.isfinite(density(centre + noise)[0]) and np.abs(noise).max() > 1e-3:
            noise /= 2
        return centre + noise
