"""What a table's cells mean: missing values, numbers or text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ppl_em.errors import DataError
from ppl_em.findings import listed
from ppl_em.tables.grid import tidy
from ppl_em.tables.numerals import OTHER_MARK, values_of
from ppl_em.tables.rows import named

# "None" is not among them: it is an ordinary answer in a survey.
_MISSING_WORDS = ("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "#null!", "\\n", "missing")
USUAL_MISSING = frozenset([*_MISSING_WORDS, ".", "..", "?", "-", "--", "–", "—"])
# Digits that a number would lose: leading zeros, or more than a float holds.
_CODE = r"0[0-9]+|[0-9]{16,}"


def without_missing(table: pd.DataFrame, spellings: Sequence[str] | None, notices: list[str]) -> pd.DataFrame:
    """NaN in the cells that are blank or hold one of the spellings, by default the usual ones."""
    words = USUAL_MISSING if spellings is None else {tidy(str(word)).casefold() for word in spellings}
    codes = set(pd.to_numeric(pd.Series(list(words), dtype=object), errors="coerce").dropna())
    found: dict[str, None] = {}
    columns = {}
    for name, column in table.items():
        is_numeric = pd.api.types.is_numeric_dtype(column)
        distinct = [] if is_numeric and not codes else column.dropna().unique().tolist()
        # Beside "+", a "-" is a negative result.
        own = words - {"-"} if spellings is None and "+" in distinct else words
        absent = [cell for cell in distinct if (cell.casefold() in own if isinstance(cell, str) else cell in codes)]
        found |= dict.fromkeys(repr(str(cell)) for cell in absent)
        columns[name] = column.mask(column.isin([*absent, ""]))
    if found and spellings is None:
        notices.append(f"Cells that hold {listed(list(found))} are read as missing. `--missing` sets other spellings.")
    return pd.DataFrame(columns)


@dataclass(frozen=True)
class _Readings:
    """A column's distinct cells, and their values under each decimal mark (NaN where they have none)."""

    column: pd.Series
    codes: np.ndarray
    distinct: pd.Series
    values: dict[str, pd.Series]

    @classmethod
    def of(cls, column: pd.Series) -> "_Readings":
        codes, cells = pd.factorize(column.to_numpy(object))
        distinct = pd.Series(cells, dtype=object)
        is_text = np.array([isinstance(cell, str) for cell in cells], bool)
        texts, stored = distinct[is_text].astype("string"), distinct.mask(is_text).astype(float)
        values = {".": stored.fillna(values_of(texts, "."))}
        has_marks = texts.str.contains("[.,]").any()
        values[","] = stored.fillna(values_of(texts, ",")) if has_marks else values["."]
        if texts.str.fullmatch(_CODE).any() and not has_marks:
            values = dict.fromkeys(values, stored * np.nan)
        return cls(column, codes, distinct, values)

    def numbers(self, mark: str) -> int:
        return int(self.values[mark].notna().to_numpy()[self.codes[self.codes >= 0]].sum())

    @property
    def is_numeric(self) -> bool:
        return 2 * max(map(self.numbers, OTHER_MARK)) > int((self.codes >= 0).sum())

    @property
    def evident_mark(self) -> str | None:
        point, comma = map(self.numbers, ".,")
        return None if point == comma else "." if point > comma else ","

    def first(self, among: pd.Series) -> tuple[int, str]:
        """The row and the text of the first cell of these distinct ones."""
        code = int(among.argmax())
        return self.column.index[np.argmax(self.codes == code)], str(self.distinct[code])


def with_numbers(table: pd.DataFrame, decimal: str | None, point_is_usual: bool, notices: list[str]) -> pd.DataFrame:
    """Turn each column that is mostly numbers into numbers.

    Where a column's own cells do not show the decimal mark, the other columns' do. Failing that, 1.234 has a decimal
    point if `point_is_usual`, and 1,234 is refused.
    """
    numeric = {name: readings for name in table if (readings := _Readings.of(table[name])).is_numeric}
    evident = {readings.evident_mark for readings in numeric.values()} - {None}
    shared = evident.pop() if len(evident) == 1 else None
    columns, with_commas = {name: table[name].infer_objects() for name in table}, []
    for name, readings in numeric.items():
        mark = decimal or readings.evident_mark or shared or _unambiguous_mark(readings, point_is_usual)
        columns[name] = _converted(readings, mark, notices)
        if mark == "," and decimal is None and not readings.values[","].equals(readings.values["."]):
            with_commas.append(f"`{name}`")
    if with_commas:
        notices.append(f"Numbers in {listed(with_commas)} are read with a decimal comma. `--decimal` sets the mark.")
    return pd.DataFrame(columns)


def _unambiguous_mark(readings: _Readings, point_is_usual: bool) -> str:
    point, comma = readings.values["."], readings.values[","]
    doubtful = (point > comma) | (point < comma)
    if point_is_usual:
        doubtful &= readings.distinct.astype(str).str.contains(",")
    if doubtful.any():
        row, text = readings.first(doubtful)
        raise DataError(
            f"Row {row} of the column `{readings.column.name}` holds {text}, where the mark could be for decimals or "
            "thousands. Say which mark is the decimal one: `--decimal .` or `--decimal ,`."
        )
    return "."


def _converted(readings: _Readings, mark: str, notices: list[str]) -> pd.Series:
    values, column = readings.values[mark], readings.column
    odd = values.isna()
    if not odd.any() and (values % 1 == 0).all() and values.abs().max() < 2**53:
        values = values.astype(int)
    if odd.any():
        rows = column.index[np.isin(readings.codes, np.flatnonzero(odd))]
        notices.append(
            f"The column `{column.name}` holds numbers, but text such as {readings.first(odd)[1]!r} in {named(rows)}."
        )
        values = values.astype(object).mask(odd, readings.distinct)
    return pd.Series(values.reindex(readings.codes).to_numpy(), index=column.index)
