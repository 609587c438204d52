"""The value labels of SPSS and Stata, which say what codes mean and so which are no answers."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pandas as pd

from lirt_bayes.data import cells
from lirt_bayes.data.cells import squeeze
from lirt_bayes.errors import InputError, listing

type ValueLabels = dict[str, dict[Any, str]]

_NO_ANSWER = re.compile(
    r"\b(do ?n.?t know|do not know|dk|unknown|not (sure|known|stated|asked|answered|given|rated|"
    r"done|assessed|scored|observed|applicable|relevant|ascertained)|unsure|refus\w*|declin\w*|"
    r"prefer not|rather not|no (answer|response|opinion|reply|data)|missing|skip\w*|omit\w*|"
    r"inapplicable|does ?n.?t apply|does not apply|n/?a|"
    r"(cannot|can.?t|unable to|not able to) (say|choose|tell|rate|answer|assess|judge|score)|"
    r"weiss nicht|keine angabe|ne sai[st] pas|nsp|sans r.ponse|"
    r"no (sabe|s.|contesta)|ns/nc|n.o sabe|non s[ao]|weet (ik )?niet|ved ikke|vet (ej|inte|ikke))\b"
)


def means_no_answer(label: str) -> bool:
    return _NO_ANSWER.search(cells.fold(label)) is not None


def in_words(labels: dict[Any, str]) -> str:
    return listing(
        (f"{_code(code)} = {' '.join(label.split())}" for code, label in labels.items()), 15
    )


def doubtful_codes(values: pd.Series, labels: dict[Any, str]) -> dict[Any, str]:
    """The codes in a column whose labels may mean that there is no answer."""
    present = set(map(cells.meaning, cells.distinct(values)[1]))
    return {
        _code(code): label
        for code, label in labels.items()
        if cells.meaning(code) in present and means_no_answer(label)
    }


def labels_of(labelled: ValueLabels, name: object) -> dict[Any, str]:
    return next((own for other, own in labelled.items() if squeeze(other) == squeeze(name)), {})


def require_settled(values: pd.Series, labels: dict[Any, str], missing: Iterable[Any]) -> None:
    """For scores whose categories are to be inferred."""
    settled = set(map(cells.meaning, missing))
    for code, label in doubtful_codes(values, labels).items():
        if cells.meaning(code) not in settled:
            raise InputError(
                f"Column '{values.name}' has the code {code}, labelled '{label}', which may mean "
                f"no answer. If so, add it to 'missing'. If it is a score, list 'categories'."
            )


def described(labelled: ValueLabels, columns: list[str]) -> list[str]:
    """A note for each set of labels among these columns."""
    sharing = defaultdict(list)
    for name in dict.fromkeys(columns):
        if labels := labels_of(labelled, name):
            sharing[in_words(labels)].append(name)
    return [f"Value labels of {listing(names)}: {words}." for words, names in sharing.items()]


def _code(code: Any) -> Any:
    return cells.tidy_number(code) if isinstance(code, float) else code
