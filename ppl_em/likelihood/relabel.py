"""Undo label switching, by exact symmetries and on all the parameters at once."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ppl_em.likelihood.problem import Problem
from ppl_em.likelihood.symmetry import Swap

# A draw's labels are in doubt when another labelling is within this squared distance of being as near.
_CLOSE_CALL = 4.0


def aligned(
    draws: np.ndarray, swaps: Sequence[Swap], reference: np.ndarray, scale: np.ndarray, circular: np.ndarray
) -> tuple[np.ndarray, float]:
    """Swap each row's labels while that brings it nearer the reference. Also gives the share of close calls."""

    def distance(rows: np.ndarray) -> np.ndarray:
        apart = rows - reference
        apart[:, circular] = (apart[:, circular] + np.pi) % (2 * np.pi) - np.pi
        return ((apart / scale) ** 2).sum(axis=1)

    draws, improved = draws.copy(), True
    nearest = distance(draws)
    while improved:
        improved, margin = False, np.full(len(draws), np.inf)
        for swap in swaps:
            swapped = swap(draws)
            other = distance(swapped)
            better, margin = other < nearest * (1 - 1e-12), np.minimum(margin, other - nearest)
            draws[better], nearest[better] = swapped[better], other[better]
            improved |= bool(better.any())
    return draws, float((margin < _CLOSE_CALL).mean())


def relabelled(
    draws: np.ndarray, swaps: Sequence[Swap], reference: np.ndarray, scale: np.ndarray, circular: np.ndarray
) -> tuple[np.ndarray, float]:
    """Align the draws, then again by the spread that they have once aligned."""
    for _ in range(2):
        draws, close_calls = aligned(draws, swaps, reference, np.where(scale > 0, scale, np.inf), circular)
        scale = np.where(circular, scale, draws.std(axis=0))
    return draws, close_calls


def switched(problem: Problem, reference: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Which rows sort the units much as the reference does, but under other labels. This needs no known symmetry."""
    found, wanted = np.zeros(len(rows), bool), problem.responsibilities(reference)
    labelled = [
        (index, part) for index, part in enumerate(problem.parts) if part.latents and part.size > 5 * part.states
    ]
    for row, values in enumerate(rows if labelled else ()):
        shares = problem.responsibilities(values)
        for index, part in labelled:
            weights = part.weights if len(part.weights) else None
            apart = cdist(wanted[index].T, shares[index].T, "sqeuclidean", w=weights) / part.size
            found[row] |= apart[linear_sum_assignment(apart)].sum() < 0.5 * apart.trace() - 0.01
    return found
