"""A latent choice: each unit is in one state, independently of the others."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np

from ppl_em.algebra.series import logarithm
from ppl_em.algebra.symbolic import Graph
from ppl_em.compiled import vector_kernel
from ppl_em.errors import WeightsMismatch
from ppl_em.likelihood.alike import by_pattern, distinct_units
from ppl_em.likelihood.design import Design
from ppl_em.likelihood.evidence import add_expected, fill_evidence
from ppl_em.likelihood.factor import Factor
from ppl_em.likelihood.latents.part import Coefficients, Latent, Part, factors_within, log_sum
from ppl_em.likelihood.lines import BLOCK, empty_lines, exponentiate
from ppl_em.likelihood.threads import shared, threads_for


class Choice(Part):
    """Duplicate units are collapsed into weights, and those with the same gaps put together.

    A model with no latent is a choice among one state.
    """

    def __init__(
        self,
        graph: Graph,
        latents: Sequence[Latent],
        states: int,
        factors: Sequence[Factor],
        units: int,
        weights: np.ndarray | None,
    ) -> None:
        super().__init__(graph, latents, states, factors)
        self.frequencies = weights
        if (distinct := distinct_units(factors, units)) is not None:
            first, self.kind = distinct
            factors, units = factors_within(factors, first, units), len(first)
            weights = np.bincount(self.kind, weights)
        if (order := by_pattern(factors, units)) is not None:
            self.kind, factors = self.for_users(np.argsort(order)), factors_within(factors, order, units)
            weights = np.ones(units) if weights is None else np.asarray(weights)[order]
        self._load(factors, units, np.zeros(0) if weights is None else np.array(weights, float))

    def sweep(self, at: Coefficients, expected: np.ndarray) -> float:
        # With covariates, a copy of the statistics for each thread would cost as much as it saves.
        if (threads := threads_for(self.cost - 20 * expected.size)) == 1:
            return _sweep(self.design, *at, self.weights, 0, self.units, expected)
        cuts, own = np.linspace(0, self.units, threads + 1).astype(int).tolist(), np.zeros((threads, *expected.shape))
        logliks = shared(lambda n: _sweep(self.design, *at, self.weights, *cuts[n : n + 2], own[n]), range(threads))
        expected += own.sum(axis=0)
        return sum(logliks)

    def posterior(self, at: Coefficients) -> tuple[np.ndarray, np.ndarray]:
        evidence = self.log_evidence(at)
        with np.errstate(all="ignore"):
            pointwise = log_sum(evidence)
            return pointwise, np.nan_to_num(np.exp(evidence - pointwise[:, None]))

    def drawn_states(self, at: Coefficients, rng: np.random.Generator) -> np.ndarray:
        evidence = self.for_users(self.log_evidence(at))
        return (evidence + rng.gumbel(size=evidence.shape)).argmax(axis=1)

    def stretch(self, units: slice, weights: np.ndarray | None = None) -> Self:
        chosen = self.for_users(np.arange(self.units))[units]
        if weights is not None and len(weights) != len(chosen):
            raise WeightsMismatch(
                f"There are {len(weights)} `weights` for {len(chosen)} units. Give one for each unit."
            )
        if self.kind is None:
            part = self._restricted(chosen, np.zeros(0) if weights is None else np.array(weights, float))
        else:
            kept, kind = np.unique(chosen, return_inverse=True)
            part = self._restricted(kept, np.bincount(kind, weights).astype(float))
            part.kind = kind
        part.frequencies = weights
        return part

    def resampled(self, rng: np.random.Generator) -> Self:
        """As many cases again, drawn with replacement."""
        part = copy(self)
        part.weights = self._resampled_weights(rng).astype(float)
        return part

    def _resampled_weights(self, rng: np.random.Generator) -> np.ndarray:
        return rng.multinomial(
            round(self.size), (self.weights if len(self.weights) else np.ones(self.units)) / self.size
        )

    def sample(self, size: int, rng: np.random.Generator) -> Self:
        if self.units <= size:
            return self
        if not len(self.weights):
            return self._restricted(np.sort(rng.choice(self.units, size, replace=False)), self.weights)
        counts = rng.multinomial(size, self.weights / self.size)
        return self._restricted(np.flatnonzero(counts), counts[counts > 0].astype(float))


@vector_kernel
def _sweep(
    design: Design,
    natural: np.ndarray,
    anchors: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    expected: np.ndarray,
) -> float:
    width = min(BLOCK, stop - start)
    block, spare = empty_lines(len(natural), width), empty_lines(2, width)
    top, scale, ones = spare[0], spare[1], np.ones(width)
    loglik = 0.0
    for begin in range(start, stop, BLOCK):
        size = min(BLOCK, stop - begin)
        fill_evidence(design, natural, anchors, begin, size, block)
        exponentiate(block, size, top)
        scale[:] = 0.0
        for state in range(len(block)):
            for i in range(size):
                scale[i] += block[state, i]
        own, share = weights[begin : begin + size] if len(weights) else ones, 0.0
        for i in range(size):
            share += own[i] * (top[i] + logarithm(scale[i]))
            scale[i] = own[i] / scale[i]
        loglik += share
        for state in range(len(block)):
            for i in range(size):
                block[state, i] *= scale[i]
        add_expected(design, expected, anchors, begin, size, block)
    return loglik
