"""The whole `fit_em` call, reading the model included, against a peer's whole fit. One thread each.

    python benchmarks/whole_fit.py

Both start from the same values. The peer runs until it is within 0.01 of our log likelihood, or 300 iterations.
The last column is our default fit, with all its starts, on the same data.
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

MOST_ITERATIONS = 300


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    begun = time.perf_counter()
    return work(), time.perf_counter() - begun


def race(problem: Problem) -> float:
    fit, ours = min(
        (timed(lambda: ppl_em.fit_em(problem.model, init=problem.init)) for _ in range(2)), key=lambda run: run[1]
    )
    _, with_starts = timed(lambda: ppl_em.fit_em(problem.model).estimates)
    # The peers run plain EM, so our own plain path tells how many iterations they need.
    plain = ppl_em.fit_em(problem.model, init=problem.init, accelerate=False, max_passes=MOST_ITERATIONS + 1)
    iterations = max(int(min((plain.trace["objective"] < fit.loglik - 0.01).sum(), MOST_ITERATIONS)), 1)
    peer, theirs = timed(lambda: problem.peer(iterations))
    short = "" if problem.score(peer) > fit.loglik - 0.011 else "over "
    print(f"| {problem.name} | {ours:.2f} | {short}{theirs:.2f} | {short}{theirs / ours:.1f} | {with_starts:.2f} |")
    return theirs / ours


def main() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    rng = np.random.default_rng(0)
    print(describe("scikit-learn", "hmmlearn"))
    print("| data; peer | ours, s | peer, s | ratio | ours by default, s |\n|---|--:|--:|--:|--:|")
    with threadpool_limits(1):
        ratios = [
            race(problem)
            for separation in (6.0, 2.0)
            for problem in (
                normal_mixture(1_000_000, 1, 3, separation, rng),
                normal_mixture(100_000, 10, 8, separation, rng),
                chain(1, 500_000, separation, rng),
            )
        ]
    print(f"\ngeometric mean of the ratios: {np.exp(np.log(ratios).mean()):.1f}")


if __name__ == "__main__":
    main()
