"""Find the item that drifts, and report how the models compare. The data are simulated.

python examples/model_comparison.py [PERSONS] [FOLDER]
"""

import sys

import lirt_bayes as lb

persons = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
out = sys.argv[2] if len(sys.argv) > 2 else "out/comparison"

thresholds = {"pain": [-1, 0.2], "mood": [-0.5, 0.6], "sleep": [0, 1], "energy": [-0.8, 0.8]}
values = {
    "discrimination": {"pain": 2.0, "mood": 1.4, "sleep": 1.8, "energy": 1.1},
    "threshold": thresholds | {"pain, time 2": [-0.2, 1.0]},
    "mean": -0.3,
    "sd": 1.1,
    "correlation": 0.7,
}
design = lb.new_design(persons, list(thresholds), 3, times=2, dropout=0.15)
data = lb.simulate(lb.LongitudinalGPCM(drift=["pain"]), design, values, seed=1)

stable = lb.LongitudinalGPCM()
screened = lb.screen(stable, data, stepwise=True)
print(screened)

specs = {
    "stable": stable,
    "screened": screened.spec,
    "screened, one slope": screened.spec.replace(discrimination="common"),
}
table = lb.compare({name: lb.sample(spec, data, seed=1) for name, spec in specs.items()})
print(table[["model", "elpd", "se", "elpd_diff", "dse", "weight"]].round(2))
print(lb.write_report(table, f"{out}/report.html", overwrite=True))
