"""The responses as ratings, and a model's state as the guided kernel takes it."""

from dataclasses import dataclass
from typing import NamedTuple

from lirt_bayes.backend.arrays import Array, Map, total
from lirt_bayes.backend.linking import kernel_of
from lirt_bayes.items.inputs_compiled import Answers, Probes
from lirt_bayes.model.free import Free, Scope
from lirt_bayes.model.graph import State
from lirt_bayes.model.traits.structure_compiled import Structure
from lirt_bayes.routes.guided.kernel.density import joint_log_density
from lirt_bayes.routes.guided.kernel.guide import Ratings

KERNEL = kernel_of(joint_log_density)


class GuidedInputs(NamedTuple):
    """A `State` whose `beta` and `mean` are measured from the `pivot`."""

    state: State
    pivot: Array


@dataclass(frozen=True)
class OnRatings:
    kernel = KERNEL

    ratings: Ratings
    answers: Answers
    probes: Probes
    structure: Structure
    pivot: Map
    trait: Free
    deviation: Free

    def inputs(self, state: State) -> GuidedInputs:
        """The kernel measures from the items' centre, so that the anchors move with them."""
        pivot = total(self.pivot(state.beta))
        return GuidedInputs(state._replace(beta=state.beta - pivot, mean=state.mean - pivot), pivot)

    def log_likelihood(self, scope: Scope, state: State, wanted: Array) -> Array:
        """With the latent variables' own density, which is why their priors are flat."""
        from lirt_bayes.backend.ops import log_density

        parameters = self.inputs(state).state._asdict()
        return log_density(
            KERNEL,
            wanted,
            **parameters.pop("covariance")._asdict(),
            **parameters,
            trait_raw=scope.draw(self.trait),
            deviation_raw=scope.draw(self.deviation),
            data=self.ratings,
            answers=self.answers,
            probes=self.probes,
            structure=self.structure,
        )[0]
