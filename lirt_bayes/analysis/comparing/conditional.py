"""Paper 2's criteria, which condition on each person's trait and each rating's deviation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from lirt_bayes.analysis.comparing.criteria import Criterion, require_comparable
from lirt_bayes.errors import InputError
from lirt_bayes.items.inputs_compiled import Answers
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design
from lirt_bayes.results.fit import Fit
from lirt_bayes.routes.choice import integral
from lirt_bayes.routes.guided.guide import log_cpo
from lirt_bayes.routes.guided.kernel.states import response_terms
from lirt_bayes.routes.guided.layout import Share, sorted_answers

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
    design = require_comparable(fit, "DIC").design
    if design.floor:
        raise InputError(
            "DIC conditions on each person's trait, which a floor class lacks. Use loo."
        )
    terms = partial(_terms, design, sorted_answers(design, Share.of(design)))
    if "conditional" in fit.idata.children:
        kept = fit.idata["conditional"]
        deviance, pointwise = kept["deviance"].to_numpy(), kept["log_cpo"].to_numpy()
        location = kept["location"].to_numpy()
    else:
        deviance, pointwise, location = _drawn_afterwards(fit, terms)
    mean, at_means = float(deviance.mean()), -2 * float(terms(fit.estimates(), location).sum())
    responses = fit.data.fingerprint
    return Conditional(
        "dic", RESPONSE, pointwise, mean - at_means, responses, fit.converged, mean_deviance=mean
    )


def _terms(design: Design, answers: Answers, values: Values, location: np.ndarray) -> np.ndarray:
    """The responses' log-likelihoods, in `response_order`."""
    arguments = *design.bank.parameters(values), location
    return response_terms(*map(np.ascontiguousarray, arguments), answers)


def _drawn_afterwards(
    fit: Fit, terms: Callable[[Values, np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What sampling the traits would have recorded, from draws made afterwards."""
    source, deviance = integral(fit.design, fit.draws(512)), []
    inverse_sum, location_sum = np.zeros(len(fit.data)), np.zeros(len(fit.design.parts))
    for values, _, location, _ in source.states(np.random.default_rng(0)):
        found = terms(values, location)
        deviance.append(-2 * found.sum())
        inverse_sum += np.exp(-found)
        location_sum += location
    pointwise = log_cpo(fit.design.bank, inverse_sum / source.count)
    return np.array(deviance), pointwise, location_sum / source.count
