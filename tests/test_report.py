"""What a report says first, what it never says, and the files beside it."""

import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from faults import answers, clean_trial, ratings

import lirt_bayes as lb
from lirt_bayes.analysis.scoring.groups import mean_change
from lirt_bayes.report.blocks import table
from lirt_bayes.report.folder import write_analysis, write_fit

L, G = lb.LongitudinalGPCM, lb.GMFML


@pytest.fixture
def report(tmp_path):
    """A fit's findings, and all the text of its report."""

    def report(fit, **keywords):
        page = lb.write_report(fit, tmp_path / "report.html", True, **keywords).read_text()
        first = re.findall("<li>(.*?)</li>", page.split("<h2")[1])
        return list(map(html.unescape, first)), html.unescape(re.sub("<[^>]*>", "", page))

    return report


@pytest.fixture(scope="module")
def trial():
    spec = L(group="arm", reference_group="placebo", drift=["sleepy"], correlation="markov")
    return lb.mml(spec, lb.example("trial"))


def test_a_trial_opens_with_its_effect_in_the_users_words(trial, report, tmp_path):
    trial.save(tmp_path / "fit.nc")
    findings, text = report(lb.load(tmp_path))
    effect = lb.treatment_effect(trial, 12).standardised.item()
    assert findings[0].startswith("From week 0 to week 12, the change in arm = drug differed from")
    assert f"placebo by {effect:.2f} baseline SDs" in findings[0]
    assert "These items are reversed: rested." in text and "With week" in text
    assert "Given" not in text and "Dropout" not in text
    for cited in ("Muraki", "Olsbjerg", "Bock"):
        assert text.count(cited) == 2
    assert "Hoffman" not in text and "Linacre" not in text


def test_own_times_are_reported_at_a_time_that_many_reached(report):
    data = clean_trial(1, times=4)
    rng = np.random.default_rng(1)
    months = np.where(data.seen, 6 * np.arange(4) + rng.uniform(0, 2, data.seen.shape), np.nan)
    data = replace(data, ages=months, names={"own_time": "month"})
    data = data.select((data.time < 3) | (data.person == data.person[data.time == 3][0]))
    fit = lb.mml(G(growth=1, ar=1, group="arm"), data)
    findings, _ = report(fit)
    month = float(
        re.match(
            r"From the average entry \(month 1\) to month (\d+), the change in arm = 1", findings[0]
        )[1]
    )
    assert 12 <= month <= 15
    absent = lb.treatment_effect(fit, at=[13, 19]).dropout
    assert absent[0] == 0 and absent[1] > 0.98
    assert f"by {lb.treatment_effect(fit, at=month).standardised.item():.2f} " in findings[0]


def test_an_assumption_is_not_a_result(report):
    findings, text = report(lb.mml(G(growth=0, ar=1, group="arm"), clean_trial(1)))
    assert findings[0].startswith("The mean trait in arm = 1 differed from that in arm = 0")
    assert not any("changed by" in line or "the change in" in line for line in findings)
    assert "The mean is assumed not to change." in text and "The mean trait, with" not in text


def test_a_rater_study_opens_with_the_raters_to_retrain(report):
    findings, text = report(lb.mml(G(steps="shared"), lb.example("essays")))
    assert re.match(r"Retrain or review 3 of the 12 raters.*: R\d\d \(\w+\), R", findings[0])
    assert "θn = b0 + en" in text and "t is 0" not in text


def test_years_and_ids_stay_as_typed():
    rows = pd.DataFrame({"time": [1996.0], "essay": [120345], "estimate": [0.5]})
    assert table(rows, "")["rows"] == [("1996", "120345", "0.50")]


def test_figures_are_numbered_and_saved_and_old_ones_go(trial, report, tmp_path):
    folder = tmp_path / "report-figures"
    _, text = report(trial, figures=folder)
    count = len(list(folder.iterdir()))
    assert re.findall(r"Figure (\d+)\.", text) == [str(i + 1) for i in range(count)] and count > 4
    assert "week" in (folder / "figure-1.svg").read_text()
    with pytest.raises(lb.InputError, match=r"figure-\d\.svg exists"):
        lb.write_report(trial, tmp_path / "other.html", figures=folder)
    for name in ("figure-99.svg", "figure-mine.svg"):
        (folder / name).write_text("")
    write_analysis(trial, tmp_path)
    assert len(list(folder.iterdir())) == count + 1
    write_fit(trial, tmp_path)
    assert [path.name for path in folder.iterdir()] == ["figure-mine.svg"]


def test_examples_say_that_they_are_simulated_and_replace_no_file(tmp_path):
    path = tmp_path / "essays.csv"
    assert "simulated" in repr(lb.example("essays", path))
    assert pd.read_csv(path).essay.str.startswith("simulated").all()
    with pytest.raises(lb.InputError, match="exists already"):
        lb.example("trial", path)
    with pytest.raises(lb.InputError, match="Did you mean 'trial'"):
        lb.example("trail")


def test_fair_scores_average_over_stations_as_raw_scores_do():
    rng, stations = np.random.default_rng(1), np.array([-2, -0.7, 0.7, 2])
    person, station = np.arange(300).repeat(4), np.tile(range(4), 300)
    location = rng.normal(size=300)[person] - stations[station]
    data = ratings(rng, location, person, rng.integers(6, size=1200), station=station)
    table = lb.person_report(lb.mml(G(severity="fixed", random_effects=[]), data), sum_cut=6)
    # A posterior mean is what the observed score is expected to be, were it measured again.
    assert 0.85 < table.sum_score.std() / table.observed_score.std() < 1
    assert table.sum_score.mean() == pytest.approx(table.observed_score.mean(), abs=0.05)


def test_a_drift_that_all_raters_share_is_a_finding(report):
    rng = np.random.default_rng(1)
    essay, rater = np.arange(150).repeat(4), np.tile(range(4), 150)
    day = rng.integers(3, size=600)
    table = answers(rng, rng.normal(size=150)[essay] - 0.6 * day, items=3, slope=1.0)
    layout = {"person": "essay", "rater": "rater", "rating_time": "day"}
    data = lb.read_responses(table.assign(essay=essay, rater=rater, day=day), **layout)
    findings, _ = report(lb.mml(G(severity="fixed"), data))
    assert "The raters do not clearly differ in severity." in findings
    (line,) = (line for line in findings if line.startswith("All raters drift together"))
    assert float(re.search(r"by (\S+) in severity, from day 0 to 2", line)[1]) == pytest.approx(
        1.2, abs=0.25
    )


def test_a_covariate_that_rises_unseen_and_one_in_small_units(report):
    rng, arm = np.random.default_rng(1), np.arange(600).repeat(3) % 2
    dose = np.tile([0, 1, 2], 600) + rng.normal(0, 0.3, 1800)
    income = rng.normal(40_000, 10_000, 600).repeat(3)
    trait = rng.normal(0, 0.8, 600).repeat(3) + rng.normal(0, 0.6, 1800) + 3e-5 * income
    table = answers(rng, trait + 0.6 * dose - 1.8)
    layout = {"person": "id", "time": "t", "items": list(table)}
    table = table.assign(id=np.arange(600).repeat(3), t=np.tile([0, 1, 2], 600))
    table = table.assign(dose=dose, income=income, arm=arm).query("t == 0 or id < 300")
    data = lb.read_responses(table, covariates=["dose", "income", "arm"], **layout)
    fit = lb.mml(L(group="arm", constant="dose + income"), data)
    change = mean_change(fit)
    assert ((change.estimate - 1.2).abs() < 2 * change.se).all() and change.se.max() < 0.15
    findings, _ = report(fit)
    assert (
        "These means are adjusted: every group is given the whole sample's dose, income."
        in findings
    )
    assert any(re.search(r"of income for the trait is 0\.0000[23]\d", line) for line in findings)


def test_drop_out_counts_from_each_persons_own_entry():
    data = clean_trial(1, times=4)
    data = data.select((data.time == 0) | ((data.person % 5 > 0) & data.seen[data.person, -1]))
    entry = np.random.default_rng(1).uniform(0, 24, (300, 1))
    data = replace(data, ages=np.where(data.seen, entry + np.array([0, 1, 3, 12]), np.nan))
    fit = lb.mml(G(growth=1, ar=1, group="arm"), data)
    at = lb.treatment_effect(fit, at=entry.mean() + np.array([1, 3, 12])).dropout
    assert at.tolist() == pytest.approx(lb.treatment_effect(fit).dropout.tolist())


def test_several_traits_in_the_rater_family_under_defaults(report):
    data = lb.example("trial")
    fit = lb.mml(G(traits={"a": data.items[:3], "b": data.items[3:]}), data)
    assert report(fit)[0][0].startswith("a: From week 0 to week 12, the mean trait changed by -")
