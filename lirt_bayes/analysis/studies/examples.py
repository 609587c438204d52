"""Simulated studies to start from, laid out as users' files are."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.analysis.studies.blank import new_design
from lirt_bayes.analysis.studies.simulate import simulation_setup
from lirt_bayes.data.read import read_responses
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError, suggestion
from lirt_bayes.model.drawing import draw_responses
from lirt_bayes.results.files import check_destination, write_csv
from lirt_bayes.spec.models import GMFML, LongitudinalGPCM

# A table, and the keywords that read it.
type Example = tuple[pd.DataFrame, dict[str, Any]]


def example(name: str, path: str | Path | None = None, overwrite: bool = False) -> Responses:
    """SIMULATED responses, the same at every call. With `path`, they are also saved as a CSV file.

    Parameters
    ----------
    name : "trial" or "essays"
        In the trial, 400 patients answer six items on fatigue at weeks 0, 6 and 12. By week 12 the
        drug lowers fatigue by 0.5 SD more than placebo. `rested` runs the other way, and `sleepy`
        becomes 0.6 SD easier to endorse after week 0. The file also has a later `quality_of_life`,
        which falls by 5 points for each SD that fatigue rose.
        Each of 300 essays is marked on three criteria by 3 of 12 raters. R03 is harsh, R07 noisy
        and R10 central.
    """
    if name not in _EXAMPLES:
        raise InputError(f"There is no example '{name}'. {suggestion(name, _EXAMPLES)}")
    table, layout = _EXAMPLES[name](np.random.default_rng(1))
    if path is not None:
        path = Path(path).expanduser()
        check_destination(path.parent, [path.name], overwrite)
        write_csv(path, table)
    return replace(read_responses(table, **layout), notes=("These data are simulated.",))


def _trial(rng: np.random.Generator) -> Example:
    items = ["tired", "weak", "sleepy", "listless", "drained", "rested"]
    arms = {"placebo": 200, "drug": 200}
    design = new_design(arms, items, range(1, 5), times=[0, 6, 12], dropout=0.08)
    difficulty = dict(zip(items, [-0.6, 0.2, 0.0, 0.4, 0.7, -0.3], strict=True))
    difficulty |= {"sleepy, time 6": -0.6, "sleepy, time 12": -0.6}
    values = {
        "discrimination": dict(zip(items, [1.9, 1.4, 1.3, 1.6, 2.1, 1.2], strict=True)),
        "threshold": {item: [x - 1, x, x + 1] for item, x in difficulty.items()},
        "mean": [[-0.1, -0.4], [-0.2, -0.7]],
        "sd": 1.0,
        "correlation": [0.7, 0.6, 0.7],
    }
    spec = LongitudinalGPCM(group="group", shared_baseline=True, drift=["sleepy"])
    data, trait = draw_responses(*simulation_setup(spec, design, values, rng), rng)
    table = _table(data, ["group", "time"])
    table["rested"] = 5 - table.rested
    later = 60 - 5 * (trait[:, -1] - trait[:, 0]) + rng.normal(0, 4, data.n_persons)
    table["quality_of_life"] = later.round()[table.index - 1]
    table = _with_ids(table, "patient").rename(columns={"group": "arm", "time": "week"})
    layout = {"person": "patient", "time": "week", "covariates": "arm", "reverse": "rested"}
    return table, layout | {"items": items}


def _essays(rng: np.random.Generator) -> Example:
    items = ["content", "structure", "language"]
    design = new_design(300, items, range(1, 7), raters=12, raters_per_person=3)
    design = replace(design, raters=[f"R{r:02}" for r in range(1, 13)])
    values = {
        "discrimination": [1.2, 1.0, 1 / 1.2],
        "difficulty": [-0.3, 0.0, 0.3],
        "step": [-3, -1.5, 0, 1.5, 3],
        "growth": 0.5,
        "sd": 1.6,
        "severity": [0.2, -0.4, 1.9, -0.1, -0.5, 0.1, 0.0, -0.3, 0.2, -0.2, -0.6, -0.3],
        "severity_sd": [1.7 if rater == "R07" else 0.35 for rater in design.raters],
        "rater_stretch": [2.0 if rater == "R10" else 2 ** (-1 / 11) for rater in design.raters],
    }
    spec = GMFML(steps="shared", severity="random", rater_steps="stretch")
    data = draw_responses(*simulation_setup(spec, design, values, rng), rng)[0]
    layout = {"person": "essay", "rater": "rater", "items": items}
    return _with_ids(_table(data, ["rater"]), "essay"), layout


def _table(data: Responses, keys: list[str]) -> pd.DataFrame:
    """A column for each item, by person."""
    table = data.to_frame().pivot(index=["person", *keys], columns="item", values="score")
    return table[data.items].rename_axis(columns=None).reset_index(keys)


def _with_ids(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Ids that say what the data are, wherever the file goes."""
    return table.set_axis([f"simulated-{n:03}" for n in table.index]).reset_index(names=name)


_EXAMPLES: dict[str, Callable[[np.random.Generator], Example]] = {
    "trial": _trial,
    "essays": _essays,
}
