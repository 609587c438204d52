"""Seconds for every public function and command, on a small and a large input.

python benchmarks/functions.py
"""

import sys
import tempfile
import warnings
from contextlib import chdir

import pandas as pd
from common import COMMAND, questionnaire, run, timed, write

import lirt_bayes as lb
from lirt_bayes.data.layout import long_layout

# Persons, items and waves; and persons and raters. The first pass pays for imports and compiling.
SIZES = {
    "warm-up": ((60, 5, 2), (30, 5)),
    "small": ((250, 7, 2), (120, 8)),
    "large": ((3000, 12, 3), (800, 50)),
}
PLOTS = (
    "category_curves",
    "information",
    "item_means",
    "wright_map",
    "growth",
    "individual_change",
)


class Stopwatch(dict):
    def __call__(self, function, *arguments, name=None, **keywords):
        name = name or function.__name__
        self[name], result = timed(function, *arguments, **keywords)
        print(f"{name}: {self[name]:.2f}", file=sys.stderr)
        return result


def trial(time, persons, items, waves):
    spec = lb.LongitudinalGPCM(correlation="markov", group="group")
    arms = {"A": persons // 2, "B": persons // 2}
    design = time(lb.new_design, arms, items, 5, times=waves, dropout=0.1, seed=8)
    time(lb.parameter_table, spec, design)
    values = questionnaire(design, 8, mean=0.3, sd=1.1, correlation=0.75)
    data = time(lb.simulate, spec, design, values, seed=8)
    write("data", spec, data)
    time(lb.example, "trial")
    time(lb.read_model, "data.toml")
    time(lb.read_responses, "data.csv", **long_layout(data).keywords())
    time(lb.check_data, data, spec)
    time(lb.build, spec, data)
    time(lb.screen, spec, data)

    maximum, common = time(lb.mml, spec, data), lb.mml(spec.replace(discrimination="common"), data)
    time(lb.likelihood_ratio_test, maximum, common)
    time(lb.invariance, spec, data)
    time(lb.recover, maximum, method="mml", replications=4, name="recover, 4 by MML")
    time(lb.sas_tables, lb.mml(spec, long_read(times=[1, 2])))
    first = data.to_frame().query("time == 1").pivot(index="person", columns="item", values="score")
    names = pd.DataFrame({"name": data.items, "max": 4, "disc_yn": "Y"})
    time(lb.read_sas_names, names, first)

    fit = time(lb.sample, spec, data, seed=1)
    time(fit.save, "fit.nc", name="Fit.save")
    time(lb.load, "fit.nc")
    for function in (
        lb.scores,
        lb.plausible_values,
        lb.treatment_effect,
        lb.group_means,
        lb.group_ranks,
    ):
        time(function, fit)
    for function in (lb.log_likelihood, lb.loo, lb.waic, lb.dic):
        time(function, fit)
    time(lb.kfold, fit, folds=2, name="kfold, 2 folds")
    time(lb.compare, {"a": fit, "b": fit})
    time(lambda: lb.checks(fit).findings(), name="checks, every table")
    time(lambda: [getattr(lb.plots, name)(fit) for name in PLOTS], name="plots, 6 of a trial")
    time(lb.posterior_predictive, fit, draws=100)
    time(lb.write_report, fit, "report.html")
    time(lb.write_report, maximum, "mml.html", name="write_report, MML")


def long_read(**changes):
    model = lb.read_model("data.toml")
    return lb.read_responses("data.csv", **model.layout.keywords() | changes)


def rated(time, persons, raters):
    design = lb.new_design(persons, 4, 5, times=3, raters=raters, raters_per_person=3, seed=8)
    values = questionnaire(design, 8, growth=0, ar=0.5, sd=1, severity_spread=0.5, severity_sd=0.5)
    data = lb.simulate(lb.GMFML(), design, values, seed=8)
    fit = time(lb.sample, lb.GMFML(), data, seed=1, name="sample, raters")
    time(lambda: lb.rater_report(fit).findings(), name="rater_report, every table")
    time(lb.person_report, fit, sum_cut=8)
    time(lb.variance_components, fit)
    time(lb.decision_study, fit, raters=[1, 2, 4])
    again = data.to_frame().query("rater == rater.iloc[0]").assign(rater="new")
    time(lb.new_raters, fit, lb.read_responses(again, **long_layout(data).keywords()))
    time(lb.loo, fit, max_refits=0, name="loo, raters")
    time(lb.write_report, fit, "raters.html", name="write_report, raters")
    fit.save("raters.nc")
    write("rated", fit.spec, data)
    again.to_csv("again.csv", index=False)


def commands():
    inputs = "data.csv --model data.toml"
    lines = {
        "init": "data.csv",
        "check": inputs,
        "fit": f"{inputs} --method mml --no-report --out mml",
        "report": "fit.nc --out report",
        "score": "mml data.csv --out scores.csv",
        "compare": "fit.nc fit.nc --out comparison",
        "screen": f"{inputs} --out screen",
        "raters": "raters.nc again.csv --model rated.toml --out measured.csv",
        "invariance": f"{inputs} --out invariance",
        "example": "trial --out example.csv",
        "simulate": "mml --out new.csv",
        "recover": "mml --method mml --replications 4 --out study",
    }
    return {f"lirt-bayes {k}": run(COMMAND, k, *line.split())[0] for k, line in lines.items()}


def main():
    table = {}
    for size, (waves, raters) in SIZES.items():
        table[size] = time = Stopwatch()
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            trial(time, *waves)
            rated(time, *raters)
            time |= commands() if size != "warm-up" else {}
    print(pd.DataFrame(table).drop(columns="warm-up").round(2).to_string())


if __name__ == "__main__":
    warnings.simplefilter("ignore", lb.ConvergenceWarning)
    main()
