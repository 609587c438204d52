"""Which parts are worth a table of their form, and which are answered response by response."""

import numpy as np

from lirt_bayes.backend.arrays import indices
from lirt_bayes.items.inputs_compiled import Answers, Forms
from lirt_bayes.model.design import Design
from lirt_bayes.model.linear import distinct_sets, starts
from lirt_bayes.routes.guided.layout import answers_at

# About twice the points in the table of binary items. Longer scales need more.
LEAST_PARTS = 200


def split_by_form(design: Design) -> tuple[Forms, Answers]:
    """The forms that many parts share, and the responses of all other parts."""
    bank, of_response = design.bank, design.parts.of_response
    order = np.argsort(of_response, kind="stable")
    version, score, size = bank.of_response[order], bank.data.score[order], np.bincount(of_response)
    form, form_start, entries = distinct_sets(version, size)
    members = version[entries]
    longest = np.maximum.reduceat(bank.max_score[members], form_start[:-1])
    graded = np.logical_or.reduceat(bank.is_ordered[members], form_start[:-1])
    count, items = np.bincount(form), np.diff(form_start)
    kept = (count >= LEAST_PARTS * np.sqrt(longest)) & (items > 1) & ~graded
    is_read = kept[form]
    own = is_read.repeat(size)
    answer = version[own] * (bank.max_score.max() + 1) + score[own]
    row, row_start, in_rows = distinct_sets(answer, size[is_read])
    by_form = np.argsort(form[is_read], kind="stable")
    forms = Forms(
        form_start=indices(starts(items[kept])),
        form_version=indices(members[kept.repeat(items)]),
        part_start=indices(starts(count[kept])),
        part=indices(np.flatnonzero(is_read)[by_form]),
        part_row=indices(row[by_form]),
        row_start=indices(row_start),
        row_version=indices(version[own][in_rows]),
        row_score=indices(score[own][in_rows]),
    )
    others = np.flatnonzero(~is_read[of_response])
    return forms, answers_at(bank, of_response[others], others)
