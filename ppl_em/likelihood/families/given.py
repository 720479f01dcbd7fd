"""Families whose log density the reader hands over ready made."""

import numpy as np

from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.families.base import Family, Spread, Statistic
from ppl_em.likelihood.terms import Numerical, Proportion, Term


class Given(Family):
    """PyMC's own log density of each row, for a distribution with no file here."""

    support = "values to which it gives a positive density"

    @property
    def name(self) -> str:
        return "PyMC's own log density"

    def statistics(self, values: np.ndarray) -> list[Statistic]:
        return [(0, 1.0)]

    def natural(self, *arguments: Symbolic) -> Symbolic:
        return arguments[0][..., None]

    def terms(self, expected: Symbolic, *arguments: Symbolic) -> list[Term]:
        return [Numerical(arguments[0], general=True)]

    def spread(self, values: np.ndarray, *arguments: Symbolic) -> Spread | None:
        """A density of height h is about 1 / h wide."""
        if values.dtype.kind != "f" or values.ndim > 1 or values.var() == 0:
            return None
        return Spread((-2 * arguments[0][..., None, None]).exp(), 1e-18 * values.var())


class StateProbability(Given):
    """The probability that a unit is in each state."""

    def natural(self, *arguments: Symbolic) -> Symbolic:
        return arguments[0].log()[..., None]

    def terms(self, expected: Symbolic, *arguments: Symbolic) -> list[Term]:
        return [Proportion(arguments[0], expected[..., 0])]


class Offset(Given):
    """A known log density of each row, for constants that belong to some of the states only."""

    def statistics(self, values: np.ndarray) -> list[Statistic]:
        return [(0, values)]

    def spread(self, values: np.ndarray, *arguments: Symbolic) -> None:
        return None
