"""Refit on resampled or simulated data, from the estimate and from any further starts."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from ppl_em.em.climb import Climb, Engine, Status
from ppl_em.em.search import MAX_PASSES, SAME, engine_for, search, starts_for
from ppl_em.likelihood.latents.choice import Choice
from ppl_em.likelihood.problem import Problem
from ppl_em.progress import reporting_to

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


def replicates(
    engine: Engine,
    values: np.ndarray,
    simulate: Simulate | None,
    starts: int,
    generators: Iterable[np.random.Generator],
) -> np.ndarray:
    """A row of values for each generator; NaN where EM collapsed, emptied a state or did not converge."""
    rows, empty = [], _empty_states(engine.problem, values)
    for rng in generators:
        with np.errstate(all="ignore"), reporting_to(None):
            rows.append(row := np.full(len(values), np.nan))
            if simulate is None:
                own = replace(engine, problem=engine.problem.resampled(rng))
            elif (problem := simulate(values, rng)) is not None:
                own = engine_for(problem)
            else:
                continue
            climb = Climb(own, values)
            climb.run(MAX_PASSES, 1e-8)
            if starts > 1:
                other = search(own, starts_for(own, lambda: values, rng), [], starts - 1, MAX_PASSES).best
                if other.status == Status.CONVERGED and (
                    climb.status != Status.CONVERGED or other.objective > climb.objective + SAME
                ):
                    climb = other
            if climb.status == Status.CONVERGED and _empty_states(own.problem, climb.values) <= empty:
                row[:] = climb.values
    return np.reshape(rows, (-1, len(values)))
