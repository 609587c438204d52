"""Calling a kernel from a compiled graph by its address.

numba would otherwise copy the kernel into every function on the way up and optimise it again
each time, which more than doubles the wait on a first run. It has no public way to call across
compiled units with arrays, so this uses its calling convention directly.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from importlib import import_module
from typing import Any, get_type_hints

import numpy as np
from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lirt_bayes.backend.arrays import Floats
from lirt_bayes.backend.jit import KERNEL_VERSION

_FLOATS, _INDICES = types.float64[::1], types.uint32[::1]


class Kernel:
    """A compiled log density that comes with its gradient.

    Its function's signature says what it takes: `Floats` are parameters, named tuples of arrays
    are data, and a last `bool` asks for the gradient. One field of the data is `weight`, by unit.
    It gives the weighted sum over units, each unit's own term or none of them, and the gradient
    by each parameter.
    """

    def __init__(self, function: Any) -> None:
        self.function, self._address = function, ctypes.c_void_p()
        self.path = f"{function.__module__}:{function.__name__}"
        self.symbol = f"lirt_{function.__name__}_{KERNEL_VERSION}"
        hints = get_type_hints(function.py_func)
        del hints["return"]
        self.parameters = [name for name, hint in hints.items() if hint is Floats]
        self.data = {name: hint for name, hint in hints.items() if hasattr(hint, "_fields")}
        self._flags = [True for hint in hints.values() if hint is bool]
        binding.add_symbol(self.symbol, ctypes.addressof(self._address))

    @cached_property
    def fields(self) -> list[str]:
        """Those of all the data, in order."""
        return [field for kind in self.data.values() for field in kind._fields]

    def flattened(self, **arguments: Any) -> list[Any]:
        """The parameters, and then each array of the data."""
        if set(arguments) != {*self.parameters, *self.data}:
            raise TypeError(f"{self.path} takes {[*self.parameters, *self.data]}.")
        data = [array for name in self.data for array in arguments[name]]
        return [*(arguments[name] for name in self.parameters), *data]

    def load(self) -> None:
        """Compile the kernel or fetch it from the cache, and publish its address."""
        self.function.compile(self._types)
        compiled = self.function.overloads[self._types]
        self._address.value = compiled.library.get_pointer_to_function(
            compiled.fndesc.llvm_func_name
        )

    def from_python(self, inputs: Sequence[np.ndarray]) -> tuple:
        """The results for `flattened` arguments."""
        # A copy, because numba would compile the kernel again for arrays that are read-only.
        rest = iter([np.array(array) for array in inputs])
        parameters = [next(rest) for _ in self.parameters]
        data = [kind(*(next(rest) for _ in kind._fields)) for kind in self.data.values()]
        value, *others = self.function(*parameters, *data, *self._flags)
        return np.asarray(value), *others

    def for_numba(self) -> Callable[..., tuple]:
        """The same with a first argument that can turn it off.

        It is written out as source, since numba cannot regroup *args into tuples.
        """
        names = iter(range(len(self.fields)))
        data = [[f"d{next(names)}" for _ in kind._fields] for kind in self.data.values()]
        arguments = [f"dense({name})" for name in self.parameters]
        arguments += [f"({', '.join(f'dense({name})' for name in own)},)" for own in data]
        zeros = ", ".join(f"np.zeros(len({name}))" for name in self.parameters)
        source = f"""
def flat(wanted, {", ".join([*self.parameters, *(name for own in data for name in own)])}):
    if wanted.item():
        result = call(({", ".join([*arguments, *map(str, self._flags)])}))
    else:
        result = (0.0, np.zeros(0), {zeros})
    return (np.asarray(result[0]),) + result[1:]
"""
        scope: dict[str, Any] = {"np": np, "dense": np.ascontiguousarray}
        exec(source, scope)
        scope["call"] = self._by_address()
        return scope["flat"]

    @cached_property
    def _types(self) -> tuple[Any, ...]:
        tuples = [
            types.BaseTuple.from_types(
                [_FLOATS if hint is Floats else _INDICES for hint in get_type_hints(kind).values()],
                kind,
            )
            for kind in self.data.values()
        ]
        return (*[_FLOATS] * len(self.parameters), *tuples, *[types.boolean] * len(self._flags))

    def _by_address(self) -> Any:
        takes = self._types
        gives = types.Tuple([types.float64, *[_FLOATS] * (1 + len(self.parameters))])

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            convention = context.call_conv
            pointer = convention.get_function_type(gives, takes).as_pointer()
            cell = cgutils.add_global_variable(builder.module, pointer, self.symbol)
            values = cgutils.unpack_tuple(builder, arguments[0])
            status, result = convention.call_function(
                builder, builder.load(cell), gives, takes, values
            )
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return result

        return intrinsic(lambda context, arguments: (gives(arguments), generate))


@cache
def kernel_of(function: Any) -> Kernel:
    """There is one for each function, since a symbol can have only one address."""
    return Kernel(function)


def kernel_at(path: str) -> Kernel:
    """By its `path`, which another process can be told."""
    module, _, name = path.partition(":")
    return kernel_of(getattr(import_module(module), name))
