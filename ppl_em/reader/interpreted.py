"""Run PyTensor graphs in Python, which takes milliseconds where compiling takes many seconds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pytensor
from pytensor.compile.mode import Mode

UNOPTIMISED = Mode(linker="py", optimizer=None)


@contextmanager
def interpreting() -> Iterator[None]:
    """Keep PyTensor from compiling, also in the inner graphs that Ops build for themselves."""
    with pytensor.config.change_flags(cxx="", mode=UNOPTIMISED), np.errstate(all="ignore"):
        yield


def function(inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., list[np.ndarray]]:
    with interpreting():
        built = pytensor.function(list(inputs), list(outputs), mode=UNOPTIMISED, on_unused_input="ignore")

    def run(*values: np.ndarray) -> list[np.ndarray]:
        with interpreting():
            return built(*(np.asarray(value, variable.dtype) for value, variable in zip(values, inputs, strict=True)))

    return run


def perform(node: Any, inputs: Sequence[Any]) -> list[Any]:
    """One Op's outputs."""
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    # Unprepared, an elementwise Op takes the reciprocal of an integer in integers.
    node.op.prepare_node(node, None, None, "py")
    node.op.perform(node, list(inputs), storage)
    return [cell[0] for cell in storage]
