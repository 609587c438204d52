"""The examples at small size, and the code in the README and the guide."""

import re
import runpy
import sys
from types import SimpleNamespace

import pytest
import xarray as xr
from conftest import ROOT

import lirt_bayes as lb


def run(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    return runpy.run_path(ROOT / f"examples/{name}.py")


def test_sleep_reanalysis(monkeypatch, shared, tmp_path, capsys):
    found = run(monkeypatch, "sleep_reanalysis", (shared / "data/cosdata.csv").as_uri(), tmp_path)
    assert "statistic=70.87" in capsys.readouterr().out and len(list(tmp_path.glob("*.pdf"))) == 5
    # The paper's own 95% intervals for its mean, SD and correlation.
    printed = [(-0.4858, -0.1998), (0.9950, 1.2487), (0.7907, 0.8651)]
    for value, (lower, upper) in zip(
        found["stable"].table("population").estimate, printed, strict=True
    ):
        assert lower < value < upper


@pytest.mark.slow
def test_rater_study(monkeypatch, tmp_path):
    assert "noisy" in run(monkeypatch, "rater_study", 80, tmp_path)["raters"].table.flag[11]


@pytest.mark.slow
def test_model_comparison(monkeypatch, tmp_path):
    found = run(monkeypatch, "model_comparison", 300, tmp_path)
    assert found["screened"].spec.drift == ("pain",) and found["table"].model.iloc[-1] == "stable"


@pytest.mark.slow
def test_two_arm_trial(monkeypatch, tmp_path):
    effect = lb.treatment_effect(
        run(monkeypatch, "two_arm_trial", 50, tmp_path, 2)["fit"], 24
    ).iloc[0]
    assert effect.lower < -0.5 < effect.upper


@pytest.mark.slow
def test_distal_outcome(monkeypatch, tmp_path):
    found = run(monkeypatch, "distal_outcome", 150, tmp_path)
    fit, table = found["fit"], found["fit"].table("extension").set_index("parameter")
    assert ((table.estimate - [0, 0.8, 0.5]).abs() < 2.5 * table.se).all() and table.lower[
        "b"
    ] > 0.3
    assert "added to the model" in (tmp_path / "report.html").read_text()
    assert fit.idata["observed_data"]["outcome"].sel(person=3) == found["outcome"][3]

    # The outcome says something about each person's change, and the scores take that in.
    change = found["theta"][:, 1] - found["theta"][:, 0]
    errors = [
        (lb.scores(fit, method=m).change.dropna() - change).std() for m in ("posterior", "eap")
    ]
    assert errors[0] < 0.9 * errors[1]
    for criterion in (lb.loo, lb.waic, lb.kfold, lb.dic, lb.log_likelihood):
        with pytest.raises(lb.InputError, match="also rests on outcome"):
            criterion(fit)
    fit.save(tmp_path / "fit.nc")
    xr.testing.assert_identical(lb.load(tmp_path).idata, fit.idata)
    assert repr(lb.load(tmp_path)) == repr(fit)


@pytest.mark.slow
def test_informative_dropout(monkeypatch):
    found = run(monkeypatch, "informative_dropout", 200)
    growth, b = found["fit"].table("growth").iloc[1], found["fit"].table("extension").iloc[1]
    assert found["at_random"].table("growth").upper[1] < 0.45
    assert growth.lower < 0.45 < growth.upper and 0.2 < b.lower < 1 < b.upper


@pytest.fixture
def follow(monkeypatch, tmp_path):
    """Runs a page's code, and returns its variables."""
    monkeypatch.chdir(tmp_path)
    run_page = runpy.run_path(ROOT / "docs/run.py")["run"]
    return lambda page: SimpleNamespace(**run_page((ROOT / page).read_text())[1])


def test_the_readme(follow):
    effect = lb.treatment_effect(follow("README.md").fit, 12).iloc[0]
    assert effect.lower < -0.5 < effect.upper < 0


def test_the_questionnaire_tutorial(follow):
    page = follow("docs/questionnaire.md")
    assert page.screened.spec == page.model.replace(drift=["sleepy"])
    assert page.effect.standardised.iloc[-1] == pytest.approx(-0.5, abs=0.12)
    assert lb.checks(page.fit).findings() == []


@pytest.mark.slow
def test_the_rater_tutorial(follow):
    page = follow("docs/rater-study.md")
    flags = page.raters.flagged.set_index("rater").flag
    assert flags.to_dict() == {"R03": "harsh", "R07": "noisy", "R10": "central"}
    assert page.ranking.model.iloc[0] == "with stretch"
    assert page.ranking.elpd_diff.iloc[1] < -2 * page.ranking.dse.iloc[1]
    assert (page.unlucky.observed_score < 10).all()


@pytest.mark.slow
def test_the_tutorial_on_extending(follow):
    slope = follow("docs/extending.md").fit.table("extension").set_index("parameter").loc["slope"]
    assert slope.lower < -5 < slope.upper


def test_the_examples_of_the_api_reference(follow):
    page = follow("docs/api.md")
    assert page.test.p < 0.001 and page.newcomer.flag.item() == "harsh"


def test_the_manual_lists_every_public_name_and_shows_every_function():
    text = (ROOT / "docs/api.md").read_text()
    assert [name for name in (*lb.__all__, *lb.plots.__all__) if f"`{name}" not in text] == []
    pages = "api", "questionnaire", "rater-study", "extending"
    text = "".join((ROOT / f"docs/{name}.md").read_text() for name in pages)
    code = "".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    functions = [name for name in lb.__all__ if name.islower() and name != "plots"]
    assert [name for name in functions if f"lb.{name}(" not in code] == []
