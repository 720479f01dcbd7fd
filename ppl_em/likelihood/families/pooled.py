"""The rows of a lone unit, added up in advance. The states of a change point differ only in how they share them out."""

from dataclasses import replace

import numpy as np

from ppl_em.algebra.arrays import distinct_rows
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.factor import Factor
from ppl_em.likelihood.families.base import Family, Spread, Statistic
from ppl_em.likelihood.families.gaussian import Gaussian
from ppl_em.likelihood.terms import Term

# More states than can have label symmetries, which the sums would hide.
FEWEST_STATES = 64
_MOST_POOLS = 100


def pooled(factor: Factor, units: int) -> Factor:
    """The same density, if its rows and states have few distinct arguments; otherwise the factor as it is."""
    states = len(factor.states)
    if units > 1 or states < FEWEST_STATES or factor.covariates is not None:
        return factor
    cells = factor.groups * states
    first, pool = distinct_rows(np.hstack([argument.nodes.reshape(cells, -1) for argument in factor.arguments]))
    if len(first) > min(_MOST_POOLS, factor.groups // 2):
        return factor
    distinct = [argument[np.divmod(first, states)] for argument in factor.arguments]
    arguments = tuple(own.rearranged(np.broadcast_to, (1, states, *own.shape)) for own in distinct)
    pools = [column[factor.group] for column in pool.reshape(-1, states).T]
    family = Pooled(factor.family, factor.values, pools, distinct)
    return replace(factor, family=family, arguments=arguments, group=np.broadcast_to(np.int32(0), factor.group.shape))


class Pooled(Family):
    """The arguments are those of `rows`, with an axis of pools after the states. The one statistic is the unit itself.

    `pools` has, for each state, the pool of each row, and `distinct` each pool's arguments.
    """

    def __init__(self, rows: Family, values: np.ndarray, pools: list[np.ndarray], distinct: list[Symbolic]) -> None:
        self._rows, self.has_trials, count = rows, rows.has_trials, distinct[0].shape[0]
        self._sizes = np.array([np.bincount(pool, minlength=count) for pool in pools])
        if isinstance(rows, Gaussian):
            points = rows.points(values)
            self._means, self._sums = map(np.array, zip(*(_moments(points, own, count) for own in pools), strict=True))
        else:
            statistics, width = rows.statistics(values), rows.natural(*(own[None] for own in distinct)).shape[-1]
            self._sums = np.array([_sums(statistics, pool, count, width) for pool in pools])

    @property
    def name(self) -> str:
        return self._rows.name

    def _of_rows(self, arguments: tuple[Symbolic, ...]) -> list[Symbolic]:
        """With the states as groups and the pools as states. A Normal's anchor is the mean of its pool's points."""
        own = [argument[0] for argument in arguments]
        return [*own, self._rows.centre(*own) - self._means] if isinstance(self._rows, Gaussian) else own

    def constant(self, values: np.ndarray) -> np.ndarray | float:
        return self._rows.constant(values)

    def statistics(self, values: np.ndarray) -> list[Statistic]:
        return [(0, np.eye(1, len(values))[0])]

    def natural(self, *arguments: Symbolic) -> Symbolic:
        natural, states = self._rows.natural(*self._of_rows(arguments)), len(self._sums)
        return natural.graph.dot(natural.reshape(states, -1), self._sums.reshape(states, -1))[None, :, None]

    def terms(self, expected: Symbolic, *arguments: Symbolic) -> list[Term]:
        return self._rows.terms(expected[0, :, None] * self._sums, *self._of_rows(arguments))

    def spread(self, values: np.ndarray, *arguments: Symbolic) -> Spread | None:
        return self._rows.spread(values, *(argument[:, 0] for argument in arguments))

    def sizes(self, expected: np.ndarray) -> np.ndarray:
        return expected[..., 0] @ self._sizes


def _sums(statistics: list[Statistic], pool: np.ndarray, count: int, width: int) -> np.ndarray:
    """(pools, statistics)."""
    each = (np.bincount(pool * width + at, np.broadcast_to(by, pool.shape), count * width) for at, by in statistics)
    return np.sum(list(each), axis=0).reshape(count, width)


def _moments(points: np.ndarray, pool: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pool's mean, and its Normal statistics about that."""
    members = (pool == np.arange(count)[:, None]).astype(float)
    sizes, (rows, columns) = members.sum(axis=1, keepdims=True), np.tril_indices(points.shape[1])
    means = members @ points / np.maximum(sizes, 1)
    residuals = points - means[pool]
    return means, np.hstack([sizes, members @ residuals, members @ (residuals[:, rows] * residuals[:, columns])])
