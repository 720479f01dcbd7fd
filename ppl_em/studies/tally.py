"""Counts that a model makes itself, by adding up the rows of each kind."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ppl_em.columns import MOST_LEVELS
from ppl_em.errors import DataError
from ppl_em.studies.cells import Probe, Unwritable

MOST_ROWS = 10_000_000
# A column with more levels than this, for each count, describes the cases and does not classify them.
_LEVELS_PER_COUNT = 3


@dataclass(frozen=True)
class Tally:
    """`kinds` has a row for each count that one was found for, under its index. With no `counter`, a row is a case."""

    kinds: pd.DataFrame
    counter: Any

    def write(self, values: np.ndarray) -> pd.DataFrame:
        counts = values[self.kinds.index].astype(int)
        if counts.sum() < values.sum():
            raise Unwritable("one of the counts is zero in the table given, so there is no row to copy for it")
        if self.counter is not None:
            table = self.kinds.copy()
            table[self.counter] = counts
            return table.reset_index(drop=True)
        check_rows(int(counts.sum()))
        return self.kinds.iloc[np.repeat(np.arange(len(counts)), counts)].reset_index(drop=True)


def check_rows(rows: int) -> None:
    if rows > MOST_ROWS:
        raise DataError(f"The simulated table would have {rows:,} rows, and the limit is {MOST_ROWS:,}. Ask for fewer.")


def find_tallies(table: pd.DataFrame, values: np.ndarray, labels: Sequence[Any], probe: Probe) -> Iterator[Tally]:
    """Add one case of each kind, and see which count rises. The model's `labels` suggest kinds that never occur."""
    counters = [column for column in table.select_dtypes("number") if table[column].sum() == values.sum()]
    for counter in [*counters, *[None] * bool(len(table) == values.sum())]:
        others = [column for column in table.columns if column != counter]
        classifying = [column for column in others if table[column].nunique() <= _LEVELS_PER_COUNT * len(values)]
        if not classifying:
            continue
        seen = table.drop_duplicates(classifying).head(MOST_LEVELS)
        unseen = [seen.head(1).assign(**{str(column): label}) for column in classifying for label in labels]
        found: dict[int, pd.DataFrame] = {}
        for row in [*(seen.iloc[[index]].copy() for index in range(len(seen))), *unseen]:
            if counter is not None:
                row[counter] = 1
            after = probe(pd.concat([table, row], ignore_index=True)) if len(found) < len(values) else None
            if after is not None and np.abs(after - values).sum() == (after - values).max() == 1:
                found.setdefault(int((after - values).argmax()), row)
        if found:
            kinds = pd.concat(found.values()).set_axis(list(found)).sort_index()
            yield Tally(kinds, counter)
            return
