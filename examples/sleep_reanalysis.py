"""Section 5 of Olsbjerg and Christensen (2018), from the authors' file.

    python examples/sleep_reanalysis.py PATH_OR_URL [FOLDER]

The file is cosdata.csv in github.com/KarlBangChristensen/LIRT. Figures are written to the folder.
"""

import sys
from pathlib import Path

import pandas as pd

import lirt_bayes as lb

ITEMS = ["awake", "fallasl", "sleepba", "wokenup"]
table = pd.read_csv(sys.argv[1])
out = Path(sys.argv[2] if len(sys.argv) > 2 else "out/sleep")
out.mkdir(parents=True, exist_ok=True)


def read(times):
    return lb.read_responses(
        table, person="idnr", columns="{item}{time}", items=ITEMS, categories=range(4), times=times
    )


def show(title, result):
    text = (
        result.to_string(index=False, float_format="{:.4f}".format)
        if isinstance(result, pd.DataFrame)
        else result
    )
    print(f"\n== {title}\n{text}")


data = read([1, 2])
show("Table 1: the responses", lb.check_data(data).counts)

for time in (1, 2):
    wave = read([time])
    gpcm, pcm = (
        lb.mml(lb.LongitudinalGPCM(discrimination=kind), wave) for kind in ("free", "common")
    )
    show(f"5.1: the PCM against the GPCM at time {time}", lb.likelihood_ratio_test(pcm, gpcm))
    show(f"Tables 2 and 3, time {time}", gpcm.parameters())
    show("The same, standardised", gpcm.table("standardised"))
    show(
        "The first ten women",
        lb.scores(gpcm, method="ml").head(10)[["idnr", "estimate", "se", "lower", "upper", "flag"]],
    )
    lb.plots.category_curves(gpcm).savefig(out / f"figure2-time{time}.pdf")

stable = lb.mml(lb.LongitudinalGPCM(), data)
show("5.2: the longitudinal model", stable)
show("Appendix: its etas", stable.table("eta"))
lb.plots.category_curves(stable, ["fallasl"]).savefig(out / "figure3.pdf")

others = {
    "5.2.1 dependence": lb.LongitudinalGPCM(dependence=["awake"]),
    "5.3 drift": lb.LongitudinalGPCM(drift=["awake"]),
    "5.4 both": lb.LongitudinalGPCM(dependence=["awake"], drift=["sleepba"]),
}
fits = {"stable": stable} | {name: lb.mml(spec, data) for name, spec in others.items()}
show(
    "5.2.1 to 5.4",
    lb.compare(fits)[
        ["model", "log_likelihood", "n_parameters", "aic", "against", "statistic", "df", "p_value"]
    ],
)
lb.plots.category_curves(fits["5.4 both"], ["awake", "sleepba"]).savefig(
    out / "drift-and-dependence.pdf"
)

# Figures 4 and 5 set a few simulated curves beside the observed one; the envelope sums up 200.
lb.plots.item_means(stable, ["awake"], time=1).savefig(out / "figures4and5.pdf")
show("Beyond the paper: every item's tests", lb.screen(lb.LongitudinalGPCM(), data))

# Most women give the lowest answer to everything. Some may be a class that the items do not reach.
with_class = lb.mml(lb.LongitudinalGPCM(floor_class=True), data)
show("Beyond the paper: a class at the floor", with_class.table("population"))
show("Its test", lb.likelihood_ratio_test(stable, with_class))
show(
    "Dependence of awake, given the class",
    lb.likelihood_ratio_test(
        with_class, lb.mml(with_class.spec.replace(dependence=["awake"]), data)
    ),
)
