"""Densities and gradients against the naive reference."""

from dataclasses import replace

import naive
import numpy as np
import pytest
from cases import item_values, scrambled

import lirt_bayes as lb
from lirt_bayes.analysis.studies.published import MODELS
from lirt_bayes.backend import jit
from lirt_bayes.model.design import make_design
from lirt_bayes.model.linear import null_basis
from lirt_bayes.model.values import labels_for, reporting
from lirt_bayes.routes.choice import integral
from lirt_bayes.routes.grid.quadrature import Grid
from lirt_bayes.routes.grid.route import GridRoute
from lirt_bayes.routes.guided.guide import place
from lirt_bayes.routes.guided.route import GuidedRoute

L, G = lb.LongitudinalGPCM, lb.GMFML
UNEQUAL = {"a": range(2), "b": range(4), "c": range(3)}


def small(times=2, categories=UNEQUAL, missing=0.15, persons=7, **keywords):
    covariates = {"x": np.random.default_rng(1).normal(40, 8, 2 * persons)}
    covariates["site"] = np.resize(list("pqr"), 2 * persons)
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
    rng = np.random.default_rng(2)
    gaps = rng.uniform(0.9, 1.1, data.seen.shape) * np.resize([3, 7], data.n_times)
    return replace(data, ages=rng.uniform(1, 9, (data.n_persons, 1)) + gaps.cumsum(1))


def reference_at(route, x):
    design, values = route.design, route.reported(x)
    table = labels_for(design, values).assign(estimate=np.concatenate(list(values.values())))
    return naive.Model(design.spec, design.data, table), values


def on_grid(spec, data, nodes, reach=9):
    return GridRoute.of(make_design(spec, data)).on(Grid(nodes, reach))


def assert_gradient(route, reference, x, rng, sharp=False):
    """Along one random direction in each vector of free values."""
    value, gradient = route.log_likelihood(x)
    assert value == pytest.approx(reference(x), rel=1e-9)
    for free in filter(len, route.layout.vectors):
        step = np.zeros(len(x))
        step[route.layout[free]] = 1e-5 * rng.standard_normal(len(free))
        slope = (reference(x + step) - reference(x - step)) / 2
        if sharp:
            # Richardson's extrapolation removes the error that strong curvature leaves.
            slope = (4 * slope - (reference(x + 2 * step) - reference(x - 2 * step)) / 4) / 3
        assert gradient @ step == pytest.approx(slope, rel=1e-5, abs=1e-13 * abs(value) + 1e-10)


def guided_reference(route, x):
    """The naive likelihood at the locations that x stands for, and the raw variables' density."""
    design, (origin, unit) = route.design, reporting(route.design, route.working(x))
    placed = place(route.guide, route.state(x), x[route.layout.n_parameters :], responses=False)
    model, location = reference_at(route, x)[0], unit * (placed.location - origin)
    pairs = zip(model.rows, location[design.parts.of_response], strict=True)
    return placed.log_density.sum() + sum(model.log_probability(*pair) for pair in pairs)


def assert_latent_distribution(route, x):
    """That density is a proper normal one, and gives traits and locations the naive one."""
    design, owner, state = route.design, route.guide.laid.owner, route.state(x)
    (origin, unit), model = reporting(design, route.working(x)), reference_at(route, x)[0]
    for n in range(design.data.n_persons):
        steps = np.eye(len(owner))[owner == n]

        def log_density(raw, n=n):
            rows = raw.reshape(-1, len(owner))
            return place(route.guide, state, rows, False).log_density[:, n].reshape(raw.shape[:-1])

        def latent(raw, n=n):
            placed = place(route.guide, state, raw, False)
            own = placed.location[design.parts.of_response[design.data.person == n]]
            return unit * (np.append(placed.trait.reshape(design.data.seen.shape)[n], own) - origin)

        # The log density is quadratic and the latent variables are affine, so steps are exact.
        at_zero, ahead = log_density(0 * steps[0]), log_density(steps)
        precision = ahead + ahead[:, None] - log_density(steps + steps[:, None]) - at_zero
        centre = np.linalg.solve(precision, (ahead - log_density(-steps)) / 2) @ steps
        peak = np.linalg.slogdet(precision / (2 * np.pi))[1] / 2
        assert log_density(centre) == pytest.approx(peak, abs=1e-8)
        loading = np.array([latent(centre + step) - latent(centre) for step in steps])
        _, mean, covariance = model.locations(n)
        assert latent(centre) == pytest.approx(mean, abs=1e-7)
        assert loading.T @ np.linalg.solve(precision, loading) == pytest.approx(
            covariance, abs=1e-7
        )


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
    "facets": (
        G(severity="fixed", group="group", random_effects=[]),
        with_tasks(small(1, raters=3)),
    ),
}


@pytest.mark.parametrize("name", INTEGRATED)
def test_marginal_likelihood_and_gradient(name):
    route, rng = on_grid(*INTEGRATED[name], 160), np.random.default_rng(0)
    x = 0.25 * rng.standard_normal(route.layout.n_parameters)
    x[route.layout[route.model.trait.partial]] += 0.8
    nodes = 57 if route.design.data.n_times == 3 else 81
    assert_gradient(route, lambda x: reference_at(route, x)[0].marginal(nodes).sum(), x, rng)
    model, values = reference_at(route, x)
    pointwise = integral(route.design, {k: v[None] for k, v in values.items()}).log_likelihood()
    assert pointwise[0] == pytest.approx(model.marginal(nodes), abs=2e-3)


def test_covariates_with_a_correlation_near_one():
    fine, coarse = (on_grid(L(regression="x"), small(persons=3), n, 8) for n in (800, 48))
    x = 0.5 * np.random.default_rng(0).standard_normal(fine.layout.n_parameters)
    correlation = fine.layout[fine.model.trait.partial]
    x[correlation] = 8
    expected = reference_at(fine, x)[0].marginal(641).sum()
    assert fine.log_likelihood(x)[0] == pytest.approx(expected, abs=1e-5)
    # A grid that cannot resolve the step between the occasions gives the limit, and no false peak.
    for logit in (8, 12, 30):
        x[correlation] = logit
        assert coarse.log_likelihood(x)[0] == pytest.approx(expected, abs=0.01)


def test_covariates_that_explain_nearly_everything():
    route, rng = on_grid(L(regression="x"), small(persons=3), 96), np.random.default_rng(0)
    x, trait = 0.5 * rng.standard_normal(route.layout.n_parameters), route.model.trait
    x[route.layout[trait.sd]], x[route.layout[trait.coefficient]] = np.log(0.01), 1
    assert np.abs(route.observation.inputs(route.state(x)).shift).max() > 200
    assert_gradient(route, lambda x: reference_at(route, x)[0].marginal(81).sum(), x, rng)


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
    "person:item": (L(random_effects=["person:item"], drift=["a"]), small(3, persons=4)),
    "testlets and sites": (
        L(testlets={"first": ["a", "b"]}, random_effects=["site", "site:time"]),
        small(persons=4),
    ),
    "person:task": (
        G(random_effects=["person:task", "rater:task"]),
        with_tasks(small(2, raters=4, persons=4)),
    ),
    "crossed with raters": (
        G(random_effects=["intercept", "person:item", "person:rater", "rater:item"], ar=0),
        small(3, raters=2, persons=3),
    ),
}


@pytest.mark.parametrize(
    ("name", "extreme"), [(name, False) for name in SAMPLED] + [(name, True) for name in MODELS]
)
def test_joint_density_and_gradient(name, extreme):
    route, rng = GuidedRoute.of(make_design(*SAMPLED[name])), np.random.default_rng(0)
    design, layout, model = route.design, route.layout, route.model
    x = layout.start + 0.3 * rng.standard_normal(len(layout.start))
    x[layout[model.trait.partial]] = np.abs(x[layout[model.trait.partial]])
    route = route.anchored(x, steps=2)
    if extreme:
        x[layout[model.items.slope]] = design.items.slope_map.T @ np.log([0.05, 10, 2])
        x[layout.n_parameters :] *= 1000
        location = place(route.guide, route.state(x), x[layout.n_parameters :]).location
        assert location.min() < -30 and location.max() > 30
        assert route.state(x).alpha[:2] == pytest.approx([0.05, 10], rel=1e-3)
    else:
        assert_latent_distribution(route, x)
    assert_gradient(route, lambda x: guided_reference(route, x), x, rng, sharp=extreme)


@pytest.mark.parametrize(
    "name", ["M4", "own ages", "unstructured", "splits and facets", "three random terms"]
)
def test_reported_values_imply_the_reference_moments(name):
    route = GuidedRoute.of(make_design(*SAMPLED[name]))
    start, design = route.layout.start, route.design
    x = np.abs(start + 0.3 * np.random.default_rng(0).standard_normal(len(start)))
    model, values = reference_at(route, x)
    for n in (0, design.data.n_persons - 1):
        mean, covariance = model.normal(n)
        factor = design.trait.factor(values)[design.covariance.group[n]]
        assert design.trait.mean(values)[design.means.population[n]] == pytest.approx(mean)
        assert factor @ factor.T == pytest.approx(covariance)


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
