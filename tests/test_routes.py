"""Every route against the naive reference, on models and ragged data that Hypothesis draws."""

from dataclasses import replace

import naive
import numpy as np
import pandas as pd
import pytest
from cases import scrambled
from hypothesis import HealthCheck, Phase, assume, example, given, settings
from hypothesis import strategies as st
from scipy import stats
from test_likelihood import (
    INTEGRATED,
    SAMPLED,
    assert_latent_distribution,
    guided_reference,
    reference_at,
    with_ages,
    with_tasks,
)

import lirt_bayes as lb
from lirt_bayes.model.design import make_design
from lirt_bayes.model.free import Unconstraining
from lirt_bayes.model.values import labels_for
from lirt_bayes.routes.choice import beyond_the_grid, has_mml, marginal_model
from lirt_bayes.routes.grid.quadrature import Grid
from lirt_bayes.routes.grid.route import GridRoute
from lirt_bayes.routes.guided.marginal import ImportanceRoute
from lirt_bayes.routes.guided.route import GuidedRoute
from lirt_bayes.routes.plain.route import PlainRoute

L, G = lb.LongitudinalGPCM, lb.GMFML
# An interpreted graph is ready at once, where compiling each example would take seconds.
INTERPRETED = "FAST_COMPILE"


def examples(count):
    return settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.explicit, Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


@st.composite
def studies(draw, on_grid=False):
    def one_of(*options):
        return draw(st.sampled_from(options))

    growth = one_of(False, True)
    times = one_of(1, 2, 3) if on_grid else one_of(4, 3, 2, 1)
    raters, steps = one_of(3, 0, 2) * growth, one_of("item", "shared")
    sizes = [one_of(3, 2, 4, 8) for _ in "abc"] if steps == "item" else [one_of(3, 2, 5)] * 3
    seed = draw(st.integers(0, 99))
    covariates = {"x": np.random.default_rng(seed).normal(40, 8, 10), "site": list("pqrpqrpqrp")}
    categories = dict(zip("abc", map(range, sizes), strict=True))
    design = lb.new_design(
        {"A": 5, "B": 5},
        list("abc"),
        categories,
        times=[0, 2, 3, 7][:times],
        raters=raters,
        covariates=covariates,
    )
    data = scrambled(design, seed, missing=one_of(0.15, 0.3, 0))
    assume(data.seen.any(1).all() and data.seen.any(0).all())

    keys = {"steps": steps, "discrimination": one_of("free", "common", ["a"])}
    keys |= one_of(
        {}, {"group": "group"}, {"group": "group", "group_sd": True}, {"dif": {"a": "group"}}
    )
    keys |= one_of({}, {"regression": "x"})
    keys |= one_of(
        {}, {"dependence": {"b": "c"}}, *[{"drift": ["a"]}, {"dependence": ["b"]}] * (times > 1)
    )
    if growth:
        data = with_tasks(data) if one_of(False, True) else data
        data = with_ages(data) if times > 1 and not on_grid and one_of(False, False, True) else data
        keys |= one_of({}, {"growth": min(times - 1, 2)}, {"growth": 0})
        keys |= one_of({}, {"ar": 0}, {"ar": 1 if on_grid else 2}) if times > 2 else {}
        keys |= one_of({}, {"reference_item": "c"})
        if times == 4:
            keys |= one_of(
                {}, {"random_effects": ["intercept"]}, {"random_effects": ["intercept", "linear"]}
            )
            keys["heteroskedastic"] = "group" in keys and "random_effects" in keys
        if raters:
            keys["severity"] = "fixed" if on_grid else one_of("random", "fixed")
            keys |= {
                "heavy_tails": one_of(True, False),
                "severity_by_time": one_of(False, times > 1),
            }
    else:
        keys["correlation"] = "markov" if on_grid else one_of("unstructured", "markov")
        keys["shared_baseline"] = "group" in keys and one_of(False, True)
    terms = [[], ["person:item"], ["site"], ["person:item", "site:time"]]
    terms += [["rater:item"], ["person:rater"]] * bool(raters) + [["person:task"]] * bool(
        data.facets
    )
    keys["random_effects"] = keys.get("random_effects", []) + ([] if on_grid else one_of(*terms))
    keys |= {} if on_grid else one_of({}, {}, {"testlets": {"pair": ["b", "c"]}})
    try:
        return make_design((G if growth else L)(**keys), data)
    except lb.InputError:
        assume(False)


def somewhere(route):
    start = route.layout.start
    return start + 0.3 * np.random.default_rng(len(start)).standard_normal(len(start))


def reference_prior(route, x):
    """The naive prior, times the volume that a unit cube of x takes among what it is a prior of."""

    design, x = route.design, x[: route.layout.n_parameters]
    labels = labels_for(design, route.reported(x))

    def prior(x):
        table = labels.assign(estimate=np.concatenate(list(route.reported(x).values())))
        return naive.Prior(naive.Model(design.spec, design.data, table), route.working(x).drawn)

    here = prior(x)
    jacobian = np.array(
        [np.subtract(prior(x + h).point, here.point) for h in 1e-7 * np.eye(len(x))]
    )
    return here.log_density + np.linalg.slogdet(1e14 * jacobian @ jacobian.T)[1] / 2


def pymc_point(route, model, x):
    vectors = [free for free in route.layout.vectors if len(free)]
    return {
        model.rvs_to_values[model[free.variable]].name: x[route.layout[free]] for free in vectors
    }


def assert_own_gradient(density, x):
    step = 1e-6 * np.random.default_rng(0).standard_normal(len(x))
    slope = (density(x + step)[0] - density(x - step)[0]) / 2
    assert density(x)[1] @ step == pytest.approx(slope, rel=1e-5, abs=1e-10)


@examples(12)
@given(studies(on_grid=True))
def test_the_grid(design):
    assert not beyond_the_grid(design)
    route = GridRoute.of(design).on(Grid(200, 9))
    x = somewhere(route)
    expected = reference_at(route, x)[0].marginal(61 if design.data.n_times == 3 else 121)
    assert route.by_person(x) == pytest.approx(expected, abs=1e-5)
    assert_own_gradient(route.density(), x)
    # Raters come this way only by MML, which has no priors.
    priors = not (design.data.raters or design.data.facets)
    total = expected.sum() + (reference_prior(route, x) if priors else 0)
    assert route.density(priors)(x)[0] == pytest.approx(total, abs=1e-4)
    model = marginal_model(route, priors)
    found = model.compile_logp(jacobian=priors, mode=INTERPRETED)(pymc_point(route, model, x))
    assert found == pytest.approx(total, abs=1e-4)


@examples(5)
@given(studies())
@example(make_design(*SAMPLED["M11"]))
@example(make_design(*SAMPLED["testlets and sites"]))
def test_the_guided_and_the_plain_route(design):
    assert_guided_and_plain(design)


@pytest.mark.slow
@examples(30)
@given(studies())
@example(make_design(*SAMPLED["three random terms"]))
@example(make_design(*SAMPLED["crossed with raters"]))
def test_those_routes_on_many_more_models(design):
    assert_guided_and_plain(design)


def assert_guided_and_plain(design):
    guided, plain = GuidedRoute.of(design), PlainRoute.of(design)
    x = somewhere(guided)
    guided, x = guided.anchored(x, steps=2)._informed(x)
    prior, joint = reference_prior(guided, x), guided_reference(guided, x)
    assert guided.density()(x)[0] == pytest.approx(prior + joint, abs=1e-5)
    assert guided.by_person(x).sum() == pytest.approx(joint, abs=1e-7)
    assert_own_gradient(guided.density(), x)
    assert_latent_distribution(guided, x)

    # The plain route has the same parameters, in coordinates of its own.
    y, model, data = np.empty(plain.layout.n_parameters), plain.own, design.data
    plain.model.build(Unconstraining(plain.layout, y, guided.working(x).drawn))
    reference, point = reference_at(guided, x)[0], pymc_point(plain, model, y)
    logits = model["responses"].owner.op.dist_params(model["responses"].owner)[0]
    shown = model.compile_fn(
        model.replace_rvs_by_values([model["theta"], logits]),
        inputs=model.value_vars,
        on_unused_input="ignore",
        mode=INTERPRETED,
    )
    versions = list(map(reference.version, reference.rows))
    slope = np.array([reference.get("discrimination", **version) for version in versions])
    first = np.array([reference.get("threshold", step=1, **version) for version in versions])

    def latent(raw):
        """The traits, and the locations that the responses' odds show."""
        theta, chance = shown(point | raw)
        return np.append(theta, first + np.log(chance[:, 1] / chance[:, 0]) / slope)

    zeros = {own.name: np.zeros(own.type.shape) for own in plain.latent_variables}
    centre, lanes = latent(zeros), []
    # One variable of each person at a time, since the persons are independent.
    for name, zero in zeros.items():
        owner = plain.owners(model)[name].repeat(zero.size // len(zero))
        turn = pd.Series(owner).groupby(owner).cumcount().to_numpy().reshape(zero.shape)
        lanes += [latent(zeros | {name: 1.0 * (turn == k)}) - centre for k in np.unique(turn)]
    person = np.append(np.arange(data.seen.size) // data.n_times, data.person)
    for n in range(data.n_persons):
        _, mean, covariance = reference.locations(n)
        for t, time in enumerate(data.times):
            row = dict(data.covariates.iloc[n], time=time)
            mean[t] += reference.shared(row, lambda term: term.startswith("site"))
        own = np.array(lanes)[:, person == n]
        assert centre[person == n] == pytest.approx(mean, abs=1e-7)
        assert own.T @ own == pytest.approx(covariance, abs=1e-7)

    rng = np.random.default_rng(1)
    raw = {name: rng.standard_normal(zero.shape) for name, zero in zeros.items()}
    pairs = zip(reference.rows, latent(raw)[data.seen.size :], strict=True)
    total = sum(reference.log_probability(*pair) for pair in pairs)
    total += sum(stats.norm.logpdf(z).sum() for z in raw.values())
    found = model.compile_logp(mode=INTERPRETED)(point | raw)
    assert found == pytest.approx(total + reference_prior(plain, y), abs=1e-5)


@examples(12)
@given(studies())
@example(make_design(*SAMPLED["M11"]))
def test_importance_sampling(design):
    assume(has_mml(design))
    route = replace(ImportanceRoute.of(design), count=4096)
    x = somewhere(route)
    route, model = route.anchored(x, 8), reference_at(route, x)[0]
    expected = [model.by_brute_force(n) for n in range(0, design.data.n_persons, 3)]
    # Plain draws are the less accurate, by far.
    assert route.by_person(x)[::3] == pytest.approx(expected, abs=0.03)
    few = replace(route, count=8)
    assert few.log_likelihood(x)[0] == pytest.approx(few.by_person(x).sum())
    assert_own_gradient(few.objective(), x)


@pytest.mark.parametrize("kind", [GridRoute, GuidedRoute, ImportanceRoute, PlainRoute])
def test_weights_count_persons_and_scores_add_up_to_the_gradient(kind):
    import pytensor

    spec, data = INTEGRATED["three waves"] if kind is GridRoute else SAMPLED["M2"]
    route, rng = kind.of(make_design(spec, data)), np.random.default_rng(0)
    x, size = somewhere(route), route.layout.n_parameters
    if kind is PlainRoute:
        x = np.append(x, rng.standard_normal(data.seen.size + len(data.rating_start)))
    weights = rng.uniform(-1, 3, data.n_persons)
    with pytensor.config.change_flags(mode=INTERPRETED):
        by_person, scores = route.by_person(x), route.scores(x)
        value, gradient = route.weighted(weights).log_likelihood(x)
    assert value == pytest.approx(weights @ by_person)
    assert gradient[:size] == pytest.approx(weights @ scores, abs=1e-6)
    assert np.linalg.matrix_rank(scores) == min(scores.shape)


def test_a_weight_of_two_is_the_person_twice():
    spec, data = INTEGRATED["every split"]
    once, weights = GridRoute.of(make_design(spec, data)), 1 + (np.arange(data.n_persons) == 3)
    x = somewhere(once)
    expected = reference_at(once, x)[0].marginal(81) @ weights
    assert once.on(Grid(96, 9)).weighted(weights).log_likelihood(x)[0] == pytest.approx(expected)
    model = replace(PlainRoute.of(once.design), weights=weights).pymc
    point = model.initial_point()
    added, responses = model.compile_logp(
        [model["weights"], model["responses"]], sum=False, mode=INTERPRETED
    )(point)
    assert added == pytest.approx(responses[data.person == 3].sum() + 2 * stats.norm.logpdf(0))
