"""Small pieces that several model files use."""

from typing import Any, get_args

import numpy as np
import pymc as pm

from ppl_em import ModelError

MOST_STATES = 200


def check_option(name: str, value: str, choices: Any) -> None:
    if value not in get_args(choices):
        raise ModelError(f"`{name}` must be one of {', '.join(get_args(choices))}, not {value!r}.")


def state_labels(name: str, count: int, least: int = 1) -> range:
    if not least <= count <= MOST_STATES:
        raise ModelError(f"`{name}` must be from {least} to {MOST_STATES}, not {count}.")
    return range(count)


def shares(name: str, *dims: str) -> Any:
    """Probabilities that add up to one along the last dim, with a flat prior. PyMC has no Dirichlet of one."""
    size = len(pm.modelcontext(None).coords[dims[-1]])
    return pm.Dirichlet(name, np.ones(size), dims=dims) if size > 1 else np.ones(1)
