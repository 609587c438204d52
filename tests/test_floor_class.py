"""A class of persons at the floor."""

import numpy as np
import pytest
from test_terms import answers

import lirt_bayes as lb

L = lb.LongitudinalGPCM


def with_class(shares=(0.2, 0.4), persons=900, seed=0):
    """The others improve by 0.5 in the second arm."""
    rng, arm = np.random.default_rng(seed), np.arange(persons) % 2
    trait = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], persons) - np.outer(arm, [0, 0.5])
    member = rng.random(persons) < np.array(shares)[arm]
    person, time = np.indices(trait.shape).reshape(2, -1)
    table = answers(np.where(member[person], -99, trait.ravel() - 0.8), rng).assign(
        id=person, time=time, arm=arm[person]
    )
    return lb.read_responses(table, person="id", time="time", covariates="arm"), member


SPEC = L(group="arm", group_sd=False, floor_class=True)


@pytest.mark.parametrize("way", ["mml", "grid", pytest.param("sampled", marks=pytest.mark.slow)])
def test_the_class_and_the_others_are_recovered(way):
    data, member = with_class()
    fit = (
        lb.mml(SPEC, data)
        if way == "mml"
        else lb.sample(SPEC, data, seed=1, integrate=way == "grid")
    )
    for name, truth in (("floor_share", [0.2, 0.4]), ("correlation", 0.5), ("discrimination", 1.2)):
        assert ((fit.table(name).estimate - truth).abs() < 3 * fit.table(name).se).all()
    scores = lb.scores(fit)
    chance = scores.p_floor_class[::2].to_numpy()
    assert chance.sum() == pytest.approx(member.sum(), rel=0.06) and chance[member].min() > 0.6
    sums = (
        scores.assign(arm=scores.id % 2)
        .groupby(["arm", "time"])[["sum_score", "observed_sum"]]
        .mean()
    )
    assert sums.sum_score.to_numpy() == pytest.approx(sums.observed_sum, abs=0.12)
    observed = np.diff(sums.observed_sum.to_numpy().reshape(2, 2)).ravel() @ [-1, 1]
    assert lb.treatment_effect(fit).sum_score[0] == pytest.approx(observed, abs=0.1)
    assert not lb.checks(fit).findings()


def test_the_checks_name_it_and_its_test_allows_for_the_boundary():
    data = with_class()[0]
    plain = lb.mml(SPEC.replace(floor_class=False), data)
    assert any("floor_class = true" in text for text in lb.checks(plain).findings())
    test = lb.likelihood_ratio_test(plain, lb.mml(SPEC, data))
    assert (test.df, test.at_zero) == (2, 2) and test.p < 1e-6


def test_an_empty_class_is_a_valid_maximum():
    shares = []
    for seed in range(4):
        data = with_class((0, 0), 300, seed)[0]
        fit, plain = (lb.mml(SPEC.replace(floor_class=flag), data) for flag in (True, False))
        assert lb.likelihood_ratio_test(plain, fit).p > 0.01
        shares += list(fit.table("floor_share").estimate)
    assert min(shares) < 1e-3 and max(shares) < 0.06
