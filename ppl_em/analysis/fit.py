"""Fit a model by EM."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ppl_em.analysis.computing import computing
from ppl_em.analysis.em_findings import empty_states, ignored_potentials, unidentified
from ppl_em.analysis.em_fit import EMFit
from ppl_em.analysis.failures import check_possible, failure
from ppl_em.analysis.source import opened
from ppl_em.em.search import MAX_PASSES, engine_for, search, starts_for
from ppl_em.em.starts import Starts
from ppl_em.errors import EstimateWarning, ModelError
from ppl_em.findings import listed
from ppl_em.reader.reading import Reading

SEED = 0
# PyMC's own arithmetic fails at a dispersion that has run off to infinity, so the guard checks this value instead.
_PYMC_RELIABLE_TO = 1e4


def fit_em(
    model: Any,
    *,
    data: Any = None,
    options: Mapping[str, Any] | None = None,
    objective: str = "likelihood",
    weights: Any = None,
    init: Mapping[str, Any] | None = None,
    starts: int | None = None,
    accelerate: bool = True,
    max_passes: int = MAX_PASSES,
    seed: Any = SEED,
) -> EMFit:
    """Derive EM from a generative PyMC model, and run it.

    Parameters
    ----------
    model
        A `pm.Model` or, with `data`, a model file's function.
    data, options
        The table and the keyword options to pass to that function.
    objective
        "likelihood", or "posterior" to add the priors and find the MAP.
    weights
        Frequencies, one for each unit. With `data`, the name of a column will do.
    init
        Starting values by parameter name. Given without `starts`, it is the only start.
    starts
        The number of starts, `init` included. By default, more are made the more optima turn up.
    accelerate
        False gives plain EM.
    max_passes
        The most passes over the data for each start.
    seed
        Seeds the starts.

    Raises
    ------
    ModelError, DataError
        If the model cannot be read, the data do not suit it, or every start collapses.
    """
    if objective not in ("likelihood", "posterior"):
        raise ValueError(f'`objective` must be "likelihood" or "posterior", not {objective!r}.')
    for name, count in (("starts", 1 if starts is None else starts), ("max_passes", max_passes)):
        check_count(name, count)
    with computing():
        reading, source = opened(model, data, weights, options, objective)
        given = [] if init is None else [init]
        starts = 1 if starts is None and given else starts
        fit = run_em(reading, objective, np.random.default_rng(seed), given, starts, accelerate, max_passes)
        fit.source, reasons = source, list(_reasons_not_to_use(fit))
    for reason in reasons:
        warnings.warn(reason, EstimateWarning, stacklevel=2)
    return fit


def _reasons_not_to_use(fit: EMFit) -> Iterator[str]:
    """For scripts that never look at the findings."""
    if not fit.converged:
        yield f"EM did not converge: {fit.status}. The estimates may not be an optimum."
    elif fit.is_small and not fit.identifiability.identified:
        yield unidentified(fit.identifiability.undetermined)
    yield from (finding.message for check in (empty_states, ignored_potentials) for finding in check(fit))


def check_count(name: str, count: Any, least: int = 1) -> None:
    if not isinstance(count, int | np.integer) or count < least:
        raise ValueError(f"`{name}` must be a whole number, at least {least}, not {count!r}.")


def run_em(
    reading: Reading,
    objective: str,
    rng: np.random.Generator,
    given: list[Any],
    count: int | None = None,
    accelerate: bool = True,
    max_passes: int = MAX_PASSES,
) -> EMFit:
    """`given` holds starts as dicts from the user, or as flat values."""
    check_possible(reading)
    engine = engine_for(reading.posterior if objective == "posterior" else reading.problem, accelerate)
    starts = starts_for(engine, lambda: reading.centre, rng)
    values = [start if isinstance(start, np.ndarray) else _from_init(reading, start, starts) for start in given]
    found = search(engine, starts, values, count, max_passes)
    tried = next((end.path[0] for end in found.ends if end.usable), None)
    if tried is not None:
        reading.guard(starts.tamed(starts.jittered(tried, 0.3, everything=False), _PYMC_RELIABLE_TO))
    if not found.best.usable:
        raise failure(reading, found.best, len(found.ends))
    reading.guard(starts.tamed(found.best.values, _PYMC_RELIABLE_TO), likely=True)
    reading.check_potentials(found.best.values)
    return EMFit(reading, found, starts, ordered=not given)


def _from_init(reading: Reading, init: Mapping[str, Any], starts: Starts) -> np.ndarray:
    """Parameters that `init` leaves out start where they fit best with all the states alike."""
    space, names = reading.space, [parameter.name for parameter in reading.space.parameters]
    if unknown := [name for name in init if name not in reading.quantities.shapes]:
        raise ModelError(f"`init` names `{unknown[0]}`, which is no parameter. The parameters are {listed(names, 20)}.")
    values = np.zeros(space.size) if set(names) <= set(init) else starts.base.copy()
    for parameter in (parameter for parameter in space.parameters if parameter.name in init):
        try:
            values[parameter.index] = np.broadcast_to(np.asarray(init[parameter.name], float), parameter.index.shape)
        except ValueError as error:
            raise ModelError(
                f"`init` for `{parameter.name}` must be numbers of the shape {parameter.index.shape}."
            ) from error
    if len(outside := space.outside(values)):
        name = space.names_of(outside)[0]
        raise ModelError(
            f"`init` for `{name}` is outside its support or breaks its constraints. Give values that it can take."
        )
    return np.where(space.boxed, space.clipped(values), space.at(space.to_coordinates(space.clipped(values))))
