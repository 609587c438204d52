"""One test of one item: what is freed, on which responses, and how much it matters."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lirt_bayes.analysis.comparing.nesting import design_effect, parent_versions
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError
from lirt_bayes.inference.peak import at_the_peak
from lirt_bayes.inference.search import Maximum, maximise
from lirt_bayes.model.component import Values, repeated
from lirt_bayes.model.design import Design, make_design, resolved
from lirt_bayes.model.measurement.items import item_design
from lirt_bayes.model.measurement.kinds import item_traits
from lirt_bayes.model.measurement.versions import deciding_response
from lirt_bayes.routes.choice import for_maximising, has_mml, integral
from lirt_bayes.routes.integral import trait_array
from lirt_bayes.spec.models import Spec

LASTING = "person:item"


@dataclass(frozen=True)
class ItemTest:
    spec: Spec
    data: Responses
    item: str
    test: str
    column: str | None = None
    seed: int = 0
    # The maximum of `spec`, where it has one.
    near: Maximum | None = None


@dataclass(frozen=True)
class Solution:
    """`draws` has one row for a maximum, or the posterior's where no grid applies."""

    design: Design
    draws: Values
    n_parameters: int
    maximum: Maximum | None
    note: str

    @property
    def estimates(self) -> Values:
        return {name: values.mean(0) for name, values in self.draws.items()}


def freed(spec: Spec, data: Responses, item: str, test: str, column: str | None = None) -> Spec:
    """The specification with one more item split, or given its lasting effect."""
    if test == LASTING:
        return with_term(spec, data, f"{LASTING}[{item}]")
    if test == "dif":
        return spec.replace(dif=spec.dif | {item: column})
    listed, default = getattr(spec, test), data.times[0] if test == "drift" else item
    if isinstance(listed, dict):
        return spec.replace(**{test: listed | {item: default}})
    return spec.replace(**{test: list(dict.fromkeys([*listed, item]))})


def with_term(spec: Spec, data: Responses, term: str) -> Spec:
    """Beside any that it had by default."""
    return spec.replace(random_effects=[*(resolved(spec, data).random_effects or ()), term])


def screening_design(spec: Spec, data: Responses) -> Design:
    """The design as MML takes it where MML applies, and else as NUTS does."""
    design = make_design(spec, data)
    return make_design(spec, data, set_aside=True) if has_mml(design) else design


def run_test(test: ItemTest) -> dict[str, Any]:
    """A row of the screen. A model that the data cannot identify gives a row with a note."""
    row: dict[str, Any] = {"item": test.item, "test": test.test, "column": test.column}
    try:
        null_design, design = _designs(test)
    except InputError as error:
        return row | {"note": f"Not tested. {error}"}
    sizes = [sum(x.shape[1] for x in own.items.threshold_maps[:3]) for own in (null_design, design)]
    tolerance = tolerance_for(sizes[1] - sizes[0])
    if test.near and test.test in ("drift", LASTING):
        null = _at(test.near)
    else:
        null = solve(null_design, test.seed, test.near, tolerance)
    larger = solve(design, test.seed, null.maximum, tolerance)
    df = larger.n_parameters - null.n_parameters
    if df == 0:
        return row | {"note": "Not tested. The responses give this split nothing to compare."}
    # Each version is measured against the first one that shares its version in the null model.
    parent = parent_versions(null_design, design)
    assert parent is not None
    reference = np.array([np.argmax(parent == own) for own in parent])
    if larger.maximum and null.maximum:
        statistic = max(2 * (larger.maximum.log_likelihood - null.maximum.log_likelihood), 0.0)
        statistic /= _design_effect(null.maximum, larger.maximum, df)
    else:
        statistic = _wald(larger, reference, df)
    return row | {
        "statistic": statistic,
        "df": df,
        **(
            _lasting_effect(larger, test.item)
            if test.test == LASTING
            else _effect(larger, reference)
        ),
        "change_anchored": mean_change(null, test.item),
        "change_freed": mean_change(larger, test.item),
        "note": larger.note or null.note,
    }


def tolerance_for(df: int) -> float:
    """The error in a log-likelihood that adds a tenth of its own SD to a statistic with this df."""
    return 0.05 * (2 * max(df, 0)) ** 0.5


def solve(design: Design, seed: int, near: Maximum | None, tolerance: float) -> Solution:
    if has_mml(design):
        return _at(maximise(for_maximising(design), near=near, tolerance=tolerance))
    from lirt_bayes.inference.nuts import sample_design

    fit = sample_design(design, seed)
    note = "" if fit.converged else str(fit.verdict)
    return Solution(design, fit.draws(), fit.n_parameters, None, note)


def _at(found: Maximum) -> Solution:
    route, note = found.route, " ".join(found.causes.texts or found.inexact)
    values = route.reported(found.x[None])
    return Solution(route.design, values, route.layout.n_parameters, found, note)


def _design_effect(null: Maximum, larger: Maximum, df: int) -> float:
    if larger.route.design.data.weights is None:
        return 1.0
    own, other = (at_the_peak(one).info["effective_parameters"] for one in (null, larger))
    return design_effect(own, other, df, len(larger.x))


def mean_change(solution: Solution, item: str) -> float:
    """In the item's trait from the first occasion to the last, averaged over the persons."""
    design = solution.design
    own = item_traits(design.spec, design.data)[design.data.items.index(item)]
    mean = design.trait.mean(solution.estimates)[design.means.population, own :: design.trait.count]
    return (
        float(np.average(mean[:, -1] - mean[:, 0], weights=solution.design.data.shares))
        if mean.shape[1] > 1
        else np.nan
    )


def _designs(test: ItemTest) -> tuple[Design, Design]:
    spec, data = test.spec, test.data
    if test.test == "dependence":
        # Splitting frees drift too, so drift goes into both models. Responses with no previous
        # answer would have a version of their own in only one of them, and are left out.
        item = data.items.index(test.item)
        own = np.flatnonzero(data.item == item)
        later = data.time[own] > data.time[own].min()
        keep = np.ones(len(data), bool)
        keep[own[later & (deciding_response(data, item, item, 1) < 0)]] = False
        data = data.select(keep)
        spec = freed(spec, data, test.item, "drift")
    larger = screening_design(freed(spec, data, test.item, test.test, test.column), data)
    if test.test == LASTING:
        if not has_mml(larger):
            raise InputError("An SD of 0 is tested by MML, which this model's shared effects bar.")
        return screening_design(spec, data), larger
    # The null model keeps the larger one's means and SDs, or a difference would be read as DIF.
    items = item_design(spec, data, set_aside=has_mml(larger))
    return replace(larger, items=items), larger


def _effect(solution: Solution, reference: np.ndarray) -> dict[str, float]:
    """How far the split moves the expected score, at the traits of those who gave the responses."""
    design, values = solution.design, solution.estimates
    version = design.items.versions.of_response
    moved = np.flatnonzero(reference[version] != version)
    moved = moved[:: len(moved) // 5000 + 1]
    location, curves = _locations(solution, moved), design.usual_curves(values)
    own, other = (
        curves.moments(v, location, 1)[0] for v in (version[moved], reference[version[moved]])
    )
    return {
        "effect": float(np.abs(own - other).mean()),
        "signed_effect": float((own - other).mean()),
    }


def _lasting_effect(solution: Solution, item: str) -> dict[str, float]:
    """How far a person's own effect moves the expected score, on average."""
    design, values = solution.design, solution.estimates
    own = np.flatnonzero(design.data.item == design.data.items.index(item))
    own, labels = own[:: len(own) // 5000 + 1], design.terms.sd_labels
    sd = design.terms.own(values).sd[labels["item"] == item]
    location, version = _locations(solution, own), design.items.versions.of_response[own]
    effect = np.abs(sd) * np.random.default_rng(0).standard_normal(location.shape)
    with_it, without = (
        design.items.curves(values).moments(version, at, 1)[0]
        for at in (location + effect, location)
    )
    return {"effect": float(np.abs(with_it - without).mean())}


def _locations(solution: Solution, responses: np.ndarray) -> np.ndarray:
    """Draws of them, without the persons' own effects."""
    design, draws = solution.design, repeated(solution.estimates, 1)
    source = solution.maximum.route.integral(draws) if solution.maximum else integral(design, draws)
    traits = trait_array(source, 16, np.random.default_rng(0)).reshape(16, -1)
    part = design.parts.of_response[responses]
    return traits[:, design.parts.place[part]] - design.below_trait(solution.estimates)[part]


def _wald(solution: Solution, reference: np.ndarray, df: int) -> float:
    """The posterior's counterpart of the likelihood ratio, from differences between versions."""
    items, draws = solution.design.items, solution.draws
    same = items.same_steps(items.threshold_start[reference])
    log_slope, beta = np.log(draws["discrimination"]), draws["threshold"]
    contrasts = np.hstack([log_slope - log_slope[:, reference], beta - beta[:, same]])
    contrasts = contrasts[:, contrasts.std(0) > 1e-10]
    contrasts = contrasts / contrasts.std(0)
    variance, direction = np.linalg.eigh(np.atleast_2d(np.cov(contrasts.T)))
    return float(np.sum((contrasts.mean(0) @ direction[:, -df:]) ** 2 / variance[-df:]))
