"""The variables that a user added to the model."""

from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from lirt_bayes.model.component import Values
from lirt_bayes.model.labels import label_table


def added_values(posterior: xr.Dataset, names: list[str]) -> tuple[pd.DataFrame, Values]:
    """Their labels, and their draws as chain x draw x label."""
    parameter, term, values = [], [], {}
    for name in names:
        array = posterior[name]
        cells = [
            ", ".join(map(str, cell)) or None
            for cell in product(*(array[dim].to_numpy() for dim in array.dims[2:]))
        ]
        parameter += [name] * len(cells)
        term += cells
        values[name] = array.to_numpy().reshape(*array.shape[:2], -1)
    return label_table(parameter=parameter, term=term), values


def extension_table(idata: xr.DataTree, extension: dict[str, list[str]]) -> pd.DataFrame:
    labels, values = added_values(idata["posterior"].to_dataset(), extension["variables"])
    draws = np.hstack(
        [
            np.zeros((idata["sample_stats"]["energy"].size, 0)),
            *(np.vstack(list(x)) for x in values.values()),
        ]
    )
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
    table = labels.assign(estimate=draws.mean(0), se=draws.std(0, ddof=1), lower=lower, upper=upper)
    checked = idata["diagnostics"].to_dataset().to_dataframe().tail(len(table))
    return table.join(checked.reset_index(drop=True))
