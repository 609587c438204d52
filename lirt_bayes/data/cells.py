"""What a cell means, however it was typed. Works on a column's distinct values, for speed."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa

from lirt_bayes.data.keywords import plain
from lirt_bayes.errors import InputError, listing

TEXT = pd.ArrowDtype(pa.string())
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
# SAS's and Stata's missing values: a dot, alone or with a letter.
_DOT = r"\.[A-Za-z_]?"
_BLANK = re.compile(rf"|na|n/a|#n/a|nan|<na>|null|#null!|{_DOT}")
_PLAIN_INTEGER = r"0|-?[1-9]\d{0,17}"
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

UNCALCULATED = "#UNCALCULATED!"
_ERROR = rf"#(REF!|DIV/0!|VALUE!|NAME\?|NUM!|SPILL!|CALC!)|{UNCALCULATED}"


def fold(name: object) -> str:
    """A name without regard to letter case and spacing."""
    return " ".join(normalize("NFKC", str(name)).split()).casefold()


@lru_cache(maxsize=50_000, typed=True)
def squeeze(name: object) -> str:
    """A column name without regard to letter case, spaces and underscores.

    Between digits they leave one underscore, since q1_1 is not q11.
    """
    return re.sub(r"(?<!\d)_|_(?!\d)", "", re.sub(r"[\s_]+", "_", fold(name)))


def meaning(value: object) -> float | str:
    """Equal for all spellings of a value: 2, '2.0' and ' 2,0', or 'Mild' and 'mild'."""
    if isinstance(value, int | float | np.number | np.bool_):
        return float(value)
    text = fold(plain(value)).replace("\N{MINUS SIGN}", "-")
    if text in ("false", "true"):
        return float(text == "true")
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else text.rstrip(".") or text


def is_blank(value: object) -> bool:
    """Whether a value is one of the usual ways to write 'missing'."""
    return _BLANK.fullmatch(fold(value)) is not None


def tidy_number(number: float) -> int | float:
    return int(number) if float(number).is_integer() else float(number)


def with_typed_decimals(table: pd.DataFrame) -> pd.DataFrame:
    """Single precision holds 0.1 as 0.10000000149. Whole numbers, such as ids, stay as they are."""
    single = [i for i, kind in enumerate(table.dtypes) if str(kind).casefold() == "float32"]
    table = table.copy(deep=False) if single else table
    for i in single:
        stored = table.iloc[:, i].to_numpy("float32", na_value=np.nan)
        codes, values = pd.factorize(stored, use_na_sentinel=False)
        typed = np.where(values % 1 == 0, values.astype(float), values.astype(str).astype(float))
        table.isetitem(i, typed[codes])
    return table


def require_no_errors(values: Iterable[Any], name: object) -> None:
    """A spreadsheet's error is no label, and no answer."""
    text = pd.Series(values).astype(str)
    for value in text[text.str.fullmatch(_ERROR)]:
        if value == UNCALCULATED:
            raise InputError(
                f"Column '{name}' has a formula that was never calculated. Open the file in a "
                "spreadsheet program and save it again."
            )
        raise InputError(f"Column '{name}' has the error {value}. Correct it, or empty the cell.")


def factorize(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Each row's position among the column's distinct values (-1 if empty), and those values."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, values = column.array.codes, column.cat.categories
        used = np.bincount(codes + np.intp(1), minlength=len(values) + 1)[1:] > 0
    elif column.dtype == TEXT:
        # Unlike pandas, Arrow keeps the codes at four bytes, in memory that it reuses.
        encoded = pa.chunked_array(pa.array(column)).dictionary_encode().combine_chunks()
        codes = encoded.indices.fill_null(-1).to_numpy()
        return codes, pd.Index(encoded.dictionary, dtype=TEXT)
    elif (codes := _small_whole_numbers(column)) is not None:
        # A search stops at the first match, where hashing or counting would go through every row.
        found = codes.tobytes()
        used = np.array([k in found for k in range(int(codes.max(initial=0)) + 1)])
        lowest = int(used.argmax())
        codes = np.maximum(codes, lowest - 1) - lowest if lowest else codes
        values, used = np.arange(lowest, len(used)), used[lowest:]
    else:
        return pd.factorize(column)
    if used.all():
        return codes, pd.Index(values)
    return recode(codes, np.cumsum(used) - 1), pd.Index(values[used])


def _small_whole_numbers(column: pd.Series) -> np.ndarray | None:
    """The column as one byte a row, with -1 where it is empty, if it holds only 0 to 127."""
    if not isinstance(column.dtype, np.dtype) or column.dtype.kind not in "if":
        return None
    values = column.to_numpy()
    with np.errstate(invalid="ignore"):
        codes = values.astype(np.int8)
    differs = np.flatnonzero(codes != values)
    codes[differs] = 0
    if codes.min(initial=0) < 0 or not np.isnan(values[differs]).all():
        return None
    codes[differs] = -1
    return codes


def distinct(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    codes, values = factorize(column)
    return codes, values.tolist()


def recode(codes: np.ndarray, new: Iterable[Any], empty: float = -1) -> np.ndarray:
    """`new[codes]`, with `empty` where a code is -1."""
    table = np.append(new if isinstance(new, np.ndarray) else list(new), empty)
    if isinstance(empty, float):
        return table.astype(float).take(codes)
    unchanged = empty == -1 and (table[:-1] == np.arange(len(table) - 1)).all()
    return np.asarray(codes, np.int32) if unchanged else table.astype(np.int32)[codes]


def natural_order(label: object) -> tuple[int, Any]:
    """Sort key: numbers by value, then text with 'r2' before 'r10'."""
    value = meaning(label)
    if isinstance(value, float):
        return 0, value
    return 1, [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", value))]


def levels(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Codes and sorted labels of a grouping column, with respellings of a label merged."""
    codes, values = distinct(column)
    require_no_errors(values, column.name)
    keys = ["" if is_blank(value) else meaning(value) for value in values]
    return _merged(column, codes, keys, list(map(as_label, values)))


def item_names(column: pd.Series, codes: np.ndarray, values: list[Any]) -> tuple[np.ndarray, list]:
    """`levels`, from the distinct values, where NA is a name and 1.10 is not 1.1."""
    keys, labels = list(map(meaning, values)), list(map(as_label, values))
    for i, text in enumerate(str(value).strip() for value in values):
        if re.fullmatch(r"\d+[.,]\d*[1-9]0+", text):
            keys[i] = labels[i] = text
        elif re.fullmatch(_DOT, text):
            keys[i] = ""
    return _merged(column, codes, keys, labels)


def _merged(
    column: pd.Series, codes: np.ndarray, keys: list[float | str], labels: list[Any]
) -> tuple[np.ndarray, list[Any]]:
    """One level for each key but the empty one, under its commonest label."""
    respelled = len(set(keys)) < len(keys)
    commonest_first = (
        np.argsort(-np.bincount(codes[codes >= 0])) if respelled else np.arange(len(keys))
    )
    spelling: dict[float | str, Any] = {}
    for i in commonest_first:
        if keys[i] != "":
            spelling.setdefault(keys[i], labels[i])
    declared = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered
    # A Categorical's distinct values come in its own order.
    order = dict.fromkeys(keys) if declared else sorted(spelling, key=natural_order)
    position = {key: i for i, key in enumerate(key for key in order if key in spelling)}
    return recode(codes, (position.get(key, -1) for key in keys)), [spelling[k] for k in position]


def identifiers(column: pd.Series, notes: list[str]) -> tuple[np.ndarray, pd.Index]:
    """Codes and sorted labels of an id column. Ids such as 007 and NA stay as typed."""
    codes, values = factorize(column)
    text = pd.Series(values).astype(str)
    if not (whole := text.str.fullmatch(_PLAIN_INTEGER).all()):
        require_no_errors(text, column.name)
        text = text.str.strip()
        text = text.mask(text.str.fullmatch(f"|{_DOT}"))
        bare = text.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)
        text = text if bare.str.fullmatch(r"-?\d+[.,]\d+").any() else bare
        whole = text.dropna().str.fullmatch(_PLAIN_INTEGER).all()
    if whole:
        # Arrow parses fastest, and pandas sorts fastest.
        text = text.astype("int64[pyarrow]").astype("Int64")
    else:
        text = _in_one_case(text, codes, column.name, notes)
    merged, labels = pd.factorize(text, sort=True)
    return recode(codes, merged), labels.astype("int64") if whole else labels


def _in_one_case(text: pd.Series, codes: np.ndarray, name: object, notes: list[str]) -> pd.Series:
    """Ids that differ only in case, accents' encoding or a full stop, as most often spelled."""
    if not text.str.isascii().all():
        text = text.str.normalize("NFC")
    key = text.str.lower().str.rstrip(". ")
    if key.nunique() == text.nunique():
        return text
    commonest_first = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")
    usual = text.iloc[commonest_first].groupby(key).transform("first").sort_index()
    merged = (
        f"'{old}' as '{new}'"
        for old, new in zip(text.dropna(), usual.dropna(), strict=True)
        if old != new
    )
    notes.append(
        f"In column '{name}', letter case and full stops were ignored: {listing(merged, 4)}."
    )
    return usual


def without_padding(
    found: tuple[np.ndarray, pd.Index], places: list[np.ndarray], name: str, notes: list[str]
) -> tuple[np.ndarray, pd.Index]:
    """Ids with 07 read as 7, unless some such pair has rows in the same place, as two would.

    A spreadsheet strips the zeros, and often from only one of the files that were joined.
    """
    codes, labels = found
    if labels.dtype.kind in "iu" or not labels.str.startswith("0").any():
        return found
    bare = pd.Series(labels).str.replace(r"^0+(\d+)$", r"\1", regex=True)
    merged = pd.factorize(bare)[0]
    rows = np.append(bare.duplicated(keep=False), False)[codes]
    table = pd.DataFrame([key[rows] for key in (codes, *places)]).T.drop_duplicates()
    if not rows.any() or table.assign(id=merged[table[0]]).drop(columns=0).duplicated().any():
        return found
    # The padded spelling sorts first, and is the one that was typed.
    usual = pd.Series(labels).groupby(merged).transform("first")
    pairs = (f"'{old}' as '{new}'" for old, new in zip(labels, usual, strict=True) if old != new)
    notes.append(f"In column '{name}', leading zeros were ignored: {listing(pairs, 4)}.")
    return recode(codes, merged), pd.Index(usual.drop_duplicates())


def numbers(column: pd.Series) -> np.ndarray:
    """A column as floats, NaN where it is blank."""
    codes, values = distinct(column)
    return recode(codes, as_numbers(values, column.name), np.nan)


def as_numbers(values: list[Any], name: object) -> np.ndarray:
    with_comma = [value for value in values if "," in str(value)]
    mixed = any(isinstance(value, str) and re.search(r"\d\.\d", value) for value in values)
    if with_comma and (mixed or all(_THOUSANDS.fullmatch(str(v).strip()) for v in with_comma)):
        raise InputError(
            f"Column '{name}' has '{with_comma[0]}', whose comma may mark decimals or "
            "thousands. Save the column with decimal points and no thousands separator."
        )
    parsed = [np.nan if is_blank(value) else meaning(value) for value in values]
    for value, number in zip(values, parsed, strict=True):
        if isinstance(number, str) or np.isinf(number):
            raise InputError(
                f"Column '{name}' holds numbers, but also '{value}'. "
                "Correct that value or leave its cell empty."
            )
    return np.array(parsed, float)


def is_numeric(values: list[Any]) -> bool:
    """Whether most of the values are numbers, so that any others are slips."""
    kinds = [isinstance(meaning(value), float) for value in values if not is_blank(value)]
    return 2 * sum(kinds) > len(kinds)


def as_label(value: Any) -> Any:
    key, text = meaning(value), " ".join(normalize("NFC", str(plain(value))).split())
    if isinstance(key, str) or re.match(r"0\d|true|false", text.casefold()):
        return text
    return tidy_number(key)
