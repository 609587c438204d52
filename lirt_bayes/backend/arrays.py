"""Arithmetic that takes NumPy arrays and PyTensor variables alike, so that an equation stands once.

Values lie on the last axis. NumPy arrays may have draws on the axes before it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from lirt_bayes.backend.deferred import pt

type Array = Any
# Vectors as compiled code takes them.
type Floats = np.ndarray
type Indices = np.ndarray


def is_numeric(*arrays: Array) -> bool:
    return all(isinstance(array, np.ndarray | np.generic | float | int) for array in arrays)


def _either(name: str, numeric: Callable[[np.ndarray], np.ndarray]) -> Callable[[Array], Array]:
    return lambda x: numeric(x) if is_numeric(x) else getattr(pt, name)(x)


exp, log, sqrt = _either("exp", np.exp), _either("log", np.log), _either("sqrt", np.sqrt)
expm1 = _either("expm1", np.expm1)
softplus = _either("softplus", lambda x: np.logaddexp(0, x))
sigmoid = _either("sigmoid", lambda x: np.exp(-np.logaddexp(0, -x)))


def total(x: Array) -> Array:
    """The sum, ready to broadcast against other values. It turns none or one value into one."""
    return x.sum(-1, keepdims=True)


def entry(x: Array, i: int) -> Array:
    """One value, likewise."""
    return x[..., i][..., None]


def joined(parts: Sequence[Array]) -> Array:
    """End to end. A part without draws is the same in all of them."""
    if not is_numeric(*parts):
        return pt.concatenate(parts, axis=-1)
    draws = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return np.concatenate([np.broadcast_to(p, (*draws, p.shape[-1])) for p in parts], axis=-1)


@dataclass(frozen=True, eq=False)
class Map:
    """x -> offset + matrix @ x, for a matrix given by its entries."""

    row: np.ndarray
    column: np.ndarray
    value: np.ndarray
    offset: np.ndarray

    @classmethod
    def of(cls, matrix: Any, offset: np.ndarray | float = 0.0) -> Self:
        if isinstance(matrix, np.ndarray):
            row, column = np.nonzero(matrix)
            value = matrix[row, column]
        else:
            # SciPy may later sort the matrix's own entries in place.
            entries = matrix.tocoo(copy=True)
            row, column, value = entries.row, entries.col, entries.data
        return cls(indices(row), indices(column), floats(value), np.zeros(matrix.shape[0]) + offset)

    @classmethod
    def choosing(cls, index: np.ndarray, otherwise: float = 0.0) -> Self:
        """x -> x[index], with a fixed value where the index is -1."""
        index = index.ravel()
        row = np.flatnonzero(index >= 0)
        offset = np.where(index < 0, float(otherwise), 0.0)
        return cls(indices(row), indices(index[row]), np.ones(len(row)), offset)

    def __call__(self, x: Array) -> Array:
        if not is_numeric(self.row):
            from lirt_bayes.backend.ops import Affine

            return Affine()(x, self.row, self.column, self.value, self.offset)
        if not is_numeric(x):
            if not len(self.row):
                return pt.as_tensor(self.offset)
            row, column = self.row.astype(int), self.column.astype(int)
            return pt.as_tensor(self.offset)[row].inc(self.value * x[column])
        if x.ndim == 1:
            terms = self.value * x[self.column]
            return self.offset + np.bincount(self.row, terms, len(self.offset))
        draws, used = x.shape[:-1], self._matrix.shape[1]
        found = self._matrix @ x[..., :used].reshape(np.prod(draws), used).T
        return np.add(found.T, self.offset, order="C").reshape(*draws, len(self.offset))

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        shape = len(self.offset), int(self.column.max()) + 1 if len(self.column) else 0
        return sparse.csr_array((self.value, (self.row, self.column)), shape)


def floats(values: Any) -> Floats:
    return np.ascontiguousarray(values, np.float64).ravel()


def indices(values: Any) -> Indices:
    """Unsigned, so that none is tested for being negative."""
    return np.ascontiguousarray(values, np.uint32).ravel()
