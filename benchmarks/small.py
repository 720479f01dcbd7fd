"""Small problems, starting up, and memory."""

import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ppl_em.models import mixture
from problems import chain, normal_mixture
from races import least_time

import ppl_em

PLAIN_SCRIPT = """
import arviz as az, pymc as pm, pytensor.tensor as pt
with pm.Model():
    theta = pm.Beta("theta", 1, 1)
    pm.Multinomial("y", 197, pt.stack([2 - theta, 1 - theta, 1 + theta, theta]) / 4, observed=[125, 18, 20, 34])
    pm.find_MAP(progressbar=False)
    draws = pm.sample(chains=4, progressbar=False)
az.plot_dist(draws).savefig("theta.png")
"""


def deaths() -> Iterator[tuple[Any, ...]]:
    """Hasselblad (1969), JASA 64: days with 0 to 9 death notices."""
    model = mixture.model(pd.DataFrame({"deaths": range(10)}), family="poisson")
    start = {"weight": [0.3, 0.7], "rate": [1.0, 2.5]}
    fit = ppl_em.fit_em(model, weights=[162, 267, 271, 185, 111, 61, 27, 8, 3, 1], init=start)
    assert fit.converged
    yield "passes on `deaths`", fit.passes, "the limit 48", 48 / fit.passes, 1


def references() -> Iterator[tuple[Any, ...]]:
    """The tests' reference cases, where their data are at hand."""
    sys.path[:0] = [str(Path(__file__).parents[1] / folder) for folder in ("tests", "tests/models")]
    from oracle import REFERENCE
    from test_reference_cases import CASES, build

    if REFERENCE.is_dir():
        times = [least_time(partial(ppl_em.fit_em, model, weights=weights), 2) for model, weights in map(build, CASES)]
        for what, seconds, limit in (("median", np.median(times), 0.3), ("slowest", max(times), 5)):
            name = f"default fit, s: the {what} of {len(times)} reference cases"
            yield name, f"{seconds:.2f}", f"the limit {limit}", limit / seconds, 1


def starting() -> Iterator[tuple[Any, ...]]:
    with tempfile.TemporaryDirectory() as folder:

        def seconds(*words: str) -> float:
            return least_time(
                lambda: subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, check=True)
            )

        ours, theirs = seconds("-m", "ppl_em", "compare", "four_outcomes"), seconds("-c", PLAIN_SCRIPT)
        yield "`ppl-em compare four_outcomes`, s", f"{ours:.1f}", f"a plain script {theirs:.1f}", theirs / ours, 1
        ours = seconds("-m", "ppl_em", "--help")
        yield "`ppl-em --help`, s", f"{ours:.2f}", "the limit 0.5", 0.5 / ours, 1


def memory() -> Iterator[tuple[Any, ...]]:
    """NumPy and numba both allocate through Python, so `tracemalloc` sees their arrays."""
    for make in (lambda rows: normal_mixture(rows, 1, 8, 4), lambda rows: chain(rows, 3)):
        ppl_em.fit_em(make(100_000).model)
        problem = make(10_000_000)
        tracemalloc.start()
        assert ppl_em.fit_em(problem.model).estimates
        times = tracemalloc.get_traced_memory()[1] / problem.y.nbytes
        tracemalloc.stop()
        yield (
            f"peak memory of a default fit, in sizes of the data: {problem.name}",
            f"{times:.1f}",
            "the limit 3",
            3 / times,
            1,
        )
