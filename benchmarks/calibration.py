"""Simulation-based calibration (Talts et al. 2018) of small models of both families.

    python benchmarks/calibration.py [REPLICATIONS] [MODEL ...]

Values are drawn from the priors here, apart from the package's graphs. If the posteriors are
right, each true value's rank among its posterior draws is uniform.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

import lirt_bayes as lb
from lirt_bayes.analysis.comparing.screen import adjusted
from lirt_bayes.analysis.studies.simulate import simulation_setup
from lirt_bayes.model.drawing import draw_responses
from lirt_bayes.model.effects import NARROW, WIDE

KEPT, BINS = 99, 10
SHARED = {"threshold": "normal(0, 1)", "sd": "lognormal(0, 0.3)"}


def longitudinal(rng):
    priors = {
        "discrimination": "lognormal(0.3, 0.3)",
        "mean": "normal(0, 0.5)",
        "correlation": "beta(4, 2)",
    }
    values = {
        "discrimination": rng.lognormal(0.3, 0.3, 5),
        "threshold": rng.normal(0, 1, 10),
        "mean": rng.normal(0, 0.5),
        "sd": rng.lognormal(0, 0.3),
        "correlation": 2 * rng.beta(4, 2) - 1,
    }
    return (
        lb.LongitudinalGPCM(drift=["item1"], priors=SHARED | priors),
        lb.new_design(80, 4, 3, times=2),
        values,
    )


def gmfml(rng):
    priors = {
        "discrimination": "lognormal(0, 0.3)",
        "growth": "normal(0, 0.5)",
        "ar": "beta(4, 3)",
        "severity_spread": "half_normal(0.5)",
        "log_sd_mean": "normal(-0.5, 0.3)",
        "log_sd_spread": "half_normal(0.3)",
    }
    log_slopes = rng.normal(0, 0.3, 3)
    values = {
        "discrimination": np.exp(log_slopes - log_slopes.mean()),
        "threshold": rng.normal(0, 1, 6),
        "growth": [0, rng.normal(0, 0.5)],
        "sd": rng.lognormal(0, 0.3),
        "ar": 2 * rng.beta(4, 3) - 1,
        "severity_spread": abs(rng.normal(0, 0.5)),
        "log_sd_mean": rng.normal(-0.5, 0.3),
        "log_sd_spread": abs(rng.normal(0, 0.3)),
    }
    outliers = NARROW * rng.standard_cauchy(100)
    outliers = outliers[rng.random(100) < np.exp(-0.5 * (outliers / WIDE) ** 2)][:4]
    values["severity"] = rng.normal(outliers, values["severity_spread"])
    design = lb.new_design(40, 3, 3, times=3, raters=4, raters_per_person=2)
    return lb.GMFML(priors=SHARED | priors), design, values


def lasting(rng):
    spec, design, values = longitudinal(rng)
    priors = spec.priors | {"random_sd": "half_normal(0.7)"}
    values |= {"random_sd": abs(rng.normal(0, 0.7, 4))}
    values |= {"discrimination": values["discrimination"][:4], "threshold": values["threshold"][:8]}
    return spec.replace(drift=[], random_effects=["person:item"], priors=priors), design, values


def tasks_and_sites(rng):
    priors = {"discrimination": "lognormal(0, 0.3)", "random_sd": "half_normal(0.7)"}
    log_slopes, task = rng.normal(0, 0.3, 3), rng.normal(0, 0.5, 2)
    values = {
        "discrimination": np.exp(log_slopes - log_slopes.mean()),
        "threshold": rng.normal(0, 1, 6),
        "growth": 0,
        "sd": rng.lognormal(0, 0.3),
        "facet": task - task.mean(),
        "random_sd": abs(rng.normal(0, 0.7, 2)),
    }
    table = lb.new_design(60, 3, 3, times=2).to_frame().rename(columns={"time": "task"})
    design = lb.read_responses(
        table.assign(site=table.person % 10),
        person="person",
        item="item",
        score="score",
        facets="task",
        covariates="site",
        categories=range(3),
    )
    priors |= SHARED | {"facet": "normal(0, 0.5)"}
    return lb.GMFML(random_effects=["person:task", "site"], priors=priors), design, values


def graded_traits(rng):
    priors = {
        "discrimination": "lognormal(0.3, 0.3)",
        "threshold_gap": "lognormal(0.3, 0.3)",
        "mean": "normal(0, 0.5)",
        "correlation": "beta(4, 3)",
    }
    slopes, middle = rng.lognormal(0.3, 0.3, 6), rng.normal(0, 1, 6)
    gaps = rng.lognormal(0.3, 0.3, (6, 2)) / slopes[:, None]
    # Each correlation follows from its partial one, given the positions between.
    matrix, pairs = np.eye(4), [(a, b) for a in range(4) for b in reversed(range(a))]
    for a, b in pairs:
        between = slice(b + 1, a)
        ends = matrix[[a, b], between]
        shared = ends @ np.linalg.solve(matrix[between, between], ends.T)
        rest = np.sqrt((1 - shared[0, 0]) * (1 - shared[1, 1]))
        matrix[a, b] = matrix[b, a] = shared[0, 1] + (2 * rng.beta(4, 3) - 1) * rest
    values = {
        "discrimination": slopes,
        "threshold": np.column_stack([middle - gaps[:, 0], middle, middle + gaps[:, 1]]).ravel(),
        "mean": rng.normal(0, 0.5, 2),
        "sd": rng.lognormal(0, 0.3, 2),
        "correlation": [matrix[pair] for pair in pairs],
    }
    design = lb.new_design(60, 6, 4, times=2)
    traits = {"first": design.items[:3], "second": design.items[3:]}
    return (
        lb.LongitudinalGPCM(item_type="graded", traits=traits, priors=SHARED | priors),
        design,
        values,
    )


def rater_styles(rng):
    """Random severity with drift, slopes, stretches and a regression, all at once."""
    widths = {"severity": 0.5, "rater_slope": 0.3, "rater_stretch": 0.3, "log_sd": 0.3}
    walks = {"drift_sd": rng.lognormal(-1, 0.5, 6), "shared_drift_sd": rng.lognormal(-1, 0.5)}
    effects = ("rater_regression", "rater_slope_regression", "rater_stretch_regression")
    priors = SHARED | {"discrimination": "lognormal(0, 0.3)", "log_sd_mean": "normal(-0.5, 0.3)"}
    priors |= {f"{name}_spread": f"half_normal({width})" for name, width in widths.items()}
    priors |= dict.fromkeys(walks, "lognormal(-1, 0.5)") | dict.fromkeys(effects, "normal(0, 0.3)")
    log_slopes = rng.normal(0, 0.3, 3)
    values = {
        "discrimination": np.exp(log_slopes - log_slopes.mean()),
        "threshold": rng.normal(0, 1, 6),
        "growth": 0,
        "sd": rng.lognormal(0, 0.3),
        "log_sd_mean": rng.normal(-0.5, 0.3),
    }
    values |= {f"{name}_spread": abs(rng.normal(0, width)) for name, width in widths.items()}
    values |= walks | {name: rng.normal(0, 0.3) for name in effects}
    design = lb.new_design(50, 3, 3, raters=6, raters_per_person=3, rating_times=3)
    design = replace(design, rater_covariates=pd.DataFrame({"trained": [0.0, 1.0] * 3}))
    keys = {"rater_slope": True, "rater_regression": "trained", "heavy_tails": False}
    return lb.GMFML(**keys, priors=priors), design, values


def ranks(family, seed):
    rng = np.random.default_rng(seed)
    spec, design, given = family(rng)
    layout, truth = simulation_setup(spec, design, given, rng)
    data, trait = draw_responses(layout, truth, rng)
    fit = lb.sample(layout.spec, data, seed=seed, draws=300, progress=False)
    found = {}
    for name, draws in fit.draws(KEPT).items():
        below = (draws < (truth | {k: v for k, v in given.items() if k not in truth})[name]).sum(0)
        found |= {f"{name}[{i}]": rank for i, rank in enumerate(below)}
    trait = trait.ravel() + layout.terms.in_trait(truth)
    # Traits too, which tests the scoring.
    values = lb.plausible_values(fit, count=KEPT, seed=seed).filter(like="pv").to_numpy()
    found |= {f"trait[{i}]": (values[i] < trait[i]).sum() for i in range(2)}
    return found


def main(replications=200, *names):
    models = longitudinal, gmfml, lasting, tasks_and_sites, graded_traits, rater_styles
    for family in (one for one in models if one.__name__ in names or not names):
        table = pd.DataFrame([ranks(family, seed) for seed in range(int(replications))])
        p = table.apply(
            lambda column: (
                stats.chisquare(np.bincount(column * BINS // (KEPT + 1), minlength=BINS)).pvalue
            )
        )
        pooled = np.bincount(table.to_numpy().ravel() * BINS // (KEPT + 1)) / table.size
        print(
            f"{family.__name__}: {replications} replications, {len(p)} quantities; smallest p "
            f"{p.min():.3f} ({p.idxmin()}), {adjusted(p, 'holm').min():.2f} after Holm; "
            f"{(p < 0.05).sum()} below 0.05\n  share of ranks by tenth: {pooled.round(3)}",
            flush=True,
        )


if __name__ == "__main__":
    import warnings

    # Every fit counts, converged or not: leaving some out would itself distort the ranks.
    warnings.simplefilter("ignore", lb.ConvergenceWarning)
    main(*sys.argv[1:])
