"""Put one question to every partition."""

import asyncio
import pickle
from collections.abc import Sequence
from typing import Any

import dask
from distributed import futures_of, wait

from ppl_em.analysis.partitioned.partition import answer


class Partitions:
    """The prepared partitions, which Dask keeps on its workers and rebuilds if one is lost."""

    def __init__(self, tasks: Sequence[Any]) -> None:
        self._kept = dask.persist(*tasks)
        self._client = next((future.client for future in futures_of(self._kept)), None)
        if self._client is not None:
            # Tasks that waited for them could be stolen by another worker, which would then hold a copy too.
            with self._client.as_current():
                wait(self._kept)
        self._keys = [partition.key for partition in self._kept]

    def ask(self, method: str, *arguments: Any) -> list[Any]:
        """In the partitions' order, so that sums do not depend on who worked them out."""
        found = self._from_holders(method, arguments)
        if left := [partition for partition in self._kept if partition.key not in found]:
            # As tasks, these wait for partitions that are being rebuilt, and raise any error.
            request = dask.delayed(arguments, traverse=False)
            tasks = [dask.delayed(answer)(partition, method, request) for partition in left]
            found |= zip((partition.key for partition in left), dask.compute(*tasks, optimize_graph=False), strict=True)
        return [found[partition.key] for partition in self._kept if found[partition.key] is not None]

    def _from_holders(self, method: str, arguments: tuple[Any, ...]) -> dict[Any, Any]:
        """A call on every worker takes a millisecond, and a graph of tasks tens of them."""
        if self._client is None:
            return {}
        # Where partitions take turns in memory, those that were asked last are still there.
        self._keys.reverse()
        replies = self._client.run(_answers, self._keys, method, arguments, on_error="ignore")
        return {key: own for reply in replies.values() for key, own in pickle.loads(reply).items()}


async def _answers(keys: list[Any], method: str, arguments: tuple[Any, ...], dask_worker: Any) -> bytes:
    """Of the partitions that a worker holds, on its own threads. Dask's serialiser would turn records into tuples."""
    found, waiting, loop, executor = {}, iter(keys), asyncio.get_running_loop(), dask_worker.executor

    async def in_turn() -> None:
        for key in waiting:
            if key in dask_worker.data:
                found[key] = await loop.run_in_executor(executor, answer, dask_worker.data[key], method, arguments)

    await asyncio.gather(*(in_turn() for _ in range(dask_worker.state.nthreads)))
    return pickle.dumps(found)
