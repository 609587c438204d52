"""A graph's inputs: arrays in dataclasses and tuples, nested to any depth.

A compiled graph depends on the tree's `signature` alone, and reads the arrays when it runs. So one
graph serves all data and specifications that differ only in their arrays.
"""

from collections.abc import Callable, Iterator
from dataclasses import field, fields, is_dataclass, replace
from typing import Any

import numpy as np


def unseen(**options: Any) -> Any:
    """A field that is no part of the tree. The graph's arithmetic must not depend on it."""
    return field(metadata={"unseen": True}, **options)


def nodes(tree: Any) -> Iterator[Any]:
    """The tree and all that it holds, depth first."""
    yield tree
    for child in _children(tree):
        yield from nodes(child)


def arrays(tree: Any) -> list[np.ndarray]:
    return [node for node in nodes(tree) if isinstance(node, np.ndarray)]


def signature(tree: Any) -> str:
    if isinstance(tree, np.ndarray):
        return f"{tree.dtype.char}{tree.ndim}"
    if isinstance(tree, tuple) or is_dataclass(tree):
        return f"{type(tree).__name__}({','.join(map(signature, _children(tree)))})"
    return repr(tree)


def with_arrays(tree: Any, others: Iterator[Any]) -> Any:
    """The same tree with something else in the place of each of its arrays."""
    return substituted(tree, lambda node: next(others) if isinstance(node, np.ndarray) else None)


def substituted(tree: Any, other: Callable[[Any], Any]) -> Any:
    """The same tree, but for the nodes that `other` gives something for."""
    if (found := other(tree)) is not None:
        return found
    children = [substituted(child, other) for child in _children(tree)]
    if isinstance(tree, tuple):
        return getattr(tree, "_make", tuple)(children)
    if children:
        return replace(tree, **dict(zip(_seen(tree), children, strict=True)))
    return tree


def _children(tree: Any) -> Any:
    return tree if isinstance(tree, tuple) else [getattr(tree, name) for name in _seen(tree)]


def _seen(tree: Any) -> list[str]:
    return (
        [f.name for f in fields(tree) if "unseen" not in f.metadata] if is_dataclass(tree) else []
    )
