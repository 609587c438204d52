"""Priors as printable values, written as in 'lognormal(0.5, 1)'."""

import math
import re
from dataclasses import dataclass
from typing import Literal, Self

from lirt_bayes.errors import InputError, listing, suggestion

type Range = Literal["real", "positive", "correlation"]

# distribution -> the values it can be a prior for, and its arguments as PyMC names them
DISTRIBUTIONS: dict[str, tuple[Range, tuple[str, ...]]] = {
    "normal": ("real", ("mu", "sigma")),
    "student_t": ("real", ("nu", "mu", "sigma")),
    "cauchy": ("real", ("alpha", "beta")),
    "lognormal": ("positive", ("mu", "sigma")),
    "half_normal": ("positive", ("sigma",)),
    "half_student_t": ("positive", ("nu", "sigma")),
    "half_cauchy": ("positive", ("beta",)),
    "gamma": ("positive", ("alpha", "beta")),
    "exponential": ("positive", ("lam",)),
    "uniform": ("correlation", ("lower", "upper")),
    "beta": ("correlation", ("alpha", "beta")),
}


@dataclass(frozen=True)
class Prior:
    """A distribution with its arguments. For a correlation, `beta` covers -1 to 1."""

    distribution: str
    arguments: tuple[float, ...]

    def __str__(self) -> str:
        return f"{self.distribution}({', '.join(f'{value:.10g}' for value in self.arguments)})"

    @property
    def range(self) -> Range:
        return DISTRIBUTIONS[self.distribution][0]

    @property
    def keywords(self) -> dict[str, float]:
        return dict(zip(DISTRIBUTIONS[self.distribution][1], self.arguments, strict=True))

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"\s*(\w+)\s*\((.*)\)\s*", text)
        if not match:
            raise InputError(f"Cannot read the prior '{text}'. Write it as in 'normal(0, 3)'.")
        spelled = {distribution.replace("_", ""): distribution for distribution in DISTRIBUTIONS}
        distribution = spelled.get(match[1].casefold().replace("_", ""))
        if distribution is None:
            raise InputError(
                f"Unknown distribution '{match[1]}'. {suggestion(match[1], DISTRIBUTIONS)}"
            )
        names = DISTRIBUTIONS[distribution][1]
        try:
            prior = cls(distribution, tuple(map(float, match[2].split(","))))
        except ValueError:
            prior = cls(distribution, ())
        if len(prior.arguments) != len(names) or not prior._is_proper():
            raise InputError(
                f"The prior '{text}' needs the numbers ({', '.join(names)}). Scales and shapes "
                "must be positive, and bounds must rise within -1 to 1."
            )
        return prior

    def _is_proper(self) -> bool:
        if self.distribution == "uniform":
            return -1 <= self.arguments[0] < self.arguments[1] <= 1
        signed = "alpha" if self.distribution == "cauchy" else "mu"
        return all(math.isfinite(v) and (v > 0 or k == signed) for k, v in self.keywords.items())


def replacement(name: str, text: str, defaults: dict[str, str]) -> Prior:
    """The user's prior for `name`, checked against the default that it replaces."""
    if name not in defaults:
        raise InputError(f"This model has no prior named '{name}'. {suggestion(name, defaults)}")
    prior, wanted = Prior.parse(text), Prior.parse(defaults[name]).range
    if prior.range != wanted:
        fitting = [
            distribution for distribution, (kind, _) in DISTRIBUTIONS.items() if kind == wanted
        ]
        raise InputError(f"'{name}' cannot have the prior {prior}. Use {listing(fitting)}.")
    if prior.keywords.get("lower", 0) < Prior.parse(defaults[name]).keywords.get("lower", -1):
        raise InputError(f"'{name}' is not negative, so it cannot have the prior {prior}.")
    return prior
