"""Take checked columns from a table, for model files.

PyMC rounds observed numbers to whole ones without a word, so a model file should check its counts first.
"""

import warnings
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from ppl_em.errors import DataError, DataWarning
from ppl_em.findings import listed
from ppl_em.tables import roles
from ppl_em.tables.grid import tidy
from ppl_em.tables.rows import named, row_numbers

MOST_LEVELS = 200
MOST_LEVELS_UNNAMED = 20
_YES, _NO = (
    ("1", "h", "heads", "yes", "y", "true", "positive", "pos", "+", "是", "正", "阳性"),
    ("0", "t", "tails", "no", "n", "false", "negative", "neg", "-", "否", "反", "阴性"),
)


def _key(name: Any) -> str:
    return tidy(str(name)).casefold()


def _notify(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)


def _matches(data: pd.DataFrame, name: str) -> list[Any]:
    return [name] if name in data.columns else [column for column in data.columns if _key(column) == _key(name)]


def has(data: pd.DataFrame, name: str) -> bool:
    return bool(_matches(data, name))


def find(data: pd.DataFrame, name: str) -> Any:
    """The table's own name for a column, whatever its letter case and spaces."""
    matches = _matches(data, name)
    if len(matches) != 1:
        known = [str(column) for column in data.columns]
        by_key = {_key(column): column for column in known}
        guess = "".join(f" Did you mean `{by_key[close]}`?" for close in get_close_matches(_key(name), by_key, 1))
        raise DataError(f"The data have no column `{name}`.{guess} The columns are {listed(known, 20)}.")
    return matches[0]


def identifiers(data: pd.DataFrame) -> list[Any]:
    """The columns that say which row is which."""
    return [name for name in data.columns if roles.role_of(data[name]) == roles.IDENTIFIER]


def _unnamed(
    data: pd.DataFrame, besides: Sequence[str | None], role_of: Callable[[pd.Series], str | None]
) -> list[Any]:
    """The columns to model when none is named. A warning says which are left out."""
    others = {find(data, name) for name in besides if name}
    found = {name: role_of(data[name]) for name in data.columns if name not in others}
    for name, role in found.items():
        if role is not None:
            _notify(f"The column `{name}` is left out: it is {role}. To model it, name it among the columns to use.")
        elif roles.may_identify(data[name]):
            _notify(f"The column `{name}` is modelled, but may be an identifier. If so, name the columns to use.")
    return [name for name, role in found.items() if role is None]


def chosen(
    data: pd.DataFrame,
    names: Sequence[str] | str | None,
    besides: Sequence[str | None] = (),
    role_of: Callable[[pd.Series], str | None] = roles.role_of,
) -> list[Any]:
    """The columns named or, with no names, all but those `besides` and identifiers, dates and free text."""
    if names:
        return list(dict.fromkeys(find(data, name) for name in ([names] if isinstance(names, str) else names)))
    if rest := _unnamed(data, besides, role_of):
        return rest
    reasons = [f"`{name}` is {role}" for name in data.columns if (role := role_of(data[name]))]
    raise DataError(
        f"The data have no column left to model{': ' * bool(reasons)}{listed(reasons)}. Name the columns to use."
    )


def items(data: pd.DataFrame, names: Sequence[str] | str | None, besides: Sequence[str | None] = ()) -> list[Any]:
    """As `chosen`, for categories: a column with one value, or with very many, is used only if it is named."""
    return chosen(data, names, besides, _role_among_items)


def _role_among_items(column: pd.Series) -> str | None:
    if role := roles.role_of(column):
        return role
    distinct = _spellings(column).str.casefold().nunique()
    if distinct > MOST_LEVELS_UNNAMED:
        return f"too varied for a category, with {distinct} values"
    return "the same in every row" if distinct == 1 else None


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
    return response, _unnamed(data, [response, *besides], roles.role_of) if covariates is None else list(covariates)


def refuse(cells: pd.Series, bad: Any, wanted: str) -> None:
    """Raise a `DataError` that names the row of the first of the cells that are `bad`, if any is."""
    if np.any(bad):
        row = int(np.argmax(bad))
        found = "is empty" if pd.isna(cells.iloc[row]) else f"holds {str(cells.iloc[row])!r}"
        raise DataError(
            f"Row {row_numbers(cells)[row]} of the column `{cells.name}` {found}, where {wanted} is needed "
            f"({np.sum(bad)} of {len(cells)} rows are like this). Correct those rows or remove them."
        )


def _as_numbers(cells: pd.Series) -> np.ndarray:
    # pandas would turn dates into counts of some small unit of time.
    plain = cells if pd.api.types.is_numeric_dtype(cells) else cells.astype(object)
    return pd.to_numeric(plain, errors="coerce").to_numpy(float, na_value=np.nan)


def numbers(data: pd.DataFrame, name: str, missing: bool = False) -> np.ndarray:
    """Finite numbers, with NaN in the empty cells if `missing` allows them."""
    cells = data[find(data, name)]
    values = _as_numbers(cells)
    refuse(cells, ~np.isfinite(values) & ~(missing & cells.isna().to_numpy()), "a number")
    if np.isnan(values).all():
        raise DataError(f"The column `{name}` has no values.")
    return values


def counts(data: pd.DataFrame, name: str, missing: bool = False) -> np.ndarray:
    """Whole numbers from zero, as floats so that NaN can mark the missing ones."""
    values = numbers(data, name, missing)
    refuse(data[find(data, name)], (values < 0) | (values % 1 > 0), "a whole number from 0")
    return values


def nonnegative(data: pd.DataFrame, name: str, missing: bool = False) -> np.ndarray:
    values = numbers(data, name, missing)
    refuse(data[find(data, name)], values < 0, "a number from 0")
    return values


def positive(data: pd.DataFrame, name: str, missing: bool = False) -> np.ndarray:
    values = numbers(data, name, missing)
    refuse(data[find(data, name)], values <= 0, "a number above 0")
    return values


def _spellings(cells: pd.Series) -> pd.Series:
    """Each cell as text, with whole numbers written alike however they were stored."""
    cells = cells.astype(object)
    distinct = cells.dropna().unique()
    return cells.map(
        {v: str(int(v)) if isinstance(v, float) and v.is_integer() else tidy(str(v)) for v in distinct}
    ).astype(object)


def binary(data: pd.DataFrame, name: str, missing: bool = False) -> np.ndarray:
    """Ones and zeros, from 1/0, yes/no, true/false, positive/negative or H/T."""
    cells = data[find(data, name)]
    text = _spellings(cells).str.casefold()
    values = np.select([text.isin(_YES), text.isin(_NO)], [1.0, 0.0], np.nan)
    refuse(cells, np.isnan(values) & ~(missing & cells.isna().to_numpy()), "1 or 0 (or yes or no)")
    return values


def _labels(cells: pd.Series, text: pd.Series) -> pd.Series:
    """The commonest spelling of each category, in the categories' order, indexed by its lower case."""
    spellings = text.value_counts().index
    labels = pd.Series(spellings, index=spellings.str.casefold())
    variants, labels = labels[labels.index.duplicated()], labels[~labels.index.duplicated()].sort_index()
    if len(variants):
        merged = listed([f"{variant!r} as {labels[key]!r}" for key, variant in variants.items()], 3)
        _notify(f"Letter case does not count in the column `{cells.name}`, which reads {merged}.")
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered:
        order = _spellings(cells.cat.categories.to_series()).str.casefold().drop_duplicates()
        return labels[[key for key in order if key in labels.index]]
    as_numbers = _as_numbers(labels)
    return labels if np.isnan(as_numbers).any() else labels.iloc[np.argsort(as_numbers)]


def levels(
    data: pd.DataFrame, name: str, missing: bool = False, least: int = 1, most: float = MOST_LEVELS
) -> tuple[np.ndarray, list[str]]:
    """Codes from 0, and the labels that they stand for, in ascending order or that of an ordered Categorical.

    Letter case and spaces do not count. The codes are integers, masked where `missing` allows an empty cell.
    """
    cells = data[find(data, name)]
    refuse(cells, cells.isna().to_numpy() & (not missing or cells.isna().all()), "a value")
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iu":
        # Whole numbers have one spelling, and identifiers can be too many to treat as text.
        codes, distinct = pd.factorize(cells, sort=True)
        labels = list(map(str, distinct))
    else:
        text = _spellings(cells)
        by_key = _labels(cells, text)
        codes, labels = by_key.index.get_indexer(text.str.casefold()), list(by_key)
    if len(labels) > most:
        raise DataError(
            f"The column `{name}` has {len(labels)} distinct values, and the limit for a category is {most}."
        )
    if len(labels) < least:
        raise DataError(f"The column `{name}` holds only {labels[0]!r}, which tells no rows apart. Leave it out.")
    return np.ma.masked_less(codes, 0) if (codes < 0).any() else codes, labels


def with_covariates(data: pd.DataFrame, covariates: Sequence[str] | None) -> pd.DataFrame:
    """The rows that have every covariate. A warning says which are left out."""
    empty = data[chosen(data, covariates) if covariates else []].isna()
    lacking = empty.any(axis=1).to_numpy()
    names = listed([f"`{name}`" for name in empty.columns[empty.any()]])
    if lacking.all():
        raise DataError(f"No row has a value in all of {names}.")
    if lacking.any():
        rows = named(row_numbers(data)[lacking])
        _notify(f"{lacking.sum()} of {len(data)} rows are left out, having no value for {names}: {rows}.")
    return data[~lacking]


def design(data: pd.DataFrame, covariates: Sequence[str] | str | None) -> tuple[np.ndarray, list[str], np.ndarray]:
    """A design matrix with an intercept, the names of its terms, and the size of each term.

    A text covariate gets an indicator for each level but the first. Dividing a prior's scale by the sizes makes it
    follow the covariates' units; the intercept's size allows for covariates that lie far from zero.
    """
    columns = {"intercept": np.ones(len(data))}
    for name in chosen(data, covariates) if covariates else ():
        if np.isfinite(_as_numbers(data[name])).any():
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
    candidates = numeric if len(data.columns) == 2 else data.columns
    values = counts(data, candidates[0] if len(candidates) == 1 else "count").astype(int)
    if len(values) != cells or not values.sum():
        raise DataError(
            f"This model needs {cells} counts that are not all zero, but the data are {listed(list(map(str, values)))}."
        )
    return values
