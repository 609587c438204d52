"""Several traits."""

import numpy as np
import pandas as pd
import pytest
from cases import estimate
from scipy.special import expit

import lirt_bayes as lb

L, G = lb.LongitudinalGPCM, lb.GMFML
TRAITS = {"mood": list("abcd"), "pain": list("efgh")}
# Pain raises later mood problems, and not the reverse.
LAGS = np.array([[0.5, 0.4], [0.0, 0.6]])


def two_traits(persons=400, seed=0):
    """The drug lowers pain by 0.5 at the last of three waves."""
    rng = np.random.default_rng(seed)
    trait = [rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], persons)]
    for _ in range(2):
        trait.append(trait[-1] @ LAGS.T + rng.normal(0, [0.69, 0.8], (persons, 2)))
    trait, arm = np.stack(trait, 1), np.arange(persons) % 2
    trait[:, 2, 1] -= 0.5 * arm
    person, time = np.indices(trait.shape[:2]).reshape(2, -1)
    chance = expit(2 * (trait.reshape(-1, 2).repeat(4, 1)[..., None] - [-1, 0, 1]))
    table = pd.DataFrame(
        (rng.random((len(person), 8, 1)) < chance).sum(2), columns=list("abcdefgh")
    )
    table = table.assign(id=person, time=time, arm=arm[person])
    return lb.read_responses(table, person="id", time="time", covariates="arm"), trait


@pytest.fixture(scope="module", params=["mml", pytest.param("nuts", marks=pytest.mark.slow)])
def fitted(request):
    data, trait = two_traits()
    spec = L(traits=TRAITS, item_type="graded", correlation="markov", group="arm", group_sd=False)
    return lb.mml(spec, data) if request.param == "mml" else lb.sample(spec, data, seed=1), trait


def test_the_epis_two_traits_agree_with_mirt(shared, reference):
    expected = reference("wider_models")["epi_two_traits"]
    items = [item for own in expected["traits"].values() for item in own]
    data = lb.read_responses(
        shared / "data/epiR.csv",
        person=["study", "id"],
        time="time",
        times=[1],
        items=items,
        categories=[2, 1],
    )
    fit = lb.mml(L(traits=expected["traits"]), data)
    assert fit.log_likelihood == pytest.approx(expected["log_likelihood"], abs=0.01)
    assert fit.n_parameters == expected["n_parameters"]
    assert estimate(fit.parameters(), "correlation") == pytest.approx(
        expected["correlation"], rel=0.02
    )


def test_cross_lags_and_correlations_of_change_are_recovered(fitted):
    fit, trait = fitted
    lags = fit.table("cross_lag")
    assert (
        (lags.estimate - np.tile(LAGS.ravel(), 2)).abs() < 3 * lags.se
    ).all() and lags.se.max() < 0.09
    row = fit.table("trait_correlation").query("term == 'change' and time == 1").iloc[0]
    assert row.estimate == pytest.approx(
        np.corrcoef((trait[:, 1] - trait[:, 0]).T)[0, 1], abs=3 * row.se
    )
    effects = lb.treatment_effect(fit, 2)
    assert effects.trait.tolist() == list(TRAITS)
    assert ((effects.estimate - [0, -0.5]).abs() < 3 * effects.se).all()


def test_scores_cover_both_traits_and_borrow_from_each_other(fitted):
    fit, trait = fitted
    for method in ("wle", "posterior"):
        scores = lb.scores(fit, method=method)
        assert (
            0.93 < np.mean((scores.lower < trait.ravel()) & (trait.ravel() < scores.upper)) < 0.98
        )
    assert np.corrcoef(scores.sum_score, scores.observed_sum)[0, 1] > 0.95
    # Without its own items, a trait is still predicted by the other.
    blind = lb.scores(fit, fit.data.select(fit.data.item >= 4)).query("trait == 'mood'")
    assert (
        lb.scores(fit, fit.data.select(fit.data.item >= 4), method="wle").estimate[::2].isna().all()
    )
    assert (blind.flag == "no responses").all()
    assert np.corrcoef(blind.estimate, trait[..., 0].ravel())[0, 1] > 0.35
    drawn = lb.plausible_values(fit).pv1.to_numpy().reshape(trait.shape)
    assert np.corrcoef(drawn[:, 0].T)[0, 1] == pytest.approx(0.3, abs=0.12)


def test_such_a_fit_is_saved_checked_simulated_and_reported(fitted, tmp_path):
    fitted[0].save(tmp_path / "fit.nc")
    fit = lb.load(tmp_path)
    pd.testing.assert_frame_equal(fit.parameters(), fitted[0].parameters())
    checks = lb.checks(fit)
    assert not checks.findings() and checks.reliability.reliability.between(0.72, 0.88).all()
    sums = [
        own.to_frame().assign(mood=own.item < 4).groupby(["id", "time", "mood"]).score.sum()
        for own in (fit.data, lb.simulate(fit, seed=1))
    ]
    assert sums[0].unstack([1, 2]).corr().to_numpy() == pytest.approx(
        sums[1].unstack([1, 2]).corr().to_numpy(), abs=0.17
    )
    page = lb.write_report(fit, tmp_path / "report.html").read_text()
    assert "pain: Items" in page and "occasion before" in page
    with pytest.raises(lb.InputError, match=r'fit.trait\("mood"\)'):
        lb.plots.growth(fit)


def test_one_trait_of_a_fit_is_like_a_fit_to_its_items(fitted):
    fit = fitted[0]
    part = fit.trait("pain")
    alone = lb.mml(L(item_type="graded", group="arm", group_sd=False), part.data).parameters()
    assert ((part.parameters().estimate - alone.estimate).abs() < 1.5 * alone.se).all()
    assert part.parameters().se.to_numpy() == pytest.approx(alone.se, rel=0.3)


def test_growth_curves_of_two_traits_are_recovered():
    spec = G(traits=TRAITS, growth=1, ar=0, random_effects=["intercept"])
    values = {
        "discrimination": 1,
        "threshold": [-1, 0, 1] * 8,
        "growth": [0.5, 0.2, -0.3, -0.1],
        "sd": [0.8, 0.6],
        "random_sd": [1.0, 1.3],
        "random_correlation": [0.5, -0.4],
    }
    fit = lb.mml(
        spec, lb.simulate(spec, lb.new_design(400, list("abcdefgh"), 4, times=3), values, seed=1)
    )
    for name in ("growth", "sd", "random_sd", "random_correlation"):
        assert ((fit.table(name).estimate - values[name]).abs() < 3 * fit.table(name).se).all()
    assert lb.group_means(fit).query("trait == 'pain'").estimate.to_numpy() == pytest.approx(
        [-0.3, -0.4, -0.5], abs=0.2
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"traits": {"x": list("abc"), "y": list("efgh")}}, "no trait for d"),
        ({"traits": {"x": list("abcde"), "y": list("efgh")}}, "'e' is in two"),
        ({"traits": {"x": list("abcdefg"), "y": ["h"]}}, "two or more items"),
        ({"traits": TRAITS, "drift": list("abcd")}, "No anchor"),
        ({"traits": TRAITS, "dependence_within": {"a": "e"}}, "its own trait"),
    ],
)
def test_traits_that_cannot_be_fitted_are_refused(keys, message):
    with pytest.raises(lb.InputError, match=message):
        lb.check_data(two_traits(30)[0], L(**keys))
