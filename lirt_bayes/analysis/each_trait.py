"""The results of each of several traits, side by side."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from lirt_bayes.errors import InputError, listing
from lirt_bayes.results.fit import Fit


class EachTrait:
    """Has the tables and methods of what it holds for each trait. `[name]` gives one trait's."""

    def __init__(self, fit: Fit, make: Callable[[Fit], Any]) -> None:
        self.fit, self._each = fit, {name: make(fit.trait(name)) for name in fit.spec.traits}

    def __getitem__(self, name: str) -> Any:
        return self._each[name]

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        return _together({name: getattr(own, attribute) for name, own in self._each.items()})

    def __repr__(self) -> str:
        return "\n\n".join(f"{name}\n{own!r}" for name, own in self._each.items())


def for_each_trait(fit: Fit, table: Callable[[Fit], pd.DataFrame]) -> pd.DataFrame:
    return _together({name: table(fit.trait(name)) for name in fit.spec.traits})


def require_one_trait(fit: Fit) -> None:
    if fit.spec.traits:
        raise InputError(
            f"This is for one trait at a time, and the fit has {listing(fit.spec.traits)}. Pass "
            f'fit.trait("{next(iter(fit.spec.traits))}").'
        )


def _together(each: dict[str, Any]) -> Any:
    first = next(iter(each.values()))
    if isinstance(first, pd.Series):
        return pd.DataFrame(each)
    if isinstance(first, pd.DataFrame):
        # A table of information has the trait's value in a column of that name already.
        label = "trait_name" if "trait" in first else "trait"
        return pd.concat(each, names=[label, None]).reset_index(level=0).reset_index(drop=True)
    if isinstance(first, list):
        return [f"{name}: {text}" for name, texts in each.items() for text in texts]
    if callable(first):
        return lambda *args, **keys: _together({k: own(*args, **keys) for k, own in each.items()})
    return each
