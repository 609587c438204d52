"""Posterior predictive checks. Traits are drawn anew, so the population model is checked too."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from lirt_bayes.analysis.residuals import FALSE_ALARMS, critical_z
from lirt_bayes.analysis.simulate import draw_responses
from lirt_bayes.data.responses import Responses
from lirt_bayes.design.labels import position
from lirt_bayes.inference.machine import in_threads, single_blas_thread
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.implied import one_draw

_LEAST_IN_CLASS, _MOST_CLASSES = 20, 25


@dataclass(frozen=True)
class Replicates:
    """Row 0 of `scores` is the observed data; the others are simulated on the same design."""

    data: Responses
    scores: np.ndarray

    @cached_property
    def share(self) -> np.ndarray:
        """Each rating's score as a share of its maximum."""
        data = self.data
        most = np.add.reduceat(data.top[data.item], data.rating_start)
        return np.add.reduceat(self.scores, data.rating_start, axis=1, dtype=np.int32) / most


def replicate(fit: Fit, count: int | None = None, seed: int = 0) -> Replicates:
    count = count or int(np.clip(2e7 / len(fit.data), 30, 200))
    draws = fit.draws(count)
    available, design = len(draws["discrimination"]), fit.design

    def simulated(task: tuple[int, np.random.Generator]) -> np.ndarray:
        return draw_responses(design, one_draw(draws, task[0] % available), task[1])[
            0
        ].score.astype(np.int8)

    with single_blas_thread():
        found = in_threads(simulated, enumerate(np.random.default_rng(seed).spawn(count)))
    return Replicates(fit.data, np.array([fit.data.score.astype(np.int8), *found]))


def item_means(replicates: Replicates, time: object = None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each item's mean by sum score with its simulated envelope, and a test of each item's curve.

    The sum score includes the item, and is prorated where items are missing.
    """
    data = replicates.data
    used = (
        np.ones(len(data), bool)
        if time is None
        else data.time == position(time, data.times, "occasion")
    )
    share, rating, item = replicates.share, data.rating[used], data.item[used]
    cuts = _class_cuts(share[0, np.unique(rating)])
    classes, size = len(cuts) + 1, len(data.items) * (len(cuts) + 1)
    means, counts = np.empty((2, len(share), size))
    for i, row in enumerate(np.searchsorted(cuts, share)):
        cell = item * classes + row[rating]
        counts[i] = np.bincount(cell, minlength=size)
        means[i] = np.bincount(
            cell, data.points[item, replicates.scores[i, used]], size
        ) / np.maximum(counts[i], 1)
        if i == 0:
            centre = np.bincount(cell, share[0, rating], size) / np.maximum(counts[0], 1)
    shown = (counts[0] >= 5) & ((counts[1:] > 0).mean(0) > 0.9)
    means = np.where(counts > 0, means, np.nan)[:, shown]
    middle = np.nanmean(means[1:], 0)
    means = np.where(np.isnan(means), middle, means)
    low, high = data.points[:, 0].sum(), data.points[:, -1].sum()
    owner = np.flatnonzero(shown) // classes
    bands = dict(
        zip(
            ("lower_99", "lower", "upper", "upper_99"),
            np.quantile(means[1:], [0.005, 0.025, 0.975, 0.995], 0),
            strict=True,
        )
    )
    curve = pd.DataFrame(
        {
            "item": np.array(data.items, object)[owner],
            "sum_score": low + (high - low) * centre[shown],
        }
        | {"n": counts[0, shown].astype(int), "observed": means[0], "expected": middle, **bands}
    )
    # One answer's worth of variance is added, or a class that never varies would dominate.
    step = (data.points[:, 1] - data.points[:, 0])[owner]
    distance = (means - middle) ** 2 / (means[1:].var(0) + (step / counts[0, shown]) ** 2)
    chi = np.array([np.bincount(owner, row, len(data.items)) for row in distance])
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = chi[1:].var(0) / chi[1:].mean(0) / 2
        p = chdtrc(chi[1:].mean(0) / scale, chi[0] / scale)
    return curve, pd.DataFrame(
        {"item": data.items, "curve_p": p, "off_curve": p < FALSE_ALARMS / 5 / len(p)}
    )


def score_distribution(replicates: Replicates) -> pd.DataFrame:
    """Features of the sum score at each occasion, beside their predictive intervals."""
    data, rows = replicates.data, []
    visit = data.rating_visit
    count = np.maximum(np.bincount(visit, minlength=data.seen.size), 1)
    share = np.array(
        [np.bincount(visit, row, data.seen.size) / count for row in replicates.share]
    ).reshape(-1, *data.seen.shape)
    low, high = data.points[:, 0].sum(), data.points[:, -1].sum()
    for t in np.flatnonzero(data.seen.any(0)):
        now = share[:, data.seen[:, t], t]
        statistics = {
            "mean": low + (high - low) * now.mean(1),
            "SD": (high - low) * now.std(1),
            "share at the floor": (now == 0).mean(1),
            "share at the ceiling": (now == 1).mean(1),
        }
        both = data.seen[:, t] & data.seen[:, t - 1]
        if t and both.sum() > 5:
            a, b = (
                x - x.mean(1, keepdims=True) for x in (share[:, both, t], share[:, both, t - 1])
            )
            spread = np.sqrt((a * a).sum(1) * (b * b).sum(1))
            statistics["correlation with the occasion before"] = (a * b).sum(1) / np.maximum(
                spread, 1e-12
            )
        for name, values in statistics.items():
            lower, upper = np.quantile(values[1:], [0.025, 0.975])
            error = np.hypot(values[1:].std(), name.startswith("share") / now.shape[1]) + 1e-12
            rows.append(
                (
                    data.times[t],
                    name,
                    values[0],
                    values[1:].mean(),
                    lower,
                    upper,
                    (values[0] - values[1:].mean()) / error,
                )
            )
    table = pd.DataFrame(
        rows, columns=["time", "statistic", "observed", "expected", "lower", "upper", "z"]
    )
    return table.assign(flagged=table.z.abs() > critical_z(len(table)))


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
