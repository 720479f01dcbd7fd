"""Flat vectors as labelled xarray datasets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ppl_em.likelihood.quantities import Quantities


def labelled(quantities: Quantities, flat: np.ndarray, leading: Mapping[str, Any] | None = None) -> xr.Dataset:
    """`flat` has the quantities along its last axis, after the `leading` dims."""
    leading = {f"{dim}_" if dim in quantities.shapes else dim: labels for dim, labels in (leading or {}).items()}
    arrays, coords = {}, dict(leading)
    for name, array in quantities.split(flat).items():
        arrays[name] = ((*leading, *quantities.axes(name)), array)
        coords |= {dim: as_index(labels) for dim, labels in quantities.axes(name).items()}
    return xr.Dataset(arrays, coords)


def as_index(labels: list[Any]) -> Any:
    return [str(label) for label in labels] if labels and isinstance(labels[0], tuple) else labels
