"""Find the table among a file's cells: its header, and the titles, notes and totals around it."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ppl_em.errors import DataError
from ppl_em.tables.cells import USUAL_MISSING
from ppl_em.tables.grid import letters
from ppl_em.tables.numerals import is_number
from ppl_em.tables.rows import named

_ROWS_SEARCHED = 200
_MOST_NOTES = 20
_TOTAL = r"(?:(?:grand |sub-?)?totals?|totale|totaal|sum|summe|somme|gesamt|insgesamt|合计|总计|小计)"
_SUMMARY = re.compile(rf"(?:{_TOTAL}|mean|average|median|平均值?)(?:\W.*)?", re.IGNORECASE)
_NOTE = re.compile(r"(?:notes?|sources?|quelle|fuente|注|备注|说明|(?:数据|资料)?来源) ?[:：]|[*†©]|# ", re.IGNORECASE)


def _is_word(cell: object) -> bool:
    return isinstance(cell, str) and not is_number(cell) and cell.casefold() not in USUAL_MISSING


def _is_numeric(cells: pd.Series) -> bool:
    return 2 * sum(map(is_number, cells)) > len(cells)


def _is_labels(rows: pd.DataFrame, row: int) -> bool:
    """Whether a row holds only words that no other row has in the same column, as a header or a note does."""
    cells = rows.loc[row].dropna()
    return all(_is_word(cell) and (rows[column] == cell).sum() == 1 for column, cell in cells.items())


def _left_out(rows: pd.DataFrame, what: str, notices: list[str]) -> None:
    if len(rows):
        start = str(rows.iloc[0].dropna().iloc[0])[:60]
        notices.append(f"Left out as {what}: {named(rows.index)} ({start!r}).")


def find_header(grid: pd.DataFrame) -> int:
    """The first row that is about as wide as the table, unless a later one is clearly the header."""
    top = grid.dropna(how="all").head(_ROWS_SEARCHED).dropna(how="all", axis=1)
    filled = top.notna().sum(axis=1)
    width = filled.max()
    # A column of row names often has no name of its own.
    is_full = (filled == width) | (top.iloc[:, 1:].notna().all(axis=1) & (width > 1))
    first, full = (is_full | (2 * filled > width)).idxmax(), is_full.idxmax()
    if first < full < top.index[-1] and filled.index.get_loc(full) <= _MOST_NOTES and _is_labels(top.loc[first:], full):
        return int(full)
    for row, below in zip(top.index[1:_MOST_NOTES], top.index[2:], strict=False):
        if any(map(is_number, top.loc[row])):
            break
        # A title as wide as the table shows in the empty row between it and the words above the numbers.
        set_apart = row > first and row - 1 not in top.index and is_full[row]
        if set_apart and _is_labels(top, row) and any(map(is_number, top.loc[below])):
            return int(row)
    return int(first)


def body_of(grid: pd.DataFrame, header: int, notices: list[str]) -> pd.DataFrame:
    """The rows of data under the header, with any empty ones between them."""
    rows = grid.dropna(how="all")
    if header not in rows.index:
        raise DataError(f"Row {header} is empty or past the end, so it is not the header. Check `--header-row`.")
    _left_out(rows.loc[: header - 1], "a title above the header", notices)
    names, rows = rows.loc[header].dropna(), rows.loc[header + 1 :]
    repeats = (rows[names.index] == names).all(axis=1) & (len(names) > 1)
    _left_out(rows[repeats], "a repeat of the header", notices)
    rows = rows[~repeats]
    rows = rows.iloc[: len(rows) - _footer_length(rows, len(names), notices)]
    rows = rows.iloc[_subheader_length(rows, notices) :]
    if rows.empty:
        raise DataError(f"There are no rows of data under the header, row {header}.")
    return grid.loc[rows.index[0] : rows.index[-1]].drop(index=repeats.index[repeats], errors="ignore")


def _subheader_length(rows: pd.DataFrame, notices: list[str]) -> int:
    """Survey tools and laboratories put the questions or the units under the names."""
    top, length = rows.head(_ROWS_SEARCHED), 0
    regular = [column for column, cells in top.items() if _is_regular(cells.dropna())] if len(top) >= 10 else []
    while length < 2 and top.iloc[length:][regular].head(1).notna().to_numpy().sum() >= 2:
        if not _is_labels(top, top.index[length]):
            break
        length += 1
    _left_out(top.head(length), "more of the header", notices)
    return length


def _is_regular(cells: pd.Series) -> bool:
    """Numbers or a few categories, among which a word that occurs once stands out."""
    return _is_numeric(cells) or 3 * cells.nunique() <= len(cells)


def _footer_length(rows: pd.DataFrame, width: int, notices: list[str]) -> int:
    end, length = rows.tail(_ROWS_SEARCHED), 0
    last = end.index[-_MOST_NOTES:]
    after_gaps = last[1:][np.diff(last) > 1]
    while length < min(_MOST_NOTES, len(end) - 1):
        row = end.index[-1 - length]
        if not _is_footer(end, row, width, set_apart=any(row >= after_gaps)):
            break
        length += 1
    _left_out(end.tail(length), "totals or notes below the table", notices)
    return length


def _is_footer(rows: pd.DataFrame, row: int, width: int, set_apart: bool) -> bool:
    cells = rows.loc[row].dropna()
    first, column = cells.iloc[0], rows[cells.index[0]].dropna()
    if not _is_word(first) or (column == first).sum() > 1:
        return False
    if _SUMMARY.fullmatch(first) and not any(map(_is_word, cells.iloc[1:])):
        # In a short table of frequencies, "Average" is an answer.
        is_answer = first.casefold() == "average" and len(column) <= 10 and not set_apart
        return any(map(is_number, column)) or (width > 1 and not is_answer)
    is_sentence = len(" ".join(map(str, cells)).split()) >= 3
    if len(cells) == width > 1 and not set_apart:
        return False
    if _NOTE.match(first):
        return True
    if width == 1:
        return set_apart and is_sentence
    is_leftmost = cells.index[0] == rows.notna().any().idxmax()
    is_out_of_place = set_apart or (is_leftmost and (is_sentence or _is_numeric(column)))
    return is_out_of_place and len(cells) <= max(1, (width - 1) * set_apart) and _is_labels(rows, row)


def with_names(body: pd.DataFrame, names: pd.Series, is_given: bool, notices: list[str]) -> pd.DataFrame:
    """Name the columns, and leave out those with neither a name nor data. `is_given` if the user chose the header."""
    if not is_given and all(map(is_number, names.dropna())):
        raise DataError(
            f"Row {names.name} holds numbers, not names. Add a header that names the columns or, if these are their "
            f"names, give `--header-row {names.name}`."
        )
    filled = body.notna().sum()
    used = [column for column in body if filled[column] or pd.notna(names[column])]
    for column in [column for column in used[1:] if pd.isna(names[column]) and not is_given]:
        if 2 * filled[column] > filled.max():
            raise DataError(
                f"Column {letters(column)} has data, but no name in row {names.name}, which looks like the header. "
                "Name it, or give the header's row with `--header-row`."
            )
        notices.append(f"Column {letters(column)} is left out: it has no name, and only stray cells.")
        used.remove(column)
    labels = (f"unnamed {letters(column)}" if pd.isna(names[column]) else str(names[column]) for column in used)
    return body[used].set_axis(distinct_names(labels, notices), axis=1)


def distinct_names(names: Iterable[str], notices: list[str]) -> list[str]:
    names = list(names)
    taken, seen = set(names), Counter[str]()
    for place, name in enumerate(names):
        seen[name] += 1
        if seen[name] > 1:
            while f"{name} ({seen[name]})" in taken:
                seen[name] += 1
            names[place] = f"{name} ({seen[name]})"
            notices.append(f"Several columns are called `{name}`. A later one is read as `{names[place]}`.")
    return names


def check_for_totals(table: pd.DataFrame, notices: list[str]) -> None:
    """Point out rows that may be totals, but that may as well be data."""
    rows, numbers = table.dropna(how="all"), table.select_dtypes("number").dropna(how="all")
    suspects = set()
    if len(numbers) >= 5:
        above, last = numbers.iloc[:-1], numbers.iloc[-1]
        if (np.isclose(above.sum(), last, rtol=1e-6) & (last > above.max()) & (above.min() >= 0)).any():
            suspects.add(numbers.index[-1])
    for _, column in rows.select_dtypes(exclude="number").iloc[:, :2].items():
        words = [
            cell
            for cell, times in column.value_counts().items()
            if re.fullmatch(rf"{_TOTAL}:?", str(cell), re.IGNORECASE) or (times == 1 and _SUMMARY.fullmatch(str(cell)))
        ]
        suspects.update(column.index[column.isin(words)])
    if suspects:
        notices.append(f"Read as data, but perhaps totals: {named(sorted(suspects))}. If so, delete them.")
