"""The model as a PyMC model."""

from typing import Any

from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError
from lirt_bayes.inference.mml import mml_design
from lirt_bayes.inference.search import maximise
from lirt_bayes.machine import single_blas_thread
from lirt_bayes.model.design import make_design
from lirt_bayes.routes.choice import for_maximising, for_pymc, marginal_model
from lirt_bayes.spec.models import Spec


def build(
    spec: Spec, data: Responses, *, integrate: bool | None = None, priors: bool = True
) -> Any:
    """The `pm.Model`, for PyMC's own tools or to extend and hand to `sample`.

    The parameters have the names, dimensions and scale of a fit's `idata`, and are computed from
    free variables that end in `_raw`. `responses` is observed.

    Parameters
    ----------
    integrate : bool
        With False, `theta` is a variable with the dimensions person and time, and each response is
        categorical. With True the trait is summed out on a grid, and `responses` has one
        log-likelihood for each person. By default it is summed out wherever `sample` does so.
    priors : bool
        With False the model is the marginal likelihood, so `pm.find_MAP` gives the MML estimates.
    """
    with single_blas_thread():
        if priors:
            return for_pymc(make_design(spec, data), integrate)
        if integrate is False:
            raise InputError(
                "Without priors the trait must be integrated out, or the maximum would not be the "
                "marginal one. Leave 'integrate' unset."
            )
        found = maximise(for_maximising(mml_design(spec, data)))
        return marginal_model(found.route.starting_at(found.x), priors=False)
