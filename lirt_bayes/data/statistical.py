"""The files of SAS, SPSS and Stata, with their dates and value labels."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from lirt_bayes.data.decoding import decoded
from lirt_bayes.data.header import numbered
from lirt_bayes.errors import InputError

# By program: its first day, and the formats that count in each unit from there.
_SAS_DAYS = (
    r"DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|[BE]8601DA|IS8601DA|WORDDAT[EX]|"
    r"WEEKDAT[EX]|MONYY|YYMON|JULIAN|NLDATE[A-Z]*|EURDF(DD|DE|MY|WDX|WKX)|YEAR"
)
_SAS_SECONDS = r"DATETIME|DATEAMPM|DT[A-Z]+|[BE]8601D[TNZX]|IS8601D[TNZ]|MDYAMPM|NLDATM[A-Z]*"
_SAS = "1960-01-01", {rf"({_SAS_DAYS})[\d.]*": "D", rf"({_SAS_SECONDS})[\d.]*": "s"}
_STATA_UNITS = {"t?d": "D", "t[cC]": "ms", "tw": "W", "tm": "M", "tq": "3M", "th": "6M"}
_DATES = {
    "sas7bdat": _SAS,
    "xport": _SAS,
    "dta": ("1960-01-01", {rf"%-?{code}.*": unit for code, unit in _STATA_UNITS.items()}),
    "sav": ("1582-10-14", {r"([AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR)[\d.]*": "s"}),
}
_SECONDS = {"D": 86_400, "s": 1, "ms": 1e-3}
_CARD = 80


def read_statistical(path: Path, suffix: str) -> pd.DataFrame:
    """The value labels are in the table's `attrs`, by column and code."""
    import pyreadstat

    kind = {".xpt": "xport", ".zsav": "sav"}.get(suffix, suffix[1:])
    # A transport file does not say how its text is encoded. Latin-1 hands over the bytes.
    options = {"encoding": "ISO-8859-1"} if kind == "xport" else {}
    # pyreadstat turns SAS's and Stata's dots and SPSS's user-missing codes into NaN.
    read = getattr(pyreadstat, f"read_{kind}")
    table, about = read(path, disable_datetime_conversion=True, **options)
    if kind == "xport":
        _require_whole(path, len(table), sum(about.variable_storage_width.values()))
        _decode(table)
    origin, units = _DATES[kind]
    for name, stored in about.readstat_variable_types.items():
        shown = about.original_variable_types.get(name) or ""
        unit = next((unit for form, unit in units.items() if re.fullmatch(form, shown)), None)
        if unit and stored != "string":
            table[name] = _as_dates(table[name].astype(float), origin, unit)
        elif stored == "float" and table[name].dtype == float:
            table[name] = table[name].astype("float32")
    table = numbered(table)
    table.attrs["value_labels"] = about.variable_value_labels
    return table


def _as_dates(count: pd.Series, origin: str, unit: str) -> pd.Series:
    if unit in _SECONDS:
        since_1970 = pd.Timestamp(origin).to_pydatetime() - pd.Timestamp(0).to_pydatetime()
        return pd.to_datetime(
            (count * _SECONDS[unit] + since_1970.total_seconds()).round(), unit="s"
        )

    def start(periods: float) -> Any:
        # Stata's years have 52 weeks.
        years, weeks = divmod(int(periods), 52) if unit == "W" else (0, 0)
        months = 0 if unit == "W" else int(periods) * int(unit[:-1] or 1)
        return pd.Timestamp(origin) + pd.DateOffset(years=years, months=months, weeks=weeks)

    return count.map({periods: start(periods) for periods in count.dropna().unique()})


def _decode(table: pd.DataFrame) -> None:
    for name, values in table.select_dtypes(exclude="number").items():
        read = [value for value in values.dropna().unique() if not value.isascii()]
        meant = decoded("\n".join(read).encode("latin-1")).split("\n")
        table[name] = values.replace(dict(zip(read, meant, strict=False)))


def _require_whole(path: Path, rows: int, width: int) -> None:
    """A transport file is cards of 80 bytes, the last filled with spaces after the last row."""
    content = path.read_bytes()
    header = re.search(rb"HEADER RECORD\*{7}OBS.{5}HEADER RECORD!{7}( *\d+ |)", content)
    assert header is not None
    rest = content[header.start() + _CARD + rows * width :]
    # Version 8 also states the number of rows, where version 5 has zeros.
    if len(content) % _CARD or rest.strip(b" ") or int(header[1] or 0) > rows:
        raise InputError(f"{path} is cut short after row {rows:,}. Copy or export it again.")
