"""Where a table keeps its responses: the `[data]` section of a model file."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, model_validator

from lirt_bayes.data.cells import fold
from lirt_bayes.data.keywords import Keywords, Labels, Names, as_tuple
from lirt_bayes.data.responses import Responses

_PLACE = re.compile(r"\{(item|time|rater|person)\}")


class Layout(Keywords):
    """The keywords of `read_responses`, which documents them."""

    # Whether every listed occasion, and every column in `missing_in`, must occur.
    strict: ClassVar[bool] = True

    person: Names = ()
    time: str | None = None
    times: Annotated[Labels | dict[str, float] | None, BeforeValidator(as_tuple)] = None
    time_bins: Labels = ()
    own_time: str | None = None
    age: str | None = None
    rater: str | Names | None = None
    rating_time: str | None = None
    rating_times: Annotated[Labels | dict[str, float] | None, BeforeValidator(as_tuple)] = None
    rating_time_bins: Labels = ()
    facets: Names = ()
    items: Names = ()
    columns: str | dict[str, dict[str, Names]] | None = None
    item: str | None = None
    score: str | None = None
    categories: Labels | dict[str, Labels] | None = None
    missing: Labels = ()
    missing_in: dict[str, Labels] = {}
    reverse: Names = ()
    covariates: Names = ()
    count: str | None = None
    weight: str | None = None
    where: dict[str, Labels] = {}
    unidentified: Literal["error", "drop"] = "error"
    duplicates: Literal["error", "first", "last", "drop"] = "error"
    sheet: str | None = None

    @model_validator(mode="after")
    def _describes_one_shape(self) -> Self:
        stacked = self.stacked_roles()
        if self.age and self.own_time:
            raise ValueError("'age' is another name for 'own_time'. Keep one.")
        if (self.item is None) != (self.score is None) and not stacked:
            raise ValueError("A long table needs both 'item' and 'score'. Name the other column.")
        if isinstance(self.columns, str):
            self._check_pattern(self.columns, stacked)
        if self.columns and not stacked and (self.time or self.item or self.clock):
            raise ValueError(
                "'columns' is for wide tables, and 'time', 'own_time' and "
                "'item' for longer ones. Keep one kind."
            )
        several_rows = self.time or self.item or self.rater or self.facets or self.clock
        if several_rows and not self.person and "person" not in stacked:
            raise ValueError("A person spans several rows here. Name the id column in 'person'.")
        if self.times is not None and not (self.time or self.columns):
            raise ValueError("'times' picks occasions. Say where they are in 'time' or 'columns'.")
        if self.time_bins and (not self.time or self.times is not None):
            raise ValueError("'time_bins' cuts the 'time' column. Give 'time' and no 'times'.")
        self._check_rating_time(has_rater=bool(self.rater) or "rater" in stacked)
        return self

    @property
    def clock(self) -> str | None:
        """The column with each person's own times."""
        return self.own_time or self.age

    def column_names(self) -> dict[str, str]:
        """By role, for those that one column has."""
        roles = {
            "time": self.time,
            "own_time": self.clock,
            "rater": self.rater,
            "rating_time": self.rating_time,
        }
        binned = {"time": self.time_bins, "rating_time": self.rating_time_bins}
        return {
            role: f"{name} bin" if binned.get(role) else name
            for role, name in roles.items()
            if isinstance(name, str)
        }

    def _check_rating_time(self, has_rater: bool) -> None:
        if self.rating_time and not has_rater:
            raise ValueError("'rating_time' is when a rater gave a rating. Name the 'rater' too.")
        if self.rating_time and self.rating_time == self.time:
            raise ValueError(
                f"'{self.time}' cannot be both 'time' and 'rating_time'. For a severity at each "
                "occasion, keep 'time' and set severity_by_time = true."
            )
        keys = (self.rating_times is not None) + bool(self.rating_time_bins)
        if keys > bool(self.rating_time):
            raise ValueError(
                "Name the column in 'rating_time', with 'rating_times' or 'rating_time_bins'."
            )

    def _check_pattern(self, pattern: str, stacked: list[str]) -> None:
        roles = _PLACE.findall(pattern)
        if len(set(roles)) < len(roles) or not (stacked or set(roles) == {"item", "time"}):
            raise ValueError(
                f"columns = '{pattern}' must hold {{item}} and {{time}} once each, as in "
                "'{item}_{time}', or else {rater} or {person}."
            )
        if "item" in roles and not self.items:
            raise ValueError("'columns' needs the item names. List them in 'items'.")
        for role in [*roles, "score"] if stacked else ():
            if getattr(self, role):
                raise ValueError(f"'columns' gives the {role} already. Remove the key '{role}'.")

    def stacked_roles(self) -> list[str]:
        """What the names of the columns give besides the item, if that is a rater or a person."""
        roles = _PLACE.findall(self.columns) if isinstance(self.columns, str) else []
        return (
            [role for role in roles if role != "item"] if {"rater", "person"} & set(roles) else []
        )

    def readings(self, name: str) -> list[dict[str, str]]:
        """The ways in which a column's name fits a pattern that has `stacked_roles`."""
        found = []
        for item in self.items if "{item}" in str(self.columns) else [""]:
            parts = _PLACE.split(str(self.columns).replace("{item}", item))
            # Literal text may differ in letter case, spaces and underscores, as any name may.
            pattern = "".join(
                f"(?P<{part}>[^\\s_].*?)"
                if i % 2
                else "[\\s_]*".join(["", *map(re.escape, re.sub(r"[\s_]", "", part)), ""])
                for i, part in enumerate(parts)
            )
            # Between two places, though, the separator is all that parts them.
            pattern = pattern.replace(")[\\s_]*(", ")[\\s_]+(")
            if match := re.fullmatch(pattern, name.strip(), re.IGNORECASE):
                found.append(match.groupdict() | ({"item": item} if item else {}))
        # Where the pattern parts two digits, a name must too: q11_a is no column of q1's.
        exact = [one for one in found if fold(str(self.columns).format_map(one)) == fold(name)]
        return exact or found

    def scales(self) -> list[Labels]:
        """The lists of codes in `categories`."""
        if isinstance(self.categories, dict):
            return list(self.categories.values())
        return [self.categories or ()]

    def key_columns(self) -> list[str]:
        """The named columns that hold something other than scores."""
        single = filter(
            None, (self.time, self.clock, self.rating_time, self.item, self.count, self.weight)
        )
        return [
            *self.person,
            *single,
            *as_tuple(self.rater or ()),
            *self.facets,
            *self.covariates,
            *self.where,
        ]


class PartialLayout(Layout):
    """For persons who are new to a fit, and may not have reached all its occasions."""

    strict = False


def long_layout(data: Responses) -> Layout:
    """The layout of `data.to_frame()`."""
    times = dict(zip(map(str, data.times), data.time_values.tolist(), strict=True))
    scales: Any = dict(zip(data.items, data.categories, strict=True))
    name, days = data.frame_names, data.rating_times
    listed = dict(zip(map(str, days), data.rating_time_values.tolist(), strict=True))
    return Layout(
        person=list(data.persons),
        time=name["time"],
        times=None if data.times == data.time_values.tolist() else times,
        age=None if data.ages is None else name["age"],
        rater=name["rater"] if data.raters else None,
        rating_time=name["rating_time"] if days else None,
        rating_times=None if days == list(listed.values()) else listed,
        facets=list(data.facets),
        item=name["item"],
        score=name["score"],
        items=data.items,
        categories=data.categories[0] if len(set(data.categories)) == 1 else scales,
        covariates=list(dict.fromkeys([*data.covariates, *data.varying, *data.rater_covariates])),
        weight=None if data.weights is None else name["weight"],
    )
