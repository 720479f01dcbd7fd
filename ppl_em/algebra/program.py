"""Run expressions, and their gradients by a reverse sweep."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ppl_em.algebra import scalar as s
from ppl_em.algebra.runs import Runs, by_shape, laid_out, run_backward, run_forward
from ppl_em.algebra.store import Store, reached_from
from ppl_em.algebra.symbolic import External, Symbolic
from ppl_em.compiled import kernel

NO_CONTEXT = np.zeros(0)


class _Call(NamedTuple):
    external: External
    node: int
    inputs: np.ndarray
    results: np.ndarray
    wanted: np.ndarray
    size: int


class Program:
    """The nodes that some expressions need, in running order.

    `nodes` has a row for each: its operation, and the range of its rows in `pairs`. A leaf holds its position
    in the parameter vector, the context or `constants` instead.
    """

    def __init__(self, outputs: Symbolic) -> None:
        store = outputs.graph.store
        wanted = np.array(outputs.nodes, np.int32).ravel()
        reached = reached_from(store, wanted)
        order, spans = by_shape(store, np.flatnonzero(reached))
        place = np.empty(len(reached), np.intp)
        place[order] = np.arange(len(order))
        self.nodes, self.pairs, self.constants = _linked(store, order, place)
        self._runs = laid_out(self.nodes, self.pairs, self.constants, spans) if len(spans) else None
        self.outputs = place[wanted]
        self.shape = outputs.shape
        self._log_gammas = np.flatnonzero(self.nodes[:, 0] == s.GAMMALN)
        self.calls = []
        for hub, (external, results) in outputs.graph.externals.items():
            if reached[hub]:
                inputs = place[store.left[store.start[hub] : store.start[hub + 1]]]
                used = np.flatnonzero(reached[results])
                self.calls.append(_Call(external, int(place[hub]), inputs, place[results[used]], used, len(results)))
        self.calls.sort(key=lambda call: call.node)

    @property
    def inputs(self) -> np.ndarray:
        """The positions of the parameters that the outputs depend on."""
        return np.unique(self.nodes[self.nodes[:, 0] == s.PARAMETER, 1]).astype(int)

    @cached_property
    def smooth(self) -> bool:
        """Whether the outputs are analytic, and so known everywhere from their values in a small region."""
        op = self.nodes[:, 0]
        return not ((op >= s.ABS) | (op == s.SELECT) | (op == s.CALL)).any()

    def run(self, parameters: np.ndarray, context: np.ndarray = NO_CONTEXT) -> tuple[np.ndarray, np.ndarray]:
        """The flat outputs, and the tape that `pullback` needs."""
        tape = np.empty(len(self.nodes))
        done = 0
        for call in self.calls:
            self._forward(parameters, context, tape, done, call.node)
            tape[call.results] = call.external(tape[call.inputs])[call.wanted]
            done = call.node
        self._forward(parameters, context, tape, done, len(tape))
        return tape.take(self.outputs), tape

    def _forward(self, *state: Any) -> None:
        # A small program is spared the cost of passing runs.
        if self._runs is None:
            _forward(self.nodes, self.pairs, self.constants, *state)
        else:
            _forward_with_runs(*self._runs, self.nodes, self.pairs, self.constants, *state)

    def _backward(self, *state: Any) -> None:
        if self._runs is None:
            _backward(self.nodes, self.pairs, *state)
        else:
            _backward_with_runs(*self._runs, self.nodes, self.pairs, *state)

    def __call__(self, parameters: np.ndarray, context: np.ndarray = NO_CONTEXT) -> np.ndarray:
        return self.run(parameters, context)[0].reshape(self.shape)

    def each(self, rows: np.ndarray) -> np.ndarray:
        """The outputs for the parameters along the last axis of `rows`."""
        flat = np.array(rows, float, order="C").reshape(-1, rows.shape[-1])
        return np.array([self(row) for row in flat]).reshape(rows.shape[:-1] + self.shape)

    def pullback(self, tape: np.ndarray, cotangent: np.ndarray, size: int) -> np.ndarray:
        """The gradient of `cotangent @ outputs` in the `size` parameters."""
        adjoint = _seeded(self.outputs, cotangent, len(tape))
        gradient = np.zeros(size)
        left = len(tape)
        for call in reversed(self.calls):
            self._backward(tape, adjoint, gradient, call.node, left)
            incoming = np.zeros(call.size)
            incoming[call.wanted] = adjoint[call.results]
            np.add.at(adjoint, call.inputs, call.external.pullback(tape[call.inputs], incoming))
            left = call.node
        self._backward(tape, adjoint, gradient, 0, left)
        return gradient

    def cancellation(self, tape: np.ndarray) -> float:
        """The rounding error that the largest log-gamma leaves in a difference of such terms."""
        return 2e-16 * float(np.abs(tape[self._log_gammas]).max()) if len(self._log_gammas) else 0.0

    def jacobian(self, parameters: np.ndarray) -> np.ndarray:
        """The derivative of each flat output (rows) in each parameter."""
        outputs, tape = self.run(parameters)
        rows = np.empty((len(outputs), len(parameters)))
        for index in range(len(outputs)):
            rows[index] = self.pullback(tape, np.eye(1, len(outputs), index)[0], len(parameters))
        return rows


@kernel
def _linked(store: Store, order: np.ndarray, place: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    nodes = np.zeros((len(order), 3), np.uint32)
    pairs = np.empty((store.start[store.used[0]], 2), np.uint32)
    constants = np.empty(len(order))
    n_pairs = n_constants = 0
    for i, node in enumerate(order):
        nodes[i, 0] = store.op[node]
        if store.op[node] == s.CONSTANT:
            nodes[i, 1], constants[n_constants] = n_constants, store.number[node]
            n_constants += 1
        elif store.op[node] <= s.CONTEXT:
            nodes[i, 1] = store.left[store.start[node]]
        else:
            nodes[i, 1] = n_pairs
            for t in range(store.start[node], store.start[node + 1]):
                pairs[n_pairs, 0], pairs[n_pairs, 1] = place[store.left[t]], place[store.right[t]]
                n_pairs += 1
            nodes[i, 2] = n_pairs
    return nodes, pairs[:n_pairs].copy(), constants[:n_constants].copy()


@kernel
def _forward(
    nodes: np.ndarray,
    pairs: np.ndarray,
    constants: np.ndarray,
    parameters: np.ndarray,
    context: np.ndarray,
    tape: np.ndarray,
    begin: int,
    end: int,
) -> None:
    for i in range(begin, end):
        op, first, last = nodes[i, 0], nodes[i, 1], nodes[i, 2]
        if op == s.SUM:
            total = 0.0
            for t in range(first, last):
                total += s.product(tape[pairs[t, 0]], tape[pairs[t, 1]])
            tape[i] = total
        elif op == s.CONSTANT:
            tape[i] = constants[first]
        elif op >= s.POWER:
            tape[i] = s.value_of(np.int64(op), tape[pairs[first, 0]], tape[pairs[first, 1]])
        elif op == s.PARAMETER:
            tape[i] = parameters[first]
        elif op == s.CONTEXT:
            tape[i] = context[first]
        elif op == s.SELECT:
            tape[i] = tape[pairs[first + (1 if tape[pairs[first, 0]] != 0 else 2), 0]]
        elif op == s.LOGSUMEXP:
            top, total = -np.inf, 0.0
            for t in range(first, last):
                top = max(top, tape[pairs[t, 0]])
            for t in range(first, last):
                total += math.exp(tape[pairs[t, 0]] - top)
            tape[i] = top if np.isinf(top) else top + np.log(total)


@kernel
def _seeded(outputs: np.ndarray, cotangent: np.ndarray, size: int) -> np.ndarray:
    adjoint = np.zeros(size)
    for i in range(len(outputs)):
        adjoint[np.uint64(outputs[i])] += cotangent[i]
    return adjoint


@kernel
def _backward(
    nodes: np.ndarray,
    pairs: np.ndarray,
    tape: np.ndarray,
    adjoint: np.ndarray,
    gradient: np.ndarray,
    begin: int,
    end: int,
) -> None:
    for i in range(end - 1, begin - 1, -1):
        weight = adjoint[i]
        # Skipping what nothing depends on keeps the NaN of an unused branch out of the gradient.
        if weight == 0:
            continue
        op, first, last = nodes[i, 0], nodes[i, 1], nodes[i, 2]
        if op == s.SUM:
            for t in range(first, last):
                a, b = pairs[t, 0], pairs[t, 1]
                adjoint[a] += weight * tape[b]
                adjoint[b] += weight * tape[a]
        elif s.POWER <= op <= s.ABS:
            a, b = pairs[first, 0], pairs[first, 1]
            adjoint[a] += weight * s.slope_of(np.int64(op), tape[a], tape[b], tape[i])
        elif op == s.PARAMETER:
            gradient[first] += weight
        elif op == s.SELECT:
            adjoint[pairs[first + (1 if tape[pairs[first, 0]] != 0 else 2), 0]] += weight
        elif op == s.LOGSUMEXP:
            for t in range(first, last):
                adjoint[pairs[t, 0]] += weight * math.exp(tape[pairs[t, 0]] - tape[i])


@kernel
def _forward_with_runs(
    spans: np.ndarray,
    operands: np.ndarray,
    numbers: np.ndarray,
    nodes: np.ndarray,
    pairs: np.ndarray,
    constants: np.ndarray,
    parameters: np.ndarray,
    context: np.ndarray,
    tape: np.ndarray,
    begin: int,
    end: int,
) -> None:
    for run in range(len(spans)):
        if begin <= spans[run, 0] < end:
            _forward(nodes, pairs, constants, parameters, context, tape, begin, spans[run, 0])
            run_forward(Runs(spans, operands, numbers), run, nodes, pairs, constants, tape)
            begin = spans[run, 1]
    _forward(nodes, pairs, constants, parameters, context, tape, begin, end)


@kernel
def _backward_with_runs(
    spans: np.ndarray,
    operands: np.ndarray,
    numbers: np.ndarray,
    nodes: np.ndarray,
    pairs: np.ndarray,
    tape: np.ndarray,
    adjoint: np.ndarray,
    gradient: np.ndarray,
    begin: int,
    end: int,
) -> None:
    for run in range(len(spans) - 1, -1, -1):
        if begin <= spans[run, 0] < end:
            _backward(nodes, pairs, tape, adjoint, gradient, spans[run, 1], end)
            run_backward(Runs(spans, operands, numbers), run, nodes, pairs, tape, adjoint)
            end = spans[run, 0]
    _backward(nodes, pairs, tape, adjoint, gradient, begin, end)
