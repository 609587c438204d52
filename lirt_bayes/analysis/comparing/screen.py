"""Finding the items that drift, depend or function differently."""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.analysis.comparing.item_tests import (
    LASTING,
    ItemTest,
    freed,
    run_test,
    screening_design,
    tolerance_for,
    with_term,
)
from lirt_bayes.analysis.comparing.nesting import tail_chance
from lirt_bayes.analysis.comparing.ranking import score_tests
from lirt_bayes.data.keywords import as_tuple
from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.errors import InputError, suggestion
from lirt_bayes.inference.search import maximise
from lirt_bayes.machine import single_blas_thread
from lirt_bayes.model.design import Design, make_design
from lirt_bayes.model.measurement.versions import deciding_response, declared_splits, groups_of
from lirt_bayes.model.terms.crossings import repeated_items
from lirt_bayes.routes.choice import for_maximising, has_mml
from lirt_bayes.spec.models import Spec
from lirt_bayes.stopping import salvaged
from lirt_bayes.threads import cores
from lirt_bayes.workers import results

TESTS = ("drift", "dependence", LASTING, "dif")
# A lasting effect and dependence show as each other, and either as drift.
_CAUSES = dict.fromkeys(("drift", "dependence", LASTING), (LASTING, "dependence"))
_CLEARLY = 10
_PASSED_OVER = "Not tested in this round, where other items ranked higher."
_NUMBERS = [
    "statistic",
    "df",
    "p",
    "p_adjusted",
    "effect",
    "signed_effect",
    "change_anchored",
    "change_freed",
]


@dataclass(frozen=True, repr=False)
class Screen:
    """The outcome of `screen`.

    Attributes
    ----------
    table : DataFrame
        One row per test of the given model: `item`, `test`, the DIF `column`, `statistic`, `df`,
        `p`, `p_adjusted`, `flagged`, the mean absolute and signed `effect` in score points, the
        mean change with the item anchored and freed, and a `note`.
    spec : specification
        The given model, with the items that a stepwise screen freed.
    steps : DataFrame
        The tests that led to those, in order.
    final : DataFrame
        The tests of `spec`.
    warning : str
        Says so if `spec` rests on a single anchor, which nothing can test.
    """

    table: pd.DataFrame
    spec: Spec
    steps: pd.DataFrame
    final: pd.DataFrame
    warning: str = ""

    def __repr__(self) -> str:
        shown = self.table.drop(columns=["note", "signed_effect"]).dropna(axis=1, how="all")
        notes = [
            f"{row.item}, {row.test}: {row.note}" for row in self.table.itertuples() if row.note
        ]
        if len(self.steps):
            notes.append(f"After {len(self.steps)} step(s): {self.spec!r}")
        text = shown.to_string(index=False, float_format="{:.4g}".format, na_rep="")
        return "\n".join([text, *notes, self.warning]).rstrip()


def screen(
    spec: Spec,
    data: Responses,
    *,
    tests: Sequence[str] = TESTS,
    dif: Sequence[str] | None = None,
    alpha: float = 0.05,
    adjust: str = "holm",
    stepwise: bool = False,
    seed: int = 0,
    executor: Executor | None = None,
    progress: bool = True,
    after_round: Callable[[Screen], None] = lambda so_far: None,
) -> Screen:
    """Test each item for drift, for dependence given drift, for a lasting effect, and for DIF.

    The tests are likelihood ratios where MML applies. Models with shared random effects are
    sampled for each test, which is far slower, and get a Wald statistic from the posterior.

    Parameters
    ----------
    tests : list of "drift", "dependence", "person:item" and "dif"
    dif : columns
        By default the model's groups, or else every kept covariate with 2 to 10 values.
    alpha, adjust
        The error rate over all the tests: familywise for "holm", or false discoveries for "bh".
    stepwise : bool
        Free the worst item and test again, until no test is flagged. One faulty anchor makes the
        others look faulty too, so this is the way to find out which are. Any "person:item" that
        is needed is given to all items at once.
    after_round : function
        Is given the screen so far after each round of tests. If the screen is interrupted, the
        exception has that as its `screen`.
    """
    for name, valid in [*((test, TESTS) for test in as_tuple(tests)), (adjust, ("holm", "bh"))]:
        if name not in valid:
            raise InputError(f"The screen has no '{name}'. {suggestion(name, valid)}")
    if not 0 < alpha < 1:
        raise InputError(f"'alpha' cannot be {alpha}. Use a value between 0 and 1.")
    if spec.invariance:
        raise InputError('Sparse shifts take the place of a screen. Read fit.table("shift").')
    design = make_design(spec, data)
    columns = _dif_columns(design) if dif is None else list(as_tuple(dif))
    for column in columns:
        groups_of(data, column)
    current = spec.replace(priors={}) if has_mml(design) else spec
    # Maximising spends its time in the kernels, where threads run freely and need no start-up.
    threads = executor is None and has_mml(design)
    rounds: list[Screen] = []
    steps: list[pd.Series] = []
    with (
        single_blas_thread(),
        ThreadPoolExecutor(cores()) if threads else nullcontext(executor) as pool,
        salvaged(rounds, "screen"),
    ):
        while not rounds or (stepwise and rounds[-1].final.flagged.any()):
            if rounds:
                steps.append(worst := _worst(rounds[-1].final))
                current = _remedied(current, data, worst)
            tasks = _tests(current, data, as_tuple(tests), columns, seed)
            if not tasks and not rounds:
                raise InputError(
                    "There is nothing to screen: name a group in 'dif', or add occasions."
                )
            rows = _round(tasks, bool(rounds), pool, alpha, adjust, progress)
            table = _table(rows, alpha, adjust)
            taken = pd.DataFrame(steps, columns=table.columns).reset_index(drop=True)
            first = rounds[0].table if rounds else table
            rounds.append(
                Screen(
                    first,
                    current.replace(priors=spec.priors),
                    taken,
                    table,
                    _one_anchor(current, data),
                )
            )
            after_round(rounds[-1])
    if rounds[-1].warning:
        warnings.warn(rounds[-1].warning, stacklevel=2)
    return rounds[-1]


def _dif_columns(design: Design) -> list[str]:
    covariates = design.data.covariates
    return design.spec.groupings or [
        n for n, v in covariates.items() if 2 <= v.nunique() <= 10 and v.notna().all()
    ]


def _tests(
    spec: Spec, data: Responses, wanted: Sequence[str], columns: list[str], seed: int
) -> list[ItemTest]:
    design = screening_design(spec, data)
    splits = design.items.versions.splits
    found: list[tuple[str, str, str | None]] = []
    given = np.zeros((len(data.items), data.n_times), bool)
    given[data.item, data.time] = True
    given[design.items.versions.item[design.items.idle]] = False
    lasting = {item for term in design.terms.crossings for item in term.items or ()}
    may_last = set(repeated_items(data).tolist()) - lasting if len(data.items) > 1 else set()
    for i, item in enumerate(data.items):
        repeated, dependent = bool(given[i].sum() > 1), i in splits.depends_on
        # With two occasions, a dependent item has drifted already.
        drifts = splits.drift_from.get(i) == 0 or (i in splits.lagged and data.n_times == 2)
        if "drift" in wanted and repeated and not drifts:
            found.append((item, "drift", None))
        # Its lasting effect has answered what a split with empty cells could not be fitted to.
        answered = i in lasting and _has_empty_cells(data, i)
        if "dependence" in wanted and repeated and not (dependent or answered):
            found.append((item, "dependence", None))
        if LASTING in wanted and i in may_last and given[i].any() and not dependent:
            found.append((item, LASTING, None))
        if "dif" in wanted and given[i].any() and i not in splits.dif_column:
            found += [(item, "dif", column) for column in columns]
    near = None
    if found and has_mml(design):
        # Only a drift or a lasting effect is tested against this very fit.
        fewest = 1 if any(test == LASTING for _, test, _ in found) else _least_drift(design)
        near = maximise(for_maximising(design), tolerance=tolerance_for(fewest))
    # Keys stay unset, so that a column which a test brings in gets its own SDs.
    return [ItemTest(spec, data, *test, seed, near) for test in found]


def _has_empty_cells(data: Responses, item: int) -> bool:
    """In some occasion's table of the item's answers by the previous ones."""
    earlier, own = deciding_response(data, item, item, 1), np.flatnonzero(data.item == item)
    now, before = own[earlier >= 0], earlier[earlier >= 0]
    rows = distinct_rows(data.time[now], data.score[before])[1]
    cells = distinct_rows(data.time[now], data.score[before], data.score[now])[1]
    return len(cells) < len(rows) * len(np.unique(data.score[own]))


def _least_drift(design: Design) -> int:
    return (
        1
        if design.spec.steps == "shared"
        else int(design.data.max_score.min()) * (design.data.n_times - 1)
    )


def _round(
    tasks: list[ItemTest],
    later: bool,
    pool: Executor | None,
    alpha: float,
    adjust: str,
    progress: bool,
) -> list[dict[str, Any]]:
    """A row for each test. A `later` round stops at the best-ranked item if that is flagged."""
    rows = [
        {"item": task.item, "test": task.test, "column": task.column, "note": _PASSED_OVER}
        for task in tasks
    ]
    turns = [list(range(len(tasks)))]
    if later and tasks and tasks[0].near:
        ranks = score_tests(tasks[0].near, tasks)
        best = tasks[min(turns[0], key=ranks.__getitem__)]
        wanted = {best.test, *_CAUSES.get(best.test, ())}
        first = [i for i in turns[0] if tasks[i].item == best.item and tasks[i].test in wanted]
        turns = [first, [i for i in turns[0] if i not in first]]
    for turn in turns:
        found = results(run_test, [tasks[i] for i in turn], pool, "Screening", progress)
        for i, row in zip(turn, found, strict=True):
            rows[i] = row
        if _table(rows, alpha, adjust).flagged.any():
            break
    return rows


def _table(rows: list[dict[str, Any]], alpha: float, adjust: str) -> pd.DataFrame:
    columns = ["item", "test", "column", *_NUMBERS, "note"]
    table = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(_NUMBERS, float))
    for row in table.dropna(subset="df").itertuples():
        table.loc[row.Index, "p"] = tail_chance(row.statistic, int(row.df), row.test == LASTING)
    # A test that was passed over still counts among the tests.
    passed_over = table.note == _PASSED_OVER
    table["p_adjusted"] = adjusted(table.p.mask(passed_over, 1.0), adjust).mask(passed_over)
    table.insert(columns.index("effect"), "flagged", table.p_adjusted < alpha)
    return table.astype({"df": "Int64"})


def adjusted(p: pd.Series, method: str) -> pd.Series:
    """Holm's or Benjamini and Hochberg's adjusted p-values. Missing ones do not count."""
    rising = p.dropna().sort_values()
    rank = np.arange(1, len(rising) + 1)
    if method == "holm":
        return (rising * rank[::-1]).cummax().clip(upper=1).reindex(p.index)
    return (rising * len(rising) / rank)[::-1].cummin().clip(upper=1).reindex(p.index)


def _worst(table: pd.DataFrame) -> pd.Series:
    flagged = table[table.flagged].sort_values(["p", "statistic"], ascending=[True, False])
    worst = flagged.iloc[0]
    causes = flagged[
        (flagged["item"] == worst["item"]) & flagged.test.isin(_CAUSES.get(worst.test, ()))
    ]
    # The lasting effect keeps the anchor, so dependence must beat it clearly by AIC.
    merit = causes.statistic - 2 * causes.df + _CLEARLY * (causes.test == LASTING)
    return flagged.loc[merit.idxmax()] if len(causes) else worst


def _remedied(spec: Spec, data: Responses, worst: pd.Series) -> Spec:
    if worst.test == LASTING:
        # Items seldom have one alone, and an SD of 0 does no harm to those that lack it.
        return with_term(spec, data, LASTING)
    return freed(spec, data, worst["item"], worst.test, worst.column)


def _one_anchor(spec: Spec, data: Responses) -> str:
    splits, items = declared_splits(spec, data), set(np.unique(data.item).tolist())
    freed_from = {
        "occasions": {*splits.drift_from, *splits.lagged} if data.n_times > 1 else set(),
        "groups": set(splits.dif_column),
    }
    for linked, free in freed_from.items():
        if free and len(items - free) == 1 and not spec.known:
            return (
                f"Only '{data.items[min(items - free)]}' still links the {linked}, and a single "
                "anchor cannot be tested. Differences between them rest on its being stable."
            )
    return ""
