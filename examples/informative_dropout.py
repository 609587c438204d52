"""Allow for drop-out that depends on the trait at the missed visit. The data are simulated.

python examples/informative_dropout.py [PERSONS]
"""

import sys

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit

import lirt_bayes as lb

persons = int(sys.argv[1]) if len(sys.argv) > 1 else 600

rng, visit = np.random.default_rng(1), np.arange(4)
theta = rng.multivariate_normal(0.3 * visit, 0.6 ** np.abs(visit - visit[:, None]), persons)
answers = rng.random((persons, 4, 10)) < expit(1.5 * (theta[..., None] - np.linspace(-1, 1.5, 10)))
leaves = (rng.random(theta.shape) < expit(-2.5 + 1.5 * theta)) & (visit > 0)
table = pd.DataFrame(answers.reshape(-1, 10).astype(int)).add_prefix("q")
table = table.assign(person=np.repeat(range(persons), 4), visit=np.tile(visit, persons))
table = table[~leaves.cumsum(1).astype(bool).ravel()]
data = lb.read_responses(
    table, person="person", time="visit", items=list(table)[:10], categories=[0, 1]
)

spec = lb.GMFML(growth=1, ar=1, discrimination="common")
with lb.build(spec, data, integrate=False) as model:
    # Those seen at one visit may leave before the next, whose trait decides it.
    person, before = np.nonzero(data.seen[:, :-1])
    logit = pm.Normal("a", 0, 3) + pm.Normal("b", 0, 2) * model["theta"][person, before + 1]
    pm.Bernoulli("left", logit_p=logit, observed=~data.seen[person, before + 1])

at_random, fit = lb.sample(spec, data, seed=1), lb.sample(spec, data, model=model, seed=1)
print("With slopes of 1, the true growth is 0.45 a visit, and b is 1.")
print("Missing at random:", at_random.table("growth").round(2), sep="\n")
print("With drop-out:", fit.table("growth").round(2), fit.table("extension").round(2), sep="\n")
