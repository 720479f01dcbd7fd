"""Refit on resampled or simulated data, from the estimate and from any further starts."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ppl_em.em.climb import Climb, Engine, Status
from ppl_em.em.search import MAX_PASSES, SAME, engine_for, search, starts_for
from ppl_em.likelihood.latents.choice import Choice
from ppl_em.likelihood.problem import Problem

FEWEST_CASES = 10
# A state with less weight than this has lost all its units.
_EMPTY = 1e-3

type Simulate = Callable[[np.ndarray, np.random.Generator], Problem | None]


def has_cases(problem: Problem) -> bool:
    """Whether the data are enough independent units to resample."""
    return all(isinstance(part, Choice) and part.size >= FEWEST_CASES for part in problem.parts)


def _empty_states(problem: Problem, values: np.ndarray) -> int:
    totals: dict[str, np.ndarray] = {}
    for part, shares in zip(problem.parts, problem.responsibilities(values), strict=True):
        if part.latents and part.size > 1:
            # Simulated data with frequencies come in several parts for one latent.
            totals[part.latents[0].name] = totals.get(part.latents[0].name, 0) + part.totals(shares)
    return sum(int((total < _EMPTY).sum()) for total in totals.values())


class Replicates:
    """Called with a replicate's index, it gives its values: NaN if EM failed or emptied a state."""

    def __init__(
        self,
        engine: Engine,
        values: np.ndarray,
        simulate: Simulate | None,
        starts: int,
        rngs: list[np.random.Generator],
    ) -> None:
        self._engine, self._values, self._simulate, self._starts, self._rngs = engine, values, simulate, starts, rngs
        self._empty = _empty_states(engine.problem, values)

    def __call__(self, index: int) -> np.ndarray:
        rng, values, failed = self._rngs[index], self._values, np.full(len(self._values), np.nan)
        if self._simulate is None:
            engine = replace(self._engine, problem=self._engine.problem.resampled(rng))
        elif (problem := self._simulate(values, rng)) is not None:
            engine = engine_for(problem)
        else:
            return failed
        climb = Climb(engine, values)
        climb.run(MAX_PASSES, 1e-8)
        if self._starts > 1:
            other = search(engine, starts_for(engine, lambda: values, rng), [], self._starts - 1, MAX_PASSES).best
            is_higher = climb.status != Status.CONVERGED or other.objective > climb.objective + SAME
            climb = other if other.status == Status.CONVERGED and is_higher else climb
        is_sound = climb.status == Status.CONVERGED and _empty_states(engine.problem, climb.values) <= self._empty
        return climb.values if is_sound else failed
