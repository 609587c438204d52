"""Tables as users really have them."""

import datetime
import io
import re
import shutil
import zipfile
from itertools import product

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from conftest import ROOT

import lirt_bayes as lb
from lirt_bayes.data.cells import factorize
from lirt_bayes.data.layout import Layout, long_layout
from lirt_bayes.data.limits import LIMITS
from lirt_bayes.spec.files import ModelFile

WIDE = "id,sex,pain1,mood1,pain2,mood2\n007,F,0,1,2,\nNA,M,1,2,,\nx9,F,2,0,1,1\nZoë,M,,,,\n"
LAYOUT = {
    "person": "id",
    "columns": "{item}{time}",
    "items": ["pain", "mood"],
    "categories": range(3),
    "covariates": "sex",
}
LONG = {"person": "id", "time": "time", "item": "item", "score": "score"}


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **layout):
        path = tmp_path / "data.csv"
        path.write_bytes(text.encode(encoding))
        return lb.read_responses(path, **LAYOUT | layout)

    return read


def table(text=WIDE):
    return pd.read_csv(io.StringIO(text), dtype={"id": str}, keep_default_na=False, na_values=[""])


def long(time, score=(0, 1), **layout):
    rows = [(person, t, "a", s) for person, s in enumerate(score) for t in time]
    return lb.read_responses(pd.DataFrame(rows, columns=list(LONG.values())), **LONG | layout)


def test_ids_stay_as_typed_and_missed_waves_are_kept(read):
    data = read(WIDE)
    assert data.persons.id.tolist() == ["007", "NA", "Zoë", "x9"]
    assert data.seen.tolist() == [[True, True], [True, False], [False, False], [True, True]]
    assert data.to_frame().iloc[2].tolist() == ["007", "F", 2, "pain", 2]


RESPELLED = {
    "semicolons and decimal commas": WIDE.replace(",", ";").replace(";2;", ";2,0;"),
    "tabs": WIDE.replace(",", "\t"),
    "CRLF": WIDE.replace("\n", "\r\n"),
    "old Mac": WIDE.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + WIDE,
    "title rows": "Sleep study, wave 1 and 2\n\nExported 2026;,,,\n" + WIDE,
    "empty rows": WIDE.replace("\nNA", "\n\n,,,,,\n   \nNA") + "\n\n",
    "headers": WIDE.replace("id,sex,pain1,mood1", " ID ,Sex,Pain 1,MOOD_1"),
    "floats and spaces": WIDE.replace(",1,", ", 1.0 ,"),
    "dots and NA": WIDE.replace(",,\n", ",.,NA\n"),
    "quoted": "\n".join(
        ",".join(f'"{cell}"' for cell in line.split(",")) for line in WIDE.splitlines()
    ),
    "group case": WIDE.replace("x9,F", "x9,f "),
    "trailing separators": WIDE.replace("\n", ",\n"),
    "separator line": "sep=,\n" + WIDE,
}


@pytest.mark.parametrize("name", RESPELLED)
def test_respelled_files_give_the_clean_result(name, read):
    pd.testing.assert_frame_equal(read(RESPELLED[name]).to_frame(), read(WIDE).to_frame())


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_encodings(encoding, read):
    assert read(WIDE, encoding).persons.equals(read(WIDE).persons)


WRITERS = {
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "sav": pyreadstat.write_sav,
    "dta": pyreadstat.write_dta,
    "xpt": pyreadstat.write_xport,
    # No Python library writes this format. R's haven wrote WIDE, with one missing value as .A.
    "sas7bdat": lambda frame, path: shutil.copy(ROOT / "tests/wide.sas7bdat", path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_other_formats(suffix, read, tmp_path):
    path = tmp_path / f"data.{suffix}"
    WRITERS[suffix](table(), str(path))
    assert lb.read_responses(path, **LAYOUT).fingerprint == read(WIDE).fingerprint
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(lb.InputError, match="Cannot read"):
        lb.read_responses(path, **LAYOUT)


def test_spss_user_missing_codes_are_missing(read, tmp_path):
    path = tmp_path / "data.sav"
    pyreadstat.write_sav(table().fillna({"mood2": 9}), str(path), missing_ranges={"mood2": [9]})
    assert lb.read_responses(path, **LAYOUT).fingerprint == read(WIDE).fingerprint


def test_two_likely_sheets_need_a_name(tmp_path):
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["notes"]}).to_excel(book, sheet_name="Read me")
        table().to_excel(book, sheet_name="Old", index=False)
        table().head(2).to_excel(book, sheet_name="New", index=False)
    with pytest.raises(lb.InputError, match=r"'Old' and 'New'.*'sheet'"):
        lb.read_responses(path, **LAYOUT)
    assert lb.read_responses(path, sheet="new", **LAYOUT).n_persons == 2


@pytest.mark.parametrize(
    ("text", "layout", "message"),
    [
        (
            WIDE.replace("x9,F,2", "x9,F,9"),
            {},
            r"'pain1' has the undeclared code '9' \(1 times, first in row 4\).*'missing'",
        ),
        (WIDE, {"person": "idnr"}, "no column 'idnr'. Did you mean 'id'"),
        (WIDE, {"items": ["pain", "sleep"]}, "no column like 'sleep{time}'"),
        (WIDE + "x9,F,1,,,\n", {}, r"x9 has two responses to 'pain' at time 1 \(rows 4 and 6"),
        (WIDE + ",F,1,,,\n", {}, r"'id' is empty in 1 rows.*rows 6.*unidentified"),
        (WIDE + "X9,F,1,,,\n", {}, "has two responses"),
        (WIDE + "x9,M,,,,\n", {}, r"'sex' varies within person x9 \(F and M\)"),
        (WIDE.replace("sex", "pain1"), {"covariates": []}, "2 columns named 'pain1'"),
        (
            WIDE.replace("1,mood1", "_pre,mood_pre").replace("2,mood2", "_post,mood_post"),
            {},
            "in words: post, pre.*'times'",
        ),
        (WIDE + "y,F,1,1,1,1,2\n", {}, "more cells"),
        (WIDE.replace("007,F,0,1,2,", "007,F,0,1,2,,1"), {}, "more cells"),
        (WIDE, {"times": [1, 3]}, "'times' lists '3'"),
        (WIDE, {"reverse": ["pian"]}, "Did you mean 'pain'"),
        (WIDE, {"catgories": 1}, "Unknown key 'catgories'. Did you mean 'categories'"),
        (WIDE, {"categories": [0, 1, 2], "missing": [2]}, "none that is in 'missing'"),
        (WIDE, {"where": {"sex": "W"}}, "'sex' has no 'W'"),
        (WIDE.split("\n")[0], {}, "no responses"),
        ("", {}, "empty"),
    ],
)
def test_bad_input_names_its_cause(text, layout, message, read):
    with pytest.raises(lb.InputError, match=message):
        read(text, **layout)


def test_rows_are_left_out_only_on_request_and_with_a_note(read):
    text = WIDE + "x9,F,1,,,\n,F,1,,,\n"
    for rule, expected in (("first", [2]), ("last", [1]), ("drop", [])):
        data = read(text, duplicates=rule, unidentified="drop")
        assert (
            data.to_frame().query("id == 'x9' and item == 'pain' and time == 1").score.tolist()
            == expected
        )
        assert "1 rows without 'id'" in repr(data) and "doubled responses were left out" in repr(
            data
        )
    assert read(WIDE, where={"sex": "f"}).persons.id.tolist() == ["007", "x9"]


@pytest.mark.parametrize("codes", [(0, 1, 2), (1, 2)])
def test_a_gap_free_run_is_inferred_and_reported(codes):
    data = long([1], codes)
    assert data.categories == [
        codes
    ] and f"Categories {codes[0]} to {codes[-1]} were inferred" in repr(data)


@pytest.mark.parametrize("codes", [(0, 2), (2, 3), (-1, 0, 1), (0, 0.5, 1), ("no", "yes"), (1, 1)])
def test_nothing_else_is_inferred(codes):
    with pytest.raises(lb.InputError, match="'categories'"):
        long([1], codes)


def test_an_item_that_starts_higher_than_the_rest_is_not_renumbered():
    with pytest.raises(lb.InputError, match="Item 'b' has the codes 1, 2"):
        lb.read_responses(pd.DataFrame({"a": [0, 1], "b": [1, 2]}))


def test_words_half_points_and_reversal():
    assert long(
        [1], ["Severe", "none ", "NA"], categories=["None", "mild", "severe"]
    ).score.tolist() == [2, 0]
    data = long([1], ["1,5", 1, "2.0"], categories=[1, 1.5, 2], reverse="a")
    assert data.score.tolist() == [1, 2, 0] and data.to_frame().score.tolist() == [1.5, 1, 2]


def test_occasions_are_never_ordered_by_the_alphabet():
    assert long(["10", "2"]).times == [2, 10]
    for labels in (["post", "pre"], ["T10", "T2"]):
        with pytest.raises(lb.InputError, match="order cannot be guessed"):
            long(labels)
        assert long([label.upper() for label in labels], times=labels[::-1]).time.tolist() == [
            0,
            1,
            0,
            1,
        ]
    assert long(["b", "a"], times={"b": 0, "a": 6}).time_values.tolist() == [0, 6]
    assert long([1, 2, 9], time_bins=[5], duplicates="first").time_values.tolist() == [1.5, 9]


@pytest.mark.parametrize(
    "dates",
    [
        ["2024-03-13", "2023-02-01"],
        ["13/03/2024", "01/02/2023"],
        ["3/13/24", "2/1/23"],
        ["13MAR2024", "01feb2023"],
        ["13MAR2024:00:00:00", "01FEB2023:00:00:00"],
        [20240313, 20230201],
        [20240313.0, 20230201.0],
        ["Mar 13, 2024", "1 February 2023"],
        [datetime.date(2024, 3, 13), datetime.date(2023, 2, 1)],
    ],
)
def test_dates(dates):
    data = long(dates)
    assert data.times == ["2023-02-01", "2024-03-13"] and np.diff(
        data.time_values
    ) == pytest.approx(406 / 365.25)


def test_ambiguous_dates_and_numbers_are_refused():
    with pytest.raises(lb.InputError, match="day or month"):
        long(["01/02/2024", "03/04/2024"])
    with pytest.raises(lb.InputError, match="decimals or thousands"):
        long(["500", "1,250"])
    with pytest.raises(lb.InputError, match="year may come first or last"):
        long(["24-01-31", "24-07-15"])
    frame = pd.DataFrame({"a": [0, 1, 1], "age": ["31", "4O", "52"]})
    with pytest.raises(lb.InputError, match="'age' holds numbers, but also '4O'"):
        lb.read_responses(frame, covariates="age")


def test_ids_in_another_letter_case_are_one_id_and_the_result_says_so():
    frame = pd.DataFrame({"id": ["ab", "AB", "ab", "c"], "time": [1, 2, 3, 1], "a": [0, 1, 0, 1]})
    data = lb.read_responses(frame, person="id", time="time")
    assert data.persons.id.tolist() == ["ab", "c"] and "'AB' as 'ab'" in repr(data)


def test_item_names_that_end_in_digits():
    items = [f"q{i}" for i in range(1, 13)]
    frame = pd.DataFrame({f"{item}{t}": [0, 1] for item in items for t in (1, 2)})
    data = lb.read_responses(frame, columns="{item}{time}", items=items)
    assert data.times == [1, 2] and len(data) == 48


@pytest.mark.parametrize("kind", ["categories", "items", "raters", "occasions"])
def test_limits(kind):
    count = np.arange(LIMITS[kind] + 1)
    frame = pd.DataFrame({"id": count, "time": 1, "item": "a", "rater": 1, "score": count % 2})
    frame[
        {"categories": "score", "items": "item", "raters": "rater", "occasions": "time"}[kind]
    ] = count
    with pytest.raises(lb.InputError, match=f"{len(count):,} {kind}; the limit is"):
        lb.read_responses(frame, rater="rater", **LONG)


def test_a_file_with_too_many_columns_is_refused_as_such(tmp_path):
    (tmp_path / "wide.csv").write_text(",".join(map(str, range(200_000))) + "\n")
    with pytest.raises(lb.InputError, match="200,000 columns; the limit is"):
        lb.read_responses(tmp_path / "wide.csv")


def test_a_category_may_be_named_like_a_blank(read):
    data = read(WIDE.replace("x9,F,2", "x9,F,NA"), categories=["NA", 0, 1, 2])
    assert data.to_frame().query("id == 'x9'").score.tolist() == ["NA", 0, 1, 1]


def test_a_large_file_with_late_oddities_reads_as_a_small_one(tmp_path):
    rows = [f"{i:07},{i % 2 + 1},{i % 3 + 1}" for i in range(600_000)]
    rows[-4:] = ["NA,2.0,.", "", "Zoë, 1 ,n/a", "x,2"]
    (tmp_path / "large.csv").write_text("\n".join(["id,a,b", *rows]), encoding="utf-8")
    table = lb.read_responses(tmp_path / "large.csv", person="id").to_frame()
    assert len(table) == 2 * 599_996 + 3 and table.iloc[1].tolist() == ["0000000", 1, "b", 1]
    assert table.tail(3)[["id", "score"]].to_numpy().tolist() == [["NA", 2], ["Zoë", 1], ["x", 2]]


@pytest.mark.parametrize("seed", range(20))
def test_factorize_agrees_with_pandas(seed):
    rng = np.random.default_rng(seed)
    pool = rng.choice([0, 1, 2, 5, 127, 128, 256, -1, 0.5, np.nan, np.nan, np.inf], seed % 4 + 1)
    column = pd.Series(rng.choice(pool, 30))
    codes, values = factorize(column.astype(int) if np.isin(pool, range(-1, 257)).all() else column)
    assert sorted(values) == sorted(column.dropna().unique())
    np.testing.assert_array_equal(np.append(values, np.nan)[codes], column)


def test_files_are_refused_by_size_before_reading(tmp_path, monkeypatch):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(LIMITS["bytes"] + 1)
    with pytest.raises(lb.InputError, match="bytes; the limit is"):
        lb.read_responses(tmp_path / "big.csv")
    monkeypatch.setitem(LIMITS, "bytes", 10_000)
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", "0" * 100_000)
    with pytest.raises(lb.InputError, match="100,000 bytes"):
        lb.read_responses(tmp_path / "packed.xlsx")


@pytest.mark.parametrize("seed", range(3))
def test_order_layout_and_names_do_not_change_the_likelihood(seed, waves):
    rng, frame = np.random.default_rng(seed), waves.to_frame().rename(columns={"person": "id"})
    expected = lb.mml(lb.LongitudinalGPCM(drift=["awake"]), waves).log_likelihood
    names = dict(zip(waves.items, rng.permutation(list("wxyz")), strict=True))
    words, times = ["never", "rarely", "often", "always"], ["pre", "post"]
    frame = frame.assign(
        id="p" + pd.Series(rng.permutation(1000)[frame.id]).astype(str),
        item=frame["item"].map(names),
    )
    frame = frame.assign(score=np.take(words, frame.score), time=np.take(times, frame.time - 1))
    between = frame.pivot(index=["id", "time"], columns="item", values="score").reset_index()
    wide = frame.assign(name=frame.time + "." + frame["item"]).pivot(
        index="id", columns="name", values="score"
    )
    layouts = [
        (frame, LONG),
        (between, {"person": "id", "time": "time"}),
        (wide, {"person": "id", "columns": "{time}.{item}", "items": list("wxyz")}),
    ]
    for shaped, layout in layouts:
        shuffled = shaped.sample(frac=1, random_state=seed).sample(
            frac=1, axis=1, random_state=seed
        )
        data = lb.read_responses(shuffled, categories=words, times=times, **layout)
        assert lb.mml(
            lb.LongitudinalGPCM(drift=[names["awake"]]), data
        ).log_likelihood == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("across", [[], ["item"], ["item", "time"]])
@pytest.mark.parametrize("seed", range(8))
def test_any_table_is_read_as_its_sorted_cells(seed, across):
    rng = np.random.default_rng(seed)
    levels = {"id": range(6), "time": [1, 2], "rater": range(1 + seed % 2), "item": ["a", "b"]}
    cells = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    cells["score"] = np.where(rng.random(len(cells)) < 0.2, np.nan, rng.integers(0, 3, len(cells)))
    table, layout = cells, {"time": "time", "item": "item", "score": "score"}
    if across:
        down = [key for key in levels if key not in across]
        table = cells.pivot(index=down, columns=across, values="score")
        table.columns = [name if across == ["item"] else "{}_{}".format(*name) for name in table]
        table = table.reset_index()
        layout = {"columns": "{item}_{time}"} if "time" in across else {"time": "time"}
    table = table.sample(frac=1, random_state=seed) if seed & 2 else table
    if seed & 4:
        again = table.head(3)
        table = pd.concat([table, again.mask(again.isin([2]) & ~again.columns.isin(levels), 0)])
    layout |= {"items": ["a", "b"], "categories": [0, 1, 2], "duplicates": "first"}
    data = lb.read_responses(table, person="id", rater="rater", **layout)
    assert data.to_frame().to_numpy().tolist() == cells.dropna().to_numpy().tolist()


def test_a_large_table_is_checked_at_every_occasion():
    rng = np.random.default_rng(0)
    trait = rng.normal(size=(27_500, 1))
    names = [f"q{i}_{time}" for time in (1, 2) for i in range(10)]
    table = pd.DataFrame((trait + rng.normal(size=(len(trait), 20)) > 0) * 1, columns=names)
    table["q3_2"] = 1 - table["q3_2"]
    data = lb.read_responses(table, columns="{item}_{time}", items=[f"q{i}" for i in range(10)])
    found = lb.check_data(data)
    assert found.counts.item_rest.notna().all()
    assert re.search(r"rest: q3 \(-0\.\d+ at time 2\)\.", " ".join(found.warnings))


@pytest.mark.parametrize("times", [None, [1, 2]])
@pytest.mark.parametrize("used", [range(1, 13), [1, 2, 3], [1, 10, 12]])
@pytest.mark.parametrize(
    "pattern", ["{item}_{time}", "{item}{time}", "{item} {time}", "t{time}{item}"]
)
def test_unlisted_items_are_never_read_as_occasions(pattern, used, times):
    cells = {(t, f"q{i}"): (i + 5 * t) % 12 for t in (1, 2) for i in range(1, 13)}
    frame = pd.DataFrame({pattern.format(time=t, item=q): [v] for (t, q), v in cells.items()})
    items = [f"q{i}" for i in used]
    layout = {"columns": pattern, "items": items, "times": times, "categories": range(12)}
    if pattern == "{item}{time}" and times is None and len(items) < 12:
        with pytest.raises(lb.InputError, match="belong to an item that is not listed"):
            lb.read_responses(frame, **layout)
    else:
        found = lb.read_responses(frame, **layout).to_frame()[["time", "item", "score"]]
        assert found.to_numpy().tolist() == [[*k, v] for k, v in cells.items() if k[1] in items]


def test_a_missing_code_in_another_column_must_be_settled():
    frame = pd.DataFrame({"a": [0, 1, -99, 9], "bmi": [21, -99, 30, 25], "years": [6, 9, 12, 7]})
    layout = {"items": "a", "missing": [-99, 9], "covariates": ["bmi", "years"]}
    with pytest.raises(lb.InputError, match=r"'bmi' has -99.*missing_in = \{\"bmi\" = \[-99\]\}"):
        lb.read_responses(frame, **layout)
    for codes, bmi in (([-99], np.nan), ([], -99)):
        found = lb.read_responses(frame, **layout, missing_in={"BMI": codes}).covariates
        np.testing.assert_array_equal(found.iloc[1], [bmi, 9])
    assert frame.bmi[1] == -99


@pytest.mark.parametrize(
    ("name", "blank"), [("id", "."), ("rater", ".A"), ("task", "."), ("task", "NA"), ("item", ".")]
)
def test_a_dot_is_no_id_or_level(name, blank):
    frame = pd.DataFrame(
        {"id": ["1", "2"], "rater": "r", "task": "t", "item": "a", "score": [0, 1]}
    )
    frame.loc[1, name] = blank
    with pytest.raises(lb.InputError, match=f"'{name}' is empty"):
        lb.read_responses(frame, **LONG | {"time": None}, rater="rater", facets="task")


def test_items_numbered_like_decimals_stay_apart():
    frame = pd.DataFrame({"id": 1, "time": 1, "item": ["1.10", "1.1", "NA"], "score": [0, 1, 1]})
    assert set(lb.read_responses(frame, **LONG, categories=[0, 1]).items) == {"1.1", "1.10", "NA"}


def test_ordered_items_numbered_like_decimals_keep_their_order():
    names = ["1.9", "1.10", "1.1"]
    item = pd.Categorical(names[::-1], names, ordered=True)
    frame = pd.DataFrame({"id": 1, "time": 1, "item": item, "score": [0, 1, 1]})
    assert lb.read_responses(frame, **LONG, categories=[0, 1]).items == names


def test_two_digit_years_lie_in_the_past():
    assert long(["15/12/69", "15/12/78"]).times == ["1969-12-15", "1978-12-15"]


def test_row_names_from_r_and_single_precision_from_stata(tmp_path):
    (tmp_path / "r.txt").write_text('"id" "time" "a"\n"1" 5 0.1 0\n"2" 5 0.6 1\n')
    frame = pd.DataFrame({"id": 5, "time": np.float32([0.1, 0.6]), "a": [0, 1]})
    frame.to_stata(tmp_path / "s.dta", write_index=False)
    for name in ("r.txt", "s.dta"):
        data = lb.read_responses(tmp_path / name, person="id", time="time", times=[0.1, 0.6])
        assert data.to_frame().to_numpy().tolist() == [[5, 0.1, "a", 0], [5, 0.6, "a", 1]]


def test_a_covariate_named_score_survives_a_long_table():
    data = lb.read_responses(pd.DataFrame({"a": [0, 1], "Score": [55, 60]}), covariates="Score")
    again = lb.read_responses(data.to_frame(), **long_layout(data).keywords())
    assert again.covariates.Score.tolist() == [55, 60] and again.score.tolist() == [0, 1]


@pytest.mark.parametrize("choice", [{"times": [0, 30]}, {"time_bins": [15]}])
def test_new_persons_need_not_have_reached_every_occasion(choice):
    frame = pd.DataFrame({"id": [1, 1, 2], "day": [0, 30, 0], "a": [0, 1, 1]})
    model = ModelFile(lb.LongitudinalGPCM(), Layout(person="id", time="day", **choice))
    with pytest.raises(lb.InputError, match=r"'times' lists '30'|bin 2"):
        model.read(frame.query("day == 0"))
    assert model.read(frame.tail(1), like=model.read(frame)).seen.tolist() == [[True, False]]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("separator", [",", ", ", ";", "\t", " ", "   "])
def test_no_mix_of_habits_shifts_a_column(separator, line_end, tmp_path):
    first = "" if separator.strip(" ") else "NA"
    habits = product(["", "A title", "A title\n"], ["", '"'], ["", separator], [False, True])
    for title, quote, trailing, id_first in habits:
        rows = [["a", "b", "id"], [first, "1", "101"], ["2", "0", "102"]]
        rows = [[a, b, f"{quote}{person}{quote}"] for a, b, person in rows]
        header, *body = (separator.join(row[::-1] if id_first else row) for row in rows)
        lines = [*title.split("\n") * bool(title), header, *(line + trailing for line in body)]
        (path := tmp_path / "t.txt").write_text(line_end.join(lines) + line_end, newline="")
        data = lb.read_responses(path, person="id", items=["a", "b"], categories=range(3))
        found = data.to_frame().drop(columns="time").to_numpy().tolist()
        assert found == [[101, "b", 1], [102, "a", 2], [102, "b", 0]], lines


def test_one_item_may_have_a_missing_code_of_its_own():
    frame = pd.DataFrame({"a_1": [0, 1], "a_2": [9, 1]})
    data = lb.read_responses(frame, columns="{item}_{time}", items="a", missing_in={"a_2": 9})
    assert data.seen.tolist() == [[True, False], [True, True]]
