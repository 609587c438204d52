"""How long chains run: until the verdict holds, with something to spare."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lirt_bayes.inference.diagnostics import LEAST_ESS, MOST_R_HAT, least_ess, mixing
from lirt_bayes.model.component import Values

# Chains stop early only at this many times the ESS that is needed, so that no lucky estimate does.
_SPARE = 1.15
_LEAST_GROWTH, _STEP = 1.2, 25


@dataclass
class UntilMixed:
    """`table` has the mixing of the last draws that were judged."""

    most: int
    table: pd.DataFrame | None = None

    def wanted(self, values: Values) -> int:
        """Chains that would need far more than the `most` stop too. They are better tuned anew."""
        count, self.table = values["discrimination"].shape[1], mixing(values)
        short = shortfall(self.table)
        if not 1 < short < 1.5 * self.most / count:
            return count
        # The largest R-hat is a noisy guide, so it is followed only half the way.
        growth = max(1.1 * _SPARE * LEAST_ESS / least_ess(self.table), short**0.5, _LEAST_GROWTH)
        return min(_STEP * int(np.ceil(count * growth / _STEP)), self.most)


def shortfall(table: pd.DataFrame) -> float:
    """About how many times as many draws are needed. R-hat's excess falls as they rise."""
    return max(_SPARE * LEAST_ESS / least_ess(table), (table.r_hat.max() - 1) / (MOST_R_HAT - 1))
