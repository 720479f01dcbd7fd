"""Normal(mu, sigma)."""

import numpy as np

from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.families.base import Spread, rounding_variance
from ppl_em.likelihood.families.gaussian import Gaussian, moments_about_mean, natural_about_anchor
from ppl_em.likelihood.terms import Location, Rate, Term


class Normal(Gaussian):
    distribution = "normal"
    core_ndims = (0, 0)

    def centre(self, *arguments: Symbolic) -> Symbolic:
        return arguments[0][..., None]

    def natural(self, *arguments: Symbolic) -> Symbolic:
        _, sigma, shift = arguments
        return natural_about_anchor(shift, sigma[..., None, None] ** -2, sigma.log())

    def terms(self, expected: Symbolic, *arguments: Symbolic) -> list[Term]:
        mu, sigma, shift = arguments
        size, total, scatter = moments_about_mean(expected, shift)
        precision = sigma**-2
        return [
            Location(mu[..., None], total * precision[..., None], (size * precision)[..., None, None]),
            Rate(precision, events=0.5 * size, exposure=0.5 * scatter[..., 0, 0]),
        ]

    def spread(self, values: np.ndarray, *arguments: Symbolic) -> Spread:
        return Spread(arguments[1][..., None, None] ** 2, rounding_variance(self.points(values)))
