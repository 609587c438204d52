"""MML beyond the grid, and with survey weights."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cases import GROWTH, item_values, rated
from scipy import stats

import lirt_bayes as lb
from lirt_bayes.analysis.studies import published
from lirt_bayes.inference import mml
from lirt_bayes.model.component import repeated
from lirt_bayes.routes.grid.integral import OnGrid
from lirt_bayes.routes.guided.integral import ByImportance
from lirt_bayes.routes.guided.marginal import ImportanceRoute
from lirt_bayes.routes.integral import trait_array

L, G = lb.LongitudinalGPCM, lb.GMFML


@pytest.mark.parametrize("growth", [False, True])
def test_importance_sampling_finds_what_the_grid_does(growth, waves, monkeypatch):
    spec, data = (
        (GROWTH.replace(severity="fixed", severity_by_time=True), rated())
        if growth
        else (L(), waves)
    )
    exact = lb.mml(spec, data)
    monkeypatch.setattr(mml, "for_maximising", ImportanceRoute.of)
    fit = lb.mml(spec, data)
    assert "grid" in exact.info and 0 < fit.info["monte_carlo_error"] < 0.1
    assert fit.log_likelihood == pytest.approx(
        exact.log_likelihood, abs=3 * fit.info["monte_carlo_error"]
    )
    own, other = fit.parameters(), exact.parameters()
    assert ((own.estimate - other.estimate).abs() < 0.15 * other.se + 1e-9).all()
    assert own.se.to_numpy() == pytest.approx(other.se, rel=0.05)
    assert lb.mml(spec, data).log_likelihood == fit.log_likelihood


def test_mml_of_a_rater_model_is_near_its_posterior(rated_nuts):
    fit = lb.mml(GROWTH, rated_nuts.data)
    for name in ("discrimination", "threshold", "growth", "sd", "ar", "severity"):
        own, posterior = fit.table(name), rated_nuts.table(name)
        assert ((own.estimate - posterior.estimate).abs() < 0.8 * posterior.se).all()
        assert own.se.to_numpy() == pytest.approx(posterior.se, rel=0.2)
    assert np.corrcoef(lb.scores(fit).estimate, lb.scores(rated_nuts).estimate)[0, 1] > 0.99


def test_an_sd_of_zero_is_a_valid_maximum_and_its_test_keeps_its_level():
    design, found = lb.new_design(150, 4, 3, times=2), []
    values = item_values(design, mean=0.2, sd=1, correlation=0.5)
    for seed in range(12):
        data = lb.simulate(L(), design, values, seed=seed)
        fit = lb.mml(L(random_effects=["person:item[item2]"]), data)
        row, test = fit.table("random_sd").iloc[0], lb.likelihood_ratio_test(lb.mml(L(), data), fit)
        assert 0 <= row.lower <= row.estimate < row.upper
        assert test.p == (
            pytest.approx(stats.chi2.sf(test.statistic, 1) / 2) if test.statistic else 1
        )
        found.append((row.estimate, test.p))
    sds, p = np.transpose(found)
    assert 3 <= (sds == 0).sum() <= 9 and (p < 0.05).sum() <= 2


def test_random_coefficients_are_recovered_and_may_be_singular():
    spec, design = (
        G(growth=1, ar=0, random_effects=["intercept", "linear"]),
        lb.new_design(250, 4, 4, times=4),
    )
    values = item_values(design, 1.0, growth=[0, 0.2], sd=0.5, random_correlation=-0.4)
    fits = [
        lb.mml(spec, lb.simulate(spec, design, values | {"random_sd": [1.2, slope]}, seed=1))
        for slope in (0.5, 0.0)
    ]
    for name, truth in (("random_sd", [1.2, 0.5]), ("random_correlation", [-0.4])):
        table = fits[0].table(name)
        assert ((table.estimate - truth).abs() < 3 * table.se).all()
    assert fits[1].converged and fits[1].table("random_sd").lower[1] == 0
    smaller = lb.mml(spec.replace(random_effects=["intercept"]), fits[0].data)
    test = lb.likelihood_ratio_test(smaller, fits[0])
    assert test.p == pytest.approx(stats.chi2.sf(test.statistic, [1, 2]).mean())
    with pytest.raises(lb.InputError, match="correlation between occasions"):
        lb.likelihood_ratio_test(lb.mml(G(growth=1, ar=1), fits[0].data), fits[0])


def test_needless_random_coefficients_leave_the_rest_as_certain_as_it_was():
    data = lb.simulate(published.MODELS["M8"], published.m8_design(), published.m8_values(), seed=1)
    fit = lb.mml(published.MODELS["M10"], data)
    assert fit.converged and (fit.table("random_sd").lower == 0).all()
    # Without them it is 0.031.
    assert 0.03 < fit.table("sd").se[0] < 0.06


def surveyed(seed, persons=900):
    """Those who worsen are sampled a third as often. The population's mean change is 0.3."""
    design = lb.new_design(persons, 4, 3, times=2)
    data = lb.simulate(L(), design, item_values(design, mean=0.3, sd=1, correlation=0.5), seed=seed)
    sums = np.bincount(data.visit, data.score).reshape(-1, 2)
    chance = np.where(sums[:, 1] < sums[:, 0], 0.25, 0.75)
    return replace(data, weights=1 / chance).select_persons(
        np.random.default_rng(seed).random(persons) < chance
    )


@pytest.mark.slow
def test_weights_undo_informative_sampling_with_honest_errors():
    rows = pd.concat([lb.mml(L(), surveyed(seed)).table("mean") for seed in range(40)])
    assert rows.estimate.mean() == pytest.approx(0.3, abs=0.04)
    assert rows.se.mean() == pytest.approx(rows.estimate.std(), rel=0.25)
    assert lb.mml(L(), replace(surveyed(0), weights=None)).table("mean").lower[0] > 0.3


@pytest.mark.parametrize("terms", [None, ["person:item[item1]"]])
def test_whole_weights_give_the_estimates_of_repeated_persons(terms, tmp_path):
    table = surveyed(1).to_frame().assign(weight=lambda t: 1 + t.person % 3)
    keys = {"person": "person", "time": "time", "item": "item", "score": "score"}
    weighted, repeated = (
        lb.mml(L(random_effects=terms), lb.read_responses(table, **keys, **{key: "weight"}))
        for key in ("weight", "count")
    )
    own, other = weighted.parameters(), repeated.parameters()
    assert ((own.estimate - other.estimate).abs() < 0.2 * other.se).all()
    assert (own.se > 1.2 * other.se).all()
    assert weighted.effective_parameters == pytest.approx(7 / 6 * weighted.n_parameters, rel=0.1)
    weighted.save(tmp_path / "fit.nc")
    assert lb.load(tmp_path).data.fingerprint == weighted.data.fingerprint
    with pytest.raises(lb.InputError, match="sandwich"):
        lb.sample(L(), weighted.data)
    for value, message in ((-1, "is -1 for person"), (np.nan, "is empty for person")):
        wrong = table.assign(weight=table.weight.mask(table.person == table.person[0], value))
        with pytest.raises(lb.InputError, match=message):
            lb.read_responses(wrong, **keys, weight="weight")


def test_draws_and_intervals_of_autocorrelations_stay_in_range():
    spec, design = (
        G(growth=1, ar=1, random_effects=["intercept"]),
        lb.new_design(120, 3, 3, times=3),
    )
    ages = np.random.default_rng(0).uniform(0.5, 1.5, (120, 3)).cumsum(1)
    cases = (
        (spec, replace(design, ages=ages), {"ar": 0.5, "random_sd": 0.7}),
        (G(growth=1, ar=2), design, {"ar": [0.6, 0.3]}),
    )
    for own, layout, values in cases:
        given = item_values(design, 1.0, growth=[0, 0.2], sd=1, **values)
        fit = lb.mml(own, lb.simulate(own, layout, given, seed=4))
        row = fit.table("ar").iloc[-1]
        assert row.se > 0.15 and (0 if own.ar == 1 else -1) < row.lower < row.upper < 1
        for table in (lb.scores(fit).estimate, lb.plausible_values(fit, count=50).pv50):
            assert np.isfinite(table).all()


@pytest.mark.parametrize("method", ["eap", "posterior"])
def test_scores_by_importance_sampling_are_as_good_as_the_grids(method, waves_mml, monkeypatch):
    exact = lb.scores(waves_mml, method=method)
    monkeypatch.setattr("lirt_bayes.routes.choice.beyond_the_grid", lambda design: ["a test"])
    found = lb.scores(waves_mml, method=method)
    for name, se in (("estimate", exact.se), ("se", exact.se), ("change", exact.change_se)):
        assert np.sqrt(np.mean(((found[name] - exact[name]) / se) ** 2)) < 0.04


def test_a_draw_far_from_the_others_gets_the_traits_of_its_own(waves_mml):
    draws = repeated(waves_mml.estimates(), 8)
    draws["discrimination"] = draws["discrimination"] * np.array([0.1] * 7 + [6])[:, None]
    found, exact = (
        trait_array(way(waves_mml.design, draws), 256, np.random.default_rng(0))[-256:].mean(0)
        for way in (ByImportance, OnGrid)
    )
    assert np.abs(found - exact).max() < 0.4


def test_persons_of_weight_zero_count_for_nothing():
    data = surveyed(2)
    kept = np.arange(data.n_persons) % 4 > 0
    with_them, without = (
        lb.mml(L(), own)
        for own in (replace(data, weights=data.weights * kept), data.select_persons(kept))
    )
    assert with_them.bic == pytest.approx(without.bic, abs=0.05)
    top = np.bincount(data.person, (data.item == 1) & (data.score == 2)) > 0
    with pytest.raises(lb.InputError, match="'weight' is 0 have the answer to 'item2' of '2'"):
        lb.mml(L(), replace(data, weights=data.weights * ~top))
    with pytest.raises(lb.InputError, match="sandwich"):
        lb.recover(with_them, replications=1)
