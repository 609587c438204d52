"""The JAX path on a million ratings, beside the same model written plainly in NumPyro.

python benchmarks/gpu.py [ours | plain] [PERSONS]
"""

import sys
import time
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

import lirt_bayes as lb

SPEC = lb.GMFML(severity="fixed", heavy_tails=False, priors={"threshold": "normal(0, 3)"})
RATERS, ITEMS, STEPS = 200, 3, 3
CHAINS, TUNE, DRAWS, ACCEPT = 2, 300, 200, 0.8


def ratings(persons):
    """Four for each person."""
    design = lb.new_design(persons, ITEMS, STEPS + 1, raters=RATERS, raters_per_person=4)
    severity = np.random.default_rng(0).normal(0, 0.5, RATERS)
    values = {"discrimination": [0.8, 1, 1.25], "threshold": [-1, 0, 1] * ITEMS, "growth": 0}
    values |= {"sd": 1.2, "severity": severity - severity.mean()}
    return lb.simulate(SPEC, design, values, seed=0)


def ours(data):
    settings = {"chains": CHAINS, "tune": TUNE, "draws": DRAWS, "target_accept": ACCEPT}
    fit = lb.sample(SPEC, data, backend="jax", seed=1, progress=False, **settings)
    return fit.parameters().ess.min(), fit.idata["sample_stats"]["n_steps"].mean().item()


def model(person, rater, score, persons):
    alpha = jnp.exp(numpyro.sample("log_alpha", dist.ZeroSumNormal(1.0, (ITEMS,))))
    delta = numpyro.sample("delta", dist.ZeroSumNormal(3.0, (ITEMS,)))
    tau = numpyro.sample("tau", dist.ZeroSumNormal(3.0, (STEPS,)).expand([ITEMS]))
    spread = numpyro.sample("spread", dist.HalfNormal(1))
    severity = numpyro.sample("severity", dist.ZeroSumNormal(spread, (RATERS,)))
    mean, sd = numpyro.sample("mean", dist.Normal(0, 5)), numpyro.sample("sd", dist.LogNormal(0, 1))
    theta = numpyro.sample("theta", dist.Normal(mean, sd).expand([persons]))
    passed = jnp.pad((delta[:, None] + tau).cumsum(1), ((0, 0), (1, 0)))
    location = (theta[person] - severity[rater])[:, None, None]
    logits = alpha[:, None] * (location * jnp.arange(STEPS + 1) - passed)
    numpyro.sample("score", dist.Categorical(logits=logits), obs=score)


def plain(data):
    numpyro.enable_x64()
    lengths = {"num_warmup": TUNE, "num_samples": DRAWS, "num_chains": CHAINS}
    sampler = NUTS(model, target_accept_prob=ACCEPT)
    run = MCMC(sampler, **lengths, chain_method="vectorized", progress_bar=False)
    first = data.rating_start
    arguments = data.person[first], data.rater[first], data.score.reshape(-1, ITEMS).astype(int)
    run.run(jax.random.key(1), *arguments, data.n_persons, extra_fields=["num_steps"])
    draws = {name: x for name, x in run.get_samples(True).items() if name != "theta"}
    ess = min(np.min(numpyro.diagnostics.effective_sample_size(x)) for x in draws.values())
    return ess, run.get_extra_fields()["num_steps"].mean().item()


def main(which="ours plain", persons=250_000):
    warnings.simplefilter("ignore", lb.ConvergenceWarning)
    data = ratings(int(persons))
    print(f"{len(data.rating_start):,} ratings on {jax.devices()[0].device_kind}", flush=True)
    for way in (one for one in (ours, plain) if one.__name__ in which):
        start = time.perf_counter()
        ess, steps = way(data)
        seconds = time.perf_counter() - start
        print(
            f"{way.__name__}: {seconds:.0f} s in all, least ESS {ess:.0f}, {ess / seconds:.2f} a "
            f"second, {steps:.0f} gradients a draw",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
