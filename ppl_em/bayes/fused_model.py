"""A PyMC model whose log density is the fused pass."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph import Apply, Op

from ppl_em.reader.interpreted import interpreting

type WithGradient = Callable[[np.ndarray], tuple[float, np.ndarray]]


class _Fused(Op):
    """The density and its gradient come from one pass, and so from one node."""

    def __init__(self, density: WithGradient) -> None:
        self._density = density

    def make_node(self, position: Any) -> Any:
        return Apply(self, [position], [pt.dscalar(), position.type()])

    def perform(self, node: Any, inputs: list[np.ndarray], outputs: list[list[Any]]) -> None:
        outputs[0][0], outputs[1][0] = map(np.asarray, self._density(inputs[0].copy()))

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [cotangents[0] * outputs[1]]


def fused_model(density: WithGradient, size: int) -> Any:
    """Its one variable, `position`, is the density's argument."""
    with pm.Model(model=None) as model:
        pm.Potential("density", _Fused(density)(pm.Flat("position", shape=size))[0])
    return model


def logp_functions(model: Any) -> Callable[[], WithGradient]:
    """Gives each of nutpie's chains a copy of the model's own function, since that keeps its working storage.

    It runs in Python: compiling it, as nutpie would on every call, takes longer than most sampling does.
    """
    with interpreting():
        function = model.logp_dlogp_function(
            ravel_inputs=True,
            initial_point={"position": np.zeros(model["position"].type.shape)},
            mode=Mode(linker="py", optimizer="o3"),
        )
    # Copying changes PyTensor's settings for a moment, and the chains ask from threads of their own.
    copying = threading.Lock()

    def for_a_chain() -> WithGradient:
        with copying, interpreting():
            own = function.copy()
        own.set_extra_values({})

        def logp(position: np.ndarray) -> tuple[float, np.ndarray]:
            height, gradient = own(position)
            return float(height), gradient

        return logp

    return for_a_chain
