"""Small simulated data sets that several test files use."""

from dataclasses import replace

import numpy as np

import lirt_bayes as lb

GROWTH = lb.GMFML(group="group", growth=1, ar=1, severity="random")
GROWTH_VALUES = {
    "discrimination": [0.8, 1.0, 1.25],
    "difficulty": [-0.4, 0.0, 0.4],
    "step": [-1.2, 0, 1.2] * 3,
    "growth": [-0.3, 0.2, 0.4, 0.1],
    "ar": 0.5,
    "innovation_sd": 0.9,
    "severity": [-0.6, -0.2, 0, 0, 0.3, 0.5],
    "severity_sd": 0.5,
}


def rated(persons=40, seed=1, **changes):
    design = lb.new_design(
        {"A": persons, "B": persons}, 3, 4, times=3, raters=6, raters_per_person=3, dropout=0.1
    )
    return lb.simulate(GROWTH, design, GROWTH_VALUES | changes, seed=seed)


def item_values(design, slope=1.5, **others):
    """Evenly spread items, by name, so that any split of them takes the same values."""
    difficulty = np.linspace(-0.7, 0.7, len(design.items))
    thresholds = [
        d + np.linspace(-0.6, 0.6, m) * (m > 1)
        for d, m in zip(difficulty, design.max_score, strict=True)
    ]
    values = {
        "discrimination": dict.fromkeys(design.items, slope),
        "threshold": dict(zip(design.items, thresholds, strict=True)),
    }
    for name, value in others.items():
        values[name] = values[name] | value if name in values else value
    return values


def scrambled(design, seed=0, missing=0.15):
    """Random scores with gaps: enough to evaluate a likelihood on."""
    rng = np.random.default_rng(seed)
    data = replace(design, score=rng.integers(design.max_score[design.item] + 1).astype(np.int32))
    visited = rng.random(design.seen.size) > missing
    return data.select((rng.random(len(data)) > missing) & visited[data.visit])


def estimate(table, parameter=None, column="estimate", **labels):
    """The one value in a parameter table with these labels."""
    for name, label in ({"parameter": parameter} if parameter else {}).items() | labels.items():
        table = table[table[name] == label]
    return table[column].item()
