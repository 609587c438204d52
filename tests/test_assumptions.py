"""Each assumption about traits and raters is checked, with a size and the key that answers it."""

import re
from dataclasses import replace

import faults
import numpy as np
import pytest
from cases import rated

import lirt_bayes as lb

L, G = lb.LongitudinalGPCM, lb.GMFML
FIXED = G(severity="fixed")
BROKEN = {
    "spread": (L(group="arm", group_sd=False), faults.unequal_spreads, {"group_sd": True}),
    "shared baseline": (
        L(group="arm", shared_baseline=True),
        faults.apart_at_baseline,
        {"shared_baseline": False},
    ),
    "correlation": (L(correlation="markov"), faults.stable_trait, {"correlation": "unstructured"}),
    "mean": (G(group="arm", growth=1, ar=1), faults.fading_effect, {"departures": True}),
    "cohort": (G(growth=1), lambda seed: faults.cohorts(seed, 800), {"cohort": True}),
}
SIZES = {
    "spread": 0.24,
    "shared baseline": 0.38,
    "correlation": 0.3,
    "mean": 0.35,
    "cohort": 0.18,
}


def fitted(spec, data):
    by_mml = spec.family != "gmfml" and (data.n_times < 3 or spec.correlation == "markov")
    if by_mml:
        return lb.mml(spec, data)
    # The checks use 64 draws.
    with pytest.warns(lb.ConvergenceWarning):
        return lb.sample(spec, data, draws=64, seed=1)


@pytest.mark.parametrize("assumption", BROKEN)
def test_a_broken_assumption_is_sized_and_its_key_mends_it(assumption):
    spec, make, remedy = BROKEN[assumption]
    checks = lb.checks(fitted(spec, make(1)))
    rows = checks.structure.query("flagged and assumption == @assumption")
    assert rows["size"].abs().max() == pytest.approx(SIZES[assumption], rel=0.4)
    ((key, value),) = remedy.items()
    written = f'"{value}"' if isinstance(value, str) else str(value).lower()
    assert any(f"Set {key} = {written}" in text for text in checks.findings())
    mended = lb.checks(fitted(spec.replace(**remedy), make(1))).structure
    assert assumption not in set(mended.assumption)


def test_drop_out_at_random_breaks_no_assumption():
    spec = L(group="arm", group_sd=False, shared_baseline=True, correlation="markov")
    table = lb.checks(lb.mml(spec, faults.clean_trial(1, persons=5000))).structure
    assert set(table.assumption) == {"spread", "shared baseline", "correlation"}
    assert table.z.abs().max() < 3


def test_a_class_at_the_floor():
    checks = lb.checks(lb.mml(L(), faults.floor_class(1)))
    assert checks.extremes.flagged.tolist() == [True, False]
    assert re.search(r"2\d\.\d% at the floor, against 1\d\.\d%", str(checks))


def test_clusters_by_a_kept_column():
    data = faults.cluster_trial(1)
    checks = lb.checks(lb.mml(L(group="arm"), data))
    assert set(checks.clusters.column) == {"site"}
    assert checks.clusters.icc.mean() == pytest.approx(0.1, abs=0.05)
    assert re.search(r"same 'site'.*times too small", str(checks))
    assert 'Add "site" and "site:time"' in str(lb.checks(lb.mml(L(), data)))
    assert "site" not in set(lb.checks(lb.mml(L(group="site"), data)).clusters.column)


def test_random_severity_with_one_item_is_questioned():
    data = rated()
    with pytest.warns(lb.ConvergenceWarning):
        fit = lb.sample(G(severity="random"), data.select(data.item == 0), draws=50, seed=1)
    assert 'have one item. Set severity = "fixed"' in str(lb.checks(fit))


@pytest.mark.parametrize("method", ["mml", "nuts"])
def test_only_the_rater_who_scores_backwards_is_blamed(method, shared):
    folder = shared / "cases/files/rater-backwards"
    model = lb.read_model(folder / "model.toml")
    data = model.read(folder / "data.csv")
    assert re.search(
        r"run against the others: R5 \(correlation -0", " ".join(lb.check_data(data).warnings)
    )
    fit = lb.mml(model.spec, data) if method == "mml" else lb.sample(G(), data, seed=1)
    assert lb.rater_report(fit).table.flag.tolist() == [""] * 4 + ["backwards"]


def test_contrasts_cover_facets(shared):
    folder = shared / "cases/files/rater-by-day"
    model = lb.read_model(folder / "model.toml")
    report = lb.rater_report(lb.mml(model.spec, model.read(folder / "data.csv")))
    assert report.contrasts.query("flagged")[["rater", "by", "level"]].to_numpy().tolist() == [
        ["r1", "day", 3]
    ]


def test_a_large_contrast_is_the_shift_that_reproduces_the_scores():
    """Near the ceiling the information is small, and one Newton step goes much too far."""
    rng, person, rater = (
        np.random.default_rng(1),
        np.arange(300).repeat(12),
        np.tile(range(12), 300),
    )
    trait = 3.5 + 0.7 * rng.standard_normal(300)[person]
    usual, harsh = (faults.ratings(rng, trait - shift, person, rater, items=8) for shift in (0, 3))
    data = replace(
        usual, score=np.where((usual.rater == 0) & (usual.item == 0), harsh.score, usual.score)
    )
    fit = lb.mml(FIXED.replace(discrimination="common"), data)
    found = lb.rater_report(fit).contrasts.query("rater == 0").contrast
    alpha, beta = (fit.estimates()[name] for name in ("discrimination", "threshold"))
    location = lb.scores(fit).estimate - fit.table("severity").estimate[0] - found.iloc[0]
    weights = np.exp(np.cumsum(alpha[0] * (location.to_numpy()[:, None] - np.r_[0, beta[:3]]), 1))
    observed = data.score[(data.rater == 0) & (data.item == 0)].mean()
    assert (weights @ range(4) / weights.sum(1)).mean() == pytest.approx(observed, abs=0.03)


def test_rare_facet_levels_do_not_move_the_fair_averages():
    rng, person, rater = np.random.default_rng(1), np.arange(200).repeat(3), np.tile(range(3), 200)
    task, rare = rng.integers(2, size=600), np.arange(600) % 61 == 0
    location = rng.standard_normal(200)[person] - 1.2 * rare
    data = faults.ratings(
        rng, location, person, rater, task=np.where(rare, 2 + np.cumsum(rare), task)
    )
    fit = lb.mml(FIXED, data)
    table = lb.rater_report(fit).table
    assert list(table.fair_average) == pytest.approx(list(table.observed_average), abs=0.08)
    assert lb.scores(fit).sum_score.mean() == pytest.approx(data.score.sum() / 600, abs=0.2)
