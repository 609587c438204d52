"""The trait's covariance over the occasions: SDs, partial correlations and random coefficients."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lirt_bayes.data.responses import Responses, distinct_rows
from lirt_bayes.design.labels import label_table
from lirt_bayes.design.linear import first_dependent
from lirt_bayes.design.means import Means
from lirt_bayes.design.spreads import spreads
from lirt_bayes.errors import InputError, listing
from lirt_bayes.spec.models import GMFML, GROWTH_TERMS, LongitudinalGPCM


@dataclass(frozen=True)
class Covariance:
    """Where each free parameter enters the covariance of each kind of person.

    `sd[kind, t]` indexes the free SDs, and is -1 where the SD is 1. `partial[kind, t, k]` indexes
    the partial correlation of occasions t and t - k - 1 given those between, and is -1 where that
    is 0; it is raised to the power `gap`. Random coefficients load on the occasions by `loading`,
    and each kind uses the covariance numbered `effect_set`.
    """

    kind: np.ndarray
    sd: np.ndarray
    sd_labels: pd.DataFrame
    partial: np.ndarray
    gap: np.ndarray
    partial_labels: pd.DataFrame
    loading: np.ndarray
    effect_set: np.ndarray
    effect_labels: pd.DataFrame
    effect_pair_labels: pd.DataFrame


def lagged_pairs(size: int, lags: int) -> list[tuple[int, int]]:
    """The (later, earlier) pairs at most `lags` apart, in the order of a partial array."""
    return [(t, t - k) for t in range(size) for k in range(1, min(t, lags) + 1)]


def pair_index(size: int, lags: int) -> np.ndarray:
    """Numbers `lagged_pairs` in an array of later position x lag, with -1 elsewhere."""
    index = np.full((size, lags), -1)
    for i, (later, earlier) in enumerate(lagged_pairs(size, lags)):
        index[later, later - earlier - 1] = i
    return index


def wave_covariance(spec: LongitudinalGPCM, data: Responses, fitted: Responses) -> Covariance:
    sds = spreads(spec, data, fitted, by_time=True, first_is_one=not spec.scale_is_known)
    kinds, times = sds.index.shape
    lags = min(times - 1, 1 if spec.correlation == "markov" else times)
    pairs = lagged_pairs(times, lags)
    partial = np.tile(pair_index(times, lags), (kinds, 1, 1))
    return Covariance(
        kind=sds.kind,
        sd=sds.index,
        sd_labels=sds.labels,
        partial=partial,
        gap=np.ones(partial.shape),
        partial_labels=label_table(
            time=(data.times[t] for t, _ in pairs), given=(data.times[t] for _, t in pairs)
        ),
        loading=np.zeros((kinds, times, 0)),
        effect_set=np.zeros(kinds, int),
        effect_labels=label_table(0),
        effect_pair_labels=label_table(0),
    )


def growth_covariance(spec: GMFML, data: Responses, fitted: Responses, means: Means) -> Covariance:
    order, times = spec.ar or 0, data.n_times
    terms = [term for term in GROWTH_TERMS if term in spec.random_effects]
    powers = [GROWTH_TERMS.index(term) for term in terms]
    groups = means.groups if spec.heteroskedastic else [None]
    sds = spreads(spec, data, fitted, by_time=bool(spec.sd_by_time), first_is_one=False)
    effect_set = means.group * spec.heteroskedastic
    if data.ages is None:
        kind, member = distinct_rows(sds.kind, effect_set)
        elapsed = np.tile(means.clock.elapsed[0], (len(member), 1)) / means.clock.unit
        gap = np.ones((len(member), times, order))
    else:
        kind = member = np.arange(data.n_persons)
        elapsed = means.clock.elapsed / means.clock.unit
        gap = np.diff(elapsed, prepend=elapsed[:, :1] - 1)[..., None].repeat(order, 2)
    lag = np.where(np.arange(order) < np.arange(times)[:, None], np.arange(order), -1)
    pairs = [f"{terms[b]}:{terms[a]}" for a, b in lagged_pairs(len(terms), len(terms))]
    return Covariance(
        kind=kind,
        sd=sds.index[sds.kind[member]],
        sd_labels=sds.labels,
        partial=np.tile(lag, (len(elapsed), 1, 1)),
        gap=gap,
        partial_labels=label_table(term=(f"lag{k + 1}" for k in range(order))),
        loading=elapsed[..., None] ** np.array(powers),
        effect_set=effect_set[member],
        effect_labels=label_table(
            group=(g for g in groups for _ in terms), term=terms * len(groups)
        ),
        effect_pair_labels=label_table(
            group=(g for g in groups for _ in pairs), term=pairs * len(groups)
        ),
    )


def require_seen_together(covariance: Covariance, data: Responses) -> None:
    """Each free correlation needs persons who bear on it."""
    together, lags = data.seen.T.astype(float) @ data.seen, covariance.partial.shape[2]
    for later, earlier in lagged_pairs(data.n_times, lags):
        if not together[later, earlier]:
            raise InputError(
                f"No person answered at both time {data.times[earlier]} and time "
                f"{data.times[later]}, so their correlation is unknown. Check that 'person' is the "
                "same at every occasion, or leave an occasion out with 'times'"
                + ('. Or use correlation = "markov".' if later - earlier > 1 else ".")
            )


def require_separable(spec: GMFML, data: Responses) -> None:
    """The covariances between occasions that some person shows must separate every term."""
    order, powers = spec.ar or 0, sorted({GROWTH_TERMS.index(term) for term in spec.random_effects})
    if max(powers, default=0) > (spec.growth or 0):
        raise InputError(
            f"'random_effects' ({listing(spec.random_effects)}) goes beyond growth = "
            f"{spec.growth}. Raise 'growth' or drop the term."
        )
    if data.ages is not None and order > 1:
        raise InputError("With each person's own times, residuals are AR(1) or white. Use ar = 1.")
    later, earlier = np.nonzero(np.tril(data.seen.T.astype(float) @ data.seen))
    lag = later - earlier
    # Derivatives of those covariances by each parameter, at an arbitrary autocorrelation.
    effects = [
        later**a * earlier**b + later**b * earlier**a for a in powers for b in powers if a <= b
    ]
    residual = [(lag == 0) * 1.0] if order == 0 else [lag**k * 0.6**lag for k in range(order + 1)]
    if spec.sd_by_time:
        residual += [
            residual[0] * ((later == t) * 1 + (earlier == t)) for t in np.unique(later)[1:]
        ]
    if first_dependent(np.array(residual + effects, float).T) is not None:
        extra = f" with random {listing(spec.random_effects)}" if powers else ""
        extra += " and 'sd_by_time'" * bool(spec.sd_by_time)
        raise InputError(
            f"The {data.n_times} occasion(s), as persons attended them, cannot identify ar = "
            f"{order}{extra}. Lower 'ar'{' or drop a random effect' if powers else ''}."
        )
