"""Refuse to rank likelihoods that are not densities of the same data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ppl_em.analysis.source import Source
from ppl_em.errors import DataError
from ppl_em.reader.outcomes import Outcomes
from ppl_em.reader.reading import Reading

type Opened = tuple[Reading, Source | None]


def check_same_data(candidates: Mapping[Any, Opened]) -> None:
    """The order of rows and of columns, the names of variables, and frequencies in place of repeats do not count."""
    names = list(candidates)
    for name in names[1:]:
        if cause := _difference(candidates[names[0]], candidates[name]):
            raise DataError(
                f"`{names[0]}` and `{name}` are not fitted to the same data, so their likelihoods cannot be ranked: "
                f"{cause}."
            )


def _difference(one: Opened, other: Opened) -> str:
    (first, source), (second, their_source) = one, other
    ours, theirs = _Observed(first), _Observed(second)
    notices = [notice for own in (source, their_source) if own is not None for notice in own.notices]
    advice = f" ({notices[0].rstrip('.')}). Drop those rows for every candidate" if notices else ""
    if not np.isclose(ours.count, theirs.count):
        return f"they observe {ours.count:,.10g} and {theirs.count:,.10g} values, so the rows or columns differ{advice}"
    if not _same_tallies(ours.tallies, theirs.tallies):
        return "they observe other values, from other rows or columns or on another scale" + (
            advice or ". To compare scales, give one model a distribution of the same values, such as `pm.LogNormal`"
        )
    if not np.isclose(ours.discrete, theirs.discrete):
        return "one gives probabilities to values that the other gives densities to"
    if source is not None and their_source is not None:
        shared = source.table.columns.intersection(their_source.table.columns, sort=False)
        if len(shared) and not _same_tallies(
            *([_row_tally(own.table[shared], r.frequencies)] for r, own in ((first, source), (second, their_source)))
        ):
            return "their tables have different rows"
        # Different rows may hold the same values, but hardly in the same order.
        if source.notices != their_source.notices and not np.array_equal(
            ours.in_order, theirs.in_order, equal_nan=True
        ):
            return f"they leave out different rows{advice}"
    return ""


class _Observed:
    """How often each value occurs in each column, and each set of values in a row."""

    def __init__(self, reading: Reading) -> None:
        outcomes, frequencies = Outcomes(reading.variables), reading.frequencies
        by_length: dict[int, list[np.ndarray]] = {}
        self.count = self.discrete = 0.0
        for array, discrete in zip(outcomes.by_name(outcomes.values).values(), outcomes.discrete, strict=True):
            table = np.atleast_1d(array).reshape(len(np.atleast_1d(array)), -1).astype(float)
            by_length.setdefault(len(table), []).append(table)
            count = _weights(len(table), frequencies) @ (~np.isnan(table)).sum(axis=1)
            self.count, self.discrete = self.count + count, self.discrete + discrete * count
        tables = [np.hstack(own) for own in by_length.values()]
        self.in_order = np.concatenate([np.sort(table, axis=1).ravel() for table in tables])
        pieces = [piece for table in tables for piece in (np.sort(table, axis=1), *table.T[:, :, None])]
        self.tallies = [_row_tally(pd.DataFrame(piece), frequencies) for piece in pieces]


def _weights(rows: int, frequencies: np.ndarray | None) -> np.ndarray:
    return frequencies if frequencies is not None and len(frequencies) == rows else np.ones(rows)


def _row_tally(table: pd.DataFrame, frequencies: np.ndarray | None) -> pd.Series:
    """The frequency of each distinct row that is not empty, by the row's hash."""
    table = table.astype(dict.fromkeys(table.select_dtypes("number").columns, float))
    weights = _weights(len(table), frequencies) * table.notna().any(axis=1).to_numpy()
    hashes = pd.util.hash_pandas_object(table.where(table.notna()), index=False).to_numpy()
    return pd.Series(weights[weights > 0]).groupby(hashes[weights > 0]).sum()


def _same_tallies(ours: list[pd.Series], theirs: list[pd.Series]) -> bool:
    def ordered(tallies: list[pd.Series]) -> list[tuple[bytes, bytes]]:
        return sorted((own.index.to_numpy().tobytes(), own.to_numpy().round(6).tobytes()) for own in tallies)

    return ordered(ours) == ordered(theirs)
