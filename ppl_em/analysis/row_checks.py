"""Probe a model function for ways in which one row's score would depend on the rows around it."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ppl_em import columns
from ppl_em.analysis.precedent import Precedent, alike, evidence_of
from ppl_em.errors import ModelError

_PROBED_ROWS = 10_000


def check_order(precedent: Precedent) -> None:
    """Rows in reverse should give their units in reverse, as they do not after a sort, a lag or a fill from above."""
    table = precedent.source.table
    rows = table.iloc[np.argsort(precedent.codes(table), kind="stable")[:_PROBED_ROWS]]
    forwards, backwards = (_scores(precedent, own) for own in (rows, rows[::-1]))
    if not alike(forwards, [each[::-1] for each in backwards]):
        raise ModelError(
            "The model function reorders the rows, or scores a row by its neighbours, so it cannot be applied to some "
            "rows alone. Sort the table, fill its gaps and add lagged columns beforehand."
        )


def check_new_cells(precedent: Precedent, rows: pd.DataFrame) -> None:
    """Refuse a new number that is coded by its rank, and a gap that is filled from other rows."""
    table, whole = precedent.source.table, precedent.source.table.dropna()
    for name in table.select_dtypes("number").columns.difference([precedent.key]) if len(whole) else ():
        unseen, top = (rows[name].notna() & ~rows[name].isin(table[name])).to_numpy(), table[name].max()
        if unseen.any() and table[name].nunique() <= columns.MOST_LEVELS:
            is_level = _leans(precedent, whole, name, top + 2, [top + 1])
            columns.refuse(rows[name], unseen & is_level, "a level of the fitted data, which the model ranks,")
        if (gaps := rows[name].isna().to_numpy()).any():
            is_filled = _leans(precedent, whole, name, np.nan, [table[name].min(), top])
            columns.refuse(rows[name], gaps & is_filled, "a value, which the model would take from other new rows,")


def _scores(precedent: Precedent, rows: pd.DataFrame) -> list[np.ndarray]:
    return list(evidence_of(precedent.extended(rows).problem, precedent.values, by_step=True))


def _leans(precedent: Precedent, whole: pd.DataFrame, name: Any, value: Any, before: list[Any]) -> bool:
    """Whether a row with this value in the column scores otherwise after a row with any of those."""

    def last_score(values: list[Any]) -> list[np.ndarray]:
        rows = whole.iloc[[0] * len(values)].copy()
        rows[name] = values
        if precedent.key is not None:
            rows[precedent.key] = np.arange(len(rows))
        scores = _scores(precedent, rows)
        return [each[len(values) - 1 :] for each in scores]

    # A probe that the function refuses shows nothing, and the rows themselves will meet the same refusal.
    with suppress(Exception):
        return not all(alike(last_score([value]), last_score([other, value])) for other in before)
    return False
