"""The model as a plain PyMC model."""

from typing import Any

from lirt_bayes.caches import allow_pytensor
from lirt_bayes.data.responses import Responses
from lirt_bayes.design.design import make_design
from lirt_bayes.inference.prepare import choose_plan, prepare
from lirt_bayes.machine import single_blas_thread
from lirt_bayes.spec.models import Spec


def build(spec: Spec, data: Responses, *, integrate: bool | None = None) -> Any:
    """The `pm.Model` that `sample` draws from, for use with PyMC's own tools.

    Its grid, or its guide for sampled traits, is tuned at the posterior mode, where it starts.
    Free variables end in `_raw`. The parameters are deterministics with labelled dimensions, and
    the likelihood is the potential `responses`. `reference_item` is not applied.
    """
    plan = choose_plan(make_design(spec, data), integrate)
    allow_pytensor()
    from lirt_bayes.graph.model import labelled_model

    with single_blas_thread():
        prepared = prepare(plan)
    return labelled_model(prepared.plan, prepared.mode)
