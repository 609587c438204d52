"""The guide: a Gaussian that is close to the posterior of one person's latent variables.

Those are z: the standardised residuals and random coefficients of the trait, and the standardised
effects of the person's own terms. Their prior is Normal(0, Q^-1). A *node* is a location that some
responses share, L = mean + c @ z, and its likelihood is replaced by exp(pull * L - info * L^2 / 2).
The guide then has the precision A = Q + sum(info * c c'), and z is written as its mean plus
chol(A)^-T times *raw* variables, which are nearly standard normal whatever the parameters are.

The Jacobian is included, so the guide changes how fast an answer comes and never what it is.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

from lirt_bayes.backend.tape import Tape, Value

# ("residual", occasion), ("coefficient", power), or (term, occasion or -1, number).
type Latent = tuple
type Row = dict[Latent, Value]
# An occasion, and the number of the person's level in each term, or -1.
type Node = tuple[int, ...]


class TermShape(NamedTuple):
    lasts: bool
    in_trait: bool


class Shape(NamedTuple):
    """What all persons have in common.

    `times` counts each of the `traits` at each occasion. Their residuals are so many `chains`
    with correlated innovations: one for each trait, one in all, or none.
    """

    times: int
    traits: int
    chains: int
    lags: int
    coefficients: int
    terms: tuple[TermShape, ...]

    def latent(self, term: int, time: int, number: int) -> Latent:
        return term, -1 if self.terms[term].lasts else time // self.traits, number


@dataclass(frozen=True)
class PriorTape:
    """The slots of Q's entries, and that of half its log determinant."""

    tape: Tape
    precision: dict[tuple[Latent, Latent], int]
    log_root: int


@dataclass(frozen=True)
class PersonTape:
    """The slots that a kernel fills and reads. `raw` is in the order that z is placed."""

    tape: Tape
    pull: list[int]
    info: list[int]
    raw: dict[Latent, int]
    location: list[int]
    trait: list[int]
    effect: dict[Latent, int]
    log_density: int


@lru_cache(8)
def prior_tape(shape: Shape) -> PriorTape:
    """For each group of persons with one covariance."""
    tape, entries = Tape(), defaultdict[tuple[Latent, Latent], Any](float)
    rows = _residual_rows(tape, shape)
    rows += _innovations(tape, "coefficient", range(shape.coefficients), shape.coefficients)
    for row in rows:
        for i, j in combinations_with_replacement(sorted(row), 2):
            entries[i, j] += row[i] * row[j]
    log_root = sum(row[max(row)].log() for row in rows)
    assert isinstance(log_root, Value)
    return PriorTape(tape, {key: value.slot for key, value in entries.items()}, log_root.slot)


def _residual_rows(tape: Tape, shape: Shape) -> list[Row]:
    """Each chain's innovations, less what those of the chains before it predict."""
    chains = range(shape.chains)
    each = [
        _innovations(tape, "residual", range(shape.times)[k :: len(chains)], shape.lags)
        for k in chains
    ]
    across = _innovations(tape, "innovation", chains, len(chains))
    return [
        {key: weight * own for (_, k), weight in mix.items() for key, own in rows[k].items()}
        for rows in zip(*each, strict=True)
        for mix in across
    ]


def _innovations(tape: Tape, name: str, positions: range, lags: int) -> list[Row]:
    """What is new at each position, as weights of the positions so far, by Levinson's recursion."""
    rows: list[Row] = []
    backward: list[Row] = []
    for earlier, t in enumerate(positions):
        forward: Row = {(name, t): tape.one}
        updated = [forward]
        for k in range(min(earlier, lags)):
            partial = tape.read("partial", name, t, k)
            scale = (1 - partial * partial).rsqrt()
            updated.append(_less(backward[k], forward, partial, scale))
            forward = _less(forward, backward[k], partial, scale)
        rows.append(forward)
        backward = updated
    return rows


def _less(row: Row, other: Row, share: Value, scale: Value) -> Row:
    left: dict[Latent, Any] = dict(row)
    for key, weight in other.items():
        left[key] = left.get(key, 0.0) - share * weight
    return {key: weight * scale for key, weight in left.items()}


@lru_cache(64)
def person_tape(shape: Shape, nodes: tuple[Node, ...]) -> PersonTape:
    """For persons who have some or all of these nodes. One that a person lacks has no info."""
    tape = Tape()
    prior = {key: tape.read("precision", key) for key in prior_tape(shape).precision}
    means = [tape.read("mean", t) for t in range(shape.times)]
    trait_rows = [_trait_row(tape, shape, t) for t in range(shape.times)]
    term_rows = [_term_row(tape, shape, node) for node in nodes]
    term_sd = {latent: sd for row in term_rows for latent, sd in row.items()}
    pull, info = ([tape.empty() for _ in nodes] for _ in range(2))

    precision: dict[Latent, dict[Latent, Any]] = defaultdict(dict)
    for (i, j), value in (prior | {(k, k): tape.one for k in term_sd}).items():
        precision[i][j] = precision[j][i] = value
    linear = defaultdict[Latent, Any](float)
    for (t, *_), terms, own_pull, own_info in zip(nodes, term_rows, pull, info, strict=True):
        row, excess = trait_rows[t] | terms, own_pull - own_info * means[t]
        weighted = {i: own_info * c for i, c in row.items()}
        for i, j in combinations_with_replacement(row, 2):
            precision[i][j] = precision[j][i] = precision[i].get(j, 0.0) + weighted[i] * row[j]
        for i, c in row.items():
            linear[i] += excess * c
    columns = _factorised(precision, linear)
    log_root = sum((column.root.log() for column in columns.values()), tape.read("log_root"))
    _ = log_root.slot

    tape.repeat_from_here()
    raw, z = {}, dict[Latent, Value]()
    for j, (root, below, shift) in reversed(columns.items()):
        raw[j] = tape.empty()
        z[j] = (shift + raw[j] - sum(below[i] * z[i] for i in below)) * root
    traits = [mean + _dot(row, z) for mean, row in zip(means, trait_rows, strict=True)]
    effects = {k: sd * z[k] for k, sd in term_sd.items()}
    trait_slots = [trait.slot for trait in traits]
    locations = [
        traits[t] + sum(effects[k] for k in terms)
        for (t, *_), terms in zip(nodes, term_rows, strict=True)
    ]
    location_slots = [location.slot for location in locations]
    square: Any = sum(q * (z[i] * z[j]) * (1.0 if i == j else 2.0) for (i, j), q in prior.items())
    square += sum(z[k] * z[k] for k in term_sd)
    for k in (k for k in term_sd if shape.terms[k[0]].in_trait):
        for t in (t for t in range(shape.times) if k[1] in (-1, t // shape.traits)):
            traits[t] += effects[k]
            trait_slots[t] = traits[t].slot
    return PersonTape(
        tape,
        pull=[value.slot for value in pull],
        info=[value.slot for value in info],
        raw={j: value.slot for j, value in raw.items()},
        location=location_slots,
        trait=trait_slots,
        # Only the last term can be the raters' deviation, which is all that is asked for.
        effect={k: value.slot for k, value in effects.items() if k[0] == len(shape.terms) - 1},
        log_density=(log_root - 0.5 * square).slot,
    )


def _trait_row(tape: Tape, shape: Shape, t: int) -> Row:
    """theta_t - mean_t = sd_t * residual_t + sum_q t^q * sd_q * coefficient_q"""
    residual: Row = {("residual", t): tape.read("sd", t)} if shape.chains else {}
    return residual | {
        ("coefficient", q): tape.read("loading", t, q) * tape.read("random_sd", q)
        for q in range(shape.coefficients)
    }


def _term_row(tape: Tape, shape: Shape, node: Node) -> Row:
    time, *numbers = node
    latents = (shape.latent(k, time, number) for k, number in enumerate(numbers) if number >= 0)
    return {latent: tape.read("term_sd", latent) for latent in latents}


def _dot(row: Row, z: Row) -> Any:
    return sum(weight * z[latent] for latent, weight in row.items())


class _Column(NamedTuple):
    """Of A's Cholesky factor: one over its diagonal entry, those below it, and its solution."""

    root: Value
    below: Row
    shift: Value


def _factorised(
    precision: dict[Latent, dict[Latent, Any]], linear: dict[Latent, Any]
) -> dict[Latent, _Column]:
    """Integrates out the variable with the fewest neighbours first, which keeps the rest sparse."""
    columns = {}
    while precision:
        j = min(reversed(precision), key=lambda i: len(precision[i]))
        row = precision.pop(j)
        root = row.pop(j).rsqrt()
        below, shift = {i: value * root for i, value in row.items()}, linear[j] * root
        for i, k in combinations_with_replacement(below, 2):
            precision[i][k] = precision[k][i] = precision[i].get(k, 0.0) - below[i] * below[k]
        for i in below:
            del precision[i][j]
            linear[i] -= below[i] * shift
        columns[j] = _Column(root, below, shift)
    return columns
