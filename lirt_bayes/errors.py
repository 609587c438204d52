"""The error that users' input raises, and the phrasing that such messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Data, a model or an option cannot be used. The message gives the cause and the remedy."""


class ConvergenceWarning(UserWarning):
    """A fit was returned whose numbers should not be reported."""


def listing(values: Iterable[object], most: int = 8) -> str:
    """Values for a message, cut short when there are many."""
    every = list(values)
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(_clip(str(value)) for value in every[:most]) + more


def suggestion(name: object, valid: Iterable[object]) -> str:
    """The nearest valid name, or else all of them."""
    names = {str(value).casefold(): str(value) for value in valid}
    close = get_close_matches(str(name).casefold(), names, n=1)
    return f"Did you mean '{names[close[0]]}'?" if close else f"Use {listing(names.values(), 20)}."


def _clip(text: str) -> str:
    return text if len(text) <= 80 else text[:77] + "..."
