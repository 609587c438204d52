"""Splines, covariates that vary by visit, and drift in real time."""

from dataclasses import replace

import naive_wider
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, ndtr, softmax
from test_terms import answers

import lirt_bayes as lb

L, G = lb.LongitudinalGPCM, lb.GMFML


def cohort(persons=500, seed=0, residual=0.0):
    """Five visits at own times. The drug helps by 0.8 until month 6, and then no more.

    A dose lowers the trait by 0.5, and item a gets harder by 0.03 a month.
    """
    rng = np.random.default_rng(seed)
    month = np.arange(5) * 6 + rng.uniform(0, 4, (persons, 5)) * (np.arange(5) > 0)
    arm, dose = (
        np.arange(persons)[:, None] % 2,
        1 * (rng.random((persons, 5)) < np.linspace(0.1, 0.7, 5)),
    )
    trait = rng.normal(0, 1, (persons, 1)) - 0.8 * arm * np.minimum(month / 6, 1) - 0.5 * dose
    trait += rng.normal(0, residual, trait.shape)
    table = answers(trait.reshape(-1, 1) - 0.03 * month.reshape(-1, 1) * [1, 0, 0, 0], rng)
    person = np.arange(persons).repeat(5)
    table = table.assign(id=person, month=month.ravel(), arm=arm[person], dose=dose.ravel())
    return lb.read_responses(table, person="id", own_time="month", covariates=["arm", "dose"])


SPEC = G(
    group="arm",
    growth={"knots": [0, 6, 28], "degree": 1},
    random_effects=["intercept"],
    residual=False,
    constant="dose",
    trend=["a"],
)


@pytest.fixture(scope="module")
def fit():
    return lb.mml(SPEC, cohort())


def integrated_apart(fit):
    """The log-likelihood of a probit model without a residual, by adaptive importance sampling."""
    table = fit.parameters()
    ages = pd.DataFrame(fit.data.ages).ffill(axis=1).to_numpy()
    data = replace(fit.data, ages=ages, persons=fit.data.persons.set_axis(["person"], axis=1))
    model, total = naive_wider.Model(fit.spec, data, table), 0.0
    slope, beta = (
        table.estimate[table.parameter == name].to_numpy()
        for name in ("discrimination", "threshold")
    )
    beta = np.pad(beta.reshape(len(slope), -1), ((0, 0), (1, 1)), constant_values=(-99, 99))
    points = stats.norm.ppf(stats.qmc.Sobol(4, rng=0).random(2048))
    for n in range(fit.data.n_persons):
        item, time, score = (
            getattr(fit.data, key)[fit.data.person == n] for key in ("item", "time", "score")
        )
        mean, covariance = model.normal(n)
        sizes, axes = np.linalg.eigh(covariance)
        root, centre, scale = (axes * sizes.clip(0) ** 0.5)[:, -4:], np.zeros(4), np.eye(4)
        raw = points * np.random.default_rng(n).choice([-1, 1], 4)
        for _ in range(5):
            z = centre + raw @ scale.T
            trait = (mean + z @ root.T)[:, time]
            above, beyond = (ndtr(slope[item] * (trait - beta[item, score + k])) for k in (0, 1))
            weight = np.log(above - beyond + 1e-300).sum(1) + (raw**2 - z**2).sum(1) / 2
            weight += np.log(np.diag(scale)).sum()
            centre = softmax(weight) @ z
            scale = 1.15 * np.linalg.cholesky(
                (z - centre).T * softmax(weight) @ (z - centre) + 1e-3 * np.eye(4)
            )
        total += logsumexp(weight) - np.log(len(z))
    return total


def test_lcmms_model_of_the_hads(shared, reference):
    expected = reference("wider_models")["hads_spline_growth"]
    items = [f"hads_{i}" for i in range(2, 15, 2)]
    data = lb.read_responses(
        shared / "data/hads.csv", person="ID", own_time="time", items=items, covariates="grp"
    )
    spec = G(
        item_type="graded_probit",
        group="grp",
        growth={"knots": [0, 7, 15, 60]},
        random_effects=["intercept", "spline"],
        residual=False,
    )
    fit = lb.mml(spec, data)
    # The reference lies a little below the maximum, whose covariance is singular.
    assert fit.log_likelihood > expected["log_likelihood"]
    assert fit.log_likelihood == pytest.approx(integrated_apart(fit), abs=0.3)
    assert fit.n_parameters == expected["n_parameters"]
    slopes = fit.table("discrimination").estimate.to_numpy()
    assert slopes / slopes[0] == pytest.approx(expected["slopes_over_first"], rel=0.02)


def test_a_broken_line_a_dose_and_a_trend_are_recovered(fit):
    # The GMFM-L's unit makes the slopes 1, and they were 1.2. Means are at the average dose.
    for name, truth in (
        ("constant", [-0.5]),
        ("trend", [0.18, 0.84]),
        ("growth", [-0.2, -0.2, 0, -0.8, 0, -0.8]),
    ):
        table = fit.table(name)
        assert ((table.estimate - 1.2 * np.array(truth)).abs() < 3 * table.se).all()
    assert not lb.checks(fit).findings()
    test = lb.likelihood_ratio_test(lb.mml(SPEC.replace(trend=[]), fit.data), fit)
    assert test.df == 2 and test.p < 1e-6


def test_effects_can_be_asked_for_at_any_time(fit):
    effects = lb.treatment_effect(fit, at=[3, 20])
    assert ((effects.estimate - [-0.48, -0.96]).abs() < 3 * effects.se).all()
    means = lb.group_means(fit, [0, 3, 20]).estimate.to_numpy().reshape(2, 3)
    assert effects.estimate.to_numpy() == pytest.approx(
        np.diff(means - means[:, :1], axis=0)[0, 1:]
    )
    assert (effects.sum_score < 0).all() and effects.time.tolist() == [3, 20]
    with pytest.raises(lb.InputError, match="after the entry"):
        lb.treatment_effect(fit, at=-1)


def test_varying_covariates_are_saved_and_serve_new_persons(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded, table = lb.load(tmp_path), fit.data.to_frame().query("id < 3")
    keys = {
        "person": "id",
        "own_time": "age",
        "item": "item",
        "score": "score",
        "categories": range(4),
    }
    new = lb.read_responses(table.query("time < 4"), **keys, covariates=["arm", "dose"])
    same = fit.data.select(fit.data.time < 3).select_persons(np.arange(500) < 3)
    own, other = (lb.scores(loaded, one, method="eap").query("time < 4") for one in (new, same))
    assert own.estimate.to_numpy() == pytest.approx(other.estimate, abs=0.02)
    assert "piecewise linear" in lb.write_report(loaded, tmp_path / "report.html").read_text()
    with pytest.raises(lb.InputError, match=r"'dose' varies within person \d+ \([01], [01]\)"):
        lb.mml(G(group="dose"), fit.data)
    gaps = table.assign(dose=table.dose.mask((table.id == 1) & (table.time == 2)))
    with pytest.raises(lb.InputError, match="time 2 of person 1"):
        lb.scores(loaded, lb.read_responses(gaps, **keys, covariates=["arm", "dose"]))


def test_a_missing_residual_is_flagged_and_tested():
    data = cohort(300, residual=0.6)
    without = lb.mml(SPEC, data)
    assert any("residual = true" in text for text in lb.checks(without).findings())
    test = lb.likelihood_ratio_test(without, lb.mml(SPEC.replace(residual=True, ar=0), data))
    assert (test.df, test.at_zero) == (1, 1) and test.p < 1e-6


def test_a_medication_that_changes_between_visits(shared):
    folder = shared / "cases/files/time-varying"
    model = lb.read_model(folder / "model.toml")
    table = lb.mml(model.spec, model.read(folder / "data.csv")).table("constant")
    assert table.estimate[0] == pytest.approx(-0.6, abs=2 * table.se[0]) and table.se[0] < 0.15


def test_one_item_is_enough_without_a_residual():
    spec, design = (
        G(growth=1, random_effects=["intercept"], residual=False),
        lb.new_design(400, 1, 4, times=4),
    )
    values = {"discrimination": 1, "threshold": [-1, 0, 1], "growth": [0, 0.3], "random_sd": 1.2}
    fits = (lb.mml(spec, lb.simulate(spec, design, values, seed=seed)) for seed in range(10))
    rows = pd.concat([fit.table("random_sd") for fit in fits])
    assert rows.estimate.mean() == pytest.approx(1.2, abs=3 * rows.se.mean() / 10**0.5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"growth": {"knots": [6, 0]}}, "rising times"),
        ({"growth": {"knots": [0, 50, 60, 70], "degree": 1}}, "cannot identify a spline"),
        ({"growth": {"knots": [0, 6], "order": 1}}, "Unknown key 'order'"),
        ({"growth": 1, "random_effects": ["spline"]}, "no term of this"),
        ({"residual": False}, "Add those"),
        ({"trend": list("abcd")}, "No anchor"),
        ({"constant": "I(dose * 0)"}, "cannot identify the constant"),
    ],
)
def test_curves_that_cannot_be_fitted_are_refused(keys, message):
    with pytest.raises(lb.InputError, match=message):
        lb.check_data(cohort(30), G(**keys))


def test_a_wide_table_has_a_column_of_the_covariate_for_each_wave():
    long = cohort(40).to_frame().drop(columns="age")
    keys = {
        "person": "id",
        "covariates": ["arm", "dose"],
        "missing": [-9],
        "missing_in": {"dose": [-9]},
    }
    wide = long.pivot(index=["id", "arm"], columns=["item", "time"], values="score")
    wide.columns = [f"{item}_{time}" for item, time in wide.columns]
    doses = long.pivot_table("dose", ["id", "arm"], "time").add_prefix("Dose_")
    table = wide.join(doses.iloc[:, ::-1]).reset_index()[::-1]
    own = lb.read_responses(table, columns="{item}_{time}", items=list("abcd"), **keys)
    other = lb.read_responses(long, time="time", item="item", score="score", **keys)
    pd.testing.assert_frame_equal(own.to_frame(), other.to_frame())
    with pytest.raises(lb.InputError, match="'dose' has columns for the occasions 1, 2, 3, 4"):
        lb.read_responses(
            table.drop(columns="Dose_5"), columns="{item}_{time}", items=list("abcd"), **keys
        )
