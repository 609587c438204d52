"""What raters do, how it is named, and what a board is told."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cases import item_values, scrambled
from faults import RATER_FAULTS, faulty_raters
from scipy import integrate, sparse, stats
from typer.testing import CliRunner

import lirt_bayes as lb
from lirt_bayes.backend.arrays import Map
from lirt_bayes.cli.common import app
from lirt_bayes.data.layout import long_layout
from lirt_bayes.model.design import make_design
from lirt_bayes.model.effects import NARROW, WIDE
from lirt_bayes.model.free import Layout, Numbers

G = lb.GMFML
RASCH = G(discrimination="common", steps="shared", severity="fixed")
LONG = {"person": "person", "rater": "rater", "item": "item", "score": "score"}


def rated(design, spec=RASCH, seed=0, **values):
    severity = np.linspace(-0.8, 0.8, len(design.raters))
    usual = {"growth": 0, "sd": 1.2, "severity": severity}
    return lb.simulate(spec, design, item_values(design, 1, **usual | values), seed=seed)


@pytest.fixture(scope="module")
def board():
    return lb.mml(RASCH, rated(lb.new_design(400, 3, 5, raters=6, raters_per_person=2)))


@pytest.fixture(scope="module")
def essays(shared):
    layout = {"person": "ExamineeID", "rater": "RaterID", "rating_time": "TimeID"}
    return lb.read_responses(shared / "data/uto_drift.csv", **layout)


@pytest.mark.parametrize("planted", [True, False])
def test_each_fault_gets_its_own_name(planted):
    fit = lb.mml(G(severity="fixed", rater_drift=False), faulty_raters(1, planted))
    assert lb.rater_report(fit).table.flag.tolist() == [*RATER_FAULTS * planted, *[""] * 20][:20]


def test_the_instructed_raters_drift_and_steps_follow_stan(essays, shared, tmp_path):
    lb.sample(G(rater_steps="free"), essays, seed=1).save(tmp_path / "fit.nc")
    fit = lb.load(tmp_path / "fit.nc")
    table, values = lb.rater_report(fit).table, fit.estimates()
    assert fit.converged and table.rater[table.flag.str.contains("drifting")].tolist() == [
        11,
        12,
        13,
    ]
    reference = pd.read_csv(shared / "reference/uto_drift_stan.csv").loc[:, "d1":].to_numpy()
    steps = values["rater_step"].reshape(-1, 4) + values["step"]
    assert np.corrcoef(steps.ravel(), reference.ravel())[0, 1] > 0.99
    assert set(fit.table("drift_sd").nlargest(2, "estimate").rater) == {11, 13}
    assert "TimeID" in lb.plots.severity(fit).texts[0].get_text()


def test_the_best_judge_is_sharp_and_not_noisy(shared):
    layout = {"person": "summary", "rater": "rater", "covariates": ["doc", "system", "rater_type"]}
    data = lb.read_responses(shared / "data/summeval.csv", **layout)
    plain = G(severity="fixed", group="system", group_sd=False)
    with pytest.warns(lb.ConvergenceWarning, match="rater_stretch of .* goes to 0"):
        slopes = (
            lb.mml(plain.replace(rater_slope=True), data)
            .table("rater_slope")
            .set_index("rater")
            .estimate
        )
    assert (slopes.idxmax(), slopes.idxmin()) == ("gpt4", "llama7b")
    fit = lb.mml(
        plain.replace(rater_slope=True, rater_steps=False, rater_regression="rater_type"), data
    )
    slopes = fit.table("rater_slope").set_index("rater").estimate
    # Eight raters say little of all raters, however many summaries they score.
    human = slopes.index.str.startswith("expert")
    test = stats.ttest_ind(np.log(slopes[~human]), np.log(slopes[human])).confidence_interval()
    found = fit.table("rater_slope_regression")
    assert found.estimate.item() == pytest.approx(np.mean(test))
    # The t test pools the slopes' own errors, which we keep apart by type of rater.
    assert (found.upper - found.lower).item() == pytest.approx(test.high - test.low, rel=0.02)
    flags = lb.rater_report(lb.mml(plain, data)).table.set_index("rater").flag
    assert "blunt" in flags["llama7b"] and not {"noisy", "blunt"} & set(flags["gpt4"].split("; "))
    ranks = lb.group_ranks(fit)
    assert ranks.filter(like="p_rank").sum().tolist() == pytest.approx([1] * 12)
    assert ranks.mean_rank.iloc[-1] > 11 and ranks.estimate.is_monotonic_decreasing


@pytest.mark.parametrize("rescored", [True, False])
def test_a_shared_drift_is_found_only_where_work_was_rescored(rescored):
    table = rated(lb.new_design(400, 3, 5, raters=4)).to_frame()
    day = (table.person + rescored * table.rater.str[1:].astype(int)) % 2
    later = rated(lb.new_design(400, 3, 5, raters=4), growth=-1).to_frame().score
    table = table.assign(
        day=day.map({0: "2026-05-04", 1: "2026-05-11"}), score=table.score.where(day == 0, later)
    )
    fit = lb.mml(RASCH, lb.read_responses(table, **LONG, rating_time="day"))
    report = lb.rater_report(fit)
    drift = report.measures.query("facet == 'rating_time'").measure.diff().iloc[-1]
    assert drift == pytest.approx(1.0 * rescored, abs=0.15 if rescored else 0.01)
    assert ("held at 0" in str(fit)) != rescored and not any(report.table.flag)


def test_the_walks_have_the_covariance_of_brownian_motions():
    design = lb.new_design(60, 2, 3, raters=3, rating_times=5)
    clock = np.array([0, 1, 4, 5, 10.0])
    walks = make_design(G(), replace(scrambled(design), rating_time_values=clock)).raters.walks()
    layout, sds = Layout(walks), np.array([0.2, 0.5, 1.0, 0.3])
    x = np.hstack([np.tile(np.log(sds), (len(walks.free), 1)), np.eye(len(walks.free))])
    found, centring = walks.build(Numbers(layout, x)), np.eye(5) - 1 / 5
    one = centring @ np.minimum.outer(clock, clock) @ centring / 10
    assert found.T @ found == pytest.approx(np.kron(np.diag(sds[:3] ** 2) + sds[3] ** 2, one))


def test_the_divisors_give_a_damped_cauchy():
    def mixed(x):
        law = stats.truncnorm(NARROW / WIDE, np.inf)
        return integrate.quad(
            lambda d: law.pdf(d) * stats.norm.pdf(x, 0, NARROW / d),
            NARROW / WIDE,
            9,
            points=[0.05, 0.2],
        )[0]

    ratio = [
        mixed(x) / stats.cauchy.pdf(x, 0, NARROW) / stats.norm.pdf(x, 0, WIDE) for x in (0, 0.3, 4)
    ]
    assert np.ptp(ratio) < 1e-4 * ratio[0]


def test_styles_and_steps_by_task_are_recovered():
    design = lb.new_design(1000, 3, 4, raters=4, raters_per_person=2, facets={"task": 2})
    spec = G(rater_slope=True, steps_by="task", severity="fixed", random_effects=[])
    truth = {
        "rater_slope": [0.5, 1, 1, 2],
        "rater_stretch": [1, 2, 0.5, 1],
        "facet": [-0.2, 0.2],
        "facet_step": [-0.4, 0, 0.4, 0.4, 0, -0.4],
    }
    data = rated(design, spec, **truth)
    fit = lb.mml(spec, data)
    for name, value in truth.items():
        assert ((fit.table(name).estimate - value).abs() < 3 * fit.table(name).se).all()
    test = lb.likelihood_ratio_test(lb.mml(spec.replace(rater_slope=False), data), fit)
    assert test.df == 6 and test.p < 1e-9
    assert lb.checks(fit).items.infit.between(0.93, 1.07).all()
    wle, eap = (lb.scores(fit, method=method).estimate for method in ("wle", "eap"))
    assert wle.corr(eap) > 0.98


@pytest.mark.parametrize("within", ["item", "station"])
def test_examiners_are_centred_within_their_stations(within):
    table = rated(lb.new_design(300, 3, 5, raters=2)).to_frame()
    table = table.sample(frac=1, random_state=0).drop_duplicates(["person", "item"])
    table = table.assign(rater=table["item"] + table.rater, station=table["item"], one="score")
    layout = {} if within == "item" else {"item": "one", "facets": "station"}
    data = lb.read_responses(table, **LONG | layout)
    with pytest.raises(lb.InputError, match=f'raters_within = "{within}"'):
        lb.mml(RASCH, data)
    severity = lb.mml(RASCH.replace(raters_within=within), data).estimates()["severity"]
    assert severity.reshape(3, 2).sum(1) == pytest.approx([0] * 3, abs=1e-9)
    assert severity == pytest.approx([-0.8, 0.8] * 3, abs=0.3)


def test_scales_of_several_lengths_each_share_their_steps():
    scales = dict(zip("abcde", map(range, (3, 5, 3, 5, 2)), strict=True))
    fit = lb.mml(RASCH, rated(lb.new_design(500, list(scales), scales, raters=2)))
    steps = fit.table("step")
    assert steps.term.tolist() == ["3 categories"] * 2 + ["5 categories"] * 4
    assert steps.estimate.tolist() == pytest.approx([-0.6, 0.6, -0.6, -0.2, 0.2, 0.6], abs=0.2)


def test_agreement_against_counting(board):
    table, frame = lb.rater_report(board).table.set_index("rater"), board.data.to_frame()
    pairs = frame.merge(frame, on=["person", "item"]).query("rater_x == 'r02' != rater_y")
    gap, own = pairs.score_x - pairs.score_y, table.loc["r02"]
    chance = sum(
        len(x) * np.mean(np.subtract.outer(x.score_x.to_numpy(), x.score_y.to_numpy()) ** 2)
        for _, x in pairs.groupby("item")
    )
    assert own.adjacent_agreement == pytest.approx((gap.abs() <= 1).mean())
    assert own.kappa == pytest.approx(1 - (gap**2).sum() / chance)
    mine = frame.query("rater == 'r02'")
    assert own.halo == pytest.approx((mine.groupby("person").score.nunique() == 1).mean())
    shares = lb.rater_report(board).categories.iloc[1, 1:].tolist()
    assert shares == pytest.approx(mine.score.value_counts(normalize=True).sort_index().tolist())


def test_a_rater_with_a_halo_and_an_unexpected_response(board):
    data = board.data
    score = np.where(data.rater == 2, data.score[data.rating_start][data.rating], data.score)
    best = np.flatnonzero(
        data.person == np.bincount(data.person, data.score * (data.rater != 2)).argmax()
    )[0]
    score[best] = 0
    report = lb.rater_report(lb.mml(RASCH, replace(data, score=score)))
    assert "halo" in report.table.flag[2]
    row = report.unexpected.query(f"person == {data.person[best] + 1}").iloc[0]
    assert row.score == 0 and row.expected > 2.5 and row.z < -3


def test_results_that_depend_on_the_raters(board):
    table = lb.person_report(board, sum_cut=6.2)
    frame = board.data.to_frame()
    assert table.observed_score.tolist() == pytest.approx(frame.groupby("person").score.sum() / 2)
    severity = np.bincount(board.data.person, board.estimates()["severity"][board.data.rater])
    assert np.corrcoef(severity, table.rater_effect)[0, 1] < -0.9
    assert (table.observed_score - table.rater_effect).corr(table.sum_score) > 0.99
    moved = table[table.depends_on_raters]
    assert len(moved) > 10 and ((moved.observed_score >= 6.2) != moved.passes).mean() > 0.8
    near = (table.sum_score - 6.2).abs() < table.sum_score_se
    assert (near == table.borderline).mean() > 0.95 and 0.9 < table.infit.mean() < 1.1


def test_new_raters_are_measured_as_a_new_fit_would(tmp_path):
    design = lb.new_design(300, 3, 5, raters=8, raters_per_person=4)
    table = rated(
        design, RASCH.replace(rater_slope=True), rater_slope=[1] * 6 + [0.3, 1], rater_stretch=1
    ).to_frame()
    old, new = table[table.rater < "r07"], table[table.rater >= "r07"]
    fit = lb.mml(RASCH, lb.read_responses(old, **LONG))
    fit.info["layout"] = long_layout(fit.data).keywords()
    fit.save(tmp_path / "fit.nc")
    new.to_csv(tmp_path / "new.csv", index=False)
    paths = [str(tmp_path / name) for name in ("fit.nc", "new.csv", "raters.csv")]
    assert CliRunner().invoke(app, ["raters", *paths[:2], "--out", paths[2]]).exit_code == 0
    found = pd.read_csv(paths[2]).fillna({"flag": ""}).set_index("rater")
    both = lb.mml(RASCH, lb.read_responses(table[table.rater != "r07"], **LONG)).estimates()[
        "severity"
    ]
    assert found.severity["r08"] == pytest.approx(
        both[-1] - both[:-1].mean(), abs=1.5 * found.se["r08"]
    )
    assert found.flag.tolist() == ["blunt", ""]
    with pytest.raises(lb.InputError, match="share no performance"):
        lb.new_raters(fit, lb.read_responses(new.assign(person=new.person + 1000), **LONG))


def test_an_operational_report(board, tmp_path):
    board.save(tmp_path / "fit.nc")
    assert CliRunner().invoke(app, ["report", str(tmp_path), "--sum-cut", "6"]).exit_code == 0
    page, persons = (tmp_path / "report.html").read_text(), pd.read_csv(tmp_path / "persons.csv")
    assert f"{persons.passes.sum()} of 400 results are passes" in page and "Borderline" in page
    assert pd.read_csv(tmp_path / "facets.csv").facet.value_counts().to_dict() == {
        "rater": 6,
        "item": 3,
    }
    with pytest.raises(lb.InputError, match="from 0 to 12"):
        lb.person_report(board, sum_cut=60)


@pytest.mark.slow
def test_links_buy_precise_severities():
    def precision(links):
        design = lb.new_design(200, 3, 4, raters=8, raters_per_person=1, links=links)
        assert len(design.rating_start) == 200 + 7 * links
        values = item_values(design, 1, growth=0, sd=1.2, severity_spread=0.4)
        return lb.recover(RASCH, design, values, method="mml", replications=4).precision

    few, many = precision(3), precision(60)
    assert (
        many.severity_rmse[0] < 0.7 * few.severity_rmse[0]
        and many.score_rmse[0] < few.score_rmse[0]
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rater_drift": True}, "rating_time"),
        ({"steps_by": "task"}, "no facet"),
        ({"raters_within": "item"}, "link all levels"),
        ({"rater_regression": "trained"}, "one value for each rater"),
        ({"rater_steps": "free", "item_type": "graded"}, "out of order"),
    ],
)
def test_keys_that_the_data_cannot_serve(board, keys, message):
    with pytest.raises(lb.InputError, match=message):
        lb.mml(G(**keys), board.data)


def test_a_map_outlives_the_sorting_of_its_matrix():
    matrix = sparse.csr_array(([1.0, 2.0], [1, 0], [0, 2]))
    own = Map.of(matrix)
    matrix.sort_indices()
    assert own(np.array([10.0, 1.0])) == [21]
