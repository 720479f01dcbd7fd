"""A PyMC model whose log density is the fused pass."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Apply, Op

type WithGradient = Callable[[np.ndarray], tuple[float, np.ndarray]]


class _Fused(Op):
    """The density and its gradient come from one pass, and so from one node."""

    def __init__(self, density: WithGradient) -> None:
        self._density = density

    def make_node(self, position: Any) -> Any:
        return Apply(self, [position], [pt.dscalar(), position.type()])

    def perform(self, node: Any, inputs: list[np.ndarray], outputs: list[list[Any]]) -> None:
        outputs[0][0], outputs[1][0] = map(np.asarray, self._density(np.array(inputs[0])))

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [cotangents[0] * outputs[1]]


def fused_model(density: WithGradient, size: int) -> Any:
    """Its one variable, `position`, is the density's argument."""
    with pm.Model(model=None) as model:
        pm.Potential("density", _Fused(density)(pm.Flat("position", shape=size))[0])
    return model
