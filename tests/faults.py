"""Studies that break an assumption, from a generator that shares no code with the package.

Each takes a seed and gives responses. The tests use one data set of each, and
`benchmarks/defaults.py` many.
"""

import numpy as np
import pandas as pd

import lirt_bayes as lb

FADING = np.array([0, -0.9, -0.75, -0.375, 0])


def answers(rng, location, items=6, slope=1.5, shift=0.0):
    """Scores from 0 to 3, with a row for each location."""
    slopes = slope * np.exp(np.linspace(-0.25, 0.25, items))
    difficulty = np.linspace(-0.7, 0.7, items)[np.random.default_rng(0).permutation(items)]
    thresholds = difficulty[:, None] + [-1, 0, 1] + shift
    steps = slopes[:, None] * (np.ravel(location)[:, None, None] - thresholds)
    logits = np.pad(steps.cumsum(-1), ((0, 0), (0, 0), (1, 0)))
    scores = (logits + rng.gumbel(size=logits.shape)).argmax(-1)
    return pd.DataFrame(scores, columns=[f"q{chr(97 + i)}" for i in range(items)])


def traits(rng, persons, times, correlation, fading=False):
    lag = np.abs(np.subtract.outer(range(times), range(times)))
    matrix = correlation ** (lag if fading else lag > 0)
    return rng.standard_normal((persons, times)) @ np.linalg.cholesky(matrix).T


def panel(rng, trait, covariates=None, age=None, **items):
    persons, times = trait.shape
    table = answers(rng, trait, **items)
    names, covariates = list(table), covariates or {}
    table = table.assign(id=np.arange(persons).repeat(times), t=np.tile(range(times), persons))
    table = table.assign(**{name: values.repeat(times) for name, values in covariates.items()})
    layout = {"person": "id", "time": "t", "items": names, "covariates": list(covariates)}
    if age is not None:
        table, layout = table.assign(age=age.ravel()), layout | {"age": "age"}
    return lb.read_responses(table, categories=range(4), **layout)


def ratings(rng, location, person, rater, items=4, **facets):
    table = answers(rng, location, items, slope=1.0)
    layout = {"person": "id", "rater": "rater", "items": list(table), "facets": list(facets)}
    table = table.assign(id=person, rater=rater, **facets)
    return lb.read_responses(table, categories=range(4), **layout)


def clean_trial(seed, persons=300, times=3):
    """Linear growth, one SD and fading correlations, with drop-out that follows the last score."""
    rng, arm = np.random.default_rng(seed), np.arange(persons) % 2
    trait = traits(rng, persons, times, 0.7, fading=True) - 0.2 * np.outer(arm, range(times))
    data = panel(rng, trait, {"arm": arm, "site": rng.integers(20, size=persons)})
    before_last = np.bincount(data.person, data.score * (data.time == times - 2))
    gone = rng.random(persons) < 0.3 / (1 + np.exp(11 - before_last))
    return data.select(~gone[data.person] | (data.time < times - 1))


def fading_effect(seed, persons=140):
    """The treated arm's mean is FADING, in logits."""
    rng, arm = np.random.default_rng(seed), np.arange(persons) % 2
    trait = traits(rng, persons, 5, 0.8, fading=True) + np.outer(arm, FADING / 1.5)
    return panel(rng, trait, {"arm": arm})


def cohorts(seed, persons=300):
    """Each person rises by 0.05 a year, and older cohorts lie 0.04 a year lower."""
    rng = np.random.default_rng(seed)
    entry, years = rng.uniform(50, 80, (persons, 1)), np.arange(3)
    trait = traits(rng, persons, 3, 0.8, fading=True) - 0.04 * (entry - 65) + 0.05 * years
    return panel(rng, trait, age=entry + years, slope=1.0)


def varied_response(seed, control=150, treated=150):
    """The treatment does nothing on average, but doubles the variance. Scores are low."""
    rng, arm = np.random.default_rng(seed), np.repeat([0, 1], [control, treated])
    trait = traits(rng, len(arm), 2, 0.7) + np.array([0, -0.5])
    trait[:, 1] += arm * rng.standard_normal(len(arm))
    return panel(rng, trait, {"arm": arm}, shift=1.2)


def unequal_spreads(seed, persons=800):
    """No item has DIF, but one arm's SD is 1.5 times the other's. `sex` is unrelated."""
    rng, arm = np.random.default_rng(seed), np.arange(persons) % 2
    trait = traits(rng, persons, 2, 0.7) * np.where(arm, 1.5, 1)[:, None] / np.sqrt(1.5)
    return panel(rng, trait, {"arm": arm, "sex": np.arange(persons) // 2 % 2})


def aged_trial(seed, persons=400):
    """Arm 0 changes by -0.4, and arm 1 by 0.5 baseline SDs less. Age explains half the baseline."""
    rng, arm = np.random.default_rng(seed), np.arange(persons) % 2
    x = rng.standard_normal(persons)
    x = (x - x.mean()) / x.std()
    trait = np.sqrt(0.5) * traits(rng, persons, 2, 0.5) + np.outer(x, [np.sqrt(0.5), 0.6])
    trait[:, 1] -= 0.4 + 0.5 * arm
    return panel(rng, trait, {"arm": arm, "age": 60 + 10 * x})


def apart_at_baseline(seed, persons=400):
    rng, arm = np.random.default_rng(seed), np.arange(persons) % 2
    return panel(rng, traits(rng, persons, 2, 0.6) + 0.8 * arm[:, None], {"arm": arm})


def stable_trait(seed, persons=400):
    """All occasions correlate 0.65, however far apart."""
    rng = np.random.default_rng(seed)
    return panel(rng, traits(rng, persons, 4, 0.65))


def floor_class(seed, persons=300):
    """A fifth never have a symptom."""
    rng = np.random.default_rng(seed)
    trait = traits(rng, persons, 2, 0.5) + np.array([0, -0.5])
    trait[rng.random(persons) < 0.2] = -50
    return panel(rng, trait, shift=0.5)


def cluster_trial(seed):
    """20 sites of 25 are randomised whole, with an intraclass correlation of 0.1."""
    rng, site = np.random.default_rng(seed), np.arange(20).repeat(25)
    trait = np.sqrt(0.9) * traits(rng, 500, 2, 0.7) + np.sqrt(0.1) * traits(rng, 20, 2, 0.5)[site]
    return panel(rng, trait + np.array([0, 0.3]), {"arm": site % 2, "site": site})


def harsh_rater(seed, count=8, severity=2.0):
    """The last of 25 raters is far harsher, and gives `count` ratings. Also the true severities."""
    rng, person = np.random.default_rng(seed), np.arange(300).repeat(2)
    true = np.append(rng.normal(0, 0.15, 24), severity)
    rater = np.concatenate([rng.choice(24, 2, replace=False) for _ in range(300)])
    rater[: 2 * count : 2] = 24
    location = rng.standard_normal(300)[person] - true[rater] + rng.normal(0, 0.3, 600)
    return ratings(rng, location, person, rater), true - true.mean()


def varying_raters(seed, persons=400):
    """Two of ten raters a person, who vary with an SD of 0.7. Also the true traits."""
    rng, person = np.random.default_rng(seed), np.arange(persons).repeat(2)
    trait, severity = 1.2 * rng.standard_normal(persons), rng.normal(0, 0.4, 10)
    rater = np.concatenate([rng.choice(10, 2, replace=False) for _ in range(persons)])
    location = trait[person] - (severity - severity.mean())[rater] + rng.normal(0, 0.7, len(rater))
    return ratings(rng, location, person, rater, items=8), trait


def crossed_panel(seed, backwards=False, bad_day=0.0, persons=60):
    """Five raters score everyone. The last may score backwards, or the first be harsh on day 2."""
    rng, person = np.random.default_rng(seed), np.arange(persons).repeat(5)
    rater, day = np.tile(range(5), persons), rng.integers(3, size=5 * persons)
    location = (
        1.5 * rng.standard_normal(persons)[person] * np.where(backwards & (rater == 4), -1, 1)
    )
    location -= rng.normal(0, 0.3, 5)[rater] + bad_day * (rater == 0) * (day == 2)
    return ratings(rng, location, person, rater, items=3, day=day)


RATER_FAULTS = ("harsh", "noisy", "blunt", "central", "extreme", "backwards", "drifting")


def faulty_raters(seed, planted=True, persons=500):
    """20 raters of about 100 ratings each, over five days. The first have the `RATER_FAULTS`."""
    rng = np.random.default_rng(seed)
    severity = rng.normal(0, 0.35, (20, 1)) * np.ones(5)
    sd, slope, stretch = np.full(20, 0.3), np.ones(20), np.ones(20)
    if planted:
        severity[0], sd[1], slope[2], stretch[3:5] = 2.0, 1.2, 0.4, (1.8, 0.5)
        severity[6] += np.linspace(-0.75, 0.75, 5)
    person = np.arange(persons).repeat(4)
    rater = rng.random((persons, 20)).argsort(1)[:, :4].ravel()
    day = rng.integers(5, size=len(rater))
    location = rng.normal(0, 1.2, persons)[person] - rng.normal(severity[rater, day], sd[rater])
    table = pd.DataFrame({"person": person, "rater": rater, "day": day})
    steps = stretch[rater, None] * np.array([-1.8, -0.6, 0.6, 1.8])
    for item, (alpha, delta) in enumerate([(0.8, -0.4), (1, 0), (1, 0.1), (1.25, 0.3)]):
        odds = alpha * slope[rater, None] * (location[:, None] - delta - steps)
        logits = np.pad(odds.cumsum(1), ((0, 0), (1, 0)))
        score = (logits + rng.gumbel(size=logits.shape)).argmax(1)
        table[f"item{item}"] = np.where((rater == 5) & planted, 4 - score, score)
    return lb.read_responses(table, person="person", rater="rater", rating_time="day")
