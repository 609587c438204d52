"""Default settings on every model of both papers, and on awkward real data.

    python benchmarks/convergence.py [sleep] [paper2] [real] [anxiety]

The fits are saved under out/convergence.
"""

import warnings

from common import DATA, ROOT, sections, sleep_data
from studies import STUDIES

import lirt_bayes as lb
from lirt_bayes.analysis.studies import published

L, G = lb.LongitudinalGPCM, lb.GMFML


def show(name, spec, data):
    fit = lb.sample(spec, data, seed=1)
    fit.save(ROOT / f"out/convergence/{name}.nc", overwrite=True)
    figures = (
        "R-hat {max_r_hat:.3f}, ESS {min_ess_bulk:.0f}, {divergences} "
        "divergences, {runs} run(s), {seconds[fit]:.0f} s"
    )
    print(
        f"{name}: {'converged' if fit.converged else fit.verdict}; {figures.format(**fit.info)}",
        flush=True,
    )


def sleep():
    for path in sorted(ROOT.glob("models/[a-z]*.toml")):
        model = lb.read_model(path)
        show(path.stem, model.spec, model.read(DATA / "cosdata.csv"))
    for item in published.SLEEP_ITEMS[1:]:
        for kind in ("drift", "dependence"):
            show(f"{kind}_{item}", L(**{kind: [item]}), sleep_data())


def paper2():
    m1 = lb.read_model(ROOT / "models/M1.toml").read(DATA / "m1_simulated.csv")
    m8 = lb.simulate(published.MODELS["M8"], published.m8_design(), published.m8_values(), seed=1)
    for i, (name, spec) in enumerate(published.MODELS.items()):
        show(name, spec, m1 if i < 5 else m8)
    spec = published.MODELS["M1"]
    alike = published.m1_values() | {"severity": 0, "severity_sd": 0.02}
    show("M1_raters_alike", spec, lb.simulate(spec, published.m1_design(), alike, seed=1))


def real():
    """With the keys that may be left unset left so."""
    for name, (spec, read) in STUDIES.items():
        unset = {"growth": None, "ar": None, "severity": None} if spec.family == "gmfml" else {}
        show(name, spec.replace(**unset | ({"growth": 3} if name == "smocc_age" else {})), read())


def anxiety():
    reverse = [
        "calm",
        "secure",
        "at.ease",
        "rested",
        "comfortable",
        "confident",
        "relaxed",
        "content",
        "joyful",
        "pleasant",
    ]
    for study in ("FILM", "FLAT", "VALE"):
        data = lb.read_responses(
            DATA / "sai.csv",
            person=["study", "id"],
            time="time",
            reverse=reverse,
            categories=range(1, 5),
            where={"study": study},
            unidentified="drop",
        )
        show(f"sai_{study}", L(), data)


if __name__ == "__main__":
    warnings.simplefilter("ignore", lb.ConvergenceWarning)
    sections([sleep, paper2, real, anxiety])
