"""Fits as versioned netCDF files: arrays, with everything else as JSON. Nothing is pickled."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from lirt_bayes.data.files import existing_file
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError
from lirt_bayes.results.files import atomic, check_destination
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.verdict import Verdict
from lirt_bayes.spec.models import spec_from_dict

FORMAT_VERSION = 1
_KEYS = ("person", "time", "item", "rater", "score")
_COMPRESSED = {"zlib": True, "complevel": 1}
# This, and a checksum of all before it, follow the netCDF content, where readers ignore them.
_SEAL = b"lirt-bayes crc32"
_LISTS = ("times", "items", "raters", "facets")


def save(fit: Fit, path: str | Path, overwrite: bool = False) -> None:
    path = Path(path).expanduser()
    check_destination(path.parent, [path.name], overwrite)
    description = {
        "spec": fit.spec.to_dict(),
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
    with atomic(path) as scratch:
        tree.to_netcdf(scratch, engine="h5netcdf", encoding=encoding)
        seal = _SEAL + _digest(scratch.read_bytes())
        with scratch.open("ab") as file:
            file.write(seal)


def load(path: str | Path) -> Fit:
    """Read a fit from its file, or from the folder that `lirt-bayes fit` wrote."""
    path = Path(path).expanduser()
    path = existing_file(path / "fit.nc" if path.is_dir() else path)
    try:
        _require_whole(path)
        tree = xr.load_datatree(path, engine="h5netcdf", phony_dims="sort")
        version = int(tree.attrs.pop("lirt_bayes_format"))
        if version <= FORMAT_VERSION:
            return _restore(tree)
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

    return {key: getattr(data, key) for key in (*_LISTS, "categories", "notes")} | {
        "persons": data.persons.to_dict("list"),
        "covariates": {name: column(values) for name, values in data.covariates.items()},
        "time_values": data.time_values.tolist(),
        "ages": None if data.ages is None else data.ages.tolist(),
    }


def _restore(tree: xr.DataTree) -> Fit:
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
    )
    verdict = description["verdict"]
    return Fit(
        spec=spec_from_dict(description["spec"]),
        data=data,
        method=description["method"],
        labels=pd.DataFrame(description["labels"], dtype=object),
        idata=tree.drop_nodes("lirt_bayes"),
        verdict=Verdict(verdict["evidence"], tuple(verdict["problems"])),
        info=description["info"],
    )
