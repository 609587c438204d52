"""Fits as versioned netCDF files: arrays, with everything else as JSON. Nothing is pickled."""

import json
import zlib
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from lirt_bayes.data.cells import squeeze
from lirt_bayes.data.files import existing_file
from lirt_bayes.data.responses import Responses
from lirt_bayes.design.defaults import resolved
from lirt_bayes.design.labels import full_names
from lirt_bayes.design.plan import HYPERPARAMETERS
from lirt_bayes.errors import InputError
from lirt_bayes.results.files import check_destination, saved_fit, write_bytes
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.values import parameter_labels, stack_labels
from lirt_bayes.results.verdict import Verdict
from lirt_bayes.spec.formula import formula_columns
from lirt_bayes.spec.models import Spec, spec_from_dict

FORMAT_VERSION = 2
_KEYS = ("person", "time", "item", "rater", "score")
_COMPRESSED = {"zlib": True, "complevel": 1}
# This, and a checksum of all before it, follow the netCDF content, where readers ignore them.
_SEAL = b"lirt-bayes crc32"
_LISTS = ("times", "items", "raters", "facets")


def save(fit: Fit, path: str | Path, overwrite: bool = False) -> None:
    path = Path(path).expanduser()
    check_destination(path.parent, [path.name], overwrite)
    write_bytes(path, *serialised(fit))


def serialised(fit: Fit) -> tuple[bytes | memoryview, bytes]:
    """The file's content and its seal. HDF5 crashes if a write fails, so it writes to memory."""
    description = {
        "spec": fit.spec.every_key(),
        "method": fit.method,
        "labels": fit.labels.to_dict("list"),
        "verdict": {"evidence": fit.verdict.evidence, "problems": fit.verdict.problems},
        "info": fit.info,
        "data": _describe(fit.data),
    }
    arrays = {key: ("response", getattr(fit.data, key)) for key in _KEYS}
    arrays |= {f"facet{i}": ("response", codes) for i, codes in enumerate(fit.data.facet.T)}
    arrays["description"] = "byte", np.frombuffer(json.dumps(description).encode(), np.uint8)
    tree = fit.idata.copy()
    tree["lirt_bayes"] = xr.Dataset(arrays)
    tree.attrs["lirt_bayes_format"] = FORMAT_VERSION
    # With checksums, a damaged file fails to load and does not give wrong numbers.
    encoding = {
        node.path: {
            name: {"fletcher32": True} | (_COMPRESSED if array.dtype.kind in "iu" else {})
            for name, array in node.data_vars.items()
            if array.size and array.ndim
        }
        for node in tree.subtree
    }
    content = tree.to_netcdf(engine="h5netcdf", encoding=encoding)
    return content, _SEAL + _digest(content)


def load(path: str | Path) -> Fit:
    """Read a fit from its file, or from the folder that `lirt-bayes fit` wrote."""
    path = existing_file(saved_fit(Path(path).expanduser()))
    try:
        _require_whole(path)
        tree = xr.load_datatree(path, engine="h5netcdf", phony_dims="sort")
        version = int(tree.attrs.pop("lirt_bayes_format"))
        if version <= FORMAT_VERSION:
            return _with_checked_labels(_restore(tree, version), path)
    except InputError:
        raise
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged, or is not a fit saved by lirt-bayes. Restore it from a copy, or "
            "fit the model again."
        ) from error
    raise InputError(
        f"{path} has format {version}, from a newer lirt-bayes; this one reads up to format "
        f"{FORMAT_VERSION}. Upgrade lirt-bayes."
    )


def _digest(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4)


def _require_whole(path: Path) -> None:
    """HDF5 can loop for ever on a damaged index, which its own checksums do not cover."""
    content = memoryview(path.read_bytes())
    body, seal = content[: -len(_SEAL) - 4], bytes(content[-len(_SEAL) - 4 :])
    if seal.startswith(_SEAL) and seal != _SEAL + _digest(body):
        raise ValueError("The checksum differs.")


def _describe(data: Responses) -> dict[str, Any]:
    def column(values: pd.Series) -> dict[str, Any]:
        if values.dtype == "category":
            return {"codes": values.cat.codes.tolist(), "levels": values.cat.categories.tolist()}
        return {"values": values.tolist()}

    return {key: getattr(data, key) for key in (*_LISTS, "categories", "notes", "spaced")} | {
        "persons": data.persons.to_dict("list"),
        "covariates": {name: column(values) for name, values in data.covariates.items()},
        "time_values": data.time_values.tolist(),
        "ages": None if data.ages is None else data.ages.tolist(),
    }


def _with_checked_labels(fit: Fit, path: Path) -> Fit:
    """The design is worked out again on loading, and must have the parameters that were stored."""
    stored = full_names(fit.labels[~fit.labels.parameter.isin(HYPERPARAMETERS)])
    expected = full_names(stack_labels(parameter_labels(fit.design)))
    for had, has in zip_longest(stored, expected, fillvalue="nothing"):
        if had != has:
            raise InputError(
                f"{path} holds {had} where its model has {has}, so its numbers would be misread. "
                f"Open it with lirt-bayes {fit.info['versions']['lirt-bayes']}, which wrote it, "
                "or fit the model again."
            )
    return fit


def _from_format_1(spec: Spec, data: Responses) -> Spec:
    """Format 1 left out the keys at their defaults. Those that the data now decide were off.

    They are stated where they bear on the model, so that fitting it again gives the same model.
    """
    in_formula = set(map(squeeze, formula_columns(spec.regression or "1")))
    spec = spec.replace(numeric_groups=bool(in_formula & set(map(squeeze, spec.groupings))))
    now = resolved(spec, data).keywords()
    keys = {"group_sd", "centre_covariates", "departures", "cohort", "heavy_tails", "sparse_prior"}
    return spec.replace(**dict.fromkeys(keys & now.keys() - spec.keywords().keys(), False))


def _restore(tree: xr.DataTree, version: int) -> Fit:
    def column(stored: dict[str, Any]) -> Any:
        if "codes" in stored:
            levels = pd.Index(stored["levels"])
            return pd.Categorical.from_codes(stored["codes"], levels, ordered=True)
        return stored["values"]

    arrays: dict[str, Any] = {
        str(name): array.to_numpy() for name, array in tree["lirt_bayes"].data_vars.items()
    }
    description = json.loads(arrays["description"].tobytes())
    stored = description["data"]
    persons = pd.DataFrame(stored["persons"])
    facets = np.array([arrays[f"facet{i}"] for i in range(len(stored["facets"]))], np.int32)
    data = Responses(
        **{key: arrays[key] for key in _KEYS},
        **{key: stored[key] for key in _LISTS},
        facet=facets.reshape(-1, len(arrays["score"])).T,
        persons=persons,
        time_values=np.array(stored["time_values"]),
        categories=[tuple(scale) for scale in stored["categories"]],
        covariates=pd.DataFrame(
            {k: column(v) for k, v in stored["covariates"].items()}, persons.index
        ),
        ages=None if stored["ages"] is None else np.array(stored["ages"]),
        notes=tuple(stored["notes"]),
        spaced=stored.get("spaced", True),
    )
    verdict, spec = description["verdict"], spec_from_dict(description["spec"])
    return Fit(
        spec=_from_format_1(spec, data) if version == 1 else spec,
        data=data,
        method=description["method"],
        labels=pd.DataFrame(description["labels"], dtype=object),
        idata=tree.drop_nodes("lirt_bayes"),
        verdict=Verdict(verdict["evidence"], tuple(verdict["problems"])),
        info=description["info"],
    )
