"""Fits as versioned netCDF files: arrays, with everything else as JSON. Nothing is pickled."""

import json
import zlib
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from lirt_bayes.data.files import existing_file
from lirt_bayes.data.responses import Responses
from lirt_bayes.errors import InputError
from lirt_bayes.model.design import Design, design_as_written
from lirt_bayes.model.labels import full_names
from lirt_bayes.model.values import stack_labels
from lirt_bayes.results import migrations
from lirt_bayes.results.files import check_destination, saved_fit, write_bytes
from lirt_bayes.results.fit import Fit
from lirt_bayes.results.inference_data import BY_DRAW, inference_data, stored_groups
from lirt_bayes.results.verdict import Verdict
from lirt_bayes.spec.models import spec_from_dict
from lirt_bayes.spec.parameters import Part, names_of

FORMAT_VERSION = 3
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
    if fit.data.rating_time is not None:
        arrays["rating_time"] = "response", fit.data.rating_time
    arrays["description"] = "byte", np.frombuffer(json.dumps(description).encode(), np.uint8)
    # Parameters are stored as flat lists, whose labels can be of any type and need no padding.
    by_draw = [fit.idata["posterior"].sizes[dim] for dim in BY_DRAW]
    values = fit.split(fit.matrix.reshape(*by_draw, -1))
    flat = {name: ((*BY_DRAW, f"{name}_dim"), value) for name, value in values.items()}
    groups = stored_groups(fit.idata, list(values))
    tree = xr.DataTree.from_dict(
        groups | {"parameters": xr.Dataset(flat), "lirt_bayes": xr.Dataset(arrays)}
    )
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
            return _restore(tree, version, path)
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
        "varying": {name: column(values) for name, values in data.varying.items()},
        "rater_covariates": {name: column(v) for name, v in data.rater_covariates.items()},
        "time_values": data.time_values.tolist(),
        "rating_times": data.rating_times,
        "names": data.names,
        "reverse": data.reverse,
        "rating_time_values": data.rating_time_values.tolist(),
        "ages": None if data.ages is None else data.ages.tolist(),
        "weights": None if data.weights is None else data.weights.tolist(),
    }


def _require_labels(design: Design, labels: pd.DataFrame, info: dict[str, Any], path: Path) -> None:
    """The design is worked out again on loading, and must have the parameters that were stored."""
    stored = full_names(labels[~labels.parameter.isin(names_of(Part.PRIOR))])
    for had, has in zip_longest(
        stored, full_names(stack_labels(design.labels)), fillvalue="nothing"
    ):
        if had != has:
            raise InputError(
                f"{path} holds {had} where its model has {has}, so its numbers would be misread. "
                f"Open it with lirt-bayes {info['versions']['lirt-bayes']}, which wrote it, "
                "or fit the model again."
            )


def _restore(tree: xr.DataTree, version: int, path: Path) -> Fit:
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
        names=stored.get("names", {}),
        reverse=tuple(stored.get("reverse", ())),
        weights=None if stored.get("weights") is None else np.array(stored["weights"]),
        varying=pd.DataFrame({k: column(v) for k, v in stored.get("varying", {}).items()}),
        rating_time=arrays.get("rating_time"),
        rating_times=stored.get("rating_times", []),
        rating_time_values=np.array(stored.get("rating_time_values", [])),
        rater_covariates=pd.DataFrame(
            {k: column(v) for k, v in stored.get("rater_covariates", {}).items()}
        ),
    )
    verdict, spec, info = (
        description["verdict"],
        spec_from_dict(description["spec"]),
        description["info"],
    )
    spec = migrations.spec_of_format_1(spec, data) if version == 1 else spec
    design = design_as_written(spec, data, set_aside=bool(info.get("set_aside")))
    labels = pd.DataFrame(description["labels"], dtype=object)
    _require_labels(design, labels, info, path)

    groups = {
        name: node.to_dataset() for name, node in tree.children.items() if name != "lirt_bayes"
    }
    if version < 3:
        groups = migrations.groups_of_format_2(design, description["method"], groups)
    parameters = groups.pop("parameters")
    values = {name: parameters[name].to_numpy() for name in labels.parameter.unique()}
    return Fit(
        design=design,
        method=description["method"],
        labels=labels,
        idata=inference_data(design, values, groups),
        verdict=Verdict(verdict["evidence"], tuple(verdict["problems"])),
        info=info,
    )
