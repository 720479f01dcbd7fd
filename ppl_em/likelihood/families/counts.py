"""What the families of counts over a fixed set of outcomes share."""

import numpy as np
from scipy.special import gammaln

from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.families.base import Family, Statistic
from ppl_em.likelihood.terms import Proportion, Term


class Outcomes(Family):
    """The statistics count each outcome, and the natural parameters are the outcomes' log probabilities."""

    def probabilities(self, p: Symbolic) -> Symbolic:
        """(groups, states, outcomes). A scalar `p` is the chance of the second of two outcomes."""
        return p if self.core_ndims == (1,) else p.graph.stack([1 - p, p])

    def natural(self, *arguments: Symbolic) -> Symbolic:
        return self.probabilities(*arguments).log()

    def terms(self, expected: Symbolic, *arguments: Symbolic) -> list[Term]:
        return [Proportion(self.probabilities(*arguments), expected)]


class RepeatedOutcomes(Outcomes):
    """Each row holds the count of every outcome over a known number of trials."""

    has_trials = True

    def allows(self, values: np.ndarray, *arguments: Symbolic) -> np.ndarray:
        return (values >= 0).all(axis=1)

    def constant(self, values: np.ndarray) -> np.ndarray:
        return gammaln(values.sum(axis=1) + 1) - gammaln(values + 1).sum(axis=1)

    def statistics(self, values: np.ndarray) -> list[Statistic]:
        return list(enumerate(values.T))
