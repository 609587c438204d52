"""One term laid out on the responses, and whether they identify it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.data.scales import item_position
from lirt_bayes.errors import InputError
from lirt_bayes.model.terms.columns import Column, Kind, column, crossed, level_names
from lirt_bayes.spec.models import Spec
from lirt_bayes.spec.terms import Term


@dataclass(frozen=True)
class Crossing:
    """A term's columns. With `items`, it concerns only those, and each has an SD of its own."""

    data: Responses
    columns: list[Column]
    items: tuple[int, ...] | None = None

    @property
    def name(self) -> str:
        return ":".join(own.name for own in self.columns)

    @property
    def kinds(self) -> set[Kind]:
        return {own.kind for own in self.columns}

    @property
    def is_personal(self) -> bool:
        return Kind.PERSON in self.kinds

    @property
    def is_cluster(self) -> bool:
        """Whether it moves all that a person does at an occasion, and so is part of the trait."""
        return Kind.CLUSTER in self.kinds and self.kinds <= {Kind.CLUSTER, Kind.TIME}

    @property
    def lasts(self) -> bool:
        """Whether a level reaches over the occasions. A task or testlet is met anew at each."""
        anew = self.is_personal and self.kinds & {Kind.FACET, Kind.TESTLET}
        return not (anew or Kind.TIME in self.kinds)

    @cached_property
    def level(self) -> np.ndarray:
        """By response, and -1 where the term does not apply."""
        return self._crossed[0]

    @property
    def example(self) -> np.ndarray:
        """A response of each level."""
        return self._crossed[1]

    @cached_property
    def names(self) -> pd.Index:
        """Of the levels of a term that persons share."""
        return level_names(self.columns, [own.code[self.example] for own in self.columns])

    def names_by_visit(self) -> tuple[np.ndarray, pd.Index]:
        """For a cluster: the level of each person at each occasion, attended or not."""
        person, time = np.indices(self.data.seen.shape).reshape(2, -1)
        codes = [time if own.by_person is None else own.by_person[person] for own in self.columns]
        level, example = crossed(codes)
        return level, level_names(self.columns, [code[example] for code in codes])

    @cached_property
    def _crossed(self) -> tuple[np.ndarray, np.ndarray]:
        codes = [own.code for own in self.columns] + [self.data.time] * (not self.lasts)
        if self.items is not None:
            codes.append(np.isin(self.data.item, self.items) - 1)
        return crossed(codes)


def crossings(spec: Spec, data: Responses, fitted: Responses) -> list[Crossing]:
    """The specification's terms on `data`. Which items have an SD is decided by the `fitted`."""
    terms, found = list(spec.terms), dict[frozenset[str], Crossing]()
    named = {name for term in terms for name in term.columns}
    if "testlet" not in named:
        own = [column(name, spec, fitted).code >= 0 for name in spec.testlets]
        share = are_two_halves(own, spec, fitted) and not named & {*spec.testlets}
        terms += [Term(("person", name)) for name in (["testlet"] if share else spec.testlets)]
    for term in terms:
        crossing = Crossing(data, [column(name, spec, data) for name in term.columns])
        key = frozenset(own.name for own in crossing.columns)
        if key == {"person", "item"}:
            earlier = (found[key].items or ()) if key in found else ()
            items = tuple(sorted({*earlier, *_repeated_items(term, fitted)}))
            crossing = Crossing(data, crossing.columns, items)
        found[key] = crossing
    return list(found.values())


def are_two_halves(parts: Sequence[np.ndarray], spec: Spec, data: Responses) -> bool:
    """Whether just two SDs divide the test between them, and so have one correlation to go on.

    Each of the `parts` marks what an SD applies to. Slopes that the halves share, or another
    occasion, would tell the two apart.
    """
    if data.n_times > 1 or spec.discrimination != "free" or spec.scale_is_known:
        return False
    return len(parts) == 2 and bool((parts[0] ^ parts[1]).all())


def repeated_items(data: Responses) -> np.ndarray:
    """Those that some person answered more than once."""
    level, example = distinct_rows(data.person, data.item)
    return np.unique(data.item[example[np.bincount(level) > 1]])


def _repeated_items(term: Term, data: Responses) -> list[int]:
    items = repeated_items(data).tolist()
    if term.only_item is not None:
        chosen = item_position(term.only_item, data.items, "random_effects")
        items = [item for item in items if item == chosen]
    if not items:
        raise InputError(
            f"'person:item' needs an item that persons answer more than once, and "
            f"{term.only_item or 'none'} is {'not ' * bool(term.only_item)}one. Remove the term."
        )
    return items


def why_unidentified(crossing: Crossing, others: dict[str, np.ndarray]) -> str | None:
    """`others` has the levels, by response, of what else varies at random."""
    data, level, sizes = crossing.data, crossing.level, np.bincount(crossing.level + 1)[1:]
    if crossing.kinds in ({Kind.TIME}, {Kind.ITEM}, {Kind.RATER}):
        return f"each {crossing.name} has parameters of its own"
    if len(sizes) < 2:
        return "it has fewer than two levels"
    if sizes.max() < 2:
        return "each of its levels has one response, whose own noise it cannot be told from"
    if len(distinct_rows(data.visit, level + 1)[1]) == len(data.first_ratings):
        persons = len(distinct_rows(data.person, level + 1)[1])
        if crossing.is_personal or persons <= len(sizes):
            return "it takes one value for a person at an occasion, as the trait does"
    for name, other in others.items():
        if is_same_partition(level, other):
            return f"its levels are those of {name}"
    return None


def is_same_partition(first: np.ndarray, second: np.ndarray) -> bool:
    if not np.array_equal(first < 0, second < 0):
        return False
    together = len(distinct_rows(first + 1, second + 1)[1])
    return together == len(pd.unique(first)) == len(pd.unique(second))
