"""Responses grouped by what they have in common, as the grid's kernel takes them."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from lirt_bayes.backend.arrays import Map, floats, indices
from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.machine import keep_freed_memory
from lirt_bayes.model.design import Design
from lirt_bayes.model.linear import distinct_sets, starts
from lirt_bayes.routes.grid.graph import OnPatterns
from lirt_bayes.routes.grid.kernel.layout import Patterns

# Small enough for a bundle's rows to stay in the processor's cache.
LARGEST_BUNDLE = 128
# Table points to a node with covariates: enough that interpolation errs less than quadrature.
SUBDIVISIONS = 3


def group_patterns(design: Design, grid: np.ndarray) -> OnPatterns:
    keep_freed_memory()
    data, means, version = design.data, design.means, design.bank.of_response
    items, parts, lead = design.bank, design.parts, design.parts.first
    stratum = means.stratum[means.population[data.person[lead]]]
    # Two traits at one occasion are a chain of two, as one trait at two occasions is.
    time, (persons, length) = design.trait.position[lead], design.trait.shape
    cell, example = distinct_rows(stratum, time, parts.condition)
    curve, instance = distinct_rows(items.curve, cell[parts.of_response])
    graded = items.is_ordered[version[instance]]
    curve_answer = starts(np.where(graded, 1, items.max_score[version[instance]] + 1))
    answer = curve_answer[curve] + items.statistic

    per_visit = np.bincount(parts.place[parts.of_response], minlength=persons * length)
    if design.trait.count > 1:
        order = np.argsort(parts.place[parts.of_response], kind="stable")
        answer, curve = answer[order], curve[order]
    row, row_start, in_rows = distinct_sets(answer, per_visit)
    is_more = graded[curve[in_rows]]
    more, more_start = curve[in_rows[is_more]], starts(is_more)[row_start]
    in_rows, row_start = in_rows[~is_more], row_start - more_start
    row_form, form_start, in_forms = distinct_sets(curve[in_rows], np.diff(row_start))

    rows, seen = row.reshape(persons, length), per_visit.reshape(persons, length) > 0
    depth = np.maximum((seen * np.arange(1, length + 1)).max(1), 1)
    before_last = np.where(np.arange(length) < depth[:, None] - 1, rows, 0)
    stem = distinct_rows(depth, means.population, *before_last.T)[0]
    pattern, person = distinct_rows(stem, rows[np.arange(len(rows)), depth - 1])
    place_on_stem = np.arange(len(person)) - np.searchsorted(stem[person], stem[person])
    leading = np.flatnonzero(place_on_stem % LARGEST_BUNDLE == 0)
    patterns = Patterns(
        grid=grid,
        kind=indices(items.kind),
        threshold_start=indices(items.threshold_start),
        curve_version=indices(version[instance]),
        curve_score=indices(data.score[instance] * graded),
        curve_cell=indices(cell[parts.of_response[instance]]),
        curve_answer=indices(curve_answer),
        form_start=indices(np.append(form_start, form_start[-1] + 1 + np.arange(graded.sum()))),
        form_curve=indices(np.append(curve[in_rows[in_forms]], np.flatnonzero(graded))),
        row_start=indices(row_start),
        row_answer=indices(answer[in_rows]),
        row_form=indices(row_form),
        more_start=indices(more_start),
        more_form=indices(len(form_start) - 1 + starts(graded)[more]),
        pattern_row=indices(rows[person]),
        weight=floats(np.bincount(pattern)),
        floor_code=indices(design.floor.code[person]),
        bundle_start=indices(np.append(leading, len(person))),
        bundle_depth=indices(depth[person[leading]]),
        bundle_population=indices(means.population[person[leading]]),
        subdivisions=indices(SUBDIVISIONS if len(means.basis) > means.stratum.max() + 1 else 1),
    )

    times, cell_time, cell_person = (
        np.arange(length),
        time[example],
        data.person[lead[example]],
    )
    group, sizes = design.covariance.group, np.bincount(means.population)
    shares = sizes / np.bincount(means.stratum, sizes)[means.stratum]
    by_stratum = means.stratum[:, None] * len(times) + times
    average = sparse.coo_array(
        (shares.repeat(len(times)), (by_stratum.ravel(), np.arange(by_stratum.size)))
    )
    return OnPatterns(
        patterns=patterns,
        stratum_mean=Map.of(average),
        cell_mean=Map.choosing(stratum[example] * len(times) + cell_time),
        cell_offset=Map.choosing(parts.condition[example]),
        cell_sd=Map.choosing(group[cell_person] * len(times) + cell_time),
        population_mean=Map.choosing(by_stratum),
        population_sd=Map.choosing(group[means.member, None] * len(times) + times),
        # The groups share their correlations, so the first one's stand for all.
        lag_one=Map.choosing(times[1:] if design.covariance.lags else np.full(len(times) - 1, -1)),
        of_person=pattern,
    )


def some_bundles(patterns: Patterns, most: int) -> list[Patterns]:
    """The bundles, cut into runs of about `most` patterns."""
    start = patterns.bundle_start
    cuts = np.unique(np.searchsorted(start, [*range(0, start[-1], most), start[-1]]))
    return [
        patterns._replace(
            bundle_start=start[a : b + 1],
            bundle_depth=patterns.bundle_depth[a:b],
            bundle_population=patterns.bundle_population[a:b],
        )
        for a, b in pairwise(cuts)
    ]
