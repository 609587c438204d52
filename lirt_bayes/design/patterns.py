"""Responses grouped by what they have in common, as the kernels take them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.design.design import Design
from lirt_bayes.design.items import starts

# Small enough for a bundle's rows to stay in the processor's cache.
LARGEST_BUNDLE = 128
# Table points to a node with covariates: enough that interpolation errs less than quadrature.
SUBDIVISIONS = 3


@dataclass(frozen=True)
class Grouped:
    """The index arrays of `likelihood.marginal.Patterns`, and what they mean for the design."""

    arrays: dict[str, np.ndarray]
    of_person: np.ndarray
    cell_stratum: np.ndarray
    cell_time: np.ndarray
    cell_condition: np.ndarray


def distinct_sets(
    member: np.ndarray, size: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Numbers the distinct multisets among consecutive runs of `member` with the given sizes.

    Returns each run's number, where each distinct one starts in a list of their entries, and
    those entries as positions in `member`. Runs are compared by sums of random 64-bit codes.
    """
    codes = np.random.default_rng(0).integers(2**64, size=member.max() + 1, dtype=np.uint64)
    bounds = starts(size)
    running = np.append(np.uint64(0), np.cumsum(codes[member]))
    _, example, number = np.unique(np.diff(running[bounds]), return_index=True, return_inverse=True)
    start = starts(size[example])
    entries = np.arange(start[-1]) + np.repeat(bounds[example] - start[:-1], size[example])
    return number, start, entries


def group_patterns(design: Design) -> Grouped:
    data, means, version = design.data, design.means, design.items.versions.of_response
    lead = data.rating_start
    stratum = means.stratum[means.population[data.person[lead]]]
    cell, example = distinct_rows(stratum, data.time[lead], design.raters.condition)
    curve, instance = distinct_rows(version, cell[data.rating])
    curve_answer = starts(design.items.max_score[version[instance]] + 1)
    answer = curve_answer[curve] + data.score

    per_visit = np.bincount(data.visit, minlength=data.seen.size)
    row, row_start, in_rows = distinct_sets(answer, per_visit)
    row_form, form_start, in_forms = distinct_sets(curve[in_rows], np.diff(row_start))

    rows = row.reshape(data.seen.shape)
    depth = np.maximum((data.seen * np.arange(1, data.n_times + 1)).max(1), 1)
    before_last = np.where(np.arange(data.n_times) < depth[:, None] - 1, rows, 0)
    kin = distinct_rows(depth, means.population, *before_last.T)[0]
    pattern, person = distinct_rows(kin, rows[np.arange(len(rows)), depth - 1])
    place_in_kin = np.arange(len(person)) - np.searchsorted(kin[person], kin[person])
    eldest = np.flatnonzero(place_in_kin % LARGEST_BUNDLE == 0)
    arrays = {
        "curve_version": version[instance],
        "curve_cell": cell[data.rating[instance]],
        "curve_answer": curve_answer,
        "form_start": form_start,
        "form_curve": curve[in_rows[in_forms]],
        "row_start": row_start,
        "row_answer": answer[in_rows],
        "row_form": row_form,
        "pattern_row": rows[person],
        "pattern_count": np.bincount(pattern).astype(float),
        "bundle_start": np.append(eldest, len(person)),
        "bundle_depth": depth[person[eldest]],
        "bundle_population": means.population[person[eldest]],
        "subdivisions": np.array(
            [SUBDIVISIONS if len(means.basis) > means.stratum.max() + 1 else 1]
        ),
    }
    cells = stratum[example], data.time[lead[example]], design.raters.condition[example]
    return Grouped(arrays, pattern, *cells)


def some_bundles(arrays: dict[str, np.ndarray], most: int) -> list[dict[str, np.ndarray]]:
    """The bundle arrays, cut into runs of about `most` patterns."""
    start = arrays["bundle_start"]
    cuts = np.unique(np.searchsorted(start, [*range(0, start[-1], most), start[-1]]))
    return [
        {"bundle_start": start[a : b + 1]}
        | {name: arrays[name][a:b] for name in ("bundle_depth", "bundle_population")}
        for a, b in pairwise(cuts)
    ]


def response_order(design: Design) -> np.ndarray:
    """The responses by version and score, as `likelihood.ratings` takes them."""
    items = design.items
    answer = starts(items.max_score + 1)[items.versions.of_response] + design.data.score
    return np.argsort(answer.astype(np.min_scalar_type(answer.max())), kind="stable")


def rating_arrays(design: Design) -> dict[str, np.ndarray]:
    data = design.data
    return {
        "population": design.means.population,
        "kind": design.covariance.kind,
        "rating_visit": data.rating_visit,
        "rating_condition": design.raters.condition,
        "answer_start": starts(design.items.counts),
        "response_rating": data.rating[response_order(design)],
    }


def guide_arrays(design: Design, anchor: np.ndarray, width: float) -> dict[str, np.ndarray]:
    """Probes `width` to each side of each rating's anchor, rounded so that ratings share them."""
    data, version = design.data, design.items.versions.of_response
    spacing = width / 3
    rounded = np.rint(anchor / spacing).astype(np.int64)[data.rating]
    probe, example = distinct_rows(version, rounded - rounded.min())
    member = probe * (data.max_score.max() + 1) + data.score
    site, site_start, entries = distinct_sets(member, np.bincount(data.rating))
    return {
        "rating_site": site,
        "site_start": site_start,
        "site_probe": probe[entries],
        "site_score": data.score[entries].astype(float),
        "probe_start": starts(np.bincount(version[example], minlength=len(design.items.max_score))),
        "probe": rounded[example, None] * spacing + np.array([-width, 0, width]),
    }
