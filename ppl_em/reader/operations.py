"""Evaluate one PyTensor node whose inputs are arrays of numbers or of expressions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.tensor.elemwise import CAReduce, Elemwise

from ppl_em.algebra import linalg
from ppl_em.algebra.arrays import compact
from ppl_em.algebra.symbolic import Graph, Symbolic
from ppl_em.reader.elementwise import RULES
from ppl_em.reader.external import call_elementwise, call_op
from ppl_em.reader.interpreted import perform
from ppl_em.reader.rearranging import UPDATES, index_of, moved_inputs, rearranged

type Value = Symbolic | np.ndarray

# Their inner graphs subtract a maximum, which would hide that they are smooth.
LOG_SUMS = {"Softmax", "LogSoftmax", "LogSumExp"}


def op_name(node: Any) -> str:
    """The name of the Op, or of the one that it applies along batch axes."""
    return type(getattr(node.op, "core_op", node.op)).__name__


def evaluate(graph: Graph, node: Any, inputs: Sequence[Any]) -> Sequence[Value]:
    symbolic = [index for index, value in enumerate(inputs) if isinstance(value, Symbolic)]
    moved = moved_inputs(node)
    if isinstance(node.op, Elemwise) and len(node.outputs) == 1:
        return [_elementwise(graph, node, inputs, bool(symbolic))]
    if not symbolic:
        outputs = rearranged(node, inputs) if moved else perform(node, inputs)
        return [np.asarray(output, variable.type.dtype) for output, variable in zip(outputs, node.outputs, strict=True)]
    if set(symbolic) <= set(moved):
        operands = [graph.lift(value).nodes if index in moved else value for index, value in enumerate(inputs)]
        return [Symbolic(graph, nodes.astype(np.int32, copy=False)) for nodes in rearranged(node, operands)]
    result = _computed(graph, node, inputs)
    return call_op(graph, node.op, node.inputs, inputs) if result is None else [result]


def _elementwise(graph: Graph, node: Any, inputs: Sequence[Any], symbolic: bool) -> Value:
    name, dtype = type(node.op.scalar_op).__name__, node.outputs[0].dtype
    shape = np.broadcast_shapes(*(np.shape(value) for value in inputs))
    if name == "Second":
        return broadcast(inputs[1], shape)
    if not symbolic:
        (small,) = perform(node, np.broadcast_arrays(*(compact(np.asarray(value)) for value in inputs)))
        return np.broadcast_to(small, shape)
    if name == "Cast" and (dtype.startswith("float") or node.inputs[0].dtype == "bool"):
        return inputs[0]
    if name in RULES:
        return RULES[name](*(graph.lift(value) for value in inputs))
    return call_elementwise(graph, node.op, inputs)


def broadcast(value: Value, shape: tuple[int, ...]) -> Value:
    return value.rearranged(np.broadcast_to, shape) if isinstance(value, Symbolic) else np.broadcast_to(value, shape)


def reduced_axes(op: Any, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim)) if op.axis is None else tuple(int(axis) % ndim for axis in np.atleast_1d(op.axis))


def gathered_last(array: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """Merge some axes into one, at the end."""
    moved = np.moveaxis(array, axes, range(-len(axes), 0))
    kept = array.ndim - len(axes)
    return moved.reshape(*moved.shape[:kept], int(np.prod(moved.shape[kept:])))


def folded(rows: Symbolic, rule: str) -> Symbolic:
    """Reduce the last axis by a scalar rule."""
    if rule == "Add":
        return rows.sum()
    if rows.shape[-1] == 0:
        return rows.graph.lift(np.full(rows.shape[:-1], float(rule != "OR")))
    while rows.shape[-1] > 1:
        half = rows.shape[-1] // 2
        rows = rows.graph.concatenate(
            [RULES[rule](rows[..., :half], rows[..., half : 2 * half]), rows[..., 2 * half :]]
        )
    return rows[..., 0]


def _computed(graph: Graph, node: Any, inputs: Sequence[Any]) -> Symbolic | None:
    """The result of an Op that combines elements, or None if there is no rule for it."""
    name, op, first = op_name(node), getattr(node.op, "core_op", node.op), graph.lift(inputs[0])
    if isinstance(node.op, CAReduce) and (rule := type(op.scalar_op).__name__) in RULES:
        return folded(first.rearranged(gathered_last, reduced_axes(op, first.ndim)), rule)
    if name in LOG_SUMS and op is node.op:
        axes = reduced_axes(op, first.ndim)
        total = graph.logsumexp(first.rearranged(gathered_last, axes))
        if name == "LogSumExp":
            return total
        log_share = first - total.rearranged(np.expand_dims, axes)
        return log_share if name == "LogSoftmax" else log_share.exp()
    if name == "CumOp" and op is node.op:
        return _accumulated(first, op.axis, "Add" if op.mode == "add" else "Mul")
    if name in UPDATES and op is node.op and not any(isinstance(value, Symbolic) for value in inputs[2:]):
        return _incremented(first, graph.lift(inputs[1]), index_of(node, inputs))
    if name == "Dot":
        second = graph.lift(inputs[1])
        return linalg.gram(first) if np.array_equal(first.nodes, second.mT.nodes) else first @ second
    if name == "Cholesky":
        return linalg.cholesky(first) if op.lower else linalg.cholesky(first.mT).mT
    if name == "SolveTriangular" and op.lower and not op.unit_diagonal:
        right = graph.lift(inputs[1])
        return (
            linalg.solve_lower(first, right) if op.b_ndim == 2 else linalg.solve_lower(first, right[..., None])[..., 0]
        )
    if name == "MatrixInverse" and np.array_equal(first.nodes, first.mT.nodes):
        return linalg.inverse_from_cholesky(linalg.cholesky(first))
    return None


def _accumulated(values: Symbolic, axis: int | None, rule: str) -> Symbolic:
    along = values.reshape(-1) if axis is None else values.rearranged(np.moveaxis, axis, -1)
    totals = [along[..., 0]]
    for index in range(1, along.shape[-1]):
        totals.append(RULES[rule](totals[-1], along[..., index]))
    return values.graph.stack(totals, axis or 0)


def _incremented(values: Symbolic, increments: Symbolic, index: tuple[Any, ...]) -> Symbolic:
    targets = np.arange(values.size).reshape(values.shape)[index]
    added, targets = np.broadcast_to(increments.nodes, np.shape(targets)).ravel(), np.ravel(targets)
    total = np.array(values.nodes).ravel()
    while len(targets):
        # A target that is named several times takes one increment a round.
        _, now = np.unique(targets, return_index=True)
        total[targets[now]] = (Symbolic(values.graph, total[targets[now]]) + Symbolic(values.graph, added[now])).nodes
        targets, added = np.delete(targets, now), np.delete(added, now)
    return Symbolic(values.graph, total.reshape(values.shape))
