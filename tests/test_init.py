"""`init` finds the layout from the data, and leaves to the user what they do not settle."""

import re

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import lirt_bayes as lb
from lirt_bayes.guess.first_file import propose

ITEMS = [f"q{item}" for item in range(1, 6)]


@pytest.fixture
def init(tmp_path):
    """Writes the proposal, keeps the chosen table of those offered, and reads the data by it."""

    def init(path, choice=None):
        text, model = propose(path).text(), tmp_path / "model.toml"
        if choice:
            model.write_text(text, encoding="utf-8")
            with pytest.raises(lb.InputError, match="choice is still open"):
                lb.read_model(model)
            tables = re.split(r"(?m)^(?=\[choose)", text)
            text = tables[0] + next(t for t in tables if t.startswith(f"[choose.{choice}]"))
        model.write_text(text, encoding="utf-8")
        return lb.read_model(model).read(path)

    return init


def shape(data):
    return data.n_persons, len(data.items), data.n_times, len(data.raters)


@pytest.mark.parametrize(
    ("name", "choice", "expected"),
    [
        ("cosdata", None, (1318, 4, 2, 0)),
        ("epiR", None, (474, 57, 2, 0)),
        ("hads", None, (561, 7, 10, 0)),
        ("immer01a", None, (8522, 5, 1, 57)),
        ("immer04a", "rows.leave_out", (9864, 4, 1, 43)),
        ("lsat6", None, (1000, 5, 1, 0)),
        ("m1_simulated", None, (240, 2, 4, 16)),
        ("promis_dep", 'scores."CESD1 to CESD20"', (747, 20, 1, 0)),
        ("sai", "rows.leave_out", (3026, 20, 4, 0)),
        ("sdowave", None, (612, 4, 5, 0)),
        ("sirt_ratings1", None, (135, 5, 1, 7)),
        ("skating", "codes.no_answer", (316, 5, 17, 214)),
        ("smocc", "rows.leave_out", (2038, 57, 9, 0)),
        ("summeval", None, (300, 4, 1, 8)),
        ("uto_drift", "time.rating_days", (134, 1, 1, 15)),
        ("uto_osce", None, (30, 30, 1, 5)),
        ("verbal_aggression", "scores.poly", (316, 24, 1, 0)),
    ],
)
def test_public_data(shared, init, name, choice, expected):
    assert shape(init(shared / f"data/{name}.csv", choice)) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("everyone-passes", (35, 12, 1, 0)),
        ("facets-spec-file", (20, 3, 1, 3)),
        ("frequency-weights", (1000, 4, 1, 0)),
        ("qualtrics-header-rows", (100, 4, 2, 0)),
        ("raters-in-columns", (80, 3, 1, 3)),
        ("redcap-enrolment-row", (120, 4, 3, 0)),
        ("stata-date-format", (60, 3, 3, 0)),
    ],
)
def test_exports(shared, init, name, expected):
    assert shape(init(next((shared / "cases/files" / name).glob("data.*")))) == expected


def test_a_code_that_lies_apart_is_the_users_choice(shared, init):
    data = init(shared / "cases/files/init-code-8/data.csv", "codes.no_answer")
    table = lb.mml(lb.LongitudinalGPCM(), data).parameters()
    mean = table[table.parameter == "mean"].iloc[-1]
    assert (mean.estimate, mean.se) == pytest.approx((0.599, 0.090), abs=1e-3)


def waves(pattern, persons=300):
    rng = np.random.default_rng(3)
    trait = rng.normal(size=persons)
    table = {"Teilnehmer": 1000 + np.arange(persons), "kids": rng.integers(0, 3, persons)}
    for time in (1, 2, 3):
        trait = 0.6 * trait + 0.8 * rng.normal(size=persons)
        for item in range(1, 6):
            noisy = trait + 0.7 * rng.normal(size=persons)
            table[pattern.format(item=item, time=time)] = np.digitize(noisy, [-1, -0.3, 0.3, 1])
    return pd.DataFrame(table)


@pytest.mark.parametrize(
    "pattern", ["I{item}.199{time}", "phq_w{time}_{item}", "T{time}dep{item}", "q{item}_{time}"]
)
def test_a_wave_anywhere_in_a_name(init, tmp_path, pattern):
    waves(pattern).to_csv(tmp_path / "data.csv", index=False)
    data = init(tmp_path / "data.csv")
    assert shape(data) == (300, 5, 3, 0) and list(data.persons) == ["Teilnehmer"]


@pytest.mark.parametrize("later", ["_{time}", "_fu{time}", ".{time}"])
def test_a_first_wave_without_a_suffix(init, tmp_path, later):
    table = waves("gad{item}" + later)
    first = later.format(time=1)
    table.rename(columns=lambda name: name.removesuffix(first)).to_csv(tmp_path / "data.csv")
    assert shape(init(tmp_path / "data.csv")) == (300, 5, 3, 0)


def test_years_without_their_century(init, tmp_path):
    table = waves("q{item}_y{time}")
    for time, year in (("y1", "98"), ("y2", "00"), ("y3", "02")):
        table.columns = table.columns.str.replace(time, year)
    table.to_csv(tmp_path / "data.csv", index=False)
    assert init(tmp_path / "data.csv").time_values.tolist() == [1998, 2000, 2002]


@pytest.mark.parametrize("codes", [[5], [5, 6], [-1]])
def test_a_code_next_to_the_scale_that_says_nothing_of_the_trait(init, tmp_path, codes):
    table, rng = waves("q{item}_t{time}"), np.random.default_rng(4)
    scores = table.iloc[:, 2:]
    unanswered = rng.random(scores.shape) < 0.06
    table.iloc[:, 2:] = 1 + scores.mask(unanswered, rng.choice(codes, scores.shape))
    table.to_csv(tmp_path / "data.csv", index=False)
    assert init(tmp_path / "data.csv", "codes.no_answer").categories[0] == (1, 2, 3, 4, 5)


def test_a_long_table_whose_names_say_nothing(init, tmp_path):
    table = pd.wide_to_long(waves("q{item}_{time}"), ITEMS, "Teilnehmer", "MZP", "_")
    table.to_csv(tmp_path / "data.csv")
    assert shape(init(tmp_path / "data.csv", "MZP.occasions")) == (300, 5, 3, 0)


def test_raters_and_waves_both_in_the_names(init, tmp_path):
    first, second = (waves(f"c{{item}}_rater{rater}_t{{time}}") for rater in (1, 2))
    first.merge(second).to_csv(tmp_path / "data.csv", index=False)
    assert shape(init(tmp_path / "data.csv")) == (300, 5, 3, 2)


def test_persons_in_columns(init, tmp_path):
    table = waves("q{item}_{time}").iloc[:, 2:7].T.add_prefix("S").rename_axis("item")
    table.to_csv(tmp_path / "data.csv")
    assert shape(init(tmp_path / "data.csv")) == (300, 5, 1, 0)


def test_a_labelled_code_for_no_answer_is_proposed_as_missing(init, tmp_path):
    table, path = waves("q{item}_t{time}"), tmp_path / "data.sav"
    labels = {name: {0: "Never", 4: "Don't know"} for name in table.columns[2:]}
    pyreadstat.write_sav(table, path, variable_value_labels=labels)
    assert "4 = Don't know" in " ".join(propose(path).text().replace("# ", "").split())
    assert init(path).max_score.tolist() == [3] * 5


def test_a_table_without_scores_is_refused(tmp_path):
    table = pd.DataFrame({"id": range(50), "weight": np.linspace(50, 90, 50)})
    table.to_csv(tmp_path / "data.csv", index=False)
    with pytest.raises(lb.InputError, match="No column"):
        propose(tmp_path / "data.csv")


def test_facets_labels_ranges_and_anchors(init, tmp_path):
    (tmp_path / "spec.txt").write_text(
        "Facets=3\nModels=?,?,?,R3\nLabels=\n1,Student\n1-2\n*\n2,Rater,A\n1=Ann,0.5\n2=Bo\n*\n"
        "3,Item\n1=Style\n2=Content ; a remark\n*\nData=\n1,1,1-2,0,1\n1,2,1-2,2,9\n2,2,1-2,3,1\n"
    )
    data = init(tmp_path / "spec.txt")
    assert (data.raters, sorted(data.items), len(data)) == (["Ann", "Bo"], ["Content", "Style"], 5)
    assert lb.read_model(tmp_path / "model.toml").spec.known == {"severity": {"Ann": (0.5,)}}


def test_a_few_things_that_judges_score_are_the_persons(init, tmp_path):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"bottle": np.tile(range(1, 9), 9), "judge": np.arange(1, 10).repeat(8)})
    table.assign(rating=rng.integers(1, 6, 72)).to_csv(tmp_path / "wine.csv", index=False)
    data = init(tmp_path / "wine.csv")
    assert (data.n_persons, len(data.raters), data.items) == (8, 9, ["rating"])
