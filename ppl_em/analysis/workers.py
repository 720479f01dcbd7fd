"""Run many replications, here or through joblib's active back end, with results that do not depend on which."""

import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from functools import lru_cache
from typing import Any

import cloudpickle
import joblib

from ppl_em.analysis.computing import computing
from ppl_em.analysis.source import Source
from ppl_em.progress import reporting_to

# A callable that is pickled once, and the index to call it with.
type Task = tuple[Callable[[int], Any], int]

# A new worker takes some seconds to import PyMC, so workers are started only to save more time than this.
_WORTH_SAVING, _TRIAL_SECONDS = 6.0, 0.5
# Results come back a batch at a time, so an interruption loses about this much of each worker's time.
_BATCH_SECONDS, _BATCHES_PER_WORKER, _MOST_PER_BATCH = 2.0, 8, 200
# PyTensor's settings are global and its functions keep their storage, so the threads of one process take turns.
_ONE_AT_A_TIME = threading.Lock()


def check_jobs(jobs: Any) -> None:
    if jobs is not None and (not isinstance(jobs, int) or jobs == 0):
        raise ValueError(f"`jobs` must be a number of workers, -1 for one a core, or None, not {jobs!r}.")


def results(tasks: Sequence[Task], jobs: int | None, source: Source | None) -> Iterator[tuple[int, Any]]:
    """Each task's place and its result, in any order.

    With no `jobs`, those of `joblib.parallel_config` are used or, failing that, one a core if the work repays them.
    """
    workers, done, each = joblib.effective_n_jobs(jobs), 0, None
    is_open = jobs is None and joblib.parallel.get_active_backend()[1] is None
    cores, begun = joblib.effective_n_jobs(-1) if is_open else 1, 0.0
    while workers == 1 and done < len(tasks):
        yield done, _quietly(*tasks[done])
        done += 1
        if done == 1:
            # The first task also compiles or loads whatever the rest need.
            begun = time.perf_counter()
        elif (spent := time.perf_counter() - begun) > _TRIAL_SECONDS:
            each = spent / (done - 1)
            workers = cores if each * (len(tasks) - done) * (1 - 1 / cores) > _WORTH_SAVING else 1
    if done < len(tasks):
        yield from _in_parallel(tasks, done, workers, each, source.pickled if source else cloudpickle.dumps)


def _quietly(work: Callable[[int], Any], index: int) -> Any:
    """A replication reports trouble in its result, not in thousands of warnings, and leaves standard output alone."""
    with computing(), reporting_to(None), warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):
        return work(index)


def _in_parallel(
    tasks: Sequence[Task], first: int, workers: int, each: float | None, dumps: Callable[[Any], bytes]
) -> Iterator[tuple[int, Any]]:
    share = -(-(len(tasks) - first) // (workers * _BATCHES_PER_WORKER))
    length = max(1, min(share, _MOST_PER_BATCH, int(_BATCH_SECONDS / each) if each else _MOST_PER_BATCH // 10))
    by_work: dict[Callable[[int], Any], list[tuple[int, int]]] = {}
    for place, (work, index) in enumerate(tasks[first:], first):
        by_work.setdefault(work, []).append((place, index))
    calls = []
    for work, own in by_work.items():
        # joblib's own pickler cannot take a PyMC model.
        pickled = dumps(work)
        calls += [joblib.delayed(_batch)(pickled, own[at : at + length]) for at in range(0, len(own), length)]
    if joblib.parallel.get_active_backend()[0].supports_return_generator:
        batches = joblib.Parallel(workers, batch_size=1, return_as="generator_unordered")(calls)
    else:
        waves = (calls[at : at + 4 * workers] for at in range(0, len(calls), 4 * workers))
        batches = (batch for wave in waves for batch in joblib.Parallel(workers, batch_size=1)(wave))
    for batch in batches:
        yield from batch


@lru_cache(maxsize=2)
def _unpickled(pickled: bytes) -> Callable[[int], Any]:
    """A worker keeps the model that it has read for its next batch."""
    return cloudpickle.loads(pickled)


def _batch(pickled: bytes, items: list[tuple[int, int]]) -> list[tuple[int, Any]]:
    with _ONE_AT_A_TIME:
        return [(place, _quietly(_unpickled(pickled), index)) for place, index in items]
