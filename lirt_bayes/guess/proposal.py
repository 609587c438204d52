"""What `init` proposes, and what it leaves to the user, as the text of a model file."""

import textwrap
from dataclasses import dataclass, field
from typing import Any

from lirt_bayes.spec.files import toml_value

type Keys = dict[str, Any]

_COMMENTS = {
    "person": "what identifies a person; a list if it takes several columns",
    "time": "the occasion",
    "times": "CHECK: the occasions, first to last",
    "own_time": "each person's own times",
    "age": "each person's own times",
    "rater": "who gave the score",
    "facets": "further conditions of a rating",
    "item": "one response per row: its item",
    "score": "and its score",
    "count": "how many persons a row stands for",
    "columns": "how the item columns are named",
    "items": "CHECK: only the items of one scale",
    "categories": "CHECK: every valid code, lowest to highest",
    "missing": "CHECK: codes for no answer",
}
_TITLE = "# Proposed from the data. Correct it, then run: lirt-bayes check DATA --model FILE"
_HINTS = {
    "missing": "[9, 99]  # codes for no answer",
    "missing_in": "{age = [-99]}  # such codes in other columns",
    "reverse": '["item"]  # reverse-keyed items',
}
_MODEL_HINTS = {
    "group": '"column"  # a mean for each group',
    "item_type": '"graded"  # the graded response model',
    "discrimination": '"common"  # one slope for all items',
    "drift": '["item"]  # items that change over time',
    "dependence": '["item"]  # items that echo the previous answer',
}
_LASTING = "  # a person's lasting way with a repeated item"
_RATED = {"rater", "facets"}


@dataclass
class Proposal:
    """`choices` has, by topic, a question and the keys of `[data]` under each answer to it."""

    data: Keys = field(default_factory=dict)
    model: Keys = field(default_factory=dict)
    choices: dict[str, tuple[str, dict[str, Keys]]] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    def offer(self, topic: str, question: str, readings: dict[str, Keys]) -> None:
        """Settle a topic if it has one reading, and else leave it to the user."""
        if len(readings) == 1:
            self.data |= next(iter(readings.values()))
        else:
            self.choices[topic] = question, readings

    def text(self) -> str:
        lines = [_TITLE, "", "[data]"]
        for key in sorted(self.data, key=[*_COMMENTS, *self.data].index):
            lines += [f"# {_COMMENTS[key]}"] if key in _COMMENTS else []
            lines.append(f"{key} = {toml_value(self.data[key])}")
        lines += _hints(_HINTS, self.data) + [
            line for text in self.remarks for line in _comment(text)
        ]
        readings = [keys for _, own in self.choices.values() for keys in own.values()]
        model = _model(self.data)
        if any(_RATED & set(keys) for keys in readings):
            model.pop("random_effects", None)
        model |= self.model
        lines += ["", "[model]", *_assignments(model), *_hints(_MODEL_HINTS, model)]
        for topic, (question, answers) in self.choices.items():
            lines += [
                "",
                *_comment(f"CHOOSE: {question} Keep one of these tables and delete the rest."),
            ]
            for name, keys in answers.items():
                own = _model(self.data | keys)
                if own != _model(self.data):
                    keys = keys | {
                        key: value for key, value in own.items() if value != model.get(key)
                    }
                lines += [f"[choose.{topic}.{toml_value(name, key=True)}]", *_assignments(keys)]
        return "\n".join(lines) + "\n"


def _model(keys: Keys) -> Keys:
    """With raters or facets the random effects stay unset, so that their defaults apply."""
    columns = keys.get("columns", "")
    if _RATED & set(keys) or "{rater}" in str(columns):
        return {"family": "gmfml"}
    model: Keys = {"family": "gmfml" if {"age", "own_time"} & set(keys) else "longitudinal_gpcm"}
    repeated = (
        {"time", "age", "own_time"} & set(keys) or isinstance(columns, dict) or "{time}" in columns
    )
    if repeated and len(keys.get("items", ())) != 1:
        model["random_effects"] = ["person:item"]
    return model


def _assignments(keys: Keys) -> list[str]:
    return [
        f"{key} = {toml_value(value)}" + _LASTING * (value == ["person:item"])
        for key, value in keys.items()
    ]


def _hints(hints: dict[str, str], given: Keys) -> list[str]:
    return [f"# {key} = {hint}" for key, hint in hints.items() if key not in given]


def _comment(text: str) -> list[str]:
    """Users' own text is in these, and must not end the comment."""
    printable = "".join(c if c.isprintable() else " " for c in text)
    return textwrap.wrap(printable, 100, initial_indent="# ", subsequent_indent="# ")
