"""PyMC's log densities and support points as open graphs, derived once for each kind of distribution."""

from functools import lru_cache
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point


def _drawn(op: Any, size: Any, arguments: list[Any]) -> Any:
    return op.make_node(pt.random.shared_rng(seed=0), size, *arguments).default_output()


@lru_cache(256)
def open_density(op: Any, *types: Any) -> tuple[list[Any], Any]:
    """For a `RandomVariable`: stand-ins of these types for its value and its arguments, and their log density."""
    value, *arguments = stand_ins = [kind() for kind in types]
    return stand_ins, pm.logp(_drawn(op, None, arguments), value, warn_rvs=False)


@lru_cache(256)
def open_centre(op: Any, *types: Any) -> tuple[list[Any], Any]:
    """Stand-ins for its size and its arguments, and a point in its support."""
    size, *arguments = stand_ins = [kind() for kind in types]
    return stand_ins, support_point(_drawn(op, size, arguments))
