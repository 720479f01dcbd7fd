"""A latent chain: each unit is a step, whose state depends on the state one step before."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from ppl_em.algebra.symbolic import Symbolic
from ppl_em.errors import ModelError
from ppl_em.likelihood.evidence import IMPOSSIBLE
from ppl_em.likelihood.factor import Factor
from ppl_em.likelihood.families.categorical import Categorical
from ppl_em.likelihood.lanes import LANES
from ppl_em.likelihood.latents.part import Coefficients, Latent, Part, factors_within
from ppl_em.likelihood.latents.recursions import Moves, drawn_path, independent_moves, viterbi
from ppl_em.likelihood.latents.windows import Windows, agree, forward_backward, windows_of
from ppl_em.likelihood.threads import shared, threads_for

# With every move at least this likely, a state whose scaled probability underflows can never matter again.
_SCALED_FROM = -230.0
_OVERLAP, _SAMPLED_STRETCH = 128, 250


class Chain(Part):
    """The initial distribution is an ordinary factor, the last, on each sequence's first step.

    Parameters
    ----------
    transition
        (groups, from, to) probabilities.
    move
        For each step, the group of the move into it, or -1 where a sequence starts.
    """

    def __init__(self, latent: Latent, factors: Sequence[Factor], transition: Symbolic, move: np.ndarray) -> None:
        states, none = transition.shape[-1], np.zeros(0, int)
        # Given where it starts, a move is Categorical. It has no rows, since the recursion counts moves itself.
        moves = Factor(latent.name, Categorical(), (transition,), np.arange(states), none, none, none, False)
        super().__init__(transition.graph, (latent,), states, [*factors, moves])
        self.move = move.astype(np.int32, copy=False)
        self._load([*factors, moves], len(move), np.zeros(0))

    def log_transition(self, at: Coefficients) -> np.ndarray:
        return np.ascontiguousarray(self.cells(-1, at.natural))

    def _add_moves(self, counts: np.ndarray, expected: np.ndarray) -> None:
        expected[:, self.places[-1].column :] += counts.swapaxes(0, 1).reshape(self.states, -1)

    def _moves(self, at: Coefficients) -> Moves:
        logs = self.log_transition(at)
        in_logs = bool(logs.min() < _SCALED_FROM)
        return Moves(self.move, logs if in_logs else np.exp(logs), in_logs)

    @cached_property
    def cost(self) -> float:
        return super().cost + self.units * (4 + 0.2 * self.states**2)

    def _pass(self, at: Coefficients, expected: np.ndarray, pointwise: np.ndarray, smoothed: np.ndarray) -> float:
        """Windows are used only if neighbours agree to rounding where they meet. Otherwise their overlap grows."""
        moves = self._moves(at)

        def run(own: Windows) -> tuple[float, np.ndarray, np.ndarray]:
            sums, counts = np.zeros_like(at.natural), np.zeros_like(moves.matrices)
            seams = np.zeros((len(own.starts), 2, 2, self.states))
            loglik = forward_backward(self.design, *at, moves, own, sums, counts, pointwise, smoothed, seams)
            # With scaling, the one factor that every step's count shares was left out until now.
            self._add_moves(counts if moves.in_logs else counts * moves.matrices, sums)
            return loglik, sums, seams

        overlap = self.units if moves.in_logs else _OVERLAP
        while True:
            windows = windows_of(self.units, self.states, overlap)
            batches = -(-len(windows.starts) // LANES)
            threads = min(threads_for(self.cost - 20 * expected.size), batches)
            cuts = [LANES * (batches * thread // threads) for thread in range(threads + 1)]
            shares = [windows._replace(starts=windows.starts[begin:end]) for begin, end in pairwise(cuts)]
            logliks, statistics, seams = zip(*shared(run, shares), strict=True)
            if agree(np.concatenate(seams)):
                expected += sum(statistics)
                return sum(logliks)
            overlap *= 4

    def sweep(self, at: Coefficients, expected: np.ndarray) -> float:
        return self._pass(at, expected, np.zeros(0), np.zeros((0, self.states)))

    def posterior(self, at: Coefficients) -> tuple[np.ndarray, np.ndarray]:
        """A step's share of the log likelihood is its log density given the steps before it."""
        pointwise, smoothed = np.empty(self.units), np.empty((self.units, self.states))
        self._pass(at, np.zeros_like(at.natural), pointwise, smoothed)
        return pointwise, smoothed

    def statistics(self, responsibilities: np.ndarray, anchors: np.ndarray, expected: np.ndarray) -> None:
        super().statistics(responsibilities, anchors, expected)
        counts = independent_moves(self.move, np.ascontiguousarray(responsibilities), self.factors[-1].groups)
        self._add_moves(np.where(self.factors[-1].arguments[0].numbers == 0, 0, counts), expected)

    def _moves_in_logs(self, at: Coefficients) -> Moves:
        return Moves(self.move, self.log_transition(at), True)

    def most_likely_path(self, at: Coefficients) -> np.ndarray:
        return viterbi(self.design, *at, self._moves_in_logs(at))

    def drawn_states(self, at: Coefficients, rng: np.random.Generator) -> np.ndarray:
        evidence = np.ascontiguousarray(np.maximum(self.log_evidence(at), IMPOSSIBLE).T)
        return drawn_path(self._moves_in_logs(at), evidence, rng.gumbel(size=(self.units, self.states)))

    def stretch(self, units: slice, weights: np.ndarray | None = None) -> Self:
        """If it begins within a sequence, it starts afresh, as the first sequence does."""
        if weights is not None:
            raise ModelError("`weights` cannot apply to the steps of a chain. Repeat the sequences instead.")
        steps = np.arange(self.units)[units]
        return self._begun_afresh(steps, np.arange(min(len(steps), 1)))

    def in_pieces(self, length: int) -> Self:
        """The same steps, as sequences of at most this length."""
        return self._begun_afresh(np.arange(self.units), np.arange(0, self.units, length))

    def _begun_afresh(self, steps: np.ndarray, begins: np.ndarray) -> Self:
        """Some of the steps, with sequences that begin at these places among them as the first sequence does."""
        part, factors, first = copy(self), factors_within(self.factors, steps, self.units), self.factors[-2]
        part.move = self.move[steps]
        begins, start = begins[part.move[begins] >= 0], factors[-2]
        part.move[begins] = -1
        unit, group = np.append(begins, start.unit), np.append(first.group[:1].repeat(len(begins)), start.group)
        factors[-2] = replace(start, unit=unit, group=group, values=np.zeros(len(unit), int))
        part._load(factors, len(steps), self.weights)
        return part

    def sample(self, size: int, rng: np.random.Generator) -> Self:
        """Stretches from all along the chain. Where one begins, every state is as likely as any other."""
        if self.units <= size:
            return self
        begins = np.sort(rng.choice(self.units // _SAMPLED_STRETCH, size // _SAMPLED_STRETCH, replace=False))
        begins[0] = 0
        steps = _SAMPLED_STRETCH * begins[:, None] + np.arange(_SAMPLED_STRETCH)
        part = self._restricted(steps.ravel(), self.weights)
        part.move = self.move[steps.ravel()]
        part.move[::_SAMPLED_STRETCH] = -1
        return part
