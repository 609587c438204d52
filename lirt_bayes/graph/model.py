"""A plan as a `pm.Model`, and as the PyTensor function that inference compiles."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile.maker import FunctionMaker
from pytensor.graph import graph_replace
from pytensor.link.numba.dispatch import numba_funcify

from lirt_bayes.design.labels import describe
from lirt_bayes.design.plan import Plan
from lirt_bayes.graph import builders
from lirt_bayes.graph.parts import Parts, Tensor
from lirt_bayes.spec.models import GMFML


# The kernels take doubles, whatever the user's own models do.
@pytensor.config.change_flags(floatX="float64")
def labelled_model(plan: Plan, start: np.ndarray) -> pm.Model:
    """The model with the user's labels on its parameters, starting at the free values given."""
    model, parts, outputs = _assemble(plan, generic=False)
    design, growth = plan.design, isinstance(plan.design.spec, GMFML)
    covariance, raters, seats = design.covariance, design.raters, len(design.raters.known)
    shown = {
        "discrimination": (outputs["alpha"], design.items.versions.labels),
        "threshold": (outputs["threshold"], design.items.threshold_labels),
        "growth" if growth else "mean": (outputs["coefficient"], design.means.labels),
        "sd": (outputs["sd"], covariance.sd_labels),
        "correlation" if plan.integrated else "partial_correlation": (
            outputs["correlation"],
            covariance.partial_labels,
        ),
        "severity": (outputs["effect"][:seats], raters.labels),
        "facet": (outputs["effect"][seats:], raters.facet_labels),
    }
    if raters.random:
        shown["severity_sd"] = outputs["severity_sd"], raters.labels
    with model:
        for name, (value, labels) in shown.items():
            if len(labels):
                if name == "discrimination":
                    value = value / design.scale.unit
                elif not name.endswith("correlation"):
                    value = value * design.scale.unit
                model.add_coord(f"{name}_dim", [text or name for text in describe(labels)])
                pm.Deterministic(name, value, dims=f"{name}_dim")
    for key, variable in parts.variables.items():
        value, transform = pt.as_tensor(start[plan.slices[key]]), model.rvs_to_transforms[variable]
        value = transform.backward(value, *variable.owner.inputs) if transform else value
        model.set_initval(variable, value.eval(mode="FAST_COMPILE"))
    return model


@pytensor.config.change_flags(floatX="float64")
def jitted_function(plan: Plan, names: tuple[str, ...], mode: str = "NUMBA") -> Any:
    """A numba or JAX function of every block, every array by name, and a weight for the prior.

    It gives the model's log density, its gradient by block, and the quantities in `names`.
    A weight of 0 leaves the likelihood, with no prior and no Jacobian.
    """
    model, parts, outputs = _assemble(plan, generic=True)
    weight = pt.dscalar("weight")
    values = [model.rvs_to_values[parts.variables[key]] for key in plan.blocks]
    terms = [term.sum() for term in model.logp(list(parts.variables.values()), sum=False)]
    density = model.potentiallogp + weight * pt.add(*terms)
    # With their Jacobians, as the density has them: other forms would be compiled separately.
    outputs |= {
        f"{key}_log_prior": term[None] for key, term in zip(parts.variables, terms, strict=True)
    }
    reported = model.replace_rvs_by_values([outputs[name] for name in names])
    arrays = {parts[name]: parts[name].type(name) for name in sorted(plan.arrays)}
    density, *reported = graph_replace([density, *reported], arrays, strict=False)
    rewrites = ["canonicalize", "stabilize", "local_remove_check_parameter"]
    density, *reported = pytensor.graph.rewrite_graph([density, *reported], include=rewrites)

    inputs = [pytensor.In(variable) for variable in (*values, *arrays.values(), weight)]
    results = [density, *pt.grad(density, values), *reported]
    # Only the rewritten graph is wanted: a whole PyTensor function would wait for the kernel.
    graph = FunctionMaker(inputs, results, mode=mode, on_unused_input="ignore").fgraph
    if mode == "JAX":
        from pytensor.link.jax.dispatch import jax_funcify

        return jax_funcify(graph)
    return numba_funcify(graph, load=False).py_func


def _assemble(plan: Plan, generic: bool) -> tuple[pm.Model, Parts, dict[str, Tensor]]:
    with pm.Model(model=None, check_bounds=False) as model:
        parts = Parts(plan, generic)
        outputs = (builders.integrated if plan.integrated else builders.sampled)(parts)
    return model, parts, outputs
