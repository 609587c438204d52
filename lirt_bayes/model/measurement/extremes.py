"""What the likelihood drives to infinity whatever else is in the model, so that MML sets it aside.

Holding such a parameter far out gives the likelihood of the data without it.
"""

import numpy as np

from lirt_bayes.data.responses import Responses
from lirt_bayes.model.measurement.kinds import scales
from lirt_bayes.spec.models import Spec

# Far enough out for the flattest slope. A rater must stay within the thresholds that are set aside.
FAR_THRESHOLD, FAR_SEVERITY = 3000.0, 1000.0


def category_use(data: Responses) -> np.ndarray:
    """The responses by item and score."""
    width = data.max_score.max() + 1
    cells = data.item * width + data.score
    return np.bincount(cells, minlength=len(data.items) * width).reshape(-1, width)


def score_range(spec: Spec, data: Responses) -> tuple[np.ndarray, np.ndarray]:
    """Each item's lowest and highest score that keeps a chance above 0 at the maximum."""
    used = category_use(data) > 0
    low, high = used.argmax(1), used.shape[1] - 1 - used[:, ::-1].argmax(1)
    if spec.steps == "item":
        return low, high
    # Shared steps need a category in some item only, and none if they are known.
    bottom, top = 0 * low, data.max_score.copy()
    scale = scales(spec, data)
    for own in () if spec.known.get("threshold") else scale == np.unique(scale)[:, None]:
        scores = np.flatnonzero(used[own].any(0))
        bottom[own], top[own] = scores.min(initial=top[own].max()), scores.max(initial=0)
    return np.where(low == top, top, bottom), np.where(high == bottom, bottom, top)


def one_sided(data: Responses, unit: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """For each unit of responses: 1 if all are the lowest of their item, -1 if the highest."""
    above, below = (
        np.bincount(unit, other) > 0
        for other in (data.score > low[data.item], data.score < high[data.item])
    )
    return below.astype(int) - above
