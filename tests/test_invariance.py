"""What a split frees, the table of invariance, sparse shifts, and the reference group."""

import numpy as np
import pandas as pd
import pytest
from cases import estimate, item_values
from typer.testing import CliRunner

import lirt_bayes as lb
from lirt_bayes.cli.common import app
from lirt_bayes.data.layout import long_layout
from lirt_bayes.spec.files import ModelFile

L = lb.LongitudinalGPCM


def shifted(spec, seed=1, persons=600, items=5, **changes):
    design = lb.new_design(persons, items, 4, times=2)
    values = item_values(design, mean=0.3, sd=1.2, correlation=0.6, **changes)
    return lb.simulate(spec, design, values, seed=seed)


def run(folder, command, spec, data, *options):
    data.to_frame().to_csv(folder / "data.csv", index=False)
    (folder / "model.toml").write_text(ModelFile(spec, long_layout(data)).to_toml())
    line = [command, folder / "data.csv", "--model", folder / "model.toml", *options]
    return CliRunner().invoke(app, list(map(str, line)))


@pytest.mark.parametrize("kind", ["gpcm", "graded"])
def test_recalibration_is_told_from_reprioritisation(kind):
    moved = {
        "threshold": {"item1, time 2": [-0.8, -0.2, 0.4]},
        "discrimination": {"item2, time 2": 0.7},
    }
    data = shifted(L(item_type=kind, drift=["item1", "item2"]), **moved)
    spec = L(
        item_type=kind, drift=["item1", "item2"], varies={"item1": "difficulty", "item2": "slope"}
    )
    fit, free = lb.mml(spec, data), lb.mml(spec.replace(varies="all"), data)
    table = fit.table("shift")
    assert ((table.estimate - [0.5, 0, 0, np.log(0.7 / 1.5)]).abs() < 3 * table.se + 1e-9).all()
    assert (table.se > 1e-6).tolist() == [True, False, False, True]
    test = lb.likelihood_ratio_test(fit, free)
    assert test.df == 6 and test.p > 0.01
    swapped = lb.mml(spec.replace(varies={"item1": "slope", "item2": "thresholds"}), data)
    assert swapped.aic > fit.aic + 20
    with pytest.raises(lb.InputError, match="not nested"):
        lb.likelihood_ratio_test(fit, swapped)


def test_the_table_finds_where_invariance_ends(tmp_path):
    data = shifted(L(drift=["item1"]), threshold={"item1, time 2": [-0.8, -0.2, 0.4]})
    table = lb.invariance(L(), data)
    assert table.df.tolist()[1:] == [4, 14] and table.p[1] > 0.01 > 1e-6 > table.p[2]
    # With no link but the identifying one, the first wave's fit is hardly touched by the second.
    waves = [
        lb.mml(L(), lb.read_responses(rows, person="person", item="item", score="score"))
        for _, rows in data.to_frame().groupby("time")
    ]
    assert table.n_parameters[0] == sum(wave.n_parameters for wave in waves) + 1
    assert (
        run(
            tmp_path, "invariance", L(drift=["item1"]), data, "--out", tmp_path / "partial.csv"
        ).exit_code
        == 0
    )
    assert pd.read_csv(tmp_path / "partial.csv").p.min() > 0.01


def test_configural_groups_are_two_fits_of_their_own():
    design = lb.new_design({"A": 400, "B": 400}, 4, 3)
    data = lb.simulate(L(group="group"), design, item_values(design, mean=0.5), seed=1)
    table = lb.invariance(L(item_type="graded"), data, across="group")
    apart = [
        lb.mml(L(item_type="graded"), data.select_persons((data.covariates.group == g).to_numpy()))
        for g in "AB"
    ]
    assert table.log_likelihood[0] == pytest.approx(
        sum(fit.log_likelihood for fit in apart), abs=0.01
    )
    assert table.df.tolist()[1:] == [3, 7]


def test_sparse_shifts_find_the_drift_without_an_anchor():
    drifting = {
        f"item{i + 1}, time 2": np.linspace(-0.7, 0.7, 8)[i] + np.array([0, 0.6, 1.2])
        for i in (2, 5)
    }
    data = shifted(L(drift=["item3", "item6"]), persons=300, items=8, threshold=drifting)
    fit = lb.sample(L(invariance="sparse"), data, seed=1)
    shifts = fit.table("shift").query("parameter == 'difficulty_shift'")
    assert list(shifts.query("lower > 0 or upper < 0")["item"]) == ["item3", "item6"]
    stable = lb.mml(L(), data).table("mean").iloc[0]
    named = lb.mml(L(drift=["item3", "item6"]), data).table("mean").estimate[0]
    assert fit.table("mean").estimate[0] == pytest.approx(named, abs=0.04)
    assert stable.estimate < named - 0.12
    with pytest.raises(lb.InputError, match="NUTS"):
        lb.mml(fit.spec, data)


def test_dependence_within_each_of_several_occasions():
    spec = L(dependence_within={"item2": "item1"})
    data = shifted(spec, threshold={"item2, given 3": [-2, -1.5, -1]})
    wide = data.to_frame().pivot(index=["person", "time"], columns="item", values="score")
    stable = shifted(L()).to_frame().pivot(index=["person", "time"], columns="item", values="score")
    assert wide.query("item1 == 3").item2.mean() > stable.query("item1 == 3").item2.mean() + 0.2
    fit = lb.mml(spec.replace(varies="difficulty"), data)
    table = fit.table("shift").query("parameter == 'difficulty_shift'")
    assert ((table.estimate - [0, 0, -1.15]).abs() < 3 * table.se).all()
    sums = lb.scores(fit).groupby("time")[["sum_score", "observed_sum"]].mean()
    assert sums.sum_score.to_numpy() == pytest.approx(sums.observed_sum, abs=0.1)


def test_the_reference_group_sets_the_scale_and_the_sign(tmp_path):
    design, spec = lb.new_design({"drug": 200, "placebo": 200}, 4, 3, times=2), L(group="group")
    data = lb.simulate(
        spec, design, item_values(design, mean=[0.4, -0.5, 0.4], sd=1, correlation=0.5), seed=1
    )
    options = (
        "--out",
        tmp_path / "fit",
        "--method",
        "mml",
        "--no-report",
        "--reference-group",
        "Placebo",
    )
    assert run(tmp_path, "fit", spec, data, *options).exit_code == 0
    fit, usual = lb.load(tmp_path / "fit"), lb.mml(spec, data)
    assert fit.log_likelihood == pytest.approx(usual.log_likelihood, abs=0.01)
    assert estimate(fit.table("mean"), time=1, group="drug") < 0
    own, other = lb.treatment_effect(fit), lb.treatment_effect(usual)
    assert own.reference[0] == "placebo" and own.sum_score[0] == pytest.approx(
        -other.sum_score[0], abs=0.01
    )
    assert lb.scores(fit, data).sum_score.to_numpy() == pytest.approx(
        lb.scores(usual).sum_score, abs=0.05
    )
    with pytest.raises(lb.InputError, match="no group 'control'"):
        lb.mml(spec.replace(reference_group="control"), data)
