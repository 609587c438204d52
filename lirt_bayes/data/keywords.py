"""The base of everything that users spell out by keyword, in Python or in a model file."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from lirt_bayes.errors import InputError, suggestion


def plain(value: Any) -> Any:
    """A NumPy scalar as its Python value, and a date as ISO text."""
    if hasattr(value, "isoformat"):
        return value.isoformat().removesuffix("T00:00:00")
    return value.item() if hasattr(value, "item") else value


def as_tuple(value: Any) -> Any:
    """Lets one value stand for a list of one, and a range or an array for a list."""
    if value is None or isinstance(value, dict):
        return value
    many = hasattr(value, "__iter__") and not isinstance(value, str)
    return tuple(plain(one) for one in (value if many else [value]))


type Label = bool | int | float | str
Labels = Annotated[Sequence[Label], BeforeValidator(as_tuple)]
Names = Annotated[Sequence[str], BeforeValidator(as_tuple)]


class Keywords(BaseModel):
    """Frozen keywords, checked on construction."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    def __init__(self, **keywords: Any) -> None:
        try:
            super().__init__(**keywords)
        except ValidationError as error:
            raise InputError(self._explain(error)) from None

    def replace(self, **changes: Any) -> Self:
        """A copy with some keywords changed."""
        return type(self)(**self.keywords() | changes)

    def keywords(self) -> dict[str, Any]:
        """The keywords that differ from their defaults, as JSON values."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{key}={value!r}" for key, value in self.keywords().items())
        return f"{type(self).__name__}({arguments})"

    __str__ = __repr__

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        first = error.errors()[0]
        if first["type"] == "value_error":
            return str(first["ctx"]["error"])
        key = first["loc"][0]
        if first["type"] == "extra_forbidden":
            return f"Unknown key '{key}'. {suggestion(key, cls.model_fields)}"
        return f"'{key}' cannot be {first['input']!r}. {first['msg']}."
