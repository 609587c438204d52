"""Simulation studies: bias, coverage, power, and how often each criterion picks each model."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.analysis.compare import BAYESIAN, LIKELIHOOD
from lirt_bayes.analysis.conditional import dic
from lirt_bayes.analysis.effects import effect_on_change
from lirt_bayes.analysis.given import Given
from lirt_bayes.analysis.nesting import likelihood_ratio_test, why_not_nested
from lirt_bayes.analysis.simulate import draw_responses, simulation_setup
from lirt_bayes.analysis.study import Record, Study
from lirt_bayes.analysis.workers import completed
from lirt_bayes.data.responses import Responses
from lirt_bayes.data.settings import as_tuple
from lirt_bayes.design.design import Design, make_design
from lirt_bayes.design.labels import describe
from lirt_bayes.errors import InputError, suggestion
from lirt_bayes.inference.machine import progress_bar
from lirt_bayes.inference.mml import fit_mml, mml_design
from lirt_bayes.results.derived import Function
from lirt_bayes.results.files import check_destination, write_json
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.values import Values, parameter_labels, split_thresholds, stack_labels
from lirt_bayes.spec.models import GMFML, Spec


@dataclass(frozen=True)
class _Replication:
    design: Design
    truth: Values
    models: dict[str, Spec]
    method: str
    criteria: tuple[str, ...]
    options: dict[str, Any]
    seed: tuple[int, int]


def recover(
    model: Spec | Fit,
    design: Responses | None = None,
    values: Given | None = None,
    *,
    models: Mapping[str, Spec] | None = None,
    replications: int = 30,
    method: str = "nuts",
    criteria: Sequence[str] | None = None,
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
    out : folder
        Keeps each finished replication, so that the same call resumes or extends the study.
    executor : concurrent.futures.Executor
        By default, local processes. Results depend on the seed and not on the workers.
    **options
        `draws`, `tune`, `chains`, `target_accept` or `max_treedepth`.
    """
    valid = {"nuts": (*BAYESIAN, "cpo"), "mml": LIKELIHOOD}
    if method not in valid or replications < 1:
        raise InputError(
            f"A study needs at least one replication, and a method. {suggestion(method, valid)}"
        )
    layout, truth = simulation_setup(model, design, values, np.random.default_rng([seed, 0, 0]))
    scale = {"reference_item": layout.spec.reference_item} if isinstance(layout.spec, GMFML) else {}
    specs = {
        name: s.replace(**scale) if isinstance(s, GMFML) else s
        for name, s in (models or {"model": layout.spec}).items()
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
        (mml_design if method == "mml" else make_design)(spec, example)

    folder = None if out is None else Path(out).expanduser()
    identity = [
        example.fingerprint,
        {k: v.tolist() for k, v in truth.items()},
        specs,
        method,
        criteria,
        options,
        seed,
    ]
    records = _kept(folder, hashlib.sha256(repr(identity).encode()).hexdigest(), replications)
    due = [i for i in range(replications) if i not in records]
    tasks = [
        _Replication(
            layout,
            simulation_setup(model, design, values, np.random.default_rng([seed, i, 0]))[1],
            specs,
            method,
            tuple(criteria),
            options,
            (seed, i),
        )
        for i in due
    ]
    with progress_bar("Replicating", progress) as advance:
        for i, record in completed(
            _replicate, tasks, executor, threads_each=2 if method == "nuts" else 1
        ):
            records[due[i]] = json.loads(json.dumps(record), parse_constant=lambda constant: None)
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


def _replicate(task: _Replication) -> Record:
    rng = np.random.default_rng([*task.seed, 1])
    data = draw_responses(task.design, task.truth, rng)[0]
    truth = _true_values(task.design, task.truth)
    record: Record = {"fits": [], "estimates": [], "criteria": [], "tests": []}
    fits = {}
    for (name, spec), seed in zip(
        task.models.items(), rng.integers(2**31, size=len(task.models)), strict=True
    ):
        try:
            fit = _fit(task, spec, data, int(seed))
            table = pd.concat(
                [fit.parameters(), *(fit.summarise(*part) for part in _contrasts(fit.design))]
            )
            elpd = _elpds(fit, task.criteria)
        except Exception as error:  # One bad data set must not end a long study.
            record["fits"].append([name, "failed", f"{type(error).__name__}: {error}"])
            record["criteria"] += [[criterion, name, None, False] for criterion in task.criteria]
            continue
        record["fits"].append(
            [
                name,
                "converged" if fit.converged else "not converged",
                " ".join(fit.verdict.problems),
            ]
        )
        record["criteria"] += [
            [c, name, value, fit.converged] for c, value in zip(task.criteria, elpd, strict=True)
        ]
        for label, row in zip(describe(table), table.itertuples(), strict=True):
            known = truth.get((row.parameter, label))
            record["estimates"].append(
                [
                    name,
                    fit.converged,
                    row.parameter,
                    label,
                    known,
                    row.estimate,
                    row.lower,
                    row.upper,
                ]
            )
        if task.method == "mml":
            fits[name] = fit
    for (small, null), (name, larger) in permutations(fits.items(), 2):
        if null.n_parameters < larger.n_parameters and not why_not_nested(
            null.design, larger.design
        ):
            record["tests"].append([small, name, likelihood_ratio_test(null, larger).p])
    return record


def _fit(task: _Replication, spec: Spec, data: Responses, seed: int) -> Fit:
    if task.method == "mml":
        return fit_mml(mml_design(spec, data))
    from lirt_bayes.inference.nuts import sample_design

    return sample_design(make_design(spec, data), seed, **task.options)


def _elpds(fit: Fit, criteria: tuple[str, ...]) -> list[float]:
    found = {name: -getattr(fit, name) / 2 for name in LIKELIHOOD if name in criteria}
    if {"dic", "cpo"} & set(criteria):
        conditional = dic(fit)
        found |= {"dic": -conditional.dic / 2, "cpo": conditional.elpd}
    return [
        found[name] if name in found else BAYESIAN[name](fit, progress=False).elpd
        for name in criteria
    ]


def _contrasts(design: Design) -> list[tuple[pd.DataFrame, Function]]:
    """What a study is planned to detect, beyond single parameters."""
    versions = design.items.versions
    found: list[tuple[pd.DataFrame, Function]] = []
    later = np.flatnonzero(~versions.baseline)
    baseline = np.flatnonzero(versions.baseline)[np.cumsum(versions.baseline) - 1]

    def shifts(values: Values) -> np.ndarray:
        difficulty = split_thresholds(design, values["threshold"])["difficulty"]
        return difficulty[:, later] - difficulty[:, baseline[later]]

    if len(later):
        found.append(
            (versions.labels.iloc[later].reset_index(drop=True).assign(parameter="shift"), shifts)
        )
    if len(design.means.groups) > 1 and design.data.n_times > 1:
        labels, function = effect_on_change(design)
        found.append((labels.assign(parameter="effect"), function))
    return found


def _true_values(design: Design, truth: Values) -> dict[tuple[str, str], float]:
    single = {name: value[None] for name, value in truth.items()}
    parts = [(stack_labels(parameter_labels(design)), np.concatenate(list(truth.values())))]
    parts += [(labels, function(single)[0]) for labels, function in _contrasts(design)]
    return {
        key: float(value)
        for labels, values in parts
        for key, value in zip(
            zip(labels.parameter, describe(labels), strict=True), values, strict=True
        )
    }
