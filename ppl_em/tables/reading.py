"""Read a table from a file of any of the supported formats."""

import warnings
from collections.abc import Sequence
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from ppl_em.errors import DataError, DataWarning
from ppl_em.tables import cells, delimited, layout, limits, stored, workbook
from ppl_em.tables.grid import grid_of, tidy
from ppl_em.tables.numerals import OTHER_MARK
from ppl_em.tables.rows import ROW, named, renumbered

NOTICES = "notices"


def read_table(
    source: str | PathLike[str] | BinaryIO,
    *,
    sheet: str | int | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    missing: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Read CSV, TSV, Excel, Parquet or Stata. Each option is worked out from the file unless it is given.

    Parameters
    ----------
    source
        A path, or a file open for reading bytes.
    sheet
        A workbook's sheet, by name or by number from 1.
    header_row
        The row with the columns' names, counted from 1.
    encoding, delimiter
        Those of a text file.
    decimal
        "." or ",". The other is then a thousands separator.
    missing
        What stands for a missing value besides an empty cell, in place of the usual spellings.

    Returns
    -------
    pd.DataFrame
        Indexed by the rows' numbers in the file. A `DataWarning` tells of anything left out or interpreted.
    """
    if decimal is not None and decimal not in OTHER_MARK:
        raise DataError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    path = Path(source) if isinstance(source, str | PathLike) else None
    missing = [missing] if isinstance(missing, str) else missing
    notices: list[str] = []
    try:
        content = _content(source)
        is_stata = content.startswith(stored.STATA) or (path is not None and path.suffix.lower() == ".dta")
        is_stored = is_stata or content.startswith(stored.PARQUET)
        is_workbook = content.startswith((workbook.ZIP, workbook.LEGACY))
        if not is_workbook:
            _refuse_options("a workbook", sheet=sheet)
        if is_workbook or is_stored:
            _refuse_options("a text file", encoding=encoding, delimiter=delimiter)
        if is_stored:
            _refuse_options("a text file or a workbook", header_row=header_row, decimal=decimal)
            table = (stored.from_stata if is_stata else stored.from_parquet)(content, notices)
            table = tidied(table, missing, notices)
        else:
            if is_workbook:
                rows = workbook.sheet_rows(content, None if sheet is None else str(sheet))
            else:
                rows, delimiter = delimited.split(delimited.decoded(content, encoding, notices), delimiter)
            table = cells.without_missing(_laid_out(rows, header_row, notices), missing, notices)
            # Semicolons are what spreadsheets write where the comma is the decimal mark.
            table = cells.with_numbers(table, decimal, delimiter != ";", notices)
            layout.check_for_totals(table, notices)
        return announced(table, notices)
    except DataError as error:
        raise DataError(f"{path or getattr(source, 'name', 'The input')}: {error}") from error


def _content(source: str | PathLike[str] | BinaryIO) -> bytes:
    if not isinstance(source, str | PathLike):
        # A pipe has no size to ask for.
        content = source.read(limits.MOST_BYTES + 1)
        limits.check_bytes(len(content))
        return content
    path = Path(source).expanduser()
    try:
        limits.check_bytes(path.stat().st_size)
        with path.open("rb") as file:
            return _content(file)
    except FileNotFoundError as error:
        close = get_close_matches(path.name, [other.name for other in path.parent.glob("*")], 1)
        raise DataError("no such file." + "".join(f" Did you mean `{name}`?" for name in close)) from error
    except OSError as error:
        raise DataError(f"{error.strerror}.") from error


def _refuse_options(kind: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise DataError(f"`--{name.replace('_', '-')}` is for {kind}, which this is not.")


def tidied(table: pd.DataFrame, missing: Sequence[str] | None, notices: list[str]) -> pd.DataFrame:
    """A table that came with its own names and types."""
    names = layout.distinct_names(map(tidy, table.columns), notices)
    table = table.set_axis(names, axis=1).set_axis(pd.RangeIndex(1, len(table) + 1, name=ROW))
    for name, column in table.items():
        if column.dtype == np.float32:
            table[name] = column.astype(float)
        elif pd.api.types.infer_dtype(column) == "string":
            table[name] = column.map(tidy, na_action="ignore")
    return cells.without_missing(table, missing, notices)


def _laid_out(rows: Sequence[Sequence[object]], header_row: int | None, notices: list[str]) -> pd.DataFrame:
    grid = grid_of(rows)
    header = layout.find_header(grid) if header_row is None else header_row
    body = layout.body_of(grid, header, notices)
    width, lengths = len(rows[header - 1]), np.array([len(row) for row in rows])[body.index - 1]
    if len(long := body.index[body.iloc[:, width:].notna().any(axis=1)]):
        raise DataError(
            f"Row {long[0]} has {len(rows[long[0] - 1])} cells, but the header, row {header}, has {width}. Put "
            "quotation marks around a cell that holds the delimiter, or give `--delimiter` or `--header-row`."
        )
    # Unless there is one column, a blank line is not even a row of empty cells.
    is_filled = body.notna().any(axis=1).to_numpy()
    if len(short := body.index[is_filled & (lengths <= grid.loc[header].last_valid_index())]):
        notices.append(f"There are fewer cells than names in {named(short)}. The last ones are read as missing.")
    body = body[is_filled | (lengths > 1) | (width == 1)]
    return layout.with_names(body, grid.loc[header], header_row is not None, notices)


def announced(table: pd.DataFrame, notices: list[str]) -> pd.DataFrame:
    """Warn of each notice, and keep the notices and the row numbers with the table."""
    is_empty = table.isna().all(axis=1)
    if is_empty.all():
        raise DataError("There are no rows of data.")
    if is_empty.any():
        notices = [*notices, f"No values in {named(table.index[is_empty])}: left out, or in a series read as a gap."]
    for notice in notices:
        warnings.warn(notice, DataWarning, stacklevel=3)
    # A model's function is given the rows that are not empty, indexed from 0.
    table.attrs = renumbered(table[~is_empty]).attrs | {NOTICES: notices}
    return table
