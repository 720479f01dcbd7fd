"""EM against the other packages: same data, same start, one core, and answers that must agree."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from machine import cores
from peers import Run, peers_for
from problems import Problem, chain, latent_classes, normal_mixture

import ppl_em
from ppl_em.analysis.computing import computing
from ppl_em.em.climb import Status
from ppl_em.em.m_step import Memory

STEPS = 8
_PEER_PASSES: dict[Any, dict[str, float]] = {}
# A peer has arrived when it is this near our log likelihood; a second ratio is for the rougher distance.
NEAR, ROUGHLY = 1e-6, 0.01
# A peer that needs longer than these seconds runs for that long, and its time is scaled up by its iterations.
PATIENCE, MOST_ITERATIONS = 20.0, 30_000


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
    return np.array(fit.search.best.heights)


def path_to(problem: Problem, loglik: float) -> np.ndarray:
    """The path of plain EM until it is near this log likelihood, or has taken `MOST_ITERATIONS`."""
    climb = ppl_em.fit_em(problem.model, init=problem.init, accelerate=False, max_passes=2).search.best
    with computing():
        while climb.objective < loglik - NEAR and climb.status == Status.OUT_OF_PASSES:
            if climb.passes > MOST_ITERATIONS:
                break
            climb.run(climb.passes + 1)
    return np.array(climb.heights)


def best_of(run: Callable[[Problem, int], Run], problem: Problem, iterations: int) -> Run:
    """Three runs, unless they are long. A short fit is always run again, since the first may have compiled."""
    runs = [run(problem, iterations) for _ in range(2 if iterations <= 2 else 1)]
    while len(runs) < 3 and sum(each.seconds for each in runs) < 3:
        runs.append(run(problem, iterations))
    return min(runs)


def peer_passes(problem: Problem) -> dict[str, float]:
    """The difference between a longer and a shorter fit, so that set-up and compilation are left out."""
    if (shape := (problem.kind, problem.y.shape)) not in _PEER_PASSES:
        wanted, times = plain_path(problem, STEPS)[-1], {}
        for name, run in peers_for(problem):
            shorter, longer = (best_of(run, problem, count) for count in (2, STEPS))
            np.testing.assert_allclose(longer.loglik, wanted, rtol=1e-8, err_msg=name)
            times[name] = (longer.seconds - shorter.seconds) / (STEPS - 2)
        _PEER_PASSES[shape] = dict(sorted(times.items(), key=lambda item: item[1]))
    return _PEER_PASSES[shape]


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


def whole_fit(problem: Problem) -> tuple[str, str, float, float]:
    """Our seconds, the fastest peer's, and their ratios at both distances. A peer is told just how long to iterate."""
    fit = ppl_em.fit_em(problem.model, init=problem.init)
    assert fit.converged and fit.estimates
    ours = least_time(lambda: ppl_em.fit_em(problem.model, init=problem.init))
    read = least_time(lambda: ppl_em.fit_em(problem.model, init=problem.init).estimates)
    peers, each, path = dict(peers_for(problem)), peer_passes(problem), path_to(problem, fit.loglik)
    assert path[-1] < fit.loglik + NEAR
    needed, roughly = (max(min(int((path < fit.loglik - gap).sum()), len(path) - 1), 1) for gap in (NEAR, ROUGHLY))
    timed = min(needed, int(PATIENCE / min(each.values())))
    # Over many iterations set-up no longer counts, and one peer is enough to run.
    rivals = [name for name in each if each[name] < 3 * min(each.values())][: 1 if timed > 50 else None]
    runs = {name: best_of(peers[name], problem, timed) for name in rivals}
    name = min(runs, key=lambda name: runs[name])
    np.testing.assert_allclose(runs[name].loglik, path[timed], rtol=1e-8, err_msg=name)
    pace = min(each[name], runs[name].seconds / timed)
    near, rough = (runs[name].seconds + (count - timed) * pace for count in (needed, roughly))
    how = "over " if path[-1] < fit.loglik - NEAR else "about " if timed < needed else ""
    theirs = f"{name} {how}{near:.3g} ({rough:.3g}); {needed:,} iterations"
    return f"{ours:.3f} ({read:.3f}); {fit.passes} passes", theirs, near / ours, rough / ours


def fits() -> Iterator[tuple[Any, ...]]:
    ratios = []
    with cores(1):
        # Peers stop early once they have converged, so their passes are timed on data where that takes a while.
        for problem in of_each_kind(3, 0.2):
            peer_passes(problem)
        for problem in (*of_each_kind(6, 0.35), *of_each_kind(2, 0.08)):
            ours, theirs, *both = whole_fit(problem)
            ratios.append(both)
            yield f"whole fit, s: {problem.name}", ours, theirs, both[0], 1.5 if problem.y.shape[1] == 50 else 3
    near, rough = np.exp(np.log(ratios).mean(axis=0))
    yield "whole fit: geometric mean", "", f"({rough:.1f} with peers stopped within {ROUGHLY})", near, 15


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
