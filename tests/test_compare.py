import naive
import numpy as np
import pytest
from cases import GROWTH, estimate, item_values
from scipy.special import logsumexp

import lirt_bayes as lb
from lirt_bayes.analysis.comparing import criteria
from lirt_bayes.analysis.comparing.screen import adjusted
from lirt_bayes.routes.choice import integral

L, G = lb.LongitudinalGPCM, lb.GMFML


def at_draw(fit, row):
    return naive.Model(fit.spec, fit.data, fit.labels.assign(estimate=fit.matrix[row]))


def test_integrated_growth_likelihood_matches_brute_force(rated_nuts):
    found, persons = lb.log_likelihood(rated_nuts).to_numpy().reshape(-1, 80), range(0, 80, 8)
    for row in (0, len(found) - 1):
        gap = found[row, persons] - at_draw(rated_nuts, row).marginal(45, persons)
        assert np.abs(gap).max() < 0.15 and abs(gap.mean()) < 0.04
    assert lb.loo(rated_nuts).integration_error < 0.7


@pytest.mark.parametrize("family", ["waves", "raters"])
@pytest.mark.slow
def test_loo_agrees_with_leaving_persons_out(family, rated_nuts):
    design = lb.new_design(40, 4, 3, times=2, dropout=0.2)
    data = lb.simulate(L(), design, item_values(design, mean=0.3, sd=1, correlation=0.6), seed=1)
    fit = rated_nuts if family == "raters" else lb.sample(L(), data, seed=1)
    # Forty persons leave a wide posterior, which takes more draws to average over.
    found, draws = lb.loo(fit, max_refits=0), 400 if family == "raters" else 4000
    within = logsumexp(lb.log_likelihood(fit), (0, 1)) - np.log(len(fit.matrix))
    for person in np.argsort(within - found.pointwise)[[0, -8, -3]]:
        others = np.arange(fit.data.n_persons) != person
        refit = lb.sample(fit.spec, fit.data.select_persons(others), seed=2)
        held_out = integral(fit.design, refit.draws(draws)).log_likelihood()[:, person]
        expected = logsumexp(held_out) - np.log(len(held_out))
        assert found.pointwise[person] == pytest.approx(expected, abs=0.12)


def test_arviz_works_on_the_kept_log_likelihood(waves_nuts):
    import arviz as az

    ours, matrix = lb.loo(waves_nuts), lb.log_likelihood(waves_nuts)
    theirs = az.loo(waves_nuts.idata, pointwise=True)
    assert matrix.shape == (*waves_nuts.idata["posterior"]["threshold"].shape[:2], 500)
    assert matrix[0, 0, :20].to_numpy() == pytest.approx(
        at_draw(waves_nuts, 0).marginal(persons=range(20)), abs=1e-4
    )
    assert (ours.elpd, ours.se, ours.p) == pytest.approx(
        (theirs.elpd, theirs.se, theirs.p), abs=0.02
    )
    assert lb.waic(waves_nuts).elpd == pytest.approx(ours.elpd, abs=0.2)


def test_high_pareto_k_is_repaired_by_refits(monkeypatch, waves_nuts):
    from arviz_stats.base import array_stats

    good, smooth, calls = lb.loo(waves_nuts), array_stats.psislw, iter(range(10**6))

    def spoiled(column, r_eff):
        weights, k = smooth(column, r_eff=r_eff)
        return (weights + 5, 1.0) if next(calls) == 3 else (weights, k)

    monkeypatch.setattr(array_stats, "psislw", spoiled)
    repaired = lb.loo(waves_nuts)
    assert repaired.refitted >= 1 and repaired.unreliable == 0 and repaired.pareto_k.max() == 1
    assert repaired.pointwise == pytest.approx(good.pointwise, abs=0.15)


@pytest.mark.slow
def test_kfold_scores_each_person_by_a_fit_to_the_other_folds():
    design = lb.new_design(90, 4, 3, times=2)
    data = lb.simulate(L(), design, item_values(design, mean=0.3, sd=1, correlation=0.6), seed=1)
    fit = lb.sample(L(), data, seed=1)
    found = lb.kfold(fit, folds=3)
    assert lb.compare({"only": found}).criterion[0] == "3-fold"
    fold = np.random.default_rng(0).permutation(90)[:30]
    refit = lb.sample(L(), data.select_persons(~np.isin(np.arange(90), fold)), seed=2)
    held_out, within = (
        (
            logsumexp(integral(fit.design, one.draws()).log_likelihood()[:, fold], 0)
            - np.log(len(one.matrix))
        ).sum()
        for one in (refit, fit)
    )
    assert found.pointwise[fold].sum() == pytest.approx(held_out, abs=0.4) and within > held_out + 2


def test_the_true_model_ranks_first_and_unconverged_fits_are_marked(rated_nuts):
    with pytest.warns(lb.ConvergenceWarning):
        poorer = lb.sample(
            GROWTH.replace(ar=0, growth=0, severity="fixed"), rated_nuts.data, seed=1, draws=100
        )
    for criterion in ("loo", "waic", "dic"):
        table = lb.compare(
            {"poorer": poorer, "true": rated_nuts},
            criterion,
            **{"max_refits": 0} if criterion == "loo" else {},
        )
        assert table.model.tolist() == ["true", "poorer"] and table.converged.tolist() == [
            True,
            False,
        ]
        assert table.kind[0].startswith("conditional" if criterion == "dic" else "marginal")
        assert (
            table.log_pseudo_bf[1] < 0
            if criterion == "dic"
            else table.weight[0] > 0.8 and table.elpd_diff[1] < -2 * table.dse[1]
        )


def test_stacking_survives_persons_with_many_responses():
    pointwise = -2000 + np.random.default_rng(0).normal(size=(2, 50)) + [[3], [0]]
    table = lb.compare(
        {
            name: criteria.Criterion("loo", criteria.PERSON, row, 1, "", True)
            for name, row in zip("ab", pointwise, strict=True)
        }
    )
    assert table.weight[0] > 0.9 and table.elpd[0] == pytest.approx(pointwise[0].sum())


def test_refusals(waves, waves_nuts, waves_mml):
    fewer = lb.mml(L(), waves.select(np.arange(len(waves)) > 0))
    for fits, criterion, message in [
        ({"a": waves_mml, "b": fewer}, None, "different responses"),
        ({"a": waves_nuts, "b": waves_mml}, None, "one method"),
        ({"a": lb.loo(waves_nuts), "b": lb.dic(waves_nuts)}, None, "different questions"),
        ({"a": waves_mml}, "loo", "needs posterior draws"),
        ({"a": waves_nuts}, "aic", "needs MML"),
    ]:
        with pytest.raises(lb.InputError, match=message):
            lb.compare(fits, criterion)
    for small, large in [
        (L(drift=["awake"]), L(drift=["fallasl", "sleepba"])),
        (L(), L(discrimination="common", drift=["awake", "fallasl"])),
        (L(), L()),
    ]:
        with pytest.raises(lb.InputError, match="not nested"):
            lb.likelihood_ratio_test(lb.mml(small, waves), lb.mml(large, waves))


def test_sleep_likelihood_ratios(sleep):
    first = lb.read_responses(
        sleep.to_frame(), person="idnr", time="time", times=[1], item="item", score="score"
    )
    found = lb.likelihood_ratio_test(lb.mml(L(), first), lb.mml(L(discrimination="common"), first))
    assert (found.statistic, found.df) == pytest.approx((70.87, 3), abs=0.01)
    specs = {
        "stable": L(),
        "drift": L(drift=["awake"]),
        "awake": L(dependence=["awake"]),
        "wokenup": L(dependence=["wokenup"]),
    }
    table = lb.compare({name: lb.mml(spec, sleep) for name, spec in specs.items()}).set_index(
        "model"
    )
    assert table.index[0] == "wokenup" and set(table.against.dropna()) == {"stable"}
    assert table.loc[["drift", "awake", "wokenup"], ["statistic", "df"]].to_numpy(
        float
    ) == pytest.approx(np.array([[17.42, 4], [27.74, 16], [73.33, 16]]), abs=0.01)


def test_sleep_screen(sleep):
    table = lb.screen(L(), sleep).table
    for item, test, expected in [
        ("awake", "drift", (17.42, 4)),
        ("awake", "dependence", (11.26, 12)),
        ("wokenup", "dependence", (68.23, 12)),
    ]:
        assert [
            estimate(table, column=name, item=item, test=test) for name in ("statistic", "df")
        ] == pytest.approx(expected, abs=0.01)
    assert table.statistic.notna().all() and "Empty cell" in estimate(
        table, column="note", item="fallasl", test="dependence"
    )
    row = table.iloc[0]
    assert (row.change_anchored, row.change_freed) == pytest.approx((-0.3478, -0.3359), abs=1e-3)


def test_stepwise_screen_finds_what_was_planted_and_nothing_else():
    truth = L(drift=["item1"], dependence=["item2"], dif={"item3": "group"})
    design = lb.new_design({"A": 600, "B": 600}, 6, 2, times=2)
    planted = {"item1, time 2": [0.1], "item2, given 1": [-1.4], "item3, group B": [0.6]}
    data = lb.simulate(
        truth,
        design,
        item_values(design, threshold=planted, mean=[1, 0.2, 1.2], sd=1, correlation=0.6),
        seed=1,
    )
    # For a binary item at two waves, a lasting effect with drift would fit as well as dependence.
    found = lb.screen(L(group="group"), data, tests=["drift", "dependence", "dif"], stepwise=True)
    assert found.spec == truth.replace(group="group") and not found.final.flagged.any()
    assert not estimate(found.table, column="flagged", item="item1", test="dependence")
    assert -0.3 < estimate(found.steps, column="signed_effect", item="item1") < -0.1


def test_a_group_difference_is_not_read_as_dif():
    design = lb.new_design({"A": 500, "B": 500}, 5, 3)
    data = lb.simulate(L(group="group"), design, item_values(design, mean=1), seed=1)
    table = lb.screen(L(), data).table
    assert set(table.test) == {"dif"} and not table.flagged.any() and (table.df == 3).all()


def test_models_that_mml_cannot_fit_are_screened_from_the_posterior():
    spec = G(dif={"item1": "group"}, severity="fixed", ar=0)
    design = lb.new_design({"A": 50, "B": 50}, 4, 3, times=2, raters=2)
    values = item_values(
        design, 1, threshold={"item1, group B": [-0.2, 1.0]}, growth=0, sd=1.2, severity=0
    )
    table = lb.screen(
        spec.replace(dif={}, group="group"),
        lb.simulate(spec, design, values, seed=1),
        tests=["dif"],
    ).table
    assert list(table.flagged) == [True, False, False, False] and (table.df == 3).all()


def test_adjustment():
    import pandas as pd
    from scipy.stats import false_discovery_control

    p = pd.Series([0.04, np.nan, 0.01, 0.03])
    assert adjusted(p, "holm").dropna().tolist() == pytest.approx([0.06, 0.03, 0.06])
    assert adjusted(p, "bh").dropna().to_numpy() == pytest.approx(
        false_discovery_control(p.dropna())
    )
