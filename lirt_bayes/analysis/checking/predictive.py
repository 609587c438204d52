"""Posterior predictive checks. Traits are drawn anew, so the population model is checked too."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import chdtrc

from lirt_bayes.analysis.checking.residuals import FALSE_ALARMS, critical_z
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError
from lirt_bayes.machine import single_blas_thread
from lirt_bayes.model.component import one_draw
from lirt_bayes.model.drawing import draw_responses
from lirt_bayes.model.labels import position
from lirt_bayes.model.tailoring import is_tailored
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.inference_data import labelled, with_response_labels
from lirt_bayes.threads import in_threads

_LEAST_IN_CLASS, _MOST_CLASSES = 20, 25
_BANDS = {"lower_99": 0.005, "lower": 0.025, "upper": 0.975, "upper_99": 0.995}


@dataclass(frozen=True)
class Replicates:
    """Row 0 of `scores` is the observed data; the others are simulated on the same design."""

    data: Responses
    scores: np.ndarray

    @cached_property
    def are_comparable(self) -> bool:
        """In an adaptive test they are not: new persons would have been asked other items."""
        return not is_tailored(self.data)

    @cached_property
    def share(self) -> np.ndarray:
        """Each rating's score as a share of its maximum."""
        data = self.data
        most = np.add.reduceat(data.max_score[data.item], data.rating_start)
        return np.add.reduceat(self.scores, data.rating_start, axis=1, dtype=np.int32) / most

    @cached_property
    def by_visit(self) -> np.ndarray:
        """`share` averaged over raters, as replicate x person x occasion. It is 0 where unseen."""
        visit, seen = self.data.rating_visit, self.data.seen
        totals = np.array([np.bincount(visit, row, seen.size) for row in self.share])
        ratings = np.maximum(np.bincount(visit, minlength=seen.size), 1)
        return (totals / ratings).reshape(-1, *seen.shape)


def replicate(fit: Fit, count: int | None = None, seed: int = 0) -> Replicates:
    count = count or int(np.clip(2e7 / len(fit.data), 30, 200))
    draws = fit.draws(count)
    available, design = len(draws["discrimination"]), fit.design

    def simulated(task: tuple[int, np.random.Generator]) -> np.ndarray:
        i, rng = task
        data, _ = draw_responses(design, one_draw(draws, i % available), rng)
        return data.score.astype(np.int8)

    with single_blas_thread():
        found = in_threads(simulated, enumerate(np.random.default_rng(seed).spawn(count)))
    return Replicates(fit.data, np.array([fit.data.score.astype(np.int8), *found]))


def posterior_predictive(fit: Fit, *, draws: int | None = None, seed: int = 0) -> xr.DataTree:
    """`fit.idata`, with replicated responses of new persons added for ArviZ's predictive plots.

    They are in `posterior_predictive`, beside `observed_data`. Both count scores from 0, and can be
    selected by item, time and rater. By default there are 30 to 200 replicates.
    """
    if draws is not None and not (isinstance(draws, int | np.integer) and draws > 0):
        raise InputError(f"'draws' cannot be {draws!r}. Use a whole number from 1 up.")
    scores = replicate(fit, draws, seed).scores[None, 1:]
    groups = {
        "posterior_predictive": xr.Dataset({"responses": (("chain", "draw", "response"), scores)}),
        "observed_data": fit.idata["observed_data"].to_dataset(),
    }
    for name, group in groups.items():
        fit.idata[name] = with_response_labels(labelled(group, fit.data), fit.data)
    return fit.idata


def item_means(replicates: Replicates, time: object = None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each item's mean by sum score with its simulated envelope, and a test of each item's curve.

    The sum score includes the item, and is prorated where items are missing.
    """
    data, share = replicates.data, replicates.share
    used = np.ones(len(data), bool)
    if time is not None:
        used = data.time == position(time, data.times, "occasion")
    rating, item = data.rating[used], data.item[used]
    cuts = _class_cuts(share[0, np.unique(rating)])
    classes, size = len(cuts) + 1, len(data.items) * (len(cuts) + 1)
    totals, counts = np.empty((2, len(share), size))
    for i, row in enumerate(np.searchsorted(cuts, share)):
        cell = item * classes + row[rating]
        counts[i] = np.bincount(cell, minlength=size)
        totals[i] = np.bincount(cell, data.points[item, replicates.scores[i, used]], size)
        if i == 0:
            centre = np.bincount(cell, share[0, rating], size) / np.maximum(counts[0], 1)
    shown = (counts[0] >= 5) & ((counts[1:] > 0).mean(0) > 0.9)
    means = (totals / np.where(counts > 0, counts, np.nan))[:, shown]
    middle = np.nanmean(means[1:], 0)
    means = np.where(np.isnan(means), middle, means)
    owner, n = np.flatnonzero(shown) // classes, counts[0, shown].astype(int)
    curve = {
        "item": np.array(data.items, object)[owner],
        "sum_score": _as_sum_score(data, centre[shown]),
        "n": n,
        "observed": means[0],
        "expected": middle,
        **{name: np.quantile(means[1:], level, 0) for name, level in _BANDS.items()},
    }
    # One answer's worth of variance is added, or a class that never varies would dominate.
    step = (data.points[:, 1] - data.points[:, 0])[owner]
    distance = (means - middle) ** 2 / (means[1:].var(0) + (step / n) ** 2)
    p = _tail_chance(np.array([np.bincount(owner, row, len(data.items)) for row in distance]))
    p = p if replicates.are_comparable else np.nan * p
    tests = {"item": data.items, "curve_p": p, "off_curve": p < FALSE_ALARMS / 5 / len(p)}
    return pd.DataFrame(curve), pd.DataFrame(tests)


def score_distribution(replicates: Replicates) -> pd.DataFrame:
    """Features of the sum score at each occasion, beside their predictive intervals."""
    data, rows = replicates.data, []
    for t in np.flatnonzero(data.seen.any(0)).tolist():
        for name, values in _features(data, replicates.by_visit, t).items():
            observed, simulated = values[0], values[1:]
            expected, (lower, upper) = simulated.mean(), np.quantile(simulated, [0.025, 0.975])
            one_person = name.startswith("share") / data.seen[:, t].sum()
            z = (observed - expected) / (np.hypot(simulated.std(), one_person) + 1e-12)
            rows.append((data.times[t], name, observed, expected, lower, upper, z))
    columns = ["time", "statistic", "observed", "expected", "lower", "upper", "z"]
    table = pd.DataFrame(rows, columns=columns)
    return table.assign(
        flagged=(table.z.abs() > critical_z(len(table))) & replicates.are_comparable
    )


def lasting_extremes(replicates: Replicates) -> pd.DataFrame:
    """The shares of persons at the floor, and at the ceiling, on all the occasions they attended.

    A fit bends its spreads and correlations toward such a class. So the share is compared with
    that of replicates which look like the data in those respects.
    """
    data, share, rows = replicates.data, replicates.by_visit, []
    counted = data.seen.sum(1) > 1
    if counted.sum() >= _LEAST_IN_CLASS and replicates.are_comparable:
        by_time = [_features(data, share, t) for t in np.flatnonzero(data.seen.any(0)).tolist()]
        matched = np.array(
            [
                np.mean([own[name] for own in by_time if name in own], 0)
                for name in dict.fromkeys(name for own in by_time for name in own)
                if not name.startswith("share")
            ]
        )
        ends = {"floor": 0 * data.max_score, "ceiling": data.max_score}
        for (name, score), level in zip(ends.items(), (0, 1), strict=True):
            found = ((share == level) | ~data.seen).all(2)[:, counted] @ _averaging(data, counted)
            use = (replicates.scores == score[data.item]).mean(1)
            terms = np.column_stack([np.ones(len(use)), use, *matched])
            fitted = terms @ np.linalg.lstsq(terms[1:], found[1:])[0]
            # The data's own features may lie far from the replicates', which adds to the error.
            leverage = np.sum((terms[0] @ np.linalg.pinv(terms[1:])) ** 2)
            error = (found - fitted)[1:].std(ddof=terms.shape[1]) * np.sqrt(1 + leverage)
            z = (found[0] - fitted[0]) / np.hypot(error, 1 / counted.sum())
            rows.append((name, found[0], found[1:].mean(), z))
    table = pd.DataFrame(rows, columns=["end", "observed", "expected", "z"], dtype=object)
    table = table.astype({"observed": float, "expected": float, "z": float})
    return table.assign(
        flagged=(table.z > critical_z(1)) & (table.observed > table.expected + 0.005)
    )


def _features(data: Responses, share: np.ndarray, t: int) -> dict[str, np.ndarray]:
    """Statistics of occasion t, from an array of replicate x person x occasion."""
    now = share[:, data.seen[:, t], t]
    sums, mean = _as_sum_score(data, now), _averaging(data, data.seen[:, t])
    features = {
        "mean": sums @ mean,
        "SD": np.sqrt((sums - (sums @ mean)[:, None]) ** 2 @ mean),
        "share at the floor": (now == 0) @ mean,
        "share at the ceiling": (now == 1) @ mean,
    }
    both = data.seen[:, t] & data.seen[:, t - 1]
    if t and both.sum() > 5:
        mean = _averaging(data, both)
        a, b = (x - (x @ mean)[:, None] for x in (share[:, both, t], share[:, both, t - 1]))
        spread = np.maximum(np.sqrt((a * a) @ mean * ((b * b) @ mean)), 1e-12)
        features["correlation with the occasion before"] = (a * b) @ mean / spread
    return features


def _averaging(data: Responses, persons: np.ndarray) -> np.ndarray:
    return data.shares[persons] / max(data.shares[persons].sum(), 1e-300)


def _as_sum_score(data: Responses, share: np.ndarray) -> np.ndarray:
    low, high = data.points[:, 0].sum(), data.points[:, -1].sum()
    return low + (high - low) * share


def _tail_chance(statistic: np.ndarray) -> np.ndarray:
    """The p-value of row 0, under a scaled chi-square with the other rows' mean and variance."""
    observed, simulated = statistic[0], statistic[1:]
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = simulated.var(0) / simulated.mean(0) / 2
        return chdtrc(simulated.mean(0) / scale, observed / scale)


def _class_cuts(share: np.ndarray) -> np.ndarray:
    """Merge scores from the bottom up until each class is large enough."""
    values, counts = np.unique(share, return_counts=True)
    # A heap at the floor or ceiling should not make all the other classes wide.
    spread = (len(share) - counts.max()) // _MOST_CLASSES if len(values) > _MOST_CLASSES else 0
    least = max(_LEAST_IN_CLASS, spread)
    cuts, waiting, left = [], 0, len(share)
    for value, following, count in zip(values, values[1:], counts, strict=False):
        waiting, left = waiting + count, left - count
        if waiting >= least and left >= _LEAST_IN_CLASS:
            cuts.append((value + following) / 2)
            waiting = 0
    return np.array(cuts)
