"""Poisson(mu): log density `y log(mu) - mu - log(y!)`."""

import numpy as np
from scipy.special import gammaln

from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.families.base import Family, Statistic
from ppl_em.likelihood.terms import Rate, Term


class Poisson(Family):
    distribution = "poisson"
    support = "whole numbers from 0"
    core_ndims = (0,)

    def allows(self, values: np.ndarray, *arguments: Symbolic) -> np.ndarray:
        return values >= 0

    def constant(self, values: np.ndarray) -> np.ndarray:
        return -gammaln(values + 1)

    def statistics(self, values: np.ndarray) -> list[Statistic]:
        return [(0, 1.0), (1, values)]

    def natural(self, *arguments: Symbolic) -> Symbolic:
        (mu,) = arguments
        return mu.graph.stack([-mu, mu.log()])

    def terms(self, expected: Symbolic, *arguments: Symbolic) -> list[Term]:
        return [Rate(arguments[0], events=expected[..., 1], exposure=expected[..., 0])]
