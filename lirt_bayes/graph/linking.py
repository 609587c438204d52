"""Calling a kernel from a compiled graph by its address.

numba would otherwise copy the kernel into every function on the way up and optimise it again
each time, which more than doubles the wait on a first run.
"""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, get_type_hints

import numpy as np
from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lirt_bayes.likelihood.jit import KERNEL_VERSION, Floats
from lirt_bayes.likelihood.marginal import Patterns
from lirt_bayes.likelihood.marginal_gradient import marginal_log_likelihood
from lirt_bayes.likelihood.ratings import Ratings, Structure
from lirt_bayes.likelihood.ratings_gradient import joint_log_density

_FLOATS, _INDICES = types.float64[::1], types.uint32[::1]


@dataclass(frozen=True)
class Kernel:
    """A function of parameter vectors and `data` tuples that returns a density and its gradient.

    `spare` counts its last arguments, which a graph leaves empty.
    """

    function: Any
    n_parameters: int
    data: tuple[Any, ...]
    spare: int = 0
    address: ctypes.c_void_p = field(default_factory=ctypes.c_void_p)

    @property
    def symbol(self) -> str:
        return f"lirt_{self.function.__name__}_{KERNEL_VERSION}"

    @property
    def data_names(self) -> list[str]:
        return [name for kind in self.data for name in kind._fields]

    @property
    def argument_types(self) -> tuple[Any, ...]:
        tuples = [
            types.BaseTuple.from_types(
                [_FLOATS if hint is Floats else _INDICES for hint in get_type_hints(kind).values()],
                kind,
            )
            for kind in self.data
        ]
        return (*[_FLOATS] * self.n_parameters, *tuples, *[_FLOATS] * self.spare)

    def load(self) -> None:
        """Compile the kernel or fetch it from the cache, and publish its address."""
        self.function.compile(self.argument_types)
        compiled = self.function.overloads[self.argument_types]
        self.address.value = compiled.library.get_pointer_to_function(
            compiled.fndesc.llvm_func_name
        )

    def flat_function(self, compiled: bool) -> Callable[..., tuple]:
        """The kernel as a function of flat inputs, written out since numba cannot regroup *args."""
        parameters = [f"x{i}" for i in range(self.n_parameters)]
        arguments = [f"dense({name})" for name in parameters]
        arguments += [f"({', '.join(f'dense({n})' for n in kind._fields)})" for kind in self.data]
        arguments += ["np.zeros(0)"] * self.spare
        source = (
            f"def flat({', '.join(parameters + self.data_names)}):\n"
            f"    result = call(({', '.join(arguments)}))\n"
            f"    return (np.asarray(result[0]),) + result[1:]"
        )
        scope: dict[str, Any] = {"np": np, "dense": np.ascontiguousarray}
        exec(source, scope)
        scope["call"] = self._by_address() if compiled else self._from_python
        return scope["flat"]

    def _from_python(self, arguments: tuple) -> tuple:
        start, stop = self.n_parameters, self.n_parameters + len(self.data)
        data = (
            kind(*fields) for kind, fields in zip(self.data, arguments[start:stop], strict=True)
        )
        return self.function(*arguments[:start], *data, *arguments[stop:])

    def _by_address(self) -> Any:
        takes = self.argument_types
        gives = types.Tuple([types.float64, *[_FLOATS] * self.n_parameters])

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


KERNELS = {
    "integrated": Kernel(marginal_log_likelihood, 6, (Patterns,), spare=1),
    "sampled": Kernel(joint_log_density, 11, (Ratings, Structure)),
}
for _kernel in KERNELS.values():
    binding.add_symbol(_kernel.symbol, ctypes.addressof(_kernel.address))
