"""The tables of a simulation study."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

type Record = dict[str, Any]
_NUMBERS = ("truth", "estimate", "lower", "upper")


@dataclass(frozen=True, repr=False)
class Study:
    """The outcome of `recover`. Summaries use converged fits only; `fits` counts the others."""

    records: list[Record]

    @property
    def estimates(self) -> pd.DataFrame:
        """Every estimate beside its truth, by replication and model."""
        return self._rows("estimates", ["model", "converged", "parameter", "label", *_NUMBERS])

    @property
    def parameters(self) -> pd.DataFrame:
        """Bias, RMSE, and the shares of 95% intervals that cover the truth and that exclude 0.

        Besides parameters there are the rows `effect` (on change, between groups) and `shift` (in
        difficulty, from an item's baseline version).
        """
        rows = self.estimates.query("converged").astype(dict.fromkeys(_NUMBERS, float))
        rows = rows[rows.upper - rows.lower > 1e-9]
        rows = rows.assign(
            bias=rows.estimate - rows.truth,
            rmse=(rows.estimate - rows.truth) ** 2,
            coverage=(1.0 * rows.truth.between(rows.lower, rows.upper)).where(rows.truth.notna()),
            power=(rows.lower > 0) | (rows.upper < 0),
        )
        groups = rows.groupby(["model", "parameter", "label"], sort=False)
        table = groups[["truth", "estimate", "bias", "rmse", "coverage", "power"]].mean()
        return table.assign(rmse=table.rmse**0.5, n=groups.size()).reset_index()

    @property
    def precision(self) -> pd.DataFrame:
        """With raters: the RMS errors of the persons' scores and of the severities.

        `reliability` is the scores' squared correlation with the true traits.
        """
        rows = self._rows("scores", ["model", "score_rmse", "reliability"])
        table = rows.groupby("model", sort=False)[["score_rmse", "reliability"]].mean()
        severity = self.parameters.query("parameter == 'severity'")
        variance = (severity.rmse**2).groupby(severity.model).mean()
        return table.join(variance.rename("severity_rmse") ** 0.5).reset_index()

    @property
    def choices(self) -> pd.DataFrame:
        """Each criterion's mean on the elpd scale, and how often it `chose` each model."""
        rows = self._rows("criteria", ["criterion", "model", "elpd", "converged"])
        rows = rows[rows.groupby("replication").converged.transform("all").astype(bool)]
        rank = rows.groupby(["replication", "criterion"]).elpd.rank(ascending=False, method="first")
        groups = rows.assign(rank=rank, chose=rank == 1).groupby(["criterion", "model"], sort=False)
        return groups[["elpd", "rank", "chose"]].mean().assign(n=groups.size()).reset_index()

    @property
    def tests(self) -> pd.DataFrame:
        """For nested MML models, the share of likelihood-ratio tests that reject at 5%."""
        rows = self._rows("tests", ["null", "model", "p"])
        groups = rows.assign(power=rows.p < 0.05).groupby(["null", "model"])
        return groups.power.agg(power="mean", n="size").reset_index()

    @property
    def fits(self) -> pd.DataFrame:
        """Every fit's `status` ("converged", "not converged" or "failed") and `message`."""
        return self._rows("fits", ["model", "status", "message"])

    def __repr__(self) -> str:
        fits, groups = self.fits, self.parameters.groupby(["model", "parameter"], sort=False)
        kinds = groups[["bias", "rmse", "coverage"]].mean().dropna()
        tables = [
            pd.crosstab(fits.model, fits.status).reset_index(),
            kinds.reset_index(),
            self.precision,
            self.choices,
            self.tests,
        ]
        trouble = [
            f"Replication {row.replication}, {row.model}: {row.message}"
            for row in fits.query("status != 'converged'").head(10).itertuples()
        ]
        shown = [
            table.to_string(index=False, float_format="{:.3f}".format)
            for table in tables
            if len(table)
        ]
        return "\n\n".join([f"{len(self.records)} replications", *shown, *trouble])

    def _rows(self, key: str, columns: list[str]) -> pd.DataFrame:
        rows = [
            (i + 1, *row) for i, record in enumerate(self.records) for row in record.get(key, ())
        ]
        table = pd.DataFrame(rows, columns=["replication", *columns])
        return table.astype({"converged": bool}) if "converged" in columns else table
