"""What a worker keeps for one partition, and the shares of a pass that it sends back."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import pandas as pd

from ppl_em import columns
from ppl_em.algebra.program import Program
from ppl_em.analysis.computing import computing
from ppl_em.analysis.failures import check_possible
from ppl_em.analysis.precedent import Precedent
from ppl_em.analysis.prediction import by_row
from ppl_em.em.m_step import MStep
from ppl_em.errors import DataError, ModelError
from ppl_em.likelihood.problem import Expectation
from ppl_em.reader.weights import checked_weights
from ppl_em.tables.reading import NOTICES
from ppl_em.tables.rows import ROW

# PyTensor's settings and Python's warning filters belong to the process, so its threads build models in turn.
_building = threading.RLock()
_loaded = lru_cache(4)(cloudpickle.loads)
_CONTEXTS_KEPT, _COLLECTED_FROM = 3, 100_000


class Plan(NamedTuple):
    """`averages` names the derived quantities that are means over the rows."""

    precedent: Precedent
    weights: Any
    with_prior: bool
    averages: list[str]


class Summary(NamedTuple):
    """`is_alike` says that the partition's statistics are laid out as the sample's are, and so can be added up."""

    size: float
    sample_size: float
    rows: int
    units: int
    cost: float
    is_alike: bool
    notices: list[str]


@contextmanager
def _working_on(number: int) -> Iterator[None]:
    try:
        with _building, computing():
            yield
    except (DataError, ModelError) as error:
        raise type(error)(f"In partition {number}: {error}") from None


class Partition:
    def __init__(self, plan: Plan, rows: pd.DataFrame) -> None:
        precedent, weights = plan.precedent, None
        if plan.weights is not None:
            weights = checked_weights(columns.numbers(rows, plan.weights))
        of_file, rows = list(rows.attrs.get(NOTICES, ())), precedent.conformed(rows)
        if precedent.key is not None:
            rows = rows.iloc[np.argsort(precedent.codes(rows), kind="stable")]
        reading, self._problem, was_rescaled = precedent.extended(rows, weights)
        sample = precedent.reading.problem
        ours, theirs = reading.space, sample.space
        if was_rescaled or not (np.array_equal(ours.lower, theirs.lower) and np.array_equal(ours.upper, theirs.upper)):
            raise ModelError(
                "The model function centres or scales the data, or takes a bound from them, which would differ from "
                "one partition to the next. Work those numbers out beforehand, and pass them as options."
            )
        check_possible(reading)
        self._with_prior = self._problem.with_prior(reading.posterior.prior if plan.with_prior else None)
        derived = [reading.quantities.derived[name] for name in plan.averages] if plan.averages else []
        units = reading.layout.groups[0].units
        self._averages = Program(ours.graph.flatten(derived) * float(units))
        pairs = zip(*(own.coefficients(plan.precedent.values) for own in (self._problem, sample)), strict=True)
        is_alike = all(np.array_equal(a, b) for own, other in pairs for a, b in zip(own, other, strict=True))
        problem, units = self._problem, units - precedent.reading.layout.groups[0].units
        self._summary = Summary(problem.size, problem.sample_size, len(rows), units, problem.cost, is_alike, of_file)
        for part in problem.parts:
            part.forget_rows()
        self._contexts: dict[bytes, np.ndarray] = {}
        self._m_steps: dict[bytes, MStep] = {}

    def __sizeof__(self) -> int:
        """So that Dask knows what it gains by moving this to disk."""
        arrays = [array for part in self._problem.parts for array in (*part.design, part.weights)]
        return sum(array.nbytes for array in (*arrays, *self._problem.space.graph.store))

    def __getstate__(self) -> bytes:
        """Dask would read all the arrays back into one buffer, which any cycle among PyMC's objects keeps alive."""
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def summary(self) -> Summary:
        return self._summary

    def expect(self, values: np.ndarray, with_statistics: bool) -> Expectation:
        expectation = self._problem.expect(values)
        if with_statistics:
            return expectation
        self._contexts = dict([*self._contexts.items(), (values.tobytes(), expectation.context)][-_CONTEXTS_KEPT:])
        return expectation._replace(context=np.zeros(0))

    def _context(self, at: np.ndarray) -> np.ndarray:
        """The statistics of the E step at these values. A partition that was rebuilt finds them again."""
        if at.tobytes() not in self._contexts:
            self.expect(at, with_statistics=False)
        return self._contexts[at.tobytes()]

    def surrogate(self, values: np.ndarray, at: np.ndarray) -> np.ndarray:
        height, gradient = self._problem.surrogate(values, self._context(at))
        return np.append(gradient, height)

    def sums(self, kind: type, numerical: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
        """The data's share of what a closed-form update needs, without the prior's."""
        if numerical.tobytes() not in self._m_steps:
            self._m_steps[numerical.tobytes()] = MStep(self._with_prior, numerical)
        update = next(update for update in self._m_steps[numerical.tobytes()].updates if type(update) is kind)
        return update.sums(values, self._context(at)) - update.sums(values, self._problem.anchored(at))

    def averages(self, values: np.ndarray, cotangent: np.ndarray | None) -> np.ndarray:
        """The quantities times the units that they average over, the sample's included; or their gradient."""
        outputs, tape = self._averages.run(values)
        return outputs if cotangent is None else self._averages.pullback(tape, cotangent, len(values))


def _numbered(rows: pd.DataFrame) -> pd.DataFrame:
    """For messages: as in their file or else from the top of the partition, whatever the frame's index is."""
    return rows if rows.index.name == ROW else rows.reset_index(drop=True)


def prepared(plan: bytes, rows: pd.DataFrame, number: int) -> Partition | None:
    """None for a partition with no rows."""
    with _working_on(number):
        own = _loaded(plan)
        rows = _numbered(rows)
        rows = rows if own.precedent.is_chain else rows.dropna(how="all")
        partition = Partition(own, rows) if len(rows) else None
    if rows.size > _COLLECTED_FROM:
        # A PyMC model is a cycle that holds the rows. Dask cannot move that to disk, and pauses a worker that is full.
        gc.collect()
    return partition


def answer(partition: Partition | None, method: str, arguments: tuple[Any, ...]) -> Any:
    with computing():
        return None if partition is None else getattr(partition, method)(*arguments)


def predicted(rows: pd.DataFrame, work: bytes, meta: pd.DataFrame, partition_info: Any = None) -> pd.DataFrame:
    with _working_on(partition_info["number"]):
        precedent, draws, identifiers = _loaded(work)
        if not len(rows):
            return meta
        table = by_row(precedent, _numbered(rows), draws).set_axis(rows.index)
        return pd.concat([rows[identifiers], table], axis=1).astype(meta.dtypes)
