"""Models that cannot be fitted are refused, with the cause, before anything compiles."""

from dataclasses import replace

import numpy as np
import pytest
from cases import scrambled

import lirt_bayes as lb
from lirt_bayes.backend import trees
from lirt_bayes.model.design import make_design
from lirt_bayes.routes.guided.route import GuidedRoute

L, G = lb.LongitudinalGPCM, lb.GMFML


def data(times=2, keep=None, **keywords):
    x = np.arange(40.0)
    design = lb.new_design(
        {"A": 20, "B": 20},
        ["a", "b"],
        3,
        times=times,
        covariates={"x": x, "twice": 2 * x},
        **keywords,
    )
    full = scrambled(design, missing=0)
    return full if keep is None else full.select(keep(full))


def by_panel(found):
    return replace(found, facet=found.rater[:, None] // 2, facets={"task": ["x", "y"]})


def by_occasion(found):
    return replace(found, facet=found.time[:, None], facets={"task": ["x", "y"]})


@pytest.mark.parametrize(
    ("spec", "responses", "message"),
    [
        (L(drift=["c"]), data(), "'drift' names 'c', which is not an item"),
        (L(drift=["a"], dependence=["b"]), data(), "No anchor item links time 1 with time 2"),
        (L(), data(keep=lambda d: d.item == d.time), "No anchor item"),
        (L(drift={"a": 3, "b": 3}), data(3), "time 1, time 2 with time 3"),
        (L(dif={"a": "group", "b": "group"}), data(), "where 'group' is B"),
        (L(dependence=["a"]), data(1), "only depend on another item"),
        (L(group="arm"), data(), "'arm', which was not kept.*'covariates'"),
        (L(regression="x + twice"), data(), "regression coefficient for time 1, term twice"),
        (L(regression="log(x)"), data(), "not a finite number for person 1"),
        (
            L(group="group"),
            data(keep=lambda d: (d.person < 20) | (d.time == 0)),
            "mean coefficient for time 2, group B",
        ),
        (L(), data(keep=lambda d: d.person % 2 == d.time), "No person answered at both"),
        (L(), data(raters=2), '"gmfml"'),
        (L(known={"threshold": {"a": [1]}}), data(), "2 thresholds, but 'known' gives 1"),
        (
            G(),
            data(raters=4, keep=lambda d: d.person % 2 == d.rater // 2),
            r"share no person: \(r01, r02\), \(r03, r04\).*allow_disconnected",
        ),
        (
            G(),
            data(raters=4, keep=lambda d: d.time == d.rater // 2),
            "No chain of raters links time 1 with time 2",
        ),
        (G(growth=2), data(), "growth = 2 needs 3 occasions"),
        (G(ar=2), data(), "cannot identify ar = 2. Lower 'ar'"),
        (G(ar=0, random_effects=["intercept", "linear"]), data(), "drop a random effect"),
        (G(growth=0, random_effects=["linear"]), data(4), "beyond growth = 0"),
        (
            G(severity="random"),
            data(raters=3, keep=lambda d: (d.person + d.time) % 3 == d.rater),
            'No performance has two raters.*"fixed"',
        ),
        (G(severity="random"), data(), "no 'rater'"),
        (
            G(priors={"ar": "beta(2, 2)"}),
            replace(data(), ages=np.tile([1.0, 2.5], (40, 1))),
            "'ar' is positive",
        ),
        (
            G(),
            data(raters=4, keep=lambda d: d.item == d.rater // 2),
            "No chain of raters links the items a with b",
        ),
        (
            G(group="group"),
            data(raters=4, keep=lambda d: d.rater // 2 == d.time * (d.person >= 20)),
            "No chain of raters links all groups at all occasions",
        ),
        (G(), by_panel(data(raters=4)), "No chain of raters links the levels of the facet 'task'"),
        (
            L(known={"threshold": {"a": [450, 550]}}, priors={"sd": "lognormal(4, 1)"}),
            data(),
            r"priors for sd cannot be replaced.*\(trait - 500\)",
        ),
        (G(), by_occasion(data(raters=2)), "facet 'task' cannot be told"),
    ],
)
def test_unidentified_models(spec, responses, message, monkeypatch):
    monkeypatch.delattr("lirt_bayes.backend.compiled._function")
    with pytest.raises(lb.InputError, match=message):
        lb.sample(spec, responses)


def test_chains_of_anchors_and_opting_in():
    chained = make_design(L(correlation="markov"), data(3, keep=lambda d: d.time != 2 * d.item))
    assert len(chained.labels["correlation"]) == 2
    split = data(raters=4, keep=lambda d: d.person % 2 == d.rater // 2)
    assert make_design(G(allow_disconnected=True), split).raters.random
    for spec in (G(allow_disconnected=True), G(known={"severity": {"r01": 0, "r03": 0.5}})):
        assert make_design(spec, by_panel(data(raters=4))).raters.facet_map.shape == (2, 1)


def test_defaults_follow_the_data():
    def chosen(responses):
        spec = make_design(G(), responses).spec
        return spec.growth, spec.ar, spec.severity

    assert chosen(data(3, raters=2)) == (1, 1, "random")
    assert chosen(data(1, raters=1)) == (0, 0, "fixed")


def test_cost_follows_the_ratings_and_not_the_raters():
    def entries(raters):
        design = scrambled(
            lb.new_design(4 * raters, 2, 3, times=2, raters=raters, raters_per_person=3), missing=0
        )
        return sum(
            a.size
            for a in trees.arrays(
                GuidedRoute.of(make_design(G(severity_by_time=True), design)).graph
            )
        )

    assert entries(1000) < 12 * entries(100)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"dirft": ["a"]}, "Did you mean 'drift'"),
        ({"steps": "rating"}, "'steps' cannot be 'rating'.*'shared'"),
        ({"priors": {"treshold": "normal(0, 1)"}}, "Did you mean 'threshold'"),
        ({"priors": {"sd": "normal(0, 1)"}}, "Use lognormal"),
        ({"priors": {"mean": "normal(0, -1)"}}, "must be positive"),
        ({"priors": {"step": "normal(1, 1)"}}, "constrained to balance"),
        ({"shared_baseline": True}, "Name a 'group'"),
        ({"regression": "y ~ x"}, "only covariates"),
        ({"regression": "x +* z"}, "Cannot read the formula"),
    ],
)
def test_bad_keywords(keywords, message):
    with pytest.raises(lb.InputError, match=message):
        L(**keywords)


@pytest.mark.parametrize(
    "term",
    [
        "open('{}', 'w')",
        "{{x.to_csv('{}')}}",
        "I(x.to_csv('{}'))",
        "C(x, [open('{}', 'w')])",
        "I(9**9**9)",
    ],
)
def test_formulas_run_no_code(term, tmp_path):
    with pytest.raises(lb.InputError, match="not allowed"):
        L(regression="x + " + term.format(tmp_path / "made"))
    assert not list(tmp_path.iterdir())


def test_formulas_may_transform_and_interact():
    design = make_design(L(group="group", regression="group * center(x) + I(x**2)"), data(1))
    assert design.means.labels.term.dropna().tolist() == [
        "center(x)",
        "I(x ** 2)",
        "group[B]:center(x)",
    ]


MODEL = (
    '[data]\nperson = "id"\nitems = ["a", "é"]\n\n[model]\nfamily '
    '= "gmfml"\nar = 0\ndif = { "é" = "arm" }\n'
)


@pytest.mark.parametrize(
    "content",
    [
        MODEL.encode("utf-8-sig"),
        MODEL.encode("utf-16"),
        MODEL.replace("\n", "\r\n").encode(),
        MODEL.replace('[model]\nfamily = "gmfml', '[Model]\nFamily = "GMFML').encode(),
    ],
)
def test_model_files_as_editors_save_them(content, tmp_path):
    path = tmp_path / "model.toml"
    path.write_bytes(content)
    model = lb.read_model(path)
    assert model.spec == G(ar=0, dif={"é": "arm"}) and model.layout.items == ("a", "é")
    path.write_text(model.to_toml(), "utf-8")
    assert lb.read_model(path) == model


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MODEL.replace("person", "persn"), "Did you mean 'person'"),
        (MODEL.replace('"id"', "id"), "not valid TOML.*line 2"),
        (MODEL.replace("[model]", "[modle]"), r"Did you mean '\[model\]'"),
        (MODEL.replace("gmfml", "gmfm"), "Did you mean 'gmfml'"),
    ],
)
def test_bad_model_files(text, message, tmp_path):
    (tmp_path / "model.toml").write_text(text, "utf-8")
    with pytest.raises(lb.InputError, match=message):
        lb.read_model(tmp_path / "model.toml")
