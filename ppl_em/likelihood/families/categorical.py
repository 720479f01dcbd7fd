"""Categorical(p): one of the levels 0, 1, ..., with the probabilities `p`."""

import numpy as np

from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.families.base import Statistic
from ppl_em.likelihood.families.counts import Outcomes


class Categorical(Outcomes):
    distribution = "categorical"
    support = "whole numbers from 0 to one less than the length of `p`"
    core_ndims = (1,)

    def allows(self, values: np.ndarray, *arguments: Symbolic) -> np.ndarray:
        return (values >= 0) & (values < arguments[0].shape[-1])

    def statistics(self, values: np.ndarray) -> list[Statistic]:
        return [(values, 1.0)]
