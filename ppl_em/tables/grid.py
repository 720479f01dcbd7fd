"""A file's cells, before it is known which of them make the table."""

import string
import unicodedata
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ppl_em.errors import DataError
from ppl_em.tables.limits import check_shape
from ppl_em.tables.rows import ROW

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u2060\x1a"))
_FULL_WIDTH = {ord(plain) + 0xFEE0: plain for plain in string.ascii_letters + string.digits + ".-+"}


def tidy(text: str) -> str:
    """Without outer or invisible spaces, with one space for each run, and with one form of each letter and digit."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE).translate(_FULL_WIDTH))
    return " ".join(text.split())


def grid_of(rows: Sequence[Sequence[Any]]) -> pd.DataFrame:
    """Rows numbered from 1, and columns from 0. An empty cell is None."""
    width = max(map(len, rows), default=0)
    check_shape(len(rows), width)
    cells = [[(tidy(cell) or None) if isinstance(cell, str) else cell for cell in row] for row in rows]
    for row in cells:
        row.extend([None] * (width - len(row)))
    grid = pd.DataFrame(cells, index=pd.RangeIndex(1, len(rows) + 1, name=ROW), dtype=object)
    if not grid.notna().to_numpy().any():
        raise DataError("The table is empty.")
    return grid


def letters(column: int) -> str:
    """A spreadsheet's name for a column."""
    return (letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)
