"""Fits on a Dask cluster of two workers: the cost of a pass, and 10^8 rows that the workers cannot hold.

    python benchmarks/partitions.py [passes] [large]

The second writes 3.2 GB of Parquet to a temporary folder, and the workers move as much again to disk.
"""

import logging
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from machine import describe
from ppl_em.models import mixture
from races import least_time

import ppl_em
from ppl_em.analysis.computing import computing

OPTIONS, COLUMNS = {"components": 3}, list("abcd")


def written(folder: str, files: int, rows: int) -> dd.DataFrame:
    for number in range(files):
        rng = np.random.default_rng(number)
        y = rng.normal(2.0 * rng.integers(3, size=(rows, 1)), size=(rows, len(COLUMNS)))
        pd.DataFrame(y, columns=COLUMNS).to_parquet(Path(folder, f"{number:03}.parquet"), compression=None)
    return dd.read_parquet(folder, split_row_groups=False)


@contextmanager
def two_workers(memory: str | None = None) -> Iterator[None]:
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.ERROR}
    with LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=memory, **settings) as cluster, Client(cluster):
        yield


def pass_time(fit: ppl_em.EMFit, repeats: int = 10) -> float:
    with computing():
        return least_time(lambda: fit.problem.expect(fit.values), repeats)


def passes() -> None:
    print("| rows; partitions | in memory, two threads, ms | two workers, ms | ratio |\n|---|--:|--:|--:|")
    with two_workers():
        for files, rows in ((20, 10_000), (8, 500_000), (2, 10_000_000), (8, 2_500_000), (40, 500_000)):
            with tempfile.TemporaryDirectory() as folder:
                frame = written(folder, files, rows)
                alone = ppl_em.fit_em(mixture.model, data=pd.read_parquet(folder), options=OPTIONS)
                shared = ppl_em.fit_em(mixture.model, data=frame, options=OPTIONS)
                np.testing.assert_allclose(shared.values, alone.values, rtol=0, atol=1e-8)
                here, there = pass_time(alone), pass_time(shared)
                print(
                    f"| {files * rows:,}; {files} | {1e3 * here:.1f} | {1e3 * there:.1f} | {there / here:.2f} |",
                    flush=True,
                )


def large() -> None:
    with tempfile.TemporaryDirectory() as folder, two_workers("1.5 GB"):
        frame, begun = written(folder, 200, 500_000), time.perf_counter()
        fit = ppl_em.fit_em(mixture.model, data=frame, options=OPTIONS)
        print(
            f"\n{fit.n_units:,.0f} rows, 3.2 GB, on two workers of 1.5 GB: {time.perf_counter() - begun:.0f} s, {fit!r}"
        )
        print(f"a pass takes {pass_time(fit, 2):.1f} s; means {fit.estimates['mu'].values[:, 0].round(4)}")
        np.testing.assert_allclose(fit.estimates["mu"].T, [[0, 2, 4]] * 4, atol=2e-3)


if __name__ == "__main__":
    print(describe("dask", "distributed"))
    for name in sys.argv[1:] or ("passes", "large"):
        {"passes": passes, "large": large}[name]()
