"""What survey weights of 0 must not take away."""

import numpy as np

from lirt_bayes.errors import InputError
from lirt_bayes.model.design import Design
from lirt_bayes.model.terms.columns import column


def require_weight_everywhere(design: Design) -> None:
    """Such persons count for nothing, and so cannot be all that a parameter rests on."""
    data = design.data
    counts = data.shares[data.person] > 0
    if counts.all():
        return
    names = ["time", *["rater"] * bool(data.raters), *data.facets, *design.spec.groupings]
    cells = [
        (own.name, own.code, own.labels) for own in (column(n, design.spec, data) for n in names)
    ]
    cells += [
        (
            f"the answer to '{item}' of",
            np.where(data.item == i, data.score, -1),
            [*data.categories[i]],
        )
        for i, item in enumerate(data.items)
    ]
    for name, code, labels in cells:
        if len(lost := np.setdiff1d(code[code >= 0], code[counts])):
            raise InputError(
                f"Only persons whose 'weight' is 0 have {name} '{labels[lost[0]]}', so nothing can "
                "be estimated for it. Leave them out of the fit, and score them as new persons."
            )
