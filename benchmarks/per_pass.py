"""One EM pass against one iteration of scikit-learn and of hmmlearn: same data, same start, one thread, one run.

    python benchmarks/per_pass.py

Each time is the least of several repeats. A peer's is the difference between a longer and a shorter fit, so its
set-up is left out, as reading the model is from ours. Both must reach the same log likelihood after the same steps.
"""

import logging
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from machine import describe
from problems import Problem, chain, normal_mixture
from threadpoolctl import threadpool_limits

import ppl_em
from ppl_em.em.m_step import Memory

STEPS, REPEATS = 6, 5


def least_time(work: Callable[[], Any]) -> float:
    times = []
    for _ in range(REPEATS):
        begun = time.perf_counter()
        work()
        times.append(time.perf_counter() - begun)
    return min(times)


def race(problem: Problem) -> None:
    fit = ppl_em.fit_em(problem.model, init=problem.init, accelerate=False, max_passes=STEPS + 1)
    np.testing.assert_allclose(fit.loglik, problem.score(problem.peer(STEPS)), rtol=1e-9)
    m_step, values = fit.search.engine.m_step, fit.values
    ours = least_time(lambda: m_step(fit.problem, values, fit.problem.expect(values).context, Memory()))
    theirs = (least_time(lambda: problem.peer(STEPS)) - least_time(lambda: problem.peer(1))) / (STEPS - 1)
    print(f"| {problem.name} | {1e3 * ours:.1f} | {1e3 * theirs:.1f} | {theirs / ours:.1f} |")


def main() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    rng = np.random.default_rng(0)
    print(describe("scikit-learn", "hmmlearn"))
    print("| data; peer | ours, ms | peer, ms | ratio |\n|---|--:|--:|--:|")
    with threadpool_limits(1):
        for shape in ((1_000_000, 1, 3), (100_000, 10, 8), (20_000, 50, 8)):
            race(normal_mixture(*shape, 3.0, rng))
        for sequences, length in ((1, 500_000), (10_000, 20)):
            race(chain(sequences, length, 3.0, rng))


if __name__ == "__main__":
    main()
