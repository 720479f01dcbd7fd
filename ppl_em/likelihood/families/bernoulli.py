"""Bernoulli(p): one if the event happened, zero if not."""

import numpy as np

from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.families.base import Statistic
from ppl_em.likelihood.families.counts import Outcomes


class Bernoulli(Outcomes):
    distribution = "bernoulli"
    support = "0 or 1"
    core_ndims = (0,)

    def allows(self, values: np.ndarray, *arguments: Symbolic) -> np.ndarray:
        return (values == 0) | (values == 1)

    def statistics(self, values: np.ndarray) -> list[Statistic]:
        return [(values, 1.0)]
