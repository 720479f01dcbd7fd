"""PyTensor's scalar Ops, by name, as symbolic expressions."""

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from ppl_em.algebra import scalar as s
from ppl_em.algebra.symbolic import Symbolic


def _applying(op: int) -> Callable[..., Symbolic]:
    return lambda a, b=None: a.apply(op, b)


def _larger(a: Symbolic, b: Symbolic) -> Symbolic:
    return a.graph.where(a.apply(s.LESS, b), b, a)


def _smaller(a: Symbolic, b: Symbolic) -> Symbolic:
    return a.graph.where(b.apply(s.LESS, a), b, a)


def _equal(a: Symbolic, b: Symbolic) -> Symbolic:
    return a.apply(s.EQUAL, b)


def _log_of_one_plus(a: Symbolic) -> Symbolic:
    """`log1p(-sigmoid(x))` is how PyMC writes a complement, and adding one first keeps it exact."""
    complement = 1 + a
    return a.graph.where(a.graph.store.op[complement.nodes] == s.SIGMOID, complement.log(), a.apply(s.LOG1P))


RULES: dict[str, Callable[..., Symbolic]] = {
    "Add": lambda *terms: terms[0].graph.stack(terms).sum(),
    "Mul": lambda *factors: reduce(operator.mul, factors),
    "Sub": operator.sub,
    "TrueDiv": operator.truediv,
    "Neg": operator.neg,
    "Pow": operator.pow,
    "Reciprocal": lambda a: a**-1,
    "Sqr": lambda a: a**2,
    "Sqrt": lambda a: a**0.5,
    "Identity": lambda a: a,
    "Exp": Symbolic.exp,
    "Log": Symbolic.log,
    "Log1p": _log_of_one_plus,
    "Expm1": _applying(s.EXPM1),
    "Sigmoid": _applying(s.SIGMOID),
    "Softplus": _applying(s.SOFTPLUS),
    "Log1mexp": _applying(s.LOG1MEXP),
    "GammaLn": _applying(s.GAMMALN),
    "Erf": _applying(s.ERF),
    "Erfc": _applying(s.ERFC),
    "Erfcx": _applying(s.ERFCX),
    "Sin": _applying(s.SIN),
    "Cos": lambda a: (a + np.pi / 2).apply(s.SIN),
    "Tanh": _applying(s.TANH),
    "Abs": _applying(s.ABS),
    "Sign": _applying(s.SIGN),
    "LT": _applying(s.LESS),
    "LE": _applying(s.LESS_EQUAL),
    "GT": lambda a, b: b.apply(s.LESS, a),
    "GE": lambda a, b: b.apply(s.LESS_EQUAL, a),
    "EQ": _equal,
    "NEQ": lambda a, b: _equal(a, b).apply(s.NOT),
    "AND": _applying(s.AND),
    "OR": _applying(s.OR),
    "Invert": _applying(s.NOT),
    "IsNan": lambda a: _equal(a, a).apply(s.NOT),
    "IsInf": lambda a: a.apply(s.ABS).apply(s.EQUAL, np.inf),
    "Switch": lambda test, a, b: test.graph.where(test, a, b),
    "Maximum": _larger,
    "Minimum": _smaller,
    "Clip": lambda a, lower, upper: _smaller(_larger(a, lower), upper),
}
