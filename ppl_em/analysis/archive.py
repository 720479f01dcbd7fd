"""Nested results as NumPy's `.npz`, with no pickle: plain arrays, and JSON that says how they fit together.

In the JSON, whatever is not a number, text, a truth value, null or a list is an object with one key, its type.
Types may be added. None may be changed or dropped, since saved results must keep opening.
"""

import datetime
import io
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

_LAYOUT = "layout"
# A subclass comes before its base.
_MOMENTS: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date, "time": datetime.time}
_BUILDERS: dict[str, Callable[..., Any]] = {
    "tuple": lambda *items: items,
    "dict": lambda *pairs: dict(pairs),
    "range": pd.RangeIndex,
    "objects": lambda shape, items: np.fromiter(items, object, len(items)).reshape(shape),
    "timestamp": lambda text, zone: pd.Timestamp(text) if zone is None else pd.Timestamp(text).tz_convert(zone),
    "timedelta": pd.Timedelta,
    "period": pd.Period,
    "interval": pd.Interval,
    "index": lambda values, name: pd.Index(values, name=name, tupleize_cols=False),
    "levels": lambda values, names: pd.MultiIndex.from_tuples(values, names=names),
    "frame": lambda columns, index: pd.DataFrame(columns, index),
    "dataset": xr.Dataset,
} | {name: kind.fromisoformat for name, kind in _MOMENTS.items()}


def packed(results: Any) -> bytes:
    """A label of a type that is not known here is kept as its text."""
    arrays: list[np.ndarray] = []
    layout = np.frombuffer(json.dumps(_encoded(results, arrays)).encode(), np.uint8)
    named: dict[str, Any] = {_LAYOUT: layout, **{str(number): array for number, array in enumerate(arrays)}}
    # Compressing the states of a million units would take seconds, and gain little.
    write = np.savez_compressed if sum(array.nbytes for array in arrays) < 4e6 else np.savez
    write(buffer := io.BytesIO(), allow_pickle=False, **named)
    return buffer.getvalue()


def unpacked(contents: bytes) -> Any:
    with np.load(io.BytesIO(contents), allow_pickle=False) as arrays:

        def built(tagged: dict[str, list[Any]]) -> Any:
            ((kind, fields),) = tagged.items()
            return arrays[str(*fields)] if kind == "array" else _BUILDERS[kind](*fields)

        return json.loads(arrays[_LAYOUT].tobytes(), object_hook=built)


def _encoded(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.bool_ | np.integer | np.floating) and not isinstance(value, np.timedelta64):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [_encoded(item, arrays) for item in value]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays.append(value)
        return {"array": [len(arrays) - 1]}
    kind, fields = _taken_apart(value)
    return {kind: _encoded(fields, arrays)} if kind else str(value)


def coordinates_of(dataset: xr.Dataset) -> dict[Any, Any]:
    """In the form that `xr.Dataset` takes. Labels that NumPy has no type for stay in a pandas index."""
    return {
        name: (labels.dims, labels.values if isinstance(labels.dtype, np.dtype) else labels.to_index())
        for name, labels in dataset.coords.items()
    }


def _taken_apart(value: Any) -> tuple[str, list[Any]]:
    match value:
        case tuple():
            return "tuple", list(value)
        case dict():
            return "dict", [list(pair) for pair in value.items()]
        case np.ndarray():
            return "objects", [value.shape, list(value.flat)]
        case pd.Timestamp():
            return "timestamp", [value.isoformat(), getattr(value.tz, "key", None)]
        case datetime.timedelta():
            return "timedelta", [pd.Timedelta(value).value]
        case pd.Period():
            return "period", [str(value), value.freqstr]
        case pd.Interval():
            return "interval", [value.left, value.right, value.closed]
        case pd.RangeIndex() if value.name is None:
            return "range", [value.start, value.stop, value.step]
        case pd.MultiIndex():
            return "levels", [list(value), list(value.names)]
        case pd.Index():
            return "index", [list(value), value.name]
        case pd.DataFrame():
            return "frame", [{name: column.to_numpy() for name, column in value.items()}, value.index]
        case xr.Dataset():
            variables = {name: (array.dims, array.values) for name, array in value.items()}
            return "dataset", [variables, coordinates_of(value), dict(value.attrs)]
    return next(((name, [value.isoformat()]) for name, kind in _MOMENTS.items() if isinstance(value, kind)), ("", []))
