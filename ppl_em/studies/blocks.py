"""A table as blocks of rows, each a unit or a sequence, that can be copied or left out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ppl_em.columns import MOST_LEVELS
from ppl_em.studies.tally import check_rows

# A column of numbers with more distinct values than this is taken for a measurement.
_MOST_NUMBERED_LEVELS = 12


def apportioned(shares: np.ndarray, total: int) -> np.ndarray:
    """Whole numbers in proportion to the shares. What is left over is spread by a fixed systematic sample."""
    exact = shares * (total / shares.sum())
    counts = np.floor(exact + 1e-9).astype(int)
    # A shuffled order keeps a table that is sorted, or that alternates, from tilting the sample.
    order = np.random.default_rng(0).permutation(len(shares))
    counts[order] += np.diff(np.floor(np.cumsum((exact - counts)[order].clip(0)) + 0.5), prepend=0).astype(int)
    return counts


def renamed(labels: pd.Series, copy: np.ndarray) -> Any:
    """Labels that tell copies apart. Numbers and times run on evenly from the least, in order of copy and value."""
    if labels.dtype.kind not in "iufM":
        return np.where(copy == 0, labels.astype(str), labels.astype(str) + "-" + (copy + 1).astype(str))
    codes, distinct = pd.factorize(labels, sort=True)
    rank = np.unique(copy * len(distinct) + codes, return_inverse=True)[1]
    step = np.diff(distinct.to_numpy()).min() if labels.dtype.kind == "M" and len(distinct) > 1 else 1
    return distinct.to_numpy()[0] + rank * step


@dataclass(frozen=True)
class Blocks:
    """
    Attributes
    ----------
    key
        The column whose values are the blocks; None if each row is one.
    names
        The columns that name rows, and so must not repeat.
    frequencies
        How many units each block stands for, if not one.
    in_order
        Whether the blocks are the steps of a series, of which a part has to be its beginning.
    """

    table: pd.DataFrame
    key: Any
    names: list[Any]
    frequencies: np.ndarray | None
    unit: str
    in_order: bool = False

    @cached_property
    def _block(self) -> np.ndarray:
        return (
            np.arange(len(self.table))
            if self.key is None
            else pd.factorize(self.table[self.key], use_na_sentinel=False)[0]
        )

    @property
    def count(self) -> int:
        return int(self._block.max()) + 1

    @property
    def size(self) -> int:
        return self.count if self.frequencies is None else round(self.frequencies.sum())

    def on(self, table: pd.DataFrame) -> "Blocks":
        return replace(self, table=table, frequencies=None)

    def _copies(self, size: int) -> np.ndarray:
        if self.in_order:
            return size // self.count + (np.arange(self.count) < size % self.count)
        return apportioned(np.ones(self.count) if self.frequencies is None else self.frequencies, size)

    def first(self, size: int) -> np.ndarray:
        """A mask of the rows of so many blocks."""
        return self._copies(size)[self._block] > 0

    def resized(self, size: int) -> pd.DataFrame:
        copies, needed = self._copies(size), self._introducing()
        if (
            not self.in_order
            and 0 < (lacking := needed & (copies == 0)).sum() <= (spare := copies - needed * (copies > 0)).sum()
        ):
            copies += lacking - apportioned(spare, int(lacking.sum()))
        return self.copied(copies)

    def _introducing(self) -> np.ndarray:
        """A mask of the blocks in which some level first occurs. With them, a model finds the same levels."""
        needed = np.zeros(self.count, bool)
        counted = (
            np.arange(len(self.table)) if self.frequencies is None else np.argsort(self.frequencies == 0, kind="stable")
        )
        for column in self.table.columns.difference([self.key, *self.names], sort=False):
            cells = self.table[column].iloc[counted]
            if cells.nunique() <= (_MOST_NUMBERED_LEVELS if pd.api.types.is_numeric_dtype(cells) else MOST_LEVELS):
                needed[self._block[counted[~cells.duplicated() & cells.notna()]]] = True
        return needed

    def copied(self, copies: np.ndarray) -> pd.DataFrame:
        """Each block so many times, in cycles that keep the table's order."""
        repeats = copies[self._block]
        check_rows(int(repeats.sum()))
        rows = np.repeat(np.arange(len(repeats)), repeats)
        copy = np.arange(len(rows)) - np.repeat(np.cumsum(repeats) - repeats, repeats)
        order = np.argsort(copy, kind="stable")
        table = self.table.iloc[rows[order]].reset_index(drop=True)
        for column in dict.fromkeys([*self.names, *([] if self.key is None else [self.key])]):
            table[column] = renamed(table[column], copy[order])
        return table
