"""Every public call on every shipped model, at its usual size and at ten times that, and on other shapes of data.

    python benchmarks/wide.py [catalogue] [commands] [shapes] [growth]

Times are of one warm call with default settings, except that the bootstrap has 100 replicates.
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from machine import describe
from shapes import SHAPES, change_point, shifted

import ppl_em
from ppl_em.cli.model_files import catalogue

USUAL, BOTH = 2000, ("fit", "compare")
CALLS = "| parameters | fit | errors | profile | bootstrap | compare | report |\n|---|--:|--:|--:|--:|--:|--:|--:|"


def timed(work: Callable[[], Any]) -> tuple[Any, str]:
    begun = time.perf_counter()
    return work(), f"{time.perf_counter() - begun:.2f}"


def tenfold(data: pd.DataFrame) -> pd.DataFrame:
    """Ten copies, with measurements disturbed a little so that the rows do not collapse into weights."""
    if "count" in data:
        return data.assign(count=10 * data["count"])
    copies = [data.assign(item=data["item"] + 1000 * n) if "item" in data else data for n in range(10)]
    joined, rng = pd.concat(copies, ignore_index=True), np.random.default_rng(0)
    for name in joined.select_dtypes(float):
        joined[name] += rng.normal(0, 0.05 * joined[name].std(), len(joined))
    return joined


def times(name: str, data: pd.DataFrame, options: dict[str, Any]) -> list[str]:
    inputs = {"model": import_module(f"ppl_em.models.{name}").model, "data": data, "options": options}
    fit, fitting = timed(lambda: ppl_em.fit_em(**inputs))
    found = [str(fit.n_parameters), fitting, timed(lambda: (fit.estimates, fit.standard_errors, fit.findings))[1]]
    found.append(timed(lambda: fit.intervals("profile"))[1])
    found.append(timed(lambda: fit.intervals("bootstrap", replicates=100))[1])
    comparison, comparing = timed(lambda: ppl_em.compare(**inputs))
    with tempfile.TemporaryDirectory() as folder:
        return [*found, comparing, timed(lambda: comparison.save(folder))[1]]


def as_command(command: str, name: str, data: pd.DataFrame, options: dict[str, Any]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder, "data.csv"), index=False)
        words = [sys.executable, "-m", "ppl_em", command, name, "--data", "data.csv"]
        words += [f"--{option}={value}" for option, value in options.items()]
        return timed(lambda: subprocess.run(words, cwd=folder, capture_output=True, check=True))[1]


def examples() -> Iterator[tuple[str, list[pd.DataFrame]]]:
    for name in catalogue():
        data = import_module(f"ppl_em.models.{name}").example()
        yield name, [data, tenfold(data)]


def of_catalogue() -> None:
    print(f"\nSeconds on the example / on ten times as much:\n\n| model {CALLS}")
    for name, tables in examples():
        (count, *small), (_, *large) = (times(name, data, {}) for data in tables)
        print(f"| `{name}` | {count} | {' | '.join(map('{} / {}'.format, small, large))} |", flush=True)


def of_shapes() -> None:
    print(f"\nSeconds on {USUAL:,} units / on ten times as many:\n")
    print(f"| data {CALLS.replace('report |', 'report | `ppl-em fit` | `ppl-em compare` |')}--:|--:|")
    for shape in SHAPES:
        (count, *small), (_, *large) = (
            [*times(shape.model, data, shape.options), *(as_command(c, shape.model, data, shape.options) for c in BOTH)]
            for data in map(shape.table, (USUAL, 10 * USUAL))
        )
        print(f"| {shape.title} | {count} | {' | '.join(map('{} / {}'.format, small, large))} |", flush=True)


def time_and_memory(model: Callable[..., Any], data: pd.DataFrame, options: dict[str, Any]) -> str:
    """Tracing slows a run, so memory has one of its own."""

    def work() -> Any:
        return ppl_em.fit_em(model, data=data, options=options).table

    seconds = timed(work)[1]
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{seconds}; {peak / 1e6:,.0f}"


def of_growth() -> None:
    sizes = [USUAL, 10 * USUAL, 100 * USUAL]
    print("\nSeconds and peak MB of a fit with its errors, by the number of units:\n")
    print(f"| data | {' | '.join(f'{size:,}' for size in sizes)} |\n|---|--:|--:|--:|")
    for shape in SHAPES:
        model = import_module(f"ppl_em.models.{shape.model}").model
        cells = (time_and_memory(model, shape.table(size), shape.options) for size in sizes)
        print(f"| {shape.title} | {' | '.join(cells)} |", flush=True)
    for segments in ("levels", "lines"):
        for size in (100, 1000, 4000) if segments == "levels" else (100, 1000):
            found = time_and_memory(change_point, shifted(size), {"sloped": segments == "lines"})
            print(f"\nA change point between {segments}, {size:,} values: {found}", flush=True)


def of_commands() -> None:
    print("\nSeconds of the whole process, on the example / on ten times as much:\n")
    print("| model | `fit` | `compare` |\n|---|--:|--:|")
    for name, tables in examples():
        cells = (" / ".join(as_command(command, name, data, {}) for data in tables) for command in BOTH)
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(describe())
    times("hidden_markov", import_module("ppl_em.models.hidden_markov").example(), {})
    sections = {"catalogue": of_catalogue, "commands": of_commands, "shapes": of_shapes, "growth": of_growth}
    for name in sys.argv[1:] or sections:
        sections[name]()
