"""Formats that store their columns' names and types: Parquet and Stata."""

import io
import struct
import warnings

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from ppl_em.errors import DataError
from ppl_em.tables.limits import check_shape

PARQUET, STATA = b"PAR1", b"<stata_dta>"


def from_parquet(content: bytes, notices: list[str]) -> pd.DataFrame:
    try:
        file = parquet.ParquetFile(io.BytesIO(content))
        check_shape(file.metadata.num_rows, file.metadata.num_columns)
        stored = file.read()
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"This cannot be read as Parquet ({error}). Save it again.") from error
    kept, names = [], []
    for field, column in zip(stored.schema, stored.columns, strict=True):
        if pa.types.is_nested(field.type):
            notices.append(f"The column `{field.name}` is left out: its cells hold lists or records.")
        elif not field.name.startswith("__index_level_"):
            kept.append(column.cast(pa.float64()) if pa.types.is_decimal(field.type) else column)
            names.append(field.name)
    return pa.table(kept, names=names).to_pandas()


def from_stata(content: bytes, notices: list[str]) -> pd.DataFrame:
    """A column's value labels replace its codes if they cover them all. Every missing code is missing."""
    try:
        table = pd.read_stata(io.BytesIO(content), convert_categoricals=False)
    except (ValueError, struct.error, KeyError, IndexError, OverflowError, MemoryError) as error:
        raise DataError(f"This cannot be read as a Stata file ({error}). Save it again.") from error
    check_shape(*table.shape)
    try:
        with warnings.catch_warnings(action="ignore"):
            labelled = pd.read_stata(io.BytesIO(content)).select_dtypes("category")
    except ValueError:
        notices.append("Some value labels stand for several codes, so every column keeps its codes.")
        return table
    for name, column in labelled.items():
        labels = [label for label in column.cat.categories if isinstance(label, str)]
        if len(labels) == len(column.cat.categories):
            table[name] = column
        elif labels:
            notices.append(
                f"The column `{name}` keeps its codes, as only some have labels, such as {labels[0]!r}. If a code "
                "means no answer, give it to `--missing`."
            )
    return table
