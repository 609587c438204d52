"""Covariates that a wide table has a column of for each occasion, named as the items' are."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lirt_bayes.data.cells import squeeze
from lirt_bayes.data.columns import score_columns, wave_patterns
from lirt_bayes.data.layout import Layout
from lirt_bayes.data.missing import without_missing_codes
from lirt_bayes.data.occasions import Occasions, read_occasions
from lirt_bayes.data.rows import Rows, covariate_values
from lirt_bayes.errors import InputError, listing


def apart_from_waves(table: pd.DataFrame, layout: Layout) -> tuple[Layout, list[str]]:
    """The layout without such covariates, and their names."""
    if not isinstance(layout.columns, str):
        return layout, []
    present = set(map(squeeze, table.columns))
    lacking = [name for name in layout.covariates if squeeze(name) not in present]
    patterns = wave_patterns(layout.columns, lacking)
    names = [name for name in lacking if any(map(patterns[name].fullmatch, present))]
    if not names:
        return layout, []
    return layout.replace(
        covariates=[name for name in layout.covariates if name not in names],
        missing_in={name: own for name, own in layout.missing_in.items() if name not in names},
    ), names


def wave_covariates(
    table: pd.DataFrame, layout: Layout, names: list[str], rows: Rows, waves: Occasions
) -> Iterator[tuple[str, pd.Series]]:
    """Each with a value for every person at every occasion."""
    for name in names:
        columns = score_columns(
            table, layout.replace(items=[name], reverse=(), categories=None), []
        )
        own = read_occasions(pd.Series([one.time for one in columns], name="columns"), layout, [])
        if own.labels != waves.labels:
            raise InputError(
                f"'{name}' has columns for the occasions {listing(own.labels)}, and the items for "
                f"{listing(waves.labels)}. Give it one for each, or choose some in 'times'."
            )
        stacked = pd.concat([one.values for one in columns], ignore_index=True).to_frame(name)
        codes = {key: own for key, own in layout.missing_in.items() if key == name}
        alone = Layout(covariates=[name], missing=layout.missing, missing_in=codes)
        visit = np.where(rows.person >= 0, rows.person * len(own.labels) + own.codes[:, None], -1)
        values = without_missing_codes(stacked, alone)[name]
        yield name, covariate_values(values, visit.ravel(), rows.persons, len(own.labels))
