"""Apply a model function to other rows, with the levels and scaling that it takes from the rows in hand.

A model function is a black box. So the other rows are put after the rows in hand, the model is built on both, and the
rows in hand must score exactly as they did alone. Their units are then dropped.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_em import columns
from ppl_em.analysis.source import Source
from ppl_em.errors import DataError, ModelError
from ppl_em.findings import listed
from ppl_em.likelihood.latents.chain import Chain
from ppl_em.likelihood.latents.split import Split
from ppl_em.likelihood.problem import Problem
from ppl_em.reader.arrays_held import rescaled
from ppl_em.reader.reading import Reading
from ppl_em.reader.variables import sort_variables
from ppl_em.tables.grid import tidy
from ppl_em.tables.rows import ROW, row_numbers


class Extension(NamedTuple):
    """`problem` has the further rows alone, and `reading` has them after the rows in hand."""

    reading: Reading
    problem: Problem
    was_rescaled: bool


def _off_centre(reading: Reading) -> np.ndarray:
    x = reading.space.to_coordinates(reading.centre)
    noise = np.random.default_rng(0).uniform(0.01, 0.05, (2, len(x)))
    return reading.space.at(x + noise[0] * np.minimum(np.abs(x), 1) + noise[1] * (x == 0))


def _shapes(reading: Reading) -> set[tuple[str, tuple[int, ...]]]:
    return {(parameter.name, parameter.index.shape) for parameter in reading.space.parameters}


def _wholes(reading: Reading) -> list[int]:
    """For each part, how many independent pieces it has: units, or a chain's sequences."""
    pairs = zip(reading.layout.groups, reading.problem.parts, strict=True)
    return [int((part.move < 0).sum()) if isinstance(part, Chain) else group.units for group, part in pairs]


def evidence_of(problem: Problem, values: np.ndarray, by_step: bool = False) -> Iterator[np.ndarray]:
    """All that the units' densities are made of. `by_step` leaves out what a chain's steps owe to their order."""
    for part, at in zip(problem.parts, problem.coefficients(values), strict=True):
        is_chain = isinstance(part, Chain)
        evidence = part.log_evidence(part.of_observations(at) if is_chain and by_step else at)
        yield part.for_users(evidence + part.constants()[:, None])
        if isinstance(part, Chain) and not by_step:
            yield part.log_transition(at)[part.move[part.move >= 0]]


def alike(these: list[np.ndarray], those: list[np.ndarray]) -> bool:
    return len(these) == len(those) and all(
        a.shape == b.shape and np.allclose(a, b, rtol=1e-9, atol=1e-9) for a, b in zip(these, those, strict=True)
    )


class Precedent:
    """
    Attributes
    ----------
    key
        The column that says which unit or sequence a row is in; None if each row is a unit, or all are one series.
    reading
        The model on the rows in hand.
    """

    def __init__(self, source: Source, values: np.ndarray | None = None) -> None:
        """The checks are made at these parameter `values`, or else at some near the prior's centre."""
        self.source = replace(source, table=source.table[source.used_columns], frame=None)
        self.reading = self._read(self.source.table)
        self.values = _off_centre(self.reading) if values is None else values
        if len(self.values) != self.reading.space.size:
            raise ModelError("The model function does not give the model that was fitted: its parameters differ.")
        if any(isinstance(part, Split) for part in self.reading.problem.parts):
            raise ModelError(
                "This model is of a table of counts, not of rows that stand alone. Fit it to the whole table in "
                "memory; `latent` then has the expected counts."
            )
        self.key = self._find_key()
        if self.key is not None:
            self.source = replace(self.source, table=_with_plain_keys(self.source.table, self.key))
            self.reading = self._read(self.source.table)
        self._check_repeat()

    def __getstate__(self) -> dict[str, Any]:
        return {"source": self.source, "values": self.values, "key": self.key}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.reading = self._read(self.source.table)

    def _read(self, rows: pd.DataFrame) -> Reading:
        return Reading(sort_variables(self.source.quietly(rows)))

    @property
    def is_chain(self) -> bool:
        return any(isinstance(part, Chain) for part in self.reading.problem.parts)

    def _find_key(self) -> Any:
        """The rows twice over should be twice the units, once the second copy has new keys."""
        table, wanted = self.source.table, [2 * count for count in _wholes(self.reading)]
        names = [name for name in table if table[name].notna().all() and not pd.api.types.is_bool_dtype(table[name])]
        for key in [None, *sorted(names, key=lambda name: -table[name].nunique())]:
            with suppress(Exception):
                twice = self._read(_joined(_with_plain_keys(table, key), table, key))
                if _wholes(twice) == wanted and twice.space.size == self.reading.space.size:
                    return key
        if self.is_chain and _wholes(self.reading) == [1]:
            return None
        raise ModelError(
            "Further rows do not make further units in this model, so it cannot be applied to them. Let each row be a "
            "unit, or name each row's unit or sequence in one column, and drop any repeated rows beforehand."
        )

    def _check_repeat(self) -> None:
        """The rows in hand, put after themselves, must score as they do in their own place."""
        again = evidence_of(self.extended(self.source.table).problem, self.values)
        if not alike([np.sort(each, axis=None) for each in again], [np.sort(each, axis=None) for each in self._scores]):
            raise ModelError(
                "The model function scores a row by its place in the table or by its neighbours, or drops repeated "
                "rows, so it cannot be applied to other rows. Put trends and lags in columns of the table beforehand."
            )

    def codes(self, rows: pd.DataFrame) -> np.ndarray:
        """Each row's unit or sequence, numbered in order of appearance."""
        return np.arange(len(rows)) if self.key is None else _appearance(rows, self.key)

    def conformed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The columns that the model uses, under its names, and with no level that it has not seen."""
        table = self.source.table
        rows = rows[[columns.find(rows, name) for name in table.columns]].set_axis(table.columns, axis=1)
        for name in table.select_dtypes(exclude=["number", "datetime", "datetimetz"]).columns.difference([self.key]):
            known = {_plain(level): level for level in table[name].dropna().unique()}
            exact, cells = set(known.values()), rows[name].astype(object)
            spelt = cells.map({v: v if v in exact else known.get(_plain(v)) for v in cells.dropna().unique()})
            wanted = f"a level of the fitted data ({listed(sorted(map(str, exact)), 8)})"
            columns.refuse(rows[name], (cells.notna() & spelt.isna()).to_numpy(), wanted)
            # A gap has no place among plain truth values, and would become true.
            rows[name] = spelt if table[name].dtype == bool and spelt.isna().any() else spelt.astype(table[name].dtype)
        return rows

    def extended(self, rows: pd.DataFrame, weights: np.ndarray | None = None) -> Extension:
        """`rows` are `conformed`, and each unit's lie together. `weights` are for the units that they make."""
        try:
            reading = self._read(_joined(self.source.table, rows, self.key))
        except Exception as error:
            if isinstance(error, DataError):
                raise
            self._blame_levels(rows)
            raise DataError(f"The model function fails on these rows: {type(error).__name__}: {error}") from error
        if changed := _shapes(reading) ^ _shapes(self.reading):
            self._blame_levels(rows)
            names = listed(sorted({f"`{name}`" for name, _ in changed}))
            raise ModelError(f"Further rows change the shape of {names}, so one estimate cannot serve them all.")
        if was_rescaled := not self._keeps_scores(reading):
            with suppress(Exception):
                reading = Reading(rescaled(reading.variables, self.reading.variables))
            if not self._keeps_scores(reading):
                raise ModelError(
                    "With further rows, the model function changes how the earlier ones are scored, and not by "
                    "centring or scaling alone. Take what depends on all the rows (ranks, bins, knots, a sort) out of "
                    "the function, and put its result in the table."
                )
        pairs = zip(reading.problem.parts, self.reading.layout.groups, strict=True)
        parts = [part.stretch(slice(group.units, None), weights) for part, group in pairs]
        return Extension(reading, Problem(reading.space, parts), was_rescaled)

    def _blame_levels(self, rows: pd.DataFrame) -> None:
        """Refuse the new values of a column if one of them, in a row that is otherwise known, upsets the model."""
        table = self.source.table
        for name in table.columns.difference([self.key]):
            if (unseen := (rows[name].notna() & ~rows[name].isin(table[name])).to_numpy()).any():
                probe, is_level = table[:1].copy(), True
                probe[name] = rows[name][unseen].to_numpy()[:1]
                with suppress(Exception):
                    is_level = _shapes(self._read(_joined(table, probe, self.key))) != _shapes(self.reading)
                columns.refuse(rows[name], unseen & is_level, "a level of the fitted data")

    @cached_property
    def _scores(self) -> list[np.ndarray]:
        return list(evidence_of(self.reading.problem, self.values))

    def _keeps_scores(self, reading: Reading) -> bool:
        parts, groups = reading.problem.parts, self.reading.layout.groups
        leading = [part.stretch(slice(group.units)) for part, group in zip(parts, groups, strict=False)]
        scores = evidence_of(Problem(reading.space, leading), self.values)
        return len(parts) == len(groups) and alike(list(scores), self._scores)


def _appearance(rows: pd.DataFrame, key: Any) -> np.ndarray:
    return pd.factorize(columns.levels(rows, key, most=np.inf)[0])[0]


def _plain(level: Any) -> str:
    return tidy(str(level)).casefold()


def _as_text(codes: np.ndarray) -> np.ndarray:
    return np.strings.zfill(codes.astype(str), 12)


def _with_plain_keys(table: pd.DataFrame, key: Any) -> pd.DataFrame:
    """Text keys are renamed, so that later ones can sort after them."""
    if key is not None and not pd.api.types.is_numeric_dtype(table[key]):
        table = table.copy(deep=False)
        table[key] = _as_text(_appearance(table, key))
    return table


def _joined(table: pd.DataFrame, rows: pd.DataFrame, key: Any) -> pd.DataFrame:
    """The rows after the table, with keys that come after all of its own. They keep their numbers for messages."""
    if key is not None:
        rows, later = rows.copy(deep=False), int(table[key].max()) + 1 + _appearance(rows, key)
        rows[key] = later if pd.api.types.is_numeric_dtype(table[key]) else _as_text(later)
    numbers = np.concatenate([np.arange(-len(table), 0), row_numbers(rows)])
    joined = pd.concat([table, rows]).set_axis(pd.Index(numbers, name=ROW))
    joined.attrs = {}
    return joined
