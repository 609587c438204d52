"""Who is in the floor class."""

import numpy as np

from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design, for_persons
from lirt_bayes.routes.choice import integral


def floor_chance(design: Design, draws: Values) -> np.ndarray:
    """Each person's posterior probability of being in it, averaged over the draws."""
    if not design.floor:
        return np.zeros(design.data.n_persons)
    chance = draws["floor_share"][:, design.floor.group] * design.floor.at_floor
    asked = design.floor.at_floor & design.data.seen.any(1)
    if asked.any():
        own = for_persons(design, design.data.select_persons(asked))
        chance[:, asked] /= np.exp(integral(own, draws).log_likelihood())
    return chance.mean(0).clip(0, 1)
