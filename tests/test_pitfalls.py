"""Fifteen ways in which item response software is reported to have misled its users."""

from dataclasses import replace

import naive
import numpy as np
import pandas as pd
import pytest
from cases import GROWTH, item_values, scrambled

import lirt_bayes as lb
from lirt_bayes.backend import trees
from lirt_bayes.model.design import make_design
from lirt_bayes.routes.guided.route import GuidedRoute

L, G = lb.LongitudinalGPCM, lb.GMFML


@pytest.fixture(scope="module")
def table():
    """Six items coded 1 to 4."""
    design = lb.new_design(400, 6, range(1, 5))
    frame = lb.simulate(L(), design, item_values(design), seed=1).to_frame()
    return frame.pivot(index="person", columns="item", values="score")


def read(table, **layout):
    return lb.read_responses(table, **{"person": "person", "categories": range(1, 5)} | layout)


@pytest.mark.slow
def test_1_an_unused_category_keeps_its_place(table):
    data = read(table.replace({"item1": {3: 4}}))
    with pytest.warns(lb.ConvergenceWarning, match=r"nobody answered 3 for \(item1\)"):
        lb.mml(L(), data)
    fit = lb.sample(L(), data, seed=1)
    assert len(fit.table("threshold")) == 18 and "rest on their prior" in " ".join(fit.heading())


def test_2_thresholds_are_labelled_by_their_codes(table):
    with pytest.warns(lb.ConvergenceWarning):
        found = lb.mml(L(), read(table.replace({"item1": {2: 1}}))).table("threshold")
    assert found[found.estimate.isna()].between.tolist() == ["1 to 2", "2 to 3"]


def test_3_codes_from_one_invent_no_threshold(table):
    assert len(lb.mml(L(), read(table, categories=None)).table("threshold")) == 18
    with pytest.raises(lb.InputError, match="0 is declared but never occurs"):
        lb.mml(L(), read(table, categories=range(5)))


def test_4_an_empty_cell_matters_only_where_parameters_are_free(waves):
    data = replace(
        waves,
        score=np.where(
            (waves.item == 0) & (waves.time == 1), np.minimum(waves.score, 2), waves.score
        ),
    )
    assert lb.mml(L(), data).converged
    with pytest.warns(lb.ConvergenceWarning, match=r"3 for \(awake, time 2\)"):
        lb.mml(L(drift=["awake"]), data)
    with pytest.raises(lb.InputError, match="'awake2', which is not an item"):
        lb.read_responses(
            pd.DataFrame({"awake1": [0], "awake2": [1]}),
            columns="{item}{time}",
            items="awake",
            categories={"awake": [0, 1], "awake2": [0, 1, 2]},
        )


def test_5_disconnected_panels_are_listed():
    data = scrambled(lb.new_design(30, 2, 3, times=2, raters=6), missing=0)
    rooms = data.select(data.person % 3 == data.rater // 2)
    with pytest.raises(lb.InputError, match=r"\(r01, r02\), \(r03, r04\), \(r05, r06\)"):
        lb.check_data(rooms, G())
    assert "At time 2, the raters form 3 groups" in repr(
        lb.check_data(rooms, G(allow_disconnected=True))
    )


def test_6_reverse_keyed_items_are_flagged_and_never_flipped(table):
    half = ["item1", "item2", "item3"]
    flipped = table.assign(**{name: 5 - table[name] for name in half})
    assert "correlate little or negatively" in " ".join(lb.check_data(read(flipped)).warnings)
    assert "run against the others: item1." in " ".join(
        lb.check_data(read(table.assign(item1=flipped.item1))).warnings
    )
    assert (
        read(flipped, reverse=half).fingerprint
        == read(table).fingerprint
        != read(flipped).fingerprint
    )
    assert lb.check_data(read(table)).warnings == []


@pytest.mark.parametrize("code", [0, -1, 9, 99])
def test_7_stray_codes_are_refused(code, table):
    dirty = table.copy()
    dirty.iloc[:8, 2] = code
    with pytest.raises(lb.InputError, match=f"'item3' has the undeclared code '{code}' .8 times"):
        read(dirty)
    with pytest.raises(lb.InputError, match="'missing'"):
        read(dirty, categories=None)
    assert len(read(dirty, missing=[code])) == 2392


def test_8_a_full_score_is_always_the_highest(table):
    """With slopes of either sign, each chain could settle on the scale or on its mirror image."""
    against = table.assign(item1=5 - table.item1)
    fit = lb.sample(L(), read(against), seed=1, chains=4, draws=1000, integrate=False)
    others = against.drop(columns="item1").sum(axis=1)
    for chain in fit.idata["posterior"]["theta"].mean("draw").to_numpy():
        assert np.corrcoef(chain[:, 0], others)[0, 1] > 0.95
    assert others.iloc[lb.scores(fit).estimate.idxmax()] == 20


def test_9_rescaling_moves_every_parameter_together(rated_nuts):
    scaled = lb.sample(GROWTH.replace(reference_item="item3"), rated_nuts.data, seed=1)
    first, second = (
        naive.Model(fit.spec, fit.data, fit.labels.assign(estimate=fit.matrix[0]))
        for fit in (rated_nuts, scaled)
    )
    assert scaled.matrix[0, 2] == 1 != rated_nuts.matrix[0, 2]
    assert first.marginal(21, [0, 50]) == pytest.approx(second.marginal(21, [0, 50]))


def test_10_extreme_persons_keep_their_row(waves_mml):
    floor = {
        method: lb.scores(waves_mml, method=method).query("flag == 'floor'").estimate
        for method in ("posterior", "wle", "ml")
    }
    assert (
        len(floor["ml"]) > 100
        and floor["ml"].isna().all()
        and np.isfinite([floor["posterior"], floor["wle"]]).all()
    )


def test_11_comparison_leaves_out_a_person_and_says_so(waves_nuts):
    assert (
        len(lb.loo(waves_nuts).pointwise) == 500
        and lb.compare({"a": waves_nuts}).kind[0] == "marginal, by person"
    )
    with pytest.raises(lb.InputError, match="conditional, by response"):
        lb.compare({"a": waves_nuts, "b": lb.dic(waves_nuts)})


@pytest.mark.slow
def test_12_standard_errors_match_the_scatter_of_estimates():
    design = lb.new_design(500, 4, 3)
    study = lb.recover(
        L(discrimination="common"), design, item_values(design), replications=60, method="mml"
    )
    assert study.parameters.coverage.mean() == pytest.approx(0.95, abs=0.025)
    data = lb.simulate(L(), design, item_values(design), seed=1)
    assert [
        lb.mml(L(discrimination=kind), data).n_parameters for kind in ("free", "common", ["item1"])
    ] == [12, 9, 10]


def test_13_the_documented_conversion_to_intercepts_holds(waves_mml):
    alpha, eta = waves_mml.table("discrimination").estimate[0], waves_mml.table("eta").estimate[:3]
    logits = alpha * np.arange(4) * 1.3 + np.append(0, alpha * eta)
    model = naive.Model(L(), waves_mml.data, waves_mml.parameters())
    assert model.log_probability({"item": "awake", "time": 1, "score": 2}, 1.3) == pytest.approx(
        logits[2] - np.log(np.exp(logits).sum())
    )


def test_14_empty_persons_are_kept_and_keyed(table):
    holes = table.astype(float).iloc[::-1]
    holes.loc[7] = np.nan
    scores = lb.scores(lb.mml(L(), read(holes))).set_index("person")
    assert scores.flag[7] == "no responses" and (scores.estimate[7], scores.se[7]) == pytest.approx(
        (0, 1), abs=0.01
    )
    assert (scores.observed_sum.drop(7) == table.sum(axis=1).drop(7)).all()


def test_15_eleven_thousand_raters_need_no_design_matrix():
    data = scrambled(lb.new_design(22_000, 2, 3, raters=11_000, raters_per_person=3), missing=0)
    graph = GuidedRoute.of(make_design(G(), data)).graph
    assert sum(array.nbytes for array in trees.arrays(graph)) < 100 * len(data)
