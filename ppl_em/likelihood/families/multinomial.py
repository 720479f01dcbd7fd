"""Multinomial(n, p): how often each level came up in `n` trials."""

import numpy as np

from ppl_em.likelihood.families.counts import RepeatedOutcomes


class Multinomial(RepeatedOutcomes):
    distribution = "multinomial"
    support = "counts that add up to `n`"
    core_ndims = (1,)

    def with_trials(self, values: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """A row with the wrong total is made negative, which puts it outside the support."""
        return np.where((values.sum(axis=1) == trials)[:, None], values, -1)
