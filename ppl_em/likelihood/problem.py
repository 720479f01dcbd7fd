"""The objective as a function of the parameter values, and one pass over the data."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ppl_em.algebra.forms import slacks
from ppl_em.algebra.program import Program
from ppl_em.compiled import kernel
from ppl_em.likelihood.evidence import IMPOSSIBLE
from ppl_em.likelihood.latents.choice import Choice
from ppl_em.likelihood.latents.part import Coefficients, Part
from ppl_em.likelihood.prior import Prior
from ppl_em.likelihood.space import Space
from ppl_em.likelihood.terms import Term

_UNIT = np.ones(1)


class Expectation(NamedTuple):
    """The result of an E step. `context` holds its anchors and expected statistics, for the M step's programs.

    `objective` is minus infinity where the values are invalid, and then the rest means nothing. It is lowered by
    what may have been `cancelled` in rounding, so that values at which the arithmetic fails can never win.
    """

    objective: float
    loglik: float
    gradient: np.ndarray
    context: np.ndarray
    cancelled: float = 0.0


class Problem:
    """Independent parts that share parameters. With a prior, the objective is the log posterior."""

    in_memory = True

    def __init__(self, space: Space, parts: Sequence[Part]) -> None:
        self.space, self.parts = space, tuple(parts)
        self.prior: Prior | None = None
        graph = space.graph
        self._natural = Program(graph.flatten([part.natural for part in parts]))
        self._anchors = Program(graph.flatten([part.anchors for part in parts]))
        self._context_size = max(part.expected_slice.stop for part in parts)
        self._anchor_places = np.r_[tuple(part.anchor_slice for part in parts)].astype(int)
        self._expected_places = np.r_[tuple(part.expected_slice for part in parts)].astype(int)

    def with_prior(self, prior: Prior | None) -> Problem:
        problem = copy(self)
        problem.prior = prior
        return problem

    def relaxed(self) -> Problem:
        """The likelihood, with no slacks to meet."""
        problem = self.with_prior(None)
        problem.space = copy(self.space)
        problem.space.slack = None
        return problem

    def sample(self, size: int, rng: np.random.Generator) -> Problem:
        """The same model on about `size` units of each part."""
        problem = copy(self)
        problem.parts = tuple(part.sample(size, rng) for part in self.parts)
        if max(factor.groups for part in self.parts for factor in part.factors) < 2 * size:
            return problem
        # With covariates each row has expressions of its own, and those of the other rows would cost the most.
        with self.space.graph.fresh_context():
            return Problem(self.space, [part.without_idle_groups() for part in problem.parts]).with_prior(self.prior)

    def shares_expressions(self, other: Problem) -> bool:
        return self._natural is other._natural

    def resampled(self, rng: np.random.Generator) -> Problem:
        """The cases of each choice drawn again with replacement. The log likelihood keeps its old constant."""
        problem = copy(self)
        problem.parts = tuple(part.resampled(rng) if isinstance(part, Choice) else part for part in self.parts)
        return problem

    @property
    def size(self) -> float:
        """The number of units, frequencies counted."""
        return sum(part.size for part in self.parts)

    @property
    def sample_size(self) -> float:
        return sum(part.sample_size for part in self.parts)

    @property
    def holds_nan(self) -> bool:
        """Whether some constant in the arguments is NaN, as a missing covariate is."""
        return bool(np.isnan(self._natural.constants).any())

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that a pass takes. It depends on no clock, so results do not either."""
        return 1e5 + 3 * len(self._natural.pairs) + sum(part.cost for part in self.parts)

    @property
    def smooth(self) -> bool:
        return self._natural.smooth and (self.prior is None or self.prior.log_density.smooth)

    @cached_property
    def edges(self) -> Program:
        """Expressions that must not be negative for the data to be possible in every state."""
        return Program(slacks(self.space.graph.flatten([part.natural for part in self.parts])))

    @cached_property
    def likelihood_terms(self) -> list[Term]:
        return [term for part in self.parts for term in part.terms()]

    def anchored(self, values: np.ndarray) -> np.ndarray:
        """A context with the anchors at these values, and no statistics yet."""
        context = np.zeros(self._context_size)
        if len(self._anchor_places):
            context[self._anchor_places] = self._anchors(values)
        return context

    def expected(self, part: Part, context: np.ndarray) -> np.ndarray:
        """A view of one part's statistics."""
        return context[part.expected_slice].reshape(part.natural.shape)

    def _by_part(self, natural: np.ndarray, context: np.ndarray) -> list[Coefficients]:
        coefficients, begin = [], 0
        for part in self.parts:
            own = natural[begin : begin + part.natural.size].reshape(part.natural.shape)
            coefficients.append(Coefficients(own, context[part.anchor_slice].reshape(part.anchors.shape)))
            begin += own.size
        return coefficients

    def coefficients(self, values: np.ndarray) -> list[Coefficients]:
        """For each part. Invalid arguments leave NaN among the natural parameters."""
        context = self.anchored(values)
        return self._by_part(np.maximum(self._natural(values, context), IMPOSSIBLE), context)

    def _cancelled(self, tape: np.ndarray) -> float:
        each = self._natural.cancellation(tape)
        # Below this, rounding is the ordinary kind, and a penalty that the gradient lacks would only blur the optimum.
        return max(each - 1e-11, 0.0) * 4 * self.size if each else 0.0

    def _with_log_prior(self, values: np.ndarray, height: float, gradient: np.ndarray) -> float:
        if self.prior is not None:
            (log_prior,), tape = self.prior.log_density.run(values)
            gradient += self.prior.log_density.pullback(tape, _UNIT, len(values))
            height += log_prior
        return float(height) if 1e-50 * IMPOSSIBLE < height < np.inf else -np.inf

    def expect(self, values: np.ndarray) -> Expectation:
        """The E step. By Fisher's identity, its statistics also give the gradient."""
        context = self.anchored(values)
        natural, tape = self._natural.run(values, context)
        if not _made_finite(natural):
            return Expectation(-np.inf, -np.inf, np.full(len(values), np.nan), context)
        loglik = 0.0
        for part, at in zip(self.parts, self._by_part(natural, context), strict=True):
            loglik += part.sweep(at, self.expected(part, context)) + part.constant
        gradient = self._natural.pullback(tape, context.take(self._expected_places), len(values))
        cancelled = self._cancelled(tape)
        objective = self._with_log_prior(values, loglik - cancelled, gradient)
        return Expectation(objective, loglik, gradient, context, cancelled)

    def surrogate(self, values: np.ndarray, context: np.ndarray) -> tuple[float, np.ndarray]:
        """What the M step maximises, with its gradient: the expected complete-data objective."""
        natural, tape = self._natural.run(values, context)
        if not _made_finite(natural):
            return -np.inf, np.full(len(values), np.nan)
        expected = context.take(self._expected_places)
        gradient = self._natural.pullback(tape, expected, len(values))
        return self._with_log_prior(values, natural @ expected - self._cancelled(tape), gradient), gradient

    def summed(self, update: Any, numerical: np.ndarray, values: np.ndarray, context: np.ndarray) -> np.ndarray:
        """The sums over the data that a closed-form update needs, when the values in the mask are not its own."""
        return update.sums(values, context)

    def context_of(self, responsibilities: Sequence[np.ndarray], values: np.ndarray) -> np.ndarray:
        """The context that an E step at `values` would give, had it found these responsibilities."""
        context = self.anchored(values)
        for part, shares in zip(self.parts, responsibilities, strict=True):
            anchors = context[part.anchor_slice].reshape(part.anchors.shape)
            part.statistics(shares, anchors, self.expected(part, context))
        return context

    def responsibilities(self, values: np.ndarray) -> list[np.ndarray]:
        return [part.posterior(at)[1] for part, at in zip(self.parts, self.coefficients(values), strict=True)]


@kernel
def _made_finite(natural: np.ndarray) -> bool:
    """Replace minus infinity by its stand-in, and say whether all the natural parameters are valid."""
    valid = True
    for i in range(len(natural)):
        valid &= natural[i] < np.inf
        natural[i] = max(natural[i], IMPOSSIBLE)
    return valid
