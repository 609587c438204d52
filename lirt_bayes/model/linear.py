"""Sparse linear maps from free coordinates to constrained parameters."""

from collections.abc import Collection
from functools import cache

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

type Matrix = sparse.csr_array


def indicator(column: np.ndarray, width: int) -> Matrix:
    """A matrix whose row i picks `column[i]`, or nothing where that is -1."""
    rows = np.flatnonzero(column >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, column[rows])), (len(column), width))


def null_basis(constraints: np.ndarray) -> Matrix:
    """An orthonormal basis of the vectors x with `constraints @ x == 0`.

    Halves are solved apart, and only what they cannot satisfy alone is passed up. That leaves
    O(n log n) entries, where a dense basis for thousands of raters would have n squared.
    """
    count, size = constraints.shape
    rows: list[np.ndarray] = [np.zeros(0, int)]
    values: list[np.ndarray] = [np.zeros(0)]

    def unsatisfied(start: int, stop: int) -> np.ndarray:
        if stop - start <= 2 * count + 2:
            span = np.eye(stop - start)
        else:
            middle = (start + stop) // 2
            left, right = unsatisfied(start, middle), unsatisfied(middle, stop)
            span = np.zeros((stop - start, left.shape[1] + right.shape[1]))
            span[: len(left), : left.shape[1]], span[len(left) :, left.shape[1] :] = left, right
        _, singular, directions = np.linalg.svd(constraints[:, start:stop] @ span)
        rank, rotated = int((singular > 1e-9).sum()), span @ directions.T
        for vector in rotated.T[rank:]:
            rows.append(np.arange(start, stop))
            values.append(vector)
        return rotated[:, :rank]

    unsatisfied(0, size)
    starts = np.cumsum([len(part) for part in rows])
    entries = np.concatenate(values), np.concatenate(rows), starts
    return sparse.csc_array(entries, (size, len(rows) - 1)).tocsr()


@cache
def zero_sum(size: int) -> Matrix:
    return null_basis(np.ones((1, size)))


def balanced(group: np.ndarray, free: Collection[int] = ()) -> Matrix:
    """An orthonormal basis of values that sum to zero in each group, and are 0 where that is -1.

    The groups in `free` need not balance.
    """
    order = np.argsort(group, kind="stable")[np.count_nonzero(group < 0) :]
    blocks = [
        sparse.eye_array(size) if one in free else zero_sum(size)
        for one, size in zip(*np.unique(group[order], return_counts=True), strict=True)
    ]
    return sparse.csr_array(indicator(order, len(group)).T @ block_diagonal(blocks))


def averaging(group: np.ndarray, size: int) -> Matrix:
    """From values to the mean of each group."""
    members = indicator(group, size).T
    return sparse.csr_array(members / members.sum(1).clip(1)[:, None])


def block_diagonal(blocks: list[Matrix]) -> Matrix:
    return sparse.block_diag([sparse.csr_array((0, 0)), *blocks], format="csr")


def components(node: np.ndarray, link: np.ndarray) -> np.ndarray:
    """Numbers the groups of nodes that are joined, directly or by a chain, by sharing a link."""
    nodes = int(node.max()) + 1
    size = nodes + int(link.max()) + 1
    graph = sparse.coo_array((np.ones(len(node), bool), (node, nodes + link)), (size, size))
    return np.unique(connected_components(graph, directed=False)[1][:nodes], return_inverse=True)[1]


def independent(columns: np.ndarray) -> np.ndarray:
    """Marks the columns that those before them do not span."""
    length = np.linalg.norm(columns, axis=0)
    kept = length > 1e-9 * length.max(initial=0)
    reduced = np.linalg.qr(columns, mode="r")
    while (culprit := first_dependent(reduced[:, kept])) is not None:
        kept[np.flatnonzero(kept)[culprit]] = False
    return kept


def first_dependent(columns: np.ndarray) -> int | None:
    """The first column that the columns before it already span."""
    length = np.linalg.norm(columns, axis=0)
    triangle = np.linalg.qr(columns / np.where(length > 0, length, 1), mode="r")
    new = np.zeros(columns.shape[1])
    new[: len(triangle)] = np.abs(np.diag(triangle))
    return int(np.argmax(new < 1e-8)) if (new < 1e-8).any() else None


def nearest(matrix: Matrix, target: np.ndarray) -> np.ndarray:
    """Least squares, for a matrix with orthogonal columns. Targets lie on the last axis."""
    return (matrix.T @ target.T).T / matrix.power(2).sum(0)


def starts(sizes: np.ndarray) -> np.ndarray:
    """Where consecutive runs of these sizes start, followed by where the last one ends."""
    return np.append(0, np.cumsum(sizes)).astype(np.int64)


def distinct_sets(
    member: np.ndarray, size: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Numbers the distinct multisets among consecutive runs of `member` with the given sizes.

    Returns each run's number, where each distinct one starts in a list of their entries, and
    those entries as positions in `member`. Runs are compared by sums of random 64-bit codes.
    """
    codes = np.random.default_rng(0).integers(
        2**64, size=member.max(initial=0) + 1, dtype=np.uint64
    )
    bounds = starts(size)
    running = np.append(np.uint64(0), np.cumsum(codes[member]))
    _, example, number = np.unique(np.diff(running[bounds]), return_index=True, return_inverse=True)
    start = starts(size[example])
    entries = np.arange(start[-1]) + np.repeat(bounds[example] - start[:-1], size[example])
    return number, start, entries
