"""A pass over a chain. It forgets, so overlapping windows of it can be run side by side, and on several threads."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ppl_em.algebra.series import logarithm
from ppl_em.compiled import kernel, vector_kernel
from ppl_em.likelihood.design import Design
from ppl_em.likelihood.evidence import add_expected, fill_evidence
from ppl_em.likelihood.lanes import LANES
from ppl_em.likelihood.latents.recursions import Moves, filter_in_logs, filter_scaled, smooth_in_logs, smooth_scaled
from ppl_em.likelihood.lines import BLOCK, empty_lines, exponentiate

# Filtered probabilities held at once. A longer window keeps checkpoints, and filters each stretch again.
HELD = 1 << 22
_COUNTED_PER_OVERLAP = 16


class Windows(NamedTuple):
    """Windows of one shape. Steps beyond the chain's ends are sequences of their own, with nothing to explain.

    Attributes
    ----------
    starts
        The first step of each window.
    cuts
        Where a window's blocks begin and end, from its first step.
    counted_from, counted_to
        The blocks that count. The others overlap a neighbour.
    held
        The blocks of a stretch.
    """

    starts: np.ndarray
    cuts: np.ndarray
    counted_from: int
    counted_to: int
    held: int


def windows_of(steps: int, states: int, overlap: int) -> Windows:
    """One window, if so long an overlap would save nothing."""
    batches = -(-steps // (LANES * _COUNTED_PER_OVERLAP * overlap))
    # With less than the overlap, a block of the second window would lie astride the chain's start.
    counted = max(-(-steps // (LANES * batches)), overlap)
    if counted + 2 * overlap > steps / 2:
        counted, overlap = steps, 0
    edges = (0, overlap, overlap + counted, 2 * overlap + counted)
    before, own, after = (range(begin, end, BLOCK) for begin, end in pairwise(edges))
    cuts, held = np.array([*before, *own, *after, edges[-1]]), max(HELD // (BLOCK * LANES * states), 1)
    return Windows(np.arange(0, steps, counted) - overlap, cuts, len(before), len(before) + len(own), held)


@kernel
def agree(seams: np.ndarray) -> bool:
    """`seams` is (windows, 2, 2, states): where the counted steps begin and end, filtered and smoothed."""
    for window in range(1, len(seams)):
        for kind in range(2):
            for j in range(seams.shape[3]):
                ours, theirs = seams[window, 0, kind, j], seams[window - 1, 1, kind, j]
                if not abs(ours - theirs) <= 1e-12 * ours + 1e-200:
                    return False
    return True


class _Room(NamedTuple):
    """For one block of each lane: its evidence or weights, its moves, and how many of its steps the chain has."""

    blocks: np.ndarray
    groups: np.ndarray
    begins: np.ndarray
    sizes: np.ndarray
    shares: np.ndarray
    totals: np.ndarray


@vector_kernel
def _note_moves(group: np.ndarray, firsts: np.ndarray, size: int, room: _Room) -> None:
    for lane in range(len(room.sizes)):
        begin = firsts[lane] if lane < len(firsts) else len(group)
        own, groups, begins = group[max(begin, 0) : max(begin + size, 0)], room.groups[lane], room.begins[lane]
        for t in range(len(own)):
            groups[t], begins[t] = own[t], 1.0 if own[t] < 0 else 0.0
        groups[len(own) : size], begins[len(own) : size], room.sizes[lane] = -1, 1.0, len(own)


@vector_kernel
def _forwards(
    design: Design,
    natural: np.ndarray,
    anchors: np.ndarray,
    moves: Moves,
    firsts: np.ndarray,
    size: int,
    filtered: np.ndarray,
    room: _Room,
) -> None:
    """Filter a block of each lane from its first step, and leave each step's log density in `room.shares`."""
    states = len(natural)
    _note_moves(moves.group, firsts, size, room)
    for lane, steps in enumerate(room.sizes):
        block = room.blocks[lane * states : (lane + 1) * states]
        if steps:
            fill_evidence(design, natural, anchors, firsts[lane], steps, block)
        if not moves.in_logs:
            exponentiate(block, steps, room.shares[lane])
            block[:, steps:size] = 1.0
    if moves.in_logs:
        filter_in_logs(moves, firsts[0], size, room.blocks, filtered, room.shares[0])
        return
    filter_scaled(moves.matrices, room.groups, room.begins, size, room.blocks, filtered, room.totals)
    for lane, steps in enumerate(room.sizes):
        shares, totals = room.shares[lane], room.totals[lane]
        for t in range(steps):
            shares[t] += logarithm(totals[t])


@vector_kernel
def _backwards(
    moves: Moves,
    firsts: np.ndarray,
    size: int,
    filtered: np.ndarray,
    carried: np.ndarray,
    counts: np.ndarray,
    room: _Room,
) -> None:
    """Leave a block's smoothed probabilities in `room.blocks`."""
    _note_moves(moves.group, firsts, size, room)
    if moves.in_logs:
        smooth_in_logs(moves, firsts[0], size, room.blocks, filtered, carried[0], counts)
    else:
        smooth_scaled(moves.matrices, room.groups, room.begins, size, room.blocks, filtered, carried, counts)


@vector_kernel
def forward_backward(
    design: Design,
    natural: np.ndarray,
    anchors: np.ndarray,
    moves: Moves,
    windows: Windows,
    expected: np.ndarray,
    counts: np.ndarray,
    pointwise: np.ndarray,
    smoothed: np.ndarray,
    seams: np.ndarray,
) -> float:
    """The log likelihood of the steps that count. It gives up as soon as two windows disagree."""
    _, cuts, counted_from, counted_to, held = windows
    states, lanes, pieces, width = len(natural), 1 if moves.in_logs else LANES, len(cuts) - 1, min(BLOCK, cuts[-1])
    room = _Room(
        empty_lines(lanes * states, width),
        np.empty((lanes, width), np.int32),
        empty_lines(lanes, width),
        np.empty(lanes, np.int64),
        empty_lines(lanes, width),
        empty_lines(lanes, width),
    )
    stretches, loglik = (pieces + held - 1) // held, 0.0
    filtered = empty_lines(min(held * BLOCK, cuts[-1]) + 1, states * lanes)
    checkpoints, carried = empty_lines(stretches + 1, states * lanes), empty_lines(np.int64(1), states * lanes)
    checkpoints[0] = 1 / states
    for batch in range(0, len(windows.starts), lanes):
        starts = windows.starts[batch : batch + lanes]
        # Out through the stretches, leaving checkpoints, and then back, filtering each again before smoothing it.
        for visit in range(2 * stretches - 1):
            stretch = min(visit, 2 * stretches - 2 - visit)
            first, last = stretch * held, min((stretch + 1) * held, pieces)
            for j in range(states * lanes):
                filtered[0, j] = checkpoints[stretch, j]
            for piece in range(first, last):
                firsts, rows = starts + cuts[piece], filtered[cuts[piece] - cuts[first] :]
                _forwards(design, natural, anchors, moves, firsts, cuts[piece + 1] - cuts[piece], rows, room)
                for lane in range(len(starts) if visit < stretches and counted_from <= piece < counted_to else 0):
                    shares = room.shares[lane, : room.sizes[lane]]
                    loglik += shares.sum()
                    for t in range(len(shares) if len(pointwise) else 0):
                        pointwise[firsts[lane] + t] = shares[t]
            for j in range(states * lanes):
                checkpoints[stretch + 1, j] = reached = filtered[cuts[last] - cuts[first], j]
                if last == pieces:
                    carried[0, j] = np.exp(reached) if moves.in_logs else reached
            if visit < stretches - 1:
                continue
            for piece in range(last - 1, max(first, counted_from) - 1, -1):
                firsts, rows, counted = starts + cuts[piece], filtered[cuts[piece] - cuts[first] :], piece < counted_to
                size = cuts[piece + 1] - cuts[piece]
                _backwards(moves, firsts, size, rows, carried, counts if counted else counts[:0], room)
                for lane in range(len(starts)):
                    block, steps = room.blocks[lane * states : (lane + 1) * states], room.sizes[lane] * counted
                    if steps:
                        add_expected(design, expected, anchors, firsts[lane], steps, block)
                    for t in range(steps if len(smoothed) else 0):
                        for j in range(states):
                            smoothed[firsts[lane] + t, j] = block[j, t]
                    for j in range(states if piece in (counted_from, counted_to) else 0):
                        seams[batch + lane, 0 if counted else 1, 0, j] = rows[0, j * lanes + lane]
                        seams[batch + lane, 0 if counted else 1, 1, j] = block[j, 0]
        if not agree(seams[max(batch - 1, 0) : batch + lanes]):
            break
    return loglik
