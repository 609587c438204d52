"""The convergence verdict on a set of chains."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lirt_bayes.model.labels import full_names
from lirt_bayes.model.values import Values
from lirt_bayes.results.verdict import Verdict

# The limits of Vehtari, Gelman, Simpson, Carpenter and Buerkner (2021).
MOST_R_HAT, LEAST_ESS = 1.01, 400


@dataclass(frozen=True)
class Diagnostics:
    """`table` has ess, ess_tail and r_hat for each parameter, NaN for one that is held fixed."""

    table: pd.DataFrame
    divergences: int
    deep_share: float

    @property
    def mixed(self) -> bool:
        return bool(least_ess(self.table) >= LEAST_ESS and self.table.r_hat.max() <= MOST_R_HAT)

    def figures(self) -> dict[str, float]:
        return {
            "min_ess_bulk": float(self.table.ess.min()),
            "min_ess_tail": float(self.table.ess_tail.min()),
            "max_r_hat": float(self.table.r_hat.max()),
            "divergences": self.divergences,
        }


def least_ess(table: pd.DataFrame) -> float:
    return float(table[["ess", "ess_tail"]].min().min())


def diagnose(table: pd.DataFrame, statistics: dict[str, np.ndarray]) -> Diagnostics:
    deep_share = float(statistics["reached_max_treedepth"].mean())
    return Diagnostics(table, int(statistics["diverging"].sum()), deep_share)


def mixing(values: Values) -> pd.DataFrame:
    """The `table` for arrays of chain x draw x label, 256 labels at a time to save memory."""
    parts = (
        draws[..., a : a + 256] for draws in values.values() for a in range(0, draws.shape[2], 256)
    )
    return pd.DataFrame(np.vstack(list(map(_figures, parts))), columns=["ess", "ess_tail", "r_hat"])


def _figures(draws: np.ndarray) -> np.ndarray:
    # Its import takes a second, which a fit by MML need not spend.
    from arviz_stats.base import array_stats

    moving = np.ptp(draws, axis=(0, 1)) > 1e-10
    varying = np.ascontiguousarray(np.moveaxis(draws[..., moving], 2, 0))
    axes, found = {"chain_axis": 1, "draw_axis": 2}, np.full((len(moving), 3), np.nan)
    if moving.any():
        # A single chain is compared with itself, by halves.
        compared = varying
        if len(draws) == 1:
            compared = varying[..., : draws.shape[1] // 2 * 2].reshape(len(varying), 2, -1)
        bulk = array_stats.ess(varying, method="bulk", **axes)
        tail = array_stats.ess(varying, method="tail", prob=(0.05, 0.95), **axes)
        found[moving] = np.column_stack([bulk, tail, array_stats.rhat(compared, **axes)])
    return found


def judge(found: Diagnostics, labels: pd.DataFrame) -> Verdict:
    table, problems = found.table, []

    def named(row: int) -> str:
        return full_names(labels.iloc[[row]])[0]

    if table.r_hat.isna().all():
        return Verdict("", ("The chains did not move. Take more draws.",))
    if table.r_hat.max() > MOST_R_HAT:
        problems.append(
            f"The chains disagree: R-hat is {table.r_hat.max():.3f} for "
            f"{named(table.r_hat.idxmax())}, above {MOST_R_HAT}. Take more draws."
        )
    for column, part in (("ess", "centre"), ("ess_tail", "tails")):
        if table[column].min() < LEAST_ESS:
            problems.append(
                f"In its {part}, {named(table[column].idxmin())} rests on "
                f"{table[column].min():.0f} effective draws, fewer than {LEAST_ESS}. "
                "Take more draws."
            )
    if found.divergences:
        problems.append(
            f"{found.divergences} draws diverged, so part of the posterior may have been missed. "
            "Raise target_accept, tighten the priors or simplify the model."
        )
    if found.deep_share > 0.01:
        problems.append(
            f"{found.deep_share:.0%} of the draws hit the limit on tree depth. Raise max_treedepth."
        )
    evidence = (
        f"The chains agree (R-hat at most {table.r_hat.max():.3f}), and every parameter has at "
        f"least {table.ess.min():,.0f} effective draws in the centre and "
        f"{table.ess_tail.min():,.0f} in the tails. No draw diverged."
    )
    return Verdict(evidence, tuple(problems))
