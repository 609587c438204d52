"""From draws of persons' traits to the columns of their scores."""

from typing import NamedTuple

import numpy as np

from lirt_bayes.analysis.scoring.conversion import Conversion
from lirt_bayes.errors import InputError
from lirt_bayes.results.fit import Z_95

type Columns = dict[str, np.ndarray]


class Marks(NamedTuple):
    """The change that matters and the pass mark, on the trait and on the sum score."""

    threshold: float
    sum_threshold: float
    cut: float | None
    sum_cut: float | None


class Summary:
    """`columns` are person x occasion, and fill up as draws are added."""

    def __init__(self, conversion: Conversion, marks: Marks, shape: tuple[int, ...]) -> None:
        self.conversion, self.marks, self.shape = conversion, marks, shape
        self.columns: Columns = {}

    def add(
        self,
        persons: np.ndarray,
        rows: np.ndarray,
        draws: np.ndarray,
        in_class: np.ndarray | None = None,
    ) -> None:
        """`draws` is row x draw x occasion, and `in_class` everyone's chance of a floor class."""
        draws, marks = np.ascontiguousarray(draws.swapaxes(1, 2), np.float32), self.marks
        sums, draws = self.conversion.sum_scores(draws), self.conversion.on_one_origin(draws)
        found, member = {}, np.zeros((len(draws), 1, 1), bool)
        if in_class is not None:
            chance = np.zeros((len(draws), 1, 1))
            chance[rows, 0, 0] = in_class[persons]
            member = (np.arange(draws.shape[2]) + 0.5) * 0.618034 % 1 < chance
            sums, found["p_floor_class"] = (
                np.where(member, self.conversion.lowest, sums),
                chance[:, 0],
            )
        found |= _level(draws, "estimate", "") | _change(draws, marks.threshold, "change", "p")
        found |= _level(sums, "sum_score", "sum_score_")
        found |= _change(sums, marks.sum_threshold, "sum_change", "p_sum")
        if marks.cut is not None or marks.sum_cut is not None:
            passes = (
                (draws >= marks.cut) & ~member if marks.sum_cut is None else sums >= marks.sum_cut
            )
            passing = passes.mean(-1)
            found |= {"p_pass": passing, "consistency": passing**2 + (1 - passing) ** 2}
        for name, column in found.items():
            self.columns.setdefault(name, np.empty(self.shape))[persons] = column[rows]


def reported_scale(scale: str | tuple[float, float]) -> tuple[float, float]:
    if isinstance(scale, str) and scale.strip().casefold() == "t":
        return 50, 10
    return mean_and_sd(scale, "scale")


def mean_and_sd(given: object, key: str) -> tuple[float, float]:
    try:
        mean, sd = np.array(given.split(",") if isinstance(given, str) else given, float)
    except TypeError, ValueError:
        mean = sd = np.nan
    if not (np.isfinite(mean) and 0 < sd < np.inf):
        raise InputError(f"'{key}' cannot be {given!r}. Give a mean and a positive SD.")
    return float(mean), float(sd)


def on_scale(columns: Columns, origin: float, unit: float) -> Columns:
    levels = {name: origin + unit * columns[name] for name in ("estimate", "lower", "upper")}
    sizes = {k: unit * v for k, v in columns.items() if k == "se" or k.startswith("change")}
    return columns | levels | sizes


def wald_columns(estimate: np.ndarray, se: np.ndarray, sums: np.ndarray) -> Columns:
    """The columns that need no draws when scores come with a standard error."""
    later = np.where(np.arange(estimate.shape[1]) > 0, 1, np.nan)
    change, change_se = later * (estimate - estimate[:, :1]), later * np.hypot(se, se[:, :1])
    return {
        "estimate": estimate,
        "se": se,
        "lower": estimate - Z_95 * se,
        "upper": estimate + Z_95 * se,
        "change": change,
        "change_se": change_se,
        "change_lower": change - Z_95 * change_se,
        "change_upper": change + Z_95 * change_se,
        "sum_score": sums,
        "sum_change": later * (sums - sums[:, :1]),
    }


def _level(draws: np.ndarray, name: str, prefix: str) -> Columns:
    ordered, tail = np.sort(draws), 0.025 * draws.shape[-1] - 0.5
    below, part = max(int(tail), 0), max(tail, 0) % 1
    lower, upper = (
        (1 - part) * ordered[..., i] + part * ordered[..., j]
        for i, j in ((below, below + 1), (-below - 1, -below - 2))
    )
    return {
        name: draws.mean(-1),
        f"{prefix}se": draws.std(-1),
        f"{prefix}lower": lower,
        f"{prefix}upper": upper,
    }


def _change(draws: np.ndarray, threshold: float, name: str, chance: str) -> Columns:
    if draws.shape[1] == 1:
        return {}
    change = draws[:, 1:] - draws[:, :1]
    columns = _level(change, name, f"{name}_")
    columns |= {
        f"{chance}_increase": (change > threshold).mean(-1),
        f"{chance}_decrease": (change < -threshold).mean(-1),
    }
    return {
        key: np.pad(column, ((0, 0), (1, 0)), constant_values=np.nan)
        for key, column in columns.items()
    }
