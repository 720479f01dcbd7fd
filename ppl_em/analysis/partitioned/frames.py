"""Take a sample that stands for a whole frame, and keep each unit's rows in one partition."""

from typing import Any

import dask
import numpy as np
import pandas as pd

from ppl_em import columns
from ppl_em.errors import DataError

_SAMPLED_ROWS, _LONGEST_PIECE, _LEADING_ROWS = 6000, 500, 2000
# A column with more distinct values than this is taken for a measurement, not a category.
_MOST_LEVELS = 2000
_PLACE = "ppl_em place"


def leading_rows(frame: Any) -> pd.DataFrame:
    return dask.delayed(pd.DataFrame.head)(frame.to_delayed()[0], _LEADING_ROWS).compute()


def sample_of(frame: Any, seed: int, key: Any = None, in_series: bool = False) -> pd.DataFrame:
    """Rows from every partition, in their order, with each category's first row and each column's extremes.

    With a `key` the sample is of whole units, and `in_series` with none it is the leading rows.
    """
    quota = -(-_SAMPLED_ROWS // frame.npartitions)
    tasks = [
        dask.delayed(_sampled)(rows, quota, key, in_series, (seed, index))
        for index, rows in enumerate(frame.to_delayed())
    ]
    pieces = [piece for piece in dask.compute(*tasks) if len(piece[0])]
    if not pieces:
        raise DataError("The data have no rows.")
    table, drawn = pd.concat([rows for rows, _ in pieces], ignore_index=True), np.concatenate([d for _, d in pieces])
    # Each partition sent its own first rows, of which the earliest are enough.
    drawn[_telling(table, key)] = True
    return table[drawn].reset_index(drop=True)


def _sampled(rows: pd.DataFrame, quota: int, key: Any, in_series: bool, seed: Any) -> tuple[pd.DataFrame, np.ndarray]:
    rng, drawn = np.random.default_rng(seed), np.zeros(len(rows), bool)
    if key is not None and len(rows):
        unit = pd.factorize(rows[key])[0]
        early = np.flatnonzero(rows.groupby(unit).cumcount().to_numpy() < _LONGEST_PIECE)
        drawn[early[np.argsort(rng.permutation(unit.max() + 2)[unit[early]], kind="stable")[:quota]]] = True
    else:
        drawn[slice(quota) if in_series else rng.choice(len(rows), min(quota, len(rows)), replace=False)] = True
    kept = drawn.copy()
    kept[_telling(rows, key)] = True
    return rows[kept], drawn[kept]


def _telling(rows: pd.DataFrame, key: Any) -> np.ndarray:
    places = [np.zeros(0, int)]
    for name in rows.columns.difference([key]) if len(rows) else ():
        cells = rows[name]
        if cells.head(2 * _MOST_LEVELS).nunique() <= _MOST_LEVELS:
            places.append(np.flatnonzero(~cells.duplicated().to_numpy())[:_MOST_LEVELS])
        places.append(np.flatnonzero(cells.isna().to_numpy())[:1])
        if pd.api.types.is_numeric_dtype(cells) and cells.notna().any():
            places.append(np.array([cells.argmin(), cells.argmax()]))
    return np.concatenate(places)


def whole_units(frame: Any, key: Any) -> Any:
    """The frame with all the rows of each key in one partition, in their order. It is shuffled only if need be."""
    hashes = dask.compute(*(dask.delayed(_distinct_keys)(rows, key) for rows in frame[[key]].to_delayed()))
    if len(np.unique(every := np.concatenate(hashes))) == len(every):
        return frame
    meta = frame._meta.assign(**{_PLACE: 0, f"{_PLACE} key": np.uint64(0)})
    numbered = frame.map_partitions(_numbered, key, meta=meta)
    # The shuffle made of ordinary tasks survives the loss of a worker as any others do.
    shuffled = numbered.shuffle(f"{_PLACE} key", shuffle_method="tasks")
    return shuffled.map_partitions(lambda rows: rows.sort_values(_PLACE)[list(frame.columns)], meta=frame._meta)


def _hashed_keys(rows: pd.DataFrame, key: Any) -> np.ndarray:
    """Alike for keys that `columns.levels` takes for the same."""
    if not len(rows):
        return np.zeros(0, np.uint64)
    codes, labels = columns.levels(rows, key, most=np.inf)
    return pd.util.hash_array(np.array([label.casefold() for label in labels], object))[codes]


def _distinct_keys(rows: pd.DataFrame, key: Any) -> np.ndarray:
    return np.unique(_hashed_keys(rows, key))


def _numbered(rows: pd.DataFrame, key: Any, partition_info: Any = None) -> pd.DataFrame:
    places = (partition_info["number"] << 40) + np.arange(len(rows))
    return rows.assign(**{_PLACE: places, f"{_PLACE} key": _hashed_keys(rows, key)})
