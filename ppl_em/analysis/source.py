"""A model as a model file's function and a table, which is what it takes to apply it to other rows."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
from pymc.exceptions import ImputationWarning

from ppl_em import columns
from ppl_em.distributions.markov_chain import MarkovChainRV
from ppl_em.errors import DataError, DataWarning, ModelError, WeightsMismatch
from ppl_em.reader.arrays_held import fingerprint
from ppl_em.reader.reading import Reading, read
from ppl_em.tables.rows import named, renumbered, row_numbers

_MOST_REPEATED = 10_000_000


@dataclass(frozen=True)
class Source:
    """
    Attributes
    ----------
    table
        The rows that the function was given.
    weights
        The name of the column of frequencies that was taken out of the table, if there was one.
    notices
        What the function said about data that it left out.
    frame
        The data as they were given. If they are a Dask DataFrame, `table` is a sample of them.
    """

    function: Callable[..., Any]
    options: Mapping[str, Any]
    table: pd.DataFrame
    weights: str | None = None
    notices: list[str] = field(default_factory=list)
    frame: Any = None

    def pickled(self, work: Any) -> bytes:
        """For another process, which may have no way to import the file that holds the function."""
        function = inspect.unwrap(self.function)
        module = inspect.getmodule(function.func if isinstance(function, partial) else function)
        name = getattr(module, "__name__", "ppl_em")
        with ExitStack() as stack:
            if name.partition(".")[0] != "ppl_em" and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
            return cloudpickle.dumps(work)

    @cached_property
    def used_columns(self) -> list[Any]:
        """Those without which the function gives another model, or none."""
        model, names = self.quietly(self.table), list(self.table.columns)
        words = {*model.named_vars, *(str(label) for labels in model.coords.values() for label in labels or ())}
        doubtful = [name for name in names if not any(own == name or own.endswith(f"_{name}") for own in words)]
        same = fingerprint(model) if doubtful else ""
        for dropped in [doubtful, *([name] for name in doubtful if len(doubtful) > 1)]:
            fewer = [name for name in names if name not in dropped]
            # The function is the user's, and may fail in any way without a column that it needs.
            with suppress(Exception):
                names = (
                    fewer
                    if 0 < len(fewer) < len(names) and fingerprint(self.quietly(self.table[fewer])) == same
                    else names
                )
        return names

    @property
    def identifiers(self) -> list[Any]:
        return columns.identifiers(self.table)

    def quietly(self, rows: pd.DataFrame) -> Any:
        """The model on any rows, with nothing said."""
        with warnings.catch_warnings(action="ignore"):
            return self.build(rows)[0]

    def build(self, rows: pd.DataFrame) -> tuple[Any, list[str]]:
        """The model on any rows, and its notices."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DataWarning)
            # Missing cells are summed out, not imputed.
            warnings.simplefilter("ignore", ImputationWarning)
            model = self.function(renumbered(rows), **self.options)
        for other in (warning for warning in caught if warning.category is not DataWarning):
            warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)
        return model, list(dict.fromkeys(str(w.message) for w in caught if w.category is DataWarning))


def is_partitioned(data: Any) -> bool:
    return type(data).__module__.startswith("dask.")


def opened(
    model: Any,
    data: Any = None,
    weights: Any = None,
    options: Mapping[str, Any] | None = None,
    objective: str | None = None,
) -> tuple[Reading, Source | None]:
    """Read a `pm.Model`, or a model file's function on a table. `weights` may then name a column.

    A Dask DataFrame is taken for a fit by EM alone, which gives its `objective`.
    """
    if data is None:
        if options:
            raise ModelError("`options` are for a model file's function, so pass that and `data=` too.")
        return read(model, weights), None
    if isinstance(model, pm.Model) or not callable(model):
        raise ModelError("With `data=`, the model must be a function from a table to a pm.Model.")
    source = Source(model, dict(options or {}), data)
    if not is_partitioned(data):
        reading, source = _on_table(source, weights)
    elif objective is None:
        raise DataError(
            "This needs all the data in memory: the posterior, the MAP and simulations do not run on a Dask "
            "DataFrame. `fit_em` does, with standard errors. Or take a sample yourself, as with "
            "`data.sample(frac=0.01).compute()`."
        )
    else:
        from ppl_em.analysis.partitioned.opening import on_partitions

        reading, source = on_partitions(source, weights, objective == "posterior")
    for notice in source.notices:
        warnings.warn(notice, DataWarning, stacklevel=3)
    return reading, source


def _on_table(source: Source, weights: Any) -> tuple[Reading, Source]:
    table, name = source.table, weights if isinstance(weights, str) else None
    filled = table.notna().any(axis=1).to_numpy()
    rows = table if filled.all() or (weights is not None and name is None) else table[filled]
    if name is not None:
        weights, rows = columns.numbers(rows, name), rows.drop(columns=columns.find(rows, name))
    model, notices = source.build(rows)
    if weights is None and len(rows) < len(table) and _has_chain(model):
        # An empty row is nothing, except in a series, where it is a gap.
        rows, (model, notices) = table, source.build(table)
    elif len(rows) < len(table):
        notices.append(f"Empty rows are left out: {named(row_numbers(table)[~filled])}.")
    try:
        reading = read(model, weights)
    except WeightsMismatch:
        # Where rows are not the model's units, as with ratings or a table of counts, they have to be repeated.
        if name is None or (weights % 1).any() or weights.sum() > _MOST_REPEATED:
            raise
        rows = rows.iloc[np.repeat(np.arange(len(rows)), weights.astype(int))]
        reading = read(source.build(rows)[0])
    return reading, Source(source.function, source.options, rows, name, notices, table)


def _has_chain(model: Any) -> bool:
    return any(isinstance(rv.owner.op, MarkovChainRV) for rv in getattr(model, "free_RVs", ()))
