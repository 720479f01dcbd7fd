"""Give an estimate the labels of the truth, by the model's own symmetries."""

from collections.abc import Sequence
from functools import cached_property
from itertools import product

import numpy as np
from scipy.optimize import linear_sum_assignment

from ppl_em.likelihood.problem import Problem
from ppl_em.likelihood.quantities import Quantities
from ppl_em.likelihood.symmetry import Swap, swapped

# With no more swaps than this, pairs of them are tried too, as a cycle of three labels needs.
_MOST_PAIRED = 28
# Labels are left wrong if a permutation would make the two sets of state probabilities agree this much more.
_MISLABELLED = 0.2


class Aligner:
    """States are matched by how they sort the replication's units, which needs no scale for the parameters."""

    def __init__(self, problem: Problem, truth: np.ndarray, swaps: Sequence[Swap]) -> None:
        self._problem, self._truth, self._swaps = problem, truth, swaps
        self._parts = [index for index, part in enumerate(problem.parts) if part.latents and part.states > 1]

    @cached_property
    def _true_shares(self) -> list[np.ndarray]:
        shares = self._problem.responsibilities(self._truth)
        pairs = zip(shares, self._problem.parts, strict=True)
        return [own * part.weights[:, None] if len(part.weights) else own for own, part in pairs]

    def swaps_for(self, rows: np.ndarray) -> tuple[list[Swap], bool]:
        """Swaps, to be made in turn on all the rows of values, and whether they leave the labels plainly wrong."""
        if not self._parts:
            return [], False
        shares = [self._problem.responsibilities(values) for values in rows]
        overlaps = {i: np.mean([own[i].T @ self._true_shares[i] for own in shares], axis=0) for i in self._parts}
        moves: list[tuple[Swap, ...]] = [(swap,) for swap in self._swaps]
        moves += product(self._swaps, repeat=2) if len(self._swaps) <= _MOST_PAIRED else ()
        made: list[Swap] = []
        while moves:
            best = max(moves, key=lambda move: _agreement(_after(move, overlaps)))
            if not _agreement(_after(best, overlaps)) > _agreement(overlaps) * (1 + 1e-9):
                break
            made, overlaps = [*made, *best], _after(best, overlaps)
        most = sum(own[linear_sum_assignment(np.nan_to_num(own), maximize=True)].sum() for own in overlaps.values())
        return made, bool(most - _agreement(overlaps) > _MISLABELLED * sum(own.sum() for own in overlaps.values()))

    def aligned(self, rows: np.ndarray, most: int = 25) -> tuple[np.ndarray, bool]:
        """Rows of values that share their labels, all relabelled as suits `most` of them."""
        swaps, mislabelled = self.swaps_for(rows[:: -(-len(rows) // most)])
        return swapped(swaps, self._problem, rows), mislabelled


def _after(swaps: Sequence[Swap], overlaps: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    for swap in swaps:
        overlaps = {index: own[swap.orders[index]] for index, own in overlaps.items()}
    return overlaps


def _agreement(overlaps: dict[int, np.ndarray]) -> float:
    return float(sum(own.trace() for own in overlaps.values()))


def relabelled_summaries(
    summaries: np.ndarray, swaps: list[Swap], problem: Problem, quantities: Quantities
) -> np.ndarray:
    """Rows of estimates, lower and upper bounds after some swaps.

    A quantity becomes another, its negative or its complement. One that becomes anything else is NaN.
    """
    generic = problem.space.arbitrary()
    before, after = quantities.program(generic), quantities.program(swapped(swaps, problem, generic))
    mirrored = -summaries[[0, 2, 1]]
    sources, options = np.r_[before, -before, 1 - before], np.hstack([summaries, mirrored, 1 + mirrored])
    equal = np.isclose(after[:, None], sources, rtol=1e-10, atol=0)
    moved = np.where(equal.any(axis=1), options[:, equal.argmax(axis=1)], np.nan)
    return np.where(np.isclose(after, before, rtol=1e-10, atol=0), summaries, moved)
