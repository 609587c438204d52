"""Running nutpie on a compiled density.

nutpie's public interfaces either compile a PyMC model anew or call Python for each gradient. This
hands it an address through its private `_lib`, which `benchmarks/routes.py` times against them.
"""

import ctypes
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np

from lirt_bayes.backend.compiled import Density
from lirt_bayes.backend.deferred import postponed
from lirt_bayes.backend.settings import Settings
from lirt_bayes.machine import Advance

with postponed("arviz"):
    import nutpie
    from nutpie import _lib
    from nutpie.sample import CompiledModel

# In memory, nutpie reserves room for so many vectors a draw, although it is told to store none.
_RESERVED = 12
# In radians of a standard normal's orbit. Longer steps mix no better, and diverge more often.
_LONGEST_STEP = 0.7
# A draw that moves so far is nearly independent of the last. Towards a half turn its mirror image
# comes instead, which tells little about spreads and tails.
_QUARTER_TURN, _BRIEF_DEPTHS = 1.3, (2, 3)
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
        # The coordinates make the posterior nearly standard normal. That part of the motion is
        # then followed exactly, and only the rest limits the step.
        own = settings.as_dict()["settings"] | {"trajectory_kind": "ExactNormal"}
        steps = own["adapt_options"]["step_size_settings"]["adapt_options"]
        steps["dual_average"]["max_step_size"] = _LONGEST_STEP
        settings.update_settings(own)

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


class Chains:
    """Chains that go as far as they are asked, up to `most` draws, and then wait.

    Each recorder is given its chain's draws after warm-up. Leaving the context cancels them.
    """

    def __init__(
        self,
        density: Density,
        starts: Sequence[np.ndarray],
        recorders: Sequence[Callable[[np.ndarray], None]],
        settings: Settings,
        most: int,
        rng: np.random.Generator,
    ) -> None:
        self._density, self._starts, self._recorders = density, starts, recorders
        self._settings, self._most, self._rng = settings, most, rng
        self._done, self._goal, self._is_over = [0] * len(starts), 0, False
        self._turn, self._held = threading.Condition(), ExitStack()
        self._failures: list[Exception] = []
        self._samplers: list[Any] = []
        self._folder: Path | None = None

    def __enter__(self) -> Self:
        size = self._density.size * (self._settings.tune + self._most)
        if not _can_reserve(size, _RESERVED * len(self._starts)):
            self._folder = Path(self._held.enter_context(TemporaryDirectory()))
        return self

    def __exit__(self, *error: object) -> None:
        with self._held:
            self._release()
            while self._samplers:
                self._samplers.pop().cancel()

    def run_to(self, draws: int, advance: Advance) -> None:
        with self._turn:
            self._goal = self._settings.tune + draws
            self._turn.notify_all()
        for chain in range(len(self._samplers), len(self._starts)):
            self._samplers.append(self._launch(chain))
        # A chain waits with the draw after its last, by when nutpie has stored all before it.
        while min(self._done) <= self._goal:
            with self._turn:
                self._turn.wait_for(lambda: min(self._done) > self._goal, timeout=0.1)
            if self._failures or (min(self._done) <= self._goal and self._has_ended()):
                cause = self._failures[0] if self._failures else None
                raise RuntimeError(
                    "The sampler stopped before its chains were complete."
                ) from cause
            advance(min(sum(self._done) / len(self._done) / self._goal, 1))

    def statistics(self) -> dict[str, np.ndarray]:
        """The sampler's, for the draws that were recorded. This ends the chains."""
        self._release()
        traces = []
        while self._samplers:
            traces.append(self._samplers.pop(0).abort())
        if self._folder is None:
            batches = [trace.get_arrow_trace()[1][0] for trace in traces]
            kept = slice(self._settings.tune, self._goal)
            return {
                name: np.array([batch.column(own).to_numpy()[kept] for batch in batches])
                for own, name in _STATISTICS.items()
            }
        import zarr

        stores = [self._folder / str(chain) / "sample_stats" for chain in range(len(traces))]
        count = self._goal - self._settings.tune
        return {
            name: np.vstack([zarr.open_array(store / own, mode="r")[:, :count] for store in stores])
            for own, name in _STATISTICS.items()
        }

    def _has_ended(self) -> bool:
        """Whether any chain has, which only a failure can make it. nutpie may raise that itself."""
        for sampler in self._samplers:
            with suppress(TimeoutError):
                sampler.wait(timeout=1e-3)
                return True
        return False

    def _release(self) -> None:
        with self._turn:
            self._is_over = True
            self._turn.notify_all()

    def _launch(self, chain: int) -> Any:
        settings, store = self._settings, None

        def on_draw(z: np.ndarray) -> None:
            with self._turn:
                self._done[chain] += 1
                if self._done[chain] > self._goal:
                    self._turn.notify_all()
                    self._turn.wait_for(lambda: self._is_over or self._done[chain] <= self._goal)
            try:
                if self._done[chain] > settings.tune and not self._is_over:
                    self._recorders[chain](z)
            except Exception as error:  # ctypes would print this and carry on.
                self._failures.append(error)

        if self._folder:
            store = nutpie.zarr_store.LocalStore(self._folder / str(chain), mkdir=True)
        return nutpie.sample(
            _Chain({}, self._density, on_draw, self._starts[chain]),
            draws=self._most + 1,
            tune=settings.tune,
            chains=1,
            cores=1,
            seed=int(self._rng.integers(2**31)),
            target_accept=settings.target_accept,
            maxdepth=settings.max_treedepth,
            progress_bar=False,
            blocking=False,
            return_raw_trace=True,
            zarr_store=store,
        )


def brief_depth(
    density: Density, starts: Sequence[np.ndarray], settings: Settings, rng: np.random.Generator
) -> int:
    """The least tree depth that moves a quarter turn, at the step that two pilot chains find.

    Short steps show a posterior far from normal, whose slow directions need whole trajectories.
    """
    pilot, starts = replace(settings, max_treedepth=_BRIEF_DEPTHS[-1]), starts[:2]
    with Chains(density, starts, [lambda z: None] * len(starts), pilot, 5, rng) as chains:
        chains.run_to(5, lambda share: None)
        step = chains.statistics()["step_size"].mean()
    enough = [depth for depth in _BRIEF_DEPTHS if step * 2 ** (depth - 1) >= _QUARTER_TURN]
    return min([*enough, settings.max_treedepth])


def _can_reserve(size: int, count: int) -> bool:
    """It costs nothing, but aborts nutpie where the address space is limited, as on a cluster."""
    try:
        _ = [np.empty(size) for _ in range(2 * count)]
    except MemoryError:
        return False
    return True
