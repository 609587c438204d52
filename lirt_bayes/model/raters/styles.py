"""How raters differ in more than severity: in slope, and in their use of the categories."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from lirt_bayes.backend.arrays import Array, Map, log
from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.errors import InputError
from lirt_bayes.items.item_type import ItemType
from lirt_bayes.model.component import NOTHING, Component, Equation, Values
from lirt_bayes.model.effects import Effect, FixedEffect, PooledEffect
from lirt_bayes.model.labels import label_table
from lirt_bayes.model.linear import Matrix, starts
from lirt_bayes.model.measurement.bank import Bank
from lirt_bayes.model.measurement.graph import ItemValues
from lirt_bayes.model.measurement.items import Items
from lirt_bayes.model.raters.graph import ReadingMaps, StyleGraph, StyleValues
from lirt_bayes.model.raters.raters import Raters
from lirt_bayes.model.raters.steps import OwnSteps
from lirt_bayes.spec.models import RaterKeys

_FACTORS = ("rater_slope", "rater_stretch")


@dataclass(frozen=True)
class Readings(Bank):
    """A reading is an item's version as one rater uses it, at one level of any `steps_by`."""

    data: Responses
    types: dict[ItemType, np.ndarray]
    max_score: np.ndarray
    counts: np.ndarray
    aside: np.ndarray
    reading: np.ndarray
    maps: ReadingMaps

    @property
    def of_response(self) -> np.ndarray:
        return self.reading

    def parameters(self, values: Values) -> ItemValues:
        own = StyleValues(*(values.get(name, NOTHING) for name in StyleValues._fields))
        return self.maps(ItemValues(values["discrimination"], values["threshold"]), own)


@dataclass(frozen=True)
class Styles(Component):
    """log P(k) / P(k - 1) = a_r alpha_v (L - delta_v - c_r tau_vk - tau_rk - tau_fk)

    The logs of a_r and c_r, and the tau_rk, sum to zero over the raters (Uto and Ueno 2020; Jin
    and Wang 2018). The tau_fk sum to zero over a facet's levels.
    """

    items: Items
    raters: Raters

    def __bool__(self) -> bool:
        keys = self.raters.spec.rater_keys
        return bool(keys.slope or keys.steps or keys.steps_by)

    @cached_property
    def readings(self) -> Readings:
        return self.readings_for(self.items.of_response)

    def readings_for(self, of_response: np.ndarray, keys: RaterKeys | None = None) -> Readings:
        """Given each response's version. Other `keys` give the raters other styles."""
        items, raters, data = self.items, self.raters, self.items.data
        keys, level = keys or raters.spec.rater_keys, raters.facet_steps.holder(data)
        by_rater = bool(keys.slope or keys.steps)
        steps = raters.steps if keys.steps == "free" else OwnSteps.absent()
        if by_rater or keys.steps_by:
            reading, first = distinct_rows(of_response, data.rater * by_rater, level)
            version, rater, level = of_response[first], data.rater[first], level[first]
        else:
            reading, version = of_response, np.arange(len(items.max_score))
            rater = level = 0 * version
        length = items.max_score[version]
        owner = np.arange(len(version)).repeat(length)
        step = np.arange(len(owner)) - starts(length)[owner]
        source = items.threshold_start[version[owner]] + step
        movable = items.aside[source] == 0
        maps = ReadingMaps(
            alpha=Map.choosing(version),
            beta=Map.choosing(source),
            to_difficulties=Map.of(items.difficulty_map),
            difficulty=Map.choosing(version[owner]),
            movable=movable.astype(float),
            slope=Map.choosing(np.where(keys.slope, rater, -1), 1.0),
            stretch=Map.choosing(np.where(keys.steps == "stretch", rater[owner], -1), 1.0),
            step=Map.choosing(steps.row(rater[owner], length[owner], step)),
            facet_step=Map.choosing(raters.facet_steps.row(level[owner], length[owner], step)),
        )
        first = starts(length + 1)
        counts = np.bincount(first[reading] + data.score, minlength=first[-1])
        types = {own: marks[version] for own, marks in items.types.items()}
        return Readings(data, types, length, counts, items.aside[source], reading, maps)

    def check(self) -> None:
        keys = self.raters.spec.rater_keys
        if (keys.steps or keys.steps_by) and self.items.max_score.max() < 2:
            key = "rater_steps" if keys.steps else "steps_by"
            raise InputError(f"'{key}' needs items with three or more categories. Remove it.")
        if (keys.steps == "free" or keys.steps_by) and self.items.is_ordered.any():
            raise InputError(
                "Steps of their own could put a graded item's thresholds out of order. Use "
                'item_type = "gpcm", or rater_steps = "stretch" and no \'steps_by\'.'
            )

    def labels(self) -> dict[str, pd.DataFrame]:
        raters = self.raters
        found = {"rater_step": raters.steps.labels, "facet_step": raters.facet_steps.labels}
        for name in self.factors:
            found[name] = label_table(rater=raters.data.raters)
            found[f"{name}_regression"] = label_table(term=raters.regression.terms)
        return found

    @property
    def factors(self) -> list[str]:
        """The parameters that multiply something, as far as the model has them."""
        keys = self.raters.spec.rater_keys
        return [_FACTORS[0]] * keys.slope + [_FACTORS[1]] * (keys.steps == "stretch")

    def by_rater(self, values: Values) -> dict[str, Array]:
        """What each regression is of."""
        found = {f"{name}_regression": log(values[name]) for name in self.factors}
        return {"rater_regression": self.raters.mean_severity(values["severity"])} | found

    def regressions(self, values: Values, drawn: Values) -> Values:
        """The coefficients that were `drawn`, or without those the least-squares ones."""
        own = self.raters.regression
        return {
            name: own.coefficients(drawn[name]) if name in drawn else own.least_squares(target)
            for name, target in (self.by_rater(values) if own else {}).items()
        }

    def constraint(self, name: str) -> Matrix:
        """From free values to the steps, or to a factor's logs."""
        raters = self.raters
        if name not in _FACTORS:
            return (raters.steps if name == "rater_step" else raters.facet_steps).constraint
        return raters.contrasts if name in self.factors else sparse.csr_array((0, 0))

    def graph(self, pooled: bool) -> StyleGraph:
        spec, raters = self.raters.spec, self.raters
        responses = np.bincount(raters.data.rater, minlength=len(raters.data.raters))

        def effect(name: str, information: np.ndarray) -> Effect:
            constraint = self.constraint(name)
            information = information[: constraint.shape[0]]
            if not pooled:
                return FixedEffect.of(spec, name, constraint, information)
            if name not in _FACTORS:
                return PooledEffect.of(spec, name, constraint).informed(information)
            regression = raters.regression.effect(f"{name}_regression", constraint)
            own = PooledEffect.of(spec, name, constraint)
            return replace(own, regression=regression).informed(information)

        # Roughly what a response says about each. Only speed depends on it.
        return StyleGraph(
            log_slope=effect("rater_slope", responses / 4),
            log_stretch=effect("rater_stretch", responses / 2),
            step=effect("rater_step", raters.steps.support / 2),
            facet_step=FixedEffect.of(
                spec, "facet_step", raters.facet_steps.constraint, raters.facet_steps.support
            ),
            to_readings=self.readings.maps,
        )

    def constrained(self, values: Values) -> Values:
        """The nearest values that meet the constraints."""
        found = {}
        for name in StyleValues._fields & values.keys():
            basis, is_factor = self.constraint(name), name in _FACTORS
            own = basis @ (basis.T @ (np.log(values[name]) if is_factor else values[name]))
            found[name] = np.exp(own) if is_factor else own
        return found

    def set_aside(self) -> dict[str, np.ndarray]:
        raters = self.raters
        return dict.fromkeys(self.factors, raters.mean_severity(1.0 * raters.aside) != 0)

    def equations(self) -> list[Equation]:
        keys, found = self.raters.spec.rater_keys, []
        if keys.slope:
            sentence = "Rater r's slope is above 1 for a sharp rater. The logs sum to zero."
            found.append(Equation(f"{_ALPHA} becomes a<sub>r</sub> {_ALPHA}", [sentence]))
        if keys.steps == "stretch":
            sentence = (
                "Rater r's stretch of the steps, which are the thresholds less their mean, is "
                "above 1 for a rater who crowds the middle. The logs sum to zero."
            )
            found.append(Equation(f"{_TAU} becomes c<sub>r</sub> {_TAU}", [sentence]))
        holders = {"r": "rater r"} if keys.steps == "free" else {}
        holders |= {"f": f"level f of {keys.steps_by}"} if keys.steps_by else {}
        for index, holder in holders.items():
            sentence = f"The steps of {holder}. They sum to zero over k, and over {index}."
            found.append(Equation(f"{_TAU} becomes {_TAU} + &tau;<sub>{index}k</sub>", [sentence]))
        return found

    def assumptions(self) -> list[str]:
        keys = self.raters.spec.rater_keys
        return ["Items and fair scores are those of a typical rater."] * bool(
            keys.slope or keys.steps
        )


_ALPHA, _TAU = "&alpha;<sub>v</sub>", "&tau;<sub>vk</sub>"
