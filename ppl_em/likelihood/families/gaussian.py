"""What the Normal families share: statistics taken about each state's own mean.

Raw moments cancel when data lie far from zero relative to their spread. So a pass measures each point from an
anchor, the mean at the time of the pass, and the statistics of the residual `r` are 1, `r` and the lower
triangle of `r r'`.
"""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from ppl_em.algebra import linalg
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.families.base import Family, Statistic


class Moments(NamedTuple):
    """The expected number of points, and the sum and the scatter of their distances from the mean."""

    size: Symbolic
    total: Symbolic
    scatter: Symbolic


class Gaussian(Family):
    """`natural` and `terms` take one more argument at the end: the mean less the anchor, (groups, states, d)."""

    def points(self, values: np.ndarray) -> np.ndarray:
        """(rows, d), on the scale where they are Normal."""
        return values.reshape(len(values), -1)

    def statistics(self, values: np.ndarray) -> list[Statistic]:
        return []

    @abstractmethod
    def centre(self, *arguments: Symbolic) -> Symbolic:
        """The mean of the points, (groups, states, d)."""


def natural_about_anchor(shift: Symbolic, precision: Symbolic, log_root_determinant: Symbolic) -> Symbolic:
    graph, dimension = shift.graph, shift.shape[-1]
    rows, columns = np.tril_indices(dimension)
    pull = graph.dot(precision, shift[..., None, :])
    height = -0.5 * graph.dot(pull, shift) - (log_root_determinant + 0.5 * dimension * np.log(2 * np.pi))
    bend = precision[..., rows, columns] * np.where(rows == columns, -0.5, -1.0)
    return graph.concatenate([height[..., None], pull, bend])


def moments_about_mean(expected: Symbolic, shift: Symbolic) -> Moments:
    dimension = shift.shape[-1]
    size, from_anchor = expected[..., 0], expected[..., 1 : 1 + dimension]
    total = from_anchor - size[..., None] * shift
    rows, columns = np.tril_indices(dimension)
    left = shift.graph.stack([expected[..., 1 + dimension :], from_anchor[..., rows], total[..., columns]])
    scatter = shift.graph.dot(left, shift.graph.stack([1.0, (-shift)[..., columns], (-shift)[..., rows]]))
    return Moments(size, total, scatter[..., linalg.symmetric_index(dimension)])
