"""LogNormal(mu, sigma): the logarithm is Normal."""

import numpy as np

from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.families.normal import Normal


class LogNormal(Normal):
    distribution = "lognormal"
    support = "numbers above 0"

    def allows(self, values: np.ndarray, *arguments: Symbolic) -> np.ndarray:
        return np.isfinite(values) & (values > 0)

    def constant(self, values: np.ndarray) -> np.ndarray:
        return -np.log(values)

    def points(self, values: np.ndarray) -> np.ndarray:
        return np.log(values)[:, None]
