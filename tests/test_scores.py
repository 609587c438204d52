import naive
import numpy as np
import pandas as pd
import pytest
from cases import estimate, item_values
from scipy.optimize import minimize_scalar
from scipy.special import softmax

import lirt_bayes as lb
from lirt_bayes.analysis.studies.simulate import simulation_setup
from lirt_bayes.model.drawing import draw_responses

L, G = lb.LongitudinalGPCM, lb.GMFML
LONG = {"person": "person", "time": "time", "item": "item", "score": "score"}


def test_paper_ml_scores(sleep):
    first = lb.read_responses(
        sleep.to_frame(), person="idnr", time="time", times=[1], item="item", score="score"
    )
    table = lb.scores(lb.mml(L(), first), method="ml").set_index("idnr")
    chosen = table.loc[[110004, 110006, 110008, 110009, 110010]]
    assert list(chosen.estimate) == pytest.approx(
        [1.1467, 0.7362, 1.2822, 1.0333, 1.8551], abs=2e-4
    )
    assert list(chosen.se) == pytest.approx([0.1647, 0.2041, 0.1590, 0.1755, 0.2320], abs=2e-4)
    assert (table.flag == "floor").sum() == 839 and (
        table.estimate.isna() == (table.flag != "")
    ).all()


def test_everyone_gets_a_change_score(sleep):
    fit = lb.mml(L(), sleep)
    assert lb.scores(fit, method="ml").change.notna().sum() == 206
    assert lb.scores(fit).change.notna().sum() == 1318


def test_eap_and_change_match_brute_force(waves_mml):
    table = lb.scores(waves_mml, method="eap", threshold=0.3, cut=0.2)
    model = naive.Model(L(), waves_mml.data, waves_mml.parameters())
    for n in np.flatnonzero(waves_mml.data.seen.all(1))[:12]:
        mesh, weight = model.on_grid(n, 801)
        weight, change, found = softmax(weight), mesh[..., 1] - mesh[..., 0], table.iloc[2 * n + 1]
        for values, mean, se in (
            (mesh[..., 1], found.estimate, found.se),
            (change, found.change, found.change_se),
        ):
            centre = (weight * values).sum()
            assert (mean, se) == pytest.approx(
                (centre, np.sqrt((weight * (values - centre) ** 2).sum())), abs=0.004
            )
        assert found.p_increase == pytest.approx(weight[change > 0.3].sum(), abs=0.012)
        # Consistency is the chance that two draws of the trait fall on the same side of the cut.
        trait, chance = mesh[0, :, 1], weight.sum(0)
        same_side = np.equal.outer(trait >= 0.2, trait >= 0.2)
        assert found.consistency == pytest.approx(chance @ same_side @ chance, abs=0.015)
        assert weight[change < found.change_lower].sum() == pytest.approx(0.025, abs=0.005)


def test_wle_maximises_the_weighted_likelihood(waves_mml):
    table = lb.scores(waves_mml, method="wle")
    model = naive.Model(L(), waves_mml.data, waves_mml.parameters())
    for n in range(12):
        rows = model.ratings(n)[0]

        def loss(theta, rows=rows):
            curve = [
                sum(model.log_probability(row, theta + h) for row in rows) for h in (-1e-3, 0, 1e-3)
            ]
            return -curve[1] - 0.5 * np.log(-np.diff(curve, 2)[0])

        assert table.estimate[2 * n] == pytest.approx(
            minimize_scalar(loss, bounds=(-1, 3)).x, abs=1e-3
        )


def test_intervals_for_change_cover_at_their_nominal_rate():
    design, rng = lb.new_design(3000, 6, 4, times=2, dropout=0.2), np.random.default_rng(0)
    data, trait = draw_responses(
        *simulation_setup(L(), design, item_values(design, mean=0.4, sd=1.2, correlation=0.7), rng),
        rng,
    )
    later, change = lb.scores(lb.mml(L(), data)).query("time == 2"), trait[:, 1] - trait[:, 0]
    covered = (later.change_lower < change) & (change < later.change_upper)
    assert covered.mean() == pytest.approx(0.95, abs=0.012)
    assert covered[later.flag == "no responses"].mean() == pytest.approx(0.95, abs=0.025)


def test_new_persons_are_scored_as_they_would_be_in_the_fit(waves_nuts, rated_nuts):
    frame = waves_nuts.data.to_frame().query("person <= 6").iloc[::-1]
    few = lb.scores(waves_nuts, lb.read_responses(frame, categories=range(4), **LONG))
    pd.testing.assert_frame_equal(few, lb.scores(waves_nuts).head(12), atol=2e-3)
    frame = rated_nuts.data.to_frame().query("group == 'B' and person % 2 == 0")
    new = lb.scores(rated_nuts, lb.read_responses(frame, rater="rater", covariates="group", **LONG))
    old = lb.scores(rated_nuts).merge(new[["person", "time"]])
    assert np.abs(new.estimate - old.estimate).mean() < 0.04 and (
        new.se / old.se
    ).mean() == pytest.approx(1, abs=0.04)
    with pytest.raises(lb.InputError, match="no rater 'r99'"):
        lb.scores(
            rated_nuts,
            lb.read_responses(
                frame.replace("r01", "r99"), rater="rater", covariates="group", **LONG
            ),
        )


def test_sum_scores_pass_marks_and_plausible_values(waves_nuts):
    table = lb.scores(waves_nuts, sum_cut=6)
    complete = table.query("n_responses == 4")
    assert complete.sum_score.mean() == pytest.approx(complete.observed_sum.mean(), abs=0.05)
    assert (
        complete.query("observed_sum > 9").p_pass.min()
        > 0.95
        > 0.05
        > complete.query("observed_sum < 2").p_pass.max()
    )
    values = lb.plausible_values(waves_nuts, count=10).query("time == 1").filter(like="pv")
    assert (values.stack().mean(), values.stack().std()) == pytest.approx((0, 1), abs=0.06)


def test_treatment_effect_with_dropout_at_random():
    spec = L(correlation="markov", group="group", shared_baseline=True, regression="x")
    design = lb.new_design(
        {"control": 1500, "drug": 1500}, 5, 3, times=3, covariates={"x": np.tile([0.0, 1, 2], 1000)}
    )
    values = item_values(design, mean=[0.1, -0.2, 0.2, -0.4], regression=0.2, sd=1, correlation=0.7)
    data = lb.simulate(spec, design, values, seed=1)
    worst = np.bincount(data.person, data.score * (data.time == 1)) > 7
    fit = lb.mml(spec, data.select(~worst[data.person] | (data.time < 2)))
    row = lb.treatment_effect(fit, time=3).iloc[0]
    assert row.lower < -0.6 < row.upper and row.se < 0.06
    sums = data.to_frame().query("time == 3").groupby("group").score.mean() * 5
    assert row.sum_score == pytest.approx(sums["drug"] - sums["control"], abs=0.2)

    # Moving a group's drop-outs by its tipping shift must move the interval's end to 0.
    later = lb.scores(fit, method="eap").query("time == 3")
    arm, left = data.covariates["group"].to_numpy(), (later.flag == "no responses").to_numpy()

    def effect(group, shift):
        change = later.change + shift * (left & (arm == group))
        return change[arm == "drug"].mean() - change[arm == "control"].mean()

    for group, shift in (("drug", row.tipping_shift), ("control", row.reference_tipping_shift)):
        assert effect(group, shift) - effect(group, 0) == pytest.approx(-row.upper, abs=1e-6)

    # Against the other arm, the effect is that of a fit which takes that arm as its first.
    frame = fit.data.to_frame()
    frame["group"] = np.where(frame["group"] == "drug", "A", "B")
    other = lb.mml(spec, lb.read_responses(frame, covariates=["group", "x"], **LONG))
    restated, refitted = lb.treatment_effect(fit, 3, "drug"), lb.treatment_effect(other, 3)
    for column in ("sum_score", "sum_score_se", "standardised", "dropout"):
        assert restated[column].item() == pytest.approx(refitted[column].item(), rel=2e-3)


@pytest.mark.slow
def test_growth_over_each_persons_own_ages():
    rng = np.random.default_rng(0)
    frame = lb.new_design(150, 4, 4, times=4, dropout=0.1).to_frame()
    frame["age"] = 20 + 10 * (
        frame.time + rng.uniform(-0.45, 0.45, (151, 5))[frame.person, frame.time]
    )
    design = lb.read_responses(
        frame, person="person", age="age", item="item", score="score", categories=range(4)
    )
    data = lb.simulate(
        G(), design, item_values(design, 1, growth=[-1, 0.06], ar=0.6, sd=1.3), seed=1
    )
    table = lb.sample(G(), data, seed=1).parameters()
    for name, labels, truth in (
        ("growth", {"term": "linear"}, 0.06),
        ("ar", {}, 0.6),
        ("sd", {}, 1.3),
    ):
        assert abs(estimate(table, name, **labels) - truth) < 3 * estimate(
            table, name, "se", **labels
        )


def test_a_level_that_was_not_fitted_is_refused():
    design = lb.new_design(300, 4, 3, covariates={"site": np.arange(300) % 3})
    spec = L(regression="C(site)")
    fit = lb.mml(spec, lb.simulate(spec, design, item_values(design, regression=0.3), seed=1))
    new = lb.read_responses(
        fit.data.to_frame().head(4).assign(site=7), categories=range(3), covariates="site", **LONG
    )
    with pytest.raises(lb.InputError, match="not fitted"):
        lb.scores(fit, new)
