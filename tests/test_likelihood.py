"""Densities and gradients against the naive reference."""

from dataclasses import replace

import naive
import numpy as np
import pytest
from cases import item_values, scrambled
from scipy import stats

import lirt_bayes as lb
from lirt_bayes.analysis.integrals import integral
from lirt_bayes.analysis.studies.published import MODELS
from lirt_bayes.design.design import make_design
from lirt_bayes.design.linear import null_basis
from lirt_bayes.design.plan import make_plan
from lirt_bayes.graph.compiled import Density
from lirt_bayes.inference.latents import place_latents
from lirt_bayes.inference.packing import labels_for
from lirt_bayes.inference.prepare import anchored
from lirt_bayes.likelihood import jit
from lirt_bayes.results.values import report

L, G = lb.LongitudinalGPCM, lb.GMFML
UNEQUAL = {"a": range(2), "b": range(4), "c": range(3)}


def small(times=2, categories=UNEQUAL, missing=0.15, persons=7, **keywords):
    covariates = {"x": np.random.default_rng(1).normal(40, 8, 2 * persons)}
    design = lb.new_design(
        {"A": persons, "B": persons},
        list("abc"),
        categories,
        times=times,
        covariates=covariates,
        **keywords,
    )
    return scrambled(design, missing=missing)


def with_tasks(data):
    task = (data.person + data.rater + data.time) % 3
    return replace(data, facet=task[:, None].astype(np.int32), facets={"task": ["x", "y", "z"]})


def with_ages(data):
    return replace(data, ages=np.cumsum(np.random.default_rng(2).uniform(1, 9, data.seen.shape), 1))


def reference_at(density, x):
    design = density.plan.design
    values = report(design, density.reported(x))
    table = labels_for(design, values).assign(estimate=np.concatenate(list(values.values())))
    return naive.Model(design.spec, design.data, table), values


def assert_gradient(density, reference, x, rng):
    """Along one random direction in each block."""
    value, gradient = density(x)
    assert value == pytest.approx(reference(x), rel=1e-9)
    for part in density.plan.slices.values():
        if part.stop > part.start:
            step = np.zeros(len(x))
            step[part] = 1e-5 * rng.standard_normal(part.stop - part.start)
            slope = (reference(x + step) - reference(x - step)) / 2
            assert gradient @ step == pytest.approx(slope, rel=1e-5, abs=1e-13 * abs(value) + 1e-10)


INTEGRATED = {
    "one occasion": (L(), small(1)),
    "within-occasion dependence": (L(dependence={"b": "c"}), small(1)),
    "every split": (L(drift=["a"], dependence=["b"], dif={"a": "group"}), small()),
    "dependence on another item, with drift": (L(drift=["b"], dependence={"b": "c"}), small()),
    "shared steps, mixed slopes": (
        L(steps="shared", discrimination=["a"], drift=["c"]),
        small(categories=4),
    ),
    "covariates and group SDs": (L(group="group", group_sd=True, regression="x"), small()),
    "three waves": (
        L(
            correlation="markov",
            drift={"a": 3},
            group="group",
            shared_baseline=True,
            regression="x",
        ),
        small(3, persons=4),
    ),
    "known items": (
        L(known={"threshold": {"b": [-1, 0, 1]}, "discrimination": {"b": 1.3}}),
        small(),
    ),
    "facets": (G(severity="fixed", group="group"), with_tasks(small(1, raters=3))),
}


@pytest.mark.parametrize("name", INTEGRATED)
def test_marginal_likelihood_and_gradient(name):
    spec, data = INTEGRATED[name]
    plan = make_plan(make_design(spec, data), integrated=True).updated(grid=np.linspace(-9, 9, 160))
    rng, density = np.random.default_rng(0), Density(plan, prior=False)
    x, nodes = 0.25 * rng.standard_normal(density.size), 57 if data.n_times == 3 else 81
    x[plan.slices["correlation"]] += 0.8
    assert_gradient(density, lambda x: reference_at(density, x)[0].marginal(nodes).sum(), x, rng)
    model, values = reference_at(density, x)
    pointwise = integral(plan.design, {k: v[None] for k, v in values.items()}).log_likelihood()
    assert pointwise[0] == pytest.approx(model.marginal(nodes), abs=2e-3)


def test_covariates_with_a_correlation_near_one():
    plan = make_plan(make_design(L(regression="x"), small(persons=3)), integrated=True)
    fine, coarse = (Density(plan.updated(grid=np.linspace(-8, 8, n)), False) for n in (800, 48))
    x = 0.5 * np.random.default_rng(0).standard_normal(fine.size)
    x[plan.slices["correlation"]] = 8
    expected = reference_at(fine, x)[0].marginal(641).sum()
    assert fine(x)[0] == pytest.approx(expected, abs=1e-5)
    # A grid that cannot resolve the step between the occasions gives the limit, and no false peak.
    for logit in (8, 12, 30):
        x[plan.slices["correlation"]] = logit
        assert coarse(x)[0] == pytest.approx(expected, abs=0.01)


def test_covariates_that_explain_nearly_everything():
    plan = make_plan(make_design(L(regression="x"), small(persons=3)), integrated=True)
    rng, density = (
        np.random.default_rng(0),
        Density(plan.updated(grid=np.linspace(-9, 9, 96)), False),
    )
    x = 0.5 * rng.standard_normal(density.size)
    x[plan.slices["sd"]], x[plan.slices["coefficient"]] = np.log(0.01), 1
    assert np.abs(density.outputs(x)["shift"]).max() > 200
    assert_gradient(density, lambda x: reference_at(density, x)[0].marginal(81).sum(), x, rng)


PANEL = small(4, 5, raters=3, raters_per_person=2, persons=4, missing=0.08)
SAMPLED = {name: (spec, PANEL) for name, spec in MODELS.items()} | {
    "splits and facets": (
        G(drift=["a"], dependence=["b"], dif={"a": "group"}, regression="x"),
        with_tasks(small([0, 1, 5], raters=3, persons=4)),
    ),
    "departures and SDs by cell": (G(group="group", regression="x", least_for_sd=2), PANEL),
    "cohorts": (G(group="group", regression="x", least_for_sd=2), with_ages(PANEL)),
    "own ages": (G(growth=2, random_effects=["linear"]), with_ages(small(4, persons=4, missing=0))),
    "three random terms": (
        G(growth=2, ar=0, random_effects=["intercept", "linear", "quadratic"]),
        small(4, persons=4, missing=0),
    ),
    "unstructured": (L(group="group", group_sd=True), small(4, persons=4, missing=0.05)),
}


@pytest.mark.parametrize(
    ("name", "extreme"), [(name, False) for name in SAMPLED] + [(name, True) for name in MODELS]
)
def test_joint_density_and_gradient(name, extreme):
    plan, rng = make_plan(make_design(*SAMPLED[name]), integrated=False), np.random.default_rng(0)
    size, design = plan.n_parameters, plan.design
    x = plan.start + 0.3 * rng.standard_normal(len(plan.start))
    x[plan.slices["correlation"]] = np.abs(x[plan.slices["correlation"]])
    plan = anchored(plan, Density(plan).outputs(x), rng, steps=2)
    if extreme:
        x[plan.slices["slope"]] = design.items.slope_map.T @ np.log([0.05, 10, 2])
        x[plan.slices["trait"]] = 400 * rng.standard_normal(design.data.seen.size)
    density = Density(plan, prior=False)

    def reference(x):
        # Latent variables are affine in the raw ones, so unit steps give the Jacobian exactly.
        outputs = density.outputs(x)
        states = [
            place_latents(plan, outputs, raw, pointwise=False)
            for raw in x[size:] + np.eye(len(x) - size + 1, len(x) - size, -1)
        ]
        latent = np.array(
            [
                np.append(s.trait, s.location[: len(s.location) * design.raters.random])
                for s in states
            ]
        )
        trait, location = states[0].trait.reshape(design.data.seen.shape), states[0].location
        if extreme:
            assert location.min() < -30 and location.max() > 30
            assert outputs["alpha"][:2] == pytest.approx([0.05, 10], rel=1e-3)
        density_there = reference_at(density, x)[0].joint(
            trait - outputs["origin"], location - outputs["origin"]
        )
        return density_there + np.linalg.slogdet(latent[1:] - latent[0])[1]

    assert_gradient(density, reference, x, rng)


@pytest.mark.parametrize("name", ["M4", "own ages", "unstructured", "splits and facets"])
def test_reported_values_imply_the_reference_moments(name):
    plan = make_plan(make_design(*SAMPLED[name]), integrated=False)
    x = np.abs(plan.start + 0.3 * np.random.default_rng(0).standard_normal(len(plan.start)))
    (model, values), design = reference_at(Density(plan), x), plan.design
    implied = integral(design, {k: v[None] for k, v in values.items()}).implied
    for n in (0, design.data.n_persons - 1):
        (mean, covariance) = model.normal(n)
        factor = implied.factor(values)[design.covariance.kind[n]]
        assert implied.mean(values)[design.means.population[n]] == pytest.approx(mean)
        assert factor @ factor.T == pytest.approx(covariance)


def test_default_priors_are_as_documented():
    plan = make_plan(make_design(L(), small(missing=0)), integrated=True)
    x = 0.3 * np.random.default_rng(0).standard_normal(len(plan.start))
    found = report(plan.design, Density(plan).reported(x))
    alpha, (mean,), (sd,), (rho,) = (
        found[name] for name in ("discrimination", "mean", "sd", "correlation")
    )
    width = np.repeat(np.sqrt(0.1 + 4 / alpha**2), [1, 3, 2])
    prior = (
        stats.lognorm.logpdf(alpha, 1, scale=np.exp(0.5)).sum()
        + stats.norm.logpdf(found["threshold"], mean / 2, 5 * width).sum()
    )
    prior += stats.norm.logpdf(mean, 0, 5) + stats.lognorm.logpdf(sd, 0.7) + np.log(0.5)
    jacobian = np.log(alpha).sum() + np.log(width).sum() + np.log(sd) + np.log((1 - rho**2) / 2)
    assert Density(plan)(x)[0] - Density(plan, prior=False)(x)[0] == pytest.approx(prior + jacobian)


@pytest.mark.parametrize(
    ("items", "slope", "rho", "mean"), [(40, 4.0, 0.98, 0.3), (25, 3.0, 0.9, 3.0)]
)
def test_default_grid_is_right_for_long_steep_tests(items, slope, rho, mean):
    design = lb.new_design(100, items, 3, times=2)
    wide = {
        name: [d - 0.3, d + 0.3]
        for name, d in zip(design.items, np.linspace(-1.2, 1.2 + mean, items), strict=True)
    }
    data = lb.simulate(
        L(),
        design,
        item_values(design, slope, threshold=wide, mean=mean, sd=1.2, correlation=rho),
        seed=1,
    )
    fit = lb.mml(L(discrimination="common", steps="shared"), data)
    assert fit.log_likelihood == pytest.approx(
        naive.Model(fit.spec, data, fit.parameters()).marginal(401).sum(), abs=0.005
    )


def test_vector_exp_and_log_match_the_library():
    both = jit.kernel(lambda x: (jit.exp(x), jit.log(np.exp(x))))
    for x in np.append(np.linspace(-690, 690, 301), np.linspace(-1, 1, 101)):
        assert both(x)[0] == pytest.approx(np.exp(x), rel=2e-13)
        assert both(x)[1] == pytest.approx(x, abs=3e-13)


@pytest.mark.parametrize("size", [1, 2, 9, 300])
def test_null_basis_is_orthonormal_and_complete(size):
    constraints = np.random.default_rng(size).integers(2, size=(3, size)).astype(float)
    basis = null_basis(constraints).toarray()
    assert basis.shape[1] == size - np.linalg.matrix_rank(constraints)
    assert np.allclose(constraints @ basis, 0) and np.allclose(
        basis.T @ basis, np.eye(basis.shape[1])
    )
