"""The shapes that the expected complete-data log density takes in one argument, the others held fixed.

A family states its terms. The M step sees from them which parameters have a closed form.
"""

from typing import NamedTuple

from ppl_em.algebra.symbolic import Symbolic


class Proportion(NamedTuple):
    """`size * log(probability)`."""

    probability: Symbolic
    size: Symbolic


class Rate(NamedTuple):
    """`events * log(rate) - exposure * rate`."""

    rate: Symbolic
    events: Symbolic
    exposure: Symbolic


class Location(NamedTuple):
    """A quadratic in `mean` (..., d), with the gradient `score` (..., d) and the curvature `weight` (..., d, d)."""

    mean: Symbolic
    score: Symbolic
    weight: Symbolic


class Covariance(NamedTuple):
    """`-(size * logdet(matrix) + trace(inv(matrix) @ scatter)) / 2`, or a minorant of that form."""

    matrix: Symbolic
    size: Symbolic
    scatter: Symbolic


class Numerical(NamedTuple):
    """Any other dependence on `argument`. `general` marks one that comes from PyMC's own density."""

    argument: Symbolic
    general: bool = False


type Term = Proportion | Rate | Location | Covariance | Numerical
