"""Arithmetic that is written once in Python, and then run for many lanes with its gradient.

The sparse algebra of a person's latent variables differs with the design. Compiling it for each
design would take longer than the fit, and one general routine would spend its time on indices. So
it is recorded as steps, which `tape_compiled` takes for many persons at once.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from lirt_bayes.backend.arrays import floats, indices
from lirt_bayes.backend.tape_compiled import ADD, LOG, READ, RSQRT, SET, Program

# Enough to hide the cost of choosing a step, and few enough for a batch to stay in the cache.
LANES = 64
# The memory must start with these two numbers.
ZERO, ONE = 0, 1

type Product = tuple[float, int, int]


class Value:
    """A sum of products. It takes a slot, and steps, only once something needs it."""

    def __init__(self, tape: Tape, products: Sequence[Product], slot: int | None = None) -> None:
        self._tape, self._products, self._slot = tape, products, slot

    @property
    def slot(self) -> int:
        if self._slot is None:
            self._slot = self._tape.empty().slot
            for i, (factor, a, b) in enumerate(self._products):
                self._tape.record(ADD if i else SET, self._slot, a, b, factor)
        return self._slot

    def __add__(self, other: Value | float) -> Value:
        if not isinstance(other, Value):
            return self + other * self._tape.one if other else self
        return Value(self._tape, [*self._terms, *other._terms])

    __radd__ = __add__

    def __mul__(self, other: Value | float) -> Value:
        if not isinstance(other, Value):
            return Value(self._tape, [(other * factor, a, b) for factor, a, b in self._terms])
        return Value(self._tape, [(1.0, self.slot, other.slot)])

    __rmul__ = __mul__

    def __sub__(self, other: Value | float) -> Value:
        return self + -1.0 * other

    def __rsub__(self, other: float) -> Value:
        return -1.0 * self + other

    def rsqrt(self) -> Value:
        return self._through(RSQRT)

    def log(self) -> Value:
        return self._through(LOG)

    def _through(self, function: int) -> Value:
        source, result = self.slot, self._tape.empty()
        self._tape.record(function, result.slot, source)
        return result

    @property
    def _terms(self) -> Sequence[Product]:
        return self._products if self._slot is None else [(1.0, self._slot, self._tape.one.slot)]


class Tape:
    """The steps for one lane. Those from `repeated` on may be taken again with other inputs."""

    def __init__(self) -> None:
        self.steps: list[tuple[int, int, int, int]] = []
        self.factors: list[float] = []
        self.reads: dict[tuple, Value] = {}
        self.slots = 0
        self.repeated: int | None = None
        self.one = self.read("one")

    def empty(self) -> Value:
        """A slot that holds 0 unless a step, or the caller, fills it."""
        self.slots += 1
        return Value(self, (), self.slots - 1)

    def read(self, *key: Hashable) -> Value:
        """A value from elsewhere in the memory. Each lane is later told where, by this key."""
        if key not in self.reads:
            self.reads[key] = self.empty()
            self.record(READ, self.reads[key].slot, len(self.reads) - 1)
        return self.reads[key]

    def record(self, kind: int, target: int, a: int, b: int = 0, factor: float = 1.0) -> None:
        self.steps.append((kind, target, a, b))
        self.factors.append(factor)

    def repeat_from_here(self) -> None:
        self.repeated = len(self.steps)


@dataclass(frozen=True)
class Lanes:
    """Where a tape's slots are for each of the lanes that it was given."""

    first: np.ndarray
    stride: np.ndarray

    def address(self, slot: np.ndarray | int, lane: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.first[lane] + slot * self.stride[lane]


class Assembler:
    """Joins tapes into a program. The first `reserved` places of the memory are the caller's."""

    def __init__(self, reserved: int) -> None:
        self._size, self._steps, self._addresses = reserved, 0, 0
        self._tapes: list[Tape] = []
        self._batches: list[tuple[int, ...]] = []
        self._tables: list[np.ndarray] = []

    def add(self, tape: Tape, count: int, source: Callable[..., np.ndarray | int]) -> Lanes:
        """For so many lanes. `source` takes the key of a read, and gives each lane's address."""
        table = np.full((len(tape.reads), count), ONE)
        for row, key in list(zip(table, tape.reads, strict=True))[1:]:
            row[:] = source(*key)
        start, stop = self._steps, self._steps + len(tape.steps)
        steps = start, stop if tape.repeated is None else start + tape.repeated, stop
        first, stride = np.empty((2, count), int)
        for lane in range(0, count, LANES):
            own, lanes = slice(lane, lane + LANES), min(LANES, count - lane)
            first[own], stride[own] = self._size + np.arange(lanes), lanes
            self._batches.append((*steps, lanes, self._size, self._addresses))
            self._tables.append(indices(table[:, own]))
            self._size += tape.slots * lanes
            self._addresses += len(table) * lanes
        self._tapes.append(tape)
        self._steps = stop
        return Lanes(first, stride)

    @property
    def size(self) -> int:
        return self._size

    def program(self) -> Program:
        return Program(
            step=indices(np.concatenate([tape.steps for tape in self._tapes])),
            factor=floats(np.concatenate([tape.factors for tape in self._tapes])),
            batch=indices(self._batches),
            address=np.concatenate(self._tables),
            size=indices(self._size),
        )
