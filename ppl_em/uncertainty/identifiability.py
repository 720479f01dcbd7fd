"""Structural identifiability: the rank of the expected information at generic points.

The expected information is the mean square of the units' scores, so its rank is that of the scores of enough
possible outcomes. The data supply some outcomes, and simulation supplies more for as long as the rank grows.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from ppl_em.algebra.program import Program
from ppl_em.em.curvature import differences, in_coordinates, probe
from ppl_em.likelihood.latents.chain import Chain
from ppl_em.likelihood.latents.part import Part
from ppl_em.likelihood.latents.split import Split
from ppl_em.likelihood.problem import Problem

_STEP = 1e-5
_SINGULAR = 1e-7
# Simulation ends after this many units or sequences in a row, or this many data sets, have added nothing.
_IDLE_UNITS, _IDLE_ROUNDS = 300, 12
_PIECE = 10


@dataclass(frozen=True)
class Identifiability:
    """
    Attributes
    ----------
    rank, n_parameters
        The number of directions that data of this design can determine, and the number of free parameters.
    undetermined, determined
        The labels of the quantities that change along some flat direction, and of those that change along none.
    ridges
        The flat directions, in sets that share no parameter: for each set, the labels of the quantities that change.
    """

    rank: int
    n_parameters: int
    undetermined: tuple[str, ...]
    determined: tuple[str, ...]
    ridges: tuple[tuple[str, ...], ...]

    @property
    def identified(self) -> bool:
        return self.rank == self.n_parameters


class _Scores:
    """The scores gathered at one point, in coordinates scaled by one unit's complete-data information."""

    def __init__(self, problem: Problem, values: np.ndarray) -> None:
        self.space, self.x = problem.space, problem.space.to_coordinates(values)
        self.free, context = self.space.free(self.x), problem.expect(values).context
        gradient = in_coordinates(lambda v: problem.surrogate(v, context)[1], self.space, self.x, self.free)
        scale = probe(gradient, self.x[self.free]).scale * np.sqrt(problem.size)
        self.scale = np.minimum(scale, np.abs(self.space.from_bound(self.x))[self.free] * 10)
        self.rows = np.zeros((0, len(self.free)))
        self.add(problem)

    def slopes(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        def moved(own: np.ndarray) -> np.ndarray:
            return function(self.space.moved(self.x, self.free, own))

        ahead, behind = differences(moved, self.x[self.free], _STEP * self.scale)
        return np.nan_to_num((ahead + behind) / 2 * self.scale, posinf=0, neginf=0)

    def add(self, problem: Problem) -> None:
        def pointwise(values: np.ndarray) -> np.ndarray:
            return np.concatenate(
                [p.posterior(at)[0] for p, at in zip(problem.parts, problem.coefficients(values), strict=True)]
            )

        rows = self.slopes(pointwise)
        # No outlier may set the scale against which the others are judged.
        self.rows = np.linalg.qr(
            np.vstack([self.rows, rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)]), "r"
        )
        _, singular, directions = np.linalg.svd(self.rows)
        self.rank = int((singular > _SINGULAR * max(singular.max(), 0.1)).sum())
        self.flat = directions[self.rank :]


def _pieces(problem: Problem) -> int:
    """The fewest independent pieces in any part. A long sequence is one: it shows its initial state just once."""
    return min(int((part.move < 0).sum() if isinstance(part, Chain) else part.size) for part in problem.parts)


def _with_more_beginnings(problem: Problem) -> Problem | None:
    """If all steps have one design, any stretch of a long sequence is a possible outcome of its beginning."""
    cut, parts = copy(problem), problem.parts
    cut.parts = tuple(part.in_pieces(_PIECE) if _is_one_long_series(part) else part for part in parts)  # type: ignore[attr-defined]
    return None if cut.parts == parts else cut


def _is_one_long_series(part: Part) -> bool:
    return (
        isinstance(part, Chain)
        and part.factors[-1].groups == 1
        and all(factor.groups < part.units / _PIECE for factor in part.factors)
        and part.factors[-2].groups == 1
        and not part.observations_rule_out_states
    )


def structural(
    problem: Problem,
    points: Sequence[np.ndarray],
    simulate: Callable[[np.ndarray], Problem | None],
    quantities: Program,
    rng: np.random.Generator,
) -> tuple[int, np.ndarray]:
    """The rank, and for each separate ridge a mask of the quantities that change along it."""
    wanted, units = problem.space.n_free, max(1000, 8 * problem.space.n_free)
    sample, gathered = problem.sample(units, rng), list[_Scores]()
    for values in points:
        gathered.append(_Scores(sample, values))
        if gathered[-1].rank < wanted and (cut := _with_more_beginnings(sample)) is not None:
            gathered[-1].add(cut)
        if gathered[-1].rank == wanted:
            return wanted, np.zeros((0, *quantities.shape), bool)
    # A table of counts already has a unit for every possible outcome.
    idle_units, idle_rounds = _IDLE_UNITS * all(isinstance(part, Split) for part in problem.parts), 0
    best = max(gathered, key=lambda scores: scores.rank)
    if sample.size < problem.size:
        # A parameter that few units inform may have none in the sample.
        best.add(problem)
    while best.rank < wanted and (idle_units < _IDLE_UNITS and idle_rounds < _IDLE_ROUNDS):
        if (drawn := simulate(points[idle_rounds % len(points)])) is None:
            break
        rank = best.rank
        best.add(drawn.sample(units, rng))
        idle_units, idle_rounds = (0, 0) if best.rank > rank else (idle_units + _pieces(drawn), idle_rounds + 1)
    slopes = best.slopes(quantities)
    noise = 1e-9 * np.abs(quantities(best.space.at(best.x))).clip(max=1)
    projector = best.flat.T @ best.flat
    count, ridge = connected_components(np.abs(projector) > 1e-6)
    changes = np.array([np.linalg.norm(slopes @ projector[:, ridge == own], axis=1) for own in range(count)])
    masks = changes > 1e-4 * np.linalg.norm(slopes, axis=1) + noise
    return best.rank, masks[masks.any(axis=1)]
