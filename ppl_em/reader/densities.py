"""PyMC's log densities as open graphs, derived once for each kind of distribution."""

from functools import lru_cache
from typing import Any

import pymc as pm
import pytensor.tensor as pt


@lru_cache(256)
def open_density(op: Any, *types: Any) -> tuple[list[Any], Any]:
    """For a `RandomVariable`: stand-ins of these types for its value and its arguments, and their log density."""
    value, *arguments = stand_ins = [kind() for kind in types]
    scored = op.make_node(pt.random.shared_rng(seed=0), None, *arguments).default_output()
    return stand_ins, pm.logp(scored, value, warn_rvs=False)
