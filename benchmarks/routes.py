"""Other ways to sample the same models, which show what the default one gains.

python benchmarks/routes.py [interfaces] [plain]
"""

import warnings

import numpy as np
from common import DATA, ROOT, sections, timed

import lirt_bayes as lb
from lirt_bayes.backend.chains import Chains
from lirt_bayes.backend.settings import Settings
from lirt_bayes.machine import single_blas_thread
from lirt_bayes.model.design import make_design
from lirt_bayes.routes.choice import for_sampling


def by_address(density, starts, settings, rng):
    with Chains(density, starts, [len, len], settings, settings.draws, rng) as chains:
        chains.run_to(settings.draws, bool)
        return chains.statistics()


def studies():
    for name, file in (("longitudinal", "cosdata"), ("M1", "m1_simulated")):
        model = lb.read_model(ROOT / f"models/{name}.toml")
        yield name, model.spec, model.read(DATA / f"{file}.csv")


def interfaces():
    """The same tuned density, handed to nutpie by address and as a Python function."""
    from nutpie import sample
    from nutpie.compiled_pyfunc import from_pyfunc

    for name, spec, data in studies():
        route = for_sampling(make_design(spec, data), None).tuned()
        density, settings = route.density(coordinates=route.coordinates), Settings(0.8, draws=1000)
        starts, rng = np.zeros((2, density.size)), np.random.default_rng(1)
        public = from_pyfunc(
            density.size,
            lambda density=density: density,
            lambda *seeds: lambda z: {"z": np.array(z)},
            [np.dtype(float)],
            [(density.size,)],
            ["z"],
            make_initial_point_fn=lambda seed, start=starts[0]: start,
        )
        options = {
            "draws": settings.draws,
            "tune": settings.tune,
            "chains": 2,
            "target_accept": 0.8,
        }
        rates = []
        for seed in range(5):
            ours, found = timed(by_address, density, starts, settings, rng)
            theirs, trace = timed(sample, public, **options, seed=seed, progress_bar=False)
            steps = found["n_steps"].sum(), trace["sample_stats"]["n_steps"].sum().item()
            rates.append(np.divide(steps, (ours, theirs)))
        ours, theirs = np.median(rates, 0)
        print(f"{name}: {ours:,.0f} gradients a second against {theirs:,.0f}, {ours / theirs:.2f}x")


def plain():
    """Least ESS per second with 1,000 draws a chain, once compiled."""
    warnings.simplefilter("ignore", lb.ConvergenceWarning)
    for name, spec, data in studies():
        ways = {
            "default": {},
            "plain, nutpie": {"model": lb.build(spec, data, integrate=False)},
            "plain, NumPyro": {"backend": "jax"},
        }
        for way, options in ways.items():
            if way != "plain, NumPyro":
                lb.sample(spec, data, draws=20, tune=20, target_accept=0.8, **options)
            info = lb.sample(spec, data, draws=1000, target_accept=0.8, seed=1, **options).info
            rate = info["min_ess_bulk"] / info["seconds"]["fit"]
            print(f"{name}, {way}: {rate:.1f} ESS/s, {info['seconds']['fit']:.0f} s", flush=True)


if __name__ == "__main__":
    with single_blas_thread():
        sections([interfaces, plain])
