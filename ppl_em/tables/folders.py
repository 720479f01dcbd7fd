"""One table kept in many files: a folder of them, or a pattern such as `sales/2024-*.csv`."""

import glob
import re
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ppl_em.errors import DataError, DataWarning
from ppl_em.findings import listed
from ppl_em.tables import limits
from ppl_em.tables.grid import tidy
from ppl_em.tables.reading import NOTICES, read_table, tidied

_PARQUET, _TEXT = (".parquet", ".pq"), (".csv", ".tsv")


def names_many(name: str) -> bool:
    return Path(name).is_dir() or (
        glob.has_magic(name) and not Path(name).exists() and bool(Path(name).suffix or "/" in name)
    )


def files_of(name: str) -> list[Path]:
    """In the order of their names, with numbers by their value, since the order of rows matters to a chain."""
    if Path(name).is_dir():
        found = [path for path in Path(name).rglob("*") if path.suffix.lower() in _PARQUET + _TEXT]
        found = [path for path in found if not any(part[0] in "._" for part in path.relative_to(name).parts)]
    else:
        found = [Path(name)] if Path(name).is_file() else list(map(Path, glob.glob(name, recursive=True)))
    files = [path for path in found if path.is_file()]
    if not files:
        raise DataError(f"{name} names no Parquet or CSV file.")
    if len({path.suffix.lower() in _PARQUET for path in files}) > 1:
        raise DataError(f"{name} holds both Parquet and other files. Name one kind, as in '{Path(name, '*.parquet')}'.")
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))


def _labels_in(path: Path) -> dict[str, str]:
    """Folders named `column=value` hold a column that their files leave out."""
    return dict(part.split("=", 1) for part in path.parent.parts if "=" in part)


def _part(path: Path, names: list[Any] | None, **settings: Any) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        table = read_table(path, **settings)
    notices = [f"{path.name}: {notice}" for notice in table.attrs.get(NOTICES, ())]
    table = table.assign(**{name: value for name, value in _labels_in(path).items() if name not in table})
    if names is not None and (odd := set(names) ^ set(table.columns)):
        raise DataError(
            f"{path} and the file that comes before all others differ in the columns {listed(sorted(odd))}."
        )
    table = table if names is None else table[names]
    table.attrs[NOTICES] = notices
    return table


def _row_groups(rows: pd.DataFrame, missing: Any) -> pd.DataFrame:
    table = tidied(rows, missing, notices := list[str]())
    table.attrs[NOTICES] = notices
    return table


def read_together(name: str, **settings: Any) -> pd.DataFrame:
    """All in memory. Rows are numbered from 1 across the files."""
    files = files_of(name)
    if sum(path.stat().st_size for path in files) > limits.MOST_BYTES:
        raise DataError(
            f"{name} holds over {limits.MOST_BYTES / 1e6:g} MB. Add `--scheduler local` to read it in parts."
        )
    first = _part(files[0], None, **settings)
    parts = [first, *(_part(path, list(first.columns), **settings) for path in files[1:])]
    table = pd.concat(parts, ignore_index=True)
    table.attrs = {NOTICES: [notice for part in parts for notice in part.attrs[NOTICES]]}
    return table


def read_lazily(name: str, **settings: Any) -> Any:
    """A Dask DataFrame. Parquet is cut by row groups, and any other file is one partition."""
    import dask.dataframe as dd

    files = files_of(name)
    if files[0].suffix.lower() in _PARQUET:
        frame = dd.read_parquet([str(path.resolve()) for path in files], index=False, split_row_groups="adaptive")
        meta = frame._meta.rename(columns=tidy)
        return frame.map_partitions(_row_groups, settings.get("missing"), meta=meta, enforce_metadata=False)
    meta = _part(files[0], None, **settings)[:0]
    read = partial(_part, names=list(meta.columns), **settings)
    return dd.from_map(read, [path.resolve() for path in files], meta=meta, enforce_metadata=False)
