"""Whether answers decided which items were asked, as they do in an adaptive test."""

import numpy as np

from lirt_bayes.data.responses import Responses

_MOST_CELLS, _SURE_Z = 2_000_000, 4.5


def is_tailored(data: Responses) -> bool:
    """Many items are left out, and the answers to many tell which of the others were asked.

    Everyone then scores near the middle, so sum scores say nothing of an item's fit or direction.
    """
    items = len(data.items)
    if len(data) > 2 / 3 * len(data.rating_start) * items:
        return False
    used = data.rating < _MOST_CELLS // items
    row, item, score = data.rating[used], data.item[used], data.score[used]
    cell = item * data.n_times + data.time[used]
    centred, asked = np.zeros((2, row.max() + 1, items))
    centred[row, item] = score - (np.bincount(cell, score) / np.bincount(cell).clip(1))[cell]
    asked[row, item] = 1
    count = asked.sum(0).clip(1)[:, None]
    share = asked.T @ asked / count
    variance = (centred**2).sum(0)[:, None] * share * (1 - share)
    decides = (centred.T @ asked) ** 2 > _SURE_Z**2 * variance + 1e-9
    return bool(decides.any(1).mean() > 0.25)
