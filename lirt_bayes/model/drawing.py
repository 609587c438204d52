"""Drawing responses from a model."""

from dataclasses import replace

import numpy as np

from lirt_bayes.data.responses import Responses
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design
from lirt_bayes.model.measurement.versions import answering_depth, with_responses

_CHUNK = 200_000


def draw_responses(
    design: Design, values: Values, rng: np.random.Generator
) -> tuple[Responses, np.ndarray]:
    """New responses, and the traits behind them, less any clusters' effects."""
    versions, raters, curves = design.items.versions, design.raters, design.bank.curves(values)
    trait = design.trait.draw(values, rng)
    deviation = raters.spread(values)[raters.condition] * rng.standard_normal(len(raters.condition))
    parts, terms = design.parts, design.terms
    location = trait.ravel()[parts.place] - design.offset(values)[parts.condition]
    location = (location - deviation[parts.rating])[parts.of_response]
    if terms.personal:
        sd = terms.personal_sd(values)
        location += terms.personal_map @ (sd * rng.standard_normal(len(sd)))
    score = np.zeros(len(design.data), np.int32)
    data = replace(design.data, score=score)
    # A dependent response waits for the answer that decides its version.
    dependent = np.isin(data.item, list(versions.splits.depends_on))
    depth, waits = answering_depth(versions.splits, len(data.items)), bool(versions.splits.lagged)
    turn = dependent * (1 + waits * data.time * (depth.max() + 1) + depth[data.item])
    for now in np.unique(turn):
        current = (
            with_responses(versions, data, design.items.fitted, loosely=True) if now else versions
        )
        version = current.of_response
        if design.styles:
            own = design.styles.readings_for(version) if now else design.bank
            version, curves = own.of_response, own.curves(values)
        due = np.flatnonzero(turn == now)
        for rows in np.array_split(due, len(due) // _CHUNK + 1):
            score[rows] = curves.draw(version[rows], location[rows], rng)
    if design.floor:
        members = rng.random(data.n_persons) < values["floor_share"][design.floor.group]
        score[members[data.person]] = design.floor.lowest[members[data.person]]
    return data, trait
