"""The posterior density in PyMC's unconstrained coordinates, with the fused pass as its likelihood."""

import numpy as np

from ppl_em.likelihood.prior import Unconstrained
from ppl_em.likelihood.problem import Problem


class Density:
    """Equal to the marginal model's `logp`, and ready with no compilation."""

    def __init__(self, problem: Problem, unconstrained: Unconstrained, jacobian: bool = True) -> None:
        self._jacobian = float(jacobian)
        self.problem, self.forward, self._backward = problem, unconstrained.forward, unconstrained.backward

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        outputs, tape = self._backward.run(position)
        expectation, log_jacobian = self.problem.expect(outputs[:-1]), outputs[-1] if self._jacobian else 0.0
        outputs[:-1], outputs[-1] = expectation.gradient, self._jacobian
        return expectation.objective + log_jacobian, self._backward.pullback(tape, outputs, len(position))

    def values(self, positions: np.ndarray) -> np.ndarray:
        """The parameter values at each row of positions."""
        return self._backward.each(positions)[:, :-1]
