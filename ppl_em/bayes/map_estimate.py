"""The MAP by PyMC's own optimiser, on the marginal model where that is small, and otherwise on the fused pass.

The marginal model checks EM by a route that shares no code with it, but takes PyTensor seconds to minutes if large.
"""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pytensor.compile.mode import Mode
from pytensor.graph.rewriting.db import RewriteDatabaseQuery

from ppl_em.bayes.density import Density
from ppl_em.bayes.fused_model import fused_model
from ppl_em.errors import ModelError
from ppl_em.progress import stage
from ppl_em.reader.interpreted import interpreting
from ppl_em.reader.reading import Reading

# The size of a marginal model, in values times states. A variable and a row's own matrix count as so many values.
_SMALL, _PER_VARIABLE, _PER_MATRIX = 4000, 400, 15
_ITERATIONS = 300
_INTERPRETED = Mode(
    linker="py", optimizer=RewriteDatabaseQuery(include=["merge", "batched_vector_b_solve_to_matrix_b_solve"])
)


class Optimum(NamedTuple):
    values: np.ndarray
    log_posterior: float


@contextmanager
def _quiet_optimiser() -> Iterator[None]:
    """It logs each start that fails, which the caller deals with."""
    logger = logging.getLogger("better_optimize")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def _found_from(start: dict[str, np.ndarray], model: Any) -> tuple[dict[str, np.ndarray], float]:
    with warnings.catch_warnings(), _quiet_optimiser(), interpreting():
        # With tolerances this tight, the optimiser usually ends by reporting that it can do no better.
        warnings.simplefilter("ignore")
        try:
            result = pm.find_MAP(
                model=model,
                initvals=start,
                jitter=False,
                progressbar=False,
                return_inferencedata=True,
                idata_kwargs={"include_transformed": False},
                compile_kwargs={"mode": _INTERPRETED},
                ftol=1e-15,
                gtol=1e-9,
                maxiter=_ITERATIONS,
                maxcor=30,
            )
        except pm.exceptions.SamplingError:
            return start, -np.inf
    height = -float(result["optimizer_result"]["fun"])
    return {name: result["posterior"][name].values[0, 0] for name in start}, height if height < np.inf else -np.inf


def _is_small(reading: Reading) -> bool:
    size = sum(
        len(group.tracers) * (_PER_VARIABLE + len(unit) * (_PER_MATRIX if site.op.ndim_supp else 1))
        for group in reading.layout.groups
        for site, unit in group.unit.items()
    )
    # PyMC's gradients of incomplete Gamma functions and their like are very slow.
    return size <= _SMALL and not reading.has_special_functions


def _on_marginal(reading: Reading, starts: Sequence[np.ndarray]) -> Optimum:
    model, space = reading.marginal(labelled=False), reading.space
    ends = (_found_from({p.name: start[p.index] for p in space.parameters}, model) for start in starts)
    (found, height), values = max(ends, key=lambda end: end[1]), np.empty(space.size)
    for parameter in space.parameters:
        values[parameter.index] = found[parameter.name]
    # On a bound, rounding decides the density of an unbounded prior.
    inside = (np.minimum(values - space.lower, space.upper - values) > 1e-9).all()
    ours = reading.posterior.expect(values).objective
    if inside and height > -np.inf and not np.isclose(ours, height, rtol=1e-7, atol=1e-5):
        raise ModelError(
            f"At the MAP, PyMC's log posterior is {height:.9g} and the derived one {ours:.9g}, so the model has been "
            "misread. Write the dependence on the latent more plainly, as in `mu[z]`."
        )
    return Optimum(values, height)


def _on_fused(reading: Reading, starts: Sequence[np.ndarray]) -> Optimum:
    density = Density(reading.posterior, reading.unconstrained, jacobian=False)
    positions = [density.forward(start) for start in starts]
    model = fused_model(density, len(positions[0]))
    found, height = max((_found_from({"position": position}, model) for position in positions), key=lambda end: end[1])
    return Optimum(density.values(found["position"][None])[0], height)


def pymc_map(reading: Reading, starts: Sequence[np.ndarray]) -> Optimum:
    """The best of `pm.find_MAP` from each start."""
    with stage("Finding the MAP"):
        # PyMC's own gradient is NaN for a value outside one component's support, and then the pass has to serve.
        for route in (_on_marginal, _on_fused) if _is_small(reading) else (_on_fused,):
            if (best := route(reading, starts)).log_posterior > -np.inf:
                return best
    raise ModelError('PyMC finds the posterior infinite at every start. Use `fit_em(objective="posterior")`.')
