"""Notice a state whose spread has gone to zero, or that sits narrowly on a handful of points."""

from typing import NamedTuple

import numpy as np

from ppl_em.algebra import forms, linalg
from ppl_em.algebra.arrays import distinct_rows
from ppl_em.algebra.program import Program
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.latents.part import Part
from ppl_em.likelihood.problem import Problem

# A covariance is singular when one variable leaves less than this share of its variance unexplained.
_SINGULAR = 1e-11
# A handful is fewer points than this for each dimension and one more.
HANDFUL = 3.0
# Narrow is a variance below this share of the one pooled over the states, in some direction.
NARROW = 1e-2


class _Watched(NamedTuple):
    part: int
    factor: int
    covariance: Symbolic


class Collapse(NamedTuple):
    """Which state of which factor collapsed, the values of the spread, and some values at which it had all but.

    A lone unit's states share their spreads, as the points of a change do, so none of them is to blame.
    """

    part: int
    factor: int
    state: int | None
    places: np.ndarray
    values: np.ndarray


class Watch:
    def __init__(self, problem: Problem) -> None:
        self._watched, margins = [], []
        for place, part in enumerate(problem.parts):
            for index, factor in enumerate(part.factors):
                spread = factor.family.spread(factor.values, *factor.arguments) if factor.observed else None
                if spread is not None and not spread.covariance.constant.all():
                    variances = left = linalg.diagonal(spread.covariance)
                    if variances.shape[-1] > 1:
                        left = linalg.diagonal(linalg.cholesky(spread.covariance)) ** 2 - _SINGULAR * variances
                    self._watched.append(_Watched(place, index, spread.covariance))
                    margins.append(left.graph.where(variances.constant, 1.0, left - spread.floor))
        self._margins = margins
        self._program = Program(problem.space.graph.flatten(margins).rearranged(np.unique))
        self.spreads = problem.space.tied_to(self._program.inputs)

    def _collapse(self, watched: _Watched, group: int, state: int, values: np.ndarray, part: Part) -> Collapse:
        places = forms.parameters_of(watched.covariance[group, state])
        blamed = None if part.latents and part.units == 1 else int(part.factors[watched.factor].states[state])
        return Collapse(watched.part, watched.factor, blamed, places, values)

    def vanished(self, problem: Problem, values: np.ndarray, before: np.ndarray) -> Collapse | None:
        """A spread that is zero at `values`, one step after `before`."""
        if not self._watched or self._program(values).min() > 0:
            return None
        for watched, margin in zip(self._watched, self._margins, strict=True):
            if len(cells := np.argwhere(~(Program(margin)(values) > 0))):
                return self._collapse(watched, cells[0][0], cells[0][1], before, problem.parts[watched.part])
        return None

    def spike(self, problem: Problem, values: np.ndarray, context: np.ndarray) -> Collapse | None:
        """A spread that few points inform and that is far narrower than the other states'."""
        for watched in self._watched:
            part, dimension = problem.parts[watched.part], watched.covariance.shape[-1]
            kin = [w for w in self._watched if w.part == watched.part and w.covariance.shape[-1] == dimension]
            kin.sort(key=lambda other: other is not watched)
            expected = problem.expected(part, context)
            counts = [part.factors[w.factor].family.sizes(part.cells(w.factor, expected)) for w in kin]
            # Cells that hold the same expression share a spread, and so their points count together.
            code = distinct_rows(np.concatenate([w.covariance.nodes.reshape(-1, dimension**2) for w in kin]))[1]
            points, rows = (
                np.bincount(code, np.concatenate([c.ravel() for c in each]))[code[: counts[0].size]].reshape(
                    counts[0].shape
                )
                for each in (counts, [np.broadcast_to(c.sum(axis=1, keepdims=True), c.shape) for c in counts])
            )
            handful = HANDFUL * (dimension + 1)
            few = (
                (points > 0.5)
                & (points < handful)
                & (rows > 2 * handful)
                & ~watched.covariance.constant.all(axis=(2, 3))
            )
            if few.any():
                covariance = Program(watched.covariance)(values)
                pooled = np.einsum("gk,gkij->gij", points / points.sum(axis=1, keepdims=True), covariance)
                for group, state in np.argwhere(few):
                    if np.linalg.eigvals(np.linalg.solve(pooled[group], covariance[group, state])).real.min() < NARROW:
                        return self._collapse(watched, group, state, values, part)
        return None
