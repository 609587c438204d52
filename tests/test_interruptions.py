"""Whatever stops a run or is amiss on its machine, finished work stays and nothing lingers."""

import inspect
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import faults
import matplotlib
import pandas as pd
import pytest
from cases import item_values

import lirt_bayes as lb
from lirt_bayes import threads
from lirt_bayes.analysis.comparing import screen
from lirt_bayes.backend import chains, compiled, jit, trees
from lirt_bayes.caches import drop_damaged
from lirt_bayes.cli import app
from lirt_bayes.cli.common import destination
from lirt_bayes.data.layout import long_layout
from lirt_bayes.inference import nuts
from lirt_bayes.model.design import make_design
from lirt_bayes.report import folder
from lirt_bayes.results.files import atomic
from lirt_bayes.routes.grid.route import GridRoute
from lirt_bayes.routes.guided.route import GuidedRoute
from lirt_bayes.spec.files import ModelFile

L = lb.LongitudinalGPCM
pytestmark = pytest.mark.skipif(os.name != "posix", reason="These tests use signals and limits.")


def python(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def files(path):
    return {one.name for one in path.iterdir()}


def study(spec, data, path):
    data.to_frame().to_csv(path / "data.csv", index=False)
    (path / "model.toml").write_text(ModelFile(spec, long_layout(data)).to_toml())
    return [str(path / "data.csv"), "--model", str(path / "model.toml"), "--out", str(path / "out")]


def interrupt(monkeypatch, module, name, call):
    """Press Ctrl-C at the given call of a function."""
    function, calls = getattr(module, name), []

    def stopped(*arguments):
        calls.append(None)
        if len(calls) % call == 0:
            raise KeyboardInterrupt
        return function(*arguments)

    monkeypatch.setattr(module, name, stopped)


def test_a_full_disk_is_an_error_and_leaves_the_old_file(waves_nuts, tmp_path):
    waves_nuts.save(tmp_path / "fit.nc")
    script = (
        "import sys, resource, lirt_bayes as lb; fit = lb.load(sys.argv[1]); "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)); "
        "fit.save(sys.argv[1], overwrite=True)"
    )
    ended = python(script, tmp_path / "fit.nc")
    assert ended.returncode == 1 and "File too large. Any earlier file is intact" in ended.stderr
    assert lb.load(tmp_path).converged and files(tmp_path) == {"fit.nc"}


def test_an_interrupted_overwrite_never_mixes_two_fits(
    waves_nuts, waves_mml, tmp_path, monkeypatch
):
    folder.write_fit(waves_nuts, tmp_path)
    (tmp_path / "persons.csv").write_text("of the first fit")
    interrupt(monkeypatch, folder, "write_csv", 1)
    with pytest.raises(KeyboardInterrupt):
        folder.write_fit(waves_mml, tmp_path)
    assert files(tmp_path) == {"fit.nc"} and lb.load(tmp_path).method == "mml"


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_no_partial_file_outlasts_a_kill(stop, tmp_path):
    script = (
        "import os, sys, pathlib, time; from lirt_bayes.results.files import atomic\n"
        "with atomic(pathlib.Path(sys.argv[1])) as scratch:\n"
        f"    scratch.write_text('responses'); os.kill(os.getpid(), {int(stop)}); time.sleep(60)"
    )
    assert python(script, tmp_path / "fit.nc").returncode in (128 + stop, -stop)
    if stop == signal.SIGKILL:
        with destination(tmp_path, ["fit.nc"], overwrite=False):
            pass
    assert not files(tmp_path)


def test_a_scratch_file_lies_beside_its_target(tmp_path):
    """One from a temporary folder would keep that folder's private permissions on Windows."""
    with atomic(tmp_path / "table.csv") as scratch:
        scratch.write_text("")
        assert scratch.parent == tmp_path


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_workers_end_with_their_parent(stop, tmp_path):
    script = (
        "import os, sys, pathlib, time; from lirt_bayes import workers\n"
        "def work(folder): pathlib.Path(folder, str(os.getpid())).touch(); time.sleep(100)\n"
        "workers.cores = lambda: 2; list(workers.completed(work, [sys.argv[1]] * 2, None))"
    )

    def eventually(condition):
        return any(condition() or time.sleep(0.1) for _ in range(400))

    def running(pid):
        state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True)
        return state.stdout.strip()[:1] not in ("", "Z")

    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path], stderr=subprocess.DEVNULL
    ) as parent:
        started = eventually(lambda: len(files(tmp_path)) == 2)
        parent.send_signal(stop)
    assert started and eventually(lambda: not any(map(running, files(tmp_path))))


def test_all_commands_take_one_lock_on_a_folder(tmp_path):
    with destination(tmp_path, folder.FIT_FILES, overwrite=False):
        for whole in (True, False):
            with (
                pytest.raises(lb.InputError, match="Another run"),
                destination(tmp_path, ["persons.csv"], False, whole=whole),
            ):
                pass
    with (
        destination(tmp_path, ["a.csv"], False, whole=False),
        destination(tmp_path, ["b.csv"], False, whole=False),
    ):
        pass
    assert not files(tmp_path)


def test_a_run_that_is_stopped_in_its_rerun_keeps_the_first(waves, tmp_path, monkeypatch):
    arguments = ["fit", *study(L(), waves, tmp_path), "--no-report", "--seed", "1"]
    with monkeypatch.context() as patch:
        patch.setattr(GridRoute, "usual_settings", lambda *_: nuts.Settings(0.85, draws=25))
        interrupt(patch, nuts, "run_once", 2)
        with pytest.raises(KeyboardInterrupt) as stopped:
            lb.sample(L(), waves, seed=1)
        assert app(arguments, standalone_mode=False) == 130
    kept = lb.load(tmp_path / "out")
    assert not kept.converged and "layout" in kept.info
    assert kept.matrix == pytest.approx(stopped.value.fit.matrix)
    assert app(arguments, standalone_mode=False) == 0
    assert files(tmp_path / "out") == set(folder.FIT_FILES)


@pytest.mark.slow
def test_a_stopped_stepwise_screen_keeps_its_rounds_and_can_go_on(tmp_path, monkeypatch):
    design, true = lb.new_design(800, 5, 2, times=2), L(drift=["item1", "item2"])
    moved = {"item1, time 2": [0.8], "item2, time 2": [-1.3]}
    values = item_values(design, threshold=moved, mean=0, sd=1, correlation=0.6)
    data = lb.simulate(true, design, values, seed=1)
    with monkeypatch.context() as patch:
        interrupt(patch, screen, "_round", 3)
        with pytest.raises(KeyboardInterrupt) as stopped:
            lb.screen(L(), data, stepwise=True)
        assert (
            app(["screen", *study(L(), data, tmp_path), "--stepwise"], standalone_mode=False) == 130
        )
    so_far = tmp_path / "out/model.toml"
    assert (
        so_far.read_text().startswith("# UNFINISHED")
        and len(pd.read_csv(tmp_path / "out/steps.csv")) == 1
    )
    assert lb.read_model(so_far).spec == stopped.value.screen.spec
    assert set(lb.screen(stopped.value.screen.spec, data, stepwise=True).spec.drift) == set(
        true.drift
    )


def test_statistics_of_a_large_run_go_through_the_disk_unchanged(waves, waves_nuts, monkeypatch):
    monkeypatch.setattr(chains, "_can_reserve", lambda *_: False)
    for name, values in lb.sample(L(), waves, seed=1).idata["sample_stats"].items():
        assert values.equals(waves_nuts.idata["sample_stats"][name])


@pytest.mark.slow
def test_an_unhelpful_machine(tmp_path):
    """No cache folder can be made, and PyTensor is set to single precision."""
    # A file where a folder should go stops root too.
    copy = tmp_path / "site/lirt_bayes"
    shutil.copytree(Path(lb.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    for path in copy.rglob("__init__.py"):
        path.with_name("__pycache__").touch()
    script = (
        "import sys; sys.path[:0] = sys.argv[1:]; import faults, lirt_bayes as lb\n"
        "spec, data = lb.LongitudinalGPCM(), faults.floor_class(1)\n"
        "print(lb.mml(spec, data).log_likelihood)\n"
        "model = lb.build(spec, data, priors=False)\n"
        "print(model.compile_logp(jacobian=False, mode='FAST_COMPILE')(model.initial_point()))"
    )
    environment = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(copy / "py.typed/home"))
    environment |= {"NUMBA_CACHE_DIR": "", "PYTENSOR_FLAGS": "floatX=float32"}
    ended = python(script, copy.parent, Path(__file__).parent, TMPDIR=str(tmp_path), **environment)
    assert ended.returncode == 0, ended.stderr
    maximum, density = map(float, ended.stdout.split())
    assert maximum == pytest.approx(lb.mml(L(), faults.floor_class(1)).log_likelihood, abs=1e-4)
    assert density == pytest.approx(maximum, abs=1e-3)
    assert "set NUMBA_CACHE_DIR" in ended.stderr and not list(tmp_path.glob("lirt-bayes-*"))


@pytest.mark.slow
def test_cache_files_that_were_cut_short_are_made_again(tmp_path):
    script = (
        "import numpy as np; from lirt_bayes.routes.guided.kernel.proposal import *; "
        "zero, one = np.uint32([0]), np.uint32([1]); "
        "points = Points(one << BITS - 1, one, zero, zero, np.full(1, -0.6), zero); "
        "print(spelled_out(points, 1)[0].item())"
    )
    for ending in ("none", "nbi", "nbc"):
        for path in tmp_path.rglob(f"*.{ending}"):
            path.write_bytes(b"")
        assert float(python(script, NUMBA_CACHE_DIR=str(tmp_path)).stdout) == pytest.approx(0.1)
    drop_damaged(tmp_path)
    assert len(list(tmp_path.rglob("*.nb?"))) == 2


def test_the_cache_keys_cover_all_that_is_compiled(waves):
    def matched(patterns):
        return {path for pattern in patterns for path in jit.PACKAGE.glob(pattern)}

    decorated = re.compile(r"^@(kernel|routine|loop|inline)$", re.MULTILINE).search
    kernels, graphs = matched(jit.KERNEL_SOURCES), matched(compiled.GRAPH_SOURCES)
    assert {
        path for path in matched(["**/*.py"]) if decorated(path.read_text())
    } <= kernels | graphs
    for kind in (GridRoute, GuidedRoute):
        nodes = trees.nodes(kind.of(make_design(L(), waves)).graph)
        own = {type(node) for node in nodes if type(node).__module__.startswith("lirt_bayes")}
        assert {Path(inspect.getfile(kind)) for kind in own} <= kernels | graphs


def test_a_second_process_that_fails_to_compile_is_reported(monkeypatch, caplog):
    kernel = SimpleNamespace(path="lirt_bayes.absent:kernel")
    with compiled._compiled_meanwhile(kernel):
        pass
    assert "No module named 'lirt_bayes.absent'" in caplog.text
    monkeypatch.setattr(sys, "executable", "/absent/python")
    with compiled._compiled_meanwhile(kernel):
        pass
    assert "/absent/python" in caplog.text


def test_a_style_with_tex_does_not_reach_the_plots(waves_mml, tmp_path):
    with matplotlib.rc_context({"text.usetex": True}):
        lb.write_report(waves_mml, tmp_path / "report.html")
        lb.plots.category_curves(waves_mml).savefig(tmp_path / "curves.png")
    assert files(tmp_path) == {"report.html", "curves.png"}


def test_cores_keep_to_the_limits_that_joblib_knows(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert threads.cores.__wrapped__() == 1
