"""A latent chain: each unit is a step, whose state depends on the state one step before."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ppl_em.algebra.symbolic import Symbolic
from ppl_em.compiled import kernel, vector_kernel
from ppl_em.likelihood.design import Design
from ppl_em.likelihood.evidence import BLOCK, add_expected, exponentiate, fill_evidence, workspace
from ppl_em.likelihood.factor import Factor
from ppl_em.likelihood.families.categorical import Categorical
from ppl_em.likelihood.latents.part import Coefficients, Latent, Part

# Filtered probabilities held at once. A longer chain keeps checkpoints, and filters each stretch again.
HELD = 1 << 22
# With every move at least this likely, a state whose scaled probability underflows can never matter again.
_SCALED_FROM = -230.0
_SAMPLED_STRETCH = 250


class _Moves(NamedTuple):
    """`matrices[group[t], i, j]` leads from `i` into step `t`; a negative group starts a sequence."""

    group: np.ndarray
    matrices: np.ndarray
    in_logs: bool


class Chain(Part):
    """The initial distribution is an ordinary factor on each sequence's first step.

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

    def _run(self, at: Coefficients, expected: np.ndarray, pointwise: np.ndarray, smoothed: np.ndarray) -> float:
        logs = self.log_transition(at)
        in_logs = bool(logs.min() < _SCALED_FROM)
        moves, counts = _Moves(self.move, logs if in_logs else np.exp(logs), in_logs), np.zeros_like(logs)
        stretch = BLOCK * max(1, HELD // (BLOCK * self.states))
        loglik = _forward_backward(self.design, *at, moves, stretch, expected, counts, pointwise, smoothed)
        self._add_moves(counts, expected)
        return loglik

    def sweep(self, at: Coefficients, expected: np.ndarray) -> float:
        return self._run(at, expected, np.zeros(0), np.zeros((0, self.states)))

    def posterior(self, at: Coefficients) -> tuple[np.ndarray, np.ndarray]:
        """A step's share of the log likelihood is its log density given the steps before it."""
        pointwise, smoothed = np.empty(self.units), np.empty((self.units, self.states))
        self._run(at, np.zeros_like(at.natural), pointwise, smoothed)
        return pointwise, smoothed

    def statistics(self, responsibilities: np.ndarray, anchors: np.ndarray, expected: np.ndarray) -> None:
        super().statistics(responsibilities, anchors, expected)
        counts, into = np.zeros((self.factors[-1].groups, self.states, self.states)), np.flatnonzero(self.move >= 0)
        np.add.at(counts, self.move[into], responsibilities[into - 1, :, None] * responsibilities[into, None, :])
        self._add_moves(np.where(self.factors[-1].arguments[0].numbers == 0, 0, counts), expected)

    def most_likely_path(self, at: Coefficients) -> np.ndarray:
        return _viterbi(self.design, *at, _Moves(self.move, self.log_transition(at), True))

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


@kernel
def _log_prediction(filtered: np.ndarray, row: int, matrices: np.ndarray, group: int, to: int) -> float:
    top, total = -np.inf, 0.0
    for i in range(filtered.shape[1]):
        top = max(top, filtered[row, i] + matrices[group, i, to])
    for i in range(filtered.shape[1]):
        total += np.exp(filtered[row, i] + matrices[group, i, to] - top)
    return top + np.log(total)


@kernel
def _filter_in_logs(
    moves: _Moves, begin: int, size: int, block: np.ndarray, filtered: np.ndarray, shares: np.ndarray
) -> None:
    """Structural zeros need logarithms: a state far too unlikely to represent may be the only way on."""
    for t in range(size):
        group, top, total = np.int64(moves.group[begin + t]), -np.inf, 0.0
        for j in range(len(block)):
            prediction = _log_prediction(filtered, t, moves.matrices, group, j) if group >= 0 else 0.0
            filtered[t + 1, j] = block[j, t] + prediction
            top = max(top, filtered[t + 1, j])
        for j in range(len(block)):
            total += np.exp(filtered[t + 1, j] - top)
        shares[t] = top + np.log(total)
        for j in range(len(block)):
            filtered[t + 1, j] -= shares[t]


@kernel
def _filter_scaled(
    moves: _Moves, begin: int, size: int, block: np.ndarray, filtered: np.ndarray, shares: np.ndarray, each: bool
) -> None:
    """Unless `each` step's share is wanted, one logarithm serves a run of normalisers."""
    exponentiate(block, size, shares)
    matrices, groups, states, product = moves.matrices, moves.group[begin:], len(block), 1.0
    for t in range(size):
        group, total = groups[t], 0.0
        for j in range(states):
            prediction = 1.0
            if group >= 0:
                prediction = 0.0
                for i in range(states):
                    prediction += filtered[t, i] * matrices[np.uint64(group), i, j]
            filtered[t + 1, j] = prediction * block[j, t]
            total += filtered[t + 1, j]
        inverse = 1.0 / total
        for j in range(states):
            filtered[t + 1, j] *= inverse
        product *= total
        if each or t == size - 1 or not 1e-150 < product < 1e150:
            shares[t] += np.log(product)
            product = 1.0


@kernel
def _smooth(
    moves: _Moves, begin: int, size: int, block: np.ndarray, filtered: np.ndarray, later: np.ndarray, counts: np.ndarray
) -> None:
    """Fill `block` with smoothed probabilities and count the moves. `later` carries them from block to block."""
    matrices, groups, states, in_logs = moves.matrices, moves.group[begin:], len(block), moves.in_logs
    for t in range(size - 1, -1, -1):
        ends = t + 1 == len(groups) or groups[t + 1] < 0
        for j in range(states):
            if ends:
                later[j] = np.exp(filtered[t + 1, j]) if in_logs else filtered[t + 1, j]
            block[j, t], later[j] = later[j], 0.0
        if groups[t] < 0:
            continue
        group = np.uint64(groups[t])
        for j in range(states):
            if in_logs:
                prediction = _log_prediction(filtered, t, matrices, np.int64(group), j)
                for i in range(states):
                    pair = block[j, t] * np.exp(filtered[t, i] + matrices[group, i, j] - prediction)
                    counts[group, i, j] += pair
                    later[i] += pair
                continue
            prediction = 0.0
            for i in range(states):
                prediction += filtered[t, i] * matrices[group, i, j]
            ratio = block[j, t] / prediction
            for i in range(states):
                pair = ratio * (filtered[t, i] * matrices[group, i, j])
                counts[group, i, j] += pair
                later[i] += pair


@vector_kernel
def _forward_backward(
    design: Design,
    natural: np.ndarray,
    anchors: np.ndarray,
    moves: _Moves,
    stretch: int,
    expected: np.ndarray,
    counts: np.ndarray,
    pointwise: np.ndarray,
    smoothed: np.ndarray,
) -> float:
    steps, states = len(moves.group), len(natural)
    block, work, shares = np.empty((states, min(BLOCK, steps))), workspace(design, steps), np.empty(BLOCK)
    # Row t + 1 belongs to step t of the stretch, and row 0 to the step before it.
    filtered, later = np.empty((min(stretch, steps) + 1, states)), np.zeros(states)
    stretches = (steps + stretch - 1) // stretch
    checkpoints, loglik = np.zeros((stretches + 1, states)), 0.0
    for visit in range(2 * stretches - 1):
        index = min(visit, 2 * stretches - 2 - visit)
        first, last = index * stretch, min((index + 1) * stretch, steps)
        for j in range(states):
            filtered[0, j] = checkpoints[index, j]
        for begin in range(first, last, BLOCK):
            size = min(BLOCK, last - begin)
            fill_evidence(design, natural, anchors, begin, size, block, work)
            if moves.in_logs:
                _filter_in_logs(moves, begin, size, block, filtered[begin - first :], shares)
            else:
                _filter_scaled(moves, begin, size, block, filtered[begin - first :], shares, len(pointwise) > 0)
            loglik += shares[:size].sum() if visit < stretches else 0.0
            for t in range(size if len(pointwise) else 0):
                pointwise[begin + t] = shares[t]
        for j in range(states):
            checkpoints[index + 1, j] = filtered[last - first, j]
        if visit < stretches - 1:
            continue
        for begin in range(first + (last - first - 1) // BLOCK * BLOCK, first - 1, -BLOCK):
            size = min(BLOCK, last - begin)
            _smooth(moves, begin, size, block, filtered[begin - first :], later, counts)
            add_expected(design, expected, anchors, begin, size, block, work)
            for t in range(size if len(smoothed) else 0):
                for j in range(states):
                    smoothed[begin + t, j] = block[j, t]
    return loglik


@kernel
def _viterbi(design: Design, natural: np.ndarray, anchors: np.ndarray, moves: _Moves) -> np.ndarray:
    steps, states = len(moves.group), len(natural)
    block, work = np.empty((states, BLOCK)), workspace(design, np.int64(BLOCK))
    came_from, best, before = np.empty((steps, states), np.int16), np.zeros(states), np.zeros(states)
    for begin in range(0, steps, BLOCK):
        size = min(BLOCK, steps - begin)
        fill_evidence(design, natural, anchors, begin, size, block, work)
        for t in range(size):
            group, top = moves.group[begin + t], best.max()
            for j in range(states):
                before[j] = best[j] - top
            for j in range(states):
                best[j] = -np.inf
                for i in range(states):
                    score = before[i] + (moves.matrices[group, i, j] if group >= 0 else 0.0)
                    if score > best[j]:
                        best[j], came_from[begin + t, j] = score, i
                best[j] += block[j, t]
    path = np.empty(steps, np.int64)
    path[-1] = best.argmax()
    for step in range(steps - 1, 0, -1):
        path[step - 1] = came_from[step, path[step]]
    return path
