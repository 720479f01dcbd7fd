"""Take checked columns from a table, for model files.

PyMC rounds observed numbers to whole ones without a word, so a model file should check its counts first.
"""

import warnings
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from ppl_em.errors import DataError, DataWarning
from ppl_em.findings import listed

MOST_LEVELS = 200
_YES, _NO = (
    ("1", "h", "heads", "yes", "y", "true", "positive", "pos", "+"),
    ("0", "t", "tails", "no", "n", "false", "negative", "neg", "-"),
)


def _matches(data: pd.DataFrame, name: str) -> list[Any]:
    alike = [column for column in data.columns if str(column).strip().casefold() == str(name).strip().casefold()]
    return [name] if name in data.columns else alike


def has(data: pd.DataFrame, name: str) -> bool:
    return bool(_matches(data, name))


def find(data: pd.DataFrame, name: str) -> Any:
    """The table's own name for a column, whatever its letter case and spaces."""
    matches = _matches(data, name)
    if len(matches) != 1:
        known = [str(column) for column in data.columns]
        guess = "".join(f" Did you mean `{close}`?" for close in get_close_matches(str(name), known, 1))
        raise DataError(f"The data have no column `{name}`.{guess} The columns are {listed(known, 20)}.")
    return matches[0]


def chosen(data: pd.DataFrame, names: Sequence[str] | str | None, besides: Sequence[str | None] = ()) -> list[Any]:
    """The columns named or, with no names, all but those `besides`."""
    if names:
        return list(dict.fromkeys(find(data, name) for name in ([names] if isinstance(names, str) else names)))
    others = {find(data, name) for name in besides if name}
    rest = [column for column in data.columns if column not in others]
    for column in rest:
        if _is_identifier(data[column]):
            raise DataError(
                f"The column `{column}` looks like an identifier or a row number. Name the columns to model."
            )
    if not rest:
        raise DataError("The data have no column left to model.")
    return rest


def _is_identifier(column: pd.Series) -> bool:
    if len(column) < 20 or not column.is_unique:
        return False
    if not pd.api.types.is_numeric_dtype(column):
        return True
    name = str(column.name).strip().casefold()
    # A run of whole numbers from zero may be the values of a frequency table.
    counts_rows = (column.min() != 0 or name.startswith("unnamed")) and bool((np.diff(np.sort(column)) == 1).all())
    return counts_rows or name == "id" or name.endswith(("_id", " id"))


def single(data: pd.DataFrame, name: str | None, option: str, besides: Sequence[str | None] = ()) -> Any:
    """The column named or, with no name, the one that is left."""
    rest = chosen(data, name, besides)
    if len(rest) > 1:
        raise DataError(f"Say which column is meant with `{option}`: the data have {listed(list(map(str, rest)), 20)}.")
    return rest[0]


def regression(
    data: pd.DataFrame, response: str | None, covariates: Sequence[str] | None, besides: Sequence[str] = ()
) -> tuple[Any, list[Any]]:
    """The response and the covariates, each by default what the other leaves."""
    response = single(data, response or ("y" if has(data, "y") else None), "response", [*(covariates or ()), *besides])
    if covariates is None and len({response, *(find(data, name) for name in besides)}) < len(data.columns):
        return response, chosen(data, None, [response, *besides])
    return response, list(covariates or ())


def _refuse(cells: pd.Series, bad: Any, wanted: str) -> None:
    if np.any(bad):
        row = int(np.argmax(bad))
        found = "is empty" if pd.isna(cells.iloc[row]) else f"holds {str(cells.iloc[row])!r}"
        raise DataError(
            f"Row {row + 1} of the column `{cells.name}` {found}, where {wanted} is needed ({np.sum(bad)} of "
            f"{len(cells)} rows are like this). Correct those rows or remove them."
        )


def numbers(data: pd.DataFrame, name: str, missing: bool = False) -> np.ndarray:
    """Finite numbers, with NaN in the empty cells if `missing` allows them."""
    cells = data[find(data, name)]
    values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    _refuse(cells, ~np.isfinite(values) & ~(missing & cells.isna().to_numpy()), "a number")
    if np.isnan(values).all():
        raise DataError(f"The column `{name}` has no values.")
    return values


def counts(data: pd.DataFrame, name: str, missing: bool = False) -> np.ndarray:
    """Whole numbers from zero, as floats so that NaN can mark the missing ones."""
    values = numbers(data, name, missing)
    _refuse(data[find(data, name)], (values < 0) | (values % 1 > 0), "a whole number from 0")
    return values


def positive(data: pd.DataFrame, name: str, missing: bool = False) -> np.ndarray:
    values = numbers(data, name, missing)
    _refuse(data[find(data, name)], values <= 0, "a number above 0")
    return values


def _spellings(cells: pd.Series) -> pd.Series:
    """Each cell as text, with whole numbers written alike however they were stored."""
    distinct = cells.dropna().unique()
    return cells.map(
        {v: str(int(v)) if isinstance(v, float) and v.is_integer() else str(v).strip() for v in distinct}
    ).astype(object)


def binary(data: pd.DataFrame, name: str, missing: bool = False) -> np.ndarray:
    """Ones and zeros, from 1/0, yes/no, true/false, positive/negative or H/T."""
    cells = data[find(data, name)]
    text = _spellings(cells).str.casefold()
    values = np.select([text.isin(_YES), text.isin(_NO)], [1.0, 0.0], np.nan)
    _refuse(cells, np.isnan(values) & ~(missing & cells.isna().to_numpy()), "1 or 0 (or yes or no)")
    return values


def levels(
    data: pd.DataFrame, name: str, missing: bool = False, least: int = 1, most: float = MOST_LEVELS
) -> tuple[np.ndarray, list[str]]:
    """Codes from 0, and the labels that they stand for, in ascending order. Letter case and spaces do not count.

    The codes are integers, masked where `missing` allows a cell to be empty.
    """
    cells = data[find(data, name)]
    _refuse(cells, cells.isna().to_numpy() & (not missing or cells.isna().all()), "a value")
    text = _spellings(cells)
    keys = text.str.casefold()
    labels = text.dropna().groupby(keys.dropna()).first()
    as_numbers = pd.to_numeric(labels, errors="coerce")
    labels = labels.iloc[np.argsort(as_numbers.to_numpy())] if as_numbers.notna().all() else labels
    if len(labels) > most:
        raise DataError(
            f"The column `{name}` has {len(labels)} distinct values, and the limit for a category is {most}."
        )
    if len(labels) < least:
        raise DataError(f"The column `{name}` holds only {labels.iloc[0]!r}, which tells no rows apart. Leave it out.")
    codes = labels.index.get_indexer(keys)
    return np.ma.masked_less(codes, 0) if (codes < 0).any() else codes, list(labels)


def with_covariates(data: pd.DataFrame, covariates: Sequence[str] | None) -> pd.DataFrame:
    """The rows that have every covariate. A warning says which are left out."""
    empty = data[chosen(data, covariates) if covariates else []].isna()
    lacking = empty.any(axis=1).to_numpy()
    names = listed([f"`{name}`" for name in empty.columns[empty.any()]])
    if lacking.all():
        raise DataError(f"No row has a value in all of {names}.")
    if lacking.any():
        rows = listed([str(row + 1) for row in np.flatnonzero(lacking)])
        message = f"{lacking.sum()} of {len(data)} rows are left out, having no value for {names}: rows {rows}."
        warnings.warn(message, DataWarning, stacklevel=2)
    return data[~lacking]


def design(data: pd.DataFrame, covariates: Sequence[str] | str | None) -> tuple[np.ndarray, list[str], np.ndarray]:
    """A design matrix with an intercept, the names of its terms, and the size of each term.

    A text covariate gets an indicator for each level but the first. Dividing a prior's scale by the sizes makes it
    follow the covariates' units; the intercept's size allows for covariates that lie far from zero.
    """
    columns = {"intercept": np.ones(len(data))}
    for name in chosen(data, covariates) if covariates else ():
        if pd.to_numeric(data[name], errors="coerce").notna().any():
            columns[str(name)] = numbers(data, name)
        else:
            codes, labels = levels(data, name, most=min(MOST_LEVELS, max(len(data) // 4, 3)))
            columns |= {f"{name}={label}": 1.0 * (codes == code) for code, label in enumerate(labels) if code}
    matrix = np.column_stack(list(columns.values()))
    sizes = np.where(matrix.std(axis=0) > 0, matrix.std(axis=0), 1.0)
    sizes[0] = 1 / np.linalg.norm(matrix.mean(axis=0) / sizes)
    return matrix, list(columns), sizes


def centre_and_spread(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of each column, for priors that follow the data's scale."""
    spread = np.nanstd(values, axis=0)
    return np.nanmean(values, axis=0), np.where(spread > 0, spread, 1.0)


def table_of(data: pd.DataFrame, cells: int) -> np.ndarray:
    """So many counts, from the column `count`, the one column of numbers, or the one row."""
    if len(data) == 1 and len(data.columns) == cells:
        return np.array([counts(data, name)[0] for name in data.columns]).astype(int)
    numeric = data.select_dtypes("number").columns
    values = counts(data, numeric[0] if len(numeric) == 1 and len(data.columns) <= 2 else "count").astype(int)
    if len(values) != cells or not values.sum():
        raise DataError(
            f"This model needs {cells} counts that are not all zero, but the data are {listed(list(map(str, values)))}."
        )
    return values
