"""With covariates, every row has expressions of one shape. Nodes of one shape are put in a run, which vectorises."""

from typing import NamedTuple

import numpy as np

from ppl_em.algebra import scalar as s
from ppl_em.algebra.arrays import distinct_rows, mixed
from ppl_em.algebra.store import Store
from ppl_em.compiled import kernel, vector_kernel

_SHORTEST, _CHUNK = 48, 1024
# Where a run finds one operand of all its nodes: in `numbers`, at even steps along the tape, or through `pairs`.
_NUMBERS, _EVEN, _SCATTERED = range(3)


class Runs(NamedTuple):
    """
    Attributes
    ----------
    spans
        For each run: its first node, the node after its last, and its first row of `operands`.
    operands
        For each operand of a run, left and right in turn: where it is found, its start and step, and whether it moves.
    """

    spans: np.ndarray
    operands: np.ndarray
    numbers: np.ndarray


def by_shape(store: Store, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nodes in a running order in which those of one shape are together, and where each long run begins and ends."""
    ops = np.bincount(store.op.take(order), minlength=s.SUM)
    # Only numbers that differ from row to row can make many expressions of one shape.
    if ops[s.CONSTANT] + ops[s.CONTEXT] < max(_SHORTEST, 4 * ops[s.PARAMETER]):
        return order, np.zeros((0, 2), np.int64)
    # A shape's operands have appeared before it has.
    shape = distinct_rows(_shapes(store, order))[1]
    counts = np.bincount(shape)
    ends = np.cumsum(counts)
    order, begins = _gathered(order, shape, ends - counts), ends - counts
    op = store.op[order[begins]]
    return order, np.column_stack([begins, ends])[
        (counts >= _SHORTEST) & ((op == s.CONSTANT) | (op == s.SUM) | (op >= s.POWER))
    ]


@kernel
def _shapes(store: Store, order: np.ndarray) -> np.ndarray:
    """A hash of each expression that tells parameters apart, but not constants or places in the context."""
    codes, ordered = np.empty((store.used[0], 2), np.int64), np.empty((len(order), 2), np.int64)
    for i, node in enumerate(order):
        op = np.int64(store.op[node])
        for half in range(2):
            code = mixed(mixed(np.int64(half + 1), op << 2), node if op in (s.PARAMETER, s.CALL) else np.int64(0))
            for t in range(store.start[node], store.start[node + 1] if op > s.CONTEXT else 0):
                code = mixed(code + codes[store.left[t], half], codes[store.right[t], half] >> 1)
            codes[node, half] = ordered[i, half] = code
    return ordered


@kernel
def _gathered(order: np.ndarray, shape: np.ndarray, free: np.ndarray) -> np.ndarray:
    gathered = np.empty_like(order)
    for i in range(len(order)):
        gathered[free[shape[i]]] = order[i]
        free[shape[i]] += 1
    return gathered


def laid_out(nodes: np.ndarray, pairs: np.ndarray, constants: np.ndarray, spans: np.ndarray) -> Runs:
    op, first, last = nodes[spans[:, 0]].T.astype(np.int64)
    slots = np.where(op == s.CONSTANT, 0, 2 * (last - first))
    spans = np.column_stack([spans, np.cumsum(slots) - slots])
    operands, numbers = np.empty((slots.sum(), 4), np.int64), np.empty(slots @ (spans[:, 1] - spans[:, 0]))
    return Runs(spans, operands, numbers[: _find_operands(nodes, pairs, constants, spans, operands, numbers)].copy())


@kernel
def _find_operands(
    nodes: np.ndarray,
    pairs: np.ndarray,
    constants: np.ndarray,
    spans: np.ndarray,
    operands: np.ndarray,
    numbers: np.ndarray,
) -> int:
    flat, used = pairs.ravel(), 0
    for begin, end, row in spans:
        slots = 2 * np.int64(nodes[begin, 2] - nodes[begin, 1])
        for slot in range(0 if nodes[begin, 0] == s.CONSTANT else slots):
            at = 2 * np.int64(nodes[begin, 1]) + slot
            start, step, is_even = np.int64(flat[at]), np.int64(flat[at + slots]) - np.int64(flat[at]), True
            for i in range(end - begin):
                is_even &= flat[at + i * slots] == start + i * step
            own, op = operands[row + slot], nodes[start, 0]
            own[0], own[1], own[2] = (_EVEN, start, step) if is_even else (_SCATTERED, at, slots)
            own[3] = op != s.CONSTANT and op != s.CONTEXT
            if op == s.CONSTANT and not (is_even and step == 0):
                own[0], own[1], own[2] = _NUMBERS, used, 1
                for i in range(end - begin):
                    numbers[used + i] = constants[nodes[flat[at + i * slots], 1]]
                used += end - begin
    return used


@kernel
def _line(runs: Runs, row: int, pairs: np.ndarray, tape: np.ndarray, done: int, room: np.ndarray) -> np.ndarray:
    """One operand of as many nodes as `room` holds, after the first `done` of their run."""
    kind, step = runs.operands[row, 0], runs.operands[row, 2]
    start = runs.operands[row, 1] + done * step
    if kind == _SCATTERED:
        places = pairs.ravel()
        for i in range(len(room)):
            room[i] = tape[places[np.uint64(start + i * step)]]
    elif step == 1:
        return (runs.numbers if kind == _NUMBERS else tape)[start : start + len(room)]
    elif step == 0:
        room[:] = tape[start]
    else:
        for i in range(len(room)):
            room[i] = tape[np.uint64(start + i * step)]
    return room


@vector_kernel
def _pass_back(runs: Runs, row: int, pairs: np.ndarray, adjoint: np.ndarray, done: int, shares: np.ndarray) -> None:
    kind, step = runs.operands[row, 0], runs.operands[row, 2]
    start = runs.operands[row, 1] + done * step
    if kind == _SCATTERED:
        places = pairs.ravel()
        for i in range(len(shares)):
            adjoint[places[np.uint64(start + i * step)]] += shares[i]
    elif step == 1:
        own = adjoint[start:]
        for i in range(len(shares)):
            own[i] += shares[i]
    elif step == 0:
        total = 0.0
        for i in range(len(shares)):
            total += shares[i]
        adjoint[start] += total
    else:
        for i in range(len(shares)):
            adjoint[np.uint64(start + i * step)] += shares[i]


@kernel
def run_forward(
    runs: Runs, run: int, nodes: np.ndarray, pairs: np.ndarray, constants: np.ndarray, tape: np.ndarray
) -> None:
    (begin, end, first), room = runs.spans[run], np.empty((2, _CHUNK))
    op, width = np.int64(nodes[begin, 0]), np.int64(nodes[begin, 2] - nodes[begin, 1])
    if op == s.CONSTANT:
        # All the constants are of one shape, and so in this one run.
        out = tape[begin:end]
        for i in range(len(out)):
            out[i] = constants[i]
        return
    for done in range(0, end - begin, _CHUNK):
        out = tape[begin + done : min(begin + done + _CHUNK, end)]
        out[:] = 0.0
        for row in range(first, first + 2 * width, 2):
            a = _line(runs, row, pairs, tape, done, room[0, : len(out)])
            b = _line(runs, row + 1, pairs, tape, done, room[1, : len(out)])
            if op == s.SUM:
                for i in range(len(out)):
                    out[i] += s.product(a[i], b[i])
            else:
                s.values_of(op, a, b, out)


@kernel
def run_backward(
    runs: Runs, run: int, nodes: np.ndarray, pairs: np.ndarray, tape: np.ndarray, adjoint: np.ndarray
) -> None:
    (begin, end, first), room = runs.spans[run], np.empty((3, _CHUNK))
    op, width = np.int64(nodes[begin, 0]), np.int64(nodes[begin, 2] - nodes[begin, 1])
    for done in range(0, end - begin, _CHUNK):
        weights = adjoint[begin + done : min(begin + done + _CHUNK, end)]
        spare = room[2, : len(weights)]
        for slot in range(2 * width if op == s.SUM else 1 if s.POWER <= op <= s.ABS else 0):
            if not runs.operands[first + slot, 3]:
                continue
            slopes = _line(runs, first + (slot ^ 1), pairs, tape, done, room[1, : len(weights)])
            if op != s.SUM:
                own = _line(runs, first, pairs, tape, done, room[0, : len(weights)])
                s.slopes_of(op, own, slopes, tape[begin + done :], spare)
                slopes = spare
            for i in range(len(weights)):
                room[0, i] = weights[i] * slopes[i] if weights[i] != 0 else 0.0
            _pass_back(runs, first + slot, pairs, adjoint, done, room[0, : len(weights)])
