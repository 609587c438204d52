import json
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
from conftest import ROOT

import lirt_bayes as lb
from lirt_bayes.cli import main
from lirt_bayes.cli.common import destination

COMMAND = [sys.executable, "-c", "from lirt_bayes.cli import main; main()"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, wide_waves):
    """Runs a command beside data.csv and model.toml, and returns all that it printed."""
    monkeypatch.chdir(tmp_path)
    wide_waves.to_csv("data.csv")
    (tmp_path / "model.toml").write_text((ROOT / "models/longitudinal.toml").read_text())

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["lirt-bayes", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = "".join(capsys.readouterr())
        assert stopped.value.code == status, printed
        return printed

    return run


def test_from_a_bare_file_to_scores(run, tmp_path):
    run("init data.csv --out first.toml")
    assert lb.read_model("first.toml").layout == lb.read_model("model.toml").layout
    assert "Anchors between times 1 and 2: awake, fallasl" in run(
        "check data.csv --model first.toml"
    )
    assert "Converged" in run("fit data.csv --model model.toml --seed 1 --out a")
    assert {path.name for path in (tmp_path / "a").iterdir()} == {
        "fit.nc",
        "parameters.csv",
        "summary.json",
        "persons.csv",
        "report.html",
        "report-figures",
    }
    summary = json.loads((tmp_path / "a/summary.json").read_text())
    table = pd.read_csv("a/parameters.csv")
    assert (summary["n_persons"], summary["n_parameters"], summary["divergences"]) == (500, 19, 0)
    assert summary["min_ess_bulk"] == pytest.approx(table.ess.min()) and set(
        summary["seconds"]
    ) == {"compile", "fit"}
    pd.read_csv("data.csv").head(3).to_csv("new.csv", index=False)
    run("score a new.csv --out scores.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv("scores.csv"),
        pd.read_csv("a/persons.csv").head(6).drop(columns=["infit", "outfit", "observed_score"]),
        atol=2e-3,
        check_dtype=False,
    )


def test_compare_screen_simulate_and_recover(run, tmp_path):
    run("fit data.csv --model model.toml --method mml --no-report --sas --out a")
    run(
        f"fit data.csv --model {ROOT}/models/longitudinal_pcm.toml --method mml --no-report --out b"
    )
    run("compare b a --out c")
    assert (
        pd.read_csv("c/comparison.csv").model.tolist() == ["a", "b"]
        and (tmp_path / "a/OUT_thres.csv").exists()
    )
    run("screen data.csv --model model.toml --stepwise --out s")
    counts = pd.read_csv("s/screen.csv").test.value_counts().to_dict()
    assert counts == {"drift": 4, "dependence": 4, "person:item": 4}
    assert lb.read_model("s/model.toml") == lb.read_model("model.toml")
    run(
        "simulate model.toml --values a/parameters.csv --design "
        "data.csv --persons 600 --seed 1 --out sim.csv"
    )
    assert "600 persons" in run("check sim.csv --model sim.model.toml")
    run("recover a --method mml --replications 1 --out r")
    assert len(pd.read_csv("r/recovery.csv")) == 19 and (tmp_path / "r/rmse.png").exists()


def test_exit_statuses_and_overwriting(run, tmp_path):
    assert "NOT CONVERGED" in run("fit data.csv --model model.toml --draws 30 --out a", 3)
    assert json.loads((tmp_path / "a/summary.json").read_text())["converged"] is False
    assert "exists already" in run("fit data.csv --model model.toml --out a", 2)
    run("fit data.csv --model model.toml --method mml --no-report --overwrite --out a")
    assert not (tmp_path / "a/report.html").exists()
    assert (
        run("fit none.csv --model model.toml --out b", 2)
        == "Error: There is no file none.csv. Check its name and folder.\n"
    )
    assert "Cannot write" in run("fit data.csv --model model.toml --out data.csv/b", 2)
    with destination(tmp_path / "b", ["fit.nc"], overwrite=False):
        assert "Another run" in run("fit data.csv --model model.toml --out b", 2)


def test_a_failing_report_leaves_the_fit(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr("lirt_bayes.report.fit_page.fit_page")
        with pytest.raises(ImportError):
            run("fit data.csv --model model.toml --method mml --out a")
    assert lb.load("a").converged and "report.html" in run("report a --overwrite")


def test_an_interrupt_saves_nothing(run, tmp_path, waves_nuts):
    line = "fit data.csv --model model.toml --draws 500000 --out a"
    process = subprocess.Popen(
        [*COMMAND, *line.split()],
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts background jobs with interrupts ignored, which children inherit.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not (tmp_path / "a").exists() and process.poll() is None:
        time.sleep(0.1)
    time.sleep(8)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130 and not list((tmp_path / "a").iterdir())


@pytest.mark.parametrize(
    ("line", "unneeded"),
    [
        ("--help", "pandas"),
        ("check data.csv --model model.toml", "numba"),
        ("fit data.csv --model model.toml --method mml --no-report --out a", "pytensor"),
    ],
)
def test_commands_import_only_what_they_need(line, unneeded, run, waves_mml):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *line.split()],
        capture_output=True,
        text=True,
        check=True,
    )
    assert f" {unneeded}\n" not in done.stderr and " typer\n" in done.stderr


def test_errors_lead_past_the_anxiety_datas_missing_and_doubled_ids(run, shared, tmp_path):
    line, model = f"check {shared}/data/sai.csv --model model.toml", tmp_path / "model.toml"
    data = (
        '[model]\nfamily = "longitudinal_gpcm"\n[data]\nperson = '
        '["study", "id"]\ntime = "time"\ntimes = [1, 2]\n'
    )
    for remedy in ('unidentified = "drop"', 'duplicates = "first"'):
        model.write_text(data)
        assert remedy in run(line, 2)
        data += remedy + "\n"
    model.write_text(data)
    assert "run against the others" in run(line)
    reverse = [
        "calm",
        "secure",
        "at.ease",
        "rested",
        "comfortable",
        "confident",
        "relaxed",
        "content",
        "joyful",
        "pleasant",
    ]
    model.write_text(f"{data}reverse = {json.dumps(reverse)}\n")
    assert "Converged" in run(
        f"fit {shared}/data/sai.csv --model model.toml --method mml --no-report --out a"
    )


def test_an_input_is_never_overwritten(run, tmp_path):
    run("fit data.csv --model model.toml --out a --method mml --no-report")
    before = (tmp_path / "data.csv").read_bytes()
    (tmp_path / "a/persons.csv").write_bytes(before)
    for line in (
        "fit a/persons.csv --model model.toml --out a",
        "score a data.csv --out data.csv",
        "score a data.csv --out a/fit.nc",
        "simulate a --design data.csv --out ./data.csv",
        "screen data.csv --model model.toml --stepwise --out .",
        "init data.csv --out data.csv",
    ):
        assert "is an input" in run(f"{line} --overwrite", 2)
    assert (
        (tmp_path / "data.csv").read_bytes() == (tmp_path / "a/persons.csv").read_bytes() == before
    )


@pytest.mark.parametrize("pattern", ["q{0}_{1}", "{1}_q{0}"])
@pytest.mark.parametrize("times", [("pre", "post", "fu"), ("t1", "t2")])
def test_init_tells_items_from_occasions(pattern, times, run, tmp_path):
    names = sorted(pattern.format(i, time) for i in range(1, 6) for time in times)
    pd.DataFrame(dict.fromkeys(names, (0, 1))).to_csv("t.csv", index=False)
    run("init t.csv --out t.toml")
    data = lb.read_model("t.toml").read("t.csv")
    assert data.items == ["q1", "q2", "q3", "q4", "q5"] and data.times in ([1, 2], list(times))
