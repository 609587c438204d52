"""Running a `tape` program, forward for its values and backward for their gradient.

Every value has a place in one flat memory. A step does the same for all the lanes of a batch,
whose places are adjacent, so its loop vectorises however irregular the arithmetic is.
"""

from typing import NamedTuple

import numpy as np

from lirt_bayes.backend.arrays import Floats, Indices
from lirt_bayes.backend.jit import log, loop, span

# target += factor * a * b;  target = factor * a * b;  1 / sqrt(a);  log(a);  a value from elsewhere
ADD, SET, RSQRT, LOG, READ = range(5)
# A batch's row: its steps, where the repeated ones start, and its lanes, memory and addresses.
_START, _REPEATED, _STOP, _LANES, _MEMORY, _ADDRESSES, BATCH = range(7)


class Program(NamedTuple):
    """`step` has rows of kind, target, a and b. `size` holds that of the memory."""

    step: Indices
    factor: Floats
    batch: Indices
    address: Indices
    size: Indices


@loop
def run(program: Program, memory: np.ndarray, repeated: int) -> None:
    """With `repeated` 0 the steps that are taken once, and with 1 the others."""
    step = program.step
    for row in range(0, len(program.batch), BATCH):
        batch = program.batch[row : row + BATCH]
        lanes, base = np.uintp(batch[_LANES]), np.uintp(batch[_MEMORY])
        for i in range(np.int64(batch[_START + repeated]), np.int64(batch[_REPEATED + repeated])):
            kind, factor, target = step[4 * i], program.factor[i], base + lanes * step[4 * i + 1]
            a, b = base + lanes * step[4 * i + 2], base + lanes * step[4 * i + 3]
            if kind == ADD:
                for j in span(0, lanes):
                    memory[target + j] += factor * memory[a + j] * memory[b + j]
            elif kind == SET:
                for j in span(0, lanes):
                    memory[target + j] = factor * memory[a + j] * memory[b + j]
            elif kind == RSQRT:
                for j in span(0, lanes):
                    memory[target + j] = 1 / np.sqrt(memory[a + j])
            elif kind == LOG:
                for j in span(0, lanes):
                    memory[target + j] = log(memory[a + j])
            else:
                first = batch[_ADDRESSES] + lanes * step[4 * i + 2]
                for j in span(0, lanes):
                    memory[target + j] = memory[program.address[first + j]]


@loop
def run_back(program: Program, memory: np.ndarray, d_memory: np.ndarray, repeated: int) -> None:
    """Pass the gradient from each step's target to its sources, and clear it for another run."""
    step = program.step
    for row in range(len(program.batch) - BATCH, -1, -BATCH):
        batch = program.batch[row : row + BATCH]
        lanes, base = np.uintp(batch[_LANES]), np.uintp(batch[_MEMORY])
        start, stop = np.int64(batch[_START + repeated]), np.int64(batch[_REPEATED + repeated])
        for i in range(stop - 1, start - 1, -1):
            kind, factor, target = step[4 * i], program.factor[i], base + lanes * step[4 * i + 1]
            a, b = base + lanes * step[4 * i + 2], base + lanes * step[4 * i + 3]
            if kind <= SET:
                for j in span(0, lanes):
                    d_memory[a + j] += factor * d_memory[target + j] * memory[b + j]
                # The first slot holds 1, whose gradient is of no use.
                for j in span(0, lanes * (b != base)):
                    d_memory[b + j] += factor * d_memory[target + j] * memory[a + j]
            elif kind == RSQRT:
                for j in span(0, lanes):
                    d_memory[a + j] -= 0.5 * d_memory[target + j] * memory[target + j] ** 3
            elif kind == LOG:
                for j in span(0, lanes):
                    d_memory[a + j] += d_memory[target + j] / memory[a + j]
            elif target != base:
                first = batch[_ADDRESSES] + lanes * step[4 * i + 2]
                for j in span(0, lanes):
                    d_memory[program.address[first + j]] += d_memory[target + j]
            if repeated and kind != ADD:
                for j in span(0, lanes):
                    d_memory[target + j] = 0.0
