"""The columns that a term can cross, and the levels that their crossing has."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from lirt_bayes.data.cells import levels, squeeze
from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.data.scales import item_position
from lirt_bayes.errors import InputError, suggestion
from lirt_bayes.model.linear import distinct_sets, starts
from lirt_bayes.spec.models import Spec
from lirt_bayes.spec.terms import GROWTH_TERMS, PANEL, ROLES

LEAST_IN_CLASS = 5


class Kind(Enum):
    PERSON = auto()
    # It has one value for each person.
    CLUSTER = auto()
    TIME = auto()
    RATER = auto()
    FACET = auto()
    ITEM = auto()
    TESTLET = auto()


@dataclass(frozen=True)
class Column:
    """`code` is by response, and -1 where none applies. A cluster also has it `by_person`."""

    name: str
    kind: Kind
    code: np.ndarray
    labels: list[Any]
    by_person: np.ndarray | None = None

    def owned_by(self, data: Responses, person: np.ndarray) -> Column:
        """For the same responses, divided among persons who each stand for a `person` of these."""
        if self.kind is Kind.PERSON:
            return replace(self, code=data.person)
        return self if self.by_person is None else replace(self, by_person=self.by_person[person])


def column(name: str, spec: Spec, data: Responses) -> Column:
    ids = list(map(squeeze, data.persons))
    if name == "person" or [squeeze(name)] == ids:
        return Column("person", Kind.PERSON, data.person, [])
    if name == "time":
        return Column(name, Kind.TIME, data.time, data.times)
    if name == "item":
        return Column(name, Kind.ITEM, data.item, list(data.items))
    if name in ("rater", PANEL) and not data.raters:
        raise InputError(f"'random_effects' has '{name}', but the data have no 'rater'. Name it.")
    if name == "rater":
        return Column(name, Kind.RATER, data.rater, data.raters)
    if name == "testlet" or name in spec.testlets:
        return _testlets(name, spec, data)
    for (facet, labels), code in zip(data.facets.items(), data.facet.T, strict=True):
        if squeeze(facet) == squeeze(name):
            return Column(facet, Kind.FACET, code, labels)
    if name == PANEL:
        code, labels = panels(data)
    elif squeeze(name) in ids:
        name = str(data.persons.columns[ids.index(squeeze(name))])
        code, labels = levels(data.persons[name])
    elif squeeze(name) in map(squeeze, data.covariates):
        name = str(data.covariate(name).name)
        code, labels = levels(data.covariate(name))
    else:
        valid = [*ROLES[:4], *data.facets, *data.covariates, *spec.testlets, *GROWTH_TERMS[:3]]
        raise InputError(
            f"'random_effects' has '{name}', which is no facet and no column that was kept. Add it "
            f"to 'facets' or 'covariates'; the words for the roles are fixed. "
            f"{suggestion(name, valid)}"
        )
    return Column(name, Kind.CLUSTER, code[data.person], labels, code)


def _sets_of_raters(data: Responses) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each person's set of raters, and each set's members."""
    lead = data.rating_start
    pair = lead[distinct_rows(data.person[lead], data.rater[lead])[1]]
    rater = data.rater[pair]
    code, start, entries = distinct_sets(
        rater, np.bincount(data.person[pair], None, data.n_persons)
    )
    return code, np.split(rater[entries], start[1:-1])


def panels(data: Responses) -> tuple[np.ndarray, list[Any]]:
    """Each person's panel, and the panels in words.

    That is the person's set of raters, less any who were added to a class's own. Work is often
    marked again because of its first mark, and a panel of such work would read that as ability.
    """
    code, members = _sets_of_raters(data)
    persons, within = np.bincount(code), _classes_within(members, np.bincount(code))
    shared = persons @ within - persons
    for own, rows in pd.Series(code).groupby(code).indices.items():
        # Work that many raters share is a panel of its own.
        if 0 < len(classes := within[[own]].indices) <= 2:
            # A moderator shares far more persons than a teacher does. Equals take turns.
            classes = np.sort(classes[shared[classes] <= 2 * shared[classes].min()])
            code[rows] = np.resize(np.roll(classes, own), len(rows))
    used = sorted(np.unique(code).tolist(), key=lambda i: members[i].tolist())
    names = ["+".join(str(data.raters[r]) for r in members[i]) for i in used]
    return pd.Index(used).get_indexer(code), names


def _classes_within(members: list[np.ndarray], persons: np.ndarray) -> sparse.csr_array:
    """Marks the classes that each set holds: sets of enough persons that hold no other such set."""
    size = np.array([len(own) for own in members])
    sets = sparse.csr_array((np.ones(size.sum()), np.concatenate(members), starts(size)))
    large = np.flatnonzero(persons >= LEAST_IN_CLASS)
    overlap = (sets @ sets[large].T).tocoo()
    outer, inner = overlap.row, large[overlap.col]
    outer, inner = outer[overlap.data == size[inner]], inner[overlap.data == size[inner]]
    least = np.bincount(outer, minlength=len(size))[inner] == 1
    return sparse.csr_array((np.ones(least.sum()), (outer[least], inner[least])), (len(size),) * 2)


def crossed(codes: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each entry's level, which is -1 where any code is, and an entry for each level."""
    present = np.flatnonzero(np.all([code >= 0 for code in codes], axis=0))
    level = np.full(len(codes[0]), -1)
    level[present], example = distinct_rows(*(code[present] for code in codes))
    return level, present[example]


def level_names(columns: list[Column], codes: list[np.ndarray]) -> pd.Index:
    """Such as 'site[A]:time[2]', for each entry of the codes."""
    words = (
        [f"{own.name}[{own.labels[i]}]" for i in code]
        for own, code in zip(columns, codes, strict=True)
    )
    return pd.Index(map(":".join, zip(*words, strict=True)), dtype=object)


def _testlets(name: str, spec: Spec, data: Responses) -> Column:
    if not spec.testlets:
        raise InputError("'random_effects' has 'testlet'. List each one's items in 'testlets'.")
    names = list(spec.testlets) if name == "testlet" else [name]
    of_item: dict[int, int] = {}
    for number, testlet in enumerate(names):
        for item in spec.testlets[testlet]:
            if of_item.setdefault(item_position(item, data.items, "testlets"), number) != number:
                raise InputError(f"'{item}' is in two testlets that share an SD. Keep it in one.")
    code = np.array([of_item.get(item, -1) for item in range(len(data.items))])
    return Column(name, Kind.TESTLET, code[data.item], list(names))
