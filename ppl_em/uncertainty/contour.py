"""The ends of a profile interval where the objective is nearly quadratic, in a few passes and with no M step.

An end is the point of the contour at which the quantity is most extreme. Each step goes to that point of a quadratic
with the present height and slope, and with the curvature at the optimum (Venzon and Moolgavkar, 1988).
"""

import numpy as np

from ppl_em.algebra.program import Program
from ppl_em.uncertainty.information import Information

# The error that is left is about the square of the last step, in standard errors.
_LAST_STEP = 3e-5
# Steps that shrink more slowly than this show a curvature too unlike that at the optimum.
_CONTRACTION = 0.75
_UNIT = np.ones(1)


def contour_end(information: Information, height: float, quantity: Program, deviate: float) -> float:
    """The end at this Normal deviate, or NaN where this way of finding it cannot be relied on."""
    if (root := information.root) is None:
        return np.nan
    problem, space = information.problem, information.problem.space
    x, before = space.to_coordinates(information.values), np.inf
    values, drop, gradient = information.values, 0.0, np.zeros(space.size)
    (estimate,) = quantity(values)
    while True:
        (value,), tape = quantity.run(values)
        if (value - estimate) * deviate < 0:
            # It has crossed a pole, as a ratio can.
            return np.nan
        rising, chart = quantity.pullback(tape, _UNIT, space.size), space.to_values.run(x)[1]
        slope, normal = (space.to_values.pullback(chart, own, len(x)) @ root for own in (gradient, rising))
        reach = np.sqrt(deviate**2 - 2 * drop + slope @ slope)
        step = slope + np.sign(deviate) * reach * normal / np.linalg.norm(normal)
        if not (length := np.linalg.norm(step)) < _CONTRACTION * before:
            return np.nan
        if length < _LAST_STEP:
            pull = -np.sign(deviate) * reach / np.linalg.norm(normal)
            return float(value + normal @ step) if _stays_on_bounds(information, x, quantity, pull) else np.nan
        x, before = x + root @ step, length
        if not space.allows(values := space.at(x)):
            return np.nan
        expectation = problem.expect(values)
        drop, gradient = height - expectation.objective, expectation.gradient


def _stays_on_bounds(information: Information, x: np.ndarray, quantity: Program, pull: float) -> bool:
    """Whether the values that were held on their bounds would still fall back to them from just inside."""
    if not (inward := information.off_bounds).any():
        return True
    space = information.problem.space
    values, chart = space.to_values.run(x + inward)
    gradient = information.problem.expect(values := space.clipped(values)).gradient
    gradient = gradient - pull * quantity.pullback(quantity.run(values)[1], _UNIT, space.size)
    return bool((space.to_values.pullback(chart, gradient, len(x)) * inward <= 0).all())
