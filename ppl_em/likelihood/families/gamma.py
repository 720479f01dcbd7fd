"""Gamma(shape, scale): log density `(shape - 1) log(y) - y / scale - shape log(scale) - log Γ(shape)`."""

import numpy as np

from ppl_em.algebra.scalar import GAMMALN
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.families.base import Family, Spread, Statistic
from ppl_em.likelihood.terms import Rate, Term


class Gamma(Family):
    distribution = "gamma"
    support = "numbers above 0"
    core_ndims = (0, 0)

    def allows(self, values: np.ndarray, *arguments: Symbolic) -> np.ndarray:
        return np.isfinite(values) & (values > 0)

    def statistics(self, values: np.ndarray) -> list[Statistic]:
        return [(0, 1.0), (1, values), (2, np.log(values))]

    def natural(self, *arguments: Symbolic) -> Symbolic:
        shape, rate = arguments[0], 1 / arguments[1]
        # log Γ(a + 1) - log(a) is log Γ(a), and is NaN for a negative shape.
        log_gamma = (shape + 1).apply(GAMMALN) - shape.log()
        return shape.graph.stack([shape * rate.log() - log_gamma, -rate, shape - 1])

    def terms(self, expected: Symbolic, *arguments: Symbolic) -> list[Term]:
        shape, scale = arguments
        if not shape.constant.all():
            # A free shape and scale trade off so closely that they must move together.
            return super().terms(expected, *arguments)
        return [Rate(1 / scale, events=shape * expected[..., 0], exposure=expected[..., 1])]

    def spread(self, values: np.ndarray, *arguments: Symbolic) -> Spread:
        """The squared coefficient of variation; past this floor the log density is lost to rounding."""
        return Spread(1 / arguments[0][..., None, None], 1e-9)
