"""Whether a rater's severity changes over time, beside that of the other raters."""

import numpy as np
import pandas as pd
from scipy.special import fdtrc, ndtri

from lirt_bayes.analysis.checking.residuals import critical_z
from lirt_bayes.analysis.raters.profiles import Profiles
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design
from lirt_bayes.model.linear import indicator
from lirt_bayes.model.raters.layout import times_of_rating

# More times than these are joined into spans of equally many ratings.
_MOST_SPANS = 8
# In logits, from the mildest span to the harshest.
LEAST_DRIFT = 0.3


def drift_table(profiles: Profiles) -> pd.DataFrame:
    """`drift` is the range of a rater's severity over time, and `drift_z` tests it.

    The test takes the better of a trend and of any differences between the times. A drifting rater
    would look noisy, and make the others seem to drift the opposite way. So the clearest drifts
    are handed back to the `profiles`, and all are tested again.
    """
    data = profiles.batches[0].data
    period = times_of_rating(data)
    time = period.times[period.code[data.rating_start]]
    if not np.ptp(time):
        return pd.DataFrame(index=range(len(data.raters)))
    cuts = np.unique(time)[1:]
    if len(cuts) >= _MOST_SPANS:
        cuts = np.unique(np.quantile(time, np.arange(1, _MOST_SPANS) / _MOST_SPANS))
    span, drifts = np.searchsorted(cuts, time, "right"), np.zeros(len(data.raters), bool)
    for _ in range(4):
        table, by_span = _tested(profiles, time, span, drifts)
        new = is_drifting(table, profiles.logit) & ~drifts
        if not new.any():
            break
        drifts |= new & (table.drift_z > 0.75 * table.drift_z[new].max()).to_numpy()
        profiles.drift = np.where(drifts[profiles.rater], by_span, profiles.drift)
        profiles.settle()
    return table


def is_drifting(table: pd.DataFrame, logit: float) -> np.ndarray:
    sure = table.drift_z > critical_z(len(table) // 2)
    return (sure & (table.drift > LEAST_DRIFT * logit)).to_numpy()


def _tested(
    profiles: Profiles, time: np.ndarray, span: np.ndarray, drifts: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """The table, and for each rating its rater's drift in that span."""
    rows = pd.DataFrame({"rater": profiles.rater, "span": span, "time": time})
    rows["y"] = profiles.harshness()

    def centred(name: str) -> pd.Series:
        return rows[name] - rows.groupby("rater")[name].transform("mean")

    rows["y"], rows["time"] = centred("y"), centred("time")
    by_span = rows.groupby(["rater", "span"]).y.transform("mean").to_numpy()
    weight = ~drifts[profiles.rater] / (rows.y**2).groupby(rows.rater).transform("mean").clip(1e-3)
    shared = np.bincount(span, weight * rows.y) / np.bincount(span, weight).clip(1e-9)
    rows["y"] -= shared[span]
    rows["y"] = centred("y")
    rows["level"] = rows.groupby(["rater", "span"]).y.transform("mean")
    terms = {
        "all": rows.y**2,
        "between": rows.level**2,
        "xy": rows.time * rows.y,
        "xx": rows.time**2,
    }
    own, sums = rows.groupby("rater"), pd.DataFrame(terms).groupby(rows.rater).sum()
    count, spans = own.size(), own.span.nunique()

    def chance(explained: pd.Series, df: pd.Series | int) -> pd.Series:
        left = (count - 1 - df).where(lambda n: n > 0)
        return fdtrc(df, left, explained / df / ((sums["all"] - explained).clip(1e-12) / left))

    trend = chance(sums.xy**2 / sums.xx.where(sums.xx > 1e-12), 1)
    p = np.fmin(trend, chance(sums.between, (spans - 1).where(spans > 1)))
    p = (p * np.where(spans > 2, 2, 1)).clip(1e-300, 1)
    table = pd.DataFrame(
        {"drift": own["level"].max() - own["level"].min(), "drift_z": -ndtri(p / 2)}
    )
    return table.where(p.notna(), axis=0).reindex(range(len(drifts))), by_span


def shared_drift(design: Design, values: Values) -> np.ndarray:
    """By rating time, the least-squares effect on severity beside the raters'. They sum to zero."""
    raters = design.raters
    times = indicator(raters.time, len(design.data.rating_times)).toarray()
    within = (times - raters.mean_severity(times.T).T[raters.rater]) * (raters.aside == 0)[:, None]
    return values["severity"] @ np.linalg.pinv(within, 1e-9).T
