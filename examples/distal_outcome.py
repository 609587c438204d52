"""Regress a later outcome on each person's change, measured with error. The data are simulated.

python examples/distal_outcome.py [PERSONS] [FOLDER]
"""

import sys

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit

import lirt_bayes as lb

persons = int(sys.argv[1]) if len(sys.argv) > 1 else 400
out = sys.argv[2] if len(sys.argv) > 2 else "out/outcome"

rng = np.random.default_rng(1)
theta = rng.multivariate_normal([0, 0.5], [[1, 0.6], [0.6, 1]], persons)
answers = rng.random((persons, 2, 12)) < expit(1.6 * (theta[..., None] - np.linspace(-1, 1.5, 12)))
outcome = 0.8 * (theta[:, 1] - theta[:, 0]) + rng.normal(0, 0.5, persons)
table = pd.DataFrame(answers.reshape(-1, 12).astype(int)).add_prefix("q")
table = table.assign(person=np.repeat(range(persons), 2), wave=np.tile([1, 2], persons))
data = lb.read_responses(
    table, person="person", time="wave", items=list(table)[:12], categories=[0, 1]
)

spec = lb.LongitudinalGPCM()
with lb.build(spec, data, integrate=False) as model:
    # The rows of theta are the persons in the order of model.coords["person"].
    gain = model["theta"][:, -1] - model["theta"][:, 0]
    expected = pm.Normal("a") + pm.Normal("b") * gain
    pm.Normal("outcome", expected, pm.HalfNormal("s"), observed=outcome, dims="person")

fit = lb.sample(spec, data, model=model, seed=1)
print("True values: a = 0, b = 0.8, s = 0.5")
print(fit.table("extension").round(2))
print(lb.write_report(fit, f"{out}/report.html", overwrite=True))
