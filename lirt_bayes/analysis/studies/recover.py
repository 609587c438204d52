"""Simulation studies: bias, coverage, power, and how often each criterion picks each model."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np

from lirt_bayes.analysis.comparing.compare import BAYESIAN, LIKELIHOOD
from lirt_bayes.analysis.studies.given import Given
from lirt_bayes.analysis.studies.replication import Replication, run_replication
from lirt_bayes.analysis.studies.simulate import simulation_setup
from lirt_bayes.analysis.studies.study import Record, Study
from lirt_bayes.backend.settings import require_valid
from lirt_bayes.data.keywords import as_tuple
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError, suggestion
from lirt_bayes.inference.mml import mml_design
from lirt_bayes.machine import progress_bar
from lirt_bayes.model.design import make_design
from lirt_bayes.model.drawing import draw_responses
from lirt_bayes.model.labels import position
from lirt_bayes.results.files import as_json, check_destination, write_json
from lirt_bayes.results.fit import Fit
from lirt_bayes.routes.choice import require_unweighted
from lirt_bayes.spec.models import Spec
from lirt_bayes.workers import completed

_OPTIONS = ("draws", "tune", "chains", "target_accept", "max_treedepth", "backend")


def recover(
    model: Spec | Fit,
    design: Responses | None = None,
    values: Given | None = None,
    *,
    models: Mapping[str, Spec] | None = None,
    replications: int = 30,
    method: str = "nuts",
    criteria: Sequence[str] | None = None,
    reference: Any = None,
    seed: int = 0,
    out: str | Path | None = None,
    executor: Executor | None = None,
    progress: bool = True,
    **options: Any,
) -> Study:
    """Simulate data sets as `simulate` does, fit models to each, and compare them with the truth.

    Parameters
    ----------
    models : dict of name to specification
        By default, the model that is simulated from.
    method : "nuts" or "mml"
    criteria : list of names that `compare` takes, or "cpo" for the sum of log CPO
        With several models, by default LOO and DIC, or AIC and BIC.
    reference : group
        The group that effects are measured against. By default, the first.
    out : folder
        Keeps each finished replication, so that the same call resumes or extends the study.
    executor : concurrent.futures.Executor
        By default, local processes. Results depend on the seed and not on the workers.
    **options
        For NUTS: `draws`, `tune`, `chains`, `target_accept` or `max_treedepth`.
    """
    valid = {"nuts": (*BAYESIAN, "cpo"), "mml": LIKELIHOOD}
    if method not in valid or replications < 1:
        raise InputError(
            f"A study needs at least one replication, and a method. {suggestion(method, valid)}"
        )
    for name in options:
        if method == "mml" or name not in _OPTIONS:
            remedy = "Remove it." if name in _OPTIONS else suggestion(name, _OPTIONS)
            raise InputError(f"A study by {method.upper()} has no option '{name}'. {remedy}")
    require_valid(**options)
    layout, truth = simulation_setup(model, design, values, np.random.default_rng([seed, 0, 0]))
    if reference is not None:
        position(reference, layout.means.groups, "group")
    # Estimates can be compared with the truth only if they are reported alike.
    specs = {
        name: s.reported_like(layout.spec) for name, s in (models or {"model": layout.spec}).items()
    }
    usual = ("loo", "dic") if method == "nuts" else LIKELIHOOD
    criteria = as_tuple(usual * (len(specs) > 1) if criteria is None else criteria)
    for name in criteria:
        if name not in valid[method]:
            raise InputError(
                f"'{name}' is no criterion for {method.upper()} fits. "
                f"{suggestion(name, valid[method])}"
            )
    example = draw_responses(layout, truth, np.random.default_rng(seed))[0]
    for spec in specs.values():
        if method == "mml":
            mml_design(spec, example)
        else:
            require_unweighted(make_design(spec, example))

    folder = None if out is None else Path(out).expanduser()
    numbers = {name: value.tolist() for name, value in truth.items()}
    identity = repr(
        [example.fingerprint, numbers, specs, method, criteria, reference, options, seed]
    )
    records = _kept(folder, hashlib.sha256(identity.encode()).hexdigest(), replications)
    due, tasks = [i for i in range(replications) if i not in records], []
    for i in due:
        # Raters who are given only as a population are drawn anew each time.
        _, truth = simulation_setup(model, design, values, np.random.default_rng([seed, i, 0]))
        tasks.append(
            Replication(
                layout, truth, specs, method, tuple(criteria), reference, options, (seed, i)
            )
        )
    threads = 2 if method == "nuts" else 1
    with progress_bar("Replicating", progress) as advance:
        for i, record in completed(run_replication, tasks, executor, threads):
            records[due[i]] = as_json(record)
            if folder:
                write_json(folder / f"replication-{due[i] + 1}.json", record)
            advance(len(records) / replications)
    return Study([records[i] for i in range(replications)])


def _kept(folder: Path | None, identity: str, replications: int) -> dict[int, Record]:
    """The replications that an earlier run of this study finished without a failure."""
    if folder is None:
        return {}
    check_destination(folder, [], overwrite=False)
    marker = folder / "study.json"
    if marker.exists() and json.loads(marker.read_text("utf-8")) != {"study": identity}:
        raise InputError(
            f"{folder} holds a study with other models, values or settings. Choose another folder."
        )
    write_json(marker, {"study": identity})
    paths = {i: folder / f"replication-{i + 1}.json" for i in range(replications)}
    records = {i: json.loads(path.read_text("utf-8")) for i, path in paths.items() if path.exists()}
    return {
        i: record
        for i, record in records.items()
        if all(row[1] != "failed" for row in record["fits"])
    }
