"""The compiled recursions along a stretch of a chain: filtering, smoothing, Viterbi's, and drawing a path.

Row `t + 1` of `filtered` belongs to step `t` of the stretch, and row 0 to the step before it. The scaled recursions
run `LANES` stretches side by side: a row holds each state's lanes in turn, and `blocks` each lane's states.
"""

from typing import NamedTuple

import numpy as np

from ppl_em.compiled import kernel
from ppl_em.likelihood.design import Design
from ppl_em.likelihood.evidence import fill_evidence
from ppl_em.likelihood.lanes import LANES, across, down, every, put_across, put_down
from ppl_em.likelihood.lines import BLOCK, empty_lines


class Moves(NamedTuple):
    """`matrices[group[t], i, j]` leads from `i` into step `t`; a negative group starts a sequence."""

    group: np.ndarray
    matrices: np.ndarray
    in_logs: bool


@kernel
def _log_prediction(filtered: np.ndarray, row: int, matrices: np.ndarray, group: int, to: int) -> float:
    top, total = -np.inf, 0.0
    for i in range(matrices.shape[1]):
        top = max(top, filtered[row, i] + matrices[group, i, to])
    for i in range(matrices.shape[1]):
        total += np.exp(filtered[row, i] + matrices[group, i, to] - top)
    return top + np.log(total)


@kernel
def filter_in_logs(
    moves: Moves, begin: int, size: int, block: np.ndarray, filtered: np.ndarray, shares: np.ndarray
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
def smooth_in_logs(
    moves: Moves,
    begin: int,
    size: int,
    block: np.ndarray,
    filtered: np.ndarray,
    carried: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Fill `block` with smoothed probabilities and count the moves. `carried` takes them from block to block."""
    states, ratio = len(block), np.empty(len(block))
    for t in range(size - 1, -1, -1):
        group = np.int64(moves.group[begin + t])
        for j in range(states):
            block[j, t] = carried[j]
            if group < 0:
                carried[j] = np.exp(filtered[t, j])
            else:
                ratio[j] = np.log(carried[j]) - _log_prediction(filtered, t, moves.matrices, group, j)
        for i in range(states if group >= 0 else 0):
            carried[i] = 0.0
            for j in range(states):
                pair = np.exp(filtered[t, i] + moves.matrices[group, i, j] + ratio[j])
                counts[group, i, j] += pair
                carried[i] += pair


@kernel
def _visit_moves(table: np.ndarray, matrices: np.ndarray, groups: np.ndarray, t: int, collect: bool) -> None:
    """Copy each lane's matrix at a step into `table` or, if collecting, empty `table` into those matrices."""
    for lane in range(LANES):
        group = max(groups[lane, t], 0)
        for i in range(matrices.shape[1]):
            for j in range(matrices.shape[1]):
                if collect:
                    matrices[group, i, j] += table[i, j * LANES + lane]
                table[i, j * LANES + lane] = 0.0 if collect else matrices[group, i, j]


@kernel
def filter_scaled(
    matrices: np.ndarray,
    groups: np.ndarray,
    begins: np.ndarray,
    size: int,
    blocks: np.ndarray,
    filtered: np.ndarray,
    totals: np.ndarray,
) -> None:
    """`begins` is one where a sequence does. `totals` gets the density of each step, given those before it."""
    states, one = matrices.shape[1], every(1.0)
    table = empty_lines(states, states * LANES)
    for t in range(size):
        if t == 0 or len(matrices) > 1:
            _visit_moves(table, matrices, groups, t, np.bool_(False))
        fresh, total = down(begins, 0, t, 1), every(0.0)
        for j in range(states):
            prediction = every(0.0)
            for i in range(states):
                prediction = prediction + across(filtered, t, i * LANES) * across(table, i, j * LANES)
            joint = down(blocks, j, t, states) * (prediction * (one - fresh) + fresh)
            put_across(filtered, t + 1, j * LANES, joint)
            total = total + joint
        put_down(totals, 0, t, 1, total)
        scale = one / total
        for j in range(states):
            put_across(filtered, t + 1, j * LANES, across(filtered, t + 1, j * LANES) * scale)


@kernel
def smooth_scaled(
    matrices: np.ndarray,
    groups: np.ndarray,
    begins: np.ndarray,
    size: int,
    blocks: np.ndarray,
    filtered: np.ndarray,
    carried: np.ndarray,
    counts: np.ndarray,
) -> None:
    """As in logarithms, but `counts`, unless empty, gets the moves divided by their probabilities."""
    states, one = matrices.shape[1], every(1.0)
    table, tally = empty_lines(states, states * LANES), empty_lines(states, states * LANES)
    ratio = empty_lines(1, states * LANES)
    tally[:] = 0.0
    for t in range(size - 1, -1, -1):
        if t == size - 1 or len(matrices) > 1:
            _visit_moves(table, matrices, groups, t, np.bool_(False))
        fresh = down(begins, 0, t, 1)
        for j in range(states):
            prediction, smoothed = every(0.0), across(carried, 0, j * LANES)
            for i in range(states):
                prediction = prediction + across(filtered, t, i * LANES) * across(table, i, j * LANES)
            put_down(blocks, j, t, states, smoothed)
            put_across(ratio, 0, j * LANES, smoothed * ((one - fresh) / prediction))
        for i in range(states):
            before, onward = across(filtered, t, i * LANES), fresh
            for j in range(states):
                share = across(ratio, 0, j * LANES)
                onward = onward + across(table, i, j * LANES) * share
                put_across(tally, i, j * LANES, across(tally, i, j * LANES) + before * share)
            put_across(carried, 0, i * LANES, before * onward)
        if len(counts) > 1 or (len(counts) and t == 0):
            _visit_moves(tally, counts, groups, t, np.bool_(True))


@kernel
def independent_moves(group: np.ndarray, shares: np.ndarray, groups: int) -> np.ndarray:
    """The expected moves if each step had these (steps, states) probabilities, whatever its neighbours' states."""
    counts = np.zeros((groups, shares.shape[1], shares.shape[1]))
    for t in range(1, len(group)):
        for i in range(shares.shape[1] if group[t] >= 0 else 0):
            for j in range(shares.shape[1]):
                counts[group[t], i, j] += shares[t - 1, i] * shares[t, j]
    return counts


@kernel
def viterbi(design: Design, natural: np.ndarray, anchors: np.ndarray, moves: Moves) -> np.ndarray:
    steps, states = len(moves.group), len(natural)
    block = np.empty((states, BLOCK))
    came_from, best, before = np.empty((steps, states), np.int16), np.zeros(states), np.zeros(states)
    for begin in range(0, steps, BLOCK):
        size = min(BLOCK, steps - begin)
        fill_evidence(design, natural, anchors, begin, size, block)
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


@kernel
def drawn_path(moves: Moves, evidence: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Filter forwards, then draw backwards. `evidence` is (states, steps), and `noise` Gumbel (steps, states)."""
    steps, states = noise.shape
    filtered, path = np.zeros((steps + 1, states)), np.zeros(steps, np.int64)
    filter_in_logs(moves, np.int64(0), steps, evidence, filtered, np.empty(steps))
    for t in range(steps - 1, -1, -1):
        group, top = moves.group[t + 1] if t + 1 < steps else -1, -np.inf
        for j in range(states):
            score = filtered[t + 1, j] + noise[t, j] + (moves.matrices[group, j, path[t + 1]] if group >= 0 else 0.0)
            if score > top:
                top, path[t] = score, j
    return path
