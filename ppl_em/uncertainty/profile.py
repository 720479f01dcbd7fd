"""Profile intervals: the values of a quantity at which the best objective is within a cutoff of the optimum.

A quadratic penalty pulls the quantity towards a target. Wherever EM then ends, it has the best objective for the value
that the quantity has there, so every end is a point of the profile, and the target is only a way to move along it.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from ppl_em.algebra.program import Program
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.em.climb import Climb, Engine, Status
from ppl_em.em.m_step import MStep
from ppl_em.likelihood.prior import Prior
from ppl_em.likelihood.problem import Problem

# The penalty's standard deviation, as a share of the quantity's scale.
_STIFFNESS = 0.2
_DOUBLINGS, _HALVINGS, _NEARBY = 40, 2, 0.1
# A corner holds a quantity against a weak pull, as only the edge of its support does against a strong one.
_STUCK_FROM = 500
_PASSES = 3000


class _Lost(Exception):
    """EM collapsed or did not converge at some target."""


class Profile:
    """`scale` is a rough size for the quantity's uncertainty."""

    def __init__(
        self, engine: Engine, values: np.ndarray, height: float, quantity: Symbolic, scale: float, retries: int = 3
    ) -> None:
        self._engine, self._height, self._quantity, self._scale = engine, height, quantity, scale
        self._program, self._retries = Program(quantity[None]), retries
        self._centre = float(self._program(values)[0])
        self._m_step = MStep(self._pulled(0.0))
        # For each target, in scales from the estimate: the values reached, and the signed root of twice the drop.
        self._points = {0.0: (values, 0.0)}
        self._latest: tuple[float, Climb] | None = None

    def _penalty(self, target: float) -> Symbolic:
        return -0.5 * (((self._quantity - self._centre) / self._scale - target) / _STIFFNESS) ** 2

    def _pulled(self, target: float) -> Problem:
        problem = self._engine.problem
        prior = problem.prior or Prior(self._quantity.graph.lift(0.0), ())
        return problem.with_prior(prior.times(self._penalty(target)))

    def _root(self, target: float) -> float:
        if target not in self._points:
            inner = max((t for t in self._points if 0 <= t / target <= 1), key=abs)
            engine = replace(self._engine, problem=self._pulled(target), m_step=self._m_step)
            # Over a longer move, a leap by another point's curvature could land on a lower branch of the profile.
            near = self._latest[1] if self._latest and abs(target - self._latest[0]) < _NEARBY else None
            climb = Climb(engine, self._points[inner][0] if near is None else near.values, after=near)
            climb.run(_PASSES, 1e-12)
            if climb.status != Status.CONVERGED:
                raise _Lost
            self._latest = target, climb
            drop = self._height - self._engine.problem.expect(climb.values).objective
            self._points[target] = climb.values, float(np.sqrt(2 * max(drop, 0.0)))
        return self._points[target][1]

    def _reached(self, inner: float, outer: float) -> float:
        """The outer target or, if EM loses its way in so long a move, one part of the way there."""
        for _ in range(_HALVINGS):
            with suppress(_Lost):
                self._root(outer)
                break
            outer = (inner + outer) / 2
        return outer

    def _value(self, target: float) -> float:
        return float(self._program(self._points[target][0])[0])

    def _stiffer(self) -> "Profile":
        """Where the profile bends the wrong way, a weak pull leaps over part of it."""
        values = self._points[0.0][0]
        return Profile(self._engine, values, self._height, self._quantity, self._scale / 20, self._retries - 1)

    def bound(self, deviate: float) -> float:
        """The end at this Normal deviate: the edge of the support if it comes first, and NaN if EM loses its way."""
        inner, outer = 0.0, 0.6 * deviate
        try:
            for _ in range(_DOUBLINGS):
                outer = self._reached(inner, outer)
                if self._root(outer) > abs(deviate):
                    target = brentq(lambda t: self._root(t) - abs(deviate), inner, outer, xtol=1e-9, rtol=1e-9)
                    if abs(self._root(target) - abs(deviate)) < 1e-4:
                        return self._value(target)
                    return self._stiffer().bound(deviate) if self._retries else np.nan
                if abs(outer) > _STUCK_FROM and abs(self._value(outer) - self._value(inner)) < 1e-7 * self._scale:
                    return self._value(outer)
                inner, outer = outer, 2 * outer
        except _Lost:
            return np.nan
        return float(np.copysign(np.inf, deviate))
