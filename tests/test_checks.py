"""Each check flags a planted fault of its kind, and is quiet without one."""

from dataclasses import replace

import numpy as np
import pytest
from cases import item_values

import lirt_bayes as lb

L, G = lb.LongitudinalGPCM, lb.GMFML
FIXED = G(severity="fixed")


def clean(times=1, persons=1000, seed=1):
    design = lb.new_design(persons, 10, 4, times=times)
    return lb.simulate(
        L(),
        design,
        item_values(design, **{"mean": 0, "sd": 1, "correlation": 0.6} if times > 1 else {}),
        seed=seed,
    )


def panel(seed=1):
    design = lb.new_design({"A": 200, "B": 200}, 4, 5, raters=8, raters_per_person=4)
    values = item_values(
        design,
        1,
        threshold={item: [-2, -0.7, 0.7, 2] for item in design.items},
        growth=0,
        sd=1.5,
        severity=np.linspace(-1, 1, 8),
    )
    return lb.simulate(FIXED, design, values, seed=seed)


def changed(data, where, scores):
    return replace(data, score=np.where(where, scores, data.score).astype(np.int32))


def test_clean_data_raise_no_flags(waves_nuts, rated_nuts):
    for fit in (lb.mml(L(), clean(2)), waves_nuts, rated_nuts):
        assert lb.checks(fit).findings() == []
    for fit in (lb.mml(FIXED.replace(group="group"), panel()), rated_nuts):
        report = lb.rater_report(fit)
        assert report.findings() == []
        assert report.table[["infit", "outfit", "range_use"]].mean().tolist() == pytest.approx(
            [1, 1, 1], abs=0.05
        )
        assert report.summary.exact_agreement == pytest.approx(
            report.summary.expected_agreement, abs=0.02
        )


def test_a_dependent_pair_within_and_across_occasions():
    data, rng = clean(2), np.random.default_rng(0)
    copied = rng.random(len(data)) < 0.35
    data = changed(data, copied & (data.item == 1), np.roll(data.score, 1))
    data = changed(data, copied & (data.item == 5) & (data.time == 1), np.roll(data.score, 10))
    found = lb.checks(lb.mml(L(), data)).q3.query("flagged")
    assert set(map(tuple, found[["item", "other", "occasions"]].to_numpy())) == {
        ("item1", "item2", "within"),
        ("item6", "item6", "across"),
    }


def test_a_misfitting_item():
    data = clean()
    total = np.bincount(data.person, data.score)[data.person]
    unfolding = changed(data, (data.item == 4) & (total > 25), 0)
    assert lb.checks(lb.mml(L(), unfolding)).items.query("flag != ''")["item"].tolist() == ["item5"]
    noisy = changed(data, data.item == 4, np.random.default_rng(0).integers(4, size=len(data)))
    assert lb.checks(lb.mml(L(discrimination="common"), noisy)).items.flag[4] == "noisy"


def test_an_erratic_person_and_a_population_that_is_not_normal():
    data = clean(2, 400)
    erratic = changed(data, data.person == 7, 3 * (data.item >= 5))
    assert lb.checks(lb.mml(L(), erratic)).persons.query("flag != ''").person.tolist() == [8]
    data = clean()
    found = lb.checks(lb.mml(L(), changed(data, data.person < 250, 0))).predictive
    assert "share at the floor" in found.query("flagged").statistic.tolist()


def test_disordered_thresholds_information_and_reliability():
    design = lb.new_design(2000, 6, 3)
    checks = lb.checks(
        lb.mml(
            L(),
            lb.simulate(L(), design, item_values(design, threshold={"item2": [0.8, -0.8]}), seed=1),
        )
    )
    assert checks.categories.query("flag != ''")[
        ["item", "category", "flag"]
    ].to_numpy().tolist() == [["item2", 1, "disordered"]]
    scores = lb.scores(checks.fit, method="eap")
    assert checks.reliability.reliability.item() == pytest.approx(
        1 - (scores.se**2).mean(), abs=0.02
    )
    ml = lb.scores(checks.fit, method="ml").dropna(subset="estimate").head()
    assert checks.information(ml.estimate).se.tolist() == pytest.approx(ml.se.tolist())


def test_rater_faults():
    data, rng = panel(), np.random.default_rng(0)
    data = changed(
        data, (data.rater == 0) & (rng.random(len(data)) < 0.4), rng.integers(5, size=len(data))
    )
    data = changed(data, data.rater == 3, np.clip(data.score, 1, 3))
    data = changed(data, (data.rater == 5) & (data.item == 2), np.maximum(data.score - 1, 0))
    data = changed(data, (data.rater == 6) & (data.person >= 200), np.minimum(data.score + 1, 4))
    report = lb.rater_report(lb.mml(FIXED.replace(group="group"), data))
    assert "blunt" in report.table.flag[0] and "central" in report.table.flag[3]
    contrasts = report.contrasts.query("flagged").set_index(["rater", "level"]).contrast
    assert contrasts["r06", "item3"] > 0.4 and contrasts["r07", "B"] < -0.3


@pytest.mark.slow
def test_with_random_severity_a_noisy_rater_shows_in_the_sd():
    design = lb.new_design(150, 3, 4, raters=5)
    data = lb.simulate(
        G(),
        design,
        item_values(design, 1, growth=0, sd=1.3, severity=0, severity_sd=[0.5, 0.5, 2, 0.5, 0.5]),
        seed=1,
    )
    assert lb.rater_report(lb.sample(G(), data, seed=1)).table.flag.tolist() == [
        "",
        "",
        "noisy",
        "",
        "",
    ]


def test_rater_table_against_counting():
    data = panel()
    report, frame = lb.rater_report(lb.mml(FIXED, data)), data.to_frame()
    pairs = frame.merge(frame, on=["person", "item"]).query("rater_x != rater_y")
    table, summary = report.table, report.summary
    assert table.exact_agreement.tolist() == pytest.approx(
        (pairs.score_x == pairs.score_y).groupby(pairs.rater_x).mean().tolist()
    )
    assert table.observed_average.tolist() == pytest.approx(
        frame.groupby("rater").score.mean().tolist()
    )
    assert table.sort_values("severity").fair_average.is_monotonic_decreasing
    assert summary.true_sd == pytest.approx(np.linspace(-1, 1, 8).std(), abs=0.06)
    assert summary.reliability == pytest.approx(1 - summary.rmse**2 / table.severity.var(ddof=0))


def test_replicates_may_reach_a_previous_answer_that_the_data_lack():
    data = clean(2, 300)
    data = changed(data, (data.item == 0) & (data.time == 0), np.maximum(data.score, 1))
    with pytest.warns(lb.ConvergenceWarning):
        fit = lb.mml(L(drift=["item1"], dependence=["item1"]), data)
    assert lb.checks(fit).predictive.expected.notna().all()


def test_known_severities_stay_out_of_the_separation():
    summary = lb.rater_report(
        lb.mml(FIXED.replace(known={"severity": {"r01": 0}}), panel())
    ).summary
    assert summary.df == 6 and 10 < summary.chi_square < 2000
