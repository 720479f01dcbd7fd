"""Binomial(n, p): the number of successes in `n` trials."""

import numpy as np

from ppl_em.likelihood.families.counts import RepeatedOutcomes


class Binomial(RepeatedOutcomes):
    distribution = "binomial"
    support = "whole numbers from 0 to `n`"
    core_ndims = (0,)

    def with_trials(self, values: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return np.stack([trials - values, values], axis=1)
