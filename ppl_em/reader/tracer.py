"""Evaluate PyTensor graphs with expressions in place of the parameters, and every unit in one latent state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.utils import CheckParameterValue
from pymc.pytensorf import constant_fold
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.random.op import RandomVariable

from ppl_em.algebra.symbolic import Graph, Symbolic
from ppl_em.errors import ModelError
from ppl_em.reader import owners
from ppl_em.reader.operations import LOG_SUMS, Value, evaluate, folded, gathered_last, op_name


class Traced(NamedTuple):
    value: Any
    owner: owners.Owner = None


def is_random(variable: Any) -> bool:
    return variable.owner is not None and isinstance(variable.owner.op, RandomVariable | SymbolicRandomVariable)


class Tracer:
    """Whatever does not depend on this tracer's own `given` variables is kept in, and shared through, `parent`."""

    def __init__(self, graph: Graph, given: Mapping[Any, Traced], parent: Tracer | None = None) -> None:
        self.graph, self._own = graph, dict(given)
        self._shared: dict[Any, Traced] = self._own if parent is None else parent._own

    def __call__(self, variable: Any) -> Traced:
        pending = [variable]
        while pending:
            current = pending[-1]
            if current in self._own or current in self._shared:
                pending.pop()
            elif current.owner is None or is_random(current):
                self._shared[current] = Traced(self._leaf(current))
            else:
                needed = _operands(current.owner)
                if missing := [v for v in needed if v not in self._own and v not in self._shared]:
                    pending.extend(missing)
                    continue
                outputs = self._apply(current.owner, [self._known(v) for v in needed])
                is_own = op_name(current.owner) not in _SHAPES and any(v in self._own for v in needed)
                (self._own if is_own else self._shared).update(zip(current.owner.outputs, outputs, strict=True))
        return self._known(variable)

    def symbolic(self, variable: Any) -> Symbolic:
        return self.graph.lift(self(variable).value)

    def number(self, variable: Any) -> np.ndarray | None:
        """The value of a variable, or None if it depends on parameters."""
        value: Value = self(variable).value
        if isinstance(value, Symbolic):
            return value.numbers if value.constant.all() else None
        return np.asarray(value)

    def shape_of(self, variable: Any) -> tuple[int, ...]:
        """The shape of a random variable, without drawing it."""
        lengths, node = variable.type.shape, variable.owner
        if None in lengths and isinstance(node.op, RandomVariable):
            lengths = node.op._infer_shape(node.inputs[1], node.inputs[2:])
        elif None in lengths:
            lengths = constant_fold(tuple(variable.shape), raise_not_constant=False)
        return tuple(int(self(length).value if hasattr(length, "owner") else length) for length in lengths)

    def _known(self, variable: Any) -> Traced:
        return self._own[variable] if variable in self._own else self._shared[variable]

    def _leaf(self, variable: Any) -> Any:
        if isinstance(variable, Constant):
            return variable.data
        if isinstance(variable, SharedVariable):
            return variable.get_value()
        if is_random(variable):
            # Only its shape is wanted. The guard would catch a use of its value.
            return np.broadcast_to(np.nan if variable.dtype.startswith("float") else 0, self.shape_of(variable))
        raise ModelError(f"`{variable}` has no value. Give data as an array or as `pm.Data`.")

    def _apply(self, node: Any, inputs: Sequence[Traced]) -> Sequence[Traced]:
        values, name = [traced.value for traced in inputs], type(node.op).__name__
        if name in _SHAPES:
            shape = np.array(np.shape(values[0]), np.int64)
            return [Traced(shape if name == "Shape" else np.asarray(shape[node.op.i]))]
        if isinstance(node.op, CheckAndRaise):
            return [self._checked(inputs[0], inputs[1:])]
        if isinstance(node.op, OpFromGraph) and not (name in LOG_SUMS and isinstance(values[0], Symbolic)):
            inner = Tracer(self.graph, dict(zip(node.op.inner_inputs, inputs, strict=True)))
            return [inner(output) for output in node.op.inner_outputs]
        outputs = evaluate(self.graph, node, values)
        if all(traced.owner is None for traced in inputs):
            return [Traced(output) for output in outputs]
        found = owners.of_outputs(node, values, [traced.owner for traced in inputs], outputs)
        return [Traced(*pair) for pair in zip(outputs, found, strict=True)]

    def _checked(self, density: Traced, conditions: Sequence[Traced]) -> Traced:
        """Minus infinity in the rows whose arguments fail PyMC's checks."""
        value, owner = density
        shape = np.shape(value)
        for condition in conditions:
            if not isinstance(condition.value, Symbolic) and np.all(condition.value):
                continue
            holds = self.graph.lift(condition.value)
            rowwise = holds.ndim >= len(shape) and all(n in (1, m) for n, m in zip(holds.shape, shape, strict=False))
            axes = tuple(range(len(shape) if rowwise else 0, holds.ndim))
            value = self.graph.where(folded(holds.rearranged(gathered_last, axes), "AND"), value, -np.inf)
            owner = owners.combined([owner, owners.over(condition.owner, axes)])
        return Traced(value, None if owner is None else np.broadcast_to(owner, shape))


_SHAPES = ("Shape", "Shape_i")


def _operands(node: Any) -> list[Any]:
    """A node's inputs. A check's conditions are taken before PyMC reduces them over all rows."""
    if not isinstance(node.op, CheckAndRaise):
        return node.inputs
    conditions, pending = [], list(node.inputs[1:]) if isinstance(node.op, CheckParameterValue) else []
    while pending:
        condition = pending.pop()
        if condition.owner is not None and op_name(condition.owner) in ("All", "MakeVector", "ScalarFromTensor"):
            pending.extend(condition.owner.inputs)
        else:
            conditions.append(condition)
    return [node.inputs[0], *conditions]
