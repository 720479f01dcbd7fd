"""NegativeBinomial(n, p): log density `log Γ(y + n) - log Γ(n) - log(y!) + n log(p) + y log(1 - p)`."""

import numpy as np
from scipy.special import gammaln

from ppl_em.algebra.scalar import LOG_RISING
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.families.base import Tabulated


class NegativeBinomial(Tabulated):
    distribution = "negative_binomial"
    support = "whole numbers from 0"
    core_ndims = (0, 0)

    def allows(self, values: np.ndarray, *arguments: Symbolic) -> np.ndarray:
        return values >= 0

    def constant(self, values: np.ndarray) -> np.ndarray:
        return -gammaln(values + 1)

    def log_density(self, *arguments: Symbolic) -> Symbolic:
        y, n, p = arguments
        return n.apply(LOG_RISING, y) + n * p.log() + y * (1 - p).log()
