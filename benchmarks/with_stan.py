"""The drift model in Stan: python with_stan.py DATA.csv FOLDER DRAWS. Prints one JSON line."""

import json
import shutil
import sys
import time
from pathlib import Path

import arviz as az
import pandas as pd
from cmdstanpy import CmdStanModel

path, folder, draws = sys.argv[1:]
table = pd.read_csv(path)
names = {"person": "ExamineeID", "rater": "RaterID", "time": "TimeID", "score": "Score"}
data = {name: table[column].rank(method="dense").astype(int) for name, column in names.items()}
sizes = dict(zip("PRTK", (int(own.max()) for own in data.values()), strict=True))
source = shutil.copy(Path(__file__).with_name("drift.stan"), folder)
model = CmdStanModel(stan_file=source, stanc_options={"O1": True})
start = time.perf_counter()
fit = model.sample(
    {name: own.tolist() for name, own in data.items()} | sizes | {"N": len(table)},
    chains=2,
    parallel_chains=2,
    seed=1,
    inits=0.5,
    iter_warmup=500,
    iter_sampling=int(draws),
    show_progress=False,
    output_dir=folder,
)
seconds = time.perf_counter() - start
kept = "item_step growth sigma severity rater_step severity_spread step_spread drift_sd shared_sd"
posterior = fit.draws_xr(kept.split()).astype(float)
least = min(float(own.min()) for own in az.ess(posterior).values())
figures = {
    "rate": least / seconds,
    "seconds": seconds,
    "r_hat": max(float(own.max()) for own in az.rhat(posterior).values()),
    "divergences": int(fit.method_variables()["divergent__"].sum()),
    "sd": float(posterior.sigma.mean()),
    "severities": posterior.severity.mean(("chain", "draw"))[10].to_numpy().round(2).tolist(),
}
print(json.dumps(figures))
