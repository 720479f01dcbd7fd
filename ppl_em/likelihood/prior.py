"""The log prior, and the priors that keep an M step in closed form."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from ppl_em.algebra import linalg
from ppl_em.algebra.program import Program
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.likelihood.terms import Location, Numerical, Proportion, Rate, Term


@dataclass(frozen=True)
class Prior:
    """The log density of the parameters as written, with no Jacobian, and its terms for the M step."""

    expression: Symbolic
    terms: tuple[Term, ...]

    @cached_property
    def log_density(self) -> Program:
        return Program(self.expression[None])

    def times(self, log_factor: Symbolic, terms: tuple[Term, ...] | None = None) -> "Prior":
        return Prior(self.expression + log_factor, self.terms + ((Numerical(log_factor),) if terms is None else terms))


@dataclass(frozen=True)
class Unconstrained:
    """PyMC's own coordinates, in which NUTS moves.

    `backward` gives the values and then the log Jacobian. `log_jacobian` is the same in terms of the values, with
    its terms for the M step.
    """

    forward: Program
    backward: Program
    log_jacobian: tuple[Symbolic, tuple[Term, ...]]


def _normal(x: Symbolic, mu: Symbolic, sigma: Symbolic) -> list[Term]:
    precision = linalg.outer(sigma[..., None] ** -1, sigma[..., None] ** -1)
    return [Location(x[..., None], ((mu - x) * sigma**-2)[..., None], precision)]


# By the name of PyMC's Op: the terms, given the parameter and the Op's arguments.
CONJUGATE: dict[str, Callable[..., list[Term]]] = {
    "flat": lambda x: [],
    "half_flat": lambda x: [],
    "uniform": lambda x, lower, upper: [],
    "beta": lambda x, alpha, beta: [Proportion(x, alpha - 1), Proportion(1 - x, beta - 1)],
    "dirichlet": lambda x, alpha: [Proportion(x, alpha - 1)],
    "gamma": lambda x, shape, scale: [Rate(x, shape - 1, 1 / scale)],
    "exponential": lambda x, scale: [Rate(x, 0 * scale, 1 / scale)],
    "invgamma": lambda x, shape, scale: [Rate(1 / x, shape + 1, scale)],
    "normal": _normal,
}

# By the class of PyMC's transform: the terms of its log Jacobian, given the parameter and ones of its shape.
JACOBIANS: dict[str, Callable[..., list[Term]]] = {
    "SimplexTransform": lambda x, ones: [Proportion(x, ones)],
    "LogTransform": lambda x, ones: [Rate(x, ones, 0 * ones)],
    "LogOddsTransform": lambda x, ones: [Proportion(x, ones), Proportion(1 - x, ones)],
}
