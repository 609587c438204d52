"""Paper 2's criteria, which condition on each person's trait and each rating's deviation."""

from dataclasses import dataclass

import numpy as np

from lirt_bayes.analysis.criteria import Criterion, require_draws
from lirt_bayes.analysis.integrals import integral
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.implied import Implied
from lirt_bayes.results.values import Values

RESPONSE = "conditional, by response"


@dataclass(frozen=True, eq=False, repr=False)
class Conditional(Criterion):
    """`pointwise` is log CPO, so `elpd` is the cross-validation log-likelihood. `p` is pD."""

    mean_deviance: float = np.nan

    @property
    def dic(self) -> float:
        return self.mean_deviance + self.p

    def __repr__(self) -> str:
        return (
            f"DIC {self.dic:.1f}, pD {self.p:.1f}, cross-validation "
            f"log-likelihood {self.elpd:.1f} ({self.kind})"
        )


def dic(fit: Fit) -> Conditional:
    """Conditional DIC as WinBUGS computes it, and the sum of log CPO.

    These ask how well a model predicts another response by the same persons and raters. With
    dependence they flatter it, since the response left out still picks later responses' versions.
    """
    if "conditional" in require_draws(fit, "DIC").idata.children:
        kept = fit.idata["conditional"]
        deviance, log_cpo, location = (
            kept[name].to_numpy() for name in ("deviance", "log_cpo", "location")
        )
    else:
        deviance, log_cpo, location = _from_the_grid(fit)
    at_means = -2 * _log_likelihood(fit, Implied(fit.design), fit.estimates(), location).sum()
    return Conditional(
        "dic",
        RESPONSE,
        log_cpo,
        float(deviance.mean() - at_means),
        fit.data.fingerprint,
        fit.converged,
        mean_deviance=float(deviance.mean()),
    )


def _log_likelihood(fit: Fit, implied: Implied, values: Values, location: np.ndarray) -> np.ndarray:
    found = implied.curves(values).log_probabilities(
        fit.design.items.versions.of_response, location[fit.data.rating]
    )
    return found[fit.data.score, np.arange(len(fit.data))]


def _from_the_grid(fit: Fit) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What sampling the traits would have recorded, from draws made afterwards."""
    source, deviance = integral(fit.design, fit.draws(512)), []
    inverse, total = np.zeros(len(fit.data)), np.zeros(len(fit.data.rating_start))
    for values, _, location in source.states(np.random.default_rng(0)):
        terms = _log_likelihood(fit, source.implied, values, location)
        deviance.append(-2 * terms.sum())
        inverse, total = inverse + np.exp(-terms), total + location
    return np.array(deviance), -np.log(inverse / source.count), total / source.count
