"""PyMC and PyTensor, imported at their first use.

A fit whose graph is in the cache needs neither, and their import takes longer than many a fit.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from lirt_bayes.caches import allow_pytensor


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            # Debuggers and test runners probe every global for such names.
            raise AttributeError(name)
        allow_pytensor()
        return getattr(import_module(self._module), name)


@contextmanager
def postponed(module: str) -> Iterator[None]:
    """What is imported meanwhile gets this module only at its first use."""
    stand_in: Any = _Deferred(module)
    sys.modules.setdefault(module, stand_in)
    try:
        yield
    finally:
        if sys.modules[module] is stand_in:
            del sys.modules[module]


pm: Any = _Deferred("pymc")
pytensor: Any = _Deferred("pytensor")
pt: Any = _Deferred("pytensor.tensor")
