"""StudentT(nu, mu, sigma)."""

import numpy as np

from ppl_em.algebra.scalar import LOG1P, LOG_RISING
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.families.base import Spread, Tabulated, rounding_variance


class StudentT(Tabulated):
    distribution = "t"
    core_ndims = (0, 0, 0)

    def log_density(self, *arguments: Symbolic) -> Symbolic:
        y, nu, mu, sigma = arguments
        height = (0.5 * nu).apply(LOG_RISING, 0.5) - 0.5 * (np.pi * nu).log() - sigma.log()
        return height - 0.5 * (nu + 1) * ((y - mu) ** 2 * (sigma**-2 / nu)).apply(LOG1P)

    def spread(self, values: np.ndarray, *arguments: Symbolic) -> Spread:
        return Spread(arguments[3][..., None, None] ** 2, max(rounding_variance(values), 1e-18 * values.var()))
