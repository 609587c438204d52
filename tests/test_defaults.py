"""Keys that are left unset give right answers on data that break the papers' assumptions."""

from dataclasses import replace

import faults
import numpy as np
import pandas as pd
import pytest
from cases import estimate, item_values

import lirt_bayes as lb
from lirt_bayes.analysis.scoring.groups import mean_change
from lirt_bayes.model.design import make_design

L, G = lb.LongitudinalGPCM, lb.GMFML
FIXED = G(severity="fixed")


def covers(row, truth):
    return row.lower < truth < row.upper


def test_an_effect_that_fades_is_followed():
    fit = lb.sample(G(group="arm"), faults.fading_effect(1), seed=1)
    effects = lb.treatment_effect(fit)
    assert all(map(covers, effects.itertuples(), faults.FADING[1:], strict=True))
    assert effects.upper[0] < -0.4
    assert (fit.spec.growth, fit.spec.departures) == (1, True)
    means = lb.group_means(fit).query("group == 1").estimate
    line = fit.table("growth").query("group == 1").estimate
    assert list(line) == pytest.approx(np.polyfit(range(5), means, 1)[::-1])
    assert list(lb.group_means(fit, np.arange(5)).estimate) == pytest.approx(
        list(lb.group_means(fit).estimate)
    )
    again = lb.simulate(G(group="arm"), fit.data, fit.parameters(), seed=1)
    assert np.array_equal(again.score, lb.simulate(fit, seed=1).score)


def test_a_group_that_skips_an_occasion_follows_the_others_there():
    rng, arm = np.random.default_rng(1), np.arange(1000) % 2
    data = faults.panel(
        rng, faults.traits(rng, 1000, 4, 0.6) - np.array([0, 1, 0.2, 0]), {"arm": arm}
    )
    fit = lb.mml(G(group="arm"), data.select((data.person % 2 == 0) | (data.time != 1)))
    effects = lb.treatment_effect(fit)
    assert list(effects.interpolated) == list(effects.estimate.isna()) == [True, False, False]
    assert no_effect(lb.treatment_effect(fit, at=[1, 2, 3]))


def no_effect(effects):
    return (
        effects.estimate.abs() < 2.5 * effects.se
    ).all() and effects.standardised_se.max() < 0.15


def test_arms_on_different_schedules_have_no_effect_between_their_visits():
    rng, arm = np.random.default_rng(1), np.arange(1000) % 2
    months = np.where(arm[:, None], np.arange(7) * 3, np.arange(7) * 8.0)
    months[:, 1:] += rng.uniform(-1, 1, (1000, 6))
    course = 2 * np.exp(-months / 5) - 1
    data = faults.panel(rng, faults.traits(rng, 1000, 7, 0.6) + course, {"arm": arm}, age=months)
    fit = lb.mml(G(group="arm"), data.select((months < 20)[data.person, data.time]))
    effects = lb.treatment_effect(fit, at=[3, 6, 12, 16])
    assert no_effect(effects) and list(effects.interpolated) == [True, True, True, False]
    assert lb.group_means(fit)["at"].max() == pytest.approx(18, abs=0.1)


def test_an_older_group_on_the_same_curve_has_no_effect():
    rng, arm = np.random.default_rng(1), np.arange(2000) % 2
    ages = (rng.uniform(60, 80, 2000) + 5 * arm)[:, None] + [0, 6]
    trait = faults.traits(rng, 2000, 2, 0.7) + 0.5 - 0.007 * (ages - 75) ** 2
    fit = lb.mml(G(group="arm"), faults.panel(rng, trait, {"arm": arm}, age=ages))
    assert no_effect(lb.treatment_effect(fit))


def test_own_times_allow_a_varied_response_and_no_autocorrelation():
    rng, arm = np.random.default_rng(1), np.arange(1000) % 2
    months = np.array([0, 1, 3, 6]) * rng.uniform(0.8, 1.2, (1000, 4))
    trait = faults.traits(rng, 1000, 4, 0.5) + rng.normal(0, 1, (1000, 1)) * [-0.5, 0.5, -0.5, 0.5]
    fit = lb.mml(G(random_effects=["intercept"]), faults.panel(rng, trait, age=months))
    assert fit.converged and fit.estimates()["ar"] < 0.01
    trait = faults.traits(rng, 1000, 4, 0.6) + rng.normal(0, arm)[:, None] * (months > 0)
    fit = lb.mml(G(group="arm"), faults.panel(rng, trait - 1, {"arm": arm}, age=months))
    assert no_effect(lb.treatment_effect(fit, at=[1, 3, 6]))
    assert estimate(fit.table("sd"), time=2, group=1) > 1.2 * estimate(
        fit.table("sd"), time=2, group=0
    )


@pytest.mark.parametrize("again", ["seniors", "peers"])
def test_marking_the_fails_again_does_not_condemn_them(again):
    rng = np.random.default_rng(1)
    trait, first = rng.standard_normal(1500), rng.integers(6, size=1500)
    severity = np.array([-0.6, -0.3, 0, 0, 0.3, 0.6, 0, 0])

    def marked(person, rater):
        location = trait[person] - severity[rater] + rng.normal(0, 0.4, len(person))
        return faults.answers(rng, location).assign(id=person, rater=rater)

    table = marked(np.arange(1500), first)
    total = table.drop(columns=["id", "rater"]).sum(axis=1)
    fails = np.flatnonzero(total < total.quantile(0.3))
    others = rng.integers(1, 6, len(fails))
    second = 6 + others % 2 if again == "seniors" else (first[fails] + others) % 6
    data = lb.read_responses(pd.concat([table, marked(fails, second)]), person="id", rater="rater")
    fit = lb.mml(G(), data)
    assert fit.spec.random_effects == ("rater_panel",) and len(fit.table("random_effect")) == 6
    scores = lb.scores(fit)
    slope, level = np.polyfit(scores.estimate, trait, 1)
    assert (
        (slope * scores.lower + level < trait) & (trait < slope * scores.upper + level)
    ).mean() > 0.92


@pytest.mark.parametrize("twice", [10, 25])
def test_teachers_in_a_ring_do_not_differ_by_their_classes(twice):
    chances = []
    for seed in range(4):
        rng, pupil = np.random.default_rng(seed), np.arange(500)
        trait = rng.normal(0, 0.5, 20).repeat(25) + rng.standard_normal(500)
        again = pupil[pupil % 25 < twice]
        person, rater = np.append(pupil, again), np.append(pupil // 25, (again // 25 + 1) % 20)
        fit = lb.mml(FIXED, faults.ratings(rng, trait[person], person, rater))
        assert fit.spec.random_effects == ("rater_panel",)
        chances.append(lb.rater_report(fit).separation.p[0])
    assert 0.01 < min(chances) < 0.9


def test_an_adaptive_test_is_not_taken_for_a_broken_one():
    rng, difficulty = np.random.default_rng(1), np.linspace(-2, 2, 21)
    trait, item, rows = rng.standard_normal(1500), np.full(1500, 10), []
    for step in (5, 3, 1, 0):
        right = rng.logistic(size=1500) < 2 * (trait - difficulty[item])
        rows.append(pd.DataFrame({"id": range(1500), "item": item, "score": right * 1}))
        item = item + step * (2 * right - 1)
    data = lb.read_responses(pd.concat(rows), person="id", item="item", score="score")
    known = {
        "discrimination": dict.fromkeys(data.items, 2),
        "threshold": {name: [difficulty[int(name)]] for name in data.items},
    }
    assert lb.check_data(data).warnings == []
    assert lb.checks(lb.mml(L(known=known), data)).findings() == []


@pytest.mark.slow
def test_a_cohort_difference_is_not_read_as_change():
    data = faults.cohorts(1)
    fit = lb.sample(G(), data, seed=1)
    assert covers(mean_change(fit).iloc[0], 0.1) and covers(fit.table("cohort").iloc[0], -0.04)
    at_entry = replace(data, covariates=pd.DataFrame({"entry": data.ages[:, 0]}))
    means = make_design(G(regression="entry"), at_entry).means
    assert list(means.labels[~means.tied].query("parameter == 'cohort'").term) == [
        "entry",
        "linear:entry",
    ]


@pytest.mark.slow
def test_a_varied_response_is_no_effect():
    fit = lb.mml(L(group="arm"), faults.varied_response(1, 5000, 5000))
    assert covers(lb.treatment_effect(fit).iloc[0], 0)
    grown = lb.sample(G(group="arm"), faults.varied_response(1, 400, 400), seed=1)
    for table, error in ((fit.table("sd"), 0.1), (grown.table("sd"), 0.2)):
        treated, control = (estimate(table, time=1, group=arm) for arm in (1, 0))
        assert treated / control == pytest.approx(2**0.5, abs=error)


@pytest.mark.parametrize("spec", [L(group="arm"), L(), L(group="sex")], ids=repr)
def test_unequal_spreads_are_not_dif(spec):
    found = lb.screen(spec, faults.unequal_spreads(1, 2000), tests=["dif"], dif=["arm"])
    assert not found.table.flagged.any() and set(found.table.df) == {4}


def test_a_small_group_borrows_its_sd_unless_told_otherwise():
    data = faults.varied_response(1)
    arm = np.where(np.arange(300) < 8, -1, data.covariates.arm)
    data = replace(data, covariates=pd.DataFrame({"arm": arm}))
    fit = lb.mml(L(group="arm"), data)
    assert fit.table("sd")[["group", "time"]].to_numpy().tolist() == [[0, 0], [0, 1], [1, 1]]
    assert "takes the SD of the largest" in " ".join(fit.heading())
    assert len(make_design(L(group="arm", group_sd=True), data).covariance.sd_labels) == 5
    assert lb.scores(fit, data.select_persons(arm == 0)).estimate.tolist() == pytest.approx(
        lb.scores(fit).estimate[arm.repeat(2) == 0].tolist(), abs=1e-4
    )


@pytest.mark.parametrize("formula", ["age", "arm * age", "age + I(age**2)"])
def test_means_are_reported_at_the_samples_covariates(formula):
    fit = lb.mml(L(group="arm", regression=formula), faults.aged_trial(1, 2000))
    means = fit.table("mean").set_index(["group", "time"]).estimate
    assert means[0, 1] == pytest.approx(-0.4 / 0.5**0.5, abs=0.1)
    expected = lb.group_means(fit).set_index(["group", "time"]).estimate
    assert list(means) == pytest.approx(list(expected[means.index]))
    effect = lb.treatment_effect(fit).iloc[0]
    assert effect.standardised_lower < -0.5 < effect.standardised_upper
    assert effect.standardised / effect.estimate == pytest.approx(0.5**0.5, abs=0.04)


@pytest.mark.slow
def test_a_harsh_rater_among_alike_ones_is_found():
    data, true = faults.harsh_rater(1)
    fit = lb.sample(G(), data, seed=1)
    assert covers(fit.table("severity").iloc[-1], true[-1])
    assert lb.rater_report(fit).table.flag.tolist() == [""] * 24 + ["harsh"]


@pytest.mark.slow
def test_a_rater_who_is_harsh_at_one_occasion_is_found():
    design, severity = (
        lb.new_design(150, 4, 4, times=3, raters=20, raters_per_person=2),
        np.zeros(60),
    )
    severity[2] = 2.5
    values = item_values(design, 1, growth=0, ar=0.5, sd=1, severity=severity)
    spec = G(severity="fixed", severity_by_time=True)
    fit = lb.sample(spec, lb.simulate(spec, design, values, seed=1), seed=1)
    found = fit.table("severity").estimate
    assert found[2] - found[:2].mean() == pytest.approx(2.5 * 19 / 20, abs=0.6)


@pytest.mark.slow
def test_a_small_rubric_converges_with_errors_free_of_its_origin(shared):
    layout = {"person": "examinee", "rater": "rater", "item": "item", "score": "score"}
    data = lb.read_responses(shared / "data/uto_osce.csv", categories=range(4), **layout)
    fit = lb.sample(G(), data, seed=1)
    assert fit.info["runs"] == 1
    scores, checks = lb.scores(fit, sum_cut=54), lb.checks(fit)
    assert scores.sum_score_se.mean() == pytest.approx(1.86, abs=0.1)
    assert checks.reliability.reliability.item() == pytest.approx(0.8, abs=0.03)
    assert 1 - (scores.se**2).mean() / ((scores.se**2).mean() + scores.estimate.var()) > 0.75
    clear = (scores.sum_score - 54).abs() > 3 * scores.sum_score_se
    assert clear.any() and (scores.consistency[clear] > 0.97).all()


def test_items_that_all_pass_are_set_aside(shared, tmp_path):
    folder = shared / "cases/files/everyone-passes"
    model = lb.read_model(folder / "model.toml")
    lb.mml(model.spec, model.read(folder / "data.csv")).save(tmp_path / "fit.nc")
    fit = lb.load(tmp_path)
    assert (fit.n_parameters, fit.log_likelihood) == pytest.approx((10, -134.226), abs=1e-3)
    assert fit.table("discrimination").loc[3, ["estimate", "se"]].tolist() == pytest.approx(
        [1.586, 0.338], abs=1e-3
    )
    assert "one answer only: tap1, tap2, tap12." in " ".join(fit.heading())
    assert fit.table("threshold").estimate.notna().sum() == 9


@pytest.mark.parametrize(
    "spec",
    [L(group="arm"), FIXED, FIXED.replace(steps="shared"), FIXED.replace(discrimination="common")],
    ids=repr,
)
def test_what_is_set_aside_changes_nothing_else(spec, tmp_path):
    if spec.family == "gmfml":
        plain, layout = faults.crossed_panel(1), {"rater": "rater"}
    else:
        plain, layout = faults.varied_response(1), {"time": "time", "covariates": "arm"}
    table = plain.to_frame()
    constant = table[table["item"] == "qa"].assign(item="everyone", score=3)
    extra = [constant, table]
    if plain.raters:
        extra.append(table.query("rater == 0 and id < 4").assign(rater=9, score=0))
    layout |= {"person": "id", "item": "item", "score": "score"}
    fit = lb.mml(spec, lb.read_responses(pd.concat(extra), categories=range(-1, 5), **layout))
    expected = lb.mml(spec, lb.read_responses(table, **layout))
    assert (fit.log_likelihood, fit.aic) == pytest.approx(
        (expected.log_likelihood, expected.aic), abs=2e-3
    )
    assert fit.info["set_aside"].get("raters") == (["9"] if plain.raters else None)
    for name in (
        "threshold",
        "population",
        "standardised",
        *["difficulty", "severity"] * bool(plain.raters),
    ):
        own, other = (
            f.table(name).query("se > 0")[["estimate", "se"]].to_numpy() for f in (fit, expected)
        )
        if spec.discrimination == "free" or name != "standardised":
            assert own == pytest.approx(other, abs=2e-3)
    for method in ("eap", "wle", "ml"):
        own, other = (lb.scores(f, method=method) for f in (fit, expected))
        assert own.flag.tolist() == other.flag.tolist()
        assert list(own.estimate) == pytest.approx(list(other.estimate), abs=0.01, nan_ok=True)
        assert list(own.sum_score - 3) == pytest.approx(
            list(other.sum_score), abs=0.03, nan_ok=True
        )
    assert set(lb.simulate(fit, seed=1).to_frame().score) == {0, 1, 2, 3}
    assert "Set aside" in lb.write_report(fit, tmp_path / "report.html").read_text()


def test_an_unused_inner_category_blanks_only_its_thresholds():
    data = faults.crossed_panel(1)
    data = replace(data, score=np.where((data.item == 0) & (data.score == 1), 0, data.score))
    with pytest.warns(lb.ConvergenceWarning, match=r"nobody answered 1 for \(qa\)"):
        table = lb.mml(G(severity="fixed"), data).parameters()
    assert table[table.estimate.isna()].parameter.tolist() == ["threshold"] * 2 + ["step"] * 2


@pytest.mark.parametrize(
    ("spec", "items", "categories", "times"),
    [
        (L(), 1, 2, 2),
        (L(), 1, 5, 2),
        (L(), 2, 2, 1),
        (L(correlation="markov"), 1, 2, 5),
        (G(ar=0), 1, 4, 3),
    ],
)
def test_sampling_refuses_too_few_items(spec, items, categories, times):
    design = lb.new_design(200, items, categories, times=times)
    data = replace(design, score=np.random.default_rng(0).integers(categories, size=len(design)))
    with pytest.raises(lb.InputError, match=r"do not identify the model.*Use more items"):
        lb.sample(spec, data)


def test_two_hundred_groups_by_mml():
    design = lb.new_design({f"g{i}": 10 for i in range(200)}, 6, 4, times=2)
    means = np.random.default_rng(0).normal(0, 0.4, 399)
    values = item_values(design, mean=means, sd=1, correlation=0.7)
    fit = lb.mml(L(group="group"), lb.simulate(L(group="group"), design, values, seed=1))
    assert fit.converged and np.corrcoef(fit.table("mean").estimate, means)[0, 1] > 0.6


def test_draws_that_cannot_be_held_are_refused_at_once(waves):
    with pytest.raises(lb.InputError, match=r"need about [\d.]+ GB.*lower 'draws'"):
        lb.sample(L(), waves, draws=10**13)


def test_too_many_parameters_for_mml_are_refused_at_once():
    design = lb.new_design(60, 2000, 4)
    data = replace(design, score=np.random.default_rng(0).integers(4, size=len(design)))
    with pytest.raises(lb.InputError, match=r"8,000 parameters by MML; the limit is 6,500"):
        lb.mml(L(), data)
    with pytest.raises(lb.InputError, match=r"8,000 item parameters by NUTS; the limit is 3,000"):
        lb.sample(L(), data)


def test_new_responses_to_what_was_set_aside_count_toward_no_score():
    layout = {
        "person": "id",
        "rater": "rater",
        "item": "item",
        "score": "score",
        "categories": range(4),
    }
    table = faults.crossed_panel(1).to_frame()
    stuck = table.query("rater == 0 and id < 2").assign(rater=9, score=0)
    fit = lb.mml(FIXED, lb.read_responses(pd.concat([table, stuck]), **layout))
    assert lb.rater_report(fit).table.flag.tolist() == [""] * 6
    rows = [(p, r, item, 1) for p, r in ((1, 0), (2, 0), (2, 9), (3, 9)) for item in fit.data.items]
    new = lb.read_responses(pd.DataFrame(rows, columns=["id", "rater", "item", "score"]), **layout)
    for method in ("eap", "wle"):
        scores = lb.scores(fit, new, method=method)
        assert scores.estimate[0] == pytest.approx(scores.estimate[1], abs=1e-4)
        assert scores.flag.tolist() == ["", "", "set aside"]


def test_a_test_of_dif_does_not_test_the_spreads_unasked():
    data = faults.unequal_spreads(1)
    split = lb.mml(L(dif={"qa": "arm"}), data)
    assert lb.likelihood_ratio_test(lb.mml(L(group="arm"), data), split).p > 0.01
    with pytest.raises(lb.InputError, match="unequal spreads for DIF"):
        lb.likelihood_ratio_test(lb.mml(L(regression="arm"), data), split)


def test_a_pilot_serves_a_design_with_other_covariates():
    pilot = lb.mml(L(group="arm", regression="age"), faults.aged_trial(0, 300))
    covariates = {"arm": np.arange(3000) % 2, "age": np.random.default_rng(0).normal(70, 10, 3000)}
    design = lb.new_design(3000, pilot.data.items, 4, times=[0, 1], covariates=covariates)
    table = lb.recover(pilot, design, replications=1, method="mml").parameters
    assert table.query("parameter in ('threshold', 'mean')").bias.abs().max() < 0.3


def test_sds_by_occasion_reach_occasions_that_nobody_attended():
    data = faults.fading_effect(1)
    with pytest.warns(lb.ConvergenceWarning):
        fit = lb.sample(G(group="arm"), data.select(data.time > 0), draws=20, seed=1)
    assert set(fit.table("sd").time) == {1, 2, 3, 4}
    design = lb.new_design(40, data.items, 4, times=[0, 1, 2], covariates={"arm": [0, 1] * 20})
    assert len(lb.simulate(fit, design, seed=1)) == len(design)


@pytest.mark.parametrize("most", [1, 3])
def test_an_effect_that_sets_in_before_most_follow_ups(most):
    rng, arm = np.random.default_rng(1), np.arange(1500) % 2
    months = np.column_stack([np.zeros(1500), np.sort(rng.uniform(1, 12, (1500, most)))])
    trait = rng.normal(0, 0.8, (1500, 1)) + rng.normal(0, 0.6, months.shape)
    data = faults.panel(rng, trait - 0.6 * arm[:, None] * (months > 0), {"arm": arm}, age=months)
    effects = lb.treatment_effect(lb.mml(G(group="arm"), data), at=[2, 5, 10])
    assert ((effects.standardised + 0.6).abs() < 2 * effects.standardised_se).all()


def test_a_missed_baseline_is_no_late_entry():
    rng, arm = np.random.default_rng(1), np.arange(400).repeat(4) % 2
    person, month = np.arange(400).repeat(4), np.tile([0, 3, 6, 9], 400)
    trait = rng.normal(0, 0.8, 400)[person] + rng.normal(0, 0.6, 1600) + arm * (month > 0)
    table = faults.answers(rng, trait - 0.5).assign(id=person, month=month, arm=arm)
    table = table.query("month > 0 or id >= 120")
    keys = {"person": "id", "own_time": "month", "covariates": "arm"}
    data = lb.read_responses(table, **keys)
    assert "120 persons are taken to have missed the baseline at 0." in data.notes
    effects = lb.treatment_effect(lb.mml(G(group="arm"), data), at=[3, 6, 9])
    assert ((effects.standardised - 1).abs() < 2 * effects.standardised_se).all()


def two_rated_traits(own_tasks, harsher):
    """Tasks are alike, and the first rater is so much harsher on x and milder on y."""
    rng = np.random.default_rng(3)
    trait = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 200)
    person, task, rater = (
        np.arange(200).repeat(4),
        np.tile(range(4), 200),
        rng.integers(6, size=800),
    )
    x, y = (
        faults.answers(rng, trait[person, k] - sign * harsher * (rater == 0), 3, 1.0).add_prefix(
            name
        )
        for k, (name, sign) in enumerate({"x": 1, "y": -1}.items())
    )
    table = x[task < 2].join(y[task >= 2], how="outer") if own_tasks else x.join(y)
    table = table.assign(id=person, task=task, rater=rater)
    data = lb.read_responses(table, person="id", rater="rater", facets="task")
    return lb.mml(G(traits={"x": list(x), "y": list(y)}, random_effects=[]), data)


def test_tasks_that_each_measure_one_trait_leave_the_means_identified():
    fit = two_rated_traits(own_tasks=True, harsher=0)
    assert fit.table("growth").estimate.abs().max() < 0.2 and fit.table("growth").se.max() < 0.12
    assert lb.rater_report(fit).findings() == []


def test_a_rater_who_is_harsh_on_one_trait_only():
    found = lb.rater_report(two_rated_traits(own_tasks=False, harsher=0.8)).findings()
    lead = "Raters who are harsher or milder on this trait than on the others: 0"
    assert [line[: len(lead) + 6] for line in found if lead in line] == [
        f"x: {lead} (+",
        f"y: {lead} (-",
    ]
