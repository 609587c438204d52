"""What every fit records besides its estimates."""

import time
import warnings
from importlib.metadata import version
from typing import Any

from lirt_bayes.errors import ConvergenceWarning
from lirt_bayes.results.fit import Fit
from lirt_bayes.routes.route import Route

_LIBRARIES = ("lirt-bayes", "pymc", "pytensor", "nutpie", "numba", "numpy", "arviz")


class Stopwatch:
    """Times a fit, and the compiling within it."""

    def __init__(self) -> None:
        self._began, self._compiling = time.perf_counter(), 0.0

    def compile(self, route: Route) -> None:
        start = time.perf_counter()
        route.compile()
        self._compiling += time.perf_counter() - start

    def seconds(self) -> dict[str, float]:
        fitting = time.perf_counter() - self._began - self._compiling
        return {"compile": round(self._compiling, 3), "fit": round(fitting, 3)}


def common_info(route: Route, watch: Stopwatch) -> dict[str, Any]:
    clock = route.design.means.clock
    return route.info() | {
        "seconds": watch.seconds(),
        "time_origin": clock.origin,
        "time_unit": clock.unit,
        "versions": {name: version(name) for name in _LIBRARIES},
    }


def cautioned(fit: Fit) -> Fit:
    """For functions whose numbers would otherwise look like any others."""
    if not fit.converged:
        warnings.warn(f"These results rest on a failed fit. {fit.verdict}", ConvergenceWarning, 3)
    return fit


def announced(fit: Fit) -> Fit:
    if not fit.converged:
        warnings.warn(str(fit.verdict), ConvergenceWarning, stacklevel=3)
    return fit
