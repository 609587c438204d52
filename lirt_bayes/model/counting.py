"""Whether there are items enough to tell the trait from the noise in the answers."""

import numpy as np

from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.errors import InputError
from lirt_bayes.model.design import Design


def require_enough_items(design: Design, n_parameters: int) -> None:
    """MML finds such a likelihood flat. Sampling would return the prior, and call it converged."""
    # A prior that the user chose may be meant to decide it.
    if design.items.known.any() or {"sd", "discrimination"} & set(design.spec.priors):
        return
    if cause := _single_answers(design) or _too_few_patterns(design, n_parameters):
        raise InputError(
            f"The data do not identify the model: {cause}. Use more items, or fewer parameters, as "
            "with discrimination = \"common\". Or give the items' values in 'known', or an "
            "informative prior for 'discrimination' or 'sd' in 'priors'."
        )


def _single_answers(design: Design) -> str | None:
    """With one answer an occasion, only correlations that fade by a rule can show its noise."""
    data = design.data
    if len(data) > len(data.first_ratings) or not design.covariance.chains:
        return None
    lags = design.covariance.lags
    # A binary answer has no spread apart from its mean, so each occasion's SD would be unknown.
    spreads_show = data.max_score.max() > 1 or not design.trait.sd_by_time
    if spreads_show and 0 < lags <= data.n_times - 2:
        return None
    return "with one answer at each occasion, its noise cannot be told from the trait's variance"


def _too_few_patterns(design: Design, n_parameters: int) -> str | None:
    data, means = design.data, design.means
    if data.raters or data.facets or len(data.items) > 10:
        return None
    asked = data.item[distinct_rows(data.item, data.time)[1]]
    shares = len(means.basis) * (np.prod(data.max_score[asked] + 1.0) - 1)
    if shares >= n_parameters:
        return None
    return f"it has {n_parameters} parameters, and the answers only {shares:.0f} free shares"
