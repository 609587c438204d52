"""Where a table keeps its responses: the `[data]` section of a model file."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, model_validator

from lirt_bayes.data.responses import Responses
from lirt_bayes.data.settings import Labels, Names, Settings, as_tuple


class Layout(Settings):
    """The keywords of `read_responses`, which documents them."""

    # Whether every listed occasion, and every column in `missing_in`, must occur.
    strict: ClassVar[bool] = True

    person: Names = ()
    time: str | None = None
    times: Annotated[Labels | dict[str, float] | None, BeforeValidator(as_tuple)] = None
    time_bins: Labels = ()
    age: str | None = None
    rater: str | None = None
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
    where: dict[str, Labels] = {}
    unidentified: Literal["error", "drop"] = "error"
    duplicates: Literal["error", "first", "last", "drop"] = "error"
    sheet: str | None = None

    @model_validator(mode="after")
    def _describes_one_shape(self) -> Self:
        if (self.item is None) != (self.score is None):
            raise ValueError("A long table needs both 'item' and 'score'. Name the other column.")
        if isinstance(self.columns, str):
            if self.columns.count("{item}") != 1 or self.columns.count("{time}") != 1:
                raise ValueError(
                    f"columns = '{self.columns}' must hold {{item}} and {{time}} once each, "
                    "as in '{item}_{time}'."
                )
            if not self.items:
                raise ValueError("'columns' needs the item names. List them in 'items'.")
        if self.columns and (self.time or self.item or self.age):
            raise ValueError(
                "'columns' is for wide tables, and 'time', 'age' and "
                "'item' for longer ones. Keep one kind."
            )
        if not self.person and (self.time or self.item or self.rater or self.facets or self.age):
            raise ValueError("A person spans several rows here. Name the id column in 'person'.")
        if self.times is not None and not (self.time or self.columns):
            raise ValueError("'times' picks occasions. Say where they are in 'time' or 'columns'.")
        if self.time_bins and (not self.time or self.times is not None):
            raise ValueError("'time_bins' cuts the 'time' column. Give 'time' and no 'times'.")
        return self

    def scales(self) -> list[Labels]:
        """The lists of codes in `categories`."""
        if isinstance(self.categories, dict):
            return list(self.categories.values())
        return [self.categories or ()]

    def key_columns(self) -> list[str]:
        """The named columns that hold something other than scores."""
        single = [name for name in (self.time, self.age, self.rater, self.item) if name]
        return [*self.person, *single, *self.facets, *self.covariates, *self.where]


class PartialLayout(Layout):
    """For persons who are new to a fit, and may not have reached all its occasions."""

    strict = False


def long_layout(data: Responses) -> Layout:
    """The layout of `data.to_frame()`."""
    times = dict(zip(map(str, data.times), data.time_values.tolist(), strict=True))
    scales: Any = dict(zip(data.items, data.categories, strict=True))
    name = data.frame_names
    return Layout(
        person=list(data.persons),
        time=name["time"],
        times=None if data.times == data.time_values.tolist() else times,
        age=None if data.ages is None else name["age"],
        rater=name["rater"] if data.raters else None,
        facets=list(data.facets),
        item=name["item"],
        score=name["score"],
        items=data.items,
        categories=data.categories[0] if len(set(data.categories)) == 1 else scales,
        covariates=list(data.covariates),
    )
