"""Numbers that are derived from a fit, against what they claim to be."""

from dataclasses import replace

import faults
import naive
import numpy as np
import pandas as pd
import pytest
from cases import item_values
from scipy.special import softmax

import lirt_bayes as lb
from lirt_bayes.inference import nuts
from lirt_bayes.model.design import make_design
from lirt_bayes.routes.grid.route import GridRoute
from lirt_bayes.routes.guided.route import GuidedRoute

L, G = lb.LongitudinalGPCM, lb.GMFML


def test_reliability_is_that_of_one_occasion(shared, reference):
    items = reference("wider_models")["epi_two_traits"]["traits"]["N"]
    layout = {"person": ["study", "id"], "time": "time", "items": items, "categories": [2, 1]}
    both = lb.checks(lb.mml(L(), lb.read_responses(shared / "data/epiR.csv", **layout))).reliability
    first = lb.mml(L(), lb.read_responses(shared / "data/epiR.csv", times=[1], **layout))
    assert both.reliability[0] == pytest.approx(0.83, abs=0.01)
    assert both.reliability[0] == pytest.approx(
        1 - (lb.scores(first, method="eap").se ** 2).mean(), abs=0.01
    )
    assert both.model_reliability[0] == pytest.approx(0.9, abs=0.015)


def test_reliability_borrows_nothing_from_covariates():
    data = faults.aged_trial(1, 1000)
    plain, adjusted = (
        lb.checks(lb.mml(L(group="arm", regression=x), data)).reliability for x in (None, "age")
    )
    assert list(adjusted.reliability) == pytest.approx(list(plain.reliability), abs=0.005)


@pytest.mark.slow
def test_likelihood_scores_and_reliability_count_the_raters_variation():
    data, trait = faults.varying_raters(1)
    fit = lb.sample(G(), data, seed=1)
    for method in ("wle", "ml"):
        table = lb.scores(fit, method=method).assign(truth=trait).dropna(subset="se")
        assert table.truth.between(table.lower, table.upper).mean() == pytest.approx(0.95, abs=0.03)
    table = lb.checks(fit).reliability
    assert table.reliability[0] == pytest.approx(table.model_reliability[0], abs=0.01)


def test_wald_intervals_keep_to_the_parameters_range():
    design = lb.new_design(150, 4, 3, times=2)
    data = lb.simulate(L(), design, item_values(design, mean=0, sd=1, correlation=0.93), seed=4)
    row = lb.mml(L(), data).table("correlation").iloc[0]
    assert row.lower < row.estimate < row.upper < 1 < row.estimate + 1.96 * row.se


def test_a_new_persons_missed_visit_is_dated_by_the_fit():
    data = faults.cohorts(1, persons=60)
    with pytest.warns(lb.ConvergenceWarning):
        fit = lb.sample(G(growth=1), data, draws=20, seed=1)
    table = data.to_frame().query("id < 2 and not (id == 0 and time == 2)")
    table["age"] += 10 * table.id * table.time
    layout = {"person": "id", "time": "time", "age": "age", "item": "item", "score": "score"}
    new = lb.read_responses(table, categories=range(4), **layout)
    assert np.diff(fit.design_for(new).means.clock.elapsed[0]) == pytest.approx([1, 1])


def test_sum_scores_average_over_the_answer_that_an_item_depends_on():
    spec, design = L(dependence={"item2": "item1"}), lb.new_design(2000, 5, 2)
    planted = {"item2, given 0": [1.5], "item2, given 1": [-1.5]}
    data = lb.simulate(spec, design, item_values(design, threshold=planted), seed=1)
    scores = lb.scores(lb.mml(spec, data))
    assert scores.sum_score.mean() == pytest.approx(scores.observed_sum.mean(), abs=0.02)


def test_sum_scores_match_a_direct_integral(waves_mml):
    model, scores = (
        naive.Model(L(), waves_mml.data, waves_mml.parameters()),
        lb.scores(waves_mml, method="eap"),
    )
    person = int(np.argmax(np.bincount(waves_mml.data.person, waves_mml.data.score) == 9))
    mesh, weight = model.on_grid(person, 161)
    rows = [
        {"item": item, "time": 1, "score": k} for item in waves_mml.data.items for k in (1, 2, 3)
    ]
    points = sum(row["score"] * np.exp(model.log_probability(row, mesh[..., 0])) for row in rows)
    assert scores.sum_score[2 * person] == pytest.approx((softmax(weight) * points).sum(), abs=0.02)


def test_persons_without_responses_change_no_criterion(waves, waves_nuts):
    empty = pd.DataFrame({"person": np.arange(1001, 1500)})
    persons = pd.concat([waves.persons, empty], ignore_index=True)
    data = replace(waves, persons=persons, covariates=pd.DataFrame(index=persons.index))
    padded = lb.sample(L(), data, seed=1)
    for criterion in (lb.loo, lb.waic):
        assert criterion(padded).se == pytest.approx(criterion(waves_nuts).se, rel=0.005)
    first, second = (lb.compare({"m": lb.mml(L(), one)}).se[0] for one in (data, waves))
    assert first == pytest.approx(second, rel=1e-4)


def test_a_grid_check_that_gives_nan_has_failed():
    route = GridRoute.of(make_design(L(regression="age"), faults.aged_trial(1, 40)))
    x = route.layout.start
    x[route.layout[route.model.trait.coefficient]] = 1e6
    assert route.refined([route.layout.start, x], 0.01)[1] == np.inf


def test_refits_keep_the_fits_settings(waves, monkeypatch):
    given, used = {"chains": 3, "draws": 60, "target_accept": 0.93, "max_treedepth": 6}, []
    with pytest.warns(lb.ConvergenceWarning):
        fit = lb.sample(
            L(), waves.select_persons(np.arange(500) < 80), seed=1, integrate=False, **given
        )
    run_once = nuts.run_once

    def watched(route, settings, *others):
        used.append((type(route), {name: getattr(settings, name) for name in given}))
        return run_once(route, settings, *others)

    monkeypatch.setattr(nuts, "run_once", watched)
    monkeypatch.setattr("lirt_bayes.workers.cores", lambda: 1)
    lb.kfold(fit, folds=2)
    assert used == [(GuidedRoute, given)] * 2


def test_results_of_a_failed_fit_say_so(waves):
    with pytest.warns(lb.ConvergenceWarning):
        fit = lb.sample(L(), waves, draws=20, seed=1)
    for function in (lb.plausible_values, lb.group_means, lb.scores):
        with pytest.warns(lb.ConvergenceWarning, match="rest on a failed fit"):
            table = function(fit)
    assert set(table.flag) >= {"not converged", "not converged; floor"}
    assert table.flag.str.startswith("not converged").all()


def test_a_flat_item_does_not_blur_the_scores_of_an_mml_fit(shared):
    table = pd.read_csv(shared / "data/smocc.csv").query("agedays < 135")
    items = table.filter(like="ddi").dropna(axis=1, thresh=500).columns
    layout = {"person": "subjid", "time": "agedays", "time_bins": [45.66, 76.1], "items": items}
    fit = lb.mml(L(correlation="markov"), lb.read_responses(table, duplicates="first", **layout))
    assert fit.table("threshold").se.max() > 20
    few = fit.data.select_persons(np.arange(fit.data.n_persons) < 100)
    drawn, held = (lb.scores(fit, few, method=method) for method in ("posterior", "eap"))
    assert (drawn.change_se / held.change_se).median() == pytest.approx(1, abs=0.1)
    assert (drawn.estimate - held.estimate).abs().median() < 0.02
