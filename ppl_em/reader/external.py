"""Ops that the interpreter lacks run through PyTensor, with PyTensor's derivatives."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.scalar.loop import ScalarLoop
from pytensor.tensor.elemwise import Elemwise

from ppl_em.algebra.arrays import distinct_rows
from ppl_em.algebra.symbolic import Graph, Symbolic
from ppl_em.errors import ModelError
from ppl_em.reader import interpreted


class _OpCall:
    """An Op as a function of its symbolic inputs, laid end to end."""

    def __init__(self, op: Any, variables: Sequence[Any], values: Sequence[Any]) -> None:
        self.op = op
        self.shapes = [value.shape for value in values if isinstance(value, Symbolic)]
        self.inputs, operands = [], []
        for variable, value in zip(variables, values, strict=True):
            if isinstance(value, Symbolic):
                self.inputs.append(pt.tensor(dtype="float64", shape=value.shape))
                operands.append(self.inputs[-1].astype(variable.dtype))
            else:
                operands.append(variable.type.make_constant(value))
        self.outputs = [output.astype("float64") for output in op.make_node(*operands).outputs]
        self._forward = interpreted.function(self.inputs, self.outputs)
        # Shapes do not depend on values, and an identity suits even the Ops that factorise a matrix.
        trial = self._forward(*(np.zeros(s) + np.eye(s[-2], s[-1]) if len(s) > 1 else np.ones(s) for s in self.shapes))
        self.output_shapes = [np.shape(output) for output in trial]
        self.size = sum(np.size(output) for output in trial)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        try:
            return np.concatenate([np.ravel(output) for output in self._forward(*_unflattened(inputs, self.shapes))])
        except (np.linalg.LinAlgError, ValueError):
            return np.full(self.size, np.nan)

    @cached_property
    def _pullbacks(self) -> list[Callable[..., list[np.ndarray]] | None]:
        """For each input. None where PyTensor's derivative is a scalar loop, which is too slow in Python."""
        cotangents = [output.type() for output in self.outputs]
        known = dict(zip(self.outputs, cotangents, strict=True))
        try:
            gradients = pytensor.grad(None, self.inputs, known_grads=known, disconnected_inputs="ignore")
        except (NotImplementedError, pytensor.gradient.NullTypeGradError) as error:
            raise ModelError(
                f"The operation {self.op} has no derivative in PyTensor, and the parameters pass through it. "
                "Write that step with differentiable operations."
            ) from error
        return [
            None if _loops(gradient) else interpreted.function([*self.inputs, *cotangents], [gradient])
            for gradient in gradients
        ]

    def pullback(self, inputs: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
        values, cotangents = _unflattened(inputs, self.shapes), _unflattened(cotangent, self.output_shapes)
        pieces = []
        for index, pullback in enumerate(self._pullbacks):
            piece = pullback(*values, *cotangents)[0] if pullback else cotangent * self._slope(values, index)
            pieces.append(np.where(cotangent == 0, 0, piece) if is_elementwise(self) else np.ravel(piece))
        return np.concatenate(pieces)

    def _slope(self, values: list[np.ndarray], index: int) -> np.ndarray:
        """By five-point differences. Such inputs are the positive shapes of incomplete Beta and Gamma functions."""
        step = 3e-4 * np.minimum(values[index], np.sqrt(np.abs(values[index])))
        moved = [
            self._forward(*values[:index], values[index] + n * step, *values[index + 1 :])[0] for n in (-2, -1, 1, 2)
        ]
        return (moved[0] - moved[3] + 8 * (moved[2] - moved[1])) / (12 * step)


def is_elementwise(external: Any) -> bool:
    return isinstance(external.op, Elemwise)


def _loops(gradient: Any) -> bool:
    ops = (variable.owner.op for variable in ancestors([gradient]) if variable.owner)
    return any(isinstance(getattr(op, "scalar_op", None), ScalarLoop) for op in ops)


def _unflattened(flat: np.ndarray, shapes: Sequence[tuple[int, ...]]) -> list[np.ndarray]:
    ends = np.cumsum([int(np.prod(shape)) for shape in shapes])
    return [piece.reshape(shape) for piece, shape in zip(np.split(flat, ends[:-1]), shapes, strict=True)]


def call_op(graph: Graph, op: Any, variables: Sequence[Any], values: Sequence[Any]) -> list[Symbolic]:
    call = _OpCall(op, variables, values)
    results = graph.call(call, graph.flatten([value for value in values if isinstance(value, Symbolic)]), call.size)
    return [Symbolic(graph, nodes) for nodes in _unflattened(results.nodes, call.output_shapes)]


def call_elementwise(graph: Graph, op: Any, values: Sequence[Any]) -> Symbolic:
    """Call the Op once for each distinct row of operands."""
    operands = graph.stack(values)
    rows = operands.reshape(-1, len(values))
    first, code = distinct_rows(rows.nodes)
    columns = [rows[first, index] for index in range(len(values))]
    arguments = [column.numbers if column.constant.all() else column for column in columns]
    if not any(isinstance(argument, Symbolic) for argument in arguments):
        arguments[0] = columns[0]
    # Every state of a latent may ask for the same call.
    key = (op, rows.nodes[first].tobytes())
    if key not in graph.calls:
        graph.calls[key] = call_op(graph, op, [pt.dvector() for _ in values], arguments)[0].nodes
    return Symbolic(graph, graph.calls[key])[code].reshape(*operands.shape[:-1])
