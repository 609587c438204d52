"""The measurement component: every version's slope and thresholds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from lirt_bayes.backend.arrays import Array, Map
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError
from lirt_bayes.items.item_type import ItemType
from lirt_bayes.model.component import NOTHING, Component, Equation, Values
from lirt_bayes.model.labels import label_table, pick
from lirt_bayes.model.linear import Matrix, indicator, starts
from lirt_bayes.model.measurement.bank import Bank, ordered
from lirt_bayes.model.measurement.constraints import (
    ThresholdMaps,
    known_thresholds,
    slope_maps,
    threshold_maps,
)
from lirt_bayes.model.measurement.extremes import category_use, score_range
from lirt_bayes.model.measurement.graph import ItemValues
from lirt_bayes.model.measurement.kinds import (
    Owners,
    find_owners,
    item_traits,
    item_types,
    scale_names,
)
from lirt_bayes.model.measurement.versions import (
    Versions,
    find_versions,
    require_anchors,
    with_responses,
)
from lirt_bayes.spec.models import Spec

# Per item. With more, the other categories fix its slope.
FEW_RESPONSES = 300


@dataclass(frozen=True)
class Items(Bank, Component):
    """The measurement parameters of every version, as maps from free coordinates.

    log slopes = slope_map @ free + known_log_slope

    `known` marks versions with known thresholds. Versions are those of the `fitted` data.
    """

    spec: Spec
    data: Responses
    fitted: Responses
    types: dict[ItemType, np.ndarray]
    versions: Versions
    owners: Owners
    max_score: np.ndarray
    counts: np.ndarray
    slope_map: Matrix
    known_log_slope: np.ndarray
    threshold_maps: ThresholdMaps
    known: np.ndarray
    aside: np.ndarray
    threshold_labels: pd.DataFrame

    @property
    def of_response(self) -> np.ndarray:
        return self.versions.of_response

    def parameters(self, values: Values) -> ItemValues:
        return ItemValues(values["discrimination"], values["threshold"])

    @cached_property
    def trait(self) -> np.ndarray:
        """By version."""
        return item_traits(self.spec, self.data)[self.versions.item]

    @cached_property
    def fixed_slope(self) -> np.ndarray:
        """Marks the versions whose slope has no free coordinate."""
        return self.slope_map.count_nonzero(axis=1) == 0

    def owner(self, matrix: Matrix) -> np.ndarray:
        """The first version that each free coordinate of one of the `threshold_maps` belongs to."""
        members = matrix.tocsc().sorted_indices()
        return self.threshold_version[members.indices[members.indptr[:-1]]]

    @cached_property
    def difficulty_map(self) -> Matrix:
        """Averages each version's thresholds, leaving out any that are set aside."""
        members = indicator(np.where(self.aside, -1, self.threshold_version), len(self.max_score)).T
        return sparse.csr_array(sparse.diags_array(1 / members.sum(1).clip(1)) @ members)

    @cached_property
    def score_range(self) -> tuple[np.ndarray, np.ndarray]:
        """Each version's lowest and highest score that is not set aside."""
        below, above = (np.bincount(self.threshold_version, self.aside == end) for end in (-1, 1))
        return below.astype(int), self.max_score - above.astype(int)

    @cached_property
    def idle(self) -> np.ndarray:
        """Marks the versions that are set aside whole, because all their answers are alike."""
        return np.equal(*self.score_range)

    def category_counts(self, version: int) -> np.ndarray:
        return self.counts[
            self.threshold_start[version] + version : self.threshold_start[version + 1]
            + version
            + 1
        ]

    @property
    def slopes_set_unit(self) -> bool:
        return self.spec.balances("discrimination") and not self.spec.scale_is_known

    @property
    def has_difficulties(self) -> bool:
        """Whether thresholds are also reported as difficulties and steps."""
        return self.spec.balances("difficulty") or self.spec.steps == "shared"

    @cached_property
    def step_labels(self) -> pd.DataFrame:
        """The rows of the threshold labels that have a step of their own."""
        stepped = self.max_score[self.threshold_version] > 1
        if self.spec.steps == "item":
            return self.threshold_labels[stepped]
        own = np.flatnonzero(stepped & (self._step_source == np.arange(len(stepped))))
        rows = self.threshold_labels.loc[own, ["step", "between"]]
        version, rows["term"] = self.threshold_version[own], None
        for k in np.unique(self.trait[version]):
            of_trait = self.trait[version] == k
            rows.loc[of_trait, "term"] = scale_names(self.max_score[version[of_trait]])
        if self.spec.traits:
            rows["trait"] = pick(list(self.spec.traits), self.trait[version])
        return rows.dropna(axis=1, how="all")

    @cached_property
    def _step_source(self) -> np.ndarray:
        """For each threshold, the one whose step is reported for it."""
        if self.spec.steps == "item":
            return np.arange(len(self.threshold_version))
        order = np.argsort(self.idle, kind="stable")
        _, first, scale = np.unique(self.owners.shape[order], True, True)
        return self.same_steps(self.threshold_start[order[first][scale[np.argsort(order)]]])

    def on(self, data: Responses) -> Self:
        """The same parameters, for other responses to the same items."""
        versions = with_responses(self.versions, data, self.fitted)
        return replace(self, data=data, versions=versions, counts=category_counts(versions, data))

    def check(self) -> None:
        _require_zero_used(self.data)
        versions, group = self.versions, next(iter(self.spec.groupings), None)
        # Known versions are all on one scale.
        level = np.where(self.known[self.owners.level], len(versions), self.owners.level)
        if not self.spec.traits:
            require_anchors(versions, self.data, group, level)
        trait = item_traits(self.spec, self.data)
        for item, on in versions.splits.depends_on.items():
            if trait[item] != trait[on]:
                raise InputError(
                    f"'{self.data.items[item]}' can depend only on an item of its own trait. For "
                    "items of two traits, make a testlet."
                )
        for k, name in enumerate(self.spec.traits):
            own, known = self.trait[versions.of_response] == k, self.known[self.trait == k].any()
            if len(np.unique(self.data.item[own])) < 2 and not known:
                raise InputError(f"The trait '{name}' needs responses to two or more items.")
            if self.spec.known.keys() - {"severity"} and not known:
                raise InputError(
                    f"With several 'traits', each needs items with known thresholds, or none may "
                    f"have 'known' values. Add some for '{name}'."
                )
            part = replace(versions, of_response=versions.of_response[own])
            require_anchors(part, self.data.select(own), group, level)

    def labels(self) -> dict[str, pd.DataFrame]:
        labels = {"discrimination": self.versions.labels, "threshold": self.threshold_labels}
        if self.has_difficulties:
            labels |= {"difficulty": self.versions.labels, "step": self.step_labels}
        return labels

    def origin(self, beta: Array) -> Array:
        """Where the difficulties balance, if that is the traits' 0, and else 0."""
        if self.known.any() or not self.spec.balances("difficulty"):
            return 0.0
        own = (self.trait == np.unique(self.trait)[:, None]) & self.versions.baseline & ~self.idle
        return Map.of(own / own.sum(1, keepdims=True) @ self.difficulty_map)(beta)

    def reported(self, alpha: Array, beta: Array) -> Values:
        parts = self.split(beta) if self.has_difficulties else {}
        return {"discrimination": alpha, "threshold": beta} | parts

    def split(self, beta: Array) -> Values:
        """Each version's mean threshold, and the deviations from it."""
        difficulty, own = Map.of(self.difficulty_map)(beta), self.step_labels.index.to_numpy()
        steps = beta[..., own] - difficulty[..., self.threshold_version[own]]
        return {"difficulty": difficulty, "step": steps}

    def implied(self, values: Values) -> Values:
        # Thresholds that are known or set aside need not share their steps exactly.
        exact = self.spec.steps == "item" or not (self.known.any() or self.aside.any())
        return {"threshold": self.thresholds(values)} if self.has_difficulties and exact else {}

    def thresholds(self, values: Values) -> Array:
        """beta_vk = difficulty_v + step_vk"""
        step = np.full(len(self.threshold_version), -1)
        step[self.step_labels.index] = np.arange(len(self.step_labels))
        steps = Map.choosing(step[self._step_source])(values.get("step", NOTHING))
        return values["difficulty"][..., self.threshold_version] + steps

    def set_aside(self) -> dict[str, np.ndarray]:
        return {
            "discrimination": self.idle & self.fixed_slope,
            "threshold": self.aside != 0,
            "difficulty": self.idle,
            "step": self.aside[self.step_labels.index] != 0,
        }

    def equations(self) -> list[Equation]:
        spec, data = self.spec, self.data
        location = "&theta;<sub>nt</sub>"
        location += " &minus; D<sub>ntr</sub>" if data.raters else ""
        location += " &minus; F<sub>f</sub>" if data.facets else ""
        location += " &minus; T<sub>i</sub>(t)" if spec.trend else ""
        location += " + &Sigma; U<sub>j</sub>" if spec.terms or spec.testlets else ""
        slopes = f"Slopes are shared, except for {', '.join(spec.discrimination)}"
        if spec.discrimination == "free":
            slopes = "Each item has its own slope"
        elif spec.discrimination == "common":
            slopes = "All items share one slope"
        steps = "shared by the items" if spec.steps == "shared" else "by item"
        splits = {
            "drift over time": spec.drift,
            "depend on an earlier answer": spec.dependence,
            "depend on another answer of the same occasion": spec.dependence_within,
            "differ by group": spec.dif,
        }
        split = [f"Items that {how}: {', '.join(names)}." for how, names in splits.items() if names]
        if split and spec.varies != "all":
            split.append(f"What varies between an item's versions: {_in_words(spec.varies)}.")
        if spec.invariance:
            split = [
                "Every item's difficulty and log slope shift by occasion and group, under a "
                "regularised horseshoe prior."
            ]
        who = "Person n at occasion t" if data.n_times > 1 else "Person n"
        by = " from rater r" if data.raters else ""
        what = "version v of an item" if split else "item v"
        sentences = [
            f"{who} gets score k{by} on {what}.",
            f"{slopes}, and steps are {steps}.",
            *split,
        ]
        if data.reversed_items == data.items:
            sentences.append("All items are reversed.")
        elif data.reversed_items:
            sentences.append(f"These items are reversed: {', '.join(data.reversed_items)}.")
        if data.facets:
            sentences.append(f"F is the effect of {' and '.join(data.facets)}.")
        found = [Equation(own.equation.format(location=location), []) for own in self.types]
        for equation, marks in zip(found[1:], list(self.types.values())[1:], strict=True):
            names = (data.items[i] for i in np.unique(self.versions.item[marks]))
            equation.sentences.append(f"This holds instead for {', '.join(names)}.")
        found[0].sentences.extend(sentences)
        return found


def item_defaults(spec: Spec, data: Responses) -> dict[str, Any]:
    """A category of so few answers, among so few, could let a slope isolate them."""
    if spec.discrimination == "common" or len(data) >= FEW_RESPONSES * len(data.items):
        return {}
    counts = category_use(data)
    declared = np.arange(counts.shape[1]) <= data.max_score[:, None]
    sparse_category = (declared & (counts < 3) & counts.any(1, keepdims=True)).any()
    return {"sparse_prior": True} if sparse_category else {}


def threshold_labels(versions: Versions, data: Responses) -> pd.DataFrame:
    scales = [data.categories[item] for item in versions.item]
    steps = label_table(
        step=(k for scale in scales for k in range(1, len(scale))),
        between=(f"{s[k - 1]} to {s[k]}" for s in scales for k in range(1, len(s))),
    )
    repeated = versions.labels.loc[versions.labels.index.repeat(data.max_score[versions.item])]
    return repeated.reset_index(drop=True).join(steps)


def category_counts(versions: Versions, data: Responses) -> np.ndarray:
    """How often each category of each version was used, version after version."""
    first = starts(data.max_score[versions.item] + 1)
    return np.bincount(first[versions.of_response] + data.score, minlength=first[-1])


def item_design(
    spec: Spec, data: Responses, every_answer: bool = False, set_aside: bool = False
) -> Items:
    versions = find_versions(spec, data, every_answer)
    max_score = data.max_score[versions.item]
    types, owners = item_types(spec, data, versions), find_owners(spec, data, versions)
    known, counts = (
        known_thresholds(spec, data, versions, owners, ordered(types)),
        category_counts(versions, data),
    )
    held, version = (
        np.isin(np.arange(len(max_score)), list(known)),
        np.repeat(np.arange(len(max_score)), max_score),
    )
    aside = np.zeros(len(version), int)
    if set_aside:
        low, high = score_range(spec, data)
        step, item = np.arange(len(version)) - starts(max_score)[version], versions.item[version]
        aside = np.select([held[version], step < low[item], step >= high[item]], [0, -1, 1])
    idle = np.bincount(version, aside == 0) == 0
    if idle.all():
        raise InputError("Every item has one answer only, so there is nothing to estimate.")
    closed = set_aside & (counts[np.arange(len(version)) + version] == 0)
    return Items(
        spec,
        data,
        data,
        types,
        versions,
        owners,
        max_score,
        counts,
        *slope_maps(spec, data, versions, owners.slope, idle),
        threshold_maps(data, versions, owners, ordered(types), known, aside != 0, closed),
        held,
        aside,
        threshold_labels(versions, data),
    )


def _in_words(varies: str | dict[str, Any]) -> str:
    if isinstance(varies, str):
        return f"its {varies}"
    return ", ".join([*(f"{what} for {item}" for item, what in varies.items()), "and else all"])


def _require_zero_used(data: Responses) -> None:
    """Codes from 1 that are declared from 0 would give every item a threshold too many."""
    if all(0 in (scale[0], scale[-1]) for scale in data.categories) and len(data) >= 100:
        zero = np.array([scale.index(0) for scale in data.categories], np.int8)
        if not (data.score == zero[data.item]).any():
            raise InputError(
                "The code 0 is declared but never occurs in any item. If the data are coded from "
                "1, or 0 is out of reach, start 'categories' at the lowest code in use."
            )
