"""How responses are laid out for an item type's compiled routines."""

from typing import NamedTuple

from lirt_bayes.backend.arrays import Floats, Indices

# A part's likelihood is close to exp(PULL * L - INFO * L^2 / 2) near its anchor.
PULL, INFO = range(2)
# The item types, as kernels know them.
GPCM, LOGIT, PROBIT = range(3)
# Locations that are worked on at a time.
LANES = 256


class Answers(NamedTuple):
    """The responses, sorted by version and score. `answer_start` has where each such run starts.

    `kind` is by version, and `answer_version` and `answer_score` are by curve.
    """

    kind: Indices
    threshold_start: Indices
    answer_version: Indices
    answer_score: Indices
    answer_start: Indices
    response_part: Indices


class Forms(NamedTuple):
    """Parts by their *form*, the GPCM versions that they answer. A *row* is a set of answers.

    `part` and `part_row` are by entry from `part_start`. `row_score` is by entry from `row_start`.
    """

    form_start: Indices
    form_version: Indices
    part_start: Indices
    part: Indices
    part_row: Indices
    row_start: Indices
    row_version: Indices
    row_score: Indices


class Probes(NamedTuple):
    """Places where each curve's likelihood is fitted: an anchor between two others, in threes.

    A *site* is a part's answers with their anchor, which many parts share. Places are in logits of
    a typical slope, whose log is `unit_weight` @ log slopes, and so stretch with the scale.
    """

    site_start: Indices
    site_probe: Indices
    site_score: Floats
    probe_start: Indices
    probe: Floats
    unit_weight: Floats
