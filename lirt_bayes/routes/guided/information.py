"""Roughly how much the data say about each pooled effect. Only speed depends on it."""

from dataclasses import replace

import numpy as np

from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.model.design import Design
from lirt_bayes.model.graph import Model, State


def informed(model: Model, design: Design, state: State, by_part: np.ndarray) -> Model:
    """The model in the coordinates that suit this information on each part's location."""
    raters, parts, data = design.raters, design.parts, design.data
    prior = (state.covariance.sd.mean() or design.rough_sd) ** -2
    by_rating, variance = np.bincount(parts.rating, by_part), state.spread[raters.condition] ** 2
    about_trait = by_rating / (1 + variance * by_rating)
    about_deviation = _beside_the_trait(about_trait, data.rating_visit, prior)
    on_severity, on_log_sd = (
        np.bincount(raters.of_rating, values, len(raters))[: len(raters)]
        for values in (about_deviation, 2 * (variance * about_deviation) ** 2)
    )
    model = replace(
        model, raters=model.raters.informed(on_severity, np.bincount(raters.sd_of, on_log_sd))
    )
    if not model.terms:
        return model

    on_effect = np.zeros(len(design.terms.effect_names) + 1)
    by_part = by_part * (about_trait / by_rating.clip(1e-300))[parts.rating]
    for term, effect in design.terms.shared:
        effect, visit = effect[parts.first] + 1, parts.visit
        unit = visit // data.n_times if term.lasts else visit
        cell, first = distinct_rows(effect, unit)
        own = _beside_the_trait(np.bincount(cell, by_part), unit[first], prior)
        on_effect += np.bincount(effect[first], own, len(on_effect))
    return replace(model, terms=model.terms.informed(on_effect[1:]))


def _beside_the_trait(information: np.ndarray, trait: np.ndarray, prior: float) -> np.ndarray:
    """What is left when only the prior and the other entries of the same `trait` pin that down."""
    others = np.bincount(trait, information)[trait] - information + prior
    return information * others / (information + others)
