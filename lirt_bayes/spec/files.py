"""Model files: a `[data]` and a `[model]` table in TOML."""

import json
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from lirt_bayes.data.cells import squeeze
from lirt_bayes.data.files import existing_file, read_text
from lirt_bayes.data.layout import Layout, PartialLayout
from lirt_bayes.data.read import read_layout
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError, listing, suggestion
from lirt_bayes.spec.formula import formula_columns
from lirt_bayes.spec.models import Spec, spec_from_dict


@dataclass(frozen=True)
class ModelFile:
    """A model, and the layout of the table that it is to be fitted to."""

    spec: Spec
    layout: Layout

    def read(self, source: str | Path | pd.DataFrame, like: Responses | None = None) -> Responses:
        """The responses in `source`, with every column that the model uses.

        With `like`, its categories apply: a few new persons may not show every code or occasion.
        """
        keys = set(map(squeeze, self.layout.key_columns()))
        clusters = [name for name in self.spec.term_columns() if squeeze(name) not in keys]
        of_raters = formula_columns(own) if (own := self.spec.rater_keys.regression) else []
        used = *self.layout.covariates, *self.spec.columns(), *clusters, *of_raters
        kept = {squeeze(name): name for name in used}
        layout = self.layout.replace(covariates=list(kept.values()))
        if like is None:
            return read_layout(source, layout)
        known = dict(zip(like.items, like.categories, strict=True))
        return read_layout(source, PartialLayout(**layout.keywords()), known)

    def to_toml(self) -> str:
        tables = {"data": self.layout.keywords(), "model": self.spec.to_dict()}
        return "\n".join(
            f"[{name}]\n" + "".join(f"{key} = {toml_value(v)}\n" for key, v in table.items())
            for name, table in tables.items()
        )


def read_model(path: str | Path) -> ModelFile:
    """Read a model file. It holds values only, and runs no code."""
    text = "\n".join(read_text(existing_file(path)).replace("\N{NO-BREAK SPACE}", " ").splitlines())
    try:
        tables = _lower_keys(tomllib.loads(text))
        tables = _with_choices(tables)
        for name, table in tables.items():
            if name not in ("data", "model") or not isinstance(table, dict):
                raise InputError(
                    f"'{name}' belongs in no known table. {suggestion(name, ['[data]', '[model]'])}"
                )
        spec = spec_from_dict(_lower_keys(tables.get("model", {})))
        return ModelFile(spec, Layout(**_lower_keys(tables.get("data", {}))))
    except tomllib.TOMLDecodeError as error:
        hint = 'Put text in plain quotes, as in person = "id", and lists in square brackets.'
        raise InputError(f"{path} is not valid TOML: {error}. {hint}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _with_choices(tables: dict[str, Any]) -> dict[str, Any]:
    """`init` writes a table for each reading of what it cannot decide. One of each must be left."""
    tables = dict(tables)
    choices = tables.pop("choose", {})
    for topic, readings in choices.items() if isinstance(choices, dict) else [("", None)]:
        if not isinstance(readings, dict) or not all(
            isinstance(r, dict) for r in readings.values()
        ):
            raise InputError("Keys under 'choose' need a heading, as in [choose.codes.no_answer].")
        if len(readings) > 1:
            names = (f"[choose.{topic}.{toml_value(name, key=True)}]" for name in readings)
            raise InputError(
                f"A choice is still open. Keep one of {listing(names)}, and delete the rest."
            )
        for key, value in (
            pair for keys in readings.values() for pair in _lower_keys(keys).items()
        ):
            name = "model" if key in ("family", "random_effects") else "data"
            tables[name] = _lower_keys(tables.get(name, {})) | {key: value}
    return tables


def toml_value(value: Any, key: bool = False) -> str:
    if key and re.fullmatch(r"[\w-]+", value, re.A):
        return value
    if isinstance(value, dict):
        pairs = (f"{toml_value(name, key=True)} = {toml_value(v)}" for name, v in value.items())
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml_value, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def _lower_keys(table: dict[str, Any]) -> dict[str, Any]:
    lowered = {key.casefold(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise InputError(f"A key is given twice among {', '.join(table)}. Keep one.")
    return lowered
