"""Times public functions in whichever release runs it, and prints the seconds as JSON."""

import json
import tempfile
import time

import numpy as np

import lirt_bayes as lb

seconds = {}


def timed(name, function, *arguments, **keywords):
    """The best of three calls, after one that may compile."""
    taken = []
    while len(taken) < 4 and sum(taken[1:]) < 6:
        start = time.perf_counter()
        result = function(*arguments, **keywords)
        taken.append(time.perf_counter() - start)
    seconds[name] = min(taken)
    return result


def simulated(spec, design, **values):
    spread = np.linspace(-1, 1, len(design.items))[:, None] + np.linspace(-1, 1, 4)
    return lb.simulate(
        spec, design, {"discrimination": 1.3, "threshold": spread.tolist()} | values, seed=1
    )


def analyses(name, fit):
    with tempfile.TemporaryDirectory() as folder:
        timed(f"{name}: scores", lb.scores, fit)
        timed(f"{name}: report", lb.write_report, fit, f"{folder}/report.html", overwrite=True)
        timed(f"{name}: save", fit.save, f"{folder}/fit.nc", overwrite=True)
        timed(f"{name}: load and tabulate", lambda: lb.load(folder).parameters())
        timed(f"{name}: load and LOO", lambda: lb.loo(lb.load(folder), max_refits=0))


trial = lb.LongitudinalGPCM(correlation="markov", group="group", group_sd=False)
for size, persons, items, times in (("small trial", 125, 7, 2), ("large trial", 1000, 12, 3)):
    design = lb.new_design({"a": persons, "b": persons}, items, 5, times=times, dropout=0.1)
    data = simulated(trial, design, mean=0.3, sd=1, correlation=0.6)
    timed(f"{size}: mml", lb.mml, trial, data)
    timed(f"{size}: build", lb.build, trial, data)
    analyses(size, timed(f"{size}: sample", lb.sample, trial, data, seed=1, draws=1000))

plain = {"heavy_tails": False} if "heavy_tails" in lb.GMFML.model_fields else {}
rated = lb.GMFML(growth=1, ar=1, severity="random", **plain)
design = lb.new_design(300, 4, 5, times=3, raters=20, raters_per_person=3)
data = simulated(rated, design, growth=0.2, ar=0.5, sd=1, severity_spread=0.5, severity_sd=0.5)
timed("raters: build", lb.build, rated, data)
analyses("raters", timed("raters: sample", lb.sample, rated, data, seed=1, draws=2000))

one = lb.LongitudinalGPCM()
timed("50,000 x 30: mml", lb.mml, one, simulated(one, lb.new_design(50_000, 30, 5)))
print(json.dumps(seconds))
