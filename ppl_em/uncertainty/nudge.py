"""A quick check for a ridge, at any size: nudge the estimate, and see whether EM brings it back."""

import numpy as np

from ppl_em.em.climb import Climb, Engine, Status

_NUDGE = 1e-3
# The check gives up after passes of about this cost, and on the sample after this many.
_BUDGET, _SETTLING_PASSES = 4e8, 150


def along_ridge(
    engine: Engine, on_sample: Engine, values: np.ndarray, start: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The places of the values that the start decides. A sample can rule them out, but not in."""
    if on_sample.problem.size < engine.problem.size / 4:
        climb = Climb(on_sample, values)
        climb.run(_SETTLING_PASSES)
        if climb.status == Status.CONVERGED and not len(_left_by_nudge(on_sample, climb.values, start, rng)):
            return np.zeros(0, int)
    return _left_by_nudge(engine, values, start, rng)


def _left_by_nudge(engine: Engine, values: np.ndarray, start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    space = engine.problem.space
    x, is_share = space.to_coordinates(values), (space.on_simplex | (space.upper - space.lower <= 1))[space.source]
    size = np.where(is_share, 0.1, np.abs(x - space.to_coordinates(start)) + 0.01 * np.minimum(np.abs(x), 1))
    nudge = _NUDGE * size * rng.uniform(0.5, 1, len(x)) * rng.choice([-1, 1], len(x))
    climb = Climb(engine, space.at(x + nudge))
    while climb.usable and (left := np.abs(climb.point.x - x) > 0.05 * np.abs(nudge) + 1e-12 * np.abs(x)).any():
        if climb.status == Status.CONVERGED:
            height = engine.problem.expect(values).objective
            return space.source[left & (abs(climb.objective - height) < 1e-7)]
        if climb.passes > np.clip(_BUDGET / engine.problem.cost, 15, 300) or climb.status not in (
            Status.RUNNING,
            Status.OUT_OF_PASSES,
        ):
            break
        climb.run(climb.passes + 1 + climb.passes // 4)
    return np.zeros(0, int)
