"""How long each call takes on each shipped model's example data, warm, and on that data ten times over.

python benchmarks/small_fits.py
"""

import tempfile
import time
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from machine import describe

import ppl_em
from ppl_em.cli.model_files import catalogue


def seconds(work: Callable[[], Any]) -> float:
    begun = time.perf_counter()
    work()
    return time.perf_counter() - begun


def tenfold(data: pd.DataFrame) -> pd.DataFrame:
    """Ten copies, with measurements disturbed a little so that the rows do not collapse into weights."""
    if "count" in data:
        return data.assign(count=10 * data["count"])
    copies = [data.assign(item=data["item"] + 1000 * n) if "item" in data else data for n in range(10)]
    joined, rng = pd.concat(copies, ignore_index=True), np.random.default_rng(0)
    for name in joined.select_dtypes(float):
        joined[name] += rng.normal(0, 0.05 * joined[name].std(), len(joined))
    return joined


def times(model: Any, folder: str) -> list[float]:
    return [seconds(lambda: ppl_em.fit_em(model).table), seconds(lambda: ppl_em.compare(model).save(folder))]


def main() -> None:
    warnings.simplefilter("ignore")
    print(describe())
    print("| model | fit and errors, s | compare and report, s | the same, tenfold | |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name in catalogue():
            module = import_module(f"ppl_em.models.{name}")
            small, large = module.model(module.example()), module.model(tenfold(module.example()))
            ppl_em.compare(small, draws=10).save(folder)
            print(
                f"| `{name}` | {' | '.join(f'{t:.2f}' for t in times(small, folder) + times(large, folder))} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
