"""One replication of a study: a data set, its fits, and what they found."""

from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from lirt_bayes.analysis.comparing.compare import BAYESIAN, LIKELIHOOD
from lirt_bayes.analysis.comparing.conditional import dic
from lirt_bayes.analysis.comparing.nesting import is_nested, likelihood_ratio_test
from lirt_bayes.analysis.scoring.groups import effect_on_change
from lirt_bayes.analysis.scoring.scores import scores
from lirt_bayes.analysis.studies.study import Record
from lirt_bayes.data.responses import Responses
from lirt_bayes.inference.mml import fit_mml, mml_design
from lirt_bayes.model.component import Values, repeated
from lirt_bayes.model.design import Design, make_design
from lirt_bayes.model.drawing import draw_responses
from lirt_bayes.model.labels import describe
from lirt_bayes.model.values import stack_labels
from lirt_bayes.results.derived import Function
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.tables import shifts
from lirt_bayes.spec.models import Spec


@dataclass(frozen=True)
class Replication:
    design: Design
    truth: Values
    models: dict[str, Spec]
    method: str
    criteria: tuple[str, ...]
    reference: Any
    options: dict[str, Any]
    seed: tuple[int, int]


def run_replication(task: Replication) -> Record:
    rng = np.random.default_rng([*task.seed, 1])
    data, trait = draw_responses(task.design, task.truth, rng)
    trait = trait.ravel() + task.design.terms.in_trait(task.truth)
    truth = _true_values(task)
    record: Record = {"fits": [], "estimates": [], "criteria": [], "tests": [], "scores": []}
    fits, seeds = {}, rng.integers(2**31, size=len(task.models))
    for (name, spec), seed in zip(task.models.items(), seeds, strict=True):
        try:
            fit = _fit(task, spec, data, int(seed))
            estimates, elpds = _estimates(fit, truth, task.reference), _elpds(fit, task.criteria)
            if data.raters and fit.converged:
                record["scores"].append([name, *_precision(fit, trait)])
        except Exception as error:  # One bad data set must not end a long study.
            record["fits"].append([name, "failed", f"{type(error).__name__}: {error}"])
            record["criteria"] += [[criterion, name, None, False] for criterion in task.criteria]
            continue
        status = "converged" if fit.converged else "not converged"
        record["fits"].append([name, status, " ".join(fit.verdict.problems)])
        record["criteria"] += [[key, name, elpd, fit.converged] for key, elpd in elpds.items()]
        record["estimates"] += [[name, fit.converged, *row] for row in estimates]
        if task.method == "mml":
            fits[name] = fit
    for (small, null), (name, larger) in permutations(fits.items(), 2):
        if is_nested(null, larger):
            record["tests"].append([small, name, likelihood_ratio_test(null, larger).p])
    return record


def _estimates(
    fit: Fit, truth: dict[tuple[str, str], float], reference: Any
) -> list[tuple[Any, ...]]:
    contrasts = _contrasts(fit.design, reference)
    table = pd.concat([fit.parameters(), *(fit.summarise(*contrast) for contrast in contrasts)])
    return [
        (*key, truth.get(key), row.estimate, row.lower, row.upper)
        for key, row in zip(_keys(table), table.itertuples(), strict=True)
    ]


def _precision(fit: Fit, trait: np.ndarray) -> tuple[float, float]:
    """The RMS error of the persons' scores, and their squared correlation with the truth."""
    seen = fit.data.seen.ravel().repeat(fit.design.trait.count)
    found, trait = scores(fit, progress=False).estimate.to_numpy()[seen], trait[seen]
    return float(np.sqrt(np.mean((found - trait) ** 2))), float(
        np.corrcoef(found, trait)[0, 1] ** 2
    )


def _keys(labels: pd.DataFrame) -> list[tuple[str, str]]:
    return list(zip(labels.parameter, describe(labels), strict=True))


def _fit(task: Replication, spec: Spec, data: Responses, seed: int) -> Fit:
    if task.method == "mml":
        return fit_mml(mml_design(spec, data))
    from lirt_bayes.inference.nuts import sample_design

    return sample_design(make_design(spec, data), seed, **task.options)


def _elpds(fit: Fit, criteria: tuple[str, ...]) -> dict[str, float]:
    found = {name: -getattr(fit, name) / 2 for name in LIKELIHOOD if name in criteria}
    if {"dic", "cpo"} & set(criteria):
        conditional = dic(fit)
        found |= {"dic": -conditional.dic / 2, "cpo": conditional.elpd}
    return {
        name: found[name] if name in found else BAYESIAN[name](fit, progress=False).elpd
        for name in criteria
    }


def _contrasts(design: Design, reference: Any) -> list[tuple[pd.DataFrame, Function]]:
    """What a study is planned to detect, beyond single parameters."""
    found: list[tuple[pd.DataFrame, Function]] = []
    rows, both = shifts(design, pd.DataFrame())
    if count := len(rows) // 2:
        found.append((rows[:count].assign(parameter="shift"), lambda own: both(own)[:, :count]))
    if len(design.means.groups) > 1 and design.data.n_times > 1:
        labels, function = effect_on_change(design, reference=reference)
        against = [f"against {group}" for group in labels.reference]
        found.append((labels.assign(parameter="effect", term=against), function))
    return found


def _true_values(task: Replication) -> dict[tuple[str, str], float]:
    design, truth, single = task.design, task.truth, repeated(task.truth, 1)
    parts = [(stack_labels(design.labels), np.concatenate(list(truth.values())))]
    parts += [
        (labels, function(single)[0]) for labels, function in _contrasts(design, task.reference)
    ]
    return {
        key: float(value)
        for labels, values in parts
        for key, value in zip(_keys(labels), values, strict=True)
    }
