"""Which columns share a scale, and which of their codes are scores."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data import cells
from lirt_bayes.data.limits import LIMITS
from lirt_bayes.errors import listing
from lirt_bayes.guess.columns import Column, correlation, row_means, stem_of
from lirt_bayes.guess.proposal import Keys

# Each item's columns: one, or one for each occasion or rater.
type Items = dict[str, list[Column]]


def code_counts(columns: list[Column]) -> Counter[Any]:
    counts: Counter[Any] = Counter()
    spelled: dict[Any, Any] = {}
    for column in columns:
        for value, count in zip(column.values, np.bincount(column.codes + 1)[1:], strict=True):
            key = cells.meaning(value)
            counts[
                spelled.setdefault(key, cells.tidy_number(key) if isinstance(key, float) else value)
            ] += count
    return counts


def main_run(counts: Counter[Any]) -> list[Any]:
    """The evenly spaced codes that hold the most answers."""
    codes = np.array(sorted(code for code in counts if not isinstance(code, str)))
    steps = np.diff(codes).round(9)
    step = Counter(sorted(steps)).most_common(1)[0][0] if len(steps) else 1
    runs = np.split(codes, np.flatnonzero(steps != step) + 1)
    best = max(runs, key=lambda run: (len(run) > 1, sum(counts[code] for code in run)))
    return [cells.tidy_number(code) for code in best]


def find_scales(items: Items) -> list[list[str]]:
    """The items of the largest scale, and then those of any others."""
    numeric = {name: own for name, own in items.items() if own[0].is_numeric}
    worded = _in_words({name: own for name, own in items.items() if name not in numeric})
    if len(worded) >= max(len(numeric), 2) or not numeric:
        return [worded] if len(worded) > 1 else []
    by_stem = defaultdict(list)
    for name in numeric:
        by_stem[stem_of(name)].append(name)
    groups = [names for names in by_stem.values() if len(names) > 2]
    numbered = sum(map(len, groups))
    if numbered < 0.75 * len(numeric):
        groups += [[name] for names in by_stem.values() if len(names) <= 2 for name in names]

    def columns(names: list[str]) -> list[Column]:
        return [column for name in names for column in numeric[name]]

    ends = [
        (run[0], run[-1]) for run in (main_run(code_counts(columns(names))) for names in groups)
    ]
    usual = max(
        ends,
        key=lambda own: (sum(len(g) for g, e in zip(groups, ends, strict=True) if e == own), own),
    )
    core = max((g for g, own in zip(groups, ends, strict=True) if own == usual), key=len)
    # Where each row has a few items of its own, their means say little about each other.
    sparse = np.mean([(column.codes >= 0).mean() for column in columns(list(numeric))]) < 0.5
    main: list[str] = []
    others: list[list[str]] = []
    for names, own in zip(groups, ends, strict=True):
        if len(names) > 1:
            alike = sparse or names is core or _related(columns(names), columns(core), 0.45)
            (main.extend if own == usual and alike else others.append)(names)
        elif own == usual or _overlaps(own, usual):
            main += names
    singles = [name for name in main if [name] in groups] if len(main) > 3 else []
    strangers = [
        name
        for name in singles
        if not _belongs(numeric[name], columns([n for n in main if n != name]))
    ]
    # Where nothing correlates, correlations say nothing.
    strangers = strangers if len(strangers) < len(main) / 2 else []
    return [[name for name in numeric if name in main and name not in strangers], *others]


def _overlaps(own: tuple[float, float], usual: tuple[float, float]) -> bool:
    """An item may leave a code or two unused, but one of two codes is no item of a long scale."""
    shared = min(own[1], usual[1]) - max(own[0], usual[0])
    return shared > 1 and shared >= 0.6 * (max(own[1], usual[1]) - min(own[0], usual[0]))


def _related(first: list[Column], second: list[Column], least: float) -> bool:
    r, pairs = correlation(row_means(first), row_means(second))
    return pairs < 50 or abs(r) > least


def _belongs(own: list[Column], others: list[Column]) -> bool:
    """Whether it correlates with some other item. Their mean would not do, as some are reversed."""
    mean = row_means(own)
    found = [correlation(mean, other.ranks) for other in others[:40]]
    return any(pairs < 100 or abs(r) > max(0.15, 3 / pairs**0.5) for r, pairs in found)


def _in_words(items: Items) -> list[str]:
    """The largest set of items that answer in the same words."""
    words = {name: set(map(cells.meaning, code_counts(own))) for name, own in items.items()}
    sharing = [
        [name for name, own in words.items() if len(own & one) > len(own | one) / 2]
        for one in words.values()
    ]
    return max(sharing, key=len, default=[])


def code_readings(columns: list[Column], no_answer: list[Any]) -> tuple[str, dict[str, Keys]]:
    """The question that the codes raise, and the `categories` and `missing` of each reading."""
    counts = code_counts(columns)
    missing = [code for code in counts if code in no_answer]
    for code in missing:
        del counts[code]

    def reading(categories: list[Any], more: list[Any]) -> Keys:
        return {"categories": categories} | ({"missing": missing + more} if missing + more else {})

    if not cells.is_numeric(list(counts)):
        order = _by_company(columns, list(counts))
        readings = {"rising": reading(order, []), "falling": reading(order[::-1], [])}
        return (
            "Which way do the answers run? Check their order too, and move any for no answer "
            "to 'missing'.",
            readings,
        )
    run = main_run(counts)
    if run[0] == -1 and run[-1] > 1 and len(run) > 2:
        run = run[1:]
    run = _ordered_part(columns, run)
    stray = sorted((code for code in counts if code not in run), key=cells.natural_order)
    words = [code for code in stray if isinstance(code, str)]
    numbers = sorted(code for code in counts if code not in words)
    readings = {"no_answer": reading(run, stray)}
    if len(numbers) > len(run):
        step = min(np.diff(numbers))
        even = [
            cells.tidy_number(round(x, 9))
            for x in np.arange(numbers[0], numbers[-1] + step / 2, step)
        ]
        # A scale with unused categories between its codes, or else just with uneven ones.
        fits = len(even) <= min(1.5 * len(numbers), LIMITS["categories"]) and set(numbers) <= set(
            even
        )
        readings["scores"] = reading(even if fits else numbers, words)
    seen = listing(f"{code} ({counts[code]:,} times)" for code in stray if code not in words)
    return (
        f"The codes run from {run[0]} to {run[-1]}, but there is also {seen}. What is that?",
        readings,
    )


def _ordered_part(columns: list[Column], run: list[Any]) -> list[Any]:
    """Without the codes at either end that go with middling answers to the other items."""
    if len(columns) < 3 or len(run) < 4:
        return run
    columns = [column for column in columns[:100] if len(column.values) > 1]
    position = {cells.meaning(code): i for i, code in enumerate(run)}
    given = np.column_stack(
        [
            cells.recode(c.codes[:5000], [position.get(cells.meaning(v), -1) for v in c.values])
            for c in columns
        ]
    )
    scores = pd.DataFrame(np.where(given >= 0, given, np.nan)).rank(pct=True) - 0.5
    # Reverse-keyed items are turned by the first principal component.
    sign = np.sign(np.linalg.eigh(scores.corr().fillna(0))[1][:, -1])
    turned = scores.fillna(0).to_numpy() * sign
    rest = (turned.sum(1, keepdims=True) - turned) * sign
    by_code = pd.Series(rest[given >= 0]).groupby(given[given >= 0])
    mean, count = by_code.mean(), by_code.size()
    error = rest[given >= 0].std() / np.sqrt(count)

    def stands_apart(code: int, inner: int, way: int) -> bool:
        own, best = way * mean.get(code, np.nan), way * mean[inner]
        return bool(own < best / 2 and best - own > 4 * np.hypot(error[code], error[inner]))

    low, high = 0, len(run) - 1
    usual = mean[count >= 20]
    if len(usual) < 3:
        return run
    while high > usual.idxmax() and stands_apart(high, int(usual.idxmax()), 1):
        high -= 1
    while low < usual.idxmin() and stands_apart(low, int(usual.idxmin()), -1):
        low += 1
    return run[low : high + 1] if high - low > 1 else run


def _by_company(columns: list[Column], labels: list[Any]) -> list[Any]:
    """Answers in the order that puts those which are given together side by side."""
    position = {cells.meaning(label): i for i, label in enumerate(labels)}
    table = np.zeros((len(columns[0].codes), len(labels) + 1))
    for column in columns:
        own = cells.recode(
            column.codes, [position.get(cells.meaning(v), -1) for v in column.values]
        )
        table[np.arange(len(own)), own] += 1
    table = table[table[:, :-1].any(1), :-1]
    # The first axis of a correspondence analysis.
    scaled = table / np.sqrt(table.sum(1, keepdims=True) * table.sum(0))
    axis = np.linalg.eigh(scaled.T @ scaled)[1][:, -min(2, len(labels))] / np.sqrt(table.sum(0))
    return [labels[i] for i in np.argsort(axis * np.sign(axis[-1] - axis[0]))]
