"""What takes the place of a fit when every parameter is known."""

import numpy as np
import xarray as xr

from lirt_bayes.analysis.scoring.summaries import mean_and_sd
from lirt_bayes.data.cells import squeeze
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError, listing
from lirt_bayes.model.design import unchecked_design
from lirt_bayes.model.values import labels_for
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.inference_data import inference_data
from lirt_bayes.results.verdict import Verdict
from lirt_bayes.spec.models import GMFML, Spec

# Beyond these, known values are on no scale where a population could be standard normal.
_FARTHEST, _FLATTEST = 10, 0.2
_NEEDS_FITTING = (
    "drift",
    "dependence",
    "dependence_within",
    "dif",
    "trend",
    "testlets",
    "floor_class",
)


def known_fit(spec: Spec, data: Responses | None, population: object) -> Fit:
    """Traits are independent draws from the `population`. Known items may be absent."""
    if not isinstance(data, Responses):
        raise InputError("To score from known values, pass the result of read_responses as 'data'.")
    _require_all_known(spec, data)
    own, present = spec.for_items(data.items), set(map(squeeze, data.items))
    traits = {k: [i for i in items if squeeze(i) in present] for k, items in spec.traits.items()}
    plain = GMFML(
        item_type=own.item_type,
        traits={name: items for name, items in traits.items() if items}
        if sum(map(bool, traits.values())) > 1
        else {},
        known=own.known,
        growth=0,
        ar=0,
        departures=False,
        severity="fixed" if data.raters else None,
        random_effects=(),
    )
    design = unchecked_design(plain, data)
    items, (mean, sd) = design.items, mean_and_sd(population or (0, 1), "population")
    given = items.reported(np.exp(items.known_log_slope), items.threshold_maps.known)
    unusual = (
        abs(given["threshold"].mean()) > _FARTHEST or np.median(given["discrimination"]) < _FLATTEST
    )
    if unusual and population is None:
        raise InputError(
            "The known values are not on a scale with a mean near 0 and an SD near 1. Give their "
            "'population', such as (50, 10)."
        )
    given |= {"growth": mean, "sd": sd, "innovation_sd": sd, "severity": design.raters.known}
    values = {
        name: np.zeros((1, 1, len(rows))) + given.get(name, 0)
        for name, rows in design.labels.items()
    }
    labels = labels_for(design, values)
    errors = {
        "factor": (("row", "column"), np.zeros((len(labels), 1))),
        "unbounded": ("row", np.zeros(len(labels), bool)),
    }
    idata = inference_data(design, values, {"errors": xr.Dataset(errors)})
    return Fit(design, "mml", labels, idata, Verdict("Every parameter is known.", ()))


def _require_all_known(spec: Spec, data: Responses) -> None:
    needed = {"discrimination": data.items, "threshold": data.items, "severity": data.raters}
    for name, labels in needed.items():
        known = set(map(squeeze, spec.known.get(name, {})))
        if lacking := [label for label in labels if squeeze(str(label)) not in known]:
            raise InputError(
                f"'known' has no {name} for {listing(lacking)}. Add it, leave those responses "
                "out, or fit the model and score the fit."
            )
    named = [key for key in _NEEDS_FITTING if getattr(spec, key)]
    if named := named + ["random_effects"] * bool(spec.terms) + ["facets"] * bool(data.facets):
        raise InputError(
            f"'{named[0]}' has parameters that 'known' cannot hold. Fit the model first."
        )
