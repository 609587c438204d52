"""The effects of rater panels as fixed ones, which is how MML takes them."""

import numpy as np
from scipy import sparse
from scipy.linalg import orth

from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.model.linear import Matrix, indicator, null_basis
from lirt_bayes.model.measurement.extremes import one_sided
from lirt_bayes.model.measurement.items import Items
from lirt_bayes.model.raters.raters import Raters
from lirt_bayes.model.traits.trait_model import TraitModel

# A smaller panel's effect would take up too much of its own persons' variance.
LEAST_IN_PANEL = 3


def panel_constraint(panel: np.ndarray, items: Items, trait: TraitModel, raters: Raters) -> Matrix:
    """From free values to the panels' effects, given each response's panel.

    Small panels, and those with extreme scores only, share the effect of the others like them or
    else of the largest. What the mean's terms or the facets can explain is left to those.
    """
    data, lead = items.data, items.data.rating_start
    persons = np.bincount(panel[distinct_rows(data.person)[1]])
    doubtful = (persons < LEAST_IN_PANEL) | (one_sided(data, panel, *items.score_range) != 0)
    own = np.where(doubtful, doubtful.argmax(), np.arange(len(persons)))
    if doubtful.any() and one_sided(data, own[panel], *items.score_range)[doubtful.argmax()]:
        own[doubtful] = np.where(doubtful, 0, persons).argmax()
    own = np.unique(own, return_inverse=True)[1]

    facets = [np.eye(codes.max() + 1)[codes] for codes in data.facet[lead][:, raters.facets].T]
    others = np.column_stack(
        [np.ones(len(lead)), trait.mean_columns[trait.mean_row[lead]], *facets]
    )
    members = indicator(own[panel[lead]], int(own.max()) + 1)
    root = np.sqrt(members.sum(0))
    overlap = members.T @ orth(others) / root[:, None]
    directions, cosines, _ = np.linalg.svd(overlap, full_matrices=False)
    explained = directions[:, cosines > 1 - 1e-9].T * root
    return sparse.csr_array(indicator(own, len(root)) @ null_basis(explained))
