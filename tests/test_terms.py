"""Random effects: their defaults, their scores, and what is refused."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cases import estimate, item_values
from scipy.special import expit
from typer.testing import CliRunner

import lirt_bayes as lb
from lirt_bayes.cli.common import app
from lirt_bayes.guess.first_file import propose
from lirt_bayes.model.design import make_design
from lirt_bayes.routes.guided.route import GuidedRoute

L, G = lb.LongitudinalGPCM, lb.GMFML
ITEMS = list("abcd")


def answers(location, rng):
    """Four items of slope 1.2 with four categories, by a generator of the test's own."""
    thresholds = np.linspace(-0.6, 0.6, 4)[:, None] + [-1, 0, 1]
    logits = np.cumsum(1.2 * (location.reshape(len(location), -1, 1) - thresholds), -1)
    logits = np.pad(logits, ((0, 0), (0, 0), (1, 0)))
    return pd.DataFrame((logits + rng.gumbel(size=logits.shape)).argmax(-1), columns=ITEMS)


def on_tasks(persons=400, tasks=2, raters=2, seed=0, nested=False):
    """The trait has an SD of 1, person:task 0.7, and a rating's deviation 0.3."""
    rng = np.random.default_rng(seed)
    trait, own = rng.standard_normal(persons), rng.normal(0, 0.7, (persons, tasks))
    person, task, _ = np.indices((persons, tasks, raters)).reshape(3, -1)
    rater = np.argsort(rng.random((persons * tasks, 6)))[:, :raters].ravel()
    location = trait[person] + own[person, task] - np.linspace(-0.5, 0.5, 6)[rater]
    table = answers(location + rng.normal(0, 0.3, len(person)), rng)
    table = table.assign(
        id=person, rater=rater, task=task + nested * (tasks * person + 10**4 * seed)
    )
    return lb.read_responses(table, person="id", rater="rater", facets="task"), trait


def in_classes(seed):
    """Twelve equal teachers mark their own classes, and three pupils of the next."""
    rng, own = np.random.default_rng(seed), np.repeat(np.arange(12), 30)
    trait = rng.normal(0, 0.5, 12)[own] + rng.normal(0, 0.87, 360)
    linked = np.flatnonzero(np.arange(360) % 30 < 3)
    person, rater = np.r_[np.arange(360), linked], np.r_[own, (own[linked] + 1) % 12]
    table = answers(trait[person], rng).assign(id=person, rater=rater)
    return lb.read_responses(table, person="id", rater="rater"), trait


def in_sites(sites=16, seed=0, first=0):
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(sites), 15)
    trait = rng.normal(0, 0.6, (sites, 2))[site] + rng.multivariate_normal(
        [0, 0], [[1, 0.6], [0.6, 1]], len(site)
    )
    person, time = np.indices(trait.shape).reshape(2, -1)
    table = answers(trait.ravel(), rng).assign(id=person, time=time, site=site[person] + first)
    table["arm"] = table.site % 2
    return lb.read_responses(table, person="id", time="time", covariates=["site", "arm"]), trait


def coverage(table, truth):
    truth = truth.ravel() - truth.mean() + table.estimate.mean()
    return ((table.lower < truth) & (truth < table.upper)).mean()


@pytest.fixture(scope="module")
def tasks():
    data, trait = on_tasks()
    return lb.mml(G(), data), trait


@pytest.fixture(scope="module")
def sites():
    data, trait = in_sites()
    spec = L(group="arm", group_sd=False, random_effects=["site", "Site : Time"])
    return lb.sample(spec, data, seed=1), trait


def test_a_facet_that_varies_within_persons_brings_its_term(tasks):
    fit, trait = tasks
    assert fit.spec.random_effects == ("person:task",)
    table = fit.parameters()
    assert estimate(table, "random_sd") / estimate(table, "sd") == pytest.approx(0.7, abs=0.12)
    for method in ("posterior", "wle"):
        assert coverage(lb.scores(fit, method=method), 1.2 * trait) == pytest.approx(0.95, abs=0.03)
    recovered = np.corrcoef(lb.scores(fit).estimate, trait)[0, 1] ** 2
    assert lb.checks(fit).reliability.reliability[0] == pytest.approx(recovered, abs=0.06)
    assert not any("person:task" in text for text in lb.checks(fit).findings())


def test_without_it_the_checks_name_the_term(tasks):
    plain = lb.mml(G(random_effects=[]), tasks[0].data)
    assert "random_sd" not in set(plain.labels.parameter)
    assert any('Add "person:task"' in text for text in lb.checks(plain).findings())
    test = lb.likelihood_ratio_test(plain, tasks[0])
    assert (test.df, test.at_zero) == (1, 1) and test.p < 1e-6


def test_a_decision_study_foretells_another_design(tasks):
    fit = tasks[0]
    study = lb.decision_study(fit, tasks=[2, 5], raters=1, cut=0.0)
    assert (
        study.n_task.tolist() == [2, 5] and (study.unadjusted_reliability < study.reliability).all()
    )
    (data, trait), row = on_tasks(1000, 5, 1, seed=3), study.iloc[1]
    scores = lb.scores(lb.mml(G(), data), method="wle").estimate
    assert np.corrcoef(scores, trait)[0, 1] ** 2 == pytest.approx(row.reliability, abs=0.04)
    assert np.mean((scores > 0) == (trait > 0)) == pytest.approx(row.accuracy, abs=0.03)
    for wrong in ({"lessons": 2}, {"raters": 0}, {"cut": "high"}):
        with pytest.raises(lb.InputError, match=next(iter(wrong))):
            lb.decision_study(fit, **wrong)


def test_variance_components_add_up_to_the_scores_variance(tasks):
    fit = tasks[0]
    table = lb.variance_components(fit).set_index("source")
    assert list(table.index) == ["person", "rater", "task", "rating", "person:task", "residual"]
    assert table.variance["person:task"] == pytest.approx(
        estimate(fit.parameters(), "random_sd") ** 2
    )
    within_items = fit.data.to_frame().groupby("item").score.var().mean()
    assert table.score_variance.sum() == pytest.approx(within_items, rel=0.04)


def test_a_facet_whose_levels_are_each_one_persons_has_no_fixed_effect():
    fit = lb.mml(G(severity="fixed"), on_tasks(150, nested=True)[0])
    assert fit.converged and "facet" not in set(fit.labels.parameter)
    new, trait = on_tasks(200, seed=1, nested=True)
    assert coverage(lb.scores(fit, new), 1.2 * trait) > 0.9


def test_teachers_are_not_blamed_for_their_classes():
    missed, errors = {None: [], (): []}, []
    for seed in range(8):
        data, trait = in_classes(seed)
        for terms, found in missed.items():
            fit = lb.mml(G(severity="fixed", random_effects=terms), data)
            found += list(fit.table("severity").eval("lower > 0 or upper < 0"))
            errors += list(fit.table("growth").se) * (terms is None)
    # The mean of twelve classes, whose effects have an SD of 0.6 on this scale. The panels' SD
    # includes their errors of about 0.7, so the mean's error may be larger by that much.
    assert 0.6 < np.mean(errors) * 12**0.5 < np.hypot(0.6, 0.7)
    assert np.mean(missed[None]) < 0.13 and np.mean(missed[()]) > 0.3
    assert any("rater_panel" in text for text in lb.checks(fit).findings())
    safe = lb.mml(G(severity="fixed"), data)
    assert safe.spec.random_effects == ("rater_panel",)
    assert coverage(lb.scores(safe), 1.2 * trait) > 0.9


def test_three_raters_in_random_pairs_have_no_classes():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        person, rater = np.arange(400) // 2, np.argsort(rng.random((200, 3)))[:, :2].ravel()
        table = answers(rng.standard_normal(200)[person], rng).assign(id=person, rater=rater)
        data = lb.read_responses(table, person="id", rater="rater")
        assert not make_design(G(), data).terms


def test_two_testlets_that_make_up_the_test_share_an_sd():
    rng = np.random.default_rng(0)
    location = rng.normal(0, 1, (600, 1)) + rng.normal(0, 0.8, (600, 2)).repeat(2, 1)
    data, spec = (
        lb.read_responses(answers(location, rng)),
        L(testlets={"p": ["a", "b"], "q": ["c", "d"]}),
    )
    assert lb.mml(spec, data).table("random_sd").estimate.item() == pytest.approx(0.8, abs=0.2)
    assert len(lb.mml(spec.replace(discrimination="common"), data).table("random_sd")) == 2
    with pytest.raises(lb.InputError, match="each of two"):
        lb.mml(spec.replace(random_effects=["person:p", "person:q"]), data)


def test_sites_widen_the_error_of_an_effect_and_belong_to_the_scores(sites):
    fit, trait = sites
    naive = lb.mml(fit.spec.replace(random_effects=None), fit.data)
    # The error of a t-test on the sites' mean changes in the sum score.
    sums = fit.data.to_frame().groupby(["arm", "site", "time"]).score.mean().unstack() * 4
    by_site = np.sqrt((sums[1] - sums[0]).groupby("arm").var().sum() / 8)
    assert lb.treatment_effect(fit).sum_score_se[0] == pytest.approx(by_site, rel=0.2)
    assert lb.treatment_effect(naive).sum_score_se[0] < 0.8 * by_site
    assert any('"site" and "site:time"' in text for text in lb.checks(naive).findings())
    assert not lb.checks(fit).clusters.flagged.any()
    for method in ("posterior", "eap", "wle"):
        assert coverage(lb.scores(fit, method=method), trait) > 0.91
    # Nothing is known of a new site, so its persons' own responses must carry their scores.
    new, trait = in_sites(seed=1, first=100)
    assert coverage(lb.scores(fit, new), trait) > 0.91
    with pytest.raises(lb.InputError, match="uses the column 'site'"):
        lb.scores(fit, replace(new, covariates=new.covariates[["arm"]]))
    with pytest.raises(lb.InputError, match="NUTS"):
        lb.mml(fit.spec, fit.data)
    parts = lb.variance_components(fit).set_index("source").variance
    assert parts["site:time"] == pytest.approx(
        np.mean(fit.draws()["random_sd"][:, 1] ** 2), rel=0.1
    )


def test_a_fit_with_terms_is_saved_compared_simulated_and_reported(sites, tmp_path):
    fit = sites[0]
    fit.save(tmp_path / "fit.nc")
    loaded = lb.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.parameters(), fit.parameters())
    without = lb.sample(fit.spec.replace(random_effects=None), fit.data, seed=1)
    ranked = lb.compare({"sites": loaded, "none": without}, max_refits=0)
    assert ranked.model[0] == "sites" and ranked.elpd_diff.abs()[1] > 10
    assert lb.dic(loaded).p > fit.n_parameters
    first, second = (lb.simulate(loaded, seed=seed).to_frame() for seed in (1, 2))
    means = [table.groupby(["site", "time"]).score.mean() for table in (first, second)]
    observed = fit.data.to_frame().groupby(["site", "time"]).score.mean()
    assert np.corrcoef(*means)[0, 1] < 0.6
    assert np.std(means) == pytest.approx(observed.std(), rel=0.35)
    page = lb.write_report(loaded, tmp_path / "report.html").read_text()
    assert "site:time" in page and "Variance components" in page


def test_the_screen_gives_a_lasting_effect_to_all_items_and_keeps_the_anchors():
    design, spec = lb.new_design(300, ITEMS, 3, times=2), L(random_effects=["person:item"])
    sds = {"person:item": 0.0, "b, person:item": 1.2}
    data = lb.simulate(
        spec, design, item_values(design, mean=0.2, sd=1, correlation=0.5, random_sd=sds), seed=2
    )
    found = lb.screen(L(), data, stepwise=True)
    assert found.spec == spec and not found.warning
    rows = found.table.query("test == 'person:item'")
    assert rows.df.tolist() == [1] * 4 and rows.flagged.tolist() == [False, True, False, False]


def test_the_screen_warns_of_a_single_anchor(tmp_path):
    design = lb.new_design(400, ITEMS[:3], 3, times=2)
    moved = {"a, time 2": [0.5, 1.5], "b, time 2": [-2, -1]}
    values = item_values(design, threshold=moved, mean=0, sd=1, correlation=0.5)
    data = lb.simulate(L(drift=["a", "b"]), design, values, seed=1)
    with pytest.warns(UserWarning, match="single anchor"):
        found = lb.screen(L(), data, tests="drift", stepwise=True)
    assert len(found.spec.drift) == 2 and found.warning in repr(found)

    data.to_frame().to_csv(table := tmp_path / "data.csv", index=False)
    (model := tmp_path / "model.toml").write_text(propose(table).text())
    assert lb.read_model(model).spec.random_effects == ("person:item",)
    line = ["screen", table, "--model", model, "--out", tmp_path, "--tests", "Drift"]
    assert CliRunner().invoke(app, list(map(str, line))).exit_code == 0
    assert set(pd.read_csv(tmp_path / "screen.csv").test) == {"drift"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"random_effects": ["person:time"]}, "as the trait does"),
        ({"random_effects": ["person:item:time"]}, "one response"),
        ({"random_effects": ["item"]}, "parameters of its own"),
        ({"random_effects": ["sight"]}, "Did you mean 'site'"),
        ({"random_effects": ["person::item"]}, "Join different columns"),
        ({"random_effects": ["rater:item"]}, "no 'rater'"),
        ({"random_effects": ["arm"], "group": "arm"}, "has means already"),
        ({"random_effects": ["linear"]}, "gmfml"),
        ({"random_effects": ["person:item[z]"]}, "'z'"),
        ({"testlets": {"one": ["a"]}}, "one response"),
        ({"testlets": {"all": ITEMS}}, "as the trait does"),
    ],
)
def test_terms_that_cannot_be_fitted_are_refused(keys, message):
    with pytest.raises(lb.InputError, match=message):
        lb.check_data(in_sites(4)[0], L(**keys))


@pytest.mark.slow
def test_the_epi_by_mml_agrees_with_two_tier_quadrature(shared, reference):
    items = reference("wider_models")["epi_two_traits"]["traits"]["N"]
    data = lb.read_responses(
        shared / "data/epiR.csv",
        person=["study", "id"],
        time="time",
        items=items,
        categories=[2, 1],
    )
    fit = lb.mml(L(random_effects=["person:item"]), data)
    value = {name: fit.table(name).estimate.to_numpy() for name in fit.labels.parameter.unique()}
    z = np.linspace(-6, 6, 61)
    weight, rho = np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum(), value["correlation"]
    first, new = np.meshgrid(z, z, indexing="ij")
    traits = np.array(
        [first, value["mean"] + value["sd"] * (rho * first + (1 - rho**2) ** 0.5 * new)]
    )
    given, total = np.full((data.n_persons, 24, 2), 2), 0.0
    given[data.person, data.item, data.time] = data.score
    for i, (alpha, beta, sd) in enumerate(
        zip(*(value[k] for k in ("discrimination", "threshold", "random_sd")), strict=True)
    ):
        yes = expit(alpha * (traits[..., None] + sd * z - beta))
        chance = np.array([1 - yes, yes, 0 * yes + 1])
        pairs = np.einsum("aijk,bijk,k->abij", chance[:, 0], chance[:, 1], weight)
        total = total + np.log(pairs)[given[:, i, 0], given[:, i, 1]]
    exact = np.log(np.exp(total) @ weight @ weight).sum()
    assert fit.info["monte_carlo_error"] < 0.1
    assert fit.log_likelihood == pytest.approx(exact, abs=3 * fit.info["monte_carlo_error"])
    # mirt's bfactor finds 0.912.
    assert rho == pytest.approx(0.912, abs=0.003)


@pytest.mark.parametrize("terms", [[], ["person:item"]])
def test_steep_items_do_not_run_away_before_sampling(terms, waves, waves_mml):
    route = GuidedRoute.of(make_design(L(random_effects=terms), waves)).tuned()
    slopes = route.reported(route.mode[: route.layout.n_parameters])["discrimination"]
    assert np.log(slopes / waves_mml.table("discrimination").estimate).abs().max() < np.log(2)


@pytest.mark.slow
def test_the_model_that_init_proposes_finds_the_maximum_on_the_sleep_data(sleep):
    spec = L(random_effects=["person:item"])
    with pytest.warns(lb.ConvergenceWarning):
        short = lb.sample(spec, sleep, seed=1, draws=400, target_accept=0.75).parameters()
    assert ((short.estimate - lb.mml(spec, sleep).parameters().estimate).abs() < short.se).all()
