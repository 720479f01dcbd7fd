"""Run PyTensor graphs in Python, which takes milliseconds where compiling takes many seconds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pytensor
from pytensor.compile.mode import Mode
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.basic import CategoricalRV

UNOPTIMISED = Mode(linker="py", optimizer=None)


@contextmanager
def interpreting() -> Iterator[None]:
    """Keep PyTensor from compiling, also in the inner graphs that Ops build for themselves."""
    with pytensor.config.change_flags(cxx="", mode=UNOPTIMISED, traceback__limit=0), np.errstate(all="ignore"):
        yield


class _Categorical(CategoricalRV):
    """PyTensor's own draws its rows one at a time."""

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, p: np.ndarray, size: Any) -> np.ndarray:
        uniform = rng.random(p.shape[:-1] if size is None else size)
        return (uniform[..., None] >= p.cumsum(axis=-1)[..., :-1]).sum(axis=-1)


def _thunk(node: Any, storage: dict[Any, list[Any]], computed: dict[Any, list[bool]]) -> Callable[[], Any]:
    if type(node.op) is not CategoricalRV:
        return node.op.make_thunk(node, storage, computed, [], impl="py")
    return lambda: _Categorical().perform(
        node, [storage[v][0] for v in node.inputs], [storage[v] for v in node.outputs]
    )


def function(inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., list[np.ndarray]]:
    """Runs the nodes as they stand. `pytensor.function` would first copy and check them, which takes far longer."""
    nodes = list(toposort(outputs, blockers=inputs))
    storage: dict[Any, list[Any]] = {v: [None] for node in nodes for v in (*node.inputs, *node.outputs)}
    storage |= {variable: [None] for variable in (*inputs, *outputs) if variable not in storage}
    computed = {variable: [True] for variable in storage}
    with interpreting():
        thunks = [_thunk(node, storage, computed) for node in nodes]
    held = [variable for variable in storage if variable.owner is None and variable not in inputs]
    if missing := [v for v in held if not isinstance(v, Constant | SharedVariable)]:
        raise ValueError(f"`{missing[0]}` has no value")

    def run(*values: np.ndarray) -> list[np.ndarray]:
        for variable in held:
            storage[variable][0] = variable.data if isinstance(variable, Constant) else variable.container.storage[0]
        for variable, value in zip(inputs, values, strict=True):
            storage[variable][0] = np.asarray(value, variable.dtype)
        try:
            with interpreting():
                for thunk in thunks:
                    thunk()
            return [storage[output][0] for output in outputs]
        finally:
            for cell in storage.values():
                cell[0] = None

    return run


def perform(node: Any, inputs: Sequence[Any]) -> list[Any]:
    """One Op's outputs."""
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    # Unprepared, an elementwise Op takes the reciprocal of an integer in integers.
    node.op.prepare_node(node, None, None, "py")
    node.op.perform(node, list(inputs), storage)
    return [cell[0] for cell in storage]
