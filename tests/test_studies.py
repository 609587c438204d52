import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from cases import estimate, item_values

import lirt_bayes as lb
from lirt_bayes.analysis.studies import replication

L = lb.LongitudinalGPCM
SPEC, DESIGN = L(group="group", drift=["item1"]), lb.new_design({"A": 150, "B": 150}, 4, 3, times=2)
VALUES = item_values(
    DESIGN, threshold={"item1, time 2": [-0.5, 0.7]}, mean=[0, 0, 0.7], sd=1, correlation=0.6
)


def study(replications=6, **keywords):
    models = {"true": SPEC, "stable": L(group="group")}
    return lb.recover(
        SPEC, DESIGN, VALUES, models=models, replications=replications, method="mml", **keywords
    )


@pytest.fixture
def serial():
    with ThreadPoolExecutor(1) as executor:
        yield executor


def test_a_study_tabulates_recovery_power_and_choices(serial):
    found = study(executor=serial)
    table = found.parameters.query("model == 'true'")
    assert table.bias.abs().max() < 0.3 and table.coverage.mean() > 0.88
    for name, truth in (("effect", 0.7), ("shift", 0.8)):
        assert [estimate(table, name, column) for column in ("truth", "power")] == pytest.approx(
            [truth, 1]
        )
    assert (
        found.choices.query("model == 'true'").chose.tolist() == [1, 1]
        and found.tests.power.item() == 1
    )
    assert lb.plots.recovery(table).axes[0].lines and "6 replications" in repr(found)


def test_a_study_resumes_and_shows_its_failures(serial, tmp_path, monkeypatch):
    fit, calls = replication._fit, []

    def flaky(task, *arguments):
        calls.append(task.seed[1])
        if calls == [0, 0, 1]:
            raise MemoryError("too large")
        return fit(task, *arguments)

    monkeypatch.setattr(replication, "_fit", flaky)
    first = study(3, out=tmp_path, executor=serial)
    assert (
        first.fits.status == "failed"
    ).sum() == 1 and "Replication 2, true: MemoryError: too large" in repr(first)
    second = study(4, out=tmp_path, executor=serial)
    assert calls[6:] == [1, 1, 3, 3]
    pd.testing.assert_frame_equal(second.estimates, study(4, executor=serial).estimates)
    with pytest.raises(lb.InputError, match="other models, values or settings"):
        study(4, out=tmp_path, seed=1)


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_serial_result(serial):
    from distributed import Client, LocalCluster

    expected = study(12, executor=serial).estimates
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        executor, victim = client.get_executor(), next(iter(client.run(os.getpid).values()))
        submit, first, unfinished, futures = executor.submit, threading.Lock(), [], []

        def kill_once(future):
            if first.acquire(blocking=False):
                unfinished.append(sum(not other.done() for other in futures))
                os.kill(victim, 9)

        def watched(*arguments):
            futures.append(submit(*arguments))
            futures[-1].add_done_callback(kill_once)
            return futures[-1]

        executor.submit = watched
        found = study(12, executor=executor)
    assert unfinished[0] > 0
    pd.testing.assert_frame_equal(found.estimates, expected)


def test_effects_name_the_group_they_are_measured_against(serial):
    design = lb.new_design({"placebo": 60, "drug": 60}, 3, 3, times=2)
    values = item_values(design, mean=[0, 0, 0.4], sd=1, correlation=0.6)

    def effect(**keywords):
        found = lb.recover(
            L(group="group"),
            design,
            values,
            replications=1,
            method="mml",
            executor=serial,
            **keywords,
        )
        return found.parameters.query("parameter == 'effect'")[["label", "truth"]].iloc[0].tolist()

    assert effect() == ["time 2, group drug, against placebo", pytest.approx(0.4)]
    assert effect(reference="drug") == ["time 2, group placebo, against drug", pytest.approx(-0.4)]
    for wrong in ({"reference": "nobody"}, {"draws": 100}, {"referense": "drug"}):
        with pytest.raises(lb.InputError, match=r"no (group|option)"):
            effect(**wrong)
