"""Every public call on every shipped model, at its usual size and at ten times that, and on other shapes of data.

    python benchmarks/wide.py [catalogue] [shapes] [commands]

Times are of one warm call with default settings, except that the bootstrap has 100 replicates.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from machine import describe

import ppl_em
from ppl_em.cli.model_files import catalogue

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


def shapes() -> Iterator[tuple[str, str, pd.DataFrame, dict[str, Any]]]:
    rng = np.random.default_rng(0)

    def answers(rows: int, items: int, classes: int) -> pd.DataFrame:
        chances = rng.choice([0.15, 0.85], (classes, items))[rng.integers(classes, size=rows)]
        return pd.DataFrame(rng.binomial(1, chances)).add_prefix("q")

    yield "12 classes, 20 items, 5,000 rows", "latent_class", answers(5000, 20, 12), {"classes": 12}
    yield "3 classes, 100 items, 2,000 rows", "latent_class", answers(2000, 100, 3), {"classes": 3}
    item, truth = np.repeat(np.arange(20_000), 5), rng.integers(3, size=20_000)
    label = np.where(rng.random(len(item)) < 0.7, truth[item], rng.integers(3, size=len(item)))
    ratings = pd.DataFrame({"item": item, "rater": rng.integers(200, size=len(item)), "label": label})
    yield "200 raters, 100,000 ratings", "raters", ratings, {}
    y = rng.multivariate_normal(np.zeros(8), 0.5 + 0.5 * np.eye(8), 2000)
    gaps = pd.DataFrame(np.where(rng.random(y.shape) < 0.2, np.nan, y)).add_prefix("x")
    yield f"8 columns, {len(gaps.isna().drop_duplicates())} patterns of gaps, 2,000 rows", "incomplete_normal", gaps, {}
    x, z = rng.normal(size=(20_000, 5)), rng.integers(3, size=20_000)
    table = pd.DataFrame(x).add_prefix("x")
    lines = table.assign(y=rng.normal((x * rng.normal(0, 2, (3, 5))[z]).sum(axis=1)))
    yield "3 lines, 5 covariates, 20,000 rows", "regression_mixture", lines, {"components": 3}
    counts = rng.poisson(np.exp(1 + 0.2 * x.sum(axis=1))) * (rng.logistic(size=len(x)) > x[:, 0] - 1)
    yield "zero-inflated, 5 covariates, 20,000 rows", "zero_inflated", table.assign(y=counts), {}
    steps = rng.normal(4.0 * (np.cumsum((rng.random(20_000) < 0.1) * rng.integers(1, 10, 20_000)) % 10))
    yield "10 states, 20,000 steps", "hidden_markov", pd.DataFrame({"y": steps}), {"states": 10}


def of_shapes() -> None:
    print(f"\nSeconds:\n\n| data {CALLS.replace('report |', 'report | `ppl-em fit` |')}--:|")
    for title, name, data, options in shapes():
        cells = [*times(name, data, options), as_command("fit", name, data, options)]
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


def of_commands() -> None:
    print("\nSeconds of the whole process, on the example / on ten times as much:\n")
    print("| model | `fit` | `compare` |\n|---|--:|--:|")
    for name, tables in examples():
        cells = (" / ".join(as_command(command, name, data, {}) for data in tables) for command in ("fit", "compare"))
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(describe())
    times("hidden_markov", import_module("ppl_em.models.hidden_markov").example(), {})
    for part in sys.argv[1:] or ("catalogue", "shapes", "commands"):
        {"catalogue": of_catalogue, "shapes": of_shapes, "commands": of_commands}[part]()
