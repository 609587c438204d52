"""Random effects as users write them: columns joined by colons, as in 'person:item'."""

import re
from dataclasses import dataclass
from typing import Self

from lirt_bayes.data.cells import squeeze
from lirt_bayes.errors import InputError

GROWTH_TERMS = ("intercept", "linear", "quadratic", "cubic", "quartic")
# All the coefficients of a spline but its intercept.
SPLINE = "spline"
COEFFICIENTS = (*GROWTH_TERMS, SPLINE)
# The persons who have the same raters, such as a teacher's own class.
PANEL = "rater_panel"
# The names that mean a role, whatever the user's table calls that column.
ROLES = ("person", "time", "item", "rater", "testlet", PANEL)
_ONE_ITEM = re.compile(r"\s*person\s*:\s*item\s*\[(.+)\]\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Term:
    """A crossing of columns. 'person:item[a]' concerns the item `a` alone."""

    columns: tuple[str, ...]
    only_item: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        if match := _ONE_ITEM.fullmatch(text):
            return cls(("person", "item"), match[1])
        roles = {squeeze(role): role for role in ROLES}
        columns = [roles.get(squeeze(name), name.strip()) for name in text.split(":")]
        if not all(columns) or len(set(map(squeeze, columns))) < len(columns):
            raise InputError(
                f"Cannot read the random effect '{text}'. Join different columns by colons, as in "
                '"person:item" or "site:time".'
            )
        return cls(tuple(columns))

    def __str__(self) -> str:
        return ":".join(self.columns)
