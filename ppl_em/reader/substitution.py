"""Put other variables into a PyTensor graph."""

from collections.abc import Mapping, Sequence
from typing import Any

from pytensor.graph import Apply
from pytensor.graph.traversal import toposort


def substituted(outputs: Sequence[Any], given: Mapping[Any, Any]) -> list[Any]:
    """Copies of just the nodes that change. `graph_replace` gives the same, but took a third of a small fit."""
    new: dict[Any, Any] = {}

    def current(variable: Any) -> Any:
        if variable in given and variable not in new:
            new[variable] = variable.type.filter_variable(given[variable])
        return new.get(variable, variable)

    for node in toposort(outputs, blockers=given):
        inputs = [current(variable) for variable in node.inputs]
        if any(own is not old for own, old in zip(inputs, node.inputs, strict=True)):
            copies = Apply(node.op, inputs, [output.type(name=output.name) for output in node.outputs]).outputs
            new.update((old, copy) for old, copy in zip(node.outputs, copies, strict=True) if old not in given)
    return [current(output) for output in outputs]
