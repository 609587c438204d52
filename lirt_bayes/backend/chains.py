"""Running nutpie on a compiled density.

nutpie's public interfaces either compile a PyMC model anew or call Python for each gradient. This
hands it an address through its private `_lib`, which `benchmarks/routes.py` times against them.
"""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import nutpie
from nutpie import _lib
from nutpie.sample import CompiledModel

from lirt_bayes.backend.compiled import Density
from lirt_bayes.backend.settings import Settings
from lirt_bayes.machine import Advance
from lirt_bayes.threads import cores

# In memory, nutpie reserves room for some ten vectors a draw, although it is told to store none.
# Beyond so many numbers that aborts a process whose address space is limited, as on a cluster.
_MOST_RESERVED = 1.2e7
_DOUBLES = ctypes.POINTER(ctypes.c_double)
_EXPAND = ctypes.CFUNCTYPE(
    ctypes.c_int64, ctypes.c_uint64, ctypes.c_uint64, _DOUBLES, _DOUBLES, ctypes.c_void_p
)
# nutpie's names for its statistics, and ArviZ's.
_STATISTICS = {
    "diverging": "diverging",
    "maxdepth_reached": "reached_max_treedepth",
    "depth": "tree_depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "energy": "energy",
    "logp": "lp",
    "mean_tree_accept": "acceptance_rate",
}


@dataclass(frozen=True)
class _Chain(CompiledModel):
    """One chain's model. Each draw goes to `on_draw`, and nutpie itself stores none."""

    density: Density
    on_draw: Callable[[np.ndarray], None]
    start: np.ndarray

    @property
    def n_dim(self) -> int:
        return self.density.size

    def _make_sampler(self, settings: Any, init_mean: Any, cores: int, *options: Any) -> Any:
        @_EXPAND
        def expand(size: int, stored: int, draw: Any, out: Any, unused: Any) -> int:
            self.on_draw(np.array(np.frombuffer(ctypes.string_at(draw, 8 * size))))
            out[0] = 0.0
            return 0

        address = ctypes.cast(expand, ctypes.c_void_p).value
        model = _lib.PyMcModel(
            _lib.LogpFunc(self.density.address, self.density.table.ctypes.data, self),
            _lib.ExpandFunc(self.n_dim, 1, address, 0, expand),
            _lib.PyVariable.new_variables(["nothing"], ["float64"], [()], {}, {}),
            self.n_dim,
            {},
            {},
            lambda seed: self.start,
            None,
        )
        return _lib.PySampler.from_pymc(settings, cores, model, *options)


def run_chains(
    density: Density,
    starts: Sequence[np.ndarray],
    recorders: Sequence[Callable[[np.ndarray], None]],
    settings: Settings,
    rng: np.random.Generator,
    advance: Advance,
) -> dict[str, np.ndarray]:
    """Give each recorder its chain's draws after warm-up, and return the sampler's statistics.

    An interrupt cancels all chains and is raised again, so partial chains are never returned.
    """
    if density.size * (settings.tune + settings.draws) < _MOST_RESERVED:
        traces = _run(density, starts, recorders, settings, rng, advance, None)
        batches = [trace.get_arrow_trace()[1][0] for trace in traces]
        return {
            name: np.array([batch.column(own).to_numpy()[settings.tune :] for batch in batches])
            for own, name in _STATISTICS.items()
        }
    import zarr

    with TemporaryDirectory() as folder:
        _run(density, starts, recorders, settings, rng, advance, Path(folder))
        stores = [Path(folder, str(chain), "sample_stats") for chain in range(len(recorders))]
        return {
            name: np.vstack([zarr.open_array(store / own, mode="r")[:] for store in stores])
            for own, name in _STATISTICS.items()
        }


def _run(
    density: Density,
    starts: Sequence[np.ndarray],
    recorders: Sequence[Callable[[np.ndarray], None]],
    settings: Settings,
    rng: np.random.Generator,
    advance: Advance,
    folder: Path | None,
) -> list[Any]:
    """Each chain's trace. With a `folder`, its statistics go there."""
    done, failures = [0] * len(recorders), []

    def launch(chain: int) -> Any:
        def on_draw(z: np.ndarray) -> None:
            done[chain] += 1
            try:
                if done[chain] > settings.tune:
                    recorders[chain](z)
            except Exception as error:  # ctypes would print this and carry on.
                failures.append(error)

        return nutpie.sample(
            _Chain({}, density, on_draw, starts[chain]),
            draws=settings.draws,
            tune=settings.tune,
            chains=1,
            cores=1,
            seed=int(rng.integers(2**31)),
            target_accept=settings.target_accept,
            maxdepth=settings.max_treedepth,
            progress_bar=False,
            blocking=False,
            return_raw_trace=True,
            zarr_store=nutpie.zarr_store.LocalStore(folder / str(chain), mkdir=True)
            if folder
            else None,
        )

    waiting, traces = list(range(len(done))), {}
    running: dict[int, Any] = {}
    try:
        while (waiting or running) and not failures:
            while waiting and len(running) < cores():
                chain = waiting.pop(0)
                running[chain] = launch(chain)
            for chain, sampler in list(running.items()):
                with suppress(TimeoutError):
                    traces[chain] = sampler.wait(timeout=0.05)
                    del running[chain]
            advance(sum(done) / len(done) / (settings.tune + settings.draws))
    finally:
        for sampler in running.values():
            sampler.cancel()
    if failures or set(done) != {settings.tune + settings.draws}:
        cause = failures[0] if failures else None
        raise RuntimeError("The sampler stopped before its chains were complete.") from cause
    return [traces[chain] for chain in sorted(traces)]
