"""Draw new data from a model, with PyMC's own samplers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.type import RandomType

from ppl_em.algebra.arrays import distinct_rows
from ppl_em.likelihood.space import Space
from ppl_em.reader import interpreted
from ppl_em.reader.layout import Layout
from ppl_em.reader.variables import Variables
from ppl_em.reader.witness import constants

type Sampler = Callable[[np.ndarray], list[np.ndarray] | None]


class Forward:
    """Draws some of a model's variables, given others. It is built once, and each call brings its own generator."""

    def __init__(self, variables: Variables, outputs: list[Any], given: Sequence[Any] = ()) -> None:
        inputs = {rv: rv.type() for rv in given}
        # Fresh generators leave the user's own as they were.
        fresh = {old: pt.random.shared_rng(seed=0) for old in graph_inputs(outputs) if isinstance(old.type, RandomType)}
        data = {variable: value for variable, value in constants(variables).items() if variable.owner is None}
        replaced = graph_replace(outputs, data | inputs | fresh, strict=False)
        self._generators, self._function = list(fresh.values()), interpreted.function(list(inputs.values()), replaced)

    def __call__(self, rng: np.random.Generator, *given: np.ndarray) -> list[np.ndarray] | None:
        """None if PyMC cannot draw them."""
        for generator, own in zip(self._generators, rng.spawn(len(self._generators)), strict=True):
            generator.set_value(own, borrow=True)
        try:
            return [np.asarray(output) for output in self._function(*given)]
        except (NotImplementedError, RuntimeError, ValueError, AssertionError):
            return None


def observables(variables: Variables) -> list[Any]:
    """Each observed site's distribution, and then each latent that has known labels."""
    labelled = [latent.variable for latent in variables.latents if latent.known is not None]
    return [*(site.distribution for site in variables.observations), *labelled]


def build_sampler(variables: Variables, space: Space, rng: np.random.Generator) -> Sampler:
    """From values to draws of the `observables`; None if PyMC cannot draw them."""
    forward = Forward(variables, observables(variables), variables.parameters)
    return lambda values: forward(rng, *(values[parameter.index] for parameter in space.parameters))


def with_draws(variables: Variables, draws: list[np.ndarray]) -> Variables:
    """The same variables with new observed values and known labels, missing in the same places."""
    observations = [replace(site, values=draw) for site, draw in zip(variables.observations, draws, strict=False)]
    labels = iter(draws[len(observations) :])
    latents = [
        latent if latent.known is None else replace(latent, known=np.ma.masked_array(next(labels), latent.known.mask))
        for latent in variables.latents
    ]
    data = {site.distribution: site.values for site in observations if site.distribution in variables.data}
    return replace(variables, observations=observations, latents=latents, data=variables.data | data, _densities={})


def layered(
    layout: Layout, rounds: list[list[np.ndarray]], frequencies: np.ndarray
) -> Iterator[tuple[list[np.ndarray], np.ndarray]]:
    """Draws and weights that stand for a unit's first `frequency` rounds. Equal draws of a unit share a layer."""
    units, owners = len(frequencies), []
    for site in layout.variables.observations:
        group = next(group for group in layout.groups if site in group.unit)
        owners.append(group.unit[site] // (group.units // units))
    for variable in (latent for latent in layout.variables.latents if latent.known is not None):
        group = next(group for group in layout.groups if variable in group.variables)
        latent = group.latents[group.variables.index(variable)]
        numbers = np.indices((group.units, *latent.by_state.shape[1:]))[0]
        owners.append(latent.arranged(numbers).ravel() // (group.units // units))
    tables = [
        np.reshape(output, (len(rounds), len(owner), -1))
        for output, owner in zip(zip(*rounds, strict=True), owners, strict=True)
    ]
    picks, counts = np.zeros((2, len(rounds), units), int)
    for unit in np.flatnonzero(frequencies):
        own = [
            table[: frequencies[unit], owner == unit].reshape(frequencies[unit], -1)
            for table, owner in zip(tables, owners, strict=True)
        ]
        first, kind = distinct_rows(np.hstack(own))
        picks[: len(first), unit], counts[: len(first), unit] = first, np.bincount(kind)
    for pick, count in zip(picks, counts, strict=True):
        if count.any():
            chosen = (table[pick[owner], np.arange(len(owner))] for table, owner in zip(tables, owners, strict=True))
            yield [rows.reshape(like.shape) for rows, like in zip(chosen, rounds[0], strict=True)], count
