import naive
import numpy as np
import pytest
from cases import GROWTH, GROWTH_VALUES, estimate, item_values

import lirt_bayes as lb
from lirt_bayes.analysis.studies.simulate import simulation_setup
from lirt_bayes.model.drawing import draw_responses
from lirt_bayes.model.values import stack_labels

L, G = lb.LongitudinalGPCM, lb.GMFML


def test_drift_dependence_and_dif_come_back():
    spec = L(drift=["item1"], dependence=["item2"], dif={"item3": "group"})
    design = lb.new_design({"A": 3000, "B": 3000}, 6, 2, times=2)
    planted = {"item1, time 2": [0.2], "item2, given 1": [-1.2], "item3, group B": [0.6]}
    values = item_values(design, threshold=planted, mean=[0.5, 0.3, 0.9], sd=1.2, correlation=0.6)
    data = lb.simulate(spec, design, values, seed=1)
    table = lb.mml(spec.replace(group_sd=False), data).parameters()
    found = [
        estimate(table, "threshold", **labels)
        for labels in ({"item": "item1", "time": 2}, {"given": 1}, {"dif_group": "B"})
    ]
    assert found == pytest.approx([0.2, -1.2, 0.6], abs=0.12)
    assert list(table.estimate.tail(5)) == pytest.approx([0.5, 0.3, 0.9, 1.2, 0.6], abs=0.08)


def test_traits_follow_the_growth_model():
    spec = G(growth=1, ar=2, random_effects=["intercept", "linear"])
    design, rng = lb.new_design(40_000, 1, 2, times=[0, 2, 6, 7]), np.random.default_rng(0)
    values = item_values(
        design,
        1,
        growth=[0.5, 0.2],
        ar=[0.5, 0.2],
        innovation_sd=0.7,
        random_sd=[0.6, 0.1],
        random_correlation=-0.4,
    )
    layout, truth = simulation_setup(spec, design, values, rng)
    table = stack_labels(layout.labels).assign(estimate=np.concatenate(list(truth.values())))
    mean, covariance = naive.Model(layout.spec, design.select(design.person == 0), table).normal(0)
    trait = draw_responses(layout, truth, rng)[1]
    assert trait.mean(0) == pytest.approx(mean, abs=0.02) and np.cov(trait.T) == pytest.approx(
        covariance, abs=0.04
    )


def test_simulation_imposes_the_constraints():
    design = lb.new_design({"A": 9, "B": 9}, 3, 4, times=3, raters=6)
    shared_drift = np.add.outer(GROWTH_VALUES["severity"], [0, 1, 2])
    spec = GROWTH.replace(severity_by_time=True)
    truth = simulation_setup(
        spec, design, GROWTH_VALUES | {"severity": shared_drift}, np.random.default_rng(0)
    )[1]
    assert truth["severity"] == pytest.approx(np.repeat(GROWTH_VALUES["severity"], 3))


def test_from_a_fit_on_its_own_design_or_a_new_one(rated_nuts, waves_mml):
    first, again, other = (lb.simulate(rated_nuts, seed=seed) for seed in (1, 1, 2))
    assert first.fingerprint == again.fingerprint != other.fingerprint
    assert (first.visit == rated_nuts.data.visit).all() and "simulated" in repr(first)
    larger = lb.new_design({"A": 200, "B": 200}, 3, 4, times=3, raters=12, raters_per_person=2)
    assert lb.simulate(rated_nuts, larger, seed=1).score.mean() == pytest.approx(
        rated_nuts.data.score.mean(), abs=0.25
    )
    assert lb.simulate(waves_mml, seed=1).score.mean() == pytest.approx(
        waves_mml.data.score.mean(), abs=0.06
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ar": 1.0}, "not stationary"),
        ({"growth": [1, 2, 3]}, "needs 4 values"),
        ({"severty": 1}, "Did you mean 'severity'"),
        ({"severity": {"rater r01": 1}}, r"'severity' of \(rater r02\)"),
        ({"discrimination": -1}, "cannot be -1"),
    ],
)
def test_bad_values(change, message):
    design = lb.new_design({"A": 3, "B": 3}, 3, 4, times=3, raters=6)
    with pytest.raises(lb.InputError, match=message):
        lb.simulate(GROWTH, design, GROWTH_VALUES | change)


def test_a_design_with_some_of_the_fitted_groups_keeps_their_means():
    spec, design = L(group="group"), lb.new_design({"A": 300, "B": 300}, 4, 3, times=2)
    fit = lb.mml(
        spec,
        lb.simulate(
            spec, design, item_values(design, mean=[1, 0, 1], sd=1, correlation=0.5), seed=1
        ),
    )
    only = lb.simulate(fit, lb.new_design({"B": 2000}, 4, 3, times=2), seed=1).to_frame()
    observed = fit.data.to_frame().query("group == 'B'")
    assert only.groupby("time").score.mean().tolist() == pytest.approx(
        observed.groupby("time").score.mean().tolist(), abs=0.05
    )
