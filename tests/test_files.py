"""Saved fits, the SAS tables, and reports."""

import json
import os
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cases import estimate
from conftest import ROOT
from matplotlib.figure import Figure

import lirt_bayes as lb
from lirt_bayes.model.design import make_design
from lirt_bayes.results.files import write_csv

L = lb.LongitudinalGPCM


@pytest.mark.parametrize("name", ["waves_nuts", "waves_mml", "rated_nuts"])
def test_saving_and_loading_changes_nothing(name, request, tmp_path):
    fit = request.getfixturevalue(name)
    fit.save(tmp_path / "fit.nc")
    loaded = lb.load(tmp_path)
    xr.testing.assert_identical(loaded.idata, fit.idata)
    assert (loaded.spec, loaded.summary(), repr(loaded)) == (fit.spec, fit.summary(), repr(fit))
    for table in (lb.Fit.parameters, lb.scores, lambda one: one.data.to_frame()):
        pd.testing.assert_frame_equal(table(loaded), table(fit))


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("tests/format_1/*.nc")))
def test_format_1_still_opens(name, tmp_path):
    old = lb.load(ROOT / f"tests/format_1/{name}.nc")
    old.save(tmp_path / "fit.nc")
    expected = pd.read_csv(ROOT / f"tests/format_1/{name}.csv")
    for fit in (old, lb.load(tmp_path)):
        found = pd.concat([fit.parameters(), lb.group_means(fit).assign(parameter="group mean")])
        found = found[: len(expected)]
        assert found.parameter.tolist() == expected.parameter.tolist()
        assert found[["estimate", "se"]].to_numpy() == pytest.approx(
            expected[["estimate", "se"]].to_numpy(), abs=1e-8, nan_ok=True
        )
    assert lb.scores(fit).estimate.notna().all() and np.isfinite(lb.log_likelihood(fit)).all()
    # Its specification says what it meant, so today's defaults leave it as it is.
    assert make_design(fit.spec, fit.data).spec == fit.spec
    if fit.converged:
        assert lb.mml(fit.spec, fit.data).matrix == pytest.approx(fit.matrix, abs=1e-3)


def test_every_key_is_stored_and_the_labels_are_checked(rated_nuts, tmp_path):
    rated_nuts.save(tmp_path / "fit.nc")
    with h5py.File(tmp_path / "fit.nc") as file:
        stored = json.loads(file["lirt_bayes/description"][:].tobytes())["spec"]
        assert file.attrs["lirt_bayes_format"] == 3
    assert set(stored) == {"family", *lb.GMFML.model_fields}
    assert (stored["steps"], stored["heavy_tails"], stored["departures"]) == ("item", True, False)
    design = replace(rated_nuts.design, spec=rated_nuts.spec.replace(growth=2))
    replace(rated_nuts, design=design).save(tmp_path / "other.nc")
    with pytest.raises(
        lb.InputError, match=r"holds sd where its model has growth \(group A, quadratic"
    ):
        lb.load(tmp_path / "other.nc")


def test_damaged_newer_and_existing_files(waves_nuts, tmp_path):
    path = tmp_path / "fit.nc"
    waves_nuts.save(path)
    whole = path.read_bytes()
    with pytest.raises(lb.InputError, match="exists already"):
        waves_nuts.save(path)
    flipped = whole.replace(waves_nuts.matrix[:1, 0].tobytes(), bytes(8))
    starts = range(0, len(whole) - 2000, len(whole) // 40)
    blotted = (whole[:start] + b"\1" * 512 + whole[start + 512 :] for start in starts)
    for content in (whole[: len(whole) // 2], flipped, b"person,score\n", *blotted):
        path.write_bytes(content)
        with pytest.raises(lb.InputError, match="damaged"):
            lb.load(path)
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        file.attrs["lirt_bayes_format"] = 99
    with pytest.raises(lb.InputError, match="format 99, from a newer"):
        lb.load(path)


@pytest.fixture(scope="module")
def sas_data(waves):
    frame = waves.to_frame()
    wide = frame.assign(name=frame["item"] + frame.time.astype(str)).pivot(
        index="person", columns="name", values="score"
    )
    return wide.reset_index().assign(
        **{f"cat{k}_wokenup2": lambda t, k=k: t.wokenup2.where(t.wokenup1 == k) for k in range(4)}
    )


def names(*rows):
    return pd.DataFrame([row.split() for row in rows], columns=["name1", "name2", "max", "disc_yn"])


def test_a_names_table_is_a_model(sas_data, waves):
    split = [f". cat{k}_wokenup2 3 Y" for k in range(4)]
    table = names(
        "awake1 . 3 Y",
        ". awake2 3 Y",
        "fallasl1 fallasl2 3 N",
        "sleepba1 sleepba2 3 .",
        "wokenup1 . 3 Y",
        *split,
    )
    for source in (sas_data, sas_data.drop(columns="wokenup2"), sas_data.iloc[:, :9]):
        model = lb.read_sas_names(table, source, person="person")
        assert model.spec == L(
            discrimination=["awake", "wokenup"], drift=["awake"], dependence=["wokenup"]
        )
        assert model.read(source).fingerprint == waves.fingerprint
    single = pd.DataFrame({"NAME": ["awake1", "fallasl1"], "MAX": 3, "DISC_YN": "N"})
    assert lb.read_sas_names(single, sas_data).spec == L(discrimination="common")
    with pytest.raises(lb.InputError, match="capital Y"):
        lb.read_sas_names(names("awake1 awake2 3 y"), sas_data)


def test_out_tables(waves):
    fit = lb.mml(L(drift=["awake"]), waves)
    tables = lb.sas_tables(fit)
    thresholds = tables["OUT_thres"].set_index("Parameter").Estimate
    assert (
        thresholds["fallasl1|2"] == thresholds["fallasl2|2"]
        and thresholds["awake1|1"] != thresholds["awake2|1"]
    )
    assert estimate(tables["OUT_ipar"], column="Estimate", Parameter="awake2|2") == pytest.approx(
        -thresholds[["awake2|1", "awake2|2"]].sum()
    )
    assert tables["OUT_logl"].Value.item() == -2 * fit.log_likelihood
    assert tables["OUT_poppar"].Parameter.tolist() == ["mu", "sigma", "rho"]
    assert tables["OUT_names"].query("score == 0")[["name1", "name2"]].to_numpy().tolist()[:3] == [
        ["awake1", ""],
        ["", "awake2"],
        ["fallasl1", "fallasl2"],
    ]
    assert tables["OUT_disc_std"].estimate_std[:4].prod() == pytest.approx(1)
    assert list(tables["OUT_ppar"])[-2:] == ["delta", "se_delta"]


HOSTILE = ["<script>alert(1)</script>", r"$\frac$", "=1+1", "_hidden"]


@pytest.fixture(scope="module")
def hostile(rated_nuts):
    frame = rated_nuts.data.to_frame().astype({"group": str})
    frame = frame.replace(
        {
            "item": dict(zip(rated_nuts.data.items, HOSTILE, strict=False)),
            "rater": dict(zip(rated_nuts.data.raters, HOSTILE, strict=False)),
            "group": {"A": HOSTILE[1], "B": HOSTILE[3]},
        }
    )
    data = lb.read_responses(
        frame,
        person="person",
        time="time",
        rater="rater",
        item="item",
        score="score",
        covariates="group",
    )
    return lb.sample(
        rated_nuts.spec.replace(severity_by_time=True, drift=[HOSTILE[0]]), data, seed=1
    )


def test_labels_stay_text_in_plots_and_spreadsheets(hostile, tmp_path):
    for name in set(lb.plots.__all__) - {"comparison", "recovery"}:
        figure = getattr(lb.plots, name)(hostile)
        assert isinstance(figure, Figure)
        figure.savefig(tmp_path / "plot.png", dpi=30)
    assert "_hidden" in lb.plots.growth(hostile).legends[0].get_texts()[1].get_text()
    write_csv(tmp_path / "table.csv", hostile.parameters().assign(code="-1"))
    written = pd.read_csv(tmp_path / "table.csv")
    assert "'=1+1" in set(written["item"]) and set(written.code) == {-1}
    assert "<script>" not in hostile._repr_html_()


def test_reports_open_offline_without_errors(hostile, waves_mml, waves_nuts, tmp_path):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH.")
    results = {
        "harshest": hostile,
        "AIC": waves_mml,
        "ranks first": lb.compare({HOSTILE[0]: waves_nuts, "b": waves_nuts}),
    }
    with sync_playwright() as playwright:
        page, seen = playwright.chromium.launch(executable_path=chromium).new_page(), []
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: seen.append(event))
        page.on(
            "request",
            lambda request: request.url.startswith(("file:", "data:")) or seen.append(request.url),
        )
        for i, (words, result) in enumerate(results.items()):
            page.goto(lb.write_report(result, tmp_path / f"{i}.html").as_uri())
            text = page.inner_text("body")
            assert (
                words in text
                and (HOSTILE[0] in text) == (words != "AIC")
                and page.inner_text("h2") == "Findings"
            )
            assert page.evaluate(
                "document.images.length && [...document.images].every(i => i.naturalWidth)"
            )
    assert seen == []


def test_an_unconverged_fit_is_reported_as_such(sleep, tmp_path):
    with pytest.warns(lb.ConvergenceWarning):
        fit = lb.mml(L(dependence=["fallasl"]), sleep)
    assert (
        'class="verdict failed">NOT CONVERGED'
        in lb.write_report(fit, tmp_path / "report.html").read_text()
    )
