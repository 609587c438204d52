"""A plan's arrays and blocks as PyMC variables."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from lirt_bayes.design.plan import MAY_VANISH, SOFT_UNIT, Plan
from lirt_bayes.graph.ops import Affine, LogDensity

type Tensor = Any


class _Softplus(Transform):
    """Like the log near 0, and linear above.

    The log of an SD that may be 0 has a long left tail and a wall on the right, where NUTS sticks.
    """

    name, ndim_supp = "softplus", 0

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return SOFT_UNIT * pt.softplus(value)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value / SOFT_UNIT + pt.log1mexp(-value / SOFT_UNIT)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return np.log(SOFT_UNIT) - pt.softplus(-value)


class Parts:
    """What the builders draw on, inside a model's context.

    With `generic`, arrays are replaceable and blocks without parameters are still variables, so
    that the graph is the same for every plan. Without, it holds only what this plan needs.
    """

    def __init__(self, plan: Plan, generic: bool) -> None:
        self.plan, self.generic = plan, generic
        wrap = pytensor.shared if generic else pt.constant
        self.data = {name: wrap(array, name) for name, array in plan.arrays.items()}
        self.variables: dict[str, Tensor] = {}

    def __getitem__(self, name: str) -> Tensor:
        return self.data[name]

    def linear(self, name: str, x: Tensor) -> Tensor:
        """The plan's sparse affine map of this name, applied to x."""
        return Affine()(
            x, *(self[f"{name}_{part}"] for part in ("row", "column", "value", "offset"))
        )

    def free(self, key: str) -> Tensor:
        """A block, under its prior."""
        prior = self.plan.blocks[key].prior
        assert prior is not None
        distribution = getattr(
            pm, _DISTRIBUTIONS.get(prior.distribution, prior.distribution.title())
        )
        arguments = {name: self[f"{key}_{name}"] for name in prior.keywords}
        if key in MAY_VANISH:
            arguments["default_transform"] = _Softplus()
        value = self.variable(key, distribution, **arguments)
        return 2 * value - 1 if prior.distribution == "beta" else value

    def variable(self, key: str, distribution: Any, *inputs: Tensor, **arguments: Any) -> Tensor:
        block, model = self.plan.blocks[key], pm.modelcontext(None)
        if not len(block.start) and not self.generic:
            return pt.zeros(0)
        name = f"{key if self.generic else block.name}_raw"
        model.add_coord(f"{name}_dim", block.labels or range(len(block.start)))
        self.variables[key] = distribution(name, *inputs, **arguments, dims=f"{name}_dim")
        return self.variables[key]

    def log_density(self, *parameters: Tensor) -> Tensor:
        """The kernel of the plan's route, applied to its data."""
        op = LogDensity(self.plan.route)
        return op(*parameters, *(self[name] for name in op.kernel.data_names))


_DISTRIBUTIONS = {
    "student_t": "StudentT",
    "lognormal": "LogNormal",
    "half_normal": "HalfNormal",
    "half_student_t": "HalfStudentT",
    "half_cauchy": "HalfCauchy",
}
