"""Follow which latent unit each element of a graph depends on.

An owner array has a variable's shape and holds unit numbers, `NOBODY` or `SEVERAL`. None stands for all `NOBODY`.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, Elemwise

from ppl_em.algebra.arrays import compact
from ppl_em.algebra.symbolic import Symbolic
from ppl_em.reader.operations import LOG_SUMS, op_name, reduced_axes
from ppl_em.reader.rearranging import UPDATES, index_of, indexed_axis, moved_inputs, rearranged

NOBODY, SEVERAL = -1, -2
_BEYOND = np.iinfo(np.int32).max

type Owner = np.ndarray | None


def combined(owners: Iterable[Owner]) -> Owner:
    total = None
    for owner in owners:
        if owner is not None:
            owner = compact(owner)
            if total is None or np.array_equal(total, owner):
                total = owner
            else:
                total = np.where(total == NOBODY, owner, np.where((owner == NOBODY) | (owner == total), total, SEVERAL))
    return total


def _from_range(lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
    return np.where(lowest == _BEYOND, NOBODY, np.where(lowest == highest, highest, SEVERAL)).astype(np.int32)


def _for_minimum(owner: np.ndarray) -> np.ndarray:
    return np.where(owner == NOBODY, _BEYOND, owner)


def over(owner: Owner, axes: Iterable[int], keepdims: bool = False) -> Owner:
    """The owner of something that depends on all the elements along some axes."""
    axes = tuple(axes)
    if owner is None or not axes:
        return owner
    small = compact(owner)
    if any(small.shape[axis] != 1 for axis in axes):
        lowest = _for_minimum(small).min(axes, keepdims=True, initial=_BEYOND)
        small = _from_range(lowest, small.max(axes, keepdims=True, initial=NOBODY))
    return small if keepdims else small.squeeze(axes)


def of_outputs(node: Any, values: Sequence[Any], owners: Sequence[Owner], outputs: Sequence[Any]) -> list[Owner]:
    """The owners of a node's outputs, on the path that these input values take."""
    shapes = [np.shape(output) for output in outputs]
    found = _rule(node, values, owners, shapes[0])
    return [None if found is None else np.broadcast_to(found, shape) for shape in shapes]


def _rule(node: Any, values: Sequence[Any], owners: Sequence[Owner], shape: tuple[int, ...]) -> Owner:
    name, plain = op_name(node), not isinstance(node.op, Blockwise)
    if isinstance(node.op, Elemwise):
        scalar_name = type(node.op.scalar_op).__name__
        if scalar_name == "Switch" and owners[0] is None and not isinstance(values[0], Symbolic):
            return np.where(compact(values[0]), *(NOBODY if o is None else compact(o) for o in owners[1:]))
        return owners[1] if scalar_name == "Second" else combined(owners)
    if isinstance(node.op, CAReduce) or (plain and name in (*LOG_SUMS, "CumOp", "Argmax", "SortOp")):
        axes = reduced_axes(node.op, np.ndim(values[0])) if name != "SortOp" else range(np.ndim(values[0]))
        return over(owners[0], axes, keepdims=len(shape) == np.ndim(values[0]))
    if name == "Dot":
        return combined([over(owners[0], [-1], keepdims=True), over(owners[1], [-2], keepdims=True)])
    if not plain:
        batch = node.op.batch_ndim(node)
        owner = combined(over(o, range(batch, o.ndim)) for o in owners if o is not None)
        return None if owner is None else owner.reshape(owner.shape + (1,) * (len(shape) - batch))
    if (moved := (0, 1) if name in UPDATES else moved_inputs(node)) and len(node.outputs) == 1:
        directing = [index for index in range(len(values)) if index not in moved]
        masked = any(owners[i] is not None and node.inputs[i].type.dtype == "bool" for i in directing)
        if not masked and not any(isinstance(values[index], Symbolic) for index in directing):
            if name in UPDATES:
                return _updated(node, values, owners)
            if name in ("Subtensor", "AdvancedSubtensor", "Choose") or all(owners[i] is None for i in directing):
                return combined([_moved(node, values, owners, moved), _directing(node, values, owners, len(shape))])
    return combined(over(owner, range(owner.ndim)) for owner in owners if owner is not None)


def _filled(owner: Owner, value: Any) -> np.ndarray:
    return np.broadcast_to(np.int32(NOBODY), np.shape(value)) if owner is None else owner


def _moved(node: Any, values: Sequence[Any], owners: Sequence[Owner], moved: Sequence[int]) -> Owner:
    if all(owners[index] is None for index in moved):
        return None
    operands = [_filled(owners[index], value) if index in moved else value for index, value in enumerate(values)]
    return rearranged(node, operands)[0].astype(np.int32, copy=False)


def _directing(node: Any, values: Sequence[Any], owners: Sequence[Owner], ndim: int) -> Owner:
    """The owners of the indices, aligned with the elements that they pick."""
    name = type(node.op).__name__
    if name == "Choose":
        return owners[0]
    owner = combined(owners[2 if name in UPDATES else 1 :]) if "Subtensor" in name else None
    if owner is None or owner.ndim == 0:
        return owner
    index = index_of(node, values)
    index_ndim = max(1 if entry.dtype == bool else entry.ndim for entry in index if isinstance(entry, np.ndarray))
    return owner.reshape(owner.shape + (1,) * (ndim - indexed_axis(index) - index_ndim))


def _updated(node: Any, values: Sequence[Any], owners: Sequence[Owner]) -> np.ndarray:
    before = np.array(_filled(owners[0], values[0]))
    targets = np.asarray(np.arange(before.size).reshape(before.shape)[index_of(node, values)])
    directing = _directing(node, values, owners, targets.ndim)
    if directing is None and node.op.set_instead_of_inc:
        before.flat[targets] = NOBODY
    written = np.broadcast_to(_filled(combined([owners[1], directing]), targets), targets.shape)
    lowest, highest = _for_minimum(before).ravel(), before.flatten()
    np.minimum.at(lowest, targets.ravel(), _for_minimum(written).ravel())
    np.maximum.at(highest, targets.ravel(), written.ravel())
    return _from_range(lowest, highest).reshape(before.shape)
