"""The MAP by PyMC's own optimiser, on the marginal model. It checks EM by a route that shares no code with it."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pytensor.compile.mode import Mode
from pytensor.graph.rewriting.db import RewriteDatabaseQuery

from ppl_em.errors import ModelError
from ppl_em.likelihood.space import Space
from ppl_em.reader.interpreted import interpreting
from ppl_em.reader.reading import Reading

# With more rows times states than this, compiling the graph takes less time than interpreting it.
_COMPILED_FROM = 2_000_000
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


def _found_from(start: np.ndarray, model: Any, space: Space, compiled: bool, use_grad: bool) -> Optimum:
    with warnings.catch_warnings(), _quiet_optimiser(), nullcontext() if compiled else interpreting():
        # With tolerances this tight, the optimiser usually ends by reporting that it can do no better.
        warnings.simplefilter("ignore")
        try:
            result = pm.find_MAP(
                model=model,
                initvals={parameter.name: start[parameter.index] for parameter in space.parameters},
                jitter=False,
                use_grad=use_grad,
                progressbar=False,
                return_inferencedata=True,
                idata_kwargs={"include_transformed": False},
                compile_kwargs={} if compiled else {"mode": _INTERPRETED},
                ftol=1e-15,
                gtol=1e-9,
                maxiter=500,
                maxcor=30,
            )
        except pm.exceptions.SamplingError:
            return Optimum(start, -np.inf)
    values, height = np.empty(space.size), -float(result["optimizer_result"]["fun"])
    for parameter in space.parameters:
        values[parameter.index] = result["posterior"][parameter.name].values[0, 0]
    return Optimum(values, height if height < np.inf else -np.inf)


def pymc_map(reading: Reading, starts: Sequence[np.ndarray]) -> Optimum:
    """The best of `pm.find_MAP` from each start."""
    model, space = reading.marginal(), reading.space
    compiled = (
        sum(len(g.tracers) * len(unit) for g in reading.layout.groups for unit in g.unit.values()) > _COMPILED_FROM
    )
    # PyMC's gradient is NaN for a value outside one component's support, and slow for incomplete Gamma functions.
    for use_grad in (False,) if reading.has_special_functions and not compiled else (True, False):
        found = [_found_from(start, model, space, compiled, use_grad) for start in starts]
        if any(np.isfinite(optimum.log_posterior) for optimum in found):
            break
    else:
        raise ModelError('PyMC finds the marginal model infinite at every start. Use `fit_em(objective="posterior")`.')
    best = max(found, key=lambda optimum: optimum.log_posterior)
    # On a bound, rounding decides the density of an unbounded prior.
    inside = (np.minimum(best.values - space.lower, space.upper - best.values) > 1e-9).all()
    ours = reading.posterior.expect(best.values).objective
    if inside and not np.isclose(ours, best.log_posterior, rtol=1e-7, atol=1e-5):
        raise ModelError(
            f"At the MAP, PyMC's log posterior is {best.log_posterior:.9g} and the derived one {ours:.9g}, so the "
            "model has been misread. Write the dependence on the latent more plainly, as in `mu[z]`."
        )
    return best
