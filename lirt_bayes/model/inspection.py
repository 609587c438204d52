"""What the data look like, and what in them deserves a second look before fitting."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lirt_bayes.data.responses import CHUNK, Responses
from lirt_bayes.errors import listing
from lirt_bayes.model.design import Design, make_design
from lirt_bayes.model.measurement.kinds import item_traits
from lirt_bayes.model.raters.backwards import backwards_raters
from lirt_bayes.model.raters.links import rater_subsets
from lirt_bayes.model.tailoring import is_tailored
from lirt_bayes.spec.models import Spec
from lirt_bayes.threads import together

LOW_CORRELATION = 0.1
UNUSED = "Nobody used the categories"
# Beyond so many responses, correlations come from about so many for each item and occasion.
_ALL_UP_TO, _SAMPLED = 500_000, 2_000
# The most cells of the table from which the first component is found.
_MOST_CELLS = 1_000_000


@dataclass(frozen=True, repr=False)
class Inspection:
    """The result of `check_data`.

    `occasions` has the persons seen, and the shares of missing responses, floor and ceiling.
    `counts` has each item's categories at each occasion. `links` says what ties the scale together.
    """

    data: Responses
    occasions: pd.DataFrame
    counts: pd.DataFrame
    links: list[str]
    warnings: list[str]

    def __repr__(self) -> str:
        tables = (
            t.to_string(index=False, float_format="{:.2f}".format, na_rep="", max_rows=240)
            for t in (self.occasions, self.counts)
        )
        warnings = "\n".join(f"Warning: {text}" for text in self.warnings)
        verdict = warnings or "The responses raise no warning."
        return "\n\n".join(filter(None, [repr(self.data), *tables, "\n".join(self.links), verdict]))


def check_data(data: Responses, spec: Spec | None = None) -> Inspection:
    """Summarise the responses. With `spec`, also raise `InputError` unless they identify it."""
    return inspected(data, spec, None if spec is None else make_design(spec, data))


def inspected(data: Responses, spec: Spec | None, design: Design | None = None) -> Inspection:
    counts, (ratings, *persons), (rest, opposed) = together(
        lambda: _tally(data), lambda: _attendance(data), lambda: _within_traits(data, spec)
    )
    return Inspection(
        data,
        _occasions(data, counts, ratings, *persons),
        _counts(data, counts, ratings, rest),
        _links(data, counts, design),
        _jumps(data) + _item_warnings(data, counts, rest, opposed) + _rater_warnings(data),
    )


def _tally(data: Responses) -> np.ndarray:
    """Responses by item, occasion and score, counted in chunks that stay in the cache."""
    shape = len(data.items), data.n_times, int(data.max_score.max()) + 1
    counts = np.zeros(np.prod(shape), int)
    chunk = max(CHUNK, len(counts))
    for part in (slice(start, start + chunk) for start in range(0, len(data), chunk)):
        cell = (data.item[part] * shape[1] + data.time[part]) * shape[2] + data.score[part]
        counts += np.bincount(cell, minlength=len(counts))
    return counts.reshape(shape)


def _attendance(data: Responses) -> list[np.ndarray]:
    """By occasion: the ratings, and the persons seen, at the floor and at the ceiling."""
    start = data.rating_start[data.first_ratings]
    total = np.add.reduceat(data.score, start, dtype=np.int32)
    if np.ptp(data.max_score):
        most = np.add.reduceat(
            data.max_score.astype(np.int32).take(data.item), start, dtype=np.int32
        )
    else:
        most = np.diff(start, append=len(data)) * data.max_score[0]
    time = data.time.take(start)
    times = data.time.take(data.rating_start), time, time[total == 0], time[total == most]
    return [np.bincount(at, minlength=data.n_times) for at in times]


def _occasions(data: Responses, counts: np.ndarray, *attendance: np.ndarray) -> pd.DataFrame:
    ratings, seen, floor, ceiling = attendance
    given = counts.sum(2)
    missing = 1 - given.sum(0) / np.maximum(ratings * (given > 0).sum(0), 1)
    return pd.DataFrame(
        {
            "time": pd.Series(data.times, dtype=object),
            "n_persons": seen,
            "absent": data.n_persons - seen,
            "n_responses": given.sum(0),
            "missing": missing,
            "floor": floor / np.maximum(seen, 1),
            "ceiling": ceiling / np.maximum(seen, 1),
        }
    )


def _counts(
    data: Responses, counts: np.ndarray, ratings: np.ndarray, rest: np.ndarray
) -> pd.DataFrame:
    item, time = np.nonzero(counts.sum(2))
    labels = pd.DataFrame(
        {"item": np.array(data.items, object)[item], "time": np.array(data.times, object)[time]}
    )
    used, total = counts[item, time], counts.sum(2)[item, time]
    spread = (_range_used if used.shape[1] > 12 else _by_category)(data, item, used)
    others = pd.DataFrame({"missing": ratings[time] - total, "item_rest": rest[item, time]})
    return pd.concat([labels, spread, others], axis=1)


def _range_used(data: Responses, item: np.ndarray, used: np.ndarray) -> pd.DataFrame:
    codes = [
        [data.categories[i][k] for k in np.flatnonzero(row)[[0, -1]]]
        for i, row in zip(item, used, strict=True)
    ]
    return pd.DataFrame(codes, columns=["lowest", "highest"])


def _by_category(data: Responses, item: np.ndarray, used: np.ndarray) -> pd.DataFrame:
    """Counts headed by the codes if all items share them, in any order, and else by score."""
    shared = len({frozenset(scale) for scale in data.categories}) == 1
    plain = [
        scale
        for item, scale in zip(data.items, data.categories, strict=True)
        if item not in data.reversed_items
    ]
    heads = (
        list((plain or data.categories)[0])
        if shared
        else [f"score {k}" for k in range(used.shape[1])]
    )
    rows = [
        dict(
            zip(data.categories[i] if shared else heads, row[: data.max_score[i] + 1], strict=False)
        )
        for i, row in zip(item, used, strict=True)
    ]
    return pd.DataFrame(
        {head: pd.array([row.get(head) for row in rows], "Int64") for head in heads}
    )


def _within_traits(data: Responses, spec: Spec | None) -> tuple[np.ndarray, np.ndarray]:
    if spec is None or not spec.traits:
        return _correlations(data)
    trait = item_traits(spec, data)
    rest, opposed = np.empty((len(trait), data.n_times)), np.empty(len(trait), bool)
    for own in trait == np.unique(trait)[:, None]:
        rest[own], opposed[own] = _correlations(data.select_items(own))
    return rest, opposed


def _correlations(data: Responses) -> tuple[np.ndarray, np.ndarray]:
    """Item-rest correlations by occasion, and the items that oppose the first component."""
    cells, ratings = len(data.items) * data.n_times, len(data.rating_start)
    share = 1 if len(data) <= _ALL_UP_TO else min(_SAMPLED * cells / len(data), 1)
    # At random, because every k-th rating could always fall on the same occasion.
    chosen = np.random.default_rng(0).choice(ratings, int(share * ratings), replace=False)
    start = data.rating_start[chosen]
    size = np.append(data.rating_start, len(data))[chosen + 1] - start
    row = np.repeat(np.arange(len(start)), size)
    kept = np.arange(len(row)) + (start - np.cumsum(size) + size)[row]
    item, score = data.item[kept], data.score[kept] / data.max_score[data.item[kept]]
    cell = item * data.n_times + data.time[kept]
    score = score - (np.bincount(cell, score) / np.maximum(np.bincount(cell), 1))[cell]
    rest = (np.bincount(row, score)[row] - score) / np.maximum(size[row] - 1, 1)
    product, own, others = (np.bincount(cell, x, cells) for x in (score * rest, score**2, rest**2))
    enough = (np.bincount(cell, minlength=cells) >= 30) & (own * others > 1e-12)
    item_rest = np.where(enough, product / np.sqrt(np.maximum(own * others, 1e-12)), np.nan)
    return item_rest.reshape(-1, data.n_times), _opposed(row, item, score, len(data.items))


def _opposed(row: np.ndarray, item: np.ndarray, centred: np.ndarray, n_items: int) -> np.ndarray:
    matrix = np.zeros((min(row[-1] + 1, _MOST_CELLS // n_items), n_items))
    used = slice(np.searchsorted(row, len(matrix)))
    matrix[row[used], item[used]] = centred[used]
    matrix /= np.maximum(np.linalg.norm(matrix, axis=0), 1e-12)
    # `@` would wake BLAS's threads, which then spin on the cores that other work needs.
    variances, components = np.linalg.eigh(np.einsum("ri,rj->ij", matrix, matrix))
    component = components[:, -1]
    loading = np.sqrt(variances[-1]) * component * (1 if (component > 0).mean() >= 0.5 else -1)
    return (loading < -0.3) & (len(matrix) >= 30)


def _links(data: Responses, counts: np.ndarray, design: Design | None) -> list[str]:
    lines, given = [], counts.sum(2) > 0
    for t in range(1, data.n_times):
        shared = given[:, t - 1] & given[:, t]
        if design is not None:
            splits, level = design.items.versions.splits, design.items.owners.level
            freed = design.items.versions.item[~design.items.versions.baseline[level]]
            drifted = [i for i, first in splits.drift_from.items() if first <= t and i in freed]
            shared[[*splits.lagged, *drifted]] = False
        anchors = listing(np.array(data.items)[shared]) or "none"
        lines.append(f"Anchors between times {data.times[t - 1]} and {data.times[t]}: {anchors}.")
    if data.raters:
        lead = data.rating_start
        scopes = {"Overall": lead} | {
            f"At time {label}": lead[data.time[lead] == t]
            for t, label in enumerate(data.times)
            if data.n_times > 1 and data.seen[:, t].any()
        }
        for scope, ratings in scopes.items():
            subsets = [f"({listing(subset, 4)})" for subset in rater_subsets(data, ratings)]
            apart = f"{len(subsets)} groups that share no person: {listing(subsets, 4)}"
            form = "one connected group" if len(subsets) == 1 else apart
            lines.append(f"{scope}, the raters form {form}.")
    return lines


def _jumps(data: Responses) -> list[str]:
    """A code for no answer that was declared as a category lies apart from the others."""
    found: dict[str, None] = {}
    for points in np.unique(data.points, axis=0):
        codes = np.unique(points)
        steps = np.diff(codes)
        even = len(steps) > 1 and np.isclose(steps, steps.min()).mean() >= 0.5
        for k in np.flatnonzero(steps > 1.5 * steps.min()) if even else ():
            found[f"from {codes[k]:g} to {codes[k + 1]:g}"] = None
    remedy = "If a code means no answer, move it from 'categories' to 'missing'."
    return [f"The categories jump {listing(found, 4)}. {remedy}"] if found else []


def _item_warnings(
    data: Responses, counts: np.ndarray, rest: np.ndarray, opposed: np.ndarray
) -> list[str]:
    lowest = np.where(np.isnan(rest), np.inf, rest)
    when = [f" at time {time}" if data.n_times > 1 else "" for time in data.times]
    weak = [
        f"{item} ({row.min():.2f}{when[row.argmin()]})"
        for item, row in zip(data.items, lowest, strict=True)
        if row.min() < LOW_CORRELATION
    ]
    unused = [
        f"{listing(codes, 4)} for {item}"
        for item, scale, used in zip(data.items, data.categories, counts.sum(1), strict=True)
        if (codes := [code for code, count in zip(scale, used, strict=False) if not count])
    ]
    remedy = "If they are reverse-keyed, list them in 'reverse'."
    found = []
    if (weak or opposed.any()) and is_tailored(data):
        weak, opposed = [], np.zeros_like(opposed)
    if against := listing(np.array(data.items)[opposed], 20):
        found.append(f"These items run against the others: {against}. {remedy}")
    if names := listing(weak, 20):
        found.append(f"These items correlate little or negatively with the rest: {names}. {remedy}")
    if unused:
        found.append(f"{UNUSED} {'; '.join(unused[:6])}{' and more' if unused[6:] else ''}.")
    return found


def _rater_warnings(data: Responses) -> list[str]:
    if not data.raters:
        return []
    shape = len(data.raters), data.max_score.max() + 1
    used = np.bincount(data.rater * shape[1] + data.score, minlength=np.prod(shape)).reshape(shape)
    stuck = np.flatnonzero(((used > 0).sum(1) == 1) & (used.sum(1) >= 5))
    names = listing(data.raters[i] for i in stuck)
    found = [f"These raters always gave one score: {names}."] if names else []
    against = [f"{data.raters[i]} (correlation {r:.2f})" for i, r in backwards_raters(data).items()]
    if against:
        found.append(
            f"These raters run against the others: {listing(against)}. If they read the scale "
            "backwards, reverse their scores in the file, or leave them out with 'where'."
        )
    return found
