"""Drawing responses from a model."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from lirt_bayes.analysis.studies.given import Given, as_given, complete_values, restated
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError
from lirt_bayes.model.component import Values
from lirt_bayes.model.design import Design, design_as_written, unchecked_design
from lirt_bayes.model.drawing import draw_responses
from lirt_bayes.model.values import stack_labels
from lirt_bayes.results.fit import Fit
from lirt_bayes.spec.models import Spec


def simulate(
    model: Spec | Fit,
    design: Responses | None = None,
    values: Given | None = None,
    *,
    seed: int | None = None,
) -> Responses:
    """Draw new traits, random effects, rater deviations and responses.

    Parameters
    ----------
    model : specification or fit
        A fit supplies its estimates as the values, and its data as the design. A specification's
        unset keys follow the values: it has departures, a cohort effect or SDs by group only if
        they are given, and means hold where the covariates are 0 unless they are a fit's table.
    design : Responses
        From `new_design`, or observed data, whose pattern of missing responses is kept.
    values : dict or DataFrame
        A table like `fit.parameters()`, or a dict by parameter name. Each entry is one number for
        all, a list in the order of `parameter_table`, or a dict by label, such as
        {"awake": 4.2, "awake, time 2": 3.0}. An item version that is not given takes its item's
        values. Give `threshold`, or `difficulty` and `step`. Raters without a `severity` or
        `severity_sd` get theirs drawn from `severity_spread`, `severity_drift_spread`,
        `log_sd_mean` and `log_sd_spread`. Severities are made to meet the model's constraints.
        Shared effects without a `random_effect` are drawn from their `random_sd`, as a fit's are.
    """
    rng = np.random.default_rng(seed)
    layout, truth = simulation_setup(model, design, values, rng)
    return replace(draw_responses(layout, truth, rng)[0], notes=("These data are simulated.",))


def parameter_table(spec: Spec, design: Responses) -> pd.DataFrame:
    """The labels of the parameters that `simulate` needs, in order, with an empty `estimate`."""
    labels = unchecked_design(as_given(spec, design, {}), design, every_answer=True).labels
    return stack_labels(labels).assign(estimate=np.nan)


def simulation_setup(
    model: Spec | Fit, data: Responses | None, values: Given | None, rng: np.random.Generator
) -> tuple[Design, Values]:
    if not isinstance(model, Fit):
        if data is None or values is None:
            raise InputError("To simulate from a specification, give a 'design' and 'values'.")
        design = unchecked_design(as_given(model, data, values), data, every_answer=True)
        return design, complete_values(design, values, rng)
    if values is None and model.info.get("set_aside"):
        # What is set aside has no estimate to hand on, but stays so in the fit's own design.
        return model.design_for(data), model.estimates()
    design = design_as_written(model.spec, model.data if data is None else data, every_answer=True)
    # Groups, centred covariates and the unit of time must mean what they did in the fit.
    as_fitted = partial(
        design.trait.on, design.spec, design.data, model.data, design.trait.location_is_known
    )
    design = replace(design, trait=as_fitted())
    if values is None:
        # A new study has new clusters, and the estimates of the old ones are shrunk.
        values = model.parameters().query("parameter != 'random_effect'")
    truth = complete_values(design, values, rng)
    if data is None or not design.spec.centre_covariates:
        return design, truth
    # A fit to the new design reports at that sample's covariates, and the truth must do so too.
    moved = replace(design, trait=as_fitted(sample=data))
    return moved, restated(truth, design, moved)
