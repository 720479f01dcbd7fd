"""EM against the other packages: same data, same start, one core, and answers that must agree."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from machine import cores
from peers import peers_for
from problems import Problem, chain, latent_classes, normal_mixture

import ppl_em
from ppl_em.analysis.computing import computing
from ppl_em.em.m_step import Memory

STEPS = 8
# A peer has arrived when it is this near our log likelihood. It is stopped after about so many seconds.
NEAR, PATIENCE = 0.01, 30.0


def least_time(work: Callable[[], Any], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        begun = time.perf_counter()
        work()
        times.append(time.perf_counter() - begun)
    return min(times)


def our_pass(problem: Problem) -> float:
    fit = ppl_em.fit_em(problem.model, init=problem.init, accelerate=False, max_passes=2)
    m_step, values = fit.search.engine.m_step, fit.values
    with computing():
        return least_time(lambda: m_step(fit.problem, values, fit.problem.expect(values).context, Memory()), 15)


def plain_path(problem: Problem, iterations: int) -> np.ndarray:
    """The log likelihood after 0, 1, ... iterations of plain EM, which is what all the peers run."""
    fit = ppl_em.fit_em(problem.model, init=problem.init, accelerate=False, max_passes=iterations + 1)
    return fit.trace["objective"].values


def peer_passes(problem: Problem) -> dict[str, float]:
    """The difference between a longer and a shorter fit, so that set-up and compilation are left out."""
    wanted, times = plain_path(problem, STEPS)[-1], {}
    for name, run in peers_for(problem):
        run(problem, 2)
        longer, shorter = (min(run(problem, count) for _ in range(2)) for count in (STEPS, 2))
        np.testing.assert_allclose(longer.loglik, wanted, rtol=1e-8, err_msg=name)
        times[name] = (longer.seconds - shorter.seconds) / (STEPS - 2)
    return dict(sorted(times.items(), key=lambda item: item[1]))


def of_each_kind(apart: float, contrast: float) -> list[Problem]:
    return [
        normal_mixture(1_000_000, 1, 3, apart),
        normal_mixture(100_000, 10, 8, apart),
        latent_classes(50_000, 20, 4, contrast),
        chain(500_000, apart),
        normal_mixture(20_000, 50, 8, apart + 2),
    ]


def passes() -> Iterator[tuple[Any, ...]]:
    with cores(1):
        for problem, target in zip(of_each_kind(3, 0.2), (5, 5, 5, 3, 1.5), strict=True):
            ours, theirs = our_pass(problem), peer_passes(problem)
            others = ", ".join(f"{name} {1e3 * each:.0f}" for name, each in theirs.items())
            yield f"one pass, ms: {problem.name}", f"{1e3 * ours:.1f}", others, min(theirs.values()) / ours, target


def whole_fit(problem: Problem) -> tuple[float, str, float, bool]:
    """Our seconds; the fastest peer, its seconds, and whether it arrived. It is told just how long to iterate."""
    fit = ppl_em.fit_em(problem.model, init=problem.init)
    assert fit.converged
    ours = least_time(lambda: ppl_em.fit_em(problem.model, init=problem.init).estimates)
    peers = dict(peers_for(problem))
    brief = {name: min(run(problem, 3).seconds for _ in range(2)) for name, run in peers.items()}
    path = plain_path(problem, int(3 * PATIENCE / min(brief.values())))
    iterations = max(min(int((path < fit.loglik - NEAR).sum()), len(path) - 1), 1)
    rivals = [name for name in peers if brief[name] < 3 * min(brief.values())]
    if iterations * min(brief.values()) > PATIENCE:
        # Over many iterations set-up no longer counts, and one peer is enough to run.
        rivals = list(peer_passes(problem))[:1]
    runs = {name: min(peers[name](problem, iterations) for _ in range(1 + (iterations < 30))) for name in rivals}
    name = min(runs, key=lambda name: runs[name])
    np.testing.assert_allclose(runs[name].loglik, path[iterations], rtol=1e-8, err_msg=name)
    return ours, name, runs[name].seconds, runs[name].loglik > fit.loglik - 1.1 * NEAR


def fits() -> Iterator[tuple[Any, ...]]:
    ratios = []
    with cores(1):
        for problem in (*of_each_kind(6, 0.35), *of_each_kind(2, 0.08)):
            ours, peer, theirs, arrived = whole_fit(problem)
            ratios.append(theirs / ours)
            target = 1.5 if problem.y.shape[1] == 50 else 3
            other = f"{peer} {'' if arrived else 'over '}{theirs:.2f}"
            yield f"whole fit, s: {problem.name}", f"{ours:.3f}", other, ratios[-1], target
    yield "whole fit: geometric mean", "", "", np.exp(np.log(ratios).mean()), 15


def threads() -> Iterator[tuple[Any, ...]]:
    for problem in (normal_mixture(4_000_000, 1, 3, 3), normal_mixture(400_000, 10, 8, 3), chain(2_000_000, 3)):
        times, values = [], []
        for count in (1, 2):
            with cores(count):
                times.append(our_pass(problem))
                values.append(ppl_em.fit_em(problem.model, init=problem.init).values)
        np.testing.assert_allclose(*values, rtol=0, atol=1e-10)
        what = f"one pass on two threads, ms: {problem.name}"
        yield what, f"{1e3 * times[1]:.1f}", f"one thread {1e3 * times[0]:.1f}", times[0] / times[1], 1.7
