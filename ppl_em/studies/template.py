"""Make a design of any size from the table that a model was given."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ppl_em.analysis.source import Source
from ppl_em.errors import DataError, ModelError
from ppl_em.likelihood.latents.chain import Chain
from ppl_em.reader.outcomes import Outcomes
from ppl_em.reader.reading import Reading
from ppl_em.studies.blocks import Blocks, apportioned, renamed
from ppl_em.studies.cells import Unwritable
from ppl_em.studies.design import Design, Draw, Writer, rebuilt, same_likelihood
from ppl_em.studies.opening import beside, call_with
from ppl_em.studies.values import parameter_labels

HOOK = "resized_table"


class OtherParameters(ModelError):
    """On a table of this size the model cannot be built, or is not the same model."""


def _unit_counts(reading: Reading) -> list[int]:
    """For each group, its units or, if it has several, its sequences."""
    counts = []
    for group, part in zip(reading.layout.groups, reading.problem.parts, strict=True):
        sequences = int((part.move < 0).sum()) if isinstance(part, Chain) else 1
        counts.append(sequences if sequences > 1 else group.units)
    return counts


class Template:
    def __init__(self, reading: Reading, source: Source | None) -> None:
        if reading.frequencies is not None and (source is None or len(reading.frequencies) != len(source.table)):
            raise ModelError(
                "New data cannot be drawn for `weights` that are not those of a table's rows. Pass a model file's "
                "function with `data=`, and name the column of frequencies."
            )
        self.reading, self.source = reading, source
        self._given = Design(reading, source, None if source is None else source.table.reset_index(drop=True))
        self._resize = None if source is None else beside(source.function, HOOK)

    def _read(self, table: pd.DataFrame) -> Reading:
        assert self.source is not None
        return Reading(rebuilt(self.source, table))

    @cached_property
    def _used(self) -> pd.DataFrame:
        """The table, less the rows that the model leaves out. Those would carry real outcomes into simulated data."""
        table, outcomes = self._given.table, self._given.outcomes
        assert table is not None and self.source is not None
        if self._given.is_counts or all(shape[:1] == (len(table),) for shape in outcomes.shapes):
            return table
        cells = self._given.cells()
        if cells is not None:
            linked = np.isin(np.arange(len(table)), cells.rows)
            columns = [link.column for link in cells.links]
            gaps = (table[columns].isna().all(axis=1) & table.drop(columns=columns).notna().all(axis=1)).to_numpy()
            # A row with no outcome counts if the model keeps it, as a chain does a gap.
            for kept in (linked, linked | gaps):
                with suppress(Unwritable):
                    seen = Outcomes(rebuilt(self.source, table[kept]))
                    if seen.shapes == outcomes.shapes and np.array_equal(seen.values, outcomes.values):
                        return table if kept.all() else table[kept].reset_index(drop=True)
        return table

    def _is_identifier(self, table: pd.DataFrame, column: Any) -> bool:
        """Whether a column names the rows, and the model uses no more of it than its order."""
        cells = table[column]
        if not cells.is_unique or cells.hasnans or pd.api.types.is_float_dtype(cells):
            return False
        changed, rows = table.copy(), np.arange(len(table))
        changed[column] = cells.rank().astype(int) ** 2 if cells.dtype.kind in "iu" else renamed(cells, rows * 0 + 1)
        with suppress(ModelError, DataError):
            return same_likelihood(self._unweighted, self._read(changed))
        return False

    @cached_property
    def _unweighted(self) -> Reading:
        return self.reading if self.reading.frequencies is None else Reading(self.reading.variables)

    def _candidates(self) -> Iterator[Blocks]:
        table, counts = self._used, _unit_counts(self.reading)
        is_chain = any(isinstance(part, Chain) for part in self.reading.problem.parts)
        names = [column for column in table.columns if self._is_identifier(table, column)]
        frequencies = self.reading.frequencies
        keys = [column for column in table.columns if table[column].nunique() in counts and frequencies is None]
        for key in (key for key in keys if not table[key].is_unique):
            yield Blocks(table, key, names, None, "sequences" if is_chain else f"units of `{key}`")
        yield Blocks(table, None, names, frequencies, "steps" if is_chain else "rows", in_order=is_chain)
        for key in (key for key in keys if table[key].is_unique):
            yield Blocks(table, key, names, None, f"units of `{key}`")

    @cached_property
    def _blocks(self) -> Blocks | None:
        """The way to cut the table such that two copies of it are twice the units of the same model."""
        labels, counts = parameter_labels(self.reading), _unit_counts(self.reading)
        for blocks in self._candidates():
            with suppress(ModelError, DataError):
                doubled = self._read(blocks.copied(np.full(blocks.count, 2)))
                grown = zip(counts, _unit_counts(doubled), strict=False)
                if parameter_labels(doubled) == labels and all(new == 2 * old or old == new == 1 for old, new in grown):
                    return blocks
        return None

    @property
    def _by_total(self) -> bool:
        return self._given.is_counts and self.reading.frequencies is None and self._resize is None

    @property
    def size(self) -> int:
        """The size of the table given."""
        if self._by_total:
            return round(self._given.outcomes.values.sum())
        if self.source is None or self._resize is not None or self._blocks is None:
            return max(_unit_counts(self.reading))
        return self._blocks.size

    @property
    def unit(self) -> str:
        """What a size counts."""
        if self._by_total:
            return "cases"
        return "units" if self.source is None or self._resize is not None or self._blocks is None else self._blocks.unit

    def design(self, size: int | None) -> Design:
        """
        Raises
        ------
        OtherParameters
            If a table of this size cannot hold every level, or the parameters grow with the data.
        """
        if self.reading.frequencies is None and (size is None or size == self.size):
            same = self.source is None or self._used is self._given.table
            return self._given if same else Design(self._read(self._used), self.source, self._used)
        if self.source is None:
            raise ModelError(
                f"A pm.Model has a fixed size, here {self.size} {self.unit}. For a size of {size}, pass a function "
                "from a table to the model, with `data=`."
            )
        size = size or self.size
        table, writer = self._table(size)
        try:
            reading = self._read(table)
        except (ModelError, DataError) as error:
            raise OtherParameters(f"No table of {size} {self.unit} could be made: {error}") from error
        ours, theirs = parameter_labels(self.reading), parameter_labels(reading)
        if ours != theirs:
            odd = next(iter(sorted(set(ours) ^ set(theirs))), "their order")
            raise OtherParameters(
                f"With {size} {self.unit} the model has other parameters than on the table given: they differ in "
                f"{odd}. Choose a size that can hold every level."
            )
        return Design(reading, self.source, table, writer)

    def _table(self, size: int) -> tuple[pd.DataFrame, Writer | None]:
        assert self.source is not None
        if self._resize is not None:
            return call_with(self._resize, self.source.options, self._used.copy(), size).reset_index(drop=True), None
        if self._by_total:
            counts = apportioned(self._given.outcomes.values, size).astype(float)
            writer, _ = self._given.writer_for(Draw(counts, {}), None)
            return writer.write(counts), writer
        if self._blocks is None:
            raise ModelError(
                "The table cannot be resized: copies of its rows, or of the rows that share a key, do not give more "
                f"units of the same model. Keep its size, or define `{HOOK}(data, size)` in the model file."
            )
        return self._blocks.resized(size), None

    def some_rows(self, design: Design, size: int) -> np.ndarray | None:
        """Which rows of the full-size design make up a smaller size; None if it has no such rows."""
        if self._by_total or self._resize is not None or self._blocks is None or size > self.size:
            return None
        assert design.table is not None
        return self._blocks.on(design.table).first(size)
