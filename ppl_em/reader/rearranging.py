"""Ops that only move elements about. They treat numbers, expressions and unit labels alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.compile.ops import TypeCastingOp
from pytensor.tensor.subtensor import unflatten_index_variables

from ppl_em.algebra.arrays import compact
from ppl_em.reader.interpreted import perform

# Ops that move their first input, as directed by the others.
_MOVE_FIRST = {
    *("Subtensor", "AdvancedSubtensor", "DimShuffle", "Reshape", "JoinDims", "SplitDims", "Split", "Repeat"),
    *("ExtractDiag", "Alloc"),
}
_PASS_ON = {"SpecifyShape", "TensorFromScalar", "ScalarFromTensor", "DeepCopyOp"}
UPDATES = {"IncSubtensor", "AdvancedIncSubtensor"}


def passes_on(node: Any) -> bool:
    """Whether the output is the first input, with at most a note to PyTensor about its shape, form or gradient."""
    return isinstance(node.op, TypeCastingOp) or type(node.op).__name__ in _PASS_ON


def moved_inputs(node: Any) -> Sequence[int]:
    """Which inputs the Op rearranges; none if it does anything else."""
    name = type(node.op).__name__
    if name in ("Join", "MakeVector"):
        return range(len(node.inputs))
    if name in UPDATES:
        return (0, 1) if node.op.set_instead_of_inc else ()
    if name == "Choose":
        return (1,)
    return (0,) if name in _MOVE_FIRST or passes_on(node) else ()


def rearranged(node: Any, inputs: Sequence[Any]) -> list[np.ndarray]:
    name, first = type(node.op).__name__, np.asarray(inputs[0]) if inputs else np.zeros(0)
    if passes_on(node):
        return [first]
    if name == "Join":
        return [np.concatenate(inputs, node.op.axis)]
    if name == "MakeVector":
        return [np.array(inputs)]
    if name == "Alloc":
        return [np.broadcast_to(first, [int(length) for length in inputs[1:]])]
    if name in ("Subtensor", "AdvancedSubtensor"):
        return [_indexed(first, index_of(node, inputs))]
    if name in UPDATES:
        updated = np.array(first)
        updated[index_of(node, inputs)] = inputs[1]
        return [updated]
    return [np.asarray(output) for output in perform(node, inputs)]


def index_of(node: Any, inputs: Sequence[Any]) -> tuple[Any, ...]:
    """The NumPy index of a subtensor Op."""
    entries = [np.asarray(entry)[()] for entry in inputs[2 if type(node.op).__name__ in UPDATES else 1 :]]
    return unflatten_index_variables(entries, node.op.idx_list)


def _indexed(array: np.ndarray, index: tuple[Any, ...]) -> np.ndarray:
    """`array[index]`, which stays broadcast along the axes where the indices are."""
    arrays = [entry for entry in index if isinstance(entry, np.ndarray)]
    if not arrays or any(entry.dtype == bool for entry in arrays):
        return np.asarray(array[index])
    small = array[tuple(compact(entry) if isinstance(entry, np.ndarray) else entry for entry in index)]
    shape, axis = np.broadcast_shapes(*(entry.shape for entry in arrays)), indexed_axis(index)
    return np.broadcast_to(small, small.shape[:axis] + shape + small.shape[axis + len(shape) :])


def indexed_axis(index: tuple[Any, ...]) -> int:
    """Where NumPy puts the axes of the index arrays: in their place if they are adjacent, otherwise first."""
    places = [place for place, entry in enumerate(index) if not isinstance(entry, slice)]
    return places[0] if places and places[-1] - places[0] == len(places) - 1 else 0
