"""Real studies, each with a model that release 0.1.0 can fit too."""

import json

import numpy as np
import pandas as pd
from common import DATA, SHARED

import lirt_bayes as lb

L, G = lb.LongitudinalGPCM, lb.GMFML


def immer():
    return lb.read_responses(DATA / "immer01a.csv", person="idstud", rater="rater", facets="type")


def skating():
    table = pd.read_csv(DATA / "skating.csv")
    # Each competition is a stage of its season: Grand Prix, Final, continental or World
    # championships.
    # A skater has up to two Grand Prix in a stage, so those are told apart as first and second.
    table["turn"] = table.groupby(
        ["skater", table.start_date.str[:4], table.start_date.str[5:7].isin(["10", "11"])]
    ).start_date.rank(method="dense")
    table["turn"] = np.where(table.start_date.str[5:7].isin(["10", "11"]), table.turn, 1)
    table["segment"] = np.where(table.program.str.contains("SHORT"), "short", "free")
    return lb.read_responses(
        table,
        person="skater",
        rater="judge",
        time="start_date",
        time_bins=["2016-12-01", "2017-01-01", "2017-03-01", "2017-09-01", "2017-12-01"],
        facets=["segment", "turn"],
        items=table.columns[5:10],
        categories=np.arange(2.75, 10.1, 0.25),
        missing=[0.25],
    )


def smocc(**time):
    table = pd.read_csv(DATA / "smocc.csv")
    items = table.filter(like="ddi").columns
    keys = {"unidentified": "drop", "duplicates": "first"}
    return lb.read_responses(table, person="subjid", items=items, **keys, **time)


def smocc_waves():
    months = np.array([1, 2, 3, 6, 9, 12, 15, 18, 24]) * 30.44
    return smocc(time="agedays", time_bins=(months[1:] + months[:-1]) / 2)


def hads():
    items = [f"hads_{i}" for i in range(2, 15, 2)]
    return lb.read_responses(
        DATA / "hads.csv", person="ID", age="time", items=items, covariates="grp"
    )


def sdowave():
    items = ["I1", "I2", "I3", "I4"]
    return lb.read_responses(DATA / "sdowave.csv", columns="{item}.{time}", items=items)


def neuroticism():
    key = json.loads((SHARED / "reference/wider_models.json").read_text())["epi_two_traits"]
    return lb.read_responses(
        DATA / "epiR.csv",
        person=["study", "id"],
        time="time",
        items=key["traits"]["N"],
        categories=[2, 1],
    )


def summeval():
    items = ["coherence", "consistency", "fluency", "relevance"]
    keys = {"person": "summary", "rater": "rater", "covariates": "system"}
    return lb.read_responses(DATA / "summeval.csv", items=items, **keys)


STUDIES = {
    "immer01a": (G(growth=0, severity="random"), immer),
    "skating": (G(growth=1, ar=1, severity="random"), skating),
    "smocc_waves": (L(correlation="markov"), smocc_waves),
    "smocc_age": (G(growth=3, ar=1), lambda: smocc(age="agedays")),
    "hads": (G(growth=1, ar=1, group="grp"), hads),
    "sdowave": (L(), sdowave),
    "epi": (L(), neuroticism),
    "summeval": (G(growth=0, group="system", severity="random"), summeval),
}
