"""The examples at small size, and the code in the README and the guide."""

import re
import runpy
import sys

import pytest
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


def test_rater_study(monkeypatch, tmp_path):
    assert "erratic" in run(monkeypatch, "rater_study", 80, tmp_path)["raters"].table.flag[11]


def test_model_comparison(monkeypatch, tmp_path):
    found = run(monkeypatch, "model_comparison", 300, tmp_path)
    assert found["screened"].spec.drift == ("pain",) and found["table"].model.iloc[-1] == "stable"


def test_two_arm_trial(monkeypatch, tmp_path):
    effect = lb.treatment_effect(
        run(monkeypatch, "two_arm_trial", 50, tmp_path, 2)["fit"], 24
    ).iloc[0]
    assert effect.lower < -0.5 < effect.upper


@pytest.mark.parametrize("page", ["README.md", "docs/getting-started.md"])
def test_the_code_in_the_docs(page, monkeypatch, tmp_path, wide_waves):
    monkeypatch.chdir(tmp_path)
    wide_waves.to_csv("sleep.csv")
    scope = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)), scope)
    assert scope["fit"].converged


def test_the_api_reference_lists_every_public_name():
    text = (ROOT / "docs/api.md").read_text()
    assert [name for name in (*lb.__all__, *lb.plots.__all__) if f"`{name}" not in text] == []
