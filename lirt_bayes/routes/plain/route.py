"""The route that leaves everything to PyMC, and so also takes a model that a user extended."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from lirt_bayes.backend.arrays import Array
from lirt_bayes.backend.deferred import pm, pt, pytensor
from lirt_bayes.backend.settings import Settings
from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.model.design import Design
from lirt_bayes.routes.plain.builder import observe, pymc_model
from lirt_bayes.routes.plain.extension import Extension, extension_of
from lirt_bayes.routes.plain.sampling import sample_with_pymc
from lirt_bayes.routes.route import Draws, Length, SamplingRoute

_MANY_LATENTS = 5000


@dataclass(frozen=True)
class PlainRoute(SamplingRoute):
    """x has the parameters, and then the `latent_variables`, each flattened."""

    name = "plain"

    given: Array = None
    weights: np.ndarray | None = None

    @classmethod
    def of(cls, design: Design, given: Array = None) -> Self:
        """With a `given` model from `build`, which may have been extended."""
        model, raters = design.model(pooled=True), design.raters
        # Roughly, a rating's error has half the trait's variance. Only speed depends on it.
        ratings = np.bincount(raters.of_rating, minlength=len(raters))[: len(raters)]
        informed = model.raters.informed(
            2 * ratings / design.rough_sd**2, np.bincount(raters.sd_of, ratings) / 5
        )
        terms = model.terms and model.terms.informed(_persons(design) / design.rough_sd**2)
        return cls(design, replace(model, raters=informed, terms=terms), given)

    @cached_property
    def own(self) -> Array:
        """The `pm.Model` of the design alone."""
        return pymc_model(self, partial(observe, self.design))

    @cached_property
    def pymc(self) -> Array:
        """The one that is sampled."""
        model = self.own if self.given is None else self.given
        if self.weights is None:
            return model
        with model.copy() as copy:
            pm.Potential("weights", (self.weights - 1) @ self._by_person(copy))
        return copy

    @cached_property
    def extension(self) -> Extension:
        return (
            Extension() if self.given is None else extension_of(self.design, self.own, self.given)
        )

    @property
    def latent_variables(self) -> list[Array]:
        parameters = {free.variable for free in self.layout.vectors}
        return [variable for variable in self.own.free_RVs if variable.name not in parameters]

    def by_person(self, x: np.ndarray) -> np.ndarray:
        return self._function(x, np.ones(self.design.data.n_persons))[0]

    def log_likelihood(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        weights = np.ones(self.design.data.n_persons) if self.weights is None else self.weights
        by_person, gradient = self._function(x, weights)
        return float(weights @ by_person), gradient

    def weighted(self, weights: np.ndarray) -> Self:
        return replace(self, weights=np.asarray(weights, float))

    def compile(self) -> None:
        """PyMC compiles when it samples. This only refuses a model that cannot be used."""
        _ = self.extension

    def info(self) -> dict[str, Any]:
        return super().info() | self.extension.info()

    @property
    def bytes_per_draw(self) -> int:
        """The sampler keeps the latent variables, raw and as they are, and PyMC copies them."""
        return super().bytes_per_draw + 4 * 8 * self._latents

    def usual_settings(self) -> Settings:
        """Without a guide about one draw in ten is effective, so small data get more at once."""
        return Settings(0.85, 4000 if self._latents < _MANY_LATENTS else 2000, tune=600, chains=2)

    @property
    def _latents(self) -> int:
        data = self.design.data
        deviations = len(data.rating_start) * self.design.raters.random
        return (
            data.seen.size * self.design.trait.count
            + deviations
            + len(self.design.terms.personal_example)
        )

    def sample(
        self,
        settings: Settings,
        length: Length,
        rng: np.random.Generator,
        keep_deviations: bool,
        progress: bool,
    ) -> Draws:
        return sample_with_pymc(
            self, self.pymc, self.extension, settings, rng, keep_deviations, progress
        )

    def owners(self, model: Array) -> dict[str, np.ndarray]:
        """For the responses and each latent variable, the person of each row."""
        data = self.design.data
        by_dimension = {
            "person": np.arange(data.n_persons),
            "rating": data.person[data.rating_start],
            "response": data.person,
            "personal_level": data.person[self.design.terms.personal_example],
        }
        names = "responses", *(variable.name for variable in self.latent_variables)
        return {name: by_dimension[model.named_vars_to_dims[name][0]] for name in names}

    def _by_person(self, model: Array) -> Array:
        data = self.design.data
        total = pt.zeros(data.n_persons)
        for name, owner in self.owners(model).items():
            value = data.score if name == "responses" else model[name]
            total = total[owner].inc(pm.logp(model[name], value).reshape((len(owner), -1)).sum(1))
        return total

    @cached_property
    def _function(self) -> Any:
        """Of x and weights: the persons' terms, and the gradient of their weighted sum."""
        model, x, weights = self.own, pt.dvector(), pt.dvector()
        variables = [model[free.variable] for free in self.layout.vectors if len(free)]
        pieces, at = {}, 0
        for variable in variables + self.latent_variables:
            shape = variable.type.shape
            pieces[model.rvs_to_values[variable]] = x[at : at + np.prod(shape)].reshape(shape)
            at += np.prod(shape)
        (by_person,) = model.replace_rvs_by_values([self._by_person(model)])
        by_person = pytensor.graph.graph_replace(by_person, pieces, strict=False)
        return pytensor.function([x, weights], [by_person, pt.grad(weights @ by_person, x)])


def _persons(design: Design) -> np.ndarray:
    """How many have each shared effect."""
    counts = np.zeros(len(design.terms.effect_names) + 1)
    for _, effect in design.terms.shared:
        first = distinct_rows(effect + 1, design.data.person)[1]
        counts += np.bincount(effect[first] + 1, minlength=len(counts))
    return counts[1:]
