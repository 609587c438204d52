"""The package's transforms in the form that PyMC takes."""

from typing import Any

from pymc.logprob.transforms import Transform


class PymcTransform(Transform):
    """One of `model.transforms` for a variable. PyMC hands it all the inputs of that variable."""

    ndim_supp = 0

    def __init__(self, own: Any, variable: Any) -> None:
        node = variable.owner
        self.own, self.name = own, own.name
        self._arguments = [node.inputs.index(x) for x in node.op.dist_params(node)]

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self.own.backward(value, *(inputs[i] for i in self._arguments))

    def forward(self, value: Any, *inputs: Any) -> Any:
        return self.own.forward(value, *(inputs[i] for i in self._arguments))

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return self.own.log_jacobian(value, *(inputs[i] for i in self._arguments))
