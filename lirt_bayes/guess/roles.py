"""Which columns say who was measured, when, by whom and under what conditions."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data import cells
from lirt_bayes.data.limits import LIMITS
from lirt_bayes.data.occasions import stated_times, without_arm
from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.guess.columns import Column, correlation, row_means, stem_of
from lirt_bayes.guess.proposal import Keys, Proposal
from lirt_bayes.guess.wide import occasion_order

# More distinct times than this are each person's own.
_MOST_OCCASIONS = 30


class Roles:
    """`keys` are the columns that tell the rows apart, and `rest` those that may hold scores."""

    def __init__(self, columns: list[Column], proposal: Proposal) -> None:
        self.rest, self.proposal = list(columns), proposal
        self.keys: list[Column] = []
        self.size = len(columns[0].codes)
        self.rater, self.item = (self._take(self._named(role), role) for role in ("rater", "item"))
        self._take([c for c in self._named("count") if c.is_whole], "count", is_key=False)
        person = self._take(self._persons(), "person")
        self.person = np.arange(self.size) if person is None else person.codes
        if person is None:
            proposal.remarks.append("CHECK: no id column was found, so each row is a person.")
        self.time = self._occasions()
        if person is not None:
            self._conditions(person)
            self._place_time()
        if len(np.unique(self.person)) < 0.95 * self.size:
            # An item that each person meets once does not vary, but is named like those that do.
            stems = {stem_of(column.name) for column in self.rest if self._varies(column)}
            self.rest = [column for column in self.rest if stem_of(column.name) in stems]

    def repeats(
        self, *more: Column, without: Column | None = None, among: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Marks the rows that the keys, and these columns, do not tell from an earlier one."""
        keys = np.array(
            [c.codes for c in (*self.keys, *more) if c is not without] or [self.person]
        )[:, among]
        return pd.Series(distinct_rows(*keys + 1)[0]).duplicated().to_numpy() & (keys >= 0).all(0)

    def _named(self, role: str) -> list[Column]:
        return [column for column in self.rest if column.role == role and len(column.values) > 1]

    def _take(self, found: list[Column], key: str | None, is_key: bool = True) -> Column | None:
        if not found:
            return None
        self.rest.remove(found[0])
        self.keys += found[:1] * is_key
        self.proposal.data |= {key: found[0].name} if key else {}
        return found[0]

    def _persons(self) -> list[Column]:
        """By name, or else by having more values than any scale, as words or whole numbers."""
        long = bool(self.keys or self._named("time"))
        unnamed = [
            c
            for c in self.rest
            if c.role in (None, "facet") and not c.is_date and (c.is_whole or not c.is_numeric)
        ]
        # In a table of a few rows, items differ on every row too.
        codes = Counter(tuple(c.values) for c in unnamed if c.may_be_scores)
        unnamed = [c for c in unnamed if not c.may_be_scores or codes[tuple(c.values)] == 1]
        numbered = [c for c in unnamed if re.search(r"(?i)(id|nr|no|number|code)$", c.name)]
        varied = [
            c
            for c in unnamed
            if len(c.values) > min(self.size // 2, 30) or (long and len(c.values) > 12)
        ]
        found = (
            self._named("person")
            or [c for c in numbered if c in varied]
            or [
                c
                for c in varied
                if (c.codes >= 0).mean() > 0.9
                and (long or not c.is_numeric or len(c.values) > 0.9 * self.size or _in_runs(c))
            ]
            # Raters may score just a few things, each once.
            or [c for c in unnamed if self.rater and not self.repeats(c).any()]
        )
        return sorted(found, key=lambda column: -len(column.values))

    def _occasions(self) -> Column | None:
        dates = [column for column in self.rest if column.is_date]
        found = [*self._named("time"), *self._named("age"), *dates]
        return self._take([column for column in found if column.varies_within(self.person)], None)

    def _varies(self, column: Column) -> bool:
        """Scores do, within a person, a rater and an item. What describes one of those does not."""
        units = [self.person, *(key.codes for key in (self.rater, self.item) if key)]
        return all(map(column.varies_within, units))

    def _conditions(self, person: Column) -> None:
        """A column that tells a person's rows apart is a condition, or else part of the id."""
        while (column := self._separating()) is not None:
            self._take([column], None)
            if self._splits_persons(column):
                self.proposal.data["person"] = [
                    column.name,
                    *np.ravel(self.proposal.data["person"]).tolist(),
                ]
                self.person = distinct_rows(self.person + 1, column.codes + 1)[0]
                self.person = np.where(person.codes >= 0, self.person, -1)
            elif self.rater:
                self.proposal.data.setdefault("facets", []).append(column.name)
            else:
                self._offer_roles(column)

    def _separating(self) -> Column | None:
        doubled = self.repeats().sum()
        varying = [
            c for c in self.rest if c.role != "score" and len(c.values) <= 200 and self._varies(c)
        ]
        if doubled > 0.02 * self.size:
            enough = [
                c
                for c in varying
                if self.repeats(c).sum() <= 0.02 * doubled and (c.codes >= 0).mean() > 0.9
            ]
            if enough:
                return min(enough, key=lambda column: (column.is_numeric, len(column.values)))
        # Tasks that go to different raters double no row.
        tasks = [
            c
            for c in varying
            if c.role == "facet" and all(c.varies_within(key.codes) for key in self.keys)
        ]
        return tasks[0] if tasks and self.rater else None

    def _splits_persons(self, column: Column) -> bool:
        """One person's scores correlate across conditions. Namesakes' do not."""
        scores = [c for c in self.rest if c.is_numeric and c.may_be_scores and self._varies(c)]
        if not scores or column.role == "facet":
            return False
        means = pd.Series(row_means(scores)).groupby([self.person, column.codes]).mean().dropna()
        means = means - means.groupby(level=1).transform("mean")
        r, pairs = correlation(means.to_numpy(), means.groupby(level=0).shift().to_numpy())
        return pairs >= 30 and r < 0.15

    def _offer_roles(self, column: Column) -> None:
        readings: dict[str, Keys] = {}
        if self.time is None:
            readings["occasions"] = self._as_time(column)
        readings |= {"raters": {"rater": column.name}, "conditions": {"facets": [column.name]}}
        scores = [c for c in self.rest if c.may_be_scores and self._varies(c)]
        if self.item is None and len(scores) == 1:
            readings = {"items": {"item": column.name, "score": scores[0].name}} | {
                name: keys | {"items": [scores[0].name]} for name, keys in readings.items()
            }
            self.item = column
        topic = re.sub(r"\W", "_", column.name, flags=re.ASCII)
        self.proposal.offer(topic, f"What does '{column.name}' tell apart?", readings)

    def _place_time(self) -> None:
        if self.time is None:
            return
        readings = {"occasions": self._as_time(self.time)}
        # Raters who see each person once may have spread one set of performances over days.
        if (
            self.rater
            and self.repeats(without=self.time).mean() < 0.05
            and "time" in readings["occasions"]
        ):
            readings["rating_days"] = {
                f"rating_{key}": value for key, value in readings["occasions"].items()
            }
        question = f"Is '{self.time.name}' when the persons performed, or when they were rated?"
        self.proposal.offer("time", question, readings)

    def _as_time(self, column: Column) -> Keys:
        # Grades K, 1 and 2 need their order, as words do.
        worded = len(column.values) <= _MOST_OCCASIONS and any(
            isinstance(cells.meaning(value), str) for value in column.values
        )
        if (column.is_numeric and not worded) or column.is_date:
            shared = np.median(np.bincount(column.codes + 1)[1:]) > 5
            own = len(column.values) > (LIMITS["occasions"] if shared else _MOST_OCCASIONS)
            if column.role == "age":
                return {"age": column.name}
            return {"own_time" if own else "time": column.name}
        scores = [c for c in self.rest if c.is_numeric and c.may_be_scores and self._varies(c)]
        answered = ~np.isnan(row_means(scores)) if scores else np.ones(self.size, bool)
        labels = [column.values[i] for i in pd.unique(column.codes[answered]) if i >= 0]
        return {"time": column.name, "times": _in_order(labels)}


def _in_runs(column: Column) -> bool:
    """Ids come up as often as there are occasions, or less. Ages come up now more, now less."""
    counts = np.bincount(column.codes[column.codes >= 0])
    return bool(counts.max() > 1 and (counts == counts.max()).mean() > 0.25)


def _in_order(labels: list[Any]) -> list[Any] | dict[str, float]:
    """By their numbers or their words, or else as they first appear."""
    if times := stated_times(labels):
        return {
            str(label): cells.tidy_number(time)
            for time, label in sorted(zip(times, labels, strict=True))
        }
    events = list(map(without_arm, labels))
    order = occasion_order(list(dict.fromkeys(events)))
    ranked = sorted(labels, key=lambda label: order.index(events[labels.index(label)]))
    if len(order) == len(labels):
        return ranked
    return {str(label): order.index(events[labels.index(label)]) for label in ranked}
