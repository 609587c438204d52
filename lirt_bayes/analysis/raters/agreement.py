"""How far each rater's scores agree with the others' of the same responses. No model enters."""

import numpy as np
import pandas as pd

from lirt_bayes.analysis.checking.residuals import shared_cells
from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.model.raters.backwards import with_the_rest


def agreement(data: Responses) -> pd.DataFrame:
    """By rater, over all pairs of one of that rater's scores and another rater's.

    `kappa` is Cohen's (1968) with quadratic weights, and chance taken item by item.
    """
    cell, score = shared_cells(data), data.score.astype(float)
    own = distinct_rows(cell, data.rater)[0]
    pairs, same, near, total, squares = _over_cell(data, cell) - _over_cell(data, own)
    unit, first = distinct_rows(data.rater, data.item)
    n, x, xx, y, yy, xy = (
        np.bincount(unit, terms)
        for terms in (pairs, pairs * score, pairs * score**2, total, squares, score * total)
    )
    observed, by_chance = xx + yy - 2 * xy, xx + yy - 2 * x * y / n.clip(1)

    def by_rater(values: np.ndarray, rater: np.ndarray = data.rater) -> pd.Series:
        return pd.Series(np.bincount(rater, values, len(data.raters)))

    rater = data.rater[first]
    columns = {
        "n_pairs": by_rater(pairs).astype(int),
        "exact_agreement": by_rater(same) / by_rater(pairs),
        "adjacent_agreement": by_rater(near) / by_rater(pairs),
        "kappa": 1 - by_rater(observed, rater) / by_rater(by_chance, rater),
        "correlation": with_the_rest(data)[0],
    }
    return pd.DataFrame(columns).join(_halo(data))


def _over_cell(data: Responses, cell: np.ndarray) -> np.ndarray:
    """For each response, over its cell: the count, those alike, those near, the sum and squares."""
    score = data.score.astype(float)
    key = cell.astype(np.int64) * (data.max_score.max() + 2) + data.score
    number, keys = pd.factorize(key, sort=True)
    count, touches = np.bincount(number), np.diff(keys) == 1
    near = count + np.append(count[1:] * touches, 0) + np.append(0, count[:-1] * touches)
    size, total, squares = (np.bincount(cell, score**power)[cell] for power in range(3))
    return np.array([size, count[number], near[number], total, squares])


def _halo(data: Responses) -> pd.DataFrame:
    """The share of ratings with one score for all items, and the others' for the same work."""
    lead = data.rating_start
    several = np.diff(lead, append=len(data)) > 1
    flat = np.maximum.reduceat(data.score, lead) == np.minimum.reduceat(data.score, lead)
    performance = distinct_rows(data.rating_visit, *data.facet[lead].T)[0]
    rows = pd.DataFrame({"rater": data.rater[lead], "work": performance, "halo": 1.0 * flat})[
        several
    ]
    work = rows.groupby("work").halo
    rows["others_halo"] = (work.transform("sum") - rows.halo) / (work.transform("size") - 1)
    return rows.groupby("rater")[["halo", "others_halo"]].mean()


def category_use(data: Responses) -> pd.DataFrame:
    """The share of each rater's scores in each category, on each scale that the items have."""
    codes = [code for scale in data.categories for code in scale]
    place = np.cumsum(data.max_score + 1) - data.max_score - 1
    column, labels = pd.factorize(pd.Series(codes, dtype=object))
    counts = np.zeros((len(data.raters), len(labels)))
    np.add.at(counts, (data.rater, column[place[data.item] + data.score]), 1)
    shares = pd.DataFrame(counts / counts.sum(1, keepdims=True).clip(1), columns=labels)
    return pd.concat([pd.DataFrame({"rater": data.raters}), shares], axis=1)
