"""The component of random effects: terms that belong to a person, and terms that persons share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from lirt_bayes.backend.arrays import Array, Map
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError, listing
from lirt_bayes.model.component import NOTHING, Component, Equation, Noise, Values
from lirt_bayes.model.free import Free, Role
from lirt_bayes.model.labels import describe, label_table
from lirt_bayes.model.linear import Matrix, indicator
from lirt_bayes.model.terms.columns import Kind, column, crossed
from lirt_bayes.model.terms.crossings import Crossing, are_two_halves, crossings, why_unidentified
from lirt_bayes.model.terms.graph import FixedTerms, PartMaps, PooledTerms, TermGraph, TermValues
from lirt_bayes.model.transforms import ByPosteriorSD
from lirt_bayes.spec.models import Spec
from lirt_bayes.spec.terms import PANEL


@dataclass(frozen=True)
class Personal:
    """Effects that each belong to one person. `level` is by response, and -1 where none applies.

    `example` has a response of each level, and `sd` each level's row among the terms' SDs.
    """

    level: np.ndarray
    example: np.ndarray
    sd: np.ndarray
    lasts: bool
    in_trait: bool = False


@dataclass(frozen=True)
class Terms(Component):
    """Every level of a term adds an independent Normal(0, sd^2) effect to its responses' location.

    The shared levels are those of the `fitted` data. To a person with any other, it is personal.
    """

    spec: Spec
    data: Responses
    fitted: Responses
    crossings: list[Crossing]
    # By term, its first row among the SDs.
    first_sd: list[int]
    sd_labels: pd.DataFrame
    effect_names: pd.Index
    sd_of_effect: np.ndarray

    def __len__(self) -> int:
        return len(self.crossings)

    def on(self, data: Responses) -> Self:
        for own in (one for term in self.crossings for one in term.columns):
            if own.name in self.fitted.covariates:
                data.covariate(own.name)
        return replace(self, data=data, crossings=crossings(self.spec, data, self.fitted))

    @cached_property
    def shared(self) -> list[tuple[Crossing, np.ndarray]]:
        """Each such term, with every response's effect, or -1."""
        return [
            (own, np.append(self.effect_names.get_indexer(own.names), -1)[own.level])
            for own in self.crossings
            if not own.is_personal
        ]

    @cached_property
    def personal(self) -> list[Personal]:
        found, data = [], self.data
        effects = iter(self.shared)
        for own, first in zip(self.crossings, self.first_sd, strict=True):
            level, example = own.level, own.example
            if not own.is_personal:
                level, example = crossed([data.person, np.where(next(effects)[1] < 0, level, -1)])
            by_item = 0 if own.items is None else np.searchsorted(own.items, data.item[example])
            sd = np.full(len(example), first) + by_item
            found.append(Personal(level, example, sd, own.lasts, own.is_cluster))
        return [own for own in found if len(own.example)]

    @cached_property
    def personal_map(self) -> Matrix:
        """From all personal effects, term after term, to their sum for each response."""
        each = [indicator(own.level, len(own.example)) for own in self.personal]
        return sparse.hstack([sparse.csr_array((len(self.data), 0)), *each], format="csr")

    @cached_property
    def personal_example(self) -> np.ndarray:
        return np.concatenate([np.zeros(0, int), *(own.example for own in self.personal)])

    @cached_property
    def reach(self) -> np.ndarray:
        """SD x item: marks the items that each SD of a personal term applies to."""
        found, fitted = np.zeros((len(self.sd_labels), len(self.data.items))), self.fitted
        for own, first in zip(crossings(self.spec, fitted, fitted), self.first_sd, strict=True):
            if own.items is not None:
                found[first + np.arange(len(own.items)), own.items] = 1
            elif own.is_personal:
                found[first, fitted.item[own.level >= 0]] = 1
        return found

    @property
    def has_clusters(self) -> bool:
        return any(own.is_cluster for own in self.crossings)

    def check(self, random_severity: bool) -> None:
        data = self.data
        others = (
            {'the rater\'s deviation (set severity = "fixed")': data.rating}
            if random_severity and self
            else {}
        )
        for name in self.spec.groupings if self.has_clusters else ():
            group = column(name, self.spec, data).code
            others[f"'{name}', which has means already"] = group
            others[f"'{name}' at each occasion, which has means"] = crossed([group, data.time])[0]
        for own in self.crossings:
            if reason := why_unidentified(own, others):
                key = "testlets" if Kind.TESTLET in own.kinds else "random_effects"
                other = ' In the family "gmfml", a person\'s lasting level is "intercept".'
                raise InputError(
                    f"The data cannot identify '{own.name}': {reason}. Remove it from '{key}'."
                    + other * (own.name == "person" and data.n_times > 1)
                )
            others[f"'{own.name}'"] = own.level
        partial = [row > 0 for row in self.reach if 0 < row.sum() < len(row)]
        if are_two_halves(partial, self.spec, data):
            raise InputError(
                "With free slopes, the data cannot identify an SD for each of two items or "
                'testlets. Set discrimination = "common", or give testlets one SD by the term '
                "'person:testlet'."
            )

    def labels(self) -> dict[str, pd.DataFrame]:
        return {"random_sd": self.sd_labels, "random_effect": label_table(term=self.effect_names)}

    def own(self, values: Values) -> TermValues:
        """The SDs of any random growth coefficients come before these."""
        if not self:
            return TermValues()
        sd = values["random_sd"][..., -len(self.sd_labels) :]
        return TermValues(sd, values.get("random_effect", NOTHING))

    def personal_sd(self, values: Values) -> Array:
        """By level, term after term."""
        return self.own(values).sd[np.concatenate([own.sd for own in self.personal])]

    def beside_trait(self, values: Values, noise: Noise) -> Array:
        """For a PyMC model: each response's sum of the effects that are no part of the trait."""
        total = 0.0
        for own, effect in self.shared:
            if not own.is_cluster:
                total = total + Map.choosing(effect)(self.own(values).effect)
        if self.personal:
            effects = self.personal_sd(values) * noise("personal_effect", ("personal_level",))
            total = total + Map.of(self.personal_map)(effects)
        return total

    def in_trait(self, values: Values) -> Array:
        """The clusters' effects, flat by person, occasion and trait."""
        return self.to_trait(self.own(values).effect)

    def cluster_variances(self, values: Values) -> dict[str, float]:
        rows = zip(self.crossings, self.first_sd, strict=True)
        return {own.name: self.own(values).sd[row] ** 2 for own, row in rows if own.is_cluster}

    def to_trait(self, effect: Array) -> Array:
        return self._to_visits(effect) if self.has_clusters else 0.0

    def pooled(self, trait_sd: float, to_conditions: PartMaps) -> TermGraph:
        size = len(self.effect_names)
        return PooledTerms(
            sd=self._free_sd(np.ones(len(self.sd_labels), bool), trait_sd, priors=True),
            effect=Free("random_effect", np.zeros(size), Role.POOLED, labels=[*self.effect_names]),
            sd_of_effect=Map.choosing(self.sd_of_effect),
            transform=ByPosteriorSD.of(np.zeros(size)),
            to_conditions=to_conditions,
        )

    def fixed(self, trait_sd: float, to_conditions: PartMaps, constraint: Matrix) -> TermGraph:
        members = indicator(self.sd_of_effect, len(self.sd_labels)).T
        free, size = members.sum(1) == 0, constraint.shape[1]
        persons = self.data.n_persons / max(size, 1)
        return FixedTerms(
            sd=self._free_sd(free, trait_sd, priors=False),
            effect=Free.of(self.spec, "random_effect", np.zeros(size), counts=persons),
            to_sds=Map.choosing(np.where(free, np.cumsum(free) - 1, -1)),
            to_effects=Map.of(constraint),
            to_conditions=to_conditions,
            mean_of_term=Map.of(members / members.sum(1).clip(1)[:, None]),
        )

    @property
    def beyond_mml(self) -> list[str]:
        """Shared terms. Only panels can be taken as fixed, as their raters' severities are."""
        return [own.name for own, _ in self.shared if own.name != PANEL]

    def equations(self) -> list[Equation]:
        if not self:
            return []
        sentences = [
            f"Each level of {listing(own.name for own in self.crossings)} adds such an effect to "
            "its responses' location."
        ]
        if any(own.items for own in self.crossings):
            sentences.append("person:item has an SD for each item.")
        return [
            Equation("U<sub>j</sub> ~ Normal(0, &sigma;<sub>term</sub><sup>2</sup>)", sentences)
        ]

    def assumptions(self) -> list[str]:
        lines = []
        if names := listing(own.name for own in self.crossings if own.is_personal):
            lines.append(f"Scores are of the trait without the effects of {names}.")
        if names := listing(own.name for own in self.crossings if own.is_cluster):
            lines.append(f"Scores include the effects of {names}, and the trait's SDs do not.")
        if any(own.name == PANEL for own in self.crossings):
            lines.append(
                f"Persons with the same raters share an effect ({PANEL}), so that severity rests "
                "on the persons whom raters have in common."
            )
        return lines

    def _free_sd(self, free: np.ndarray, trait_sd: float, priors: bool) -> Free:
        start, labels = np.full(free.sum(), 0.4 * trait_sd), describe(self.sd_labels[free])
        counts = self.data.n_persons / 4
        sd = Free.sd(self.spec, "random_sd", start, priors, labels=labels, counts=counts)
        return replace(sd, name="term_sd")

    @cached_property
    def _to_visits(self) -> Map:
        each = []
        for own in self.crossings:
            if own.is_cluster:
                level, names = own.names_by_visit()
                effect = self.effect_names.get_indexer(names)[level]
                effect = effect.repeat(len(self.spec.traits) or 1)
                each.append(indicator(effect, len(self.effect_names)))
        return Map.of(sum(each[1:], each[0]))


def term_design(spec: Spec, data: Responses) -> Terms:
    found = crossings(spec, data, data)
    first_sd, names, sd_of_effect = [], [], []
    sds: list[tuple[str | None, str]] = []
    for own in found:
        first_sd.append(len(sds))
        items = [None] if own.items is None else [data.items[i] for i in own.items]
        sds += [(item, own.name) for item in items]
        if not own.is_personal:
            names += list(own.names)
            sd_of_effect += first_sd[-1:] * len(own.names)
    labels = label_table(item=(item for item, _ in sds), term=(name for _, name in sds))
    return Terms(
        spec, data, data, found, first_sd, labels, pd.Index(names), np.array(sd_of_effect, int)
    )


def random_facets(spec: Spec, data: Responses) -> list[str]:
    """The facets that have no fixed effect.

    Either they are terms themselves, or each level is one person's, as a teacher's lessons are.
    """
    found = []
    for own in crossings(spec, data, data) if data.facets else ():
        for facet in (one for one in own.columns if one.kind is Kind.FACET):
            nested = len(crossed([facet.code, data.person])[1]) == len(pd.unique(facet.code))
            if len(own.columns) == 1 or (own.is_personal and nested):
                found.append(facet.name)
    return found
