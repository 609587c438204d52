from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cases import GROWTH, GROWTH_VALUES, estimate, item_values
from conftest import ROOT
from scipy import signal

import lirt_bayes as lb
from lirt_bayes.analysis.studies import published
from lirt_bayes.backend.coordinates import Coordinates, Walls
from lirt_bayes.backend.settings import Settings
from lirt_bayes.inference.diagnostics import diagnose, judge, mixing
from lirt_bayes.inference.length import UntilMixed
from lirt_bayes.inference.nuts import sample_design
from lirt_bayes.model.design import make_design
from lirt_bayes.routes.choice import for_sampling
from lirt_bayes.routes.grid.quadrature import Grid
from lirt_bayes.routes.grid.route import GridRoute

L, G = lb.LongitudinalGPCM, lb.GMFML


def assert_same_posterior(first, second):
    a, b = first.parameters(), second.parameters()
    error = np.sqrt(a.se**2 / a.ess + b.se**2 / b.ess)
    assert ((a.estimate - b.estimate).abs() < 4 * error).all()
    assert list(a.se) == pytest.approx(list(b.se), rel=0.15)


def test_sleep_posterior_matches_stan(sleep, reference):
    expected = reference("sleep_posterior")
    priors = {"threshold": "normal(0, 3)", "mean": "normal(0, 2)", "sd": "lognormal(0, 0.5)"}
    table = lb.sample(L(priors=priors), sleep, seed=1).parameters()
    mean, sd = (
        np.concatenate([np.ravel(v) for v in expected[key].values()]) for key in ("mean", "sd")
    )
    assert (np.abs(table.estimate - mean) < 3.5 * sd * np.sqrt(1 / table.ess + 1 / 4344)).all()
    assert list(table.se) == pytest.approx(sd, rel=0.07)


@pytest.mark.slow
def test_default_priors_leave_the_slopes_of_a_long_test_alone():
    design = lb.new_design(200, 30, 5)
    data = lb.simulate(L(), design, item_values(design), seed=1)
    level = np.log(lb.sample(L(), data, seed=1).draws()["discrimination"]).mean(1)
    maximum = np.log(lb.mml(L(), data).estimates()["discrimination"]).mean()
    assert abs(level.mean() - maximum) < 0.5 * level.std()


@pytest.mark.slow
def test_defaults_converge_where_no_maximum_exists(sleep):
    fit = lb.sample(L(dependence=["fallasl"]), sleep, seed=1)
    assert fit.converged and "rest on their prior" in repr(fit)


@pytest.mark.slow
def test_m1_converges_and_finds_the_slope_ratio(shared, reference):
    model = lb.read_model(ROOT / "models/M1.toml")
    fit = lb.sample(
        model.spec.replace(reference_item="item1"),
        model.read(shared / "data/m1_simulated.csv"),
        seed=1,
    )
    table, truth = fit.parameters(), reference("m1_truth")
    assert fit.converged and fit.info["runs"] == 1
    assert estimate(table, "discrimination", item="item1") == 1
    assert abs(estimate(table, "discrimination", item="item2") - 1.3) < 2 * estimate(
        table, "discrimination", "se", item="item2"
    )
    severity = fit.table("severity")
    true = np.transpose(truth["severity_mean_by_time"]).ravel()
    assert ((severity.lower < true) & (true < severity.upper)).mean() > 0.9
    assert np.allclose(severity.groupby("time").estimate.sum(), 0)


def test_model_files_are_the_published_models():
    for name, spec in published.MODELS.items():
        assert lb.read_model(ROOT / f"models/{name}.toml").spec == spec


def test_a_seed_reproduces_the_draws(waves, waves_nuts):
    assert (lb.sample(L(), waves, seed=1).matrix == waves_nuts.matrix).all()
    with pytest.warns(lb.ConvergenceWarning):
        unseeded = lb.sample(L(), waves, draws=30, chains=3)
        again = lb.sample(L(), waves, draws=30, chains=3, seed=unseeded.info["seed"])
    assert unseeded.matrix.shape == (90, 19) and (unseeded.matrix == again.matrix).all()


def test_replaced_priors_take_effect(waves):
    fit = lb.sample(
        L(priors={"mean": "normal(1, 0.01)", "correlation": "uniform(0, 0.5)"}), waves, seed=1
    )
    assert estimate(fit.parameters(), "mean") == pytest.approx(1, abs=0.05)
    assert (
        fit.draws()["correlation"].max() < 0.5 and fit.info["priors"]["mean"] == "normal(1, 0.01)"
    )
    assert lb.checks(fit).prior_sensitivity.query("flagged").prior.tolist() == [
        "mean",
        "correlation",
    ]


def test_integrated_and_sampled_traits_give_one_posterior():
    design = lb.new_design({"A": 60, "B": 60}, 5, 3, times=3, dropout=0.15)
    spec = L(correlation="markov", group="group")
    data = lb.simulate(spec, design, item_values(design, mean=0.3, sd=1.1, correlation=0.7), seed=1)
    first, second = (lb.sample(spec, data, seed=1, draws=2000, integrate=x) for x in (True, False))
    assert (first.info["traits"], second.info["traits"]) == ("integrated", "sampled")
    assert_same_posterior(first, second)
    a, b = lb.scores(first), lb.scores(second)
    assert np.abs(a.estimate - b.estimate).max() < 0.12 and np.abs(a.se / b.se - 1).mean() < 0.03
    a, b = lb.dic(first), lb.dic(second)
    assert (a.dic, a.p, a.elpd) == pytest.approx((b.dic, b.p, b.elpd), abs=8)


@pytest.mark.slow
def test_growth_far_beyond_any_one_item_converges_on_both_routes():
    design = lb.new_design(200, 20, 2, times=4)
    block, growth = design.item // 4, 2.5
    design = design.select((block == design.time) | (block == design.time + 1))
    items = {"discrimination": 1.5, "threshold": growth * (np.arange(20) // 4 - 0.5)}
    data = lb.simulate(G(), design, items | {"growth": [0, growth], "ar": 0.8, "sd": 1}, seed=1)
    curve, waves = (lb.sample(spec, data, seed=1) for spec in (G(), L(correlation="markov")))
    assert curve.converged and waves.converged
    for fit, row, truth in (
        (curve, {"parameter": "growth", "term": "linear"}, 1.5 * growth),
        (curve, {"parameter": "ar"}, 0.8),
        (waves, {"parameter": "mean", "time": 4}, 3 * growth),
    ):
        found, se = (estimate(fit.parameters(), column=c, **row) for c in ("estimate", "se"))
        assert abs(found - truth) < 3 * se


@pytest.mark.slow
def test_a_stable_trait_with_a_covariate():
    age = {"age": np.random.default_rng(0).normal(50, 10, 150)}
    design, spec = lb.new_design(150, 4, 3, times=2, covariates=age), L(regression="age")
    truth = {"mean": 0.2, "regression": [0.02, 0.03], "sd": 1, "correlation": 0.999}
    values = item_values(design, **truth)
    values["threshold"] = {item: beta + 1 for item, beta in values["threshold"].items()}
    data = lb.simulate(spec, design, values, seed=3)
    with pytest.warns(lb.ConvergenceWarning, match="correlation .* goes to 1"):
        maximum = lb.mml(spec, data)
    assert -len(data) * np.log(3) < maximum.log_likelihood < -len(data) / 2
    fit = lb.sample(spec, data, seed=1)
    assert fit.converged and estimate(fit.parameters(), "correlation") > 0.9
    for code in (1999, 9_999_999):
        mistyped = replace(data, covariates=data.covariates.replace(age["age"][4], float(code)))
        with pytest.raises(lb.InputError, match=rf"person 5 \('age' {code}"):
            lb.scores(fit, mistyped)


def test_bent_coordinates_keep_the_density_and_its_gradient(waves):
    route, rng = GridRoute.of(make_design(L(), waves)), np.random.default_rng(0)
    start = route.layout.start
    axis, bend, z, step = 0.3 * rng.standard_normal((4, len(start)))
    bend -= axis * (axis @ bend) / (axis @ axis)
    basis = 0.1 * rng.standard_normal((len(z), len(z)))
    normal = rng.standard_normal((2, len(z)))
    walls = Walls(normal, np.linalg.pinv(normal).T, normal @ start, np.array([0.5, 2]))
    coordinates = Coordinates(start, basis, axis, bend, start - axis, walls)
    plain, (value, gradient) = route.density(), route.density(coordinates=coordinates)(z)

    def expected(z):
        up, down = (coordinates.values(z + h * np.eye(len(z))) for h in (1e-4, -1e-4))
        volume = np.linalg.slogdet((up - down) / 2e-4)[1] - np.linalg.slogdet(basis)[1]
        return plain(coordinates.values(z))[0] + volume

    ahead, here, behind = (expected(z + h * step) for h in (1e-4, 0, -1e-4))
    assert value == pytest.approx(here, abs=1e-5)
    assert gradient @ step == pytest.approx((ahead - behind) / 2e-4, rel=1e-5)
    assert coordinates.straightened(coordinates.values(z)) == pytest.approx(start + basis @ z)


@pytest.mark.parametrize("integrate", [pytest.param(True, marks=pytest.mark.slow), False])
def test_unused_categories_need_no_second_run(integrate, monkeypatch):
    design = lb.new_design(600, 5, 5, times=2)
    data = lb.simulate(L(), design, item_values(design, mean=0.3, sd=1, correlation=0.6), seed=1)
    score = np.where((data.item == 0) & (data.score == 0), 1, data.score)
    data = replace(data, score=np.where((data.item == 1) & (score == 2), 3, score))
    fit = lb.sample(L(), data, seed=1, integrate=integrate)
    assert fit.info["runs"] == 1
    if integrate:
        monkeypatch.setattr("lirt_bayes.routes.grid.route.around_walls", lambda *given: given[-1])
        assert_same_posterior(fit, lb.sample(L(), data, seed=1, draws=1500, target_accept=0.97))


@pytest.mark.slow
def test_a_panel_that_turns_harsher_is_not_read_as_decline():
    table = lb.new_design(150, 3, 4, times=3, raters=8).to_frame()
    panel = table.rater.str[1:].astype(int) - 2 * table.time
    design = lb.read_responses(
        table[panel.between(-1, 2)],
        person="person",
        time="time",
        rater="rater",
        item="item",
        score="score",
        categories=range(4),
    )
    values = GROWTH_VALUES | {"growth": 0, "severity": np.linspace(-1.75, 1.75, 8)}
    data = lb.simulate(G(), design, values, seed=1)
    assert data.to_frame().groupby("time").score.mean().diff().max() < -0.4
    for by_time in (False, True):
        growth = lb.sample(G(severity_by_time=by_time), data, seed=1).table("growth")
        assert (
            abs(estimate(growth, term="linear"))
            < 3 * estimate(growth, column="se", term="linear")
            < 0.3
        )


@pytest.mark.slow
def test_deviations_are_kept_only_on_request_but_dic_needs_none(rated_nuts):
    assert list(rated_nuts.idata["latent"]) == ["trait"]
    fit = lb.sample(
        GROWTH.replace(reference_item="item3"), rated_nuts.data, seed=1, keep_deviations=True
    )
    data, latent = fit.data, fit.idata["latent"]
    trait = latent["trait"].to_numpy().reshape(len(fit.matrix), -1)[:, data.visit]
    location = trait - latent["deviation"].to_numpy().reshape(len(trait), -1)[:, data.rating]

    def log_likelihood(alpha, beta, location):
        steps = alpha[:, data.item, None] * (
            location[..., None] - beta.reshape(-1, 3, 3)[:, data.item]
        )
        logits = np.pad(steps.cumsum(2), ((0, 0), (0, 0), (1, 0)))
        return logits[:, np.arange(len(data)), data.score] - np.log(np.exp(logits).sum(2))

    parts = fit.draws()["discrimination"], fit.draws()["threshold"], location
    terms = log_likelihood(*parts)
    at_means = log_likelihood(*(x.mean(0, keepdims=True, dtype=float) for x in parts))
    found = lb.dic(fit)
    assert found.dic == pytest.approx(-4 * terms.sum(1).mean() + 2 * at_means.sum(), abs=0.05)
    assert found.elpd == pytest.approx(-np.log(np.exp(-terms).mean(0)).sum(), abs=0.05)


def test_a_grid_that_fails_in_the_posterior_is_refined(waves, monkeypatch):
    tuned = GridRoute.tuned
    monkeypatch.setattr(GridRoute, "tuned", lambda route, advance: tuned(route).on(Grid(28, 5.0)))
    fit = lb.sample(L(), waves, seed=1)
    assert fit.info["runs"] > 1 and fit.info["grid"]["nodes"] > 40


def test_chains_are_extended_until_they_mix_with_something_to_spare():
    def wanted(count, memory):
        noise = np.random.default_rng(0).standard_normal((4, count, 1))
        return UntilMixed(1600).wanted(
            {"discrimination": signal.lfilter([1], [1, -memory], noise, 1)}
        )

    assert wanted(400, 0.0) == 400 and 400 < wanted(400, 0.65) < 1600
    # These are better tuned anew.
    assert wanted(400, 0.99) == 400


def test_extended_chains_are_those_of_a_longer_run(waves, monkeypatch):
    monkeypatch.setattr(GridRoute, "usual_settings", lambda _: Settings(0.85, draws=150))
    extended = lb.sample(L(), waves, seed=1)
    assert extended.info["runs"] == 1 and extended.info["draws"] > 150
    longer = {"chains": 4, "draws": extended.info["draws"], "brief": True}
    whole = sample_design(extended.design, 1, **longer)
    assert np.array_equal(whole.matrix, extended.matrix)
    assert whole.idata["sample_stats"].equals(extended.idata["sample_stats"])


def test_trajectories_are_brief_only_where_the_length_is_ours_to_choose(waves):
    brief, whole = (lb.sample(L(), waves, seed=1, draws=draws) for draws in (None, 1000))
    steps = [fit.idata["sample_stats"]["n_steps"].max() for fit in (brief, whole)]
    assert brief.converged and steps[0] <= 3 < steps[1]
    ours, theirs = brief.parameters(), whole.parameters()
    assert ((ours.estimate - theirs.estimate).abs() < 0.2 * theirs.se).all()
    assert list(ours.se) == pytest.approx(list(theirs.se), rel=0.15)


def test_the_verdict_names_each_kind_of_trouble():
    draws = np.random.default_rng(0).standard_normal((2, 1000, 2))
    labels = pd.DataFrame({"parameter": ["sd", "mean"]})
    calm = {
        "diverging": np.zeros((2, 1000), bool),
        "reached_max_treedepth": np.zeros((2, 1000), bool),
    }
    values = {"sd": draws[..., :1], "mean": draws[..., 1:]}
    assert str(judge(diagnose(mixing(values), calm), labels)).startswith(
        "Converged. The chains agree"
    )
    draws[0, :, 1] += 1
    text = str(
        judge(diagnose(mixing(values), {key: ~value for key, value in calm.items()}), labels)
    )
    for words in (
        "NOT CONVERGED",
        "R-hat is 1.1",
        "for mean",
        "its centre, mean",
        "its tails, mean",
        "2000 draws diverged",
        "tree depth",
    ):
        assert words in text


@pytest.mark.parametrize(
    "option", [{"draws": 0}, {"chains": 1.5}, {"target_accept": 1}, {"backend": "c"}, {"seed": -1}]
)
def test_bad_settings_are_refused(option, waves):
    with pytest.raises(lb.InputError, match=next(iter(option))):
        lb.sample(L(), waves, **option)


@pytest.mark.slow
def test_the_prior_spares_the_terms_of_an_uncentred_covariate():
    born = np.random.default_rng(0).normal(1960, 10, 400)
    design = lb.new_design({"a": 200, "b": 200}, 4, 3, covariates={"born": born, "x": born - 1960})
    values = item_values(design, mean=0, regression=[0, -0.003, 0.04])
    data = lb.simulate(L(group="group", regression="x + I(x**2) + group:x"), design, values, seed=1)
    spec = L(group="group", regression="born + I(born**2) + group:born")
    posterior, best = (
        f.table("regression") for f in (lb.sample(spec, data, seed=1), lb.mml(spec, data))
    )
    assert (best.estimate.abs() > 2.5 * best.se).all()
    assert ((posterior.estimate - best.estimate).abs() < 0.3 * best.se).all()


@pytest.mark.slow
def test_group_means_over_age_follow_the_same_persons_despite_dropout():
    design = lb.new_design({"a": 60, "b": 60}, 3, 3, times=3)
    ages = np.random.default_rng(0).uniform(0, 10, (120, 1)) + np.array([0, 1, 4])
    gone = (ages[:, :1] > 6) & (np.arange(3) > 0)
    design = replace(design, ages=np.where(gone, np.nan, ages))
    design = design.select(~gone[design.person, design.time])
    spec = G(group="group", growth=2)
    values = item_values(design, growth=[0, 0, 0.1, 0.3, -0.01, -0.02], sd=1, ar=0.5)
    fit = lb.sample(spec, lb.simulate(spec, design, values, seed=1), seed=1)
    curve = lb.group_means(fit, ages.ravel()).estimate.to_numpy().reshape(2, 120, 3).mean(1)
    assert list(lb.group_means(fit).estimate) == pytest.approx(curve.ravel())
    change = curve[:, 1:] - curve[:, :1]
    assert list(lb.treatment_effect(fit).estimate) == pytest.approx(change[1] - change[0])


@pytest.mark.slow
def test_the_posterior_follows_known_values_to_another_scale():
    design = lb.new_design(100, 4, 3, times=2, raters=4, raters_per_person=2)
    values = item_values(design, 1.0, growth=[0, 0.5], sd=1, ar=0.5, severity=[-0.5, 0, 0, 0.5])
    data = lb.simulate(G(severity="fixed"), design, values, seed=1)

    def fit(origin, unit):
        known = {
            "threshold": {"item1": origin + unit * values["threshold"]["item1"]},
            "discrimination": {"item1": 1 / unit},
            "severity": {"r01": -0.5 * unit},
        }
        return lb.sample(G(severity="fixed", known=known), data, seed=1)

    usual, other = fit(0, 1), fit(500, 100)
    assert "The priors apply to (trait - 430) / 100." in repr(other)
    for name, origin in (("growth", [500, 0]), ("sd", 0), ("severity", 0), ("difficulty", 500)):
        found = (other.table(name).estimate - origin) / 100
        assert list(found) == pytest.approx(list(usual.table(name).estimate), abs=0.04)
    assert list((lb.scores(other).estimate - 500) / 100) == pytest.approx(
        list(lb.scores(usual).estimate), abs=0.1
    )


def test_a_long_test_takes_the_guide_unless_many_scores_are_extreme():
    design, routes = lb.new_design(300, 20, 2, times=4), []
    for threshold in (0, -3):
        values = {"discrimination": 1, "threshold": threshold, "mean": 0, "sd": 1}
        data = lb.simulate(L(correlation="markov"), design, values | {"correlation": 0.5}, seed=1)
        routes.append(for_sampling(make_design(L(correlation="markov"), data), None).name)
    assert routes == ["sampled", "integrated"]
