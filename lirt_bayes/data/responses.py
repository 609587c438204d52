"""The one long table of responses that every model works on."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np
import pandas as pd

from lirt_bayes.data.cells import meaning, squeeze, tidy_number
from lirt_bayes.errors import InputError, listing

# So many responses, and what is computed from them, fit in the processor's cache.
CHUNK = 65_536


@dataclass(frozen=True, eq=False, repr=False)
class Responses:
    """Validated responses, one entry per answer given, sorted by person, occasion, rater and item.

    Attributes
    ----------
    person, time, item, rater : integer arrays
        Each response's position in `persons`, `times`, `items` and `raters`.
    facet : integer array, responses x facets
        Its position in each list of `facets`.
    score : integer array
        Its position in the item's `categories`, which run from the lowest trait to the highest.
    persons : DataFrame
        The id columns, one row per person, including those who answered nothing.
    time_values : array
        The time of each occasion.
    ages : array, persons x occasions, or None
        Each person's own times, NaN at a missed occasion.
    covariates : DataFrame
        Person-level columns, aligned with `persons`.
    notes : tuple of str
        What was inferred, or left out on request, in reading.
    spaced : bool
        False if the occasions have only an order, so that `time_values` just counts them.
    weights : array, or None
        Each person's survey weight.
    varying : DataFrame
        Columns that differ between a person's visits, with a row for each person and occasion.
    rating_time : integer array, or None
        Each response's position in `rating_times`, whose times are `rating_time_values`.
    rater_covariates : DataFrame
        Columns with one value for each rater, aligned with `raters`.
    names : dict
        What the user's table calls the "time", "own_time", "rater" and "rating_time".
    reverse : tuple of str
        The items that were reversed on request.
    """

    person: np.ndarray
    time: np.ndarray
    item: np.ndarray
    rater: np.ndarray
    facet: np.ndarray
    score: np.ndarray
    persons: pd.DataFrame
    times: list[Any]
    time_values: np.ndarray
    items: list[str]
    categories: list[tuple[Any, ...]]
    raters: list[Any]
    facets: dict[str, list[Any]]
    covariates: pd.DataFrame
    ages: np.ndarray | None = None
    notes: tuple[str, ...] = field(default=())
    spaced: bool = True
    weights: np.ndarray | None = None
    varying: pd.DataFrame = field(default_factory=pd.DataFrame)
    rating_time: np.ndarray | None = None
    rating_times: list[Any] = field(default_factory=list)
    rating_time_values: np.ndarray = field(default_factory=lambda: np.zeros(0))
    rater_covariates: pd.DataFrame = field(default_factory=pd.DataFrame)
    names: dict[str, str] = field(default_factory=dict)
    reverse: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.score)

    def __repr__(self) -> str:
        counts = {
            "response": len(self),
            "person": self.n_persons,
            "item": len(self.items),
            "occasion": self.n_times,
            "rater": len(self.raters),
            "rating time": len(self.rating_times),
        }
        sizes = ", ".join(f"{n:,} {noun}{'s' * (n != 1)}" for noun, n in counts.items() if n)
        return "\n".join([sizes, *self.notes])

    @property
    def n_persons(self) -> int:
        return len(self.persons)

    @property
    def n_times(self) -> int:
        return len(self.times)

    @cached_property
    def max_score(self) -> np.ndarray:
        """Each item's highest score."""
        return np.array([len(scale) - 1 for scale in self.categories])

    @cached_property
    def points(self) -> np.ndarray:
        """What each item's scores count in a sum score: its codes if numbers, or else 0, 1, 2, ...

        A reversed item counts from low to high like any other. Rows are padded with their last
        value.
        """
        table = np.empty((len(self.items), self.max_score.max() + 1))
        for row, scale in zip(table, self.categories, strict=True):
            codes = [meaning(code) for code in scale]
            numeric = all(isinstance(code, float) for code in codes)
            values = sorted(codes) if numeric else list(range(len(scale)))
            row[: len(values)], row[len(values) :] = values, values[-1]
        return table

    @cached_property
    def shares(self) -> np.ndarray:
        """How much each person counts: 1, or the weights with a mean of 1 among respondents."""
        if self.weights is None:
            return np.ones(self.n_persons)
        return self.weights / self.weights[self.seen.any(1) & (self.weights > 0)].mean()

    @cached_property
    def visit(self) -> np.ndarray:
        """Each response's position in a flattened persons x occasions array."""
        return self.person.astype(np.int64) * self.n_times + self.time

    @cached_property
    def seen(self) -> np.ndarray:
        """Whether each person gave any response at each occasion."""
        seen = np.zeros(self.n_persons * self.n_times, bool)
        seen[self.rating_visit] = True
        return seen.reshape(self.n_persons, self.n_times)

    @cached_property
    def rating_start(self) -> np.ndarray:
        """Where each rating starts: the responses of one person, occasion, rater and facets."""
        changed = np.zeros(len(self), bool)
        changed[:1] = True
        for key in self._rating_keys:
            changed[1:] |= key[1:] != key[:-1]
        return np.flatnonzero(changed)

    @cached_property
    def rating(self) -> np.ndarray:
        """Each response's rating."""
        return np.repeat(
            np.arange(len(self.rating_start)), np.diff(self.rating_start, append=len(self))
        )

    @cached_property
    def rating_visit(self) -> np.ndarray:
        """Each rating's `visit`."""
        lead = self.rating_start
        return self.person.take(lead).astype(np.int64) * self.n_times + self.time.take(lead)

    @cached_property
    def first_ratings(self) -> np.ndarray:
        """The first rating of each person at each occasion attended."""
        return np.flatnonzero(np.diff(self.rating_visit, prepend=-1) > 0)

    @cached_property
    def by_item_name(self) -> np.ndarray:
        """An order of the responses that does not depend on how the items were listed."""
        return np.lexsort((np.argsort(np.argsort(self.items))[self.item], self.rating))

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two sets of the same responses, whatever the order of items and covariates."""
        digest = hashlib.sha256(f"{self.persons.to_numpy().tolist()} {sorted(self.items)}".encode())
        for key in (
            self.person,
            self.time,
            np.argsort(np.argsort(self.items))[self.item],
            self.score,
        ):
            digest.update(key[self.by_item_name].astype(np.int64).tobytes())
        if self.weights is not None:
            digest.update(self.shares.round(9).tobytes())
        return digest.hexdigest()

    @property
    def keys(self) -> list[np.ndarray]:
        """What the responses are sorted by."""
        return [*self._rating_keys, self.item]

    @property
    def _rating_keys(self) -> list[np.ndarray]:
        keys = [self.person, self.time, *([self.rater] if self.raters else []), *self.facet.T]
        return keys if self.rating_time is None else [*keys, self.rating_time]

    @property
    def reversed_items(self) -> list[str]:
        """Those reversed on request, and any whose codes were listed from high to low."""

        def falls(scale: tuple[Any, ...]) -> bool:
            first, last = meaning(scale[0]), meaning(scale[-1])
            return isinstance(first, float) and isinstance(last, float) and first > last

        scales = zip(self.items, self.categories, strict=True)
        return [item for item, scale in scales if item in self.reverse or falls(scale)]

    def called(self, role: str) -> str:
        """The user's name for one of the roles in `names`."""
        if role == "time" and self.ages is not None:
            return self.names.get(role, "visit")
        usual = {"own_time": "age", "rating_time": "rating time"}
        return self.names.get(role, usual.get(role, role))

    def when(self, time: Any) -> str:
        """An occasion in words, such as 'week 12' or 'baseline'."""
        return str(time) if str(time)[:1].isalpha() else f"{self.called('time')} {time}"

    def person_name(self, person: int | np.integer) -> str:
        return " ".join(map(str, self.persons.iloc[person]))

    def covariate(self, name: str) -> pd.Series:
        """A person-level column that a model uses, which must be complete."""
        found = [kept for kept in self.covariates if squeeze(kept) == squeeze(name)]
        if not found and (values := self._varying(name)) is not None:
            by_person = values.groupby(np.arange(len(values)) // self.n_times)
            who = int(np.argmax(by_person.nunique() > 1))
            shown = listing(map(tidy_number, by_person.get_group(who).dropna().unique()))
            raise InputError(
                f"Column '{name}' varies within person {self.person_name(who)} ({shown}), but must "
                "have one value per person here. Correct it, or make a column with the first value."
            )
        if not found and squeeze(name) in map(squeeze, self.rater_covariates):
            raise InputError(
                f"Column '{name}' describes the raters, and varies within a person. Use it in "
                "'rater_regression'."
            )
        if not found:
            raise InputError(
                f"The model uses the column '{name}', which was not kept when the data were read "
                f"(kept: {listing(self.covariates) or 'none'}). Add it to 'covariates'."
            )
        values = self.covariates[name if name in found else found[0]]
        absent = np.flatnonzero(values.isna())
        if len(absent):
            raise InputError(
                f"Column '{name}' is missing for {len(absent):,} persons "
                f"({listing(map(self.person_name, absent[:4]))}). Fill it in, or select the "
                "persons who have it with 'where'."
            )
        return values

    def rater_covariate(self, name: str) -> pd.Series:
        """A column of the raters that a model uses, which must be complete."""
        found = [
            own for kept, own in self.rater_covariates.items() if squeeze(kept) == squeeze(name)
        ]
        if not found:
            raise InputError(
                f"'rater_regression' uses '{name}', which is no column with one value for each "
                f"rater (those kept: {listing(self.rater_covariates) or 'none'}). Add it to "
                "'covariates', and check that it is the same in all of a rater's rows."
            )
        if len(absent := np.flatnonzero(found[0].isna())):
            raise InputError(
                f"Column '{name}' is missing for the raters "
                f"{listing(self.raters[i] for i in absent)}. Fill it in."
            )
        return found[0]

    def by_visit(self, name: str) -> pd.Series:
        """Any covariate, for each person at each occasion. At a missed one it is as it last was."""
        values = self._varying(name)
        if values is None:
            return self.covariate(name).repeat(self.n_times).reset_index(drop=True)
        person = np.arange(len(values)) // self.n_times
        if len(absent := np.flatnonzero(values.isna() & self.seen.ravel())):
            raise InputError(
                f"Column '{name}' varies between visits, and is missing at {len(absent):,}, "
                f"such as time {self.times[absent[0] % self.n_times]} of person "
                f"{self.person_name(person[absent[0]])}. Fill it in, or leave those rows out."
            )
        filled = values.groupby(person).ffill().groupby(person).bfill()
        return filled.fillna(values.mode()[0])

    def _varying(self, name: str) -> pd.Series | None:
        return next((v for kept, v in self.varying.items() if squeeze(kept) == squeeze(name)), None)

    def select(self, keep: np.ndarray) -> Self:
        """Only some of the responses. Persons, occasions, items and raters stay as they are."""
        keys = ["person", "time", "item", "rater", "facet", "score"]
        keys += ["rating_time"] * bool(self.rating_times)
        return replace(self, **{key: getattr(self, key)[keep] for key in keys})

    def select_persons(self, keep: np.ndarray) -> Self:
        """Only the persons where `keep` is true."""
        part = self.select(keep[self.person])
        return replace(
            part,
            person=(np.cumsum(keep) - 1)[part.person].astype(np.int32),
            **self.about(np.flatnonzero(keep)),
        )

    def about(self, persons: np.ndarray) -> dict[str, Any]:
        """The fields that are by person, for these persons."""
        visits = (persons[:, None] * self.n_times + np.arange(self.n_times)).ravel()
        return {
            "persons": self.persons.iloc[persons].reset_index(drop=True),
            "covariates": self.covariates.iloc[persons].reset_index(drop=True),
            "ages": None if self.ages is None else self.ages[persons],
            "weights": None if self.weights is None else self.weights[persons],
            "varying": self.varying.reindex(visits).reset_index(drop=True)
            if len(self.varying)
            else self.varying,
        }

    def select_items(self, keep: np.ndarray) -> Self:
        """Only the items where `keep` is true."""
        part, kept = self.select(keep[self.item]), np.flatnonzero(keep)
        return replace(
            part,
            item=(np.cumsum(keep) - 1)[part.item].astype(np.int32),
            items=[self.items[i] for i in kept],
            categories=[self.categories[i] for i in kept],
        )

    @property
    def frame_names(self) -> dict[str, str]:
        """The names of `to_frame`'s own columns, which give way to the user's."""
        kept = *self.covariates, *self.varying, *self.rater_covariates
        taken = set(map(squeeze, (*self.persons, *kept, *self.facets)))
        roles = ("time", "age", "rater", "rating_time", "item", "score", "weight")
        return {role: f"response_{role}" if squeeze(role) in taken else role for role in roles}

    def to_frame(self) -> pd.DataFrame:
        """The responses as a long table, with the user's own labels and codes."""
        columns = {name: ids.array.take(self.person) for name, ids in self.persons.items()}
        columns |= {name: v.array.take(self.person) for name, v in self.covariates.items()}
        columns |= {name: v.array.take(self.visit) for name, v in self.varying.items()}
        own = self.frame_names
        if self.weights is not None:
            columns[own["weight"]] = self.weights[self.person]
        columns[own["time"]] = pd.Index(self.times)[self.time]
        if self.ages is not None:
            columns[own["age"]] = self.ages[self.person, self.time]
        if self.raters:
            columns[own["rater"]] = pd.Index(self.raters)[self.rater]
        for name, values in self.rater_covariates.items():
            columns.setdefault(name, values.array.take(self.rater))
        if self.rating_time is not None:
            columns[own["rating_time"]] = pd.Index(self.rating_times)[self.rating_time]
        for (name, levels), codes in zip(self.facets.items(), self.facet.T, strict=True):
            columns[name] = pd.Index(levels)[codes]
        columns[own["item"]] = pd.Index(self.items)[self.item]
        codes = pd.Index([code for scale in self.categories for code in scale])
        columns[own["score"]] = codes[
            (np.cumsum(self.max_score + 1) - self.max_score - 1)[self.item] + self.score
        ]
        return pd.DataFrame(columns)


def combine(*keys: np.ndarray) -> np.ndarray:
    """One integer per entry that sorts and compares as the non-negative keys do together."""
    span, *sizes = (int(key.max(initial=0)) + 1 for key in keys)
    combined: np.ndarray = keys[0].astype(np.int32 if span * prod(sizes) < 2**31 else np.int64)
    for key, size in zip(keys[1:], sizes, strict=True):
        if span * size >= 2**62:
            combined, span = np.unique(combined, return_inverse=True)[1], len(combined)
        combined *= size
        combined += key
        span *= size
    return combined


def sort_order(*keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The stable order by these keys, and whether each entry in that order equals the next."""
    count = len(keys[0])
    # Sorting numbers that carry their positions is several times faster than `argsort`.
    packed = combine(*keys, np.arange(count, dtype=np.int32))
    packed.sort()
    key = packed // max(count, 1)
    repeat = key[1:] == key[:-1]
    key *= count
    packed -= key
    return packed, repeat


def distinct_rows(*keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numbers the distinct combinations in sorted order: each entry's number, and a first entry."""
    number, found = pd.factorize(combine(*keys), sort=True)
    first = np.empty(len(found), np.int64)
    first[number[::-1]] = np.arange(len(number) - 1, -1, -1)
    return number, first
