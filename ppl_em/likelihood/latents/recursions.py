"""The compiled recursions along a chain: filtering, smoothing and Viterbi's."""

from typing import Any, NamedTuple

import numpy as np
from numba import carray, types
from numba.extending import overload

from ppl_em.compiled import kernel, vector_kernel
from ppl_em.likelihood.design import Design
from ppl_em.likelihood.evidence import add_expected, fill_evidence, workspace
from ppl_em.likelihood.lines import BLOCK, empty_lines, exponentiate, stack_room


class Moves(NamedTuple):
    """`matrices[group[t], i, j]` leads from `i` into step `t`; a negative group starts a sequence."""

    group: np.ndarray
    matrices: np.ndarray
    in_logs: bool
    # The length of a tuple is known to the compiler, which then unrolls the loops over states.
    states: tuple[int, ...] | np.ndarray


class Window(NamedTuple):
    """The steps to run over, and those of them that count. All but `stop` fall at the start of a block."""

    start: int
    stop: int
    counted_from: int
    counted_to: int


def _per_state(states: Any) -> np.ndarray:
    """Room for a number for each state."""
    return np.empty(len(states))


@overload(_per_state, inline="always")
def _compiled_per_state(states: Any) -> Any:
    def on_stack(states: Any) -> np.ndarray:
        return carray(stack_room(states), len(states))

    return on_stack if isinstance(states, types.UniTuple) else _per_state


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


@vector_kernel
def _filter_scaled(
    moves: Moves, begin: int, size: int, block: np.ndarray, filtered: np.ndarray, shares: np.ndarray, each: bool
) -> None:
    """Each step would wait for a division, so unless `each` share is wanted, scaling is put off while that is safe."""
    exponentiate(block, size, shares)
    matrices, groups, states = moves.matrices, moves.group[begin:], len(moves.states)
    before, now = _per_state(moves.states), _per_state(moves.states)
    for j in range(states):
        before[j] = filtered[0, j]
    for t in range(size):
        group, total = np.uint32(max(groups[t], 0)), 0.0
        for j in range(states):
            prediction = 0.0
            for i in range(states):
                prediction += before[i] * matrices[group, i, j]
            now[j] = block[j, t] * (prediction if groups[t] >= 0 else 1.0)
            total += now[j]
        if each or total < 1e-50 or t == size - 1 or groups[t + 1] < 0:
            shares[t] += np.log(total)
            for j in range(states):
                now[j] /= total
        for j in range(states):
            before[j] = filtered[t + 1, j] = now[j]


@vector_kernel
def _smooth(
    moves: Moves,
    begin: int,
    size: int,
    block: np.ndarray,
    filtered: np.ndarray,
    carried: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Fill `block` with smoothed probabilities and count the moves. `carried` takes them from block to block."""
    matrices, groups, states, in_logs = moves.matrices, moves.group[begin:], len(moves.states), moves.in_logs
    smoothed, before, ratio = _per_state(moves.states), _per_state(moves.states), _per_state(moves.states)
    for j in range(states):
        smoothed[j] = carried[j]
    for back in range(size):
        t = np.uint32(size - 1 - back)
        if t + 1 < len(groups) and groups[t + 1] < 0:
            for j in range(states):
                smoothed[j] = np.exp(filtered[t + 1, j]) if in_logs else filtered[t + 1, j]
        for j in range(states):
            block[j, t], before[j] = smoothed[j], filtered[t, j]
        if groups[t] < 0:
            continue
        group = np.uint32(groups[t])
        if in_logs:
            for j in range(states):
                ratio[j] = np.log(smoothed[j]) - _log_prediction(filtered, np.int64(t), matrices, np.int64(group), j)
            for i in range(states):
                smoothed[i] = 0.0
                for j in range(states):
                    pair = np.exp(before[i] + matrices[group, i, j] + ratio[j])
                    counts[group, i, j] += pair
                    smoothed[i] += pair
            continue
        for j in range(states):
            prediction = 0.0
            for i in range(states):
                prediction += before[i] * matrices[group, i, j]
            ratio[j] = smoothed[j] / prediction
        for i in range(states):
            onward = 0.0
            for j in range(states):
                onward += matrices[group, i, j] * ratio[j]
            smoothed[i] = before[i] * onward
        for i in range(states):
            for j in range(states):
                counts[group, i, j] += before[i] * ratio[j]
    for j in range(states):
        carried[j] = smoothed[j]


@vector_kernel
def forward_backward(
    design: Design,
    natural: np.ndarray,
    anchors: np.ndarray,
    moves: Moves,
    stretch: int,
    window: Window,
    expected: np.ndarray,
    counts: np.ndarray,
    pointwise: np.ndarray,
    smoothed: np.ndarray,
    seams: np.ndarray,
) -> float:
    """`seams` is (2, 2, states): at the start and at the end of the counted steps, filtered and smoothed."""
    steps, states = window.stop - window.start, len(natural)
    block, work, shares = empty_lines(states, min(BLOCK, steps)), workspace(design, steps), np.empty(BLOCK)
    # Row t + 1 belongs to step t of the stretch, and row 0 to the step before it.
    filtered, later = np.empty((min(stretch, steps) + 1, states)), np.zeros(states)
    stretches, uncounted = (steps + stretch - 1) // stretch, np.zeros_like(counts)
    checkpoints, loglik = np.full((stretches + 1, states), 1 / states), 0.0
    for visit in range(2 * stretches - 1):
        index = min(visit, 2 * stretches - 2 - visit)
        first, last = window.start + index * stretch, min(window.start + (index + 1) * stretch, window.stop)
        for j in range(states):
            filtered[0, j] = checkpoints[index, j]
        for begin in range(first, last, BLOCK):
            size, counted = min(BLOCK, last - begin), window.counted_from <= begin < window.counted_to
            fill_evidence(design, natural, anchors, begin, size, block, work)
            if moves.in_logs:
                _filter_in_logs(moves, begin, size, block, filtered[begin - first :], shares)
            else:
                _filter_scaled(moves, begin, size, block, filtered[begin - first :], shares, len(pointwise) > 0)
            loglik += shares[:size].sum() if counted and visit < stretches else 0.0
            for t in range(size if len(pointwise) else 0):
                pointwise[begin + t] = shares[t]
        for j in range(states):
            checkpoints[index + 1, j] = filtered[last - first, j]
        if visit < stretches - 1:
            continue
        for j in range(states if last == window.stop else 0):
            later[j] = np.exp(filtered[last - first, j]) if moves.in_logs else filtered[last - first, j]
        for begin in range(first + (last - first - 1) // BLOCK * BLOCK, max(first, window.counted_from) - 1, -BLOCK):
            size, counted = min(BLOCK, last - begin), begin < window.counted_to
            _smooth(moves, begin, size, block, filtered[begin - first :], later, counts if counted else uncounted)
            if counted:
                add_expected(design, expected, anchors, begin, size, block, work)
            for t in range(size if len(smoothed) else 0):
                for j in range(states):
                    smoothed[begin + t, j] = block[j, t]
            for j in range(states if begin in (window.counted_from, window.counted_to) else 0):
                seam = 0 if counted else 1
                seams[seam, 0, j], seams[seam, 1, j] = filtered[begin - first, j], block[j, 0]
    return loglik


@kernel
def viterbi(design: Design, natural: np.ndarray, anchors: np.ndarray, moves: Moves) -> np.ndarray:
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


@kernel
def drawn_path(moves: Moves, evidence: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Filter forwards, then draw backwards. `evidence` is (states, steps), and `noise` Gumbel (steps, states)."""
    steps, states = noise.shape
    filtered, path = np.zeros((steps + 1, states)), np.zeros(steps, np.int64)
    _filter_in_logs(moves, np.int64(0), steps, evidence, filtered, np.empty(steps))
    for t in range(steps - 1, -1, -1):
        group, top = moves.group[t + 1] if t + 1 < steps else -1, -np.inf
        for j in range(states):
            score = filtered[t + 1, j] + noise[t, j] + (moves.matrices[group, j, path[t + 1]] if group >= 0 else 0.0)
            if score > top:
                top, path[t] = score, j
    return path
