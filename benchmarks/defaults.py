"""Coverage under default settings, and the checks' power, on data that break an assumption.

python benchmarks/defaults.py [waves] [growth] [raters] [real]
"""

import sys
import warnings
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
from common import DATA, ROOT, sections

import lirt_bayes as lb
from lirt_bayes.analysis.scoring.groups import mean_change

sys.path.append(str(ROOT / "tests"))
import faults

L, G = lb.LongitudinalGPCM, lb.GMFML
SEEDS = range(40)
warnings.simplefilter("ignore", lb.ConvergenceWarning)


def mml(spec, data, seed=None):
    return lb.mml(spec, data, progress=False)


def nuts(spec, data, seed):
    return lb.sample(spec, data, seed=seed, progress=False)


def briefly(spec, data, seed):
    """Enough for the checks, which use 64 draws."""
    return lb.sample(spec, data, seed=seed, draws=300, progress=False)


def fits(method, spec, make):
    return [method(spec, make(seed), seed) for seed in SEEDS]


def coverage(name, found, row, truth, prefix=""):
    rows = pd.DataFrame([row(fit) for fit in found])
    covered = (rows[f"{prefix}lower"].to_numpy() <= truth) & (truth <= rows[f"{prefix}upper"])
    print(
        f"{name}: truth {np.mean(truth):.3f}, mean {rows[prefix[:-1] or 'estimate'].mean():.3f}, "
        f"covered {covered.sum()} of {len(rows)}; {sum(fit.converged for fit in found)} converged, "
        f"{sum(fit.info.get('runs', 1) == 1 for fit in found)} in one run",
        flush=True,
    )


def findings(fit):
    found = lb.check_data(fit.data).warnings + lb.checks(fit).findings()
    return found + (lb.rater_report(fit).findings() if fit.data.raters else [])


def flagged(name, found, words=""):
    """How often a finding has these words: by default, how often there is any."""
    texts = [[text for text in findings(fit) if words in text] for fit in found]
    kinds = Counter(text.split(":")[0] for own in texts for text in own)
    print(f"{name}: flagged in {sum(map(bool, texts))} of {len(texts)}", dict(kinds), flush=True)


def effect(fit):
    return lb.treatment_effect(fit).iloc[0]


def waves():
    trial = L(group="arm")
    for sizes in ((150, 150), (80, 320)):
        found = fits(mml, trial, lambda seed, sizes=sizes: faults.varied_response(seed, *sizes))
        coverage(f"Varied response, {sizes}", found, effect, 0)
    found = fits(mml, L(group="arm", regression="age"), faults.aged_trial)
    coverage("Change with age", found, lambda fit: fit.table("mean").iloc[1], -0.4 / 0.5**0.5)
    coverage("Effect in baseline SDs", found, effect, -0.5, "standardised_")
    for spec in (trial, L(), L(group="sex")):
        screens = [
            lb.screen(
                spec, faults.unequal_spreads(seed), tests=["dif"], dif=["arm"], progress=False
            )
            for seed in SEEDS
        ]
        print(f"False DIF in {sum(s.table.flagged.any() for s in screens)} of {len(SEEDS)}: {spec}")
    one_sd, markov = trial.replace(group_sd=False), L(correlation="markov")
    flagged("Varied response", fits(mml, one_sd, faults.varied_response), "group_sd = true")
    flagged("Unequal spreads", fits(mml, one_sd, faults.unequal_spreads), "group_sd = true")
    shared = trial.replace(shared_baseline=True)
    flagged("Apart at baseline", fits(mml, shared, faults.apart_at_baseline), "shared_baseline")
    flagged("Stable trait", fits(mml, markov, faults.stable_trait), "unstructured")
    flagged("Floor class", fits(mml, L(), faults.floor_class), "on all occasions")
    flagged("Cluster trial", fits(mml, trial, faults.cluster_trial), "same 'site'")
    for spec in (
        markov.replace(group="arm"),
        one_sd.replace(correlation="markov", shared_baseline=True),
    ):
        flagged(
            f"Clean, {spec}",
            [mml(spec, faults.clean_trial(seed)) for seed in range(5 * len(SEEDS))],
        )


def growth():
    trial, line = G(group="arm"), G(group="arm", growth=1, ar=1)
    coverage("Fading effect", fits(nuts, trial, faults.fading_effect), effect, faults.FADING[1])
    coverage("Varied response", fits(nuts, trial, faults.varied_response), effect, 0)
    coverage("Cohorts", fits(nuts, G(), faults.cohorts), lambda fit: mean_change(fit).iloc[0], 0.1)
    flagged("Fading effect", fits(briefly, line, faults.fading_effect), "departures = true")
    for persons in (300, 600):
        found = fits(briefly, G(growth=1), partial(faults.cohorts, persons=persons))
        flagged(f"Cohorts of {persons}", found, "cohort = true")
    flagged("Clean", fits(briefly, line, faults.clean_trial))


def raters():
    for count in (8, 15):
        cases = [faults.harsh_rater(seed, count) for seed in SEEDS]
        found = [nuts(G(), data, seed) for seed, (data, _) in enumerate(cases)]
        truth = np.array([true[-1] for _, true in cases])
        coverage(
            f"Harsh rater, {count} ratings", found, lambda f: f.table("severity").iloc[-1], truth
        )
        flagged("Harsh rater", found, "24 (harsh")
    cases = [faults.varying_raters(seed) for seed in SEEDS]
    found = [nuts(G(), data, seed) for seed, (data, _) in enumerate(cases)]
    for method in ("posterior", "wle", "ml"):
        table = pd.concat(lb.scores(fit, method=method, progress=False) for fit in found)
        table = table.assign(truth=np.concatenate([trait for _, trait in cases])).dropna(
            subset="se"
        )
        print(f"{method} scores cover {table.truth.between(table.lower, table.upper).mean():.3f}")
    flagged("Clean, random severity", found)
    fixed = G(severity="fixed")
    found = fits(mml, fixed, lambda seed: faults.crossed_panel(seed, backwards=True))
    flags = [lb.rater_report(fit).table.flag.tolist() for fit in found]
    print("Backwards rater alone is flagged in", flags.count([""] * 4 + ["backwards"]))
    found = fits(mml, fixed, lambda seed: faults.crossed_panel(seed, bad_day=1.5))
    flagged("Bad day", found, "0 for day 2")
    flagged(
        "Clean, fixed severity",
        [mml(fixed, faults.crossed_panel(seed)) for seed in range(5 * len(SEEDS))],
    )


def real():
    layouts = {
        "uto_osce": {
            "person": "examinee",
            "categories": range(4),
            "rater": "rater",
            "item": "item",
            "score": "score",
        },
        "uto_drift": {
            "person": "ExamineeID",
            "rater": "RaterID",
            "rating_time": "TimeID",
            "items": "Score",
        },
    }
    for name, layout in layouts.items():
        data = lb.read_responses(DATA / f"{name}.csv", **layout)
        found = [nuts(G(), data, seed) for seed in range(10)]
        once = sum(fit.converged and fit.info["runs"] == 1 for fit in found)
        se, reliability = lb.scores(found[0]).sum_score_se.mean(), lb.checks(found[0]).reliability
        print(f"{name}: {once} of 10 in one run; fair-score SE {se:.2f}", reliability, sep="\n")


if __name__ == "__main__":
    sections([waves, growth, raters, real])
