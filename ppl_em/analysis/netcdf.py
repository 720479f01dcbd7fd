"""The draws as netCDF, which cannot hold every name or label that a model can."""

import io
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ppl_em.analysis.archive import coordinates_of


def as_netcdf(tree: xr.DataTree) -> tuple[bytes, dict[str, Any]]:
    """A file that ArviZ opens, and what `from_netcdf` needs to restore the names, labels and attributes exactly."""
    groups, originals = {}, {}
    for group, node in tree.children.items():
        dataset = node.to_dataset()
        names = _allowed_names([*dataset.variables, *dataset.dims])
        odd = {name: own for name, own in coordinates_of(dataset).items() if dataset[name].dtype.kind not in "iuf"}
        texts = {name: (dims, np.array([_text(label) for label in labels])) for name, (dims, labels) in odd.items()}
        groups[group] = dataset.assign_coords(texts).rename(names)
        groups[group].attrs = {
            key: _text(value, "\n") if isinstance(value, str) else value
            for key, value in dataset.attrs.items()
            if isinstance(value, str | int | float) and not isinstance(value, bool)
        }
        originals[group] = {"names": names, "coords": odd, "attrs": dict(dataset.attrs)}
    with tempfile.TemporaryDirectory() as scratch:
        xr.DataTree.from_dict(groups).to_netcdf(path := Path(scratch, "draws.nc"), engine="h5netcdf")
        return path.read_bytes(), originals


def from_netcdf(contents: bytes, originals: dict[str, Any]) -> xr.DataTree:
    groups = {}
    with xr.open_datatree(io.BytesIO(contents), engine="h5netcdf") as tree:
        for group, own in originals.items():
            dataset = tree[group].to_dataset().load().drop_encoding()
            groups[group] = dataset.rename({new: old for old, new in own["names"].items()}).assign_coords(own["coords"])
            groups[group].attrs = own["attrs"]
    return xr.DataTree.from_dict(groups)


def _text(label: Any, spared: str = "") -> str:
    return "".join(sign if sign.isprintable() or sign in spared else "_" for sign in str(label))


def _allowed_names(names: list[Any]) -> dict[Any, str]:
    """New names for those that netCDF refuses."""
    renamed: dict[Any, str] = {}
    for name in dict.fromkeys(names):
        new = _text(name).strip()
        new = new if new[:1].isalnum() or new.startswith("_") else f"_{new}"
        if new != name:
            while new in names or new in renamed.values():
                new += "_"
            renamed[name] = new
    return renamed
