"""Find the table cell that each observed value comes from, and write other values in those cells."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_em.errors import ModelError
from ppl_em.reader.outcomes import Outcomes
from ppl_em.studies.coding import Coding, learn_coding

# What the model observes on another table; None if it rejects that table, or has other variables or shapes there.
type Probe = Callable[[pd.DataFrame], np.ndarray | None]

_PROBE_ATTEMPTS = 4


class Unwritable(ModelError):
    """No way was found to write draws as a table that the model reads back as those draws."""


class Link(NamedTuple):
    """These `rows` of a column hold these `elements` of the outcomes."""

    column: Any
    rows: np.ndarray
    elements: np.ndarray
    coding: Coding


class Flag(NamedTuple):
    """A column that says on which of its `limits`, if either, each value lies."""

    link: Link
    limits: np.ndarray


@dataclass(frozen=True)
class Cells:
    table: pd.DataFrame
    links: list[Link]
    flags: tuple[Flag, ...] = ()

    @property
    def rows(self) -> np.ndarray:
        """The row of each element."""
        rows = np.empty(sum(len(link.rows) for link in self.links), int)
        for link in self.links:
            rows[link.elements] = link.rows
        return rows

    def write(self, values: np.ndarray) -> pd.DataFrame:
        table = self.table.copy()
        for link in self.links:
            _fill(table, link, values[link.elements])
        for link, limits in self.flags:
            _fill(table, link, _sides(values[link.elements], limits))
        return table

    def flagged(self, values: np.ndarray, span: slice, limits: np.ndarray) -> "Cells":
        """With the columns, if there are any, that say which of a variable's values are censored."""
        elements, sides = np.arange(span.start, span.stop), _sides(values[span], limits)
        rows, flags = self.rows[span], list(self.flags)
        for column in self.table.columns.difference([link.column for link in self.links], sort=False):
            cells = self.table[column].iloc[rows]
            if 1 < cells.nunique() == len(np.unique(sides)) and (coding := learn_coding(cells, sides, True)):
                flags.append(Flag(Link(column, rows, elements, coding), limits))
        return Cells(self.table, self.links, tuple(flags))


def _sides(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return 1.0 * (values >= limits[1]) - (values <= limits[0])


def _fill(table: pd.DataFrame, link: Link, values: np.ndarray) -> None:
    cells, old = link.coding.cells(values), table[link.column]
    if cells.isna().any():
        raise Unwritable(
            f"the column `{link.column}` has no label for the value {values[cells.isna().argmax()]:g}, which never "
            "occurs in the table given"
        )
    numeric = pd.api.types.is_numeric_dtype(old) and not pd.api.types.is_bool_dtype(old)
    filled = old.to_numpy(float, copy=True, na_value=np.nan) if numeric else old.to_numpy(object, copy=True)
    if not numeric and link.coding.inverse is not None:
        cells = cells.map(lambda cell: f"{cell:.17g}" if isinstance(cell, float) else cell)
    filled[link.rows] = cells.to_numpy()
    fits = not numeric or (pd.api.types.is_integer_dtype(old) and not np.nansum(filled % 1))
    # A narrow integer type might not hold the draws.
    kind = ("Int64" if old.hasnans else np.int64) if numeric else old.dtype if link.coding.inverse is None else object
    table[link.column] = pd.Series(filled, table.index).astype(kind if fits else float)


def find_cells(table: pd.DataFrame, outcomes: Outcomes, probe: Probe) -> Iterator[Cells]:
    """Ways in which the outcomes may lie in the table, the quickest to find first. The caller verifies them."""
    if (links := _in_order(table, outcomes)) is not None:
        yield Cells(table, links)
    rng = np.random.default_rng(0)
    columns = [column for column in table.columns if _holds_outcomes(table, column, outcomes.values, probe, rng)]
    for _ in range(_PROBE_ATTEMPTS if columns else 0):
        if (links := _by_probing(table, columns, outcomes, probe, rng)) is not None:
            yield Cells(table, links)
            return


def _in_order(table: pd.DataFrame, outcomes: Outcomes) -> list[Link] | None:
    """The usual case: each variable has a row for each of the table's, and each of its columns matches one there."""
    links = list[Link]()
    for shape, places, span, discrete in zip(
        outcomes.shapes, outcomes.places, outcomes.spans, outcomes.discrete, strict=True
    ):
        width, rest = divmod(int(np.prod(shape)), len(table))
        if rest:
            return None
        for slot in np.unique(places % width):
            own = np.flatnonzero(places % width == slot)
            rows, elements, matches = places[own] // width, span.start + own, []
            for column in table.columns.difference([link.column for link in links], sort=False):
                if coding := learn_coding(table[column].iloc[rows], outcomes.values[elements], discrete):
                    matches.append(Link(column, rows, elements, coding))
            if not matches:
                return None
            links.append(max(matches, key=lambda link: link.coding.is_identity))
    return links


def _two_cells(column: pd.Series) -> list[Any]:
    """Two cells that the model is likely to tell apart: the extremes of numbers, or else the commonest labels."""
    if pd.api.types.is_numeric_dtype(column):
        return [column.min(), column.max() if column.nunique() > 1 else column.min() + 1]
    counts = column.value_counts()
    distinct = counts.index[~counts.index.astype(str).str.strip().str.casefold().duplicated()]
    return [distinct[0], distinct[min(1, len(distinct) - 1)]]


def _patterned(table: pd.DataFrame, columns: list[Any], bits: np.ndarray) -> pd.DataFrame:
    """Each cell of these columns set to one of two values, by (columns, rows) bits. Empty cells stay so."""
    changed = table.copy()
    for column, own in zip(columns, bits, strict=True):
        cells = pd.Series(np.array(_two_cells(table[column]), object)[own], table.index)
        changed[column] = cells.where(table[column].notna()).infer_objects()
    return changed


def _holds_outcomes(
    table: pd.DataFrame, column: Any, values: np.ndarray, probe: Probe, rng: np.random.Generator
) -> bool:
    """A covariate leaves the outcomes as they are, and a key only moves them about."""
    for share in (0.3, 0.7) if table[column].notna().any() else ():
        bits = 1 * (rng.permutation(len(table)) + 0.5 < share * len(table))
        seen = probe(_patterned(table, [column], bits[None]))
        if seen is not None and not np.array_equal(np.sort(seen), np.sort(values)):
            return True
    return False


def _by_probing(
    table: pd.DataFrame, columns: list[Any], outcomes: Outcomes, probe: Probe, rng: np.random.Generator
) -> list[Link] | None:
    """Number the cells, and flip in turn those with each binary digit. An element's changes spell its cell's number."""
    numbers = 1 + rng.permutation(len(columns) * len(table)).reshape(len(columns), -1)
    base = rng.integers(2, size=numbers.shape)
    if (before := probe(_patterned(table, columns, base))) is None:
        return None
    spelt = np.zeros(len(before), int)
    for digit in range(numbers.size.bit_length()):
        if (after := probe(_patterned(table, columns, base ^ (numbers >> digit & 1)))) is None:
            return None
        spelt |= (after != before).astype(int) << digit
    if spelt.min() < 1 or spelt.max() > numbers.size or len(np.unique(spelt)) < len(spelt):
        return None
    which, rows = np.divmod(np.argsort(numbers.ravel())[spelt - 1], len(table))
    links = []
    for span, discrete in zip(outcomes.spans, outcomes.discrete, strict=True):
        for index in np.unique(which[span]):
            elements = span.start + np.flatnonzero(which[span] == index)
            coding = learn_coding(table[columns[index]].iloc[rows[elements]], outcomes.values[elements], discrete)
            if coding is None:
                return None
            links.append(Link(columns[index], rows[elements], elements, coding))
    return links
