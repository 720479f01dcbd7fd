"""MvNormal(mu, cov), of which a row may show only some cells.

A third argument, (groups, states, seen, d), picks the cells that were seen out of a whole vector.
"""

import numpy as np

from ppl_em.algebra import linalg
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.families.base import Spread, rounding_variance
from ppl_em.likelihood.families.gaussian import Gaussian, moments_about_mean, natural_about_anchor
from ppl_em.likelihood.terms import Covariance, Location, Term


class MultivariateNormal(Gaussian):
    distribution = "multivariate_normal"
    core_ndims = (1, 2)

    def centre(self, *arguments: Symbolic) -> Symbolic:
        mu, _, seen = arguments
        return mu.graph.dot(seen, mu[..., None, :])

    def natural(self, *arguments: Symbolic) -> Symbolic:
        _, cov, seen, shift = arguments
        factor = linalg.cholesky(_of_seen(cov, seen))
        return natural_about_anchor(shift, linalg.inverse_from_cholesky(factor), linalg.diagonal(factor).log().sum())

    def terms(self, expected: Symbolic, *arguments: Symbolic) -> list[Term]:
        mu, cov, seen, shift = arguments
        size, total, scatter = moments_about_mean(expected, shift)
        precision = linalg.inverse_from_cholesky(linalg.cholesky(_of_seen(cov, seen)))
        if seen.shape[-2] < seen.shape[-1]:
            # Complete the scatter by the regression of the unseen cells on the seen ones.
            unseen = 1 - seen.numbers.sum(axis=-2)[..., None]
            slopes = seen.mT + unseen * (cov @ seen.mT @ precision)
            scatter = slopes @ scatter @ slopes.mT + size[..., None, None] * (cov - slopes @ (seen @ cov))
        score = mu.graph.dot(precision, total[..., None, :])
        return [
            Location(self.centre(mu, cov, seen), score, size[..., None, None] * precision),
            Covariance(cov, size, scatter),
        ]

    def spread(self, values: np.ndarray, *arguments: Symbolic) -> Spread:
        return Spread(arguments[1], min(rounding_variance(column) for column in values.T))


def _of_seen(cov: Symbolic, seen: Symbolic) -> Symbolic:
    return cov if seen.shape[-2] == seen.shape[-1] else seen @ cov @ seen.mT
