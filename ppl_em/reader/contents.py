"""The numbers that a model holds."""

from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors
from pytensor.tensor.sharedvar import TensorSharedVariable
from pytensor.tensor.variable import TensorConstant


def hold_the_same_numbers(first: Any, second: Any) -> bool:
    """Whether two models that one function built have the same data and constants."""
    ours, theirs = _numbers(first), _numbers(second)
    return len(ours) == len(theirs) and all(
        np.array_equal(a, b, equal_nan=True) for a, b in zip(ours, theirs, strict=True)
    )


def _numbers(model: Any) -> list[np.ndarray]:
    observed = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    variables = ancestors([*model.basic_RVs, *observed, *model.deterministics, *model.potentials])
    return [
        variable.data if isinstance(variable, TensorConstant) else variable.get_value()
        for variable in variables
        if isinstance(variable, TensorConstant | TensorSharedVariable)
    ]
