"""What every fit records besides its estimates."""

import warnings
from importlib.metadata import version
from typing import Any, Literal

import pandas as pd
import xarray as xr

from lirt_bayes.design.design import Design
from lirt_bayes.design.labels import label_table
from lirt_bayes.design.plan import Plan
from lirt_bayes.errors import ConvergenceWarning
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.values import Values, parameter_labels, stack_labels
from lirt_bayes.results.verdict import Verdict

_LIBRARIES = ("lirt-bayes", "pymc", "pytensor", "nutpie", "numba", "numpy", "arviz")


def labels_for(design: Design, values: Values) -> pd.DataFrame:
    labels = parameter_labels(design)
    return stack_labels({name: labels.get(name, label_table()) for name in values})


def common_info(plan: Plan, compile_seconds: float, fit_seconds: float) -> dict[str, Any]:
    clock = plan.design.means.clock
    return {
        "n_parameters": plan.n_parameters - plan.n_outliers,
        "seconds": {"compile": round(compile_seconds, 3), "fit": round(fit_seconds, 3)},
        "traits": plan.route,
        "time_origin": clock.origin,
        "time_unit": clock.unit,
        "versions": {name: version(name) for name in _LIBRARIES},
    }


def make_fit(
    design: Design,
    method: Literal["nuts", "mml"],
    labels: pd.DataFrame,
    groups: dict[str, xr.Dataset],
    verdict: Verdict,
    info: dict[str, Any],
) -> Fit:
    fit = Fit(
        design.spec, design.data, method, labels, xr.DataTree.from_dict(groups), verdict, info
    )
    # This spares the fit from working its design out again.
    fit.__dict__["design"] = design
    return fit


def cautioned(fit: Fit) -> Fit:
    """For functions whose numbers would otherwise look like any others."""
    if not fit.converged:
        warnings.warn(f"These results rest on a failed fit. {fit.verdict}", ConvergenceWarning, 3)
    return fit


def announced(fit: Fit) -> Fit:
    if not fit.converged:
        warnings.warn(str(fit.verdict), ConvergenceWarning, stacklevel=3)
    return fit
