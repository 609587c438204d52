"""The effects of rater panels as fixed ones, which is how MML takes them."""

import numpy as np
from scipy import sparse
from scipy.linalg import orth

from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.model.component import Values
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
    explained = _explained(own[panel[lead]], others) * np.bincount(own[panel[lead]])
    return sparse.csr_array(indicator(own, explained.shape[1]) @ null_basis(explained))


def panel_errors(panel: np.ndarray, trait: TraitModel, sd: float) -> Values:
    """Rows of independent errors that come from having sampled these panels and no others.

    What the panels' effects have in common with a term of the mean is taken for that term.
    """
    lead = trait.data.rating_start
    panel, columns = panel[lead], trait.mean_columns[trait.mean_row[lead]]
    columns = np.column_stack([columns, np.ones(len(lead))])
    patterns, ratings = _explained(panel, columns), np.bincount(panel)
    count = int(np.count_nonzero(ratings))
    unbiased = sd * np.sqrt(count / max(count - len(patterns), 1))
    effects = unbiased * np.linalg.qr((patterns * ratings).T, "r") @ patterns
    free = np.linalg.lstsq(columns, effects.T[panel])[0].T
    coefficients = trait.from_free(free[:, :-1]) + free[:, -1:] * trait.means.level
    return trait.named_means(coefficients) | {"random_effect": -effects}


def _explained(panel: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Rows of effects by panel that the columns can imitate, orthonormal over their rows."""
    members = indicator(panel, int(panel.max()) + 1)
    root = np.sqrt(members.sum(0)).clip(1)
    overlap = members.T @ orth(columns) / root[:, None]
    directions, cosines, _ = np.linalg.svd(overlap, full_matrices=False)
    return directions[:, cosines > 1 - 1e-9].T / root
