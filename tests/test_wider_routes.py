"""Every route against the naive reference, for graded items, traits, splines and the like."""

from dataclasses import replace

import naive_wider
import numpy as np
import pandas as pd
import pytest
from cases import scrambled
from scipy import stats
from test_likelihood import with_ages
from test_routes import INTERPRETED, assert_own_gradient, pymc_point, somewhere

import lirt_bayes as lb
from lirt_bayes.model.design import make_design
from lirt_bayes.model.free import Unconstraining
from lirt_bayes.model.values import labels_for
from lirt_bayes.routes.choice import beyond_the_grid, has_mml, integral
from lirt_bayes.routes.grid.quadrature import Grid
from lirt_bayes.routes.grid.route import GridRoute
from lirt_bayes.routes.guided import forms
from lirt_bayes.routes.guided.kernel.states import response_terms
from lirt_bayes.routes.guided.layout import Share, sorted_answers
from lirt_bayes.routes.guided.marginal import ImportanceRoute
from lirt_bayes.routes.guided.route import GuidedRoute
from lirt_bayes.routes.plain.route import PlainRoute

L, G = lb.LongitudinalGPCM, lb.GMFML
MIXED, TRAITS = (
    {"a": "graded", "c": "graded_probit", "d": "graded"},
    {"P": ["a", "b"], "Q": ["c", "d"]},
)


def panel(times, sizes=(4, 3, 5, 2), **keywords):
    """Random answers with gaps, and with two persons at the floor."""
    rng, categories = np.random.default_rng(3), dict(zip("abcd", map(range, sizes), strict=True))
    design = lb.new_design(
        {"A": 4, "B": 4},
        list("abcd"),
        categories,
        times=times,
        covariates={"x": rng.normal(40, 8, 8)},
        **keywords,
    )
    data = scrambled(design, missing=0).select(rng.random(len(design)) > 0.1)
    varying = pd.DataFrame({"dose": rng.normal(3, 2, data.seen.size)})
    return replace(data, score=data.score * (data.person % 4 > 0), varying=varying)


SPLINE = {"growth": {"knots": [3, 9, 20]}, "random_effects": ["intercept", "spline"]}
CASES = {
    "mixed types": (L(item_type=MIXED, drift=["a"], group="group"), panel(2)),
    "covariates": (
        L(item_type=MIXED, regression="dose", constant="x", correlation="markov"),
        panel(3),
    ),
    "shared gaps": (
        L(item_type="graded_probit", steps="shared", constant="dose"),
        panel(2, [4] * 4),
    ),
    "varies": (
        L(
            item_type=MIXED,
            drift=["a", "b", "c"],
            varies={"a": "slope", "b": "difficulty", "c": "steps"},
            dependence_within={"d": "b"},
        ),
        panel(2),
    ),
    "floor class": (
        L(floor_class=True, group="group", reference_group="B", trend=["a"]),
        panel([0, 3]),
    ),
    "sparse": (L(invariance="sparse", group="group", item_type=MIXED), panel(2)),
    "two traits": (L(traits=TRAITS, item_type=MIXED, group="group", floor_class=True), panel(2)),
    "two traits, once": (
        L(traits={"P": ["a", "c"], "Q": ["b", "d"]}, item_type=MIXED, regression="x"),
        panel(1),
    ),
    "cross-lags": (
        L(traits=TRAITS, correlation="markov", random_effects=["person:item"]),
        panel(3),
    ),
    "spline": (
        G(
            **SPLINE,
            residual=False,
            item_type="graded",
            group="group",
            trend=["b"],
            constant="dose",
        ),
        with_ages(panel(4)),
    ),
    "broken line": (
        G(growth={"knots": [1, 3, 6], "degree": 1}, ar=1, regression="x"),
        panel([0, 2, 3, 7]),
    ),
    "two curves": (
        G(
            traits=TRAITS,
            growth=1,
            ar=1,
            random_effects=["intercept"],
            item_type=MIXED,
            severity="random",
            regression="dose",
        ),
        panel(3, raters=2),
    ),
    "rater styles": (
        G(rater_slope=True, item_type=MIXED, dependence_within={"d": "b"}, severity="random"),
        panel(1, raters=3, rating_times=3),
    ),
    "rater steps": (
        G(
            rater_slope=True,
            rater_steps="free",
            steps_by="task",
            steps="shared",
            severity="fixed",
            random_effects=[],
        ),
        panel(1, (4, 3, 4, 2), raters=2, facets={"task": 2}, rating_times=2),
    ),
    "two lines": (
        G(
            traits=TRAITS,
            growth=1,
            residual=False,
            random_effects=["intercept", "linear"],
            steps="shared",
        ),
        panel(3, (3, 3, 4, 4)),
    ),
}


def reference_at(route, x):
    design, values = route.design, route.reported(x)
    table = labels_for(design, values).assign(estimate=np.concatenate(list(values.values())))
    return naive_wider.Model(design.spec, design.data, table), values


# This case compiles a graph that no other test needs.
MARKS = {"rater styles": pytest.mark.slow}


@pytest.fixture(scope="module", params=[pytest.param(x, marks=MARKS.get(x, ())) for x in CASES])
def design(request):
    return make_design(*CASES[request.param])


def test_the_marginal_routes(design):
    routes = [] if beyond_the_grid(design) else [GridRoute.of(design).on(Grid(120, 8))]
    routes += [replace(ImportanceRoute.of(design), count=2048)] * has_mml(design)
    for route in routes:
        x = somewhere(route)
        model, values = reference_at(route, x)
        points = 2**17 if design.raters.random else 2**14
        expected = [model.with_floor(n, model.by_brute_force(n, points)) for n in (0, 3, 5)]
        if isinstance(route, ImportanceRoute):
            route = route.anchored(x, 8)
        # Plain draws are the less accurate, by far.
        assert route.by_person(x)[[0, 3, 5]] == pytest.approx(expected, abs=0.03)
        later = integral(design, {k: v[None] for k, v in values.items()}).log_likelihood()
        assert later[0] == pytest.approx(route.by_person(x), abs=0.05)
        route = replace(route, count=8) if isinstance(route, ImportanceRoute) else route
        assert route.log_likelihood(x)[0] == pytest.approx(route.by_person(x).sum())
        assert_own_gradient(route.objective(), x)


def test_the_guided_and_the_plain_route(design):
    guided, plain, data = GuidedRoute.of(design), PlainRoute.of(design), design.data
    x = somewhere(guided)
    guided, x = guided.anchored(x, steps=2)._informed(x)
    assert_own_gradient(guided.density(), x)
    assert guided.log_likelihood(x)[0] == pytest.approx(guided.by_person(x).sum())
    reference, values = reference_at(guided, x)

    y, model = np.empty(plain.layout.n_parameters), plain.own
    plain.model.build(Unconstraining(plain.layout, y, guided.working(x).drawn))
    point = pymc_point(plain, model, y)
    zeros = {own.name: np.zeros(own.type.shape) for own in plain.latent_variables}
    theta = model.compile_fn(
        model.replace_rvs_by_values([model["theta"]])[0],
        inputs=model.value_vars,
        on_unused_input="ignore",
        mode=INTERPRETED,
    )
    centre, moves = theta(point | zeros)[5].ravel(), []
    for name in {"theta_raw", "coefficient_raw"} & set(zeros):
        for unit in np.eye(zeros[name][5].size):
            raw = zeros[name] + unit.reshape(zeros[name].shape[1:])
            moves.append(theta(point | zeros | {name: raw})[5].ravel() - centre)
    mean, covariance = reference.normal(5)
    factor = design.trait.factor(values)[design.covariance.group[5]]
    assert centre == pytest.approx(mean, abs=1e-7)
    assert np.transpose(moves) @ moves == pytest.approx(covariance, abs=1e-7)
    assert factor @ factor.T == pytest.approx(covariance, abs=1e-7)

    traits, expected = theta(point | zeros).reshape(data.n_persons, -1), np.zeros(data.n_persons)
    for n, row in zip(data.person, reference.rows, strict=True):
        expected[n] += reference.log_probability(
            row, traits[n, reference.cell(row)] - reference.offset(row)
        )
    (found,) = model.compile_logp([model["responses"]], sum=False, mode=INTERPRETED)(point | zeros)
    assert np.bincount(data.person, found) == pytest.approx(
        list(map(reference.with_floor, range(8), expected, strict=True))
    )


@pytest.mark.parametrize("kind", ["graded", "graded_probit"])
def test_graded_responses_far_into_the_tails(kind):
    route = GuidedRoute.of(make_design(L(item_type=kind), panel(1)))
    design, (model, values) = route.design, reference_at(route, somewhere(route))
    answers, version = sorted_answers(design, Share.of(design)), design.items.versions.of_response
    curves = design.items.curves(values)
    for at in (-300.0, -30.0, -4.0, 0.3, 9.0, 200.0):
        expected = np.array([model.log_probability(row, at) for row in model.rows])
        location = np.full(len(design.parts), at)
        found = response_terms(values["discrimination"], values["threshold"], location, answers)
        assert np.sort(found) == pytest.approx(np.sort(expected), rel=1e-9, abs=1e-9)
        if abs(at) < 10:
            own = np.full(len(version), at)
            chance = curves.probabilities(version, own)[design.data.score, range(len(own))]
            rise = [
                model.log_probability(row, np.array([at + 1e-6, at - 1e-6])) @ [5e5, -5e5]
                for row in model.rows
            ]
            assert np.log(chance) == pytest.approx(expected)
            assert curves.derivatives(version, own, design.data.score).gradient == pytest.approx(
                rise, abs=1e-5
            )


def test_the_new_priors_are_as_documented():
    route = GuidedRoute.of(
        make_design(
            L(invariance="sparse", group="group", item_type="graded", floor_class=True), panel(2)
        )
    )
    x = somewhere(route)
    drawn, (model, _) = route.working(x).drawn, reference_at(route, x)
    found = dict(
        zip(
            (free.name for free in route.layout.vectors), route.density().log_priors(x), strict=True
        )
    )

    def of(name, step=None, item="a", time=1, group="A"):
        return model.get(name, item=item, time=time, dif_group=group, step=step)

    gaps = [
        of("discrimination", item=item) * (of("threshold", k + 1, item) - of("threshold", k, item))
        for item, size in zip("abc", (4, 3, 5), strict=True)
        for k in range(1, size - 1)
    ]
    assert found["threshold_gap"] == pytest.approx(stats.norm.logpdf(np.log(gaps), 0, 1.5).sum())
    share = np.array([model.get("floor_share", group=group) for group in "AB"])
    assert found["floor_share"] == pytest.approx(np.log(share * (1 - share)).sum())

    shifts = [
        np.log(of(name, item=item, **other) / of(name, item=item))
        if name == "discrimination"
        else of(name, 1, item, **other) - of(name, 1, item)
        for name in ("threshold", "discrimination")
        for other in ({"time": 2}, {"group": "B"})
        for item in "abcd"
    ]
    scale, local = (
        np.repeat([model.get("shift_scale"), model.get("slope_shift_scale")], 8),
        drawn["shift_local"],
    )
    sd = scale * local / np.sqrt(1 + (scale * local) ** 2)
    per_unit = shifts / x[route.layout[route.model.items.shifts.free]]
    assert found["shift"] == pytest.approx(
        (stats.norm.logpdf(shifts, 0, sd) + np.log(per_unit)).sum()
    )
    assert found["shift_local"] == pytest.approx(
        (stats.halfcauchy.logpdf(local) + np.log(local)).sum()
    )


@pytest.mark.parametrize(("categories", "stretch"), [(2, 1), (5, 1), (5, 6), (30, 1)])
def test_tables_by_form_agree_with_the_responses_one_by_one(categories, stretch, monkeypatch):
    data = scrambled(lb.new_design(150, 4, categories, times=2, raters=2), missing=0.05)
    monkeypatch.setattr(forms, "LEAST_PARTS", 3)
    route = GuidedRoute.of(make_design(G(), data))
    monkeypatch.setattr(forms, "LEAST_PARTS", np.inf)
    direct = replace(route, by_form=forms.split_by_form(route.design))
    assert 0 < len(route.by_form[1].response_part) < len(data) / 3
    x = somewhere(route)
    x[route.layout[route.model.items.slope]] *= stretch
    (value, gradient), (exact, slope) = route.density()(x), direct.density()(x)
    assert value == pytest.approx(exact, abs=1e-4)
    assert gradient == pytest.approx(slope, abs=1e-3, rel=1e-5)
    assert_own_gradient(route.density(), x)
