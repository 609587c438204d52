"""Named parameters on the reported scale, from those that a graph works with."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from lirt_bayes.backend.arrays import Array, entry, joined, log
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design
from lirt_bayes.model.graph import Model, Working
from lirt_bayes.model.labels import LABELS, label_table
from lirt_bayes.spec.parameters import PARAMETERS, Part, Scaling, names_of


class Reporting(NamedTuple):
    """reported trait = (working trait - origin) * unit. Each of several has its own origin."""

    origin: Array
    unit: Array


def reporting(design: Design, working: Working) -> Reporting:
    """Sampling puts 0 near the persons. Results put it where the model's definition does."""
    items, trait, scale = design.items, design.trait, design.scale
    coefficients = trait.from_free(working.trait.coefficients)
    origin = (
        items.origin(working.items.beta) + trait.origin(coefficients) - scale.origin / scale.unit
    )
    version = trait.unit_version(items)
    return Reporting(origin, scale.unit if version is None else entry(working.items.alpha, version))


def reported(design: Design, model: Model, working: Working, hyperparameters: list[str]) -> Values:
    """Every parameter, with those of the priors last."""
    trait, (origin, unit) = design.trait, reporting(design, working)
    coefficients, beta = from_origin(
        design, trait.from_free(working.trait.coefficients), working.items.beta, origin
    )
    found = (
        design.items.reported(working.items.alpha, beta)
        | {"trend": working.trend, "floor_share": working.floor_share}
        | trait.named_means(coefficients)
        | trait.reported_covariance(working.trait.covariance)
        | working.raters._asdict()
        | working.styles._asdict()
    )
    found |= design.styles.regressions(found, working.drawn)
    if design.terms and model.terms:
        sd = model.terms.reported_sd(working.terms)
        found["random_sd"] = joined([found["random_sd"], sd]) if "random_sd" in found else sd
        found["random_effect"] = working.terms.effect
    values = {name: found[name] for name in design.labels}
    return rescaled(values | {name: working.drawn[name] for name in hyperparameters}, unit)


def from_origin(
    design: Design, coefficients: Array, beta: Array, origin: Array
) -> tuple[Array, Array]:
    """The mean's coefficients and the thresholds, measured from there."""
    items, trait = design.items, design.trait
    return (
        coefficients - trait.each(origin, trait.of_coefficient) * trait.means.level,
        beta - trait.each(origin, items.trait[items.threshold_version]),
    )


def rescaled(values: Values, factor: Array) -> Values:
    """The same model, with the trait multiplied by `factor`."""
    if isinstance(factor, float) and factor == 1:
        return values
    rules = {
        Scaling.TIMES_C: lambda value: value * factor,
        Scaling.OVER_C: lambda value: value / factor,
        Scaling.PLUS_LOG_C: lambda value: value + log(factor),
        Scaling.UNCHANGED: lambda value: value,
    }
    return {name: rules[PARAMETERS[name].scaling](value) for name, value in values.items()}


def set_aside(design: Design) -> Values:
    """Marks the parameters that are held at infinity, or that mean nothing because others are."""
    marks = {name: own for part in design.components for name, own in part.set_aside().items()}
    return {
        name: marks.get(name, np.zeros(len(rows), bool)) for name, rows in design.labels.items()
    }


def labels_for(design: Design, names: Iterable[str]) -> pd.DataFrame:
    scalars = dict.fromkeys(names_of(Part.PRIOR), label_table()) | design.raters.prior_labels()
    return stack_labels({name: (design.labels | scalars)[name] for name in names})


def stack_labels(labels: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """One table, with a `parameter` column and the label columns that apply."""
    table = pd.concat(
        [rows.assign(parameter=name) for name, rows in labels.items()], ignore_index=True
    )
    used = [name for name in LABELS if name in table and table[name].notna().any()]
    return table[["parameter", *used]].astype(object).where(table.notna(), None)
