"""dynamirt's graded model with an AR(1) trait and a mean for each wave: its least ESS per second.

python benchmarks/with_dynamirt.py WIDE.csv CATEGORIES DRAWS
"""

import json
import sys
import time

import numpy as np
import numpyro
import pandas as pd

numpyro.set_host_device_count(2)


def main(path, categories, draws):
    from dynamirt import AR1, Linear, Param, dynamirt, fit_mcmc
    from numpyro.diagnostics import effective_sample_size

    table = pd.read_csv(path)
    index = {name: pd.factorize(table.pop(name), sort=True)[0] for name in ("person", "time")}
    terms = [
        AR1("trait", "time", "person", scale=Param(0.7)),
        Linear("means", group_by="time", constraint="reference_coding"),
    ]
    sizes = {name: int(codes.max()) + 1 for name, codes in index.items()}
    model = dynamirt(
        "GRM", latent_terms=terms, model_type_kwargs={"n_cat": int(categories)}, index_sizes=sizes
    )

    def run(tune, draws):
        options = {"num_warmup": tune, "num_samples": draws, "num_chains": 2, "progress_bar": False}
        start = time.perf_counter()
        fit = fit_mcmc(
            model, table.to_numpy(float), index, mcmc_kwargs=options, return_deterministic=False
        )
        found = {name: np.array(x) for name, x in fit.inference.get_samples(True).items()}
        return time.perf_counter() - start, found

    # A run of next to no draws measures the compiling, which does not count.
    compiling = min(run(1, 1)[0] for _ in range(2))
    seconds, found = run(500, int(draws))
    ess = min(
        effective_sample_size(x).min() for name, x in found.items() if "innovations" not in name
    )
    print(json.dumps({"seconds": seconds - compiling, "ess": float(ess)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
