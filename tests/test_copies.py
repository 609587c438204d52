"""However the same responses are laid out and spelled, they are read alike."""

import random
from itertools import product

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import lirt_bayes as lb

ITEMS, RATERS, TIMES = ["pain", "mood"], ["ann", "bo"], [1, 2]
KEYS = ["id", "time", "rater", "item"]
CELLS = list(product(["p1", "p2", "zoë"], TIMES, RATERS, ITEMS))
# By layout: the keys that go into the columns' names, and what says so.
LAYOUTS = [
    ([], {"person": "id", "time": "time", "rater": "rater", "item": "item", "score": "score"}),
    (["item"], {"person": "id", "time": "time", "rater": "rater"}),
    (["item", "time"], {"person": "id", "rater": "rater", "columns": "{item}_{time}"}),
    (["item", "rater"], {"person": "id", "time": "time", "columns": "{item}_{rater}"}),
    (["item", "rater", "time"], {"person": "id", "columns": "{item}_{rater}_{time}"}),
    (["id"], {"time": "time", "rater": "rater", "item": "item", "columns": "{person}"}),
]
scores = st.lists(st.sampled_from([0, 1, 2, 2, None]), min_size=len(CELLS), max_size=len(CELLS))
quick = settings(max_examples=80, deadline=None, derandomize=True, database=None)


def responses(drawn):
    """The first person has every score, so that no item, rater or occasion is empty."""
    filled = [1 if s is None and c[0] == "p1" else s for c, s in zip(CELLS, drawn, strict=True)]
    return pd.DataFrame(CELLS, columns=KEYS).assign(score=pd.array(filled, dtype="Int64"))


def laid_out(long, across, seed):
    if across:
        names = long[across].astype(str).agg("_".join, axis=1)
        index = [key for key in KEYS if key not in across]
        long = long.assign(name=names).pivot(index=index, columns="name", values="score")
        long = long.reset_index()
    return long.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)


def as_set(frame):
    return {tuple(str(cell).casefold() for cell in row) for row in frame.to_numpy().tolist()}


def read(source, layout):
    data = lb.read_responses(source, items=ITEMS, categories=range(3), **layout)
    frame = data.to_frame().rename(columns={"person": "id"})
    return as_set(frame[[*KEYS, "score"]])


@quick
@given(scores, st.sampled_from(LAYOUTS), st.integers(0, 99))
def test_every_layout_in_any_order(drawn, layout, seed):
    long = responses(drawn)
    assert read(laid_out(long, layout[0], seed), layout[1]) == as_set(long.dropna())


@quick
@given(
    drawn=scores,
    layout=st.sampled_from(LAYOUTS),
    seed=st.integers(0, 99),
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from([[], ["Ratings of spring"], ["Ratings of spring", ""]]),
)
def test_every_spelling(tmp_path_factory, drawn, layout, seed, separator, ending, encoding, title):
    long, pick = responses(drawn), random.Random(seed).choice
    table = laid_out(long, layout[0], seed)

    def spelled(cell):
        if pd.isna(cell):
            return pick(["", "NA", "."])
        if isinstance(cell, str):
            return pick([cell, f'"{cell}"', f" {cell} "])
        return pick([f"{cell}", f"{cell}.0", f" {cell}"])

    lines = [*title, separator.join(pick([name, name.upper()]) for name in table)]
    for row in table.to_numpy(object):
        lines += [separator.join(map(spelled, row)), *pick([[], [], [], [""]])]
    path = tmp_path_factory.mktemp("copy") / "data.csv"
    path.write_bytes(ending.join(lines).encode(encoding))
    assert read(path, layout[1]) == as_set(long.dropna())
