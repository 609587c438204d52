"""Variance components, and what other numbers of tasks, raters and items would give."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.analysis.checking.sources import Variation
from lirt_bayes.analysis.each_trait import for_each_trait
from lirt_bayes.data.cells import squeeze
from lirt_bayes.data.keywords import as_tuple
from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.errors import InputError, suggestion
from lirt_bayes.inference.packing import cautioned
from lirt_bayes.model.component import Values, one_draw
from lirt_bayes.model.labels import label_table
from lirt_bayes.results.fit import Fit

_DRAWS, _MOST_DESIGNS = 200, 1000


def variance_components(fit: Fit) -> pd.DataFrame:
    """What one response's variance at one occasion is made of.

    Returns
    -------
    DataFrame
        A row for each `source`: the person's trait within any clusters, the raters' severities,
        each facet, a rating's own deviation, each term, and the residual. `variance`, with `se`,
        `lower` and `upper` (95%), and its `share` are in trait units, where the residual is one
        over an item's information. The same follow for `score_variance`, in an item's points.
    """
    if fit.spec.traits:
        return for_each_trait(fit, variance_components)
    names = Variation(cautioned(fit).design, fit.estimates()).names
    both = _summarised(
        fit, 2 * len(names), lambda own: np.append(own.on_the_trait(), own.on_the_score())
    )
    both["lower"], table = both.lower.clip(lower=0), pd.DataFrame({"source": names})
    for prefix, rows in (("", both[: len(names)]), ("score_", both[len(names) :])):
        rows = rows.reset_index(drop=True).rename(columns={"estimate": "variance"})
        table = table.join(
            rows.assign(share=rows.variance / rows.variance.sum()).add_prefix(prefix)
        )
    return table


def decision_study(fit: Fit, *, cut: float | None = None, **numbers: Any) -> pd.DataFrame:
    """The precision of one occasion's scores with other numbers of tasks, raters and items.

    Parameters
    ----------
    cut : float
        A pass mark on the trait.
    **numbers : int or list
        Such as `raters=[1, 2, 3]`, `items=8` and, for a facet called task, `tasks=[1, 2, 4]`.
        Raters are those of each performance. A column that is not named keeps its usual number.

    Returns
    -------
    DataFrame
        A row for each combination. `reliability`, with `se`, `lower` and `upper` (95%), and
        `rms_error` are those of the model's scores, which allow for severities and facets.
        `unadjusted_reliability` is that of a plain average over raters and tasks drawn at random.
        With a cut, `consistency` is how often two such assessments agree on a pass, and
        `accuracy` how often one is right.
    """
    if fit.spec.traits:
        return for_each_trait(fit, lambda one: decision_study(one, cut=cut, **numbers))
    designs = _designs(cautioned(fit).data, numbers)
    if cut is not None and not (isinstance(cut, int | float | np.number) and np.isfinite(cut)):
        raise InputError(f"'cut' cannot be {cut!r}. Give one value on the trait's scale.")

    def figures(own: Variation) -> np.ndarray:
        found = []
        for counts in designs:
            error = own.error(counts, adjusted=True)
            reliability = own.reliability(error)
            row = [reliability, own.sd * np.sqrt(1 - reliability)]
            row.append(own.reliability(own.error(counts, adjusted=False)))
            found.append(row + ([] if cut is None else [*own.classification(error, cut)]))
        return np.ravel(found, order="F")

    others = [
        "rms_error",
        "unadjusted_reliability",
        *["consistency", "accuracy"] * (cut is not None),
    ]
    rows = _summarised(fit, len(designs) * (1 + len(others)), figures)
    table = pd.DataFrame(designs).rename(columns=lambda name: f"n_{name}")
    table = table.join(rows[: len(designs)].clip(0, 1).rename(columns={"estimate": "reliability"}))
    further = rows.estimate[len(designs) :].to_numpy().reshape(len(others), -1)
    return table.assign(**dict(zip(others, further, strict=True)))


def usual_numbers(data: Responses) -> dict[str, int]:
    """The levels of each facet, within those before it, then a performance's raters and items."""
    keys, found = [data.visit], {}
    columns = dict(zip(data.facets, data.facet.T, strict=True))
    for name, code in (
        columns | ({"rater": data.rater} if data.raters else {}) | {"item": data.item}
    ).items():
        unit = distinct_rows(*keys)[0]
        keys.append(code)
        found[name] = round(float(np.bincount(unit[distinct_rows(*keys)[1]]).mean()))
    return found


def _designs(data: Responses, numbers: dict[str, Any]) -> list[dict[str, float]]:
    options: dict[str, tuple] = {name: (count,) for name, count in usual_numbers(data).items()}
    spellings = {squeeze(name + end): name for end in ("es", "s", "") for name in options}
    for key, counts in numbers.items():
        if squeeze(key) not in spellings:
            valid = [f"{name}s" for name in options]
            raise InputError(f"This design has no '{key}' to vary. {suggestion(key, valid)}")
        own = options[spellings[squeeze(key)]] = as_tuple(counts) or (None,)
        if not all(isinstance(count, int | float) and 0 < count < np.inf for count in own):
            raise InputError(f"'{key}' cannot be {counts!r}. Use numbers above 0.")
    if np.prod([len(own) for own in options.values()]) > _MOST_DESIGNS:
        raise InputError(f"These numbers make over {_MOST_DESIGNS:,} designs. Give fewer.")
    return [dict(zip(options, counts, strict=True)) for counts in product(*options.values())]


def _summarised(fit: Fit, size: int, figures: Callable[[Variation], np.ndarray]) -> pd.DataFrame:
    def function(values: Values) -> np.ndarray:
        count = len(values["discrimination"])
        draws = (
            one_draw(values, i)
            for i in range(0, count, max(count // _DRAWS, 1) if fit.method == "nuts" else 1)
        )
        return np.array(
            [
                figures(Variation(fit.design, draw))
                if all(np.isfinite(value).all() for value in draw.values())
                else np.full(size, np.nan)
                for draw in draws
            ]
        )

    return fit.summarise(label_table(size), function)
