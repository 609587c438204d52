"""A Facets specification with its data, as a long table."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import pandas as pd

from lirt_bayes.data.header import numbered
from lirt_bayes.errors import InputError

_OPENING = 20_000
_STATEMENT = re.compile(r"([a-z][a-z \-]*?)\s*=\s*(.*)", re.I)
_RANGE = re.compile(r"(\d+)\s*-\s*(\d+)a?", re.I)
# These statements go on, line after line, until a line with a star.
_LISTS = ("mode", "rati", "dval")
_UNREAD = {"ente": "Entered", "deli": "Delimiter", "dele": "Delements"}
type Lines = Iterator[str]


@dataclass
class Facet:
    """`labels` and `anchors` are by element number."""

    name: str
    anchored: bool
    labels: dict[int, str] = field(default_factory=dict)
    anchors: dict[int, float] = field(default_factory=dict)

    def names(self) -> dict[int, str]:
        """The labels if they tell all elements apart, and else the numbers."""
        distinct = len(set(filter(None, self.labels.values()))) == len(self.labels)
        return self.labels if distinct else {number: str(number) for number in self.labels}


@dataclass
class Specification:
    """`statements` are by their first four letters, as Facets tells them apart."""

    statements: dict[str, list[str]] = field(default_factory=dict)
    facets: dict[int, Facet] = field(default_factory=dict)

    def numbers(self, key: str) -> list[int]:
        """The facets that a statement lists, where facet 1 is the default."""
        return [int(n) for n in re.findall(r"\d+", " ".join(self.statements.get(key, ["1"])))]

    def models(self) -> list[list[str]]:
        """Each model's term for each facet, then its scale and any weight."""
        return [_fields(line) for line in self.statements.get("mode", [])]


def is_facets(text: bytes) -> bool:
    opening = text[:_OPENING]
    return all(
        re.search(rb"(?im)(^|\r)\s*%s\s*=" % key, opening) for key in (b"facets", b"models?")
    )


def refuse_winsteps(path: Path, text: bytes) -> None:
    found = {
        key: re.search(rb"(?im)^\s*%s\s*=\s*(\d+)" % key, text[:_OPENING])
        for key in (b"NI", b"ITEM1")
    }
    if found[b"NI"] and found[b"ITEM1"]:
        items, rows = int(found[b"NI"][1]), re.split(rb"(?im)^\s*END (?:NAMES|LABELS).*$", text)
        persons = sum(bool(line.strip()) for line in rows[-1].splitlines()) * (len(rows) > 1)
        size = f"{items:,} items"
        if persons:
            size = f"{persons:,} persons, {size}, up to {persons * items:,} responses"
        raise InputError(
            f"{path} is a Winsteps control file ({size}), whose fixed-width records are not read. "
            "In Winsteps, export the responses as a table (Output Files, Response file RFILE=, to "
            "Excel or CSV), give it a header row, and use that file."
        )


def read_facets(path: Path, read_text: Callable[[Path], str]) -> pd.DataFrame:
    """A column for each facet, and `score`. The specification is in the table's `attrs`."""
    spec, lines = Specification(), _lines(read_text(path))
    data: list[str] = []
    for line in lines:
        if not (match := _STATEMENT.fullmatch(line)):
            continue
        key, value = match[1].replace(" ", "")[:4].casefold(), match[2].strip('" ')
        if key in _UNREAD:
            raise InputError(
                f"{path} has {_UNREAD[key]}=, which is not read. Export a table instead."
            )
        if key == "data":
            for name in filter(None, value.split("+")):
                data += _lines(read_text(path.parent / name.strip('" ')))
            data += [] if value else lines
        elif key == "labe":
            source = _lines(read_text(path.parent / value)) if value else lines
            spec.facets = _labels(source, spec.numbers("face")[0])
        else:
            listed = key == "rati" or (key in _LISTS and not value)
            entries = [*filter(None, [value]), *(_until_star(lines) if listed else ())]
            spec.statements.setdefault(key, []).extend(entries)
    count = spec.numbers("face")[0]
    if sorted(spec.facets) != list(range(1, count + 1)):
        raise InputError(f"{path} has Facets={count}, but labels for {len(spec.facets)}. Add them.")
    for model in spec.models():
        if model[count : count + 1] == ["M"] or float((model[count + 1 :] or [""])[0] or 1) != 1:
            raise InputError(
                f"{path} has the model {','.join(model)}, which weights or leaves out responses. "
                "Remove it, and select responses with 'where'."
            )
    rows = [row for line in data for row in _responses(line, spec, path)]
    table = pd.DataFrame(rows, columns=[*range(1, count + 1), "score"], dtype=object)
    for number, facet in spec.facets.items():
        # As in Facets, an element that the labels leave out takes its responses along.
        table = table[table[number].isin([0, *facet.labels])]
        table[number] = table[number].map(facet.names())
    table = numbered(table.rename(columns={n: facet.name for n, facet in spec.facets.items()}))
    table.attrs["facets"] = spec
    return table


def _lines(text: str) -> Lines:
    return filter(None, (line.partition(";")[0].strip() for line in text.splitlines()))


def _until_star(lines: Lines) -> Lines:
    return iter(lambda: next(lines, "*"), "*")


def _fields(line: str) -> list[str]:
    return [
        cell.strip() for cell in next(csv.reader([line.replace("\t", ",")], skipinitialspace=True))
    ]


def _elements(text: str) -> range:
    ends = _RANGE.fullmatch(text)
    return range(int(ends[1]), int(ends[2]) + 1) if ends else range(int(text), int(text) + 1)


def _labels(lines: Lines, count: int) -> dict[int, Facet]:
    """Each facet's heading, then its elements up to a star."""
    facets: dict[int, Facet] = {}
    for heading in islice(lines, count):
        number, name, kind, *_ = [*_fields(heading.replace("=", ",", 1)), "", ""]
        facets[int(number)] = facet = Facet(name or f"facet{number}", kind.upper() == "A")
        for line in _until_star(lines):
            elements, label, anchor, *_ = [*_fields(line.replace("=", ",", 1)), "", ""]
            facet.labels |= dict.fromkeys(_elements(elements), label)
            if anchor and facet.anchored:
                facet.anchors |= dict.fromkeys(_elements(elements), float(anchor))
    return dict(sorted(facets.items()))


def _responses(line: str, spec: Specification, path: Path) -> list[list[object]]:
    """A line has an element of each facet, one of which may be a range, and then their scores."""
    cells, count, repeats = _fields(line), len(spec.facets), 1
    if re.fullmatch(r"R\d+", cells[0], re.I):
        repeats = int(cells.pop(0)[1:])
    constants = sorted(
        (int(n), value) for n, value, *_ in map(_fields, spec.statements.get("dval", []))
    )
    for number, value in constants:
        cells.insert(number - 1, value)
    by_label = [{label: n for n, label in facet.labels.items()} for facet in spec.facets.values()]
    try:
        runs = [
            _elements(str(own.get(cell, cell)) if not cell.isdigit() else cell)
            for own, cell in zip(by_label, cells[:count], strict=True)
        ]
    except ValueError:
        raise InputError(
            f"{path} has the data line '{line}', which names no element of each facet. Correct it."
        ) from None
    scores, size = cells[count:], max(map(len, runs))
    if any(scores[size:]) or sum(len(run) > 1 for run in runs) > 1:
        raise InputError(
            f"{path} has the data line '{line}', whose scores fit no one range. Correct it."
        )
    missing = spec.statements.get("miss", [])
    return [
        [*(run[i % len(run)] for run in runs), "" if score in missing else score]
        for i, score in enumerate(scores[:size])
    ] * repeats
