"""Whether persons who share a value of a kept column are more alike than the model takes them."""

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from lirt_bayes.analysis.checking.residuals import FALSE_ALARMS, Residuals
from lirt_bayes.model.design import Design

COLUMNS = ["column", "of", "n_clusters", "icc", "design_effect", "nested", "p"]
LEAST_ICC = 0.02


def clusters(design: Design, found: Residuals) -> pd.DataFrame:
    """Analyses of variance of each person's level and change, beyond the model's own terms."""
    data, apart = design.data, np.where(design.data.seen, found.from_mean.mean(0), np.nan)
    features = {"level": pd.DataFrame(apart).mean(axis=1).to_numpy()}
    if data.n_times > 1:
        features["change"] = pd.DataFrame(apart[:, 1:]).mean(axis=1).to_numpy() - apart[:, 0]
    terms, group, rows = design.means.coding.columns(data).mean(1), design.means.group, []
    for name, values in data.covariates.items():
        for feature, y in features.items():
            used = values.notna().to_numpy() & ~np.isnan(y)
            cluster, levels = pd.factorize(values[used])
            if not 2 <= len(levels) <= used.sum() / 2:
                continue
            before, rank = _unexplained(y[used], terms[used], 0 * cluster)
            after, larger_rank = _unexplained(y[used], terms[used], cluster)
            between, within = larger_rank - rank, used.sum() - larger_rank
            if between < 1 or within < 10 or not after > 0:
                continue
            ratio, size = (before - after) / between / (after / within), used.sum() / len(levels)
            icc = max((ratio - 1) / (ratio - 1 + size), 0)
            nested = group.any() and pd.Series(group[used]).groupby(cluster).nunique().max() == 1
            effect, p = 1 + (size - 1) * icc, fdtrc(between, within, ratio)
            rows.append((name, feature, len(levels), icc, effect, bool(nested), p))
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"icc": float, "p": float})
    table["flagged"] = (table.p < FALSE_ALARMS / max(len(table), 1)) & (table.icc > LEAST_ICC)
    return table.sort_values("icc", ascending=False, ignore_index=True)


def _unexplained(y: np.ndarray, terms: np.ndarray, cluster: np.ndarray) -> tuple[float, int]:
    """The residual sum of squares given the terms and a mean for each cluster, and their rank."""
    table = pd.DataFrame(np.column_stack([y, terms / np.abs(terms).max(0).clip(1e-300)]))
    centred = (table - table.groupby(cluster).transform("mean")).to_numpy()
    directions, singular, _ = np.linalg.svd(centred[:, 1:], full_matrices=False)
    explained = centred[:, 0] @ directions[:, singular > 1e-8]
    return float(centred[:, 0] @ centred[:, 0] - explained @ explained), len(
        explained
    ) + cluster.max() + 1
