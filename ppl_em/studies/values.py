"""The parameter values to simulate at: given, estimated, or drawn from the prior."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl_em.analysis.em_fit import EMFit
from ppl_em.analysis.fit import SEED, run_em
from ppl_em.errors import ModelError
from ppl_em.findings import listed
from ppl_em.likelihood.quantities import Quantities
from ppl_em.likelihood.space import Space
from ppl_em.reader.reading import Reading
from ppl_em.reader.simulation import Forward

_PRIOR_TRIES = 20_000
# A potential that takes one value in this many accepted draws is a constraint, and nothing more.
_POTENTIAL_CHECKS = 20


def chosen_values(model: Any, reading: Reading, given: Any) -> np.ndarray:
    """Flat values from a mapping or a fit; with neither, the estimate from the model's own data."""
    if given is None:
        given = model if isinstance(model, EMFit) else run_em(reading, "likelihood", np.random.default_rng(SEED), [])
    if isinstance(given, EMFit):
        if not given.converged:
            raise ModelError(f"There is no estimate to simulate at: EM {given.status}. Give the true values instead.")
        _check_same_labels(reading, given.reading)
        given = given.reading.quantities.split(given.reading.quantities.program(given.values))
    if not isinstance(given, Mapping):
        raise ModelError(f"The truth must be a fit, or a dict of values by parameter name, not {given!r}.")
    flat, space = laid_out(reading.quantities, given, "The truth"), reading.space
    values = parameter_values(space, flat)
    if lacking := [p for p in space.parameters if np.isnan(values[p.index]).any()]:
        names = [f"`{p.name}`" + (f" of the shape {p.index.shape}" if p.index.ndim else "") for p in lacking]
        raise ModelError(f"The truth must give every parameter, and lacks {listed(names, 20)}.")
    # Two elements that are one value, as in a symmetric matrix, must agree.
    index = _places(space)
    if len(bad := np.union1d(space.outside(values), index[~np.isclose(values[index], flat[: len(index)])])):
        raise ModelError(
            f"The truth puts `{space.names_of(bad)[0]}` outside its support or breaks its constraints. Give values "
            "that it can take; probabilities must add up to one."
        )
    return np.where(space.boxed, space.clipped(values), space.at(space.to_coordinates(space.clipped(values))))


def parameter_labels(reading: Reading) -> list[str]:
    return reading.quantities.summarised.labels[: len(_places(reading.space))]


def _check_same_labels(reading: Reading, other: Reading) -> None:
    ours, theirs = parameter_labels(reading), parameter_labels(other)
    if ours != theirs:
        odd = next(iter(sorted(set(ours) ^ set(theirs))), "their order")
        raise ModelError(f"The fit given as the truth has other parameters than this model: they differ in {odd}.")


def _places(space: Space) -> np.ndarray:
    return np.concatenate([parameter.index.ravel() for parameter in space.parameters])


def parameter_values(space: Space, quantities: np.ndarray) -> np.ndarray:
    """Flat values from flat quantities, which begin with the parameters."""
    index, values = _places(space), np.empty(space.size)
    values[index] = quantities[: len(index)]
    return values


def laid_out(quantities: Quantities, given: Mapping[Any, Any], what: str) -> np.ndarray:
    """Arrays by name and scalars by label, such as `mu[0]`, as flat quantities. NaN marks those not given."""
    listable = quantities.summarised
    flat = np.full(len(listable.labels), np.nan)
    places = listable.split(np.arange(len(flat))) | dict(zip(listable.labels, np.arange(len(flat)), strict=True))
    for name, value in given.items():
        if name not in places and name not in quantities.shapes:
            raise ModelError(f"{what} names `{name}`, but the model has only {listed(list(listable.shapes), 20)}.")
        if name in places:
            place = np.asarray(places[name])
            try:
                array = np.asarray(value, float)
                flat[place] = array.reshape(place.shape) if array.shape == (place.size,) else array
            except (TypeError, ValueError) as error:
                raise ModelError(f"{what} must give `{name}` as numbers of the shape {place.shape}.") from error
    return flat


def prior_values(reading: Reading, rng: np.random.Generator) -> np.ndarray:
    """PyMC's samplers know nothing of orderings and potentials, so draws that break them are rejected."""
    space, variables = reading.space, reading.variables
    forward, heights = Forward(variables, variables.parameters), list[list[float]]()
    for _ in range(_PRIOR_TRIES):
        if (draws := forward(rng)) is None:
            names = [f"`{rv.name}`" for rv in variables.parameters if Forward(variables, [rv])(rng) is None]
            raise ModelError(f"PyMC cannot draw from the prior of {listed(names)}. Give values, or a proper prior.")
        values = parameter_values(space, np.concatenate([draw.ravel() for draw in draws]))
        own = [float(potential(values)[0]) for potential in reading.potentials.values()]
        if len(space.outside(values)) or not np.isfinite(own).all():
            continue
        heights.append(own)
        if (varies := ~np.isclose(own, heights[0])).any():
            raise ModelError(
                f"The potential `{list(reading.potentials)[varies.argmax()]}` reweights the prior, which therefore "
                "cannot be drawn from. Give values instead."
            )
        if not own or len(heights) == _POTENTIAL_CHECKS:
            return space.clipped(values)
    raise ModelError(f"Too few of {_PRIOR_TRIES} draws from the prior meet its constraints. Give values instead.")
