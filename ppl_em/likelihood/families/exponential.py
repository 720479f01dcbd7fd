"""Exponential(scale): log density `-log(scale) - y / scale`."""

import numpy as np

from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.families.base import Family, Spread, Statistic, rounding_variance
from ppl_em.likelihood.terms import Rate, Term


class Exponential(Family):
    distribution = "exponential"
    support = "numbers from 0"
    core_ndims = (0,)

    def allows(self, values: np.ndarray, *arguments: Symbolic) -> np.ndarray:
        return np.isfinite(values) & (values >= 0)

    def statistics(self, values: np.ndarray) -> list[Statistic]:
        return [(0, 1.0), (1, values)]

    def natural(self, *arguments: Symbolic) -> Symbolic:
        rate = 1 / arguments[0]
        return rate.graph.stack([rate.log(), -rate])

    def terms(self, expected: Symbolic, *arguments: Symbolic) -> list[Term]:
        return [Rate(1 / arguments[0], events=expected[..., 0], exposure=expected[..., 1])]

    def spread(self, values: np.ndarray, *arguments: Symbolic) -> Spread | None:
        """The density is unbounded only at an exact zero."""
        return Spread(arguments[0][..., None, None] ** 2, rounding_variance(values)) if values.min() == 0 else None
