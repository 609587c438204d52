"""What other programs export is read as meant, or refused with its cause."""

import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import lirt_bayes as lb

ITEMS = ["q1", "q2", "q3"]


@pytest.fixture
def case(shared):
    def load(name):
        folder = shared / "cases/files" / name
        model = lb.read_model(folder / "model.toml")
        return model.spec, model.read(next(folder.glob("data.*")))

    return load


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **layout):
        (tmp_path / "data.csv").write_bytes(text.encode(encoding))
        return lb.read_responses(tmp_path / "data.csv", **{"categories": range(3)} | layout)

    return read


def answers(rows=60, **columns):
    rng = np.random.default_rng(1)
    scores = np.digitize(rng.normal(size=(rows, 1)) + rng.normal(size=(rows, 3)), [-0.6, 0.6])
    return pd.DataFrame(scores, columns=ITEMS).assign(**{"id": np.arange(rows)} | columns)


@pytest.mark.parametrize(
    ("name", "responses", "log_likelihood", "estimates"),
    [
        ("facets-spec-file", 180, -207.059, {"severity": [-0.724, 0.112, 0.612]}),
        ("raters-in-columns", 720, -813.952, {"severity": [-0.576, -0.010, 0.585]}),
        ("frequency-weights", 4000, -2439.173, {"discrimination": [0.958] * 4}),
        ("qualtrics-header-rows", 800, -920.827, {"mean": [0.588]}),
        ("redcap-enrolment-row", 1440, -1617.135, {}),
    ],
)
def test_exports_give_the_clean_tables_fit(case, name, responses, log_likelihood, estimates):
    spec, data = case(name)
    fit = lb.mml(spec, data)
    assert len(data) == responses
    assert fit.log_likelihood == pytest.approx(log_likelihood, abs=1e-3)
    table = fit.parameters()
    for parameter, values in estimates.items():
        assert table[table.parameter == parameter].estimate.tolist() == pytest.approx(
            values, abs=1e-3
        )
    if name.startswith("redcap"):
        effect = lb.treatment_effect(fit).iloc[0]
        assert (effect.estimate, effect.se) == pytest.approx((-0.495, 0.199), abs=1e-3)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("excel-errors", "'q3' has the code '#REF!'"),
        ("space-empty-cell", "Row 3 has 3 cells, and the header 4"),
        ("stray-quotes", "quote in row 21"),
        ("winsteps-fixed-width", r"Winsteps control file \(35 persons, 12 items.* 420 resp.*RFILE"),
    ],
)
def test_damaged_exports_are_refused_with_their_cause(case, name, cause):
    with pytest.raises(lb.InputError, match=cause):
        case(name)


def test_cells_are_read_as_their_program_shows_them(case):
    merged = case("excel-merged")[1]
    assert (merged.n_persons, merged.n_times) == (30, 3)
    assert case("parquet-float32")[1].covariates["bmi"].isna().sum() == 5
    assert np.diff(case("stata-date-format")[1].time_values) == pytest.approx(0.5, abs=0.005)
    assert set(case("utf8-hebrew")[1].covariates["sex"]) == {"ז", "נ"}


def test_a_declared_code_that_lies_apart_is_named(case):
    assert "jump from 4 to 8" in str(lb.check_data(case("init-code-8")[1]))


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_categories_are_not_inferred_past_a_label_for_no_answer(kind, tmp_path):
    table, path = answers(), tmp_path / f"data.{kind}"
    table.loc[:4, "q2"] = 3
    labels = {"q2": {0: "Never", 1: "Sometimes", 2: "Often", 3: "Don't know"}}
    getattr(pyreadstat, f"write_{kind}")(table, path, variable_value_labels=labels)
    with pytest.raises(lb.InputError, match="'q2' has the code 3, labelled 'Don't know'"):
        lb.read_responses(path, person="id", items=ITEMS)
    data = lb.read_responses(path, person="id", items=ITEMS, missing=[3])
    assert len(data) == 175 and "2 = Often" in str(lb.check_data(data))


def test_transport_files(tmp_path):
    path = tmp_path / "data.xpt"
    pyreadstat.write_xport(answers(site="St John|s"), path, file_format_version=5)
    whole = path.read_bytes().replace(b"John|s", b"John\x92s")
    path.write_bytes(whole)
    layout = {"person": "id", "items": ITEMS, "covariates": "site"}
    assert set(lb.read_responses(path, **layout).covariates["site"]) == {"St John\u2019s"}
    for lost in (33, 400):
        path.write_bytes(whole[:-lost])
        with pytest.raises(lb.InputError, match="cut short"):
            lb.read_responses(path, **layout)


def test_a_formula_without_a_value_is_no_blank(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", *ITEMS], [1, 0, 1, 2], [2, 1, "=B3+1", 0]):
        book.active.append(row)
    book.save(tmp_path / "data.xlsx")
    with pytest.raises(lb.InputError, match=r"q2.*formula"):
        lb.read_responses(tmp_path / "data.xlsx", person="id", items=ITEMS, categories=range(3))


def test_long_ids_stay_apart(tmp_path):
    ids = [10**17 + i for i in range(59)]
    answers(id=pd.array([*ids, None], dtype="Int64")).to_parquet(tmp_path / "data.parquet")
    layout = {"person": "id", "items": ITEMS, "unidentified": "drop"}
    assert lb.read_responses(tmp_path / "data.parquet", **layout).n_persons == 59
    ids = 16_000_000 + np.arange(60)
    answers(id=ids.astype("float32")).to_stata(tmp_path / "data.dta", write_index=False)
    found = lb.read_responses(tmp_path / "data.dta", **layout).persons["id"]
    assert [int(value) for value in found] == ids.tolist()


@pytest.mark.parametrize(
    "visits",
    [
        ("202311", "202312", "202403"),
        ("2023-11", "2023-12", "2024-03"),
        ("Nov 2023", "Dec 2023", "Mar 2024"),
        ("45231", "45261", "45352"),
    ],
)
def test_months_and_serial_days_are_spaced_as_dates(read, visits):
    text = "id,visit,q\n" + "".join(f"1,{visit},{i}\n" for i, visit in enumerate(visits))
    times = read(text, person="id", time="visit").time_values
    assert np.diff(times) * 365.25 == pytest.approx([30, 91])


def test_school_years_are_a_year_apart(read):
    data = read("id,year,q\n1,2009-10,0\n1,2010-11,1\n1,2011-12,2\n", person="id", time="year")
    assert np.diff(data.time_values) == pytest.approx(1, abs=0.003)


@pytest.mark.parametrize(
    ("kind", "form", "counts"),
    [
        ("dta", "%tm", (766, 767, 770)),
        ("dta", "%tdMon_dd,_CCYY", (23315, 23345, 23436)),
        ("xport", "DDMMYYP10", (23315, 23345, 23436)),
        ("xport", "MONYY7", (23315, 23345, 23436)),
    ],
)
def test_date_formats_of_statistical_programs(kind, form, counts, tmp_path):
    path = tmp_path / f"data.{'xpt' if kind == 'xport' else kind}"
    table = answers(3, id=1, visit=np.array(counts, float))
    getattr(pyreadstat, f"write_{kind}")(table, path, variable_format={"visit": form})
    data = lb.read_responses(path, person="id", time="visit", items=ITEMS, categories=range(3))
    assert np.diff(data.time_values) * 365.25 == pytest.approx([30, 91])


def test_spacing_is_asked_for_where_the_model_uses_it():
    weeks = ["first", "second", "last"]
    table = answers(180, id=np.repeat(range(60), 3), visit=weeks * 60)
    layout = {"person": "id", "time": "visit", "items": ITEMS}
    with pytest.raises(lb.InputError, match="'times'"):
        lb.mml(lb.GMFML(growth=1), lb.read_responses(table, times=weeks, **layout))
    weeks = ["week 0", "week 2", "week 52"]
    data = lb.read_responses(table.assign(visit=weeks * 60), times=weeks, **layout)
    assert data.time_values.tolist() == [0, 2, 52]


@pytest.mark.parametrize(
    ("encoding", "names"), [("utf-8", ["Ãs", "ז"]), ("cp1252", ["Zoë", "O\u2019Hara"])]
)
def test_text_keeps_its_letters(read, encoding, names):
    text = f"id,q\n{names[0]},0\n{names[1]},1\n"
    assert set(read(text, encoding, person="id").persons["id"]) == set(names)


def test_one_name_in_two_spellings_is_one(read):
    decomposed = unicodedata.normalize("NFD", "José")
    text = f"id,by,q\n1,José,0\n2,{decomposed},1\n3,Ann B.,2\n4,Ann B,1\n"
    assert len(read(text, person="id", rater="by").raters) == 2
    text = "id,wave,q\n07,1,0\n08,1,1\n7,2,2\n8,2,1\n"
    assert read(text, person="id", time="wave").n_persons == 2


@pytest.mark.parametrize(
    "footer", ["Exported on 3 May", "Exported 2024-01-01, by admin", "Total,3,4\nMedian,1,1"]
)
def test_a_footer_is_no_person(read, footer):
    rows = "".join(f"{i},{i % 3},1\n" for i in range(8))
    data = read(f"id,q1,q2\n{rows}\n{footer}\n", person="id")
    assert data.n_persons == 8 and "skipped" in " ".join(data.notes)


def test_where_selects_what_was_typed(read):
    text = "id,site,q\n1,01,0\n2,1,1\n3,01,2\n"
    assert read(text, person="id", items="q", where={"site": "01"}).n_persons == 2


def test_events_that_carry_the_arm_are_one_occasion(read):
    text = "id,event,q\n1,start_arm_1,0\n1,end_arm_1,1\n2,start_arm_2,2\n2,end_arm_2,1\n"
    times = {"start_arm_1": 0, "start_arm_2": 0, "end_arm_1": 6, "end_arm_2": 6}
    data = read(text, person="id", time="event", times=times)
    assert (data.times, data.time_values.tolist(), len(data)) == (["start", "end"], [0, 6], 4)


def test_a_rater_named_by_two_columns(read):
    text = "id,school,marker,q\n1,A,1,0\n1,A,2,1\n2,B,1,2\n"
    assert len(read(text, person="id", rater=["school", "marker"]).raters) == 3


def test_counts_must_be_whole(read):
    with pytest.raises(lb.InputError, match=r"'n'.*2\.5"):
        read("q1,q2,n\n0,1,3\n1,2,2.5\n", count="n")


@pytest.fixture(scope="module")
def aged():
    rng = np.random.default_rng(2)
    table = answers(300, age=rng.normal(50, 10, 300), arm=rng.integers(1, 4, 300))
    return table, lb.read_responses(table, person="id", items=ITEMS, covariates=["age", "arm"])


def test_a_power_that_would_do_nothing_is_refused(aged):
    with pytest.raises(lb.InputError, match=r"I\(age"):
        lb.mml(lb.LongitudinalGPCM(regression="age + age^2"), aged[1])


def test_numbered_groups_are_groups_in_an_interaction(aged):
    plain, explicit = (
        lb.mml(lb.LongitudinalGPCM(group="arm", regression=formula), aged[1]).log_likelihood
        for formula in ("arm:age", "C(arm):age")
    )
    assert plain == pytest.approx(explicit, abs=1e-4)


@pytest.mark.parametrize("formula", ["I(center(age) * center(age))", "bs(age, df=4)"])
@pytest.mark.slow
def test_a_persons_score_does_not_depend_on_who_else_is_scored(aged, formula):
    table, data = aged
    fit = lb.mml(lb.LongitudinalGPCM(regression=formula), data)
    few = table[:5].assign(age=[*table.age[:4], 120])
    new = lb.read_responses(few, person="id", items=ITEMS, covariates="age", categories=range(3))
    assert lb.scores(fit, new).estimate[:4].tolist() == pytest.approx(
        lb.scores(fit).estimate[:4], abs=1e-4
    )
