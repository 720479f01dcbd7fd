"""Finish a climb on a corner of the objective, or at the edge of a support that depends on the parameters.

No gradient vanishes there, so EM stops where it first meets one. Shor's r-algorithm needs only a direction uphill,
or back inside. It shrinks space across each change of direction, and so turns to follow the corner.
"""

from typing import NamedTuple

import numpy as np

from ppl_em.algebra.program import Program
from ppl_em.em.newton import rounding
from ppl_em.likelihood.problem import Problem

_SHRINK = 3.0
_MOST_COORDINATES = 500


class Corner(NamedTuple):
    values: np.ndarray
    reached: bool
    passes: int


def on_corner(problem: Problem, x: np.ndarray, size: np.ndarray, context: np.ndarray) -> bool:
    """Whether the slope jumps at `x`: a smooth one changes tenfold less over a tenfold shorter move."""
    if len(x) > _MOST_COORDINATES:
        return False
    space, move, bends = problem.space, size * np.random.default_rng(0).uniform(0.5, 1, len(x)), []
    for length in 10.0 ** -np.arange(4, 10):
        ends = [space.at(x + sign * length * move) for sign in (-1, 1)]
        (before, behind), (after, ahead) = (problem.surrogate(values, context) for values in ends)
        if not np.isfinite(before + after):
            return all(map(space.allows, ends))
        bends.append(abs((behind - ahead) @ (ends[1] - ends[0])) / length)
    return bool((np.array(bends[1:]) > 0.5 * np.array(bends[:-1]) + 1e-12).any())


def _uphill(problem: Problem, edges: list[Program], x: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """The values, the objective and its gradient in `x`; past an edge, minus infinity and the way back."""
    values, tape = problem.space.to_values.run(x)
    values = problem.space.clipped(values)
    expectation = problem.expect(values)
    height, gradient = expectation.objective if problem.space.allows(values) else -np.inf, expectation.gradient
    for edge in edges if height == -np.inf else ():
        slack, own = edge.run(values)
        if slack.min(initial=1) <= 0:
            gradient = edge.pullback(own, np.eye(1, len(slack), int(slack.argmin()))[0], len(values))
    return values, height, problem.space.to_values.pullback(tape, gradient, len(x))


def summit(problem: Problem, x: np.ndarray, size: np.ndarray, max_passes: int, tolerance: float) -> Corner:
    """The best values found near `x`. `size` is a rough scale for each coordinate."""
    edges = [problem.edges, *filter(None, [problem.space.slack])]
    axes, step = np.diag(size)[:, problem.space.free(x)], 1e-3
    best, top, gradient = _uphill(problem, edges, x)
    passes, quiet, inside = 0, 0, top > -np.inf
    while passes < max_passes and np.isfinite(gradient).all():
        before = axes.T @ gradient
        if not before.any():
            return Corner(best, True, passes)
        direction, heights = axes @ (before / np.linalg.norm(before)), list[float]()
        while passes < max_passes and (not heights or gradient @ direction > 0):
            x, passes = x + step * direction, passes + 1
            values, height, gradient = _uphill(problem, edges, x)
            best, top = (values, height) if height > top else (best, top)
            heights.append(height)
            step *= 1.2 if len(heights) > 2 else 1.0
        step *= 0.95 if len(heights) == 1 else 1.0
        if any(finite := np.isfinite(heights)):
            lost = top - np.min(heights, where=finite, initial=top)
            quiet = quiet + 1 if lost < max(tolerance, 3 * rounding(top)) else 0
        if quiet > 2 * len(before) + 5:
            return Corner(best, True, passes)
        after, was_inside, inside = axes.T @ gradient, inside, height > -np.inf
        # Past an edge, the way back is a direction with no size of its own.
        sizes = (1.0, 1.0) if was_inside and inside else (np.linalg.norm(after), np.linalg.norm(before))
        turn = after / sizes[0] - before / sizes[1]
        axes += (1 / _SHRINK - 1) * np.outer(axes @ turn, turn / (turn @ turn))
    return Corner(best, False, passes)
