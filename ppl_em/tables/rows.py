"""Row numbers as the user sees them, for messages."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ppl_em.findings import listed

ROW = "row"


def row_numbers(rows: pd.DataFrame | pd.Series) -> np.ndarray:
    """Each row's number in its file or, for a table made in Python, its place counted from 1."""
    if rows.index.name == ROW:
        return rows.index.to_numpy()
    places = rows.index.to_numpy() if pd.api.types.is_integer_dtype(rows.index) else np.arange(len(rows))
    runs = [run.split(":") for run in rows.attrs.get(ROW, "").split()]
    known = np.concatenate([np.arange(0), *(np.arange(int(first), int(last) + 1) for first, last in runs)])
    return known[places] if np.isin(places, np.arange(len(known))).all() else places + 1


def renumbered(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows indexed from 0, with their numbers remembered for `row_numbers`."""
    numbers, fresh = row_numbers(rows), rows.reset_index(drop=True)
    breaks = np.flatnonzero(np.diff(numbers) != 1)
    runs = zip(numbers[np.r_[0, breaks + 1]], numbers[np.r_[breaks, -1]], strict=True) if len(rows) else ()
    # pandas copies `attrs` deeply in every operation, which costs nothing for a string.
    fresh.attrs[ROW] = " ".join(f"{first}:{last}" for first, last in runs)
    return fresh


def named(numbers: Iterable[int]) -> str:
    """As in "row 4" or "rows 4, 7 and 9"."""
    texts = [str(number) for number in numbers]
    return f"row{'s' * (len(texts) > 1)} {listed(texts)}"
