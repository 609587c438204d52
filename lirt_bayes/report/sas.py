"""A fit as the `OUT_*` tables of the LIRT SAS macros."""

import numpy as np
import pandas as pd

from lirt_bayes.analysis.scoring.scores import scores
from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.model.labels import describe
from lirt_bayes.results.fit import Fit
from lirt_bayes.spec.sas import require_macro_model

_ITEM_TABLES = ("discrimination", "threshold", "eta")
_COLUMNS = {"estimate": "Estimate", "se": "StandardError", "lower": "Lower", "upper": "Upper"}


def sas_tables(fit: Fit) -> dict[str, pd.DataFrame]:
    """`OUT_names`, `OUT_thres` and the others, by name. `OUT_logl` is for MML fits only."""
    require_macro_model(fit.spec, fit.data.n_times)
    data, items = fit.data, fit.design.items
    first = distinct_rows(items.versions.of_response, data.time)[1]
    version, time = items.versions.of_response[first], data.time[first]
    names = np.array([_column_name(fit, v, t) for v, t in zip(version, time, strict=True)], object)
    owner = np.repeat(np.arange(len(version)), items.max_score[version])
    rows = np.concatenate(
        [np.arange(items.threshold_start[v], items.threshold_start[v + 1]) for v in version]
    )
    steps = [
        f"{name}|{k}"
        for name, k in zip(names[owner], items.threshold_labels.step[rows], strict=True)
    ]
    slopes, thresholds, etas = map(fit.table, _ITEM_TABLES)
    population = fit.table("population")
    short = population.parameter.replace({"mean": "mu", "sd": "sigma", "correlation": "rho"})
    if fit.spec.columns():
        short = [f"{name}|{label}" for name, label in zip(short, describe(population), strict=True)]
    baseline = slopes.estimate[version[time == 0]].to_numpy()
    tables = {
        "names": _names_table(fit, names, version, time),
        "thres": _five_columns(steps, thresholds.iloc[rows]),
        "ipar": _five_columns(steps, etas.iloc[rows]),
        "disc": _five_columns(names, slopes.iloc[version]),
        "disc_std": _standardised_slopes(names[time == 0], baseline, data.n_times),
        "poppar": _five_columns(list(short), population),
        "conv": pd.DataFrame({"Reason": [str(fit.verdict)], "Status": [int(not fit.converged)]}),
        "ppar": _person_parameters(fit),
    }
    if fit.method == "mml":
        deviance = -2 * fit.log_likelihood
        tables["logl"] = pd.DataFrame({"Descr": ["-2 Log Likelihood"], "Value": [deviance]})
    return {f"OUT_{name}": table for name, table in tables.items() if len(table)}


def _names_table(
    fit: Fit, names: np.ndarray, version: np.ndarray, time: np.ndarray
) -> pd.DataFrame:
    """A row for each score of each version, given each data column's name, version and time."""
    items, parts = fit.design.items, []
    slopes, thresholds, etas = (fit.table(name).estimate for name in _ITEM_TABLES)
    heads = np.array(["name"] if fit.data.n_times == 1 else ["name1", "name2"], object)
    for v, top in enumerate(items.max_score):
        named = dict(zip(heads[time[version == v]], names[version == v], strict=True))
        own = slice(items.threshold_start[v], items.threshold_start[v + 1])
        columns = {head: named.get(head, "") for head in heads} | {
            "max": top,
            "score": range(top + 1),
            "ipar": np.append(0, etas[own]),
            "thres": np.append(0, thresholds[own]),
            "disc": slopes[v],
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def _standardised_slopes(names: np.ndarray, slopes: np.ndarray, occasions: int) -> pd.DataFrame:
    unit, sigma = np.exp(np.log(slopes).mean()), "Sigma1" if occasions > 1 else "Sigma"
    columns = {
        "parameter": [*(f"{name} (discrimination)" for name in names), sigma],
        "estimate": np.append(slopes, 1),
        "estimate_std": np.append(slopes / unit, unit),
    }
    return pd.DataFrame(columns)


def _column_name(fit: Fit, version: int, time: int) -> str:
    item, _, given, level = fit.design.items.versions.keys[:, version]
    name, label = fit.data.items[item], str(fit.data.times[time])
    usual = "{item}{time}" if fit.data.n_times > 1 else "{item}"
    pattern = fit.info.get("layout", {}).get("columns", usual)
    if isinstance(pattern, dict):
        first, *split = pattern[name][label]
        name = first.split("_", 1)[1] if split else first
    else:
        name = pattern.replace("{time}", label).replace("{item}", name)
    group = fit.design.items.versions.labels.dif_group[version]
    return f"cat{group}_" * int(level >= 0) + f"cat{given}_" * int(given >= 0) + name


def _five_columns(names: object, table: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {"Parameter": names} | {new: table[old].to_numpy() for old, new in _COLUMNS.items()}
    )


def _person_parameters(fit: Fit) -> pd.DataFrame:
    found = scores(fit, method="ml", progress=False)
    table = fit.data.persons.copy()
    times = fit.data.n_times
    for t in range(times):
        own, suffix = found.iloc[t::times], str(t + 1) * (times > 1)
        table[f"theta{suffix}"] = own.estimate.to_numpy()
        table[f"se_theta{suffix}"] = own.se.to_numpy()
        if t:
            table["delta"], table["se_delta"] = own.change.to_numpy(), own.change_se.to_numpy()
    return table
