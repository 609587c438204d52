"""Graded items, and scores from known values."""

import numpy as np
import pandas as pd
import pytest
from cases import item_values
from typer.testing import CliRunner

import lirt_bayes as lb
from lirt_bayes.cli.common import app
from lirt_bayes.data.layout import Layout
from lirt_bayes.spec.files import ModelFile

L, G = lb.LongitudinalGPCM, lb.GMFML


@pytest.fixture(scope="module")
def promis(shared):
    """The responses, and the official parameters."""
    anchor = pd.read_csv(shared / "data/promis_dep_anchor.csv", index_col="item_id")
    layout = {"person": "prosettaid", "items": list(anchor.index), "categories": range(1, 6)}
    known = {
        "discrimination": anchor.a.to_dict(),
        "threshold": anchor.filter(like="cb").T.to_dict("list"),
    }
    data = lb.read_responses(shared / "data/promis_dep.csv", **layout)
    return data, ModelFile(L(item_type="graded", known=known), Layout(**layout))


def graded(persons=500, seed=0):
    """Two waves of five items, from latent responses with logistic errors."""
    rng = np.random.default_rng(seed)
    trait = rng.multivariate_normal([0, 0.4], [[1, 0.6], [0.6, 1]], persons)
    person, time = np.indices(trait.shape).reshape(2, -1)
    latent = trait.reshape(-1, 1) + rng.logistic(size=(trait.size, 5)) / 2
    table = pd.DataFrame(np.searchsorted([-1, -0.7, 0.8, 1.1], latent), columns=list("abcde"))
    return lb.read_responses(table.assign(id=person, t=time), person="id", time="t"), trait


def test_promis_by_mml_agrees_with_mirt(promis, reference):
    fit, expected = (
        lb.mml(L(item_type="graded"), promis[0]),
        reference("wider_models")["promis_graded"],
    )
    assert fit.log_likelihood == pytest.approx(expected["log_likelihood"], abs=0.01)
    assert fit.n_parameters == expected["n_parameters"]
    for name, values in expected["EDDEP04"].items():
        found = fit.table(name).query("item == 'EDDEP04'").estimate.to_numpy()
        assert found == pytest.approx(values, abs=0.01)
    assert lb.compare({"graded": fit, "gpcm": lb.mml(L(), promis[0])}).model[0] == "graded"


def test_known_values_give_t_scores_without_a_fit(promis, reference, shared, tmp_path):
    data, model = promis
    found = lb.scores(model.spec, data, scale="T", cut=50).set_index("prosettaid")
    for person, (mean, sd) in list(reference("wider_models")["promis_known_eap"].items())[1:]:
        row = found.loc[int(person)]
        assert (row.estimate, row.se) == pytest.approx((50 + 10 * mean, 10 * sd), abs=0.03)
        assert (row.p_pass > 0.5) == (mean > 0)
    (path := tmp_path / "known.toml").write_text(model.to_toml())
    line = [
        "score",
        path,
        shared / "data/promis_dep.csv",
        "--out",
        tmp_path / "t.csv",
        "--scale",
        "t",
    ]
    assert CliRunner().invoke(app, list(map(str, line))).exit_code == 0
    assert pd.read_csv(tmp_path / "t.csv").estimate.to_numpy() == pytest.approx(
        found.estimate, abs=1e-3
    )
    # A short form, and one person.
    short = data.select_items(np.arange(28) < 4).select_persons(np.arange(747) == 2)
    alone = lb.scores(model.spec, short, scale="T")
    assert alone.se.item() > 1.5 * found.se.iloc[2]
    with pytest.raises(lb.InputError, match="no discrimination for EDDEP04"):
        lb.scores(L(), short)


def test_known_values_on_a_far_scale_need_their_population():
    data = graded(60)[0]
    known = {
        "discrimination": dict.fromkeys("abcde", 0.2),
        "threshold": dict.fromkeys("abcde", (40, 43, 58, 61)),
    }
    with pytest.raises(lb.InputError, match="population"):
        lb.scores(L(item_type="graded", known=known), data)
    usual = {
        "discrimination": dict.fromkeys("abcde", 2),
        "threshold": dict.fromkeys("abcde", (-1, -0.7, 0.8, 1.1)),
    }
    far = lb.scores(L(item_type="graded", known=known), data, population=(50, 10))
    near = lb.scores(L(item_type="graded", known=usual), data, scale="T")
    pd.testing.assert_frame_equal(far, near, atol=0.02)


@pytest.mark.slow
def test_nuts_recovers_graded_items_and_loo_prefers_them(tmp_path):
    data, trait = graded()
    fit, gpcm = (
        lb.sample(L(item_type=kind), data, seed=1, draws=1000) for kind in ("graded", "gpcm")
    )
    for name, truth in (
        ("discrimination", 2),
        ("threshold", np.tile([-1, -0.7, 0.8, 1.1], 5)),
        ("mean", 0.4),
    ):
        table = fit.table(name)
        assert ((table.estimate - truth).abs() < 3.5 * table.se).all()
    ranked = lb.compare({"graded": fit, "gpcm": gpcm}, max_refits=0)
    assert ranked.model[0] == "graded" and ranked.elpd_diff.abs()[1] > 4
    for method in ("posterior", "wle"):
        scores = lb.scores(fit, method=method)
        assert (
            0.93 < np.mean((scores.lower < trait.ravel()) & (trait.ravel() < scores.upper)) < 0.98
        )
    assert not lb.checks(fit).findings()
    fit.save(tmp_path / "fit.nc")
    assert "logistic(" in lb.write_report(lb.load(tmp_path), tmp_path / "report.html").read_text()


@pytest.mark.parametrize("kind", ["graded", "graded_probit"])
def test_unused_graded_categories_change_nothing_else(kind):
    table = graded(300)[0].to_frame()
    keys = {"person": "id", "time": "time", "item": "item", "score": "score"}
    spread = table.assign(score=np.array([1, 2, 4, 5, 6])[table.score])
    narrow, wide = (
        lb.mml(L(item_type=kind), lb.read_responses(own, **keys, categories=codes))
        for own, codes in ((table, range(5)), (spread, range(1, 8)))
    )
    assert (wide.aic, wide.n_parameters) == pytest.approx(
        (narrow.aic, narrow.n_parameters), abs=0.01
    )
    assert wide.table("mean").se[0] == pytest.approx(narrow.table("mean").se[0], rel=0.01)
    new = pd.DataFrame({"id": [1, 2, 3, 4, 5], "time": 0, "item": "a", "score": [2, 3, 4, 6, 7]})
    scores = lb.scores(wide, lb.read_responses(new, **keys, categories=range(1, 8))).query(
        "time == 0"
    )
    assert (np.diff(scores.estimate)[:3] > 0.03).all() and np.ptp(scores.estimate[-2:]) < 0.02


def test_graded_items_among_others_with_raters():
    spec = G(item_type={"item1": "graded", "item2": "graded_probit"}, severity="random")
    design = lb.new_design(400, 3, 4, raters=5, raters_per_person=3)
    values = item_values(
        design, 1.0, growth=0, sd=1.2, severity=[-0.5, -0.2, 0, 0.2, 0.5], severity_sd=0.5
    )
    fit = lb.mml(spec, lb.simulate(spec, design, values, seed=1))
    for name in ("discrimination", "threshold", "severity"):
        truth = np.hstack([*values[name].values()] if name != "severity" else values[name])
        assert ((fit.table(name).estimate - truth).abs() < 3.5 * fit.table(name).se).all()
    assert lb.rater_report(fit).table.infit.between(0.8, 1.2).all()


def test_thresholds_that_do_not_rise_are_refused():
    design, spec = lb.new_design(10, 2, 3), L(item_type="graded")
    with pytest.raises(lb.InputError, match="must rise"):
        lb.simulate(spec, design, {"discrimination": 1, "threshold": [0, 1, 1, 0]})
    with pytest.raises(lb.InputError, match="must rise"):
        lb.check_data(design, spec.replace(known={"threshold": {"item1": [1, 0]}}))
