"""Read a model function on a Dask DataFrame, and apply a fit to one."""

import warnings
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any

import dask
import numpy as np
import pandas as pd

from ppl_em import columns
from ppl_em.algebra.program import Program
from ppl_em.analysis.partitioned.asking import Partitions
from ppl_em.analysis.partitioned.frames import leading_rows, sample_of, whole_units
from ppl_em.analysis.partitioned.partition import Plan, predicted, prepared
from ppl_em.analysis.partitioned.problem import Averages, PartitionedProblem
from ppl_em.analysis.precedent import Precedent
from ppl_em.analysis.prediction import by_row
from ppl_em.analysis.row_checks import check_order
from ppl_em.analysis.source import Source
from ppl_em.errors import DataError, DataWarning, ModelError
from ppl_em.findings import listed
from ppl_em.likelihood.problem import Problem
from ppl_em.likelihood.quantities import Quantities
from ppl_em.progress import stage
from ppl_em.reader.reading import Reading
from ppl_em.reader.weights import checked_weights


def on_partitions(whole: Source, weights: Any, with_prior: bool) -> tuple[Reading, Source]:
    """`whole.table` is the frame. The source that comes back has the sample as its table."""
    if weights is not None and not isinstance(weights, str):
        raise DataError("With a Dask DataFrame, `weights` must be the name of a column.")
    frame, weights = whole.table, weights and columns.find(whole.table._meta, weights)
    with stage("Sampling the partitions"):
        sample = sample_of(frame, 0)
        kept, notices = _without_identifiers(whole, sample, weights)
        precedent = Precedent(replace(whole, table=sample[kept]))
        if precedent.key is not None or precedent.is_chain:
            frame = _uncut(frame, precedent)
            sample = sample_of(frame, 0, precedent.key, precedent.is_chain)
            precedent = Precedent(replace(whole, table=sample[kept]))
    if precedent.key is None and not precedent.is_chain:
        check_order(precedent)
    averages, left_out = _sorted_quantities(precedent)
    plan = whole.pickled(Plan(precedent, weights, with_prior, averages))
    needed = frame[[*precedent.source.table.columns, *([weights] if weights else [])]]
    with stage("Preparing the partitions"):
        sent = dask.delayed(plan, traverse=False)
        tasks = [dask.delayed(prepared)(sent, rows, number) for number, rows in enumerate(needed.to_delayed())]
        problem = PartitionedProblem(_weighted(precedent, sample, weights), Partitions(tasks))
    reading = copy(precedent.reading)
    vars(reading).pop("posterior", None)
    reading.problem, reading.quantities = problem, _quantities(precedent.reading, problem, averages, left_out)
    if left_out:
        notices.append(f"{listed(left_out)} cannot be put together from partitions, and is not reported.")
    if with_prior and not np.array_equal(*(prior.log_density(precedent.values) for prior in _priors(precedent))):
        notices.append(f"The priors follow the data's scale, which is taken from a sample of {len(sample):,} rows.")
    notices += _notices(precedent, problem)
    return reading, replace(precedent.source, weights=weights, notices=notices, frame=whole.table)


def _without_identifiers(whole: Source, sample: pd.DataFrame, weights: Any) -> tuple[list[Any], list[str]]:
    """A run of row numbers is not one in a sample, so identifiers are looked for in the leading rows."""
    kept, notices = [name for name in sample.columns if name != weights], []
    for name in columns.identifiers(leading_rows(whole.table)[kept]):
        with suppress(Exception):
            whole.quietly(sample[kept].drop(columns=name))
            kept.remove(name)
            notices.append(f"The column `{name}` is left out: it is an identifier.")
    return kept, notices


def _uncut(frame: Any, precedent: Precedent) -> Any:
    if precedent.key is not None:
        return whole_units(frame, columns.find(frame._meta, precedent.key))
    if frame.npartitions > 1:
        raise ModelError(
            f"All the rows are one series, which {frame.npartitions} partitions would cut. Name a column of sequences, "
            "or pass the series as a pandas DataFrame."
        )
    return frame


def _weighted(precedent: Precedent, sample: pd.DataFrame, weights: Any) -> Problem:
    problem = copy(precedent.reading.problem)
    if weights:
        frequencies = checked_weights(columns.numbers(sample, weights))
        problem.parts = tuple(part.stretch(slice(None), frequencies) for part in problem.parts)
    return problem


def _priors(precedent: Precedent) -> list[Any]:
    """On the sample, and on that with some of its rows again."""
    more = precedent.extended(precedent.source.table[: len(precedent.source.table) // 3 + 1]).reading
    return [reading.posterior.prior for reading in (precedent.reading, more)]


def _sorted_quantities(precedent: Precedent) -> tuple[list[str], list[str]]:
    """The derived quantities that are means over the rows, and those that depend on the rows in some other way."""
    if not precedent.reading.variables.derived:
        return [], []
    rows = precedent.source.table[: len(precedent.source.table) // 3 + 1]
    readings = [precedent.reading, *(precedent.extended(own).reading for own in (rows, precedent.source.table))]
    readings.append(precedent.extended(pd.concat([rows, precedent.source.table])).reading)
    averages, left_out = list[str](), list[str]()
    for name in precedent.reading.quantities.derived:
        found = [Program(reading.quantities.derived[name])(precedent.values) for reading in readings]
        if found[0].shape != found[1].shape:
            left_out.append(name)
        elif not np.allclose(found, found[0], rtol=1e-13, atol=0, equal_nan=True):
            alone, part, twice, both = (r.layout.groups[0].units * q for r, q in zip(readings, found, strict=True))
            (averages if np.allclose(both - twice, part - alone, rtol=1e-9, atol=0) else left_out).append(name)
    return averages, left_out


def _quantities(sample: Reading, problem: PartitionedProblem, averages: list[str], left_out: list[str]) -> Quantities:
    space = sample.space
    derived = {name: own for name, own in sample.quantities.derived.items() if name not in left_out}
    if averages:
        size, values = sum(derived[name].size for name in averages), space.graph.parameters(np.arange(space.size))
        totals = space.graph.call(Averages(problem.partitions.ask), values, size)
        repeated = float(sample.layout.groups[0].units * len(problem.summaries))
        for name in averages:
            own, totals = totals[: derived[name].size].reshape(*derived[name].shape), totals[derived[name].size :]
            derived[name] = (own - derived[name] * repeated) / float(sum(s.units for s in problem.summaries))
    return Quantities(space, derived, sample.quantities.labelling)


def _notices(precedent: Precedent, problem: PartitionedProblem) -> list[str]:
    """A partition's own notices would count the sample's rows among its own, so the sample's stand for them."""
    notices = [f"In the sample: {notice}" for notice in precedent.source.build(precedent.source.table)[1]]
    if precedent.key is None and (lost := sum(summary.rows - summary.units for summary in problem.summaries)) > 0:
        rows = sum(summary.rows for summary in problem.summaries)
        notices.append(f"In all, the model function leaves out {lost:,} of {rows:,} rows.")
    of_files = list(dict.fromkeys(notice for summary in problem.summaries for notice in summary.notices))
    return (
        notices + of_files[:5] + [f"There are {len(of_files) - 5} more notices about the files."] * (len(of_files) > 5)
    )


def by_partition(precedent: Precedent, frame: Any, draws: np.ndarray | None, identifiers: list[Any]) -> Any:
    """A lazy frame of predictions."""
    if precedent.key is not None or precedent.is_chain:
        frame = _uncut(frame, precedent)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        example = by_row(precedent, precedent.source.table, None if draws is None else draws[:1])
    meta = pd.concat([frame._meta[identifiers].reset_index(drop=True), example[:0].reset_index(drop=True)], axis=1)
    work = precedent.source.pickled((precedent, draws, identifiers))
    return frame.map_partitions(predicted, dask.delayed(work, traverse=False), meta, meta=meta, enforce_metadata=False)
