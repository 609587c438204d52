from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cases import estimate, item_values
from conftest import ROOT
from numba.core import event

import lirt_bayes as lb

L, G = lb.LongitudinalGPCM, lb.GMFML
FITS = [path.stem for path in sorted(ROOT.glob("models/[a-z]*.toml"))]
FITS.remove("hads_spline")
FITS += ["drift_fallasl", "drift_sleepba", "drift_wokenup", "dependence_wokenup"]
FITS += ["dependence_awake_sas_split", "dependence_awake_drift_sleepba_sas_split"]


def assert_items(fit, expected, key):
    slopes, thresholds = fit.table("discrimination"), fit.table("threshold")
    assert len(slopes) == len(expected)
    for v, row in enumerate(slopes.to_dict("records")):
        want, own = expected[key(row)], thresholds[fit.design.items.threshold_version == v]
        assert [row["estimate"], *own.estimate] == pytest.approx(
            [want["alpha"], *want["beta"]], abs=0.005
        )
        if "alpha_se" in want:
            assert [row["se"], *own.se] == pytest.approx(
                [want["alpha_se"], *want["beta_se"]], rel=0.02
            )


@pytest.mark.parametrize("name", FITS)
def test_sleep_fits_match_the_reference(name, shared, reference):
    expected, table = reference("sleep_mml")[name], pd.read_csv(shared / "data/cosdata.csv")
    path = ROOT / "models" / f"{name.removesuffix('_sas_split')}.toml"
    model = lb.read_model(path if path.exists() else ROOT / "models/longitudinal.toml")
    spec = model.spec if path.exists() else L(**dict([name.split("_")]))
    if name.endswith("sas_split"):
        table.loc[table.awake1.isna(), "awake2"] = np.nan
    fit = lb.mml(spec, model.read(table))

    def key(row):
        if row.get("given") is not None:
            return f"{row['item']}2|{row['given']}"
        return (
            row["item"]
            if row["item"] in expected["items"]
            else f"{row['item']}{row.get('time') or 1}"
        )

    assert fit.log_likelihood == pytest.approx(expected["loglik"], abs=0.01)
    assert fit.n_parameters == expected["n_par"]
    assert_items(fit, expected["items"], key)
    if "population" in expected:
        found = fit.table("population")
        assert list(found.estimate) == pytest.approx(
            list(expected["population"].values()), abs=0.005
        )
        assert list(found.se) == pytest.approx(list(expected["population_se"].values()), rel=0.02)


def test_every_reference_fit_is_tested(reference):
    assert set(FITS) == set(reference("sleep_mml"))


@pytest.mark.parametrize(
    ("name", "file", "layout"),
    [
        ("lsat6_2pl", "lsat6", {}),
        (
            "verbal_aggression_gpcm",
            "verbal_aggression",
            {"person": "person", "item": "item", "score": "poly"},
        ),
    ],
)
def test_peers_data(name, file, layout, shared, reference):
    expected = reference("peers_mml")[name]
    fit = lb.mml(L(), lb.read_responses(shared / f"data/{file}.csv", **layout))
    assert (fit.log_likelihood, fit.n_parameters) == pytest.approx(
        (expected["loglik"], expected["n_par"]), abs=0.01
    )
    assert_items(fit, expected["items"], lambda row: row["item"])


def test_many_facet_rasch_matches_tam_and_sirt(shared, reference):
    expected = reference("peers_mml")["sirt_ratings1_rasch_facets"]
    data = lb.read_responses(shared / "data/sirt_ratings1.csv", person="idstud", rater="rater")
    fit = lb.mml(G(discrimination="common", severity="fixed"), data)
    assert (fit.log_likelihood, fit.n_parameters) == pytest.approx(
        (expected["loglik"], 22), abs=0.01
    )
    assert fit.table("sd").estimate.item() == pytest.approx(expected["sd"], abs=0.005)
    assert fit.table("severity").set_index("rater").estimate.to_dict() == pytest.approx(
        expected["severity"], abs=0.005
    )


@pytest.mark.parametrize(
    ("item", "cause", "lost"),
    [
        ("fallasl", r"Empty cell: nobody answered 3 for \(fallasl, given 0\)", "threshold"),
        ("sleepba", r"slope of \(sleepba, given 0\) goes to infinity", "discrimination"),
    ],
)
def test_a_maximum_at_infinity_is_named(item, cause, lost, sleep):
    with pytest.warns(lb.ConvergenceWarning, match=cause):
        fit = lb.mml(L(dependence=[item]), sleep)
    table = fit.parameters()
    assert not fit.converged and table[table.estimate.isna()].parameter.tolist() == [lost]


def test_a_reversed_item_and_an_unidentified_model_are_named():
    design = lb.new_design(400, 5, 2)
    data = lb.simulate(L(), design, item_values(design), seed=1)
    with pytest.warns(lb.ConvergenceWarning, match=r"slope of \(item1\) goes to 0.*'reverse'"):
        lb.mml(L(), replace(data, score=np.where(data.item == 0, 1 - data.score, data.score)))
    pair = lb.read_responses(
        data.to_frame(), person="person", item="item", score="score", items=["item1", "item2"]
    )
    with pytest.warns(lb.ConvergenceWarning, match="do not identify"):
        lb.mml(L(), pair)


def test_paper_tables(sleep):
    data = lb.read_responses(
        sleep.to_frame(), person="idnr", time="time", times=[1], item="item", score="score"
    )
    fit = lb.mml(L(), data)
    eta, standard = fit.table("eta"), fit.table("standardised")
    assert estimate(eta, item="awake", step=2) == pytest.approx(-(1.1877 + 1.5166), abs=1e-3)
    assert estimate(eta, item="awake", step=1, column="se") == pytest.approx(0.0561, rel=0.02)
    assert estimate(standard, "discrimination", item="wokenup") == pytest.approx(0.55, abs=0.01)
    assert estimate(standard, "threshold", item="awake", step=3) == pytest.approx(0.76, abs=0.01)
    assert estimate(standard, "mean") == pytest.approx(-1.30, abs=0.01)
    assert (fit.aic, fit.bic) == pytest.approx(
        2 * 2836.1614 + 16 * np.array([2, np.log(1309)]), abs=0.02
    )


def test_another_specification_or_data_set_compiles_nothing(waves_mml, waves):
    design = lb.new_design({"A": 100, "B": 100}, 4, 3, raters=3)
    rated = lb.simulate(
        G(severity="fixed", group="group"),
        design,
        item_values(design, growth=0, sd=1, severity=0),
        seed=1,
    )
    with event.install_recorder("numba:compile") as compiled:
        lb.mml(
            L(
                drift=["awake"],
                discrimination="common",
                steps="shared",
                priors={"sd": "gamma(2, 1)"},
            ),
            waves,
        )
        lb.mml(G(severity="fixed", group="group"), rated)
    assert not compiled.buffer


def test_the_gpcm_is_a_special_case_of_both_families():
    design = lb.new_design(300, 4, 3)
    data = lb.simulate(L(), design, item_values(design), seed=2)
    plain, facets, scaled = (lb.mml(spec, data) for spec in (L(), G(), G(reference_item="item2")))
    assert [facets.log_likelihood, scaled.log_likelihood] == pytest.approx(
        [plain.log_likelihood] * 2, abs=1e-4
    )
    assert np.log(facets.table("discrimination").estimate).sum() == pytest.approx(0, abs=1e-9)
    assert facets.table("difficulty").estimate.sum() == pytest.approx(0, abs=1e-9)
    assert scaled.table("sd").estimate.item() == pytest.approx(
        estimate(plain.parameters(), "discrimination", item="item2"), abs=1e-3
    )


def test_known_items_carry_an_earlier_scale_over():
    design = lb.new_design(4000, 5, 3)
    values = item_values(design)
    moved = values | {
        "threshold": {k: (v - 0.8) / 1.4 for k, v in values["threshold"].items()},
        "discrimination": 1.5 * 1.4,
    }
    known = {name: {item: values[name][item] for item in design.items[:3]} for name in values}
    thresholds_only = L(known={"threshold": known["threshold"]})
    for spec, mean in (
        (L(known=known), "mean"),
        (G(known=known), "growth"),
        (thresholds_only, "mean"),
    ):
        table = lb.mml(spec, lb.simulate(L(), design, moved, seed=3)).parameters()
        assert [estimate(table, mean), estimate(table, "sd")] == pytest.approx([0.8, 1.4], abs=0.07)
        assert estimate(table, "threshold", item="item1", step=1) == pytest.approx(
            values["threshold"]["item1"][0]
        )


@pytest.mark.parametrize("family", [L, G])
@pytest.mark.parametrize(("origin", "unit"), [(500, 100), (0.5, 0.05)])
@pytest.mark.parametrize("slopes", [True, False])
def test_known_values_may_be_on_any_scale(family, origin, unit, slopes):
    design = lb.new_design(300, 5, 3)
    values = item_values(design)
    data = lb.simulate(L(), design, values, seed=3)

    def fit(origin, unit):
        items = design.items[:3]
        known = {"threshold": {i: origin + unit * values["threshold"][i] for i in items}}
        known["discrimination"] = {i: values["discrimination"][i] / unit for i in items * slopes}
        return lb.mml(family(known=known), data)

    usual, other = fit(0, 1), fit(origin, unit)
    assert other.log_likelihood == pytest.approx(usual.log_likelihood, abs=1e-3)
    for table in (lambda f: f.table("threshold"), lambda f: lb.scores(f, method="wle")):
        found = (table(other).estimate - origin) / unit
        assert list(found) == pytest.approx(list(table(usual).estimate), abs=1e-3)


def test_arms_share_their_baseline_however_a_covariate_is_centred():
    age = np.random.default_rng(0).normal(60, 10, 400)
    design = lb.new_design({"control": 200, "drug": 200}, 4, 3, times=2, covariates={"age": age})
    data = lb.simulate(L(), design, item_values(design, mean=0.3, sd=1, correlation=0.5), seed=1)
    trial = L(group="group", shared_baseline=True)
    raw, centred = (
        lb.mml(trial.replace(regression=f"group * {term}"), data) for term in ("age", "center(age)")
    )
    assert raw.log_likelihood == pytest.approx(centred.log_likelihood, abs=1e-3)
    assert np.ptp(lb.group_means(raw).query("time == 1").estimate) < 1e-9
    assert list(raw.table("regression").query("time == 1").term) == ["age"]
    with pytest.raises(lb.InputError, match="needs age as a term of its own"):
        lb.mml(trial.replace(regression="group:age"), data)


def test_an_effect_in_sum_scores_counts_the_spread_between_dif_groups():
    site = np.arange(3000) % 2
    design = lb.new_design({"a": 1500, "b": 1500}, 4, 3, times=2, covariates={"site": site})
    values = item_values(design, mean=[0, 0, 0.8], regression=2, sd=1, correlation=0.7)
    data = lb.simulate(L(group="group", regression="site"), design, values, seed=1)
    plain, split = (
        lb.treatment_effect(lb.mml(L(group="group", **choice), data)).sum_score.item()
        for choice in ({"regression": "site"}, {"dif": {"item1": "site"}})
    )
    assert split == pytest.approx(plain, abs=0.02)


def test_known_severities_are_held():
    design = lb.new_design(600, 4, 3, raters=3)
    data = lb.simulate(
        G(severity="fixed"),
        design,
        item_values(design, 1, growth=0, sd=1, severity=[-0.5, 0, 0.5]),
        seed=1,
    )
    found = (
        lb.mml(G(severity="fixed", known={"severity": {"r01": 1.0}}), data)
        .table("severity")
        .estimate
    )
    assert found[0] == 1 and list(found) == pytest.approx([1, 1.5, 2], abs=0.15)


def test_large_data_are_shared_among_threads_without_changing_the_answer(monkeypatch):
    design = lb.new_design(3500, 12, 3, times=2)
    data = lb.simulate(L(), design, item_values(design, mean=0.3, sd=1, correlation=0.6), seed=1)
    together = lb.mml(L(), data)
    monkeypatch.setattr("lirt_bayes.routes.grid.route._LARGE", 10**9)
    assert lb.mml(L(), data).matrix == pytest.approx(together.matrix, abs=1e-5)
