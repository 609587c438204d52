"""The responses as parts, and a model's state as the guided kernels take it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from lirt_bayes.backend.arrays import Array, Map, total
from lirt_bayes.backend.linking import kernel_of
from lirt_bayes.backend.tape_compiled import Program
from lirt_bayes.backend.trees import unseen
from lirt_bayes.items.inputs_compiled import Answers, Forms, Probes
from lirt_bayes.model.free import Free, Scope
from lirt_bayes.model.graph import State
from lirt_bayes.routes.guided.kernel.density import joint_log_density
from lirt_bayes.routes.guided.kernel.importance import importance_log_likelihood
from lirt_bayes.routes.guided.kernel.parts import Places
from lirt_bayes.routes.guided.kernel.proposal import Points
from lirt_bayes.routes.guided.layout import Laid


class GuidedInputs(NamedTuple):
    """`beta` and `mean` are measured from the items' centre, so the anchors move with the items."""

    alpha: Array
    beta: Array
    mean: Array
    sd: Array
    partial: Array
    random_sd: Array
    random_partial: Array
    term_sd: Array
    spread: Array
    offset: Array
    floor_share: Array


@dataclass(frozen=True)
class Guide:
    """`pivot` gives the items' centre from the thresholds. `skew` is by raw variable."""

    places: Places
    program: Program
    answers: Answers
    probes: Probes
    pivot: Map
    laid: Laid = unseen()
    skew: Array = unseen(default=0.0)

    def inputs(self, state: State) -> GuidedInputs:
        pivot = total(self.pivot(state.beta))
        return GuidedInputs(
            alpha=state.alpha,
            beta=state.beta - pivot,
            mean=state.mean - pivot,
            **state.covariance._asdict(),
            term_sd=state.term_sd,
            spread=state.spread,
            offset=state.offset,
            floor_share=state.floor_share,
        )

    @property
    def data(self) -> dict[str, Any]:
        """As the kernels name them."""
        return {
            "data": self.places,
            "program": self.program,
            "answers": self.answers,
            "probes": self.probes,
        }


@dataclass(frozen=True)
class WithLatents:
    kernel = kernel_of(joint_log_density)

    guide: Guide
    forms: Forms
    others: Answers
    raw: Free

    def log_likelihood(self, scope: Scope, state: State, wanted: Array) -> Array:
        """With the latent variables' own density, which is why their priors are flat."""
        from lirt_bayes.backend.ops import log_density

        inputs = self.guide.inputs(state)._asdict() | self.guide.data
        inputs |= {"forms": self.forms, "others": self.others}
        return log_density(self.kernel, wanted, **inputs, raw=scope.draw(self.raw))[0]


@dataclass(frozen=True)
class OnPoints:
    kernel = kernel_of(importance_log_likelihood)

    guide: Guide
    points: Points

    def log_likelihood(self, scope: Scope, state: State, wanted: Array) -> Array:
        return self.terms(state, wanted)[0]

    def terms(self, state: State, wanted: Array = 1.0) -> tuple[Array, Array]:
        """The weighted sum, and each person's."""
        from lirt_bayes.backend.ops import log_density

        inputs = self.guide.inputs(state)._asdict() | self.guide.data
        return log_density(self.kernel, wanted, **inputs, points=self.points)
