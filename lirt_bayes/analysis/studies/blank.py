"""New study designs to simulate on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.data.keywords import as_tuple
from lirt_bayes.data.read import read_responses
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError


def new_design(
    persons: int | Mapping[str, int],
    items: int | Sequence[str],
    categories: int | Sequence[Any] | Mapping[str, Sequence[Any]],
    *,
    times: int | Sequence[float] = 1,
    raters: int = 0,
    raters_per_person: int | None = None,
    links: int = 0,
    second_ratings: float = 0.0,
    facets: Mapping[str, int] | None = None,
    rating_times: int = 0,
    dropout: float = 0.0,
    covariates: Mapping[str, Sequence[Any]] | None = None,
    seed: int = 0,
) -> Responses:
    """A complete design for `simulate`, whose scores are placeholders.

    Parameters
    ----------
    persons : int, or dict of group to int
        With groups, their column is called "group", and the first is the reference.
    items, categories, times
        Counts, or else the names, codes and times.
    raters, raters_per_person : int
        Each person keeps one random panel at every occasion. By default it has all the raters.
    links : int
        So many of the persons are scored by every rater.
    second_ratings : float
        The share of the persons who get one rater more.
    facets : dict of name to int
        Such as {"task": 2}. Each person is scored at every level, by a panel drawn for it.
    rating_times : int
        Each rating is made on one of so many days, at random.
    dropout : float
        The chance of leaving for good, completely at random, before each later occasion.
    covariates : dict of column to one value per person
    """
    sizes = persons if isinstance(persons, Mapping) else {"": persons}
    names = [f"item{i + 1}" for i in range(items)] if isinstance(items, int) else list(items)
    scales = range(categories) if isinstance(categories, int) else categories
    panel_size = raters_per_person or max(raters, 1)
    occasions = np.arange(1, times + 1) if isinstance(times, int) else np.asarray(times)
    if min(*sizes.values(), len(names), len(occasions)) < 1 or not 0 < panel_size <= max(raters, 1):
        raise InputError(
            "A design needs persons, items and occasions, and enough raters for a panel."
        )
    people = pd.DataFrame({"person": np.arange(1, sum(sizes.values()) + 1), **(covariates or {})})
    if isinstance(persons, Mapping):
        people["group"] = pd.Categorical(
            np.repeat(list(sizes), list(sizes.values())), list(sizes), ordered=True
        )
    table, layout = people, {"covariates": list(people.columns[1:])}
    rng = np.random.default_rng(seed)
    for name, count in (facets or {}).items():
        table = table.merge(pd.DataFrame({name: range(1, count + 1)}), how="cross")
    if not (0 <= links <= len(people) and 0 <= second_ratings <= 1 and rating_times >= 0):
        raise InputError(
            "'links' is a number of the persons, 'second_ratings' a share of them from 0 to 1, and "
            "'rating_times' a count. Correct them."
        )
    if raters:
        # Evenly spread numbers give every group its share of the further ratings.
        place = np.argsort(np.argsort(table.person.unique() * 0.618034 % 1))[table.person - 1]
        more = len(people) - place <= round(second_ratings * len(people))
        sizes_of_panels = np.where(place < links, raters, np.minimum(panel_size + more, raters))
        panels = np.concatenate([rng.choice(raters, n, replace=False) for n in sizes_of_panels])
        labels = np.array([f"r{i + 1:0{max(len(str(raters)), 2)}}" for i in range(raters)])
        table = table.loc[table.index.repeat(sizes_of_panels)].assign(rater=labels[panels])
    elif links or second_ratings or rating_times:
        raise InputError("'links', 'second_ratings' and 'rating_times' need 'raters'. Give them.")
    table = table.merge(pd.DataFrame({"time": occasions}), how="cross")
    if rating_times:
        table["rating_time"] = rng.integers(1, rating_times + 1, len(table))
    if not 0 <= dropout < 1:
        raise InputError(f"'dropout' cannot be {dropout}. Use a share from 0 to below 1.")
    if dropout:
        stays = rng.geometric(dropout, len(people))[table.person - 1]
        table = table[np.arange(len(table)) % len(occasions) < stays]
    lowest = {
        name: as_tuple(scales[name] if isinstance(scales, Mapping) else scales)[0] for name in names
    }
    table = pd.concat([table, pd.DataFrame(lowest, index=table.index)], axis=1)
    return read_responses(
        table,
        person="person",
        time="time",
        rater="rater" if raters else None,
        rating_time="rating_time" if rating_times else None,
        facets=list(facets or {}),
        items=names,
        categories=scales,
        **layout,
    )


def resized(data: Responses, persons: int, seed: int | None) -> Responses:
    """A design of persons drawn with replacement, each with their covariates, raters and gaps."""
    chosen = np.sort(np.random.default_rng(seed).integers(data.n_persons, size=persons))
    counts = np.bincount(data.person, minlength=data.n_persons)
    person = np.repeat(np.arange(persons, dtype=np.int32), counts[chosen])
    within = np.arange(len(person)) - (np.cumsum(counts[chosen]) - counts[chosen])[person]
    return replace(
        data.select((np.cumsum(counts) - counts)[chosen][person] + within),
        person=person,
        **data.about(chosen) | {"persons": pd.DataFrame({"person": np.arange(1, persons + 1)})},
    )
