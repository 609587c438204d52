"""Each rater's faults, by name, and what to do about them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from lirt_bayes.analysis.checking.findings import finding
from lirt_bayes.analysis.checking.residuals import FALSE_ALARMS, critical_z
from lirt_bayes.analysis.raters.drift import LEAST_DRIFT, is_drifting
from lirt_bayes.spec.models import RaterKeys

# A rater's own standard errors that count against being an outlier.
_OWN_ERRORS = 2.5
# The least departures from the median rater that matter, as ratios.
_NOISY, _BLUNT, _STRETCHED = 1.5, 0.75, 1.25
_HALO = 0.4


class Fault(NamedTuple):
    """`size` is filled from a rater's row. `key` is what would let scores allow for the fault."""

    title: str
    size: str
    key: str = ""


FAULTS = {
    "backwards": Fault("whose scores run against the others'", "correlation {correlation:.2f}"),
    "blunt": Fault(
        "whose scores follow the trait only loosely", "slope {slope:.2f}", "rater_slope = true"
    ),
    "noisy": Fault(
        "whose ratings scatter widely",
        "{noise:.1f} times the usual variance",
        'severity = "random"',
    ),
    "halo": Fault("who give all items one score", "in {halo:.0%} of ratings"),
    "drifting": Fault("whose severity drifts", "by {drift:.2f}", "severity_by_time = true"),
    "central": Fault(
        "who crowd the middle of the scale", "stretch {stretch:.2f}", 'rater_steps = "stretch"'
    ),
    "extreme": Fault(
        "who crowd the ends of the scale", "stretch {stretch:.2f}", 'rater_steps = "stretch"'
    ),
    "harsh": Fault("who are far harsher than the rest", "severity {severity:+.2f}"),
    "lenient": Fault("who are far more lenient than the rest", "severity {severity:+.2f}"),
}


def flags(table: pd.DataFrame, backwards: np.ndarray, logit: float) -> list[str]:
    """A fault is both beyond chance and large enough to matter. Of two raters, neither has one."""
    sure = (
        critical_z(3 * len(table) // 2)
        if (table.severity.notna() & ~backwards).sum() > 2
        else np.inf
    )
    outlier = _outliers(table.severity.where(~backwards), table.se, logit)
    excess = table.halo - table.others_halo
    halo = (excess > _HALO) & (excess * np.sqrt(2 * table.n_ratings) > sure)
    blunt = (table.slope_z < -sure) & (table.slope < _BLUNT)
    found = {
        "blunt": blunt,
        # Either of these makes a rater's ratings scatter too.
        "noisy": (table.noise_z > sure) & (table.noise > _NOISY) & ~halo & ~blunt,
        "halo": halo,
        "drifting": is_drifting(table, logit) if "drift" in table else 0 * backwards,
        "central": (table.stretch_z > sure) & (table.stretch > _STRETCHED),
        "extreme": (table.stretch_z < -sure) & (table.stretch < 1 / _STRETCHED),
        "harsh": outlier > 0,
        "lenient": outlier < 0,
    }
    found = {"backwards": backwards} | {name: hit & ~backwards for name, hit in found.items()}
    return ["; ".join(name for name, hit in found.items() if hit[i]) for i in table.index]


def fault_sizes(table: pd.DataFrame, logit: float) -> pd.DataFrame:
    """Raters x faults, in multiples of the least that matters. It is NaN without the flag."""
    logs = np.log(table[["slope", "noise", "stretch"]].clip(1e-3))
    apart = (table.severity - table.severity.median()).abs() / (logit / 2)
    sizes = {
        "backwards": np.inf,
        "blunt": logs.slope / np.log(_BLUNT),
        "noisy": logs.noise / np.log(_NOISY),
        "halo": (table.halo - table.others_halo) / _HALO,
        "drifting": table.get("drift", np.nan) / (LEAST_DRIFT * logit),
        **dict.fromkeys(("central", "extreme"), logs.stretch.abs() / np.log(_STRETCHED)),
        **dict.fromkeys(("harsh", "lenient"), apart),
    }
    flagged = pd.DataFrame({name: table.flag.str.contains(name) for name in sizes})
    return pd.DataFrame(sizes).where(flagged)


def rater_findings(
    table: pd.DataFrame, sizes: pd.DataFrame, keys: RaterKeys, has_rating_times: bool
) -> list[str]:
    """A sentence for each kind of fault, with the largest first."""
    allowed = {
        "blunt": keys.slope,
        "noisy": keys.random,
        "drifting": keys.drifts or (keys.by_time and not has_rating_times),
        **dict.fromkeys(("central", "extreme"), bool(keys.steps)),
        **dict.fromkeys(("harsh", "lenient"), True),
    }
    found = []
    for name in sizes.max().dropna().sort_values(ascending=False, kind="stable").index:
        fault, rows = FAULTS[name], table.loc[sizes[name].dropna().sort_values().index[::-1]]
        entries = [
            f"{row['rater']} ({fault.size.format_map(row)})" for row in rows.to_dict("records")
        ]
        key = "rater_drift = true" if name == "drifting" and has_rating_times else fault.key
        remedy = "Check their records, and retrain them or leave them out with 'where'."
        if allowed.get(name):
            remedy = "Scores allow for this. Retrain them."
        elif key:
            remedy = f"Set {key} so that scores allow for this, and retrain them."
        found += finding(f"Raters {fault.title}", entries, remedy)
    return found


def _outliers(severity: pd.Series, se: pd.Series, logit: float) -> np.ndarray:
    """1 or -1 for a rater over half a logit from the rest, and farther than their scatter explains.

    This is Rosner's (1983) test: the farthest raters are taken out in turn, so that two outliers
    do not hide each other.
    """
    rest, taken = severity.dropna(), []
    found = np.zeros(len(severity))
    for _ in range(min(len(rest) // 10 + 1, len(rest) - 3, 50)):
        rater = (rest - rest.median()).abs().idxmax()
        rest = rest.drop(rater)
        gap, count = severity[rater] - rest.mean(), len(rest)
        scatter = rest.std() * np.sqrt(1 + 1 / count)
        chance = FALSE_ALARMS / 2 / (count + 1)
        # Only the scatter is estimated from few numbers, and needs Student's wider limit.
        limit = np.hypot(scatter * stdtrit(count - 1, chance), se[rater] * _OWN_ERRORS)
        taken.append(rater)
        if abs(gap) > max(limit, logit / 2):
            found[taken] = np.sign(severity[taken] - rest.mean())
    return found
